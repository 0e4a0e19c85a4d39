/* Turns the answers of `tool new` into text. Names are checked, so none needs quoting. */
#include "tool/scaffold.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define MAX_NAME 64

const char *const undoing_names[UNDOING_COUNT] = { "none", "manual", "failure" };
const char *const language_names[LANGUAGE_COUNT] = { "python", "sh" };

static const struct type {
	const char *name;
	const char *example; /* in JSON */
	const char *in_python;
} types[] = {
	{ "string", "\"example\"", "\"example\"" },
	{ "integer", "1", "1" },
	{ "number", "1.5", "1.5" },
	{ "boolean", "true", "True" },
	{ "array", "[]", "[]" },
	{ "object", "{}", "{}" },
};

static const struct type *find_type(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (!strcmp(types[i].name, name))
			return &types[i];
	return NULL;
}

static const struct type *type_of(const json_t *property)
{
	return find_type(json_get_text(property, "type"));
}

static json_t *properties(const json_t *schema)
{
	return json_object_get(schema, "properties");
}

static int add_field(json_t *schema, const char *field, struct error *error)
{
	size_t length = strspn(field, NAME_CHARACTERS);
	bool optional = field[length] == '?';
	const char *rest = field + length + optional;
	const struct type *type = !*rest ? types : *rest == ':' ? find_type(rest + 1) : NULL;
	AUTO_FREE char *name = must(strndup(field, length));

	if (!isalpha((unsigned char)*field) || length > MAX_NAME || (*rest && *rest != ':'))
		return fail(error, -EINVAL,
			    "\"%.80s\" is not NAME[?][:TYPE], with a name of letters, digits and _",
			    field);
	if (!type)
		return fail(
			error, -EINVAL,
			"%s: the type has to be string, integer, number, boolean, array or object",
			name);
	if (json_object_get(properties(schema), name))
		return fail(error, -EINVAL, "%s is named twice", name);
	if (json_object_size(properties(schema)) == SCAFFOLD_MAX_FIELDS)
		return fail(error, -E2BIG, "there can be %d fields", SCAFFOLD_MAX_FIELDS);
	json_object_set_new(properties(schema), name, json_pack("{ss}", "type", type->name));
	if (!optional)
		json_array_append_new(json_object_get(schema, "required"), json_string(name));
	return 0;
}

json_t *scaffold_read_fields(const char *text, struct error *error)
{
	json_auto_t *schema = json_pack("{ss s{} s[] sb}", "type", "object", "properties",
					"required", "additionalProperties", false);
	AUTO_FREE char *copy = copy_text(text);

	for (char *rest = copy, *field; (field = strsep(&rest, ", \t"));)
		if (*field && add_field(schema, field, error) < 0)
			return NULL;
	return json_incref(schema);
}

static char *script_name(const struct design *design)
{
	return format_text("%s.%s", design->id, design->language == LANGUAGE_SH ? "sh" : "py");
}

/* A shell cannot read JSON, so it gets each value as an argument. */
static json_t *command(const struct design *design, const char *action)
{
	AUTO_FREE char *script = script_name(design);
	json_t *words =
		json_pack("[s s+ s]", design->language == LANGUAGE_SH ? "/bin/sh" : SCAFFOLD_PYTHON,
			  "${@dir}/", script, action);
	const char *name;
	json_t *property;

	if (design->language == LANGUAGE_PYTHON) {
		/* Otherwise it would list the script's directory, in search of modules. */
		json_array_insert_new(words, 1, json_string("-I"));
		return words;
	}
	json_object_foreach(properties(design->inputs), name, property)
		json_array_append_new(words,
				      json_pack("[o]", json_sprintf("%s=${%s}", name, name)));
	return words;
}

static void write_json(FILE *out, const json_t *value)
{
	AUTO_FREE char *text = json_to_text(value, JSON_INDENT(2));

	fprintf(out, "%s\n", text);
}

static void write_manifest(FILE *out, const struct design *design)
{
	bool structured = json_object_size(properties(design->outputs));
	json_t *policy = design->side_effect
				 ? json_pack("{si s[s]}", "version", 1, "extends", "workspace")
				 : json_pack("{si s[s] s{s[s]}}", "version", 1, "extends", "base",
					     "filesystem", "readOnlyPaths", "${WORKSPACE}");
	json_auto_t *manifest =
		json_pack("{si ss so so so sO ss sO* sb ss ss ss}", "version", MANIFEST_VERSION,
			  "id", design->id, "description", json_text(design->description),
			  "command", command(design, "run"), "policy", policy, "inputSchema",
			  design->inputs, "output", structured ? "json" : "text", "outputSchema",
			  structured ? design->outputs : NULL, "sideEffect", design->side_effect,
			  "idempotency", idempotency_names[design->idempotency], "riskTier",
			  tier_names[design->tier], "intent", intent_names[design->intent]);

	if (design->undoing != UNDOING_NONE)
		json_object_set_new(manifest, "compensation",
				    json_pack("{so si ss}", "command", command(design, "undo"),
					      "retries", 2, "when",
					      undoing_names[design->undoing]));
	write_json(out, manifest);
}

