// SPDX-License-Identifier: BSD-2-Clause
#include "model/source_text.h"

#include "base/array.h"
#include "base/text.h"

#define STATEMENT_MAX 240
/* Room for a statement to have been escaped, or for its short strings to grow. */
#define ALONE_MAX 1024
#define NESTING_MAX 16
#define RAW_DELIMITER_MAX 16
#define BLANKS " \t\f\v\r"
#define HIDDEN "..."

enum scope_kind {
	IN_STRING,
	IN_FIELD,  /* an f-string's {code} */
	IN_FORMAT, /* what follows its colon */
};

struct scope {
	enum scope_kind kind;
	char quote;
	bool triple, raw, formatted;
	int depth; /* of brackets in a field */
};

struct scan {
	const char *text, *at;
	const char *line; /* the one to show */
	enum source_language language;
	bool keep_strings;
	size_t limit;

	struct scope scopes[NESTING_MAX];
	int nesting;
	const char *string_start; /* just past the latest opening quote */

	ARRAY(char) shown;
	int depth; /* of brackets since the line began */
	struct code_check check;
	bool showing, in_directive, after_break;
	bool done, cut, doubtful;
};

static bool is_among(char c, const char *set)
{
	return c && strchr(set, c);
}

static struct scope *innermost(struct scan *scan)
{
	return scan->nesting ? &scan->scopes[scan->nesting - 1] : NULL;
}

static void enter(struct scan *scan, struct scope scope)
{
	if (scan->nesting < NESTING_MAX)
		scan->scopes[scan->nesting++] = scope;
	else
		scan->done = scan->doubtful = true;
}

static char last_shown(const struct scan *scan)
{
	return scan->shown.count ? *array_last(&scan->shown) : '\0';
}

static void append(struct scan *scan, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		array_push(&scan->shown, is_among(text[i], BLANKS "\n") ? ' ' : text[i]);
}

static void trim(struct scan *scan)
{
	while (last_shown(scan) == ' ')
		scan->shown.count--;
}

/* Joins it to what came before a line break or a comment as a formatter would. */
static void show(struct scan *scan, const char *text, size_t length)
{
	if (!scan->showing || scan->in_directive || scan->done || !length)
		return;
	if (is_among(*text, BLANKS) && length == 1 && (scan->after_break || !scan->shown.count))
		return;
	if (scan->after_break) {
		trim(scan);
		if (last_shown(scan) == ',' && is_among(*text, ")]"))
			scan->shown.count--;
		else if (scan->shown.count && !is_among(last_shown(scan), "([") &&
			 !is_among(*text, ")]"))
			append(scan, " ", 1);
		scan->after_break = false;
	}
	if (scan->shown.count + length > scan->limit)
		scan->done = scan->cut = true;
	else
		append(scan, text, length);
}

static const char *quotes_of(const struct scope *string)
{
	return string->quote == '"' ? "\"\"\"" : "'''";
}

/* Those of a triple-quoted string are single once there is nothing between them. */
static size_t quotes_shown(const struct scan *scan, const struct scope *string)
{
	return scan->keep_strings && string->triple ? 3 : 1;
}

/* Opens again what the line begins inside, so that the statement can be read alone. */
static void begin_showing(struct scan *scan)
{
	scan->showing = true;
	scan->after_break = false;
	scan->check = (struct code_check){ scan->language };
	for (const struct scope *scope = scan->scopes; scope < scan->scopes + scan->nesting;
	     scope++) {
		if (scope->kind == IN_STRING) {
			append(scan, "f", scope->formatted);
			append(scan, quotes_of(scope), quotes_shown(scan, scope));
		} else {
			const char *opener = scope->kind == IN_FIELD ? "{" : "{" HIDDEN ":";

			append(scan, opener, strlen(opener));
		}
	}
}

/* Passes over a literal's text. Only one that is whole can be a device's name. */
static void take_literal(struct scan *scan, const char *end, bool is_whole)
{
	const char *start = scan->at;

	scan->at = end;
	if (!scan->showing && end > scan->line) {
		begin_showing(scan);
		is_whole &= start >= scan->line;
		start = MAX(start, scan->line);
	}
	if (!scan->showing || start == end)
		return;
	if (scan->keep_strings || (is_whole && source_names_device(start, end - start)))
		show(scan, start, end - start);
	else
		show(scan, HIDDEN, strlen(HIDDEN));
}

static const char *after_escape(const struct scope *string, const char *at)
{
	size_t name = text_starts_with(at, "\\N{") ? strcspn(at, "}\"'\n") : 0;

	if (string->formatted && !string->raw && name && at[name] == '}')
		return at + name + 1;
	if (!at[1] || (string->formatted && is_among(at[1], "{}")))
		return at + 1;
	return at + (at[1] == '\r' && at[2] == '\n' ? 3 : 2);
}

