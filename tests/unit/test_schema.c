/* JSON Schema: which schemas are taken, which values fit them, and what patterns match. */
#include "tool/regex.h"
#include "tool/schema.h"

#include "unit.h"

static void patterns_mean_what_they_do_in_javascript(void **state)
{
	static const struct {
		const char *pattern, *match, *miss;
	} rows[] = {
		{ "b", "abc", "ac" },
		{ "^a$", "a", "a\n" },
		{ "^.$", "\U0001F600", "\n" },
		{ "^\\d\\w\\s$", "1_\u00a0", "\u0661_ " },
		{ "^\\D\\W\\S$", "a\u00e9b", "aab" },
		{ "^[^-]", "a-", "-a" },
		{ "^[\\w.-]+$", "a.b-c", "a/b" },
		{ "^[^\\S\\n]$", " ", "\n" },
		{ "^[\u03b1-\u03c9]{2,3}$", "\u03b1\u03b2\u03b3", "\u03b1" },
		{ "^(ab|c|)*d$", "abccabd", "abad" },
		{ "^(?:a{2}){2,}?$", "aaaaaa", "aaaaa" },
		{ "^(?<n>a*)*b{0}c?$", "aac", "ab" },
		{ "\\bcat\\B", "a cats", "a cat" },
		{ "^\\x41\\u0042\\u{43}\\ud83d\\ude00\\cJ\\/$", "ABC\U0001F600\n/", "ABC" },
		{ "^[^]$|[]", "\n", "" },
	};
	struct error error;

	each(row, rows)
	{
		CLEANUP(regex_free) struct regex *regex = regex_compile(row->pattern, &error);
		int64_t budget = INT32_MAX;

		check(regex, "%s: %s", row->pattern, error.text);
		check(regex_search(regex, row->match, strlen(row->match), &budget), "%s",
		      row->pattern);
		check(!regex_search(regex, row->miss, strlen(row->miss), &budget), "%s",
		      row->pattern);
	}
}

static void patterns_that_are_not_understood_are_errors(void **state)
{
	static const char *const rows[][2] = {
		{ "(?!a)", "lookahead" },
		{ "(?<=a)", "lookahead" },
		{ "(a)\\1", "backreferences" },
		{ "\\p{L}", "properties" },
		{ "(?i)a", "flags" },
		{ "[[:alpha:]]", "POSIX" },
		{ "\\A", "unknown escape" },
		{ "a**", "nothing to repeat" },
		{ "a{2,1}", "a count" },
		{ "a{,2}", "a count" },
		{ "(a", "not closed" },
		{ "a)", "has no (" },
		{ "[a", "not closed" },
		{ "[z-a]", "range" },
		{ "[\\d-z]", "range" },
		{ "a\\", "backslash" },
		{ "\\u12", "hexadecimal" },
		{ "\\u{110000}", "no such" },
		{ "(a{999}){999}", "too large" },
		{ "a{99999999999999999999}", "too large" },
	};
	struct error error;

	each(row, rows) check_error(regex_compile((*row)[0], &error) ? 0 : -1, &error, (*row)[0],
				    (*row)[1]);
}

static void no_text_makes_a_pattern_backtrack(void **state)
{
	AUTO_FREE char *text = repeat("", "a", 10000, "!");
	struct error error;
	CLEANUP(regex_free) struct regex *regex = regex_compile("^(a+)+$", &error);
	int64_t budget = 20 * (int64_t)strlen(text);

	assert_false(regex_search(regex, text, strlen(text), &budget));
	assert_true(budget >= 0);
}

