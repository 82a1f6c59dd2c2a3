// SPDX-License-Identifier: BSD-2-Clause
/*
 * One program's agent, from the tracer's side: loading it, taking its lease, passing what it sends
 * to the join, and letting it go. The daemon has a session for each window with device times.
 */
#pragma once

#include "capture/agents/agent_entry.h"
#include "capture/agents/caveat.h"
#include "capture/join/join.h"
#include "capture/probes/attachment.h"
#include "capture/sampling/sampling.h"
#include "capture/spans/spans.h"
#include "symbols/stacks.h"

/* What all sessions of a trace share. */
struct agent_settings {
	struct attach_traits attach;
	const char *path; /* NULL if it is not installed */
	bool started_with_agent;
	bool no_finalize;
	bool take_stacks; /* of the calls that no probe sees */
	bool name_nodes;  /* of autograd */
	bool inject;
	int cupti_fd; /* to offer; negative if there is none */
	bool cupti_preferred;
	bool cupti_has_started; /* in some process */
};

struct agent_session;

/* The program's other parts, which must outlast it. */
struct agent_session_parts {
	struct attachment *attachment;
	struct join_process *joined;
	struct span_process *spans; /* or NULL */
	struct sampling *sampling;  /* or NULL */
};

/* Takes the stacks. They are the agent's alone, since its keys and epochs are not the probes'. */
struct agent_session *agent_session_new(struct agent_settings *settings, int proc_fd,
					struct stacks *stacks, struct agent_session_parts parts);
void agent_session_free(struct agent_session *session);

/* Finds the agent and asks it to trace, unless that is done. Returns whether we have its lease. */
bool agent_session_start(struct agent_session *session);
/* For an agent that takes stacks, now or once it starts: the process has mapped more code. */
void agent_session_note_code(struct agent_session *session, const struct python_process *python,
			     const struct stacks *found_in);
/* For a process with a driver. Begins to load the agent, if that is allowed, needed and due. */
void agent_session_inject(struct agent_session *session, bool newborn);
void agent_session_note_call(struct agent_session *session);
/* While the daemon is giving its lease up, tries to start again. True once that is settled. */
bool agent_session_ask_for_lease(struct agent_session *session);
/* True once, when an injection has ended. */
bool agent_session_was_injected(struct agent_session *session);

/* The probes' ring must be drained between this and the next. Returns whether its state changed. */
bool agent_session_mark(struct agent_session *session);
/* Comes before each of the probes' events, so that each thread's calls are taken in their order. */
void agent_session_read_launches(struct agent_session *session, uint64_t before_ns);
/* Returns whether it has read all that was marked. */
bool agent_session_read(struct agent_session *session, bool probes_complete, bool writers_gone);

/* Asks the agent to stop, if we have its lease. */
void agent_session_stop(struct agent_session *session);
/* Reads what it left, and ends the lease. Returns as agent_session_mark. */
bool agent_session_close(struct agent_session *session, bool writers_gone);
/* The same while the process goes on, and may have another session. */
void agent_session_release(struct agent_session *session);

/* NULL unless we have its lease. */
struct agent_link *agent_session_link(const struct agent_session *session);
/* Whether it has told of launches beside the probes. */
bool agent_session_has_launches(const struct agent_session *session);
/* An estimate of what its callbacks have taken from the program's threads. */
uint64_t agent_session_cost_ns(const struct agent_session *session);
const struct agent_report *agent_session_report(const struct agent_session *session);
bool agent_session_is(const struct agent_session *session, enum agent_state state);
bool agent_session_is_absent(const struct agent_session *session);
bool agent_session_is_starting(const struct agent_session *session);
/* With only what concerns the agent filled in. */
struct caveat_facts agent_session_facts(const struct agent_session *session);
