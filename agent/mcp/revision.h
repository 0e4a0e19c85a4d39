/* The revisions of MCP that the server speaks, oldest first, each named for what it brought. */
#pragma once

enum mcp_revision {
	MCP_FIRST,	    /* 2024-11-05 */
	MCP_ANNOTATIONS,    /* 2025-03-26: also batches, which the next one dropped */
	MCP_STRUCTURED,	    /* 2025-06-18: output schemas and structured results, for objects */
	MCP_LAST_HANDSHAKE, /* 2025-11-25: an error may have no id */
	MCP_STATELESS,	    /* 2026-07-28: no handshake; a structured result is any value */
	MCP_REVISION_COUNT,
};
