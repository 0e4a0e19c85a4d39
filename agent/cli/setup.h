/* The steps from options to a plan, which `run`, `doctor` and `policy` each take some way along. */
#pragma once

#include "cli/options.h"
#include "daemon/agent.h"

struct setup {
	struct run_options options;
	struct context context;
	struct policy policy;
	struct rules rules;
	struct embedded_agent agent;
	json_t *greeting; /* the agent's: its level and its proofs */
	struct plan plan;
	struct error error;
};

void setup_free(struct setup *setup);
#define AUTO_SETUP CLEANUP(setup_free)

/* With `whole`, fragments that are named alone add to the default policy. */
int setup_load_policy(struct setup *setup, bool whole);
int setup_compile(struct setup *setup, bool for_launch);
int setup_find_level(struct setup *setup);
int setup_plan(struct setup *setup, bool dry);
