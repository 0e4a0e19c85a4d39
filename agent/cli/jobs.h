/* Launches a declared tool's job as `run` would. */
#pragma once

#include "tool/job.h"

/* The `launch` of a caller whose `owner` is the struct run_options that it was made from. */
json_t *confine_job(const struct caller *caller, const struct job *job);

/*
 * Gives the result of a tool that failed with no denial on record those that can be inferred. It
 * changes the tool's policy and the ceiling, so it is the last use that a process makes of them.
 */
void explain_failure(const struct caller *caller, const struct manifest *tool, json_t *result);
