/* What a declared tool is for, and how much is at stake. Manifests and the host's config use these.
 */
#pragma once

#include <stdbool.h>

#define TOOL_ID_MAX 64
#define CALL_OPERATION "tool.call"
#define APPROVAL_MAX_INPUT (64 << 10)

enum intent {
	INTENT_READ,
	INTENT_WRITE,
	INTENT_DELETE,
	INTENT_EXECUTE,
	INTENT_ADMIN,
	INTENT_COUNT,
};

enum tier {
	TIER_LOW,
	TIER_MEDIUM,
	TIER_HIGH,
	TIER_CRITICAL,
	TIER_COUNT,
};

/* The decisions of a call, as the log names them. */
enum call_step {
	STEP_GATE,
	STEP_INPUT,
	STEP_APPROVAL,
	STEP_CHECK,
	STEP_IDEMPOTENCY,
	STEP_RUN,
	STEP_OUTPUT,
	STEP_COMPENSATION,
	STEP_COUNT,
};

extern const char *const call_step_names[STEP_COUNT];
extern const char *const intent_names[INTENT_COUNT];
extern const char *const tier_names[TIER_COUNT];

/* Letters, digits, ".", "_" and "-", with a letter or a digit first. */
bool is_tool_id(const char *text);
