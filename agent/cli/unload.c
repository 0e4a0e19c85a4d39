/* pinfold unload */
#include "cli/cli.h"
#include "daemon/service.h"

static const char help[] =
	"Usage: pinfold unload [--config FILE]\n\n"
	"Takes pinfold's programs out of the kernel, once the daemon has been stopped. It kills the\n"
	"tools that they confine. Attached and configured workloads run on unconfined. Standard\n"
	"error names each tool's sandbox and each workload.\n\n"
	"  --config FILE   default: /etc/pinfold/agent.json, if there is one\n\n"
	"Example: sudo pinfold unload";

int command_unload(int argc, char **argv)
{
	static const struct option options[] = { { "config", required_argument, NULL, 'c' },
						 { "help", no_argument, NULL, 'h' },
						 { 0 } };
	const char *config = NULL;
	struct error error;

	for (int found; (found = next_option(argc, argv, ":h", options, &error)) != -1;) {
		if (found == '?')
			return complain(EXIT_USAGE, "%s", error.text);
		if (found == 'h')
			return puts(help) < 0;
		config = optarg;
	}
	if (argv[optind])
		return complain(EXIT_USAGE, "unexpected argument \"%.80s\"", argv[optind]);
	return service_unload(config, tell_operator, &error) < 0
		       ? complain(EXIT_NO, "cannot unload: %s", error.text)
		       : 0;
}
