/* The agent as the host's daemon. */
#pragma once

#include "daemon/config.h"

/* Serves until SIGTERM or SIGINT. `say` gets each line that an operator should read. */
int service_run(struct config *config, void (*say)(const char *line), struct error *error);
