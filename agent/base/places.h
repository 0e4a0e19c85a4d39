/* Where pinfold keeps things. Each function returns a new absolute path. */
#pragma once

#include <stdbool.h>

#define HOST_CONFIG_DIR "/etc/pinfold"
#define HOST_STATE_DIR "/var/lib/pinfold"
#define HOST_LOG_DIR "/var/log/pinfold"
#define HOST_RUN_DIR "/run/pinfold"
#define HOST_AGENT_CONFIG HOST_CONFIG_DIR "/agent.json"

#define SOCKET_VARIABLE "PINFOLD_SOCKET"

/* Set in every sandbox, to its id. */
#define SANDBOX_VARIABLE "PINFOLD_SANDBOX"

/* The value of a variable if it is an absolute path, else NULL. */
const char *directory_variable(const char *name);

char *place_home(void);
char *place_state(void);
char *place_log(void);
char *place_socket(void);
char *place_user_state(const char *home);
char *place_user_config(const char *home);

bool inside_sandbox(void);
