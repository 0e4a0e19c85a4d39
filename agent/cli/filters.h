/* The options that pick records out of the log. */
#pragma once

#include "audit/query.h"
#include "cli/cli.h"

#define FILTERS_HELP                                                                               \
	"FILTERS: a record has to pass them all, and repeating one means \"or\".\n"                \
	"  --type TYPE        --sandbox ID        --operation OPERATION  --user USER\n"            \
	"  --host NAME        --policy ID         --target GLOB          --tool NAME\n"            \
	"  --label KEY=VALUE  --tag TAG           --approver USER\n"                               \
	"  --since TIME       --until TIME        (RFC 3339, a date, or an age such as 1h or 7d)\n"

/* next_option(), which also adds each filter that it meets to `query`. */
int next_option_or_filter(int argc, char **argv, const char *letters, const struct option *options,
			  struct query *query, struct error *error);
