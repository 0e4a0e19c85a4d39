/* Describes tools to a client, and words results so that a model can act on them. */
#include "mcp/tools.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "policy/rules.h"

#define MAX_DENIALS_SHOWN 20

/* Clients refuse a whole list over one schema that is no object, or has such a property. */
static json_t *schema_as_object(const json_t *schema)
{
	if (json_is_object(schema))
		return json_deep_copy(schema);
	return json_is_false(schema) ? json_pack("{s{}}", "not") : json_object();
}

static json_t *portable_schema(const json_t *schema)
{
	json_t *copy = schema_as_object(schema), *properties = json_object_get(copy, "properties");

	for (void *member = json_object_iter(properties); member;
	     member = json_object_iter_next(properties, member))
		json_object_iter_set_new(properties, member,
					 schema_as_object(json_object_iter_value(member)));
	return copy;
}

static bool shows_output_schema(const struct manifest *tool, enum mcp_revision revision)
{
	const char *type = json_get_text(tool->output_schema, "type");

	if (!tool->output_schema || revision < MCP_STRUCTURED)
		return false;
	return revision >= MCP_STATELESS || (type && !strcmp(type, "object"));
}

static bool reaches_outside(const struct policy *policy)
{
	return policy && (policy_number(policy, KEY_NETWORK_ENABLED) ||
			  policy->values[KEY_UNIX_SOCKETS].count);
}

static json_t *annotations(const struct manifest *tool)
{
	return json_pack("{ss* sb sb sb sb}", "title", tool->title, "readOnlyHint",
			 !tool->side_effect, "destructiveHint",
			 tool->side_effect &&
				 (tool->intent != INTENT_READ || tool->tier >= TIER_HIGH),
			 "idempotentHint",
			 !tool->side_effect || tool->idempotency == IDEMPOTENCY_NATURAL ||
				 tool->idempotency == IDEMPOTENCY_CACHE_REPLAY,
			 "openWorldHint", reaches_outside(tool->run.policy));
}

static bool borrows_request_id(const struct manifest *tool)
{
	return tool->idempotency == IDEMPOTENCY_REQUEST_ID &&
	       !json_object_get(json_object_get(tool->input_schema, "properties"), MCP_REQUEST_ID);
}

/* No schema offers it, so a model learns of it only from a call that did not run. */
static bool borrows_repeat_of(const struct manifest *tool)
{
	return tool->idempotency == IDEMPOTENCY_CACHE_REPLAY &&
	       !json_object_get(json_object_get(tool->input_schema, "properties"), MCP_REPEAT_OF);
}

const char *mcp_repeat_of(const struct manifest *tool, const json_t *arguments)
{
	return borrows_repeat_of(tool) ? json_get_text(arguments, MCP_REPEAT_OF) : NULL;
}

static void ask_for_request_id(json_t *schema)
{
	json_object_update_missing_new(schema, json_pack("{s{} s[]}", "properties", "required"));
	json_object_set_new(
		json_object_get(schema, "properties"), MCP_REQUEST_ID,
		json_pack("{ss ss}", "type", "string", "description",
			  "A new, unique value for each action. Use the same one to retry it."));
	json_array_append_new(json_object_get(schema, "required"), json_string(MCP_REQUEST_ID));
}

json_t *mcp_tool_input(const struct manifest *tool, json_t *arguments)
{
	json_t *input = json_copy(arguments);

	if (borrows_request_id(tool))
		json_object_del(input, MCP_REQUEST_ID);
	if (mcp_repeat_of(tool, arguments))
		json_object_del(input, MCP_REPEAT_OF);
	return input;
}

json_t *mcp_describe_tool(const struct manifest *tool, enum mcp_revision revision)
{
	json_t *input = portable_schema(tool->input_schema), *described;

	json_object_set_new(input, "type", json_string("object"));
	if (borrows_request_id(tool))
		ask_for_request_id(input);
	described = must(json_pack("{ss ss* ss so}", "name", tool->id, "title",
				   revision >= MCP_STRUCTURED ? tool->title : NULL, "description",
				   tool->description, "inputSchema", input));
	if (shows_output_schema(tool, revision))
		json_object_set_new(described, "outputSchema",
				    portable_schema(tool->output_schema));
	if (revision >= MCP_ANNOTATIONS)
		json_object_set_new(described, "annotations", annotations(tool));
	return described;
}

static void add_text(json_t *content, const char *text)
{
	json_array_append_new(content,
			      json_pack("{ss so}", "type", "text", "text", json_text(text)));
}

static void add_data(json_t *content, json_t *data)
{
	AUTO_FREE char *text = NULL;

	if (json_is_string(data)) {
		json_array_append_new(content, json_pack("{ss sO}", "type", "text", "text", data));
		return;
	}
	text = json_to_text(data ?: json_null(), JSON_COMPACT);
	add_text(content, text);
}

