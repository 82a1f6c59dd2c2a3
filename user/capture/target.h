// SPDX-License-Identifier: BSD-2-Clause
/*
 * One traced process. It decides when to look at the process, and ties its parts together: the
 * attachment, which may outlive an exec, and for each program an identity, an agent session, stacks
 * and a part in the join. Probes are always set before the agent is asked to trace, since an agent
 * that blocks cuInit lets it go on at that request.
 */
#pragma once

#include "capture/agent_session.h"
#include "capture/checked_calls.h"
#include "capture/identity.h"
#include "capture/probes/attachment.h"
#include "capture/probes/trap_cost.h"
#include "capture/source/source_lines.h"
#include "capture/spans/spans.h"
#include "symbols/stacks.h"

/* What all targets share. */
struct target_context {
	struct attach_traits attach;
	struct attacher *attacher;
	struct join *join;
	struct spans *spans; /* NULL if the scheduler is left alone */
	bool samples;	     /* threads through /proc, for want of the scheduler */
	struct source_lines *source_lines;
	struct binaries binaries;
	struct agent_settings agents;
	bool estimates_cost;
	struct trap_cost trap; /* the kernel's part of a probe's cost; 0 if it was not measured */
};

enum target_origin {
	TARGET_NAMED, /* by the user, or known to use CUDA */
	TARGET_FOUND, /* in /proc; it may be an idle fork */
	TARGET_CHILD, /* just forked, by us or by a traced process */
};

struct target;

/* start_ns is when tracing began for a process that was already running, and else 0. */
struct target *target_new(struct target_context *context, uint32_t pid, enum target_origin origin,
			  uint64_t start_ns);
/* The parent may be NULL. */
struct target *target_new_fork(struct target_context *context, const struct probe_header *fork,
			       const struct target *parent);
/* Reads what its agent left. Its probe events must all have been read. */
void target_free(struct target *target, uint64_t time_ns, bool exited);
/* Removes its probes, for good. */
void target_detach(struct target *target);

/* Any of its events but a PROBE_FORK, PROBE_NEWCOMER or PROBE_EXIT. */
void target_take_event(struct target *target, const struct probe_header *event);
/* Its agent has announced itself. */
void target_note_agent(struct target *target, uint64_t time_ns);
/* It is counted as lost already. */
void target_note_counted(struct target *target);
/* The probes' ring must be drained between this and agent_session_read. */
void target_mark_agent(struct target *target);
/* See sampling_settle. */
void target_settle_samples(struct target *target, uint64_t until_ns);
/* Links new libraries and finds a new agent, if it is time to look. False once it is gone. */
bool target_check(struct target *target, uint64_t now_ns);
void target_check_by(struct target *target, uint64_t time_ns);

bool target_main_thread_left(const struct target *target);
bool target_has_ended(const struct target *target);
uint32_t target_pid(const struct target *target);
/* It differs after an exec, and from that of every other target. */
uint64_t target_program(const struct target *target);
bool target_maps_cuda(const struct target *target);
/* Whether it is known to have initialised CUDA. */
bool target_uses_cuda(const struct target *target);
const struct program_identity *target_identity(const struct target *target);
struct attachment *target_attachment(const struct target *target);
struct agent_session *target_agent(const struct target *target);
struct join_process *target_joined(const struct target *target);
struct stacks *target_stacks(const struct target *target);
/* All zero unless it has an interpreter that we can read. */
const struct python_process *target_python(const struct target *target);
/* Whoever sets such probes must empty this. */
struct checked_calls *target_checked_calls(struct target *target);

/*
 * Under ATTACH_GATED a target sets no probe and wakes no agent by itself. This gives it a gate, and
 * returns 0 or a negative errno: -EOPNOTSUPP if return probes would kill the process.
 */
int target_begin_gating(struct target *target);
/* Removes the probes that give names to kernels and Python code, for good. */
void target_shed_names(struct target *target);
