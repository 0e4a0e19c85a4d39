/* Landlock rulesets, at the best ABI that the kernel has. Failures are negative errnos. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The ABI that brought each feature. */
enum {
	LANDLOCK_ABI_REFER = 2,
	LANDLOCK_ABI_TRUNCATE = 3,
	LANDLOCK_ABI_TCP = 4,
	LANDLOCK_ABI_SCOPES = 6,
	LANDLOCK_ABI_NAMED_SOCKETS = 9,
	LANDLOCK_ABI_UDP = 10,
};

/* What a ruleset restricts besides files. A feature that the kernel lacks is left out. */
enum landlock_feature {
	LANDLOCK_SIGNALS = 1 << 0,
	LANDLOCK_UNIX_SOCKETS = 1 << 1,
	LANDLOCK_TCP_CONNECT = 1 << 2,
	LANDLOCK_TCP_BIND = 1 << 3,
	LANDLOCK_UDP_SEND = 1 << 4,
};

enum landlock_right {
	LANDLOCK_READ = 1 << 0,
	LANDLOCK_LIST = 1 << 1,
	LANDLOCK_WRITE = 1 << 2,
	LANDLOCK_EXECUTE = 1 << 3,
	LANDLOCK_CONNECT = 1 << 4, /* to a named unix socket */
};

struct landlock {
	int fd;
	uint64_t files;
	uint64_t ports;
};

int landlock_abi(void);
int landlock_open(struct landlock *ruleset, unsigned int features);
void landlock_close(struct landlock *ruleset);

/* Gives rights to a file, or to all beneath a directory. Rights that do not fit it are dropped. */
int landlock_allow(const struct landlock *ruleset, int fd, unsigned int rights);
int landlock_allow_port(const struct landlock *ruleset, unsigned int features, uint16_t port);

/* Confines the calling thread, which has to have no_new_privs. */
int landlock_enforce(const struct landlock *ruleset);
