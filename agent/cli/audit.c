/* pinfold audit */
#include "cli/audit.h"

#include "cli/cli.h"

int command_audit(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "query", audit_query, "print the records that pass some filters" },
		{ 0 },
	};

	return dispatch("pinfold audit", commands, argc, argv);
}
