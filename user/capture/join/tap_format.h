// SPDX-License-Identifier: BSD-2-Clause
/*
 * A raw capture is text, compressed by Zstandard. After TAP_MAGIC each line is one input of the
 * join: a word, the time, a pid or 0, the fields below in decimal, and perhaps a tab
 * and a text. Captures outlive these structures, so a kind's fields only grow at the end.
 */
#pragma once

#include <stddef.h>

#include "capture/agents/agent_link.h"
#include "model/record.h"
#include "probe_events.h"

#define TAP_MAGIC "gputrace-bpf raw capture 1\n"
#define TAP_TEXT_MAX (64 << 20)

enum tap_kind {
	TAP_START,   /* numbers: the time */
	TAP_API,     /* numbers: an API number, whose symbol is the text */
	TAP_PROCESS, /* numbers: its start */
	TAP_LATE,    /* numbers: whether it is */
	TAP_SOURCES, /* numbers: whether it has probes */
	TAP_STRING,  /* numbers: its id */
	TAP_FRAME,
	TAP_STACK, /* numbers: the tid, the serial and the innermost frame */
	TAP_THREAD,
	TAP_THREAD_EXIT,
	TAP_CALL,
	TAP_RETURN,
	TAP_THREAD_STATE, /* what the kernel answered while the line before was handled */
	TAP_DROPS,	  /* numbers: as join_note_drops takes them */
	TAP_EXPECT_AGENT, /* numbers: whether it is a restart */
	TAP_ENTRY,	  /* an enter callback */
	TAP_LOG,	  /* an exit callback */
	/* numbers: its offset in its buffer, and whether the flush was forced. The text is its
	 * bytes in hexadecimal, and for a kernel a space and its name. */
	TAP_CUPTI_RECORD,
	TAP_REPORT,	 /* the text has a digit for each API number: whether it is logged */
	TAP_REPORTED,	 /* numbers: complete and damaged, for that report */
	TAP_FLUSH,	 /* numbers: the horizon */
	TAP_STOPPING,	 /* numbers: the time */
	TAP_STOP,	 /* numbers: the time */
	TAP_END,	 /* numbers: when the process ended */
	TAP_AGENT_STACK, /* as TAP_STACK */
	TAP_LAUNCH,	 /* an enter callback of a call whose probe may be off */
	TAP_POLLS,
	TAP_CUT, /* numbers: how many lines were left out for want of room */
	TAP_KIND_COUNT,
};

struct tap_numbers {
	uint64_t first, second, third;
};

struct tap_field {
	uint16_t offset, size;
	bool is_api, is_bool;
};

struct tap_layout {
	const char *word;
	const struct tap_field *fields; /* ends with one of no size */
};

extern const struct tap_layout tap_layouts[TAP_KIND_COUNT];
