/* Resolves pinfold's own directories from the user and the environment. */
#include "base/places.h"

#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"

const char *directory_variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value == '/' ? value : NULL;
}

/* A variable alone can have been copied out of a sandbox. no_new_privs cannot. */
bool inside_sandbox(void)
{
	return getenv(SANDBOX_VARIABLE) && directory_variable("TMPDIR") &&
	       prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
}

char *place_home(void)
{
	const struct passwd *account;

	if (directory_variable("HOME"))
		return copy_text(directory_variable("HOME"));
	account = getpwuid(getuid());
	return copy_text(account && *account->pw_dir == '/' ? account->pw_dir : "/nonexistent");
}

static char *xdg_place(const char *variable, const char *home, const char *usual)
{
	if (directory_variable(variable))
		return path_join(directory_variable(variable), "pinfold");
	return format_text("%s/%s/pinfold", home, usual);
}

char *place_user_state(const char *home)
{
	return xdg_place("XDG_STATE_HOME", home, ".local/state");
}

char *place_user_config(const char *home)
{
	return xdg_place("XDG_CONFIG_HOME", home, ".config");
}

/* The state directory, or NULL where the host's own places apply. */
static char *private_state(void)
{
	const char *chosen = getenv("PINFOLD_STATE_DIR");
	AUTO_FREE char *base = NULL;

	if (chosen && *chosen) {
		base = getcwd(NULL, 0);
		return path_join(base ? base : "/", chosen);
	}
	/* No sandbox can write the real state, so a nested pinfold keeps its own. */
	if (inside_sandbox())
		return path_join(directory_variable("TMPDIR"), "pinfold-state");
	if (geteuid() == 0)
		return NULL;
	base = place_home();
	return place_user_state(base);
}

char *place_state(void)
{
	char *state = private_state();

	return state ? state : copy_text(HOST_STATE_DIR);
}

char *place_log(void)
{
	AUTO_FREE char *state = private_state();

	return state ? path_join(state, "log") : copy_text(HOST_LOG_DIR);
}

char *place_socket(void)
{
	const char *chosen = getenv(SOCKET_VARIABLE);
	AUTO_FREE char *here = getcwd(NULL, 0);

	return path_join(here ?: "/", chosen && *chosen ? chosen : HOST_RUN_DIR "/agent.sock");
}