static void write_python(FILE *out, const struct design *design)
{
	bool structured = json_object_size(properties(design->outputs));
	const char *name;
	json_t *property;

	fprintf(out,
		"\"\"\"The tool %s. pinfold has checked the input, and confines this script.\"\"\"\n\n"
		"import json\nimport sys\n\n\n"
		"def run(arguments):\n"
		"    \"\"\"Do the work. To fail, call sys.exit() with a message for the model.\"\"\"\n",
		design->id);
	fputs(structured ? "    return {\n"
			 : "    return f\"called with {json.dumps(arguments)}\"\n",
	      out);
	json_object_foreach(properties(design->outputs), name, property)
		fprintf(out, "        \"%s\": %s,\n", name, type_of(property)->in_python);
	fputs(structured ? "    }\n\n\n" : "\n\n", out);
	if (design->undoing != UNDOING_NONE)
		fputs("def undo(arguments, result):\n"
		      "    \"\"\"Take back what run() did, which may have failed half-way.\"\"\"\n\n\n"
		      "if sys.argv[1] == \"undo\":\n"
		      "    call = json.load(sys.stdin)\n"
		      "    undo(call[\"input\"], call.get(\"result\"))\n"
		      "else:\n    ",
		      out);
	fputs(structured ? "json.dump(run(json.load(sys.stdin)), sys.stdout)\n"
			 : "print(run(json.load(sys.stdin)))\n",
	      out);
}

static void write_sh(FILE *out, const struct design *design)
{
	const char *name, *separator = "{";
	json_t *property;

	fprintf(out,
		"# The tool %s. pinfold has checked the input, and confines this script.\n"
		"set -eu\n\nfor argument; do\n\tcase $argument in\n",
		design->id);
	json_object_foreach(properties(design->inputs), name, property)
		fprintf(out, "\t%s=*) input_%s=${argument#*=} ;;\n", name, name);
	fputs("\tesac\ndone\n\n"
	      "# Does the work. To fail, print a message for the model and exit with 1.\n"
	      "run() {\n\techo '",
	      out);
	json_object_foreach(properties(design->outputs), name, property) {
		fprintf(out, "%s\"%s\": %s", separator, name, type_of(property)->example);
		separator = ", ";
	}
	fputs(json_object_size(properties(design->outputs)) ? "}'\n}\n\n" : "done'\n}\n\n", out);
	if (design->undoing != UNDOING_NONE)
		fputs("# Takes back what run() did, which may have failed half-way.\n"
		      "undo() {\n\t:\n}\n\n",
		      out);
	fputs("\"$1\"\n", out);
}

static void write_example(FILE *out, const struct design *design)
{
	json_auto_t *example = json_object();
	const char *name;
	json_t *property;

	json_object_foreach(properties(design->inputs), name, property)
		json_object_set_new(example, name,
				    json_loads(type_of(property)->example, JSON_DECODE_ANY, NULL));
	write_json(out, example);
}

static void write_test(FILE *out, const struct design *design)
{
	AUTO_FREE char *pinfold = text_for_shell(design->pinfold);

	fprintf(out,
		"#!/bin/sh\n"
		"# Calls the tool with its example, in an empty workspace and with state of its own.\n"
		"set -eu\n\n"
		"id=%s\npinfold=%s\n"
		"tools=$(cd \"$(dirname \"$0\")\" && pwd)\n"
		"scratch=$(mktemp -d)\n"
		"trap 'rm -rf \"$scratch\"' EXIT\n"
		"mkdir \"$scratch/workspace\"\n"
		"[ -z \"${SUDO_UID-}\" ] || chown -R \"$SUDO_UID\" \"$scratch\"\n"
		"cd \"$scratch/workspace\"\n"
		"export PINFOLD_STATE_DIR=\"$scratch/state\"\n\n"
		"# expect TEXT ARGUMENT...: what `pinfold tool ARGUMENT...` prints has to contain TEXT.\n"
		"expect() {\n"
		"\ttext=$1\n\tshift\n"
		"\tresult=$(\"${PINFOLD:-$pinfold}\" tool \"$@\" --tools \"$tools\") || true\n"
		"\tcase $result in\n"
		"\t*\"$text\"*) echo \"ok: $1 gives $text\" ;;\n"
		"\t*) printf 'FAILED: %%s gives %%s\\n' \"$1\" \"$result\" >&2 && exit 1 ;;\n"
		"\tesac\n}\n\n",
		design->id, pinfold);
	fputs("expect '\"success\":true' call \"$id\" --input \"$(cat \"$tools/$id.example.json\")\" \\\n"
	      "\t--request-id first --label workflow=test\n"
	      "expect invalid-input call \"$id\" --input '{\"no such field\": 1}' --request-id second\n",
	      out);
	if (design->undoing != UNDOING_NONE)
		fputs("expect '\"success\":true' compensate --workflow test\n", out);
}

static struct scaffold_file make_file(char *name, void (*write)(FILE *, const struct design *),
				      const struct design *design)
{
	struct scaffold_file file = { name, .executable = write == write_test };
	size_t size;
	FILE *out = must(open_memstream(&file.text, &size));

	write(out, design);
	fclose(out);
	return file;
}

void scaffold_make(struct scaffold *scaffold, const struct design *design)
{
	*scaffold = (struct scaffold){ {
		make_file(script_name(design),
			  design->language == LANGUAGE_SH ? write_sh : write_python, design),
		make_file(format_text("%s.example.json", design->id), write_example, design),
		make_file(format_text("%s.test.sh", design->id), write_test, design),
		make_file(format_text("%s" MANIFEST_SUFFIX, design->id), write_manifest, design),
	} };
}

void scaffold_free(struct scaffold *scaffold)
{
	for (size_t i = 0; i < SCAFFOLD_FILES; i++) {
		free(scaffold->files[i].name);
		free(scaffold->files[i].text);
	}
}
