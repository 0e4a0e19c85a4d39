/* Launches a declared tool's job as `run` would. */
#pragma once

#include "tool/job.h"

/* The `launch` of a caller whose `owner` is the struct run_options that it was made from. */
json_t *confine_job(const struct caller *caller, const struct job *job);
