/* A manifest and the result of a call, in the forms that MCP gives them. */
#pragma once

#include "mcp/revision.h"
#include "tool/manifest.h"

/* What starts pinfold's own keys in `_meta`. */
#define MCP_META "pinfold/"

json_t *mcp_describe_tool(const struct manifest *tool, enum mcp_revision revision);

/* `outcome` is what call_perform() returned. */
json_t *mcp_call_result(const struct manifest *tool, const json_t *outcome,
			enum mcp_revision revision);
