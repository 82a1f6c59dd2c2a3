// SPDX-License-Identifier: BSD-2-Clause
/*
 * Predicts how much shorter each process's run would be without some of its waits, by replaying
 * its timeline. docs/internals/savings.md gives the method and its assumptions.
 */
#pragma once

#include "analysis/meeting.h"
#include "analysis/replay/delays.h"
#include "analysis/summary.h"

struct savings;

struct saving {
	bool known;
	bool is_estimate; /* it ran collectives, and not all of its job's run was replayed */
	bool is_of_job;	  /* the change is made on all ranks, and the gain is theirs together */
	uint64_t ns;
	/* Where most of the waiting would then be, if elsewhere: an origin, or a full queue. */
	const struct wait_origin *moves_to;
};

/* Changes to many origins at once. Savings do not add, so each is a replay of its own. */
enum what_if {
	WHAT_IF_TOP_SITES,	/* without the origins that savings_is_top() names */
	WHAT_IF_NO_WAITS,	/* without any wait that can be removed */
	WHAT_IF_NO_ALLOCATIONS, /* without frees and allocations, whether they waited or not */
	WHAT_IF_ASYNC_LAUNCHES, /* no launch waits for its own kernel */
	WHAT_IF_COUNT,
};

/* The replay with nothing removed, from the first call to the end of the last call or operation. */
struct replay_check {
	bool replayed;
	bool has_holes; /* over 1% of its launches, or of their times, were lost in mid-run */
	uint64_t recorded_ns;
	uint64_t replayed_ns;
	const char *obstacle; /* why the process has no savings, as a clause; or NULL */
};

/* Hears of each delay within the selection, as it is found. */
struct delay_listener {
	void (*hear)(void *context, uint32_t process, const struct delay_part *part);
	void *context;
};

struct savings *savings_new(struct catalog *catalog, const struct view *view);
void savings_set_listener(struct savings *savings, struct delay_listener listener);
struct meeting_listener savings_meeting_listener(struct savings *savings);
struct observer *savings_observer(struct savings *savings);
/* Call after the END record, and before any question. */
void savings_finish(struct savings *savings, const struct summary *summary);
/* Then, for each job: its ranks are replayed together, if each of them can be replayed. */
void savings_join(struct savings *savings, const uint32_t *processes, size_t count,
		  bool lacks_ranks);
void savings_free(struct savings *savings);

/*
 * Every question takes NULL for savings, and then knows nothing. An origin is the key of an
 * origin_total, with its process; a copy and the sync that follows it are one origin, and either
 * key will do. Only what is gained after from_ns, on the trace's clock, counts: 0 takes it all.
 */

/* A sync, polling loop, free or allocation is taken out; a copy or launch no longer blocks. */
struct saving savings_of_origin(const struct savings *savings, const struct wait_origin *origin,
				uint64_t from_ns);
/* A device sync awaits only the stream that its thread last used. */
struct saving savings_of_narrowing(const struct savings *savings, const struct wait_origin *origin,
				   uint64_t from_ns);
/* The same for every origin of one site id and API, with whatever they are paired with. */
struct saving savings_of_site(const struct savings *savings, uint32_t process, uint32_t site,
			      uint32_t api);
struct saving savings_of_what_if(const struct savings *savings, uint32_t process,
				 enum what_if what_if, uint64_t from_ns);

/* Under this origin the questions above know a delay, which is then taken away. */
struct wait_origin savings_origin_of_delay(uint32_t process, struct delay_origin delay);
/* The reverse. For any other origin, the kind is no delay's. */
static inline struct delay_origin savings_delay_of_origin(const struct wait_origin *origin)
{
	return (struct delay_origin){ (uint32_t)origin->cause - WAIT_CAUSE_COUNT, origin->stack };
}

/* Of a delay that lasts until a deadline: the time from one to the next. Otherwise 0. */
uint64_t savings_deadline_period_ns(const struct savings *savings, uint32_t process,
				    struct delay_origin delay);

#define CHANGES_MAX 128
/* A bit for each of some changes. */
typedef unsigned __int128 change_set;

/* What savings_of_origin() asks about; or, if the origin has no process, savings_of_what_if(). */
struct saving_change {
	struct wait_origin origin;
	enum what_if what_if;
	struct wait_origin also; /* which goes with it, if it has a process */
};

/* Sets of changes that are made together, and the spans, in order, in which their gains count. */
struct set_question {
	uint32_t process;
	const struct saving_change *changes;
	size_t change_count;
	const struct span *spans;
	size_t span_count;
};

/*
 * Gives each set's gain. Returns the share of the spans that was replayed, from which the gains are
 * scaled up: 1 but for a long trace, and 0 if nothing is known.
 */
double savings_of_sets(const struct savings *savings, const struct set_question *question,
		       const change_set *sets, size_t count, uint64_t *gains_ns);

/* How many ranks are replayed together with a process, itself included. */
size_t savings_ranks_joined(const struct savings *savings, uint32_t process);
bool savings_is_top(const struct savings *savings, const struct wait_origin *origin);
struct replay_check savings_check(const struct savings *savings, uint32_t process);
/* Gives the process an obstacle that the replay cannot see. savings may be NULL. */
void savings_withhold(struct savings *savings, uint32_t process, const char *obstacle);
