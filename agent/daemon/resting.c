/*
 * Most sandboxes are refused nothing for most of their time, and the tables that explain a denial
 * are most of what the daemon keeps of one. So it lets them go, and makes them again for an event.
 */
#include "daemon/session.h"

#define QUIET_TICKS 8
/* These compile in a few milliseconds. */
#define FEW_RULES 1000
#define FEW_CELLS 20000

void session_rest(struct session *session)
{
	if (!session->agent->host_wide || !session->cells || session->cells > FEW_CELLS ||
	    session->rules.paths.count > FEW_RULES)
		return;
	automaton_free(&session->rules.automaton);
	free(session->filter.rules.items);
	session->filter.rules = (typeof(session->filter.rules)){ 0 };
	session->resting = true;
}

void session_wake(struct session *session)
{
	struct error compiled_before;

	session->quiet_ticks = 0;
	if (!session->resting)
		return;
	session->resting = false;
	if (rules_compile(&session->rules, &compiled_before) < 0)
		abort();
	filter_build(&session->filter);
}

void session_rest_if_quiet(struct session *session)
{
	if (!session->resting && ++session->quiet_ticks == QUIET_TICKS)
		session_rest(session);
}
