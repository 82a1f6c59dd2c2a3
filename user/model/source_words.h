// SPDX-License-Identifier: BSD-2-Clause
/*
 * The words of the languages whose source is shown, and whether a run of them can be code. What
 * cannot is likely to be the inside of a string or a comment.
 */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stddef.h>

enum source_language {
	LANGUAGE_UNKNOWN,
	LANGUAGE_PYTHON,
	LANGUAGE_C, /* and C++ and CUDA */
};

enum source_language source_language_of(const char *path);

static inline bool source_is_in_word(char c)
{
	return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

/* As the rb of rb"". */
bool source_is_string_prefix(enum source_language language, const char *word, size_t length);
/* As cuda:0. */
bool source_names_device(const char *text, size_t length);

/* Is given a statement's code in order. Each pointer leads into the whole text. */
struct code_check {
	enum source_language language;
	enum {
		AFTER_OPERATOR,
		AFTER_OPERAND,
		AFTER_STRING,
		AFTER_STAR
	} place;
	bool failed;
};

void code_check_word(struct code_check *check, const char *word, size_t length);
void code_check_sign(struct code_check *check, const char *sign, bool in_f_string);
void code_check_string_start(struct code_check *check);
void code_check_string_end(struct code_check *check, const char *after);