/* A name that a tool chose stays on its line, and cannot pass for one of pinfold's. */
static void write_denial(FILE *notes, const json_t *denial)
{
	const json_t *rule = json_object_get(denial, "rule");
	const char *key = json_get_text(rule, "key") ?: RULE_DEFAULT;
	AUTO_FREE char *target = text_in_quotes(json_get_text(denial, "target") ?: "");
	AUTO_FREE char *entry = text_in_quotes(json_get_text(rule, "entry") ?: "");

	fprintf(notes, "- %s %s: rule %s", json_get_text(denial, "operation") ?: "", target, key);
	if (json_get_text(rule, "entry"))
		fprintf(notes, " %s", entry);
	if (!strcmp(key, RULE_DEFAULT))
		fputs(" (nothing in the policy allows it)", notes);
	fputs(json_get_bool(denial, "inferred") ? ", inferred from the tool's error\n" : "\n",
	      notes);
}

static void write_denials(FILE *notes, const json_t *denials)
{
	size_t count = json_array_size(denials);

	if (!count)
		return;
	fputs("The sandbox denied:\n", notes);
	for (size_t i = 0; i < count && i < MAX_DENIALS_SHOWN; i++)
		write_denial(notes, json_array_get(denials, i));
	if (count > MAX_DENIALS_SHOWN)
		fprintf(notes, "- and %zu more\n", count - MAX_DENIALS_SHOWN);
	fputs("It will deny these again. If they are needed, find another way or ask the user to "
	      "allow them.\n",
	      notes);
}

static void write_retrying(FILE *notes, const struct manifest *tool, const json_t *outcome)
{
	const json_t *error = json_object_get(outcome, "error");
	const char *earlier =
		json_get_text(json_get_bool(outcome, "replayed") ? outcome : error, "call");

	if (error && tool->side_effect && json_get_text(outcome, "sandbox") &&
	    strcmp(json_get_text(error, "code") ?: "", "failed") != 0 &&
	    !json_object_get(outcome, "compensation"))
		fputs("The tool had started, and may have had its effect.\n", notes);
	if (earlier && borrows_repeat_of(tool))
		fprintf(notes,
			"Only if it is meant to take effect once more, add the argument \"" MCP_REPEAT_OF
			"\": \"%s\".\n",
			earlier);
}

static void write_notes(FILE *notes, const json_t *outcome)
{
	const json_t *error = json_object_get(outcome, "error"), *mark;
	const json_t *compensation = json_object_get(outcome, "compensation");
	size_t index;

	if (!json_get_bool(outcome, "success"))
		fprintf(notes, "Error (%s): %s\n", json_get_text(error, "code") ?: "failed",
			json_get_text(error, "message") ?: "the call gave no result");
	write_denials(notes, json_object_get(outcome, "denials"));
	json_array_foreach(json_object_get(outcome, "marks"), index, mark)
		fprintf(notes, "The check %s marked this result: %s\n",
			json_get_text(mark, "check") ?: "", json_get_text(mark, "message") ?: "");
	if (json_get_bool(outcome, "truncated"))
		fputs("The output was cut at the tool's limit.\n", notes);
	if (json_get_bool(outcome, "replayed"))
		fputs("This is the result of an equal, earlier call. The tool did not run again.\n",
		      notes);
	if (compensation)
		fputs(json_get_bool(compensation, "success")
			      ? "What the call had done was undone.\n"
			      : "What the call had done could not be undone.\n",
		      notes);
}

static void add_notes(json_t *content, const struct manifest *tool, const json_t *outcome)
{
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	FILE *notes = must(open_memstream(&text, &size));

	write_notes(notes, outcome);
	write_retrying(notes, tool, outcome);
	fclose(notes);
	if (size)
		add_text(content, text);
}

static void add_stream(json_t *content, const json_t *error, const char *name)
{
	const char *printed = json_get_text(error, name);
	AUTO_FREE char *text = printed && *printed ? format_text("%s:\n%s", name, printed) : NULL;

	if (text)
		add_text(content, text);
}

json_t *mcp_call_result(const struct manifest *tool, const json_t *outcome,
			enum mcp_revision revision)
{
	json_t *data = json_object_get(outcome, "data"), *content = json_array();
	json_t *error = json_object_get(outcome, "error"), *result, *details;
	bool success = json_get_bool(outcome, "success");

	if (success)
		add_data(content, data);
	add_notes(content, tool, outcome);
	add_stream(content, error, "stdout");
	add_stream(content, error, "stderr");

	/* Not in structuredContent, which clients hold to the output's schema even after an error.
	 */
	details = JSON_MEMBERS(outcome, "call", "sandbox", "replayed", "denials", "truncated",
			       "marks", "compensation");
	if (error)
		json_object_set_new(details, "error",
				    JSON_MEMBERS(error, "code", "message", "status"));
	result = must(json_pack("{so sb s{so}}", "content", content, "isError", !success, "_meta",
				"pinfold/result", details));
	if (success && data &&
	    (shows_output_schema(tool, revision) ||
	     (tool->json_output &&
	      revision >= (json_is_object(data) ? MCP_STRUCTURED : MCP_STATELESS))))
		json_object_set(result, "structuredContent", data);
	return result;
}
