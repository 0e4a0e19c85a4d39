/* The options of `run`. `policy show`, `check` and `explain` take those that shape a policy. */
#pragma once

#include <getopt.h>
#include <jansson.h>

#include "policy/gaps.h"
#include "sandbox/plan.h"

struct run_flag;

struct given_flag {
	const struct run_flag *flag;
	const char *value;
};

struct run_options {
	VEC(const char *) policies;
	VEC(struct given_flag) additions; /* to the policy, in the order given */
	const char *workspace;
	strings assignments;
	VEC(int) descriptors;
	json_t *labels;
	const char *events;
	enum level highest;
	enum level lowest;
	enum tolerance tolerance;
	bool stage;
	bool quiet;
	bool json;
	bool help;
	char **operands;
};

/* With `for_run`, options end at the first operand, and --json is not one. */
int run_options_parse(struct run_options *options, int argc, char **argv, bool for_run,
		      struct error *error);

#define MAX_EXTRA_OPTIONS 8

/* The options that a command has beyond those of `run`. */
struct extra_options {
	const struct option *known;
	const char *letters;
	int (*take)(void *owner, int option, const char *value, struct error *error);
	void *owner;
	bool anywhere; /* operands do not end the options, and --json is one */
};

int run_options_parse_with(struct run_options *options, int argc, char **argv,
			   const struct extra_options *extra, struct error *error);

/* The key that an addition is to. */
enum key run_flag_key(const struct run_flag *flag);

/* As if --observe had been given. */
void run_options_observe(struct run_options *options);
void run_options_free(struct run_options *options);
void run_options_print_help(void);

/* Adds what the options say to a loaded policy. */
int run_options_apply(const struct run_options *options, struct policy *policy,
		      struct error *error);

/* Adds KEY=VALUE to an object. */
int labels_add(json_t *labels, const char *value, struct error *error);
