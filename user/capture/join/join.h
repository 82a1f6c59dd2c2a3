// SPDX-License-Identifier: BSD-2-Clause
/*
 * Turns probe events and the agents' records into the model's records. Data flows one way:
 *
 *   probe events, agent's logs --> calls ------+
 *   device records -------------> device_ops --+--> queue --> emit --> records
 *   NVTX records ---------------> ranges ------+
 *
 * A call waits in the one queue, in the order of time, until its return, the agent's log of it and
 * its device records have come or are known not to. Each is emitted once, with all that it will
 * get. So one long wait holds up all later records. A trace then writes provisional copies of them
 * ahead, which count only if it is killed; a live view lets that process fall behind instead.
 */
#pragma once

#include "base/clock.h"
#include "capture/agents/agent_link.h"
#include "capture/join/found_waits.h"
#include "capture/join/intake.h"
#include "model/definer.h"
#include "probe_events.h"
#include "symbols/resolved_stack.h"

/* About 60 MB. Beyond it the oldest call goes on without what it waits for, as unexplained. */
#define JOIN_QUEUE_MAX (1 << 18)

/* For a join that keeps current. */
#define JOIN_CURRENT_QUEUE_MAX (1 << 16)

struct join;
struct join_process;

struct join *join_new(struct sink *sink, uint64_t start_ns, thread_reader *read_thread,
		      void *context);

/*
 * For a live view. A process that holds up the rest falls behind (PROCESS_BEHIND) and keeps its own
 * order; a call that holds up its process's other threads is set aside until it returns. Each flush
 * lists the open waits, however young, and writes no other provisional record.
 */
void join_keep_current(struct join *join);
bool join_keeps_current(const struct join *join);

/* One program in one process. With a start_ns of 0 it starts at its first call. */
struct join_process *join_add_process(struct join *join, uint32_t pid, uint64_t start_ns);
void join_describe(struct join_process *process, const char *name, uint32_t rank);
void join_set_host(struct join_process *process, const char *name, uint64_t boot_id,
		   uint64_t start_ticks);
void join_set_job(struct join_process *process, const char *id, uint32_t world_size);
/* The name and the pod may be NULL. */
void join_set_container(struct join_process *process, const char *id, const char *name,
			const char *pod);
/* proc_fd is borrowed until its end. Without this it has probes, and /proc is not asked. */
void join_set_sources(struct join_process *process, int proc_fd, bool has_probes);
/* Its probes came too late to be sure of having seen its first work. */
void join_set_late(struct join_process *process, bool late);
/* What tracing has cost it in all, or 0 if that is unknown. */
void join_set_cost(struct join_process *process, uint64_t ns);
/* Its calls are watched only in part, but for windows. One is about to begin. */
void join_note_gap(struct join_process *process);

struct awaited_returns {
	bool at_level[GATE_LEVELS];
	bool from_window;
};

struct awaited_returns join_awaited_returns(const struct join_process *process);
/* Whether the thread was among the last open waits, in a call whose return a probe will see. */
bool join_sees_wait(const struct join_process *process, uint32_t tid);
/* For the caller to fill. Each is listed with the open waits, unless its thread has an older one.
 */
struct found_waits *join_found_waits(struct join_process *process);
/* Whether a thread has made any call. */
bool join_knows_thread(const struct join_process *process, uint32_t tid);
/* These two go to the sink at once. They are for the end of a trace, or a dump's child. */
void join_put_evidence(struct join_process *process, enum evidence_kind kind,
		       const struct found_wait *at);
void join_put_nccl_calls(struct join_process *process, bool saw_first, uint64_t now_ns);
/* Whether any source has told of a call of it. */
bool join_has_calls(const struct join_process *process);
/* NULL for none. */
void join_set_caveat(struct join_process *process, const char *text);
/* The pointer is not to be used afterwards. */
void join_end_process(struct join_process *process, uint64_t end_ns);

/* Takes the totals so far, at the point in the ring where they were seen. */
void join_note_drops(struct join *join, uint32_t all, uint64_t thread_table, uint64_t time_ns);
void join_note_loss(struct join *join, enum loss_cause cause, uint64_t count, uint64_t time_ns);
void join_probe_event(struct join_process *process, const struct probe_header *event);
/* Says what a PROBE_STACK came to, for the calls that repeat its serial. */
void join_stack(struct join_process *process, const struct probe_stack *event,
		struct resolved_stack stack);
/* A thread has begun a libcudart launch of this kernel: a string, or 0. */
void join_runtime_launch(struct join_process *process, const struct probe_call *event,
			 uint32_t kernel);
/* The ends of its kernels' handles are no longer probed. */
void join_forget_kernel_names(struct join_process *process);
struct definer *join_definer(struct join *join);

/* From here on the process's calls wait for its agent. */
void join_expect_agent(struct join_process *process);
/* An agent_record_handler. Every probe event from before the record must have been given. */
void join_agent_record(void *process, const struct agent_record *record);
/* What the last AGENT_RECORD_LAUNCH came to; NULL if it was no new call. */
const struct told_launch *join_last_launch(const struct join_process *process);
/* Our id for the thread that its agent knows by this one; 0 if there is none. */
uint32_t join_thread_id(struct join_process *process, uint32_t inner_tid);
/* Follows the records that the report covers. complete is whether all of them could be read. */
void join_agent_report(struct join_process *process, const struct agent_report *report,
		       bool complete, uint64_t damaged);

/* What might mend the records that its agent has been sending. */
struct agent_wishes {
	bool api_records;
	bool restart;
};

struct agent_wishes join_agent_wishes(struct join_process *process);
/* The agent has been asked for that restart. */
void join_note_restart(struct join_process *process);

/* Its `process` is filled in. It must not begin before the time that the join is held from. */
void join_add_span(struct join_process *process, const struct thread_span *span);
void join_add_supply(struct join_process *process, const struct supply *supply);
/* Below the cap, nothing later leaves until this is called again. At first it is TIME_NEVER. */
void join_hold_from(struct join *join, uint64_t time_ns);
/* Whether it has so many entries that it should not be held. */
bool join_is_crowded(const struct join *join);

/* Emits what is settled. Every call that began before horizon_ns must have been told of. */
void join_flush(struct join *join, uint64_t horizon_ns);
/* Before the probes stop. What only the agents see from here on is no part of the trace. */
void join_begin_stop(struct join *join, uint64_t now_ns);
/* No probe event follows. Calls in progress are cut off here, and later device work is ignored. */
void join_stop(struct join *join, uint64_t end_ns);
/* Follows join_stop and the end of every process: emits the rest, and frees the join. */
void join_finish(struct join *join);

/* Ends everything as it stands, and finishes. It is for a forked copy, which the trace outlives. */
void join_finish_snapshot(struct join *join, uint64_t end_ns);

/* The latest that join_flush was given. */
uint64_t join_horizon_ns(const struct join *join);

struct join_progress join_progress(const struct join *join);
