// SPDX-License-Identifier: BSD-2-Clause
#include "base/alloc.h"

#include <stdio.h>

#include "base/log.h"

void alloc_give_up(void)
{
	log_error(
		"out of memory; free some, raise this process's limit, or read fewer ranks or a shorter trace");
	exit(1);
}

static void *checked(void *memory)
{
	if (!memory)
		alloc_give_up();
	return memory;
}

void *alloc_zeroed(size_t size)
{
	return checked(calloc(1, size ? size : 1));
}

void *alloc_resize(void *memory, size_t count, size_t size)
{
	return checked(reallocarray(memory, count ? count : 1, size));
}

char *alloc_vprintf(const char *format, va_list args)
{
	char *text;

	return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *alloc_printf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = alloc_vprintf(format, args);
	va_end(args);
	return text;
}

void alloc_append_new(char **text, char *more)
{
	char *whole = alloc_printf("%s%s", *text ?: "", more);

	free(*text);
	free(more);
	*text = whole;
}

void alloc_append(char **text, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	alloc_append_new(text, alloc_vprintf(format, args));
	va_end(args);
}
