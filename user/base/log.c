// SPDX-License-Identifier: BSD-2-Clause
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/terminal.h"
#include "base/text.h"

#define MESSAGE_MAX 2048

static bool verbose_wanted;
static bool status_shown;

/* Messages quote names and paths from traced programs, so all of them are made printable. */
static char *printable_message(const char *format, va_list args)
{
	char message[MESSAGE_MAX];

	vsnprintf(message, sizeof(message), format, args);
	return text_printable(message);
}

static void print_line(const char *prefix, const char *format, va_list args)
{
	char *message = printable_message(format, args);

	log_status_clear();
	fprintf(stderr, "%s%s\n", prefix, message);
	free(message);
}

#define PRINT_LINE(prefix, format)                \
	do {                                      \
		va_list args;                     \
		va_start(args, format);           \
		print_line(prefix, format, args); \
		va_end(args);                     \
	} while (0)

void log_error(const char *format, ...)
{
	PRINT_LINE("gputrace-bpf: ", format);
}

void log_warning(const char *format, ...)
{
	PRINT_LINE("gputrace-bpf: warning: ", format);
}

void log_info(const char *format, ...)
{
	PRINT_LINE("", format);
}

void log_debug(const char *format, ...)
{
	if (verbose_wanted)
		PRINT_LINE("gputrace-bpf: debug: ", format);
}

void log_set_verbose(bool verbose)
{
	verbose_wanted = verbose;
}

bool log_is_verbose(void)
{
	return verbose_wanted;
}

void log_status(const char *format, ...)
{
	va_list args;
	char *message;

	if (!terminal_is_foreground(STDERR_FILENO))
		return;
	va_start(args, format);
	message = printable_message(format, args);
	va_end(args);
	/* The cursor goes back to the margin, so that a job's own output overwrites the status. */
	fprintf(stderr, "\r%.*s\033[K\r",
		(int)text_prefix_length(message, terminal_width(STDERR_FILENO) - 1), message);
	status_shown = true;
	free(message);
}

void log_status_clear(void)
{
	if (status_shown)
		fputs("\r\033[K", stderr);
	status_shown = false;
}
