// SPDX-License-Identifier: BSD-2-Clause
/* Allocation that cannot fail: running out of memory ends the program with a message. */
#pragma once

#include <stdarg.h>
#include <stdlib.h>

#include "base/macros.h"

/* For when a library has run out. */
void alloc_give_up(void) __attribute__((noreturn));

void *alloc_zeroed(size_t size) __attribute__((returns_nonnull));
void *alloc_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *alloc_printf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

char *alloc_vprintf(const char *format, va_list args) __attribute__((returns_nonnull));

/* Replaces a new string, or NULL, by a longer one. */
void alloc_append(char **text, const char *format, ...) PRINTF_LIKE(2);
/* The same with another new string, which it frees. */
void alloc_append_new(char **text, char *more);

#define alloc_new(type) ((type *)alloc_zeroed(sizeof(type)))
#define alloc_string(text) alloc_printf("%s", text)
