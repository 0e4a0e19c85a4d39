/* What the server answers to each method. */
#pragma once

#include "mcp/calls.h"

/* Returns the response, or NULL if it comes later. */
json_t *mcp_answer(struct mcp_request *request, const char *name);
