/* pinfold tool */
#include "cli/tool.h"

#include "cli/cli.h"

int command_tool(int argc, char **argv)
{
	static const struct command commands[] = {
		{ 0 },
	};

	return dispatch("pinfold tool", commands, argc, argv);
}
