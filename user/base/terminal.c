// SPDX-License-Identifier: BSD-2-Clause
#include "base/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define WIDTH_DEFAULT 120
#define WIDTH_MIN 40
#define WIDTH_MAX 1000

static bool understands_escapes(int fd)
{
	const char *type = getenv("TERM");

	return isatty(fd) && !(type && !strcmp(type, "dumb"));
}

bool terminal_is_foreground(int fd)
{
	pid_t owner = tcgetpgrp(fd);

	return understands_escapes(fd) && (owner <= 0 || owner == getpgrp());
}

bool terminal_wants_colour(int fd)
{
	const char *refusal = getenv("NO_COLOR");

	return understands_escapes(fd) && !(refusal && *refusal);
}

int terminal_width(int fd)
{
	const char *setting = getenv("COLUMNS");
	long width = setting ? strtol(setting, NULL, 10) : 0;
	struct winsize size;

	if (!ioctl(fd, TIOCGWINSZ, &size) && size.ws_col)
		width = size.ws_col;
	if (width <= 0)
		return WIDTH_DEFAULT;
	if (width < WIDTH_MIN)
		return WIDTH_MIN;
	return width > WIDTH_MAX ? WIDTH_MAX : (int)width;
}