/* Where its text stops: at its closing quote, at a field, or where it is left unclosed. */
static const char *end_of_literal(const struct scope *string, const char *at)
{
	const char stops[] = { '\\', string->quote, '{', string->triple ? '\0' : '\n', '\0' };

	while (*(at += strcspn(at, stops))) {
		if (*at == '\\')
			at = after_escape(string, at);
		else if (*at == '{' && string->formatted && at[1] == '{')
			at += 2;
		else if (*at == '{' ? !string->formatted :
				      string->triple && (at[1] != *at || at[2] != *at))
			at++;
		else
			break;
	}
	return at;
}

static void enter_field(struct scan *scan)
{
	show(scan, scan->at++, 1);
	if (!scan->done)
		enter(scan, (struct scope){ IN_FIELD });
	scan->check.place = AFTER_OPERATOR;
}

static void leave(struct scan *scan, size_t length, size_t shown)
{
	show(scan, scan->at, shown);
	scan->at += length;
	scan->nesting -= !scan->done;
}

static void scan_string(struct scan *scan, const struct scope *string)
{
	take_literal(scan, end_of_literal(string, scan->at), scan->at == scan->string_start);
	if (!scan->showing && scan->at >= scan->line)
		begin_showing(scan);
	if (*scan->at == '{') {
		enter_field(scan);
	} else if (*scan->at == string->quote) {
		leave(scan, string->triple ? 3 : 1, quotes_shown(scan, string));
		code_check_string_end(&scan->check, scan->at);
	} else if (*scan->at) {
		/* An apostrophe under #if 0 is as likely as a mistake of ours. */
		scan->doubtful |= scan->showing || scan->language == LANGUAGE_PYTHON;
		scan->nesting--;
	}
}

static void scan_format(struct scan *scan)
{
	take_literal(scan, scan->at + strcspn(scan->at, "{}"), false);
	if (!scan->showing && scan->at >= scan->line)
		begin_showing(scan);
	if (*scan->at == '{')
		enter_field(scan);
	else if (*scan->at)
		leave(scan, 1, 1);
}

/* R"name(...)name", at its quote. */
static void scan_raw_string(struct scan *scan)
{
	size_t name = strcspn(scan->at + 1, "()\\\n" BLANKS);
	char closer[RAW_DELIMITER_MAX + 3] = ")";
	const char *opener = scan->at, *text = opener + name + 2, *end;

	if (name > RAW_DELIMITER_MAX || text[-1] != '(') {
		scan->done = scan->doubtful = true;
		return;
	}
	memcpy(closer + 1, opener + 1, name);
	closer[name + 1] = '"';
	end = strstr(text, closer) ?: strchr(text, '\0');
	scan->at = *end ? end + name + 2 : end;
	if (!scan->showing && scan->at > scan->line) {
		begin_showing(scan);
		show(scan, "R", 1);
		text = scan->line;
	}
	if (scan->keep_strings) {
		show(scan, opener, name + 2);
		show(scan, text, scan->at - text);
	} else {
		show(scan, "\"(" HIDDEN ")\"", strlen(HIDDEN) + 4);
	}
}

static void open_string(struct scan *scan)
{
	struct scope string = { IN_STRING, *scan->at };
	const char *prefix = scan->at;
	size_t length;

	while (prefix > scan->text && source_is_in_word(prefix[-1]))
		prefix--;
	length = scan->at - prefix;
	if (!source_is_string_prefix(scan->language, prefix, length))
		length = 0;
	code_check_string_start(&scan->check);
	if (scan->language == LANGUAGE_PYTHON) {
		string.triple = scan->at[1] == string.quote && scan->at[2] == string.quote;
		string.raw = strcspn(prefix, "rR\"'") < length;
		string.formatted = strcspn(prefix, "fFtT\"'") < length;
	} else if (length && scan->at[-1] == 'R' && string.quote == '"') {
		scan_raw_string(scan);
		return;
	}
	show(scan, scan->at, quotes_shown(scan, &string));
	scan->at += string.triple ? 3 : 1;
	scan->string_start = scan->at;
	if (!scan->done)
		enter(scan, string);
}

/* Returns whether there is one at the cursor. */
static bool skip_comment(struct scan *scan)
{
	bool python = scan->language == LANGUAGE_PYTHON;
	const char *end = scan->at;

	if (text_starts_with(end, python ? "#" : "//")) {
		end = strchrnul(end, '\n');
		/* In C a backslash carries it on to the next line. */
		while (!python && *end && (end[-1] == '\\' || (end[-1] == '\r' && end[-2] == '\\')))
			end = strchrnul(end + 1, '\n');
	} else if (!python && text_starts_with(end, "/*")) {
		end = strstr(end + 2, "*/");
		end = end ? end + 2 : strchr(scan->at, '\0');
	} else {
		return false;
	}
	if (!scan->showing && end > scan->line && memchr(scan->line, '\n', end - scan->line))
		scan->done = true;
	scan->at = end;
	scan->after_break = true;
	return true;
}

