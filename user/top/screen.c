// SPDX-License-Identifier: BSD-2-Clause
#include "top/screen.h"

#include <curses.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/terminal.h"
#include "base/text.h"

#define MESSAGES_KEPT 4096
#define MESSAGE_SHOWN_NS (15 * NS_PER_S)
#define CONTROL_L 12

/* Signal handlers and atexit need it, and there is one terminal. */
static struct {
	SCREEN *terminal;
	bool utf8;
	int real_stderr, held_stderr;
	char messages[MESSAGES_KEPT + 1];
	size_t length;
	uint64_t latest_ns;
} screen;

static const int fatal_signals[] = { SIGABRT, SIGALRM, SIGBUS,	SIGFPE, SIGILL,
				     SIGSEGV, SIGSYS,  SIGTRAP, SIGXCPU };

bool screen_is_available(void)
{
	if (isatty(STDIN_FILENO) && terminal_is_foreground(STDOUT_FILENO))
		return true;
	log_error(
		"top needs a terminal, in the foreground; over ssh give -t, or for a report instead run `sudo gputrace-bpf -a -d 10s`");
	return false;
}

/* Keeps the newest whole lines. */
static void collect_messages(void)
{
	for (;;) {
		ssize_t got;

		if (screen.length > MESSAGES_KEPT * 3 / 4) {
			const char *rest = strchr(screen.messages + screen.length / 2, '\n');

			screen.length = rest ? strlen(rest + 1) : 0;
			memmove(screen.messages, rest ? rest + 1 : "", screen.length + 1);
		}
		got = read(screen.held_stderr, screen.messages + screen.length,
			   MESSAGES_KEPT - screen.length);
		if (got <= 0)
			return;
		screen.length += got;
		screen.latest_ns = clock_now_ns();
		screen.messages[screen.length] = '\0';
	}
}

const char *screen_message(void)
{
	const char *before;

	collect_messages();
	if (clock_now_ns() > screen.latest_ns + MESSAGE_SHOWN_NS)
		return "";
	before = screen.length ? memrchr(screen.messages, '\n', screen.length - 1) : NULL;
	return before ? before + 1 : screen.messages;
}

void screen_close(void)
{
	if (!screen.terminal)
		return;
	screen.terminal = NULL;
	endwin();
	dup2(screen.real_stderr, STDERR_FILENO);
	collect_messages();
	fputs(screen.messages, stderr);
}

/* Not safe in a handler, but the program is ending, and nothing else would mend the terminal. */
static void close_and_die(int number)
{
	screen_close(); // NOLINT(bugprone-signal-handler,cert-sig30-c)
	raise(number);
}

static bool hold_stderr(void)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
		return false;
	screen.held_stderr = ends[0];
	screen.real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	dup2(ends[1], STDERR_FILENO);
	close(ends[1]);
	return true;
}

bool screen_open(void)
{
	struct sigaction action = { .sa_handler = close_and_die, .sa_flags = SA_RESETHAND };

	setlocale(LC_CTYPE, "");
	screen.utf8 = !strcmp(nl_langinfo(CODESET), "UTF-8");
	/* Else $COLUMNS and $LINES would outrank the terminal's size for good. */
	unsetenv("COLUMNS");
	unsetenv("LINES");
	screen.terminal = newterm(NULL, stdout, stdin);
	if (!screen.terminal) {
		log_error("this terminal's type, '%s', is unknown here; try TERM=xterm",
			  getenv("TERM") ?: "");
		return false;
	}
	if (!hold_stderr()) {
		endwin();
		log_error("cannot make a pipe; check `ulimit -n`");
		return false;
	}
	for (size_t i = 0; i < LENGTH_OF(fatal_signals); i++)
		sigaction(fatal_signals[i], &action, NULL);
	atexit(screen_close);
	cbreak();
	noecho();
	curs_set(0);
	nodelay(stdscr, true);
	keypad(stdscr, true);
	/* A lone Escape stops us reading the probes' ring for this long. */
	set_escdelay(25);
	return true;
}

bool screen_is_lost(void)
{
	struct pollfd input = { STDIN_FILENO };

	return poll(&input, 1, 0) > 0;
}

int screen_key(void)
{
	int key = getch();

	switch (key) {
	case ERR:
		return SCREEN_NO_KEY;
	case KEY_UP:
		return SCREEN_UP;
	case KEY_DOWN:
		return SCREEN_DOWN;
	case KEY_LEFT:
		return SCREEN_LEFT;
	case KEY_RIGHT:
		return SCREEN_RIGHT;
	case KEY_PPAGE:
		return SCREEN_PAGE_UP;
	case KEY_NPAGE:
		return SCREEN_PAGE_DOWN;
	case CONTROL_L:
		clearok(curscr, true);
		return SCREEN_OTHER;
	default:
		return key < KEY_MIN ? key : SCREEN_OTHER;
	}
}

void screen_begin(int *width, int *height)
{
	getmaxyx(stdscr, *height, *width);
	erase();
}

/* A question mark for each column of a character that the locale lacks. */
static void put_ascii(const char *text, size_t length)
{
	for (size_t at = 0; at < length;) {
		char character[5] = { text[at++] };

		for (size_t i = 1; i < 4 && (text[at] & 0xc0) == 0x80; i++)
			character[i] = text[at++];
		for (int i = text_width(character); i > 0; i--)
			addch(character[1] ? '?' : (unsigned char)character[0]);
	}
}

void screen_put_line(int y, enum screen_style style, const char *text)
{
	static const attr_t attributes[] = {
		[STYLE_BOLD] = A_BOLD, [STYLE_FAINT] = A_DIM, [STYLE_HEADING] = A_REVERSE
	};
	size_t length = MIN(strcspn(text, "\n"), text_prefix_length(text, COLS));

	if (move(y, 0) == ERR)
		return;
	attrset(attributes[style]);
	if (style == STYLE_HEADING)
		hline(' ' | A_REVERSE, COLS);
	if (screen.utf8)
		addnstr(text, (int)length);
	else
		put_ascii(text, length);
}

void screen_show(void)
{
	refresh();
}
