// SPDX-License-Identifier: BSD-2-Clause
#include "model/kernel_name.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

/* The demangler's stack grows with its input, and its output can double with each few bytes. */
#define MANGLED_MAX 8192
#define DEMANGLED_MAX 65535

#define ANONYMOUS "(anonymous namespace)"

struct demangling {
	jmp_buf too_long;
	size_t length;
	char text[DEMANGLED_MAX + 1];
};

struct word {
	const char *text;
	size_t length;
};

/* Template arguments that most kernels have, and wrappers around the one that matters. */
static const char *const uninformative[] = {
	"anonymous",
	"namespace",
	"lambda",
	"operator",
	"const",
	"unsigned",
	"signed",
	"char",
	"short",
	"int",
	"long",
	"float",
	"double",
	"bool",
	"void",
	"true",
	"false",
	"__half",
	"__nv_bfloat16",
	"Half",
	"BFloat16",
	"array",
	"Array",
	"TensorIterator",
	"TensorIteratorBase",
	"BinaryFunctor",
	"AUnaryFunctor",
	"BUnaryFunctor",
	"ReduceOp",
	"func_wrapper_t",
	"OpaqueType",
	"Scalar",
	"gpu_kernel_impl",
	"gpu_kernel_impl_nocast",
	"TensorListMetadata",
};

static void append(const char *text, size_t length, void *context)
{
	struct demangling *out = context;

	/* The callback form of the demangler holds nothing on the heap, so leaving it is safe. */
	if (length > DEMANGLED_MAX - out->length)
		longjmp(out->too_long, 1);
	memcpy(out->text + out->length, text, length);
	out->length += length;
}

static bool demangle_into(const char *name, int options, struct demangling *out)
{
	if (setjmp(out->too_long))
		return false;
	return cplus_demangle_v3_callback(name, options | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append,
					  out);
}

static char *demangle(const char *name, int options)
{
	struct demangling *out;
	char *result;

	if (!text_starts_with(name, "_Z") || strlen(name) > MANGLED_MAX)
		return alloc_string(name);
	out = alloc_new(struct demangling);
	result = alloc_string(demangle_into(name, options, out) ? out->text : name);
	free(out);
	return result;
}

char *kernel_name_demangle(const char *name)
{
	return demangle(name, DMGL_PARAMS);
}

char *kernel_name_demangle_plain(const char *name)
{
	char *plain = demangle(name, 0);

	/* A compiler's copy of a C function, such as step.constprop.0. */
	if (!text_starts_with(name, "_Z"))
		plain[strcspn(plain, ".")] = '\0';
	return plain;
}

bool kernel_name_mentions(const char *mangled, const char *function)
{
	size_t end = strcspn(function, "<"), start = end;
	char *word;
	bool found;

	while (start && function[start - 1] != ':')
		start--;
	word = alloc_printf("%zu%.*s", end - start, (int)(end - start), function + start);
	found = strstr(mangled, word);
	free(word);
	return found;
}

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_')
		length++;
	return length;
}

/* The end of the bracket that opens at text, or of the string. */
static const char *skip_brackets(const char *text)
{
	int depth = 0;

	do {
		depth += !!strchr("<({", *text) - !!strchr(">)}", *text);
		text++;
	} while (*text && depth > 0);
	return text;
}

static bool is_informative(struct word word)
{
	if (isdigit((unsigned char)word.text[0]) || word.text[word.length] == ':')
		return false;
	for (size_t i = 0; i < LENGTH_OF(uninformative); i++) {
		if (strlen(uninformative[i]) == word.length &&
		    !memcmp(uninformative[i], word.text, word.length))
			return false;
	}
	return true;
}

static struct word telling_argument(const char *from, const char *to)
{
	while (from < to) {
		struct word word = { from, word_length(from) };

		if (word.length && is_informative(word))
			return word;
		from += word.length ? word.length : 1;
	}
	return (struct word){ 0 };
}

char *kernel_name_shorten(const char *demangled)
{
	struct word name = { 0 }, argument = { 0 };
	const char *at = demangled;

	if (!strpbrk(demangled, "(<:"))
		return alloc_string(demangled);
	while (*at) {
		size_t length = word_length(at);

		if (length) {
			name = (struct word){ at, length };
			argument.length = 0;
			at += length;
		} else if (text_starts_with(at, ANONYMOUS)) {
			at += strlen(ANONYMOUS);
		} else if (*at == '<') {
			const char *end = skip_brackets(at);

			argument = telling_argument(at, end);
			at = end;
		} else if (*at == '(') {
			break;
		} else if (strchr(" :*&", *at)) {
			at++;
		} else {
			return alloc_string(demangled); /* not a C++ signature */
		}
	}
	if (!name.length)
		return alloc_string(demangled);
	if (!argument.length)
		return alloc_printf("%.*s", (int)name.length, name.text);
	return alloc_printf("%.*s<%.*s>", (int)name.length, name.text, (int)argument.length,
			    argument.text);
}
