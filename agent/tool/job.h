/* One command of a call in one sandbox: feeds it, and gathers what it writes. */
#pragma once

#include "sandbox/context.h"
#include "tool/call.h"
#include "tool/cancel.h"

#define JOB_DEFAULT_TIMEOUT_MS 60000

struct job {
	char id[SANDBOX_ID_LENGTH + 1];
	const struct manifest *tool;
	const struct action *action;
	char **arguments;
	const char *directory; /* the manifest's, if the command names it */
	const strings
		*own_files; /* pinfold's executable and the manifest's scripts, if it names them */
	json_t *labels;
	const json_t *input;
	size_t max_output;
	int undo;	  /* a file, or -1 */
	bool writes_undo; /* rather than reads it */
};

enum job_ending {
	ENDING_EXITED,
	ENDING_NOT_STARTED,
	ENDING_TIMEOUT,
	ENDING_KILLED,
	ENDING_CANCELLED,
};

typedef VEC(char) bytes;

struct harvest {
	enum job_ending ending;
	int status;
	struct error problem; /* why it did not start or its undo data is lost; else a notice */
	bytes output;
	bool truncated;
	bool undo_lost;
	bytes complaints; /* the end of standard error */
	json_t *denials;
};

/*
 * Returns once the sandbox is gone. The caller's `launch` runs it, in a child, and returns its
 * `status`, whether it `started`, the agent's `report`, and a `problem` if pinfold had to complain.
 */
void job_run(const struct job *job, const struct caller *caller, struct cancel *cancel,
	     struct harvest *harvest);

bool harvest_succeeded(const struct harvest *harvest);

/* How it ended, to follow "the tool" or "the check". */
char *harvest_describe(const struct harvest *harvest);

/* A string, with U+FFFD for each NUL and each byte that is not UTF-8. */
json_t *harvest_text(const bytes *stream);

/* Adds `status`, `stdout` and `stderr`. They may quote the input, so they stay out of the log. */
void harvest_add_streams(json_t *object, const struct harvest *harvest);

/* The `error.code` of one that has not succeeded. */
const char *harvest_code(const struct harvest *harvest);

void harvest_free(struct harvest *harvest);
#define AUTO_HARVEST CLEANUP(harvest_free)
