/* The names of intents, risk tiers and a call's steps, and the form of a tool's id. */
#include "policy/tiers.h"

#include <string.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

const char *const call_step_names[STEP_COUNT] = {
	"gate", "input", "approval", "check", "idempotency", "run", "output", "compensation"
};
const char *const intent_names[INTENT_COUNT] = { "read", "write", "delete", "execute", "admin" };
const char *const tier_names[TIER_COUNT] = { "low", "medium", "high", "critical" };

bool is_tool_id(const char *text)
{
	return text && strspn(text, ALPHANUMERIC) && strlen(text) <= TOOL_ID_MAX &&
	       !text[strspn(text, ALPHANUMERIC "._-")];
}