/* A C number may have apostrophes, as in 1'000'000. */
static void scan_word(struct scan *scan)
{
	const char *word = scan->at;
	bool separated = scan->language == LANGUAGE_C && isdigit((unsigned char)*word);

	while (source_is_in_word(*scan->at) ||
	       (separated && *scan->at == '\'' && isxdigit((unsigned char)scan->at[1])))
		scan->at++;
	if (!scan->showing)
		return;
	code_check_word(&scan->check, word, scan->at - word);
	show(scan, word, scan->at - word);
}

static void scan_sign(struct scan *scan, struct scope *field)
{
	char sign = *scan->at;

	if (field && !field->depth && sign == '}') {
		leave(scan, 1, 1);
		return;
	}
	if (field && !field->depth && sign == ':')
		field->kind = IN_FORMAT;
	else if (field)
		field->depth += is_among(sign, "([{") - is_among(sign, ")]}");
	else if (scan->showing)
		scan->depth += is_among(sign, "([") - is_among(sign, ")]");
	scan->in_directive |= sign == '#' && scan->after_break && scan->shown.count;
	code_check_sign(&scan->check, scan->at, field);
	show(scan, scan->at++, 1);
}

static void end_line(struct scan *scan)
{
	bool continued = *scan->at == '\\';

	scan->at = strchr(scan->at, '\n') + 1;
	scan->done |= scan->showing && !continued && !scan->nesting && scan->depth <= 0;
	scan->in_directive &= continued;
	scan->after_break = true;
}

/* Only a string or a comment can reach from here into the line. */
static void skip_plain_code(struct scan *scan)
{
	const char *stop = scan->at + strcspn(scan->at, "\"'#/\n");

	if (*stop == '\'' && scan->language == LANGUAGE_C) {
		while (stop > scan->at && source_is_in_word(stop[-1]))
			stop--;
	}
	scan->at = stop;
}

static void scan_code(struct scan *scan, struct scope *field)
{
	if (!scan->showing && !field)
		skip_plain_code(scan);
	if (!*scan->at || skip_comment(scan))
		return;
	if (*scan->at == '\n' || text_starts_with(scan->at, "\\\n") ||
	    text_starts_with(scan->at, "\\\r\n"))
		end_line(scan);
	else if (is_among(*scan->at, "\"'"))
		open_string(scan);
	else if (source_is_in_word(*scan->at))
		scan_word(scan);
	else
		scan_sign(scan, field);
}

static void run(struct scan *scan)
{
	while (*scan->at && !scan->done) {
		struct scope *scope = innermost(scan);

		if (!scan->showing && scan->at >= scan->line)
			begin_showing(scan);
		if (!scope || scope->kind == IN_FIELD)
			scan_code(scan, scope);
		else if (scope->kind == IN_STRING)
			scan_string(scan, scope);
		else
			scan_format(scan);
	}
	trim(scan);
}

/* Closes what is open, so that the statement can be read alone. Frees the scan. */
static char *conclude(struct scan *scan)
{
	bool doubtful = !scan->keep_strings && (scan->doubtful || scan->check.failed);
	char *statement = NULL;

	if (scan->shown.count && !doubtful) {
		append(scan, HIDDEN, scan->cut ? strlen(HIDDEN) : 0);
		for (const struct scope *scope; (scope = innermost(scan)); scan->nesting--)
			append(scan, scope->kind == IN_STRING ? quotes_of(scope) : "}",
			       quotes_shown(scan, scope));
		statement = alloc_printf("%.*s", (int)scan->shown.count, scan->shown.items);
	}
	array_free(&scan->shown);
	return statement;
}

char *source_statement_at(const char *file_text, uint32_t line, enum source_language language,
			  bool keep_strings)
{
	struct scan scan = {
		file_text, file_text, file_text, language, keep_strings, STATEMENT_MAX
	};

	for (; scan.line && line > 1; line--) {
		scan.line = strchr(scan.line, '\n');
		scan.line = scan.line ? scan.line + 1 : NULL;
	}
	if (!scan.line || (language == LANGUAGE_UNKNOWN && !keep_strings))
		return NULL;
	if (language == LANGUAGE_UNKNOWN) {
		scan.language = LANGUAGE_C;
		scan.at = scan.line;
	}
	run(&scan);
	return conclude(&scan);
}

/* Whether it may close a string or a comment that an earlier line opened. */
static bool may_begin_inside(const char *statement, enum source_language language)
{
	const char *closer = strstr(statement, "*/"), *opener = strstr(statement, "/*");

	if (language == LANGUAGE_C)
		return closer && (!opener || closer < opener + 2);
	return strstr(statement, "\"\"\"") || strstr(statement, "'''");
}

char *source_statement_alone(const char *statement, enum source_language language)
{
	struct scan scan = { statement, statement, statement, language, .limit = ALONE_MAX };
	bool was_cut = strlen(statement) >= STATEMENT_MAX && text_ends_with(statement, HIDDEN);

	if (language == LANGUAGE_UNKNOWN || may_begin_inside(statement, language))
		return NULL;
	run(&scan);
	scan.doubtful |= scan.cut || (scan.nesting && !was_cut);
	return conclude(&scan);
}
