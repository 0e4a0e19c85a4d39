/* A manifest and the result of a call, in the forms that MCP gives them. */
#pragma once

#include "mcp/revision.h"
#include "tool/manifest.h"

/* MCP has no id that outlasts a retry, so a tool that needs one gets this further argument. */
#define MCP_REQUEST_ID "requestId"

/* The argument that names a replayed or cut-off call, to run the tool again nonetheless. */
#define MCP_REPEAT_OF "repeatOf"

json_t *mcp_describe_tool(const struct manifest *tool, enum mcp_revision revision);

/* Returns the arguments as the tool is to get them. */
json_t *mcp_tool_input(const struct manifest *tool, json_t *arguments);
const char *mcp_repeat_of(const struct manifest *tool, const json_t *arguments);

/* `outcome` is what call_perform() returned. */
json_t *mcp_call_result(const struct manifest *tool, const json_t *outcome,
			enum mcp_revision revision);
