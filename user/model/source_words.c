// SPDX-License-Identifier: BSD-2-Clause
#include "model/source_words.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

#define PYTHON_ENDINGS "py pyw pyx pxd pxi ipy"
#define C_ENDINGS "c cc cp cpp cxx c++ cu cuh h hh hpp hxx h++ inc inl ipp tcc tpp"
#define PYTHON_PREFIXES "b br f fr r rb rf rt t tr u"
#define C_PREFIXES "L LR R U UR u8 u8R"
#define DEVICES "cpu cuda meta mps xpu"
#define DEVICE_DIGITS_MAX 2
/* Those that may stand next to an operand. */
#define PYTHON_KEYWORDS                                                                     \
	"and as assert async await case class def del elif else except for from global if " \
	"import in is lambda match nonlocal not or raise return type while with yield"
/* As the sv of ""sv. */
#define STRING_SUFFIX_MAX 2

/* In either case. */
static bool is_listed(const char *list, const char *word, size_t length)
{
	for (size_t size; (size = strcspn(list, " ")); list += size + !!list[size]) {
		if (size == length && !strncasecmp(list, word, length))
			return true;
	}
	return false;
}

enum source_language source_language_of(const char *path)
{
	const char *dot = strrchr(text_file_name(path), '.');

	/* Scripts have no ending, and neither have the headers of the C++ library. */
	if (!dot)
		return strstr(path, "/include/") ? LANGUAGE_C : LANGUAGE_PYTHON;
	if (is_listed(PYTHON_ENDINGS, dot + 1, strlen(dot + 1)))
		return LANGUAGE_PYTHON;
	return is_listed(C_ENDINGS, dot + 1, strlen(dot + 1)) ? LANGUAGE_C : LANGUAGE_UNKNOWN;
}

bool source_is_string_prefix(enum source_language language, const char *word, size_t length)
{
	return is_listed(language == LANGUAGE_C ? C_PREFIXES : PYTHON_PREFIXES, word, length);
}

bool source_names_device(const char *text, size_t length)
{
	const char *colon = memchr(text, ':', length);
	size_t name = colon ? (size_t)(colon - text) : length;

	for (size_t i = name + 1; i < length; i++) {
		if (!isdigit((unsigned char)text[i]) || i > name + DEVICE_DIGITS_MAX)
			return false;
	}
	return is_listed(DEVICES, text, name) && memmem(DEVICES, strlen(DEVICES), text, name);
}

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (source_is_in_word(text[length]))
		length++;
	return length;
}

void code_check_word(struct code_check *check, const char *word, size_t length)
{
	bool before_quote = word[length] == '"' || word[length] == '\'';

	if (before_quote && source_is_string_prefix(check->language, word, length))
		return;
	if (check->language == LANGUAGE_C) {
		check->failed |= word[length] == '"';
	} else if (is_listed(PYTHON_KEYWORDS, word, length)) {
		check->place = AFTER_OPERATOR;
	} else {
		check->failed |= check->place != AFTER_OPERATOR;
		check->place = AFTER_OPERAND;
	}
}

/* As the ": .2f" of a field. */
static bool is_format(const char *colon)
{
	const char *type = colon + strspn(colon, ": .,0123456789");

	return *type && strchr("defg%", *type) && type[1] == '}';
}

/* A dict or a comprehension. Any other brace may open a field of an f-string of several lines. */
static bool opens_display(const char *brace)
{
	const char *first = brace + 1 + strspn(brace + 1, " \t\r");
	size_t length = strcspn(first, "}\n");
	const char *colon = memmem(first, length, ": ", strlen(": "));
	char after_word = first[word_length(first)];

	return !length || *first == '#' || text_starts_with(first, "...") ||
	       text_starts_with(first, "**") || after_word == '"' || after_word == '\'' ||
	       (colon && !is_format(colon)) || memmem(first, length, " for ", strlen(" for "));
}

void code_check_sign(struct code_check *check, const char *sign, bool in_f_string)
{
	if (isspace((unsigned char)*sign))
		return;
	if (check->language == LANGUAGE_C) {
		/* The end of a raw string, unless it is a cast. */
		check->failed |= *sign == ')' && check->place != AFTER_STAR &&
				 sign[1 + word_length(sign + 1)] == '"';
		check->failed |= *sign == '`' || *sign == '@';
		check->place = *sign == '*' ? AFTER_STAR : AFTER_OPERATOR;
		return;
	}
	check->failed |= strchr("$?`\\", *sign) != NULL;
	if (!in_f_string)
		check->failed |=
			(*sign == '!' && sign[1] != '=') ||
			(*sign == '{' && (check->place != AFTER_OPERATOR || !opens_display(sign)));
	check->place = strchr(")]}", *sign) ? AFTER_OPERAND : AFTER_OPERATOR;
}

void code_check_string_start(struct code_check *check)
{
	check->failed |= check->language == LANGUAGE_PYTHON && check->place == AFTER_OPERAND;
	check->place = AFTER_OPERATOR;
}

void code_check_string_end(struct code_check *check, const char *after)
{
	if (check->language == LANGUAGE_C)
		check->failed |= *after != '_' && word_length(after) > STRING_SUFFIX_MAX;
	else
		check->place = AFTER_STRING;
}
