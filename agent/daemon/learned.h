/* The addresses that a sandbox has learned by looking up allowed names. */
#pragma once

#include "kernel/kernel.h"

/* Each address takes one, and one more for each port. Past this the oldest are forgotten. */
#define LEARNED_MAX 8192

struct lesson {
	enum network_list list;
	struct endpoint endpoint;
	char *name;
};

struct learned {
	struct kernel *kernel;
	const struct rules *rules;
	uint64_t key;
	VEC(struct lesson) lessons; /* the oldest first */
};

/* Opens the address on the ports that the rules give to `name`. */
int learned_add(struct learned *learned, const char *name, struct endpoint address);

/* Programs find these names without asking any resolver. */
int learned_add_hosts_file(struct learned *learned);

/* The name that an address was last learned for, or NULL. */
const char *learned_name(const struct learned *learned, const struct endpoint *address);
void learned_free(struct learned *learned);