static void values_are_held_to_each_keyword(void **state)
{
	static const struct {
		const char *schema, *good, *bad, *words;
	} rows[] = {
		{ "{'type':'integer'}", "2.0", "2.5", "v: must be of type \"integer\"" },
		{ "{'type':['null','boolean']}", "false", "0", "type" },
		{ "{'enum':[1,{'a':[2]}]}", "{'a':[2.0]}", "true", "one of" },
		{ "{'const':{'a':null}}", "{'a':null}", "{'b':null}", "must be {" },
		{ "{'minimum':1,'maximum':1}", "1", "1.5", "at most 1" },
		{ "{'exclusiveMinimum':0}", "'text'", "0", "more than 0" },
		{ "{'exclusiveMaximum':9007199254740993}", "9007199254740992", "9007199254740993",
		  "less than" },
		{ "{'multipleOf':0.1}", "-0.3", "0.35", "multiple of 0.1" },
		{ "{'multipleOf':2}", "4.0", "9007199254740993", "multiple" },
		{ "{'multipleOf':2}", "-4", "9007199254740991.0", "multiple" },
		{ "{'minLength':2,'maxLength':2}", "'\U0001F600\u00e9'", "'\U0001F600'",
		  "at least 2" },
		{ "{'pattern':'^a'}", "7", "'ba'", "pattern" },
		{ "{'prefixItems':[true],'items':{'type':'null'}}", "[1,null]", "[1,null,2]",
		  "v[2]:" },
		{ "{'contains':{'const':1}}", "[0,1]", "[]", "an item" },
		{ "{'minItems':1,'maxItems':2}", "[1]", "[1,2,3]", "2 items" },
		{ "{'uniqueItems':true}", "[1,true,[1]]", "[1,2,1.0]", "twice" },
		{ "{'properties':{'a':{'required':['b']}}}", "{}", "{'a':{}}",
		  "v.a.b: is required" },
		{ "{'patternProperties':{'^x':{'type':'null'}},'additionalProperties':false}",
		  "{'x1':null}", "{'y':null}", "v.y: is not allowed" },
		{ "{'propertyNames':{'maxLength':1}}", "{'a':1}", "{'ab':1}", "v.ab: its name" },
		{ "{'dependentRequired':{'a':['b']}}", "{'b':1}", "{'a':1}", "v.b: is required" },
		{ "{'minProperties':1,'maxProperties':1}", "{'a':1}", "{}", "at least 1" },
		{ "{'allOf':[{'minimum':1},{'maximum':2}]}", "2", "3", "at most 2" },
		{ "{'anyOf':[{'const':1},{'const':2}]}", "2", "3", "one of" },
		{ "{'oneOf':[{'minimum':1},{'maximum':2}]}", "3", "2", "exactly one" },
		{ "{'not':{'type':'null'}}", "1", "null", "must not" },
		{ "{'if':{'minimum':5},'then':{'const':5},'else':{'const':0}}", "5", "1",
		  "must be 0" },
		{ "{'$defs':{'a/b':{'type':'array','items':{'$ref':'#'}}},'$ref':'#/$defs/a~1b'}",
		  "[[],[[]]]", "[[1]]", "v[0][0]:" },
		{ "{'if':{'const':1},'then':{'not':{'$ref':'#'}}}", "0", "1", "$ref loop" },
	};
	struct error error;

	each(row, rows)
	{
		json_auto_t *schema = json_of(row->schema), *good = json_of(row->good),
			    *bad = json_of(row->bad);

		check(schema_check(schema, &error) == 0, "%s: %s", row->schema, error.text);
		check(schema_validate(schema, good, "v", &error) == 0, "%s: %s", row->schema,
		      error.text);
		check_error(schema_validate(schema, bad, "v", &error), &error, row->schema,
			    row->words);
	}
}

static void no_keyword_is_ignored(void **state)
{
	static const char *const rows[][2] = {
		{ "{'properties':{'a':{'format':'uri'}}}",
		  "properties: a: format: this keyword is not supported" },
		{ "{'maxlength':1}", "did you mean \"maxLength\"" },
		{ "{'$defs':{'a':{'minContains':1}}}", "minContains" },
		{ "{'items':[{}]}", "items: must be a schema" },
		{ "{'anyOf':[{},{'type':'text'}]}", "anyOf: item 2: type" },
		{ "{'type':[]}", "type" },
		{ "{'required':true}", "list of names" },
		{ "{'exclusiveMinimum':true}", "a number" },
		{ "{'multipleOf':0}", "above 0" },
		{ "{'maxLength':-1}", "whole number" },
		{ "{'patternProperties':{'(?=a)':{}}}", "lookahead" },
		{ "{'$ref':'other.json'}", "within this one" },
		{ "{'$ref':'#/default','default':{'format':'uri'}}", "within this one" },
		{ "{'$schema':'http://json-schema.org/draft-04/schema#'}", "2020-12" },
	};
	struct error error;

	each(row, rows)
	{
		json_auto_t *schema = json_of((*row)[0]);

		check_error(schema_check(schema, &error), &error, (*row)[0], (*row)[1]);
	}
}

static void depth_is_bounded(void **state)
{
	AUTO_FREE char *opened = repeat("", "{'not':", SCHEMA_MAX_DEPTH, "{}"),
		       *text = repeat(opened, "}", SCHEMA_MAX_DEPTH, "");
	json_auto_t *deep = json_of(text);
	struct error error;

	check_error(schema_check(deep, &error), &error, "a schema", "64 deep");
	check_error(schema_validate(NULL, deep, "v", &error), &error, "a value", "64 deep");
	assert_int_equal(schema_check(json_object_get(deep, "not"), &error), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_mean_what_they_do_in_javascript),
		cmocka_unit_test(patterns_that_are_not_understood_are_errors),
		cmocka_unit_test(no_text_makes_a_pattern_backtrack),
		cmocka_unit_test(values_are_held_to_each_keyword),
		cmocka_unit_test(no_keyword_is_ignored),
		cmocka_unit_test(depth_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
