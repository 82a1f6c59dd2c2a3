// SPDX-License-Identifier: BSD-2-Clause
#include "analysis/idle.h"

/* 3 MB. A gap that outlasts so many calls and spans cannot wait to learn which thread ends it. */
#define HISTORY_MAX (1 << 16)
#define HISTORY_SLACK 256

static inline bool is_alike(const struct idle_piece *a, const struct idle_piece *b)
{
	return a->cause == b->cause && a->stack == b->stack && a->tid == b->tid &&
	       a->flags == b->flags && a->holder_stack == b->holder_stack;
}

static inline void tell(struct idle_analysis *idle, struct idle_piece *piece)
{
	if (piece->start_ns >= piece->end_ns)
		return;
	idle_sites_place(&idle->sites, idle->catalog, piece);
	idle->observer->idle(idle->observer, piece);
}

/* The open piece grows for as long as the next is like it. */
static inline void append(struct idle_analysis *idle, struct idle_piece *open,
			  const struct idle_piece *next)
{
	if (is_alike(open, next)) {
		open->end_ns = next->end_ns;
		return;
	}
	tell(idle, open);
	open->start_ns = next->start_ns;
	open->end_ns = next->end_ns;
	open->tid = next->tid;
	open->cause = next->cause;
	open->flags = next->flags;
	open->stack = next->stack;
	open->holder_stack = next->holder_stack;
}

static inline bool may_have_been_busy(const struct idle_analysis *idle,
				      const struct idle_process *process, struct span gap,
				      uint64_t unsure_until_ns)
{
	const struct process *definition = catalog_process(idle->catalog, process->id);
	/* Work from before an attach leaves no record. */
	bool after_attach = gap.start_ns <= definition->start_ns &&
			    idle->catalog->trace.source == SOURCE_LIVE &&
			    (definition->flags & PROCESS_JOINED_LATE);

	return gap.start_ns < unsure_until_ns || after_attach ||
	       !(definition->flags & PROCESS_DEVICE_TIMES);
}

/* A prefetcher that is ahead of the loop holds nothing up, although its copy may end a gap. */
static inline uint32_t thread_behind(const struct idle_process *process,
				     const struct timeline_op *next)
{
	return unlikely(next->launch.tid == process->prefetcher) && next->launch.tid &&
			       next->kind == OP_COPY && process->last_launcher ?
		       process->last_launcher :
		       next->launch.tid;
}

/* Once the next operation has been launched, its thread no longer matters. */
void idle_tell_gap(struct idle_analysis *idle, struct idle_process *process,
		   const struct timeline_op *next, uint64_t unsure_until_ns)
{
	struct span gap = { MAX(process->told_until_ns,
				catalog_process(idle->catalog, process->id)->start_ns),
			    next->span.start_ns };
	uint64_t launched_ns = MIN(MAX(next->launch.end_ns, gap.start_ns), gap.end_ns);
	struct idle_piece open = { gap.start_ns, gap.start_ns, gap, process->id,
				   .cause = IDLE_UNKNOWN };
	uint32_t tid = thread_behind(process, next);

	process->told_until_ns = MAX(process->told_until_ns, next->span.end_ns);
	process->last_launcher = tid ?: process->last_launcher;
	if (gap.start_ns >= gap.end_ns ||
	    catalog_unrecorded_ns(idle->catalog, process->id, gap.start_ns, gap.end_ns))
		return;
	if (may_have_been_busy(idle, process, gap, unsure_until_ns)) {
		open.end_ns = gap.end_ns;
		open.flags = IDLE_TIMES_MISSING;
	}
	while (open.end_ns < launched_ns) {
		struct idle_piece piece = { open.end_ns, launched_ns, gap, process->id, tid };

		thread_histories_explain(&process->threads, idle->catalog, &piece);
		append(idle, &open, &piece);
	}
	if (open.end_ns < gap.end_ns) {
		struct idle_piece queued = { launched_ns,
					     gap.end_ns,
					     gap,
					     process->id,
					     next->launch.tid,
					     IDLE_UNKNOWN,
					     .stack = next->launch.stack };

		if (gap_starved_until_ns(launched_ns, gap.end_ns) == gap.end_ns)
			queued.cause = idle_cause_of_call(idle->catalog, next->launch.stack);
		append(idle, &open, &queued);
	}
	tell(idle, &open);
}

/* With no next operation to go by, the thread is that of the last one. */
static void tell_open_gap(struct idle_analysis *idle, struct idle_process *process,
			  uint64_t until_ns, uint64_t unsure_until_ns)
{
	uint32_t launcher = process->last_launcher;
	struct timeline_op none = {
		{ until_ns, until_ns },
		.launch = { TIME_NEVER,
			    .tid = launcher ?: thread_histories_fullest(&process->threads) }
	};

	/* The daemon's window may have closed. */
	if (catalog_process(idle->catalog, process->id)->flags & PROCESS_SAMPLED)
		unsure_until_ns = TIME_NEVER;
	idle_tell_gap(idle, process, &none, unsure_until_ns);
	process->last_launcher = launcher;
}

void idle_sweep(struct idle_analysis *idle, struct idle_process *process, uint64_t final_ns,
		uint64_t unsure_until_ns)
{
	struct span open = { .end_ns = final_ns };

	/* Each time that it has doubled, so that many threads cost little. */
	if (process->threads.length < MIN(process->kept * 2, process->kept + HISTORY_MAX / 4) +
					      HISTORY_SLACK + map_count(&process->threads.by_tid))
		return;
	open.start_ns = process->told_until_ns;
	thread_histories_forget(&process->threads,
				may_have_been_busy(idle, process, open, unsure_until_ns) ?
					MAX(final_ns, open.start_ns) :
					open.start_ns);
	if (process->threads.length > HISTORY_MAX && final_ns != TIME_NEVER) {
		tell_open_gap(idle, process, final_ns, unsure_until_ns);
		thread_histories_forget(&process->threads, process->told_until_ns);
	}
	process->kept = process->threads.length;
}

void idle_end(struct idle_analysis *idle, struct idle_process *process, uint64_t end_ns,
	      uint64_t unsure_until_ns)
{
	if (process->told_until_ns)
		tell_open_gap(idle, process, end_ns, unsure_until_ns);
	thread_histories_free(&process->threads);
}
