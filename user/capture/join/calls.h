// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes one entry of each call of a process, whoever tells of it: the probes, the agent or both.
 *
 * The agent logs a call at its exit callback. Probes and callbacks read one clock on one thread, so
 * a log belongs to the call that was entered between that thread's previous exit callback and this
 * enter callback. That holds whatever was lost on either side. A log becomes a call of its own only
 * if no call at all was entered in that span, so none is counted twice.
 */
#pragma once

#include "capture/join/agent_status.h"
#include "capture/join/intake.h"
#include "capture/join/threads.h"

/* Set the first five; the rest is zero. */
struct calls {
	struct intake *intake;
	struct join_process *process;
	struct definer *definer;
	struct agent_status *agent;
	int proc_fd; /* borrowed; negative if there is none */
	struct threads threads;
	struct kernel_names kernel_names;
	bool names_unprobed;
	uint64_t count;			/* without switches of context */
	struct told_launch last_launch; /* its time is 0 if that was no part of the trace */
	bool any;
	bool late;	 /* it may have made calls before it had probes */
	bool sampled;	 /* it is watched only in windows */
	bool window_due; /* one has begun, and has had no call yet */
};

void calls_take_probe_event(struct calls *calls, const struct probe_header *event);
void calls_take_stack(struct calls *calls, const struct probe_stack *event,
		      struct resolved_stack stack);
void calls_take_runtime_launch(struct calls *calls, const struct probe_call *event,
			       uint32_t kernel);

/* Returns false if the record makes no sense. */
bool calls_take_agent_entry(struct calls *calls, const struct agent_entry_event *event);
/* The same. A call that its probe saw too only takes the agent's stack. */
bool calls_take_agent_polls(struct calls *calls, const struct agent_polls *told);
bool calls_take_agent_launch(struct calls *calls, const struct agent_entry_event *event);
/* Returns the call that it is of, or NULL. The api and times must have been checked. */
struct entry *calls_take_log(struct calls *calls, const struct agent_call *log);

/* Ends a call whose return the kernel knows of though no event told it. Returns whether it did. */
bool calls_peek_return(struct calls *calls, struct entry *entry);
/* The sync, copy or loop of polls that a thread is in, or else any call if so asked; or NULL. */
struct entry *calls_open_wait(struct calls *calls, struct join_thread *thread, bool of_any_kind);

/* The call goes on without its log, unless it has that already. */
void calls_give_up_log(struct entry *entry);
/* The call has left the queue for good. */
void calls_forget(struct calls *calls, struct entry *entry);

/* Calls in progress are cut off here. */
void calls_stop(struct calls *calls, uint64_t end_ns);
/* The same, and the threads end. */
void calls_end(struct calls *calls, uint64_t end_ns);
void calls_free(struct calls *calls);
