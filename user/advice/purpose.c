// SPDX-License-Identifier: BSD-2-Clause
#include "advice/purpose.h"

#include <ctype.h>

#include "base/text.h"

#define WORDS_MAX 8

/* Parts of a line of source, or of the name of a function or a file that it calls. */
static const char *const words[PURPOSE_COUNT][WORDS_MAX] = {
	[PURPOSE_SAVE] = { "save", "checkpoint", "ckpt" },
	[PURPOSE_TOKENIZE] = { "tokeniz" },
	[PURPOSE_NETWORK] = { "recv", "sendall", "sendto", "sendmsg", "socket", "urlopen",
			      "requests." },
	[PURPOSE_CHILD_PROCESS] = { "subprocess", "system(", "waitpid", "popen(" },
	[PURPOSE_POOL] = { "pool.", ".result(" },
	[PURPOSE_QUEUE] = { "queue.py", "queues.py", ".get()" },
	[PURPOSE_MUTEX] = { "acquire(", "mutex", "lock:", ".lock(" },
	[PURPOSE_PUT] = { ".put(" },
	[PURPOSE_JOIN] = { ".join()", "pthread_join" },
	[PURPOSE_SIGNAL] = { "threading.py" },
	[PURPOSE_PACING] = { "remain", "deadline", "until", "left" },
	[PURPOSE_COLLECT] = { "collect(" },
	[PURPOSE_EVENT_LOOP] = { "asyncio.run(", "uvloop.run(", "run_until_complete",
				 "base_events.py" },
};

/* Whole names of functions that it calls, which as parts would be found in many others. */
static const char *const callees[PURPOSE_COUNT] = {
	[PURPOSE_PUT] = "put", [PURPOSE_JOIN] = "join"
};

static bool mentions(const char *text, enum purpose purpose)
{
	for (size_t i = 0; text && i < WORDS_MAX && words[purpose][i]; i++) {
		if (strcasestr(text, words[purpose][i]))
			return true;
	}
	return false;
}

/* The frames around the call say nothing of it: a server's are all in a socket's handler. */
static bool callee_mentions(const struct catalog *catalog, struct host_call call,
			    enum purpose purpose)
{
	const struct site *site = catalog_site(catalog, call.site);
	bool found = false;

	for (uint32_t stack = call.stack; stack; stack = catalog_frame(catalog, stack)->caller) {
		const struct frame *frame = catalog_frame(catalog, stack);
		const char *function = catalog_text(catalog, frame->function);

		if (frame->file == site->file && frame->line == site->line &&
		    frame->function == site->function)
			return found;
		found |= mentions(function, purpose) ||
			 (callees[purpose] && !strcmp(function, callees[purpose])) ||
			 (frame->file != site->file &&
			  mentions(text_file_name(catalog_text(catalog, frame->file)), purpose));
	}
	return false;
}

/* As in "with guard:". With no call in it, what blocks is the entering of that object. */
static bool only_enters(const char *source)
{
	return source && text_starts_with(source, "with ") && source[strcspn(source, "(:")] == ':';
}

/* The sign may also be that of an exponent, or the start of an arrow. */
static bool subtracts(const char *source)
{
	for (const char *at = source; at && (at = strchr(at, '-')); at++) {
		if (at[1] != '>' && !(at >= source + 2 && tolower((unsigned char)at[-1]) == 'e' &&
				      isdigit((unsigned char)at[-2])))
			return true;
	}
	return false;
}

bool host_call_is_for(const struct catalog *catalog, struct host_call call, enum purpose purpose)
{
	const struct site *site;
	const char *source;

	if (!call.site)
		return false;
	site = catalog_site(catalog, call.site);
	source = site->file ? catalog_source(catalog, site) : catalog_text(catalog, site->function);
	return mentions(source, purpose) || (purpose == PURPOSE_MUTEX && only_enters(source)) ||
	       (purpose == PURPOSE_PACING && subtracts(source)) ||
	       callee_mentions(catalog, call, purpose);
}
