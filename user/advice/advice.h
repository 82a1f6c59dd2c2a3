// SPDX-License-Identifier: BSD-2-Clause
/* What holds each process up, and what to change. docs/reference/findings.md gives the rules. */
#pragma once

#include "advice/frameworks.h"
#include "advice/late_rank.h"
#include "advice/gpu_work.h"
#include "advice/steady.h"
#include "analysis/replay/savings.h"
#include "steps/finder.h"

/* What the steady state's time went to. The first BOUND_CAUSES divide it among them. */
enum bound {
	BOUND_GPU,
	BOUND_LAUNCHING,
	BOUND_SYNCS,
	BOUND_COPIES,
	BOUND_COMMUNICATION,
	BOUND_HOST,
	BOUND_NEIGHBOUR,
	BOUND_UNEXPLAINED,
	BOUND_TIMES_MISSING,
	BOUND_CAUSES,
	BOUND_NO_DEVICE_TIMES = BOUND_CAUSES,
	BOUND_TOO_LITTLE_WORK,
	BOUND_SAMPLED,
	BOUND_CUT_SHORT,
	BOUND_COUNT,
};

enum finding_kind {
	FINDING_SCALAR_READBACK,
	FINDING_PAGEABLE_COPY,
	FINDING_BLOCKING_COPY,
	FINDING_DEVICE_SYNC,
	FINDING_SYNC,
	FINDING_ALLOCATION,
	FINDING_LEGACY_STREAM,
	FINDING_POLLING,
	FINDING_FULL_QUEUE,
	FINDING_TINY_KERNELS,
	FINDING_LAUNCH_BLOCKING,
	FINDING_SLOW_RANK,
	FINDING_EXPOSED_COPY,
	/* From here on they are about what the host does between its calls, and have a cause. */
	FINDING_DATA_LOADER,
	FINDING_HOST_CODE,
	FINDING_GC,
	FINDING_GIL,
	FINDING_IO,
	FINDING_CPU_QUOTA,
	FINDING_RECOMPILE,
	FINDING_KIND_COUNT,
};

/* What to do, where a kind of finding has more than its usual remedy. */
enum remedy {
	REMEDY_USUAL,
	REMEDY_MAKE_ON_GPU,
	REMEDY_PIN_DOWNLOAD,
	REMEDY_PIN_ONLY,    /* the copy is asynchronous already */
	REMEDY_WAIT_LATER,  /* so it is, and its memory is pinned */
	REMEDY_USE_WORKERS, /* the loader has none */
	REMEDY_ADD_WORKERS,
	REMEDY_CHEAPER_SAMPLES, /* no core is free for more workers */
	REMEDY_PREFETCH,
	REMEDY_WORKERS_FOR_FASTER_LOOP,
	REMEDY_RECEIVE_LESS,
	REMEDY_PERSISTENT_WORKERS,
	REMEDY_LONGER_EPOCHS,
	REMEDY_RUN_IN_BACKGROUND,
	REMEDY_SPEED_UP_NATIVE,
	REMEDY_TOKENIZE_AHEAD,
	REMEDY_STOP_COLLECTING,
	REMEDY_COLLECT_LESS_OFTEN,
	REMEDY_WRITE_IN_BACKGROUND,
	REMEDY_MOVE_CODE_AND_IO,
	REMEDY_SAVE_IN_BACKGROUND,
	REMEDY_REQUEST_AHEAD,
	REMEDY_SKIP_PAUSE,
	REMEDY_SKIP_SLEEP,
	REMEDY_RAISE_RATE,
	REMEDY_SPEED_UP_POLLED,
	REMEDY_WAIT_ON_EVENT, /* the GPU is what it polls */
	REMEDY_AWAIT_LATER,
	REMEDY_KEEP_IN_MEMORY,
	REMEDY_SPEED_UP_PEER,
	REMEDY_FIND_WAKER, /* none was seen, and a timeout would look the same */
	REMEDY_SPEED_UP_PRODUCER,
	REMEDY_SPEED_UP_CONSUMER,
	REMEDY_LENGTHEN_QUEUE,
	REMEDY_SUPPLIER_FOR_FASTER_LOOP,
	REMEDY_SUBMIT_AHEAD,
	REMEDY_WIDEN_POOL,
	REMEDY_LEAVE_CHILD_RUNNING,
	REMEDY_JOIN_LATER,
	REMEDY_HOLD_LOCK_LESS,
	REMEDY_FREE_CORES,
	REMEDY_FUSE_OPTIMIZER,
	REMEDY_COUNT,
};

enum gain_basis {
	GAIN_UNKNOWN,
	GAIN_PREDICTED, /* by the replay */
	GAIN_ESTIMATE,	/* from the time that the change acts on; the gain may be more or less */
	GAIN_TOGETHER,	/* by the replay, with the others of its set: alone it gains little */
	GAIN_TOGETHER_ESTIMATE,
	GAIN_AT_MOST, /* a bound: the gain may be anything less */
	GAIN_BASIS_COUNT,
};

struct gain {
	enum gain_basis basis;
	uint64_t ns; /* within the steady state */
};

/* What a finding with a cause knows beside its tally. */
struct delay_facts {
	uint64_t idle_ns;    /* the part of its time in which the GPU was idle */
	uint64_t stalled_ns; /* more time, without a CPU, that goes away with it */
	uint64_t young_ns;   /* in short collections of garbage */
	uint64_t longest_ns;
	uint64_t long_ns, long_count; /* of its occurrences of a few milliseconds or more */
	uint64_t further_sleeps;      /* that followed another at their line */
	uint64_t supplying_ns;	      /* the work of each supplier that keeps up */
	uint64_t period_ns;	      /* from one deadline to the next, if it lasts until those */
	enum idle_cause second_cause;
	bool has_second_cause;	 /* which takes a notable part of its time */
	bool count_is_known;	 /* samples that hit short stretches do not count them */
	bool may_have_deadlines; /* none were measured, but its line works out how long to sleep */
	bool delays_answers;	 /* of a server, whose run it does not lengthen */
};

/* The work that each supplier of one kind does in the steady state. */
struct supplier_load {
	struct delay_origin origin;
	uint64_t ns;
	uint32_t line; /* the site with the largest part, line_ns */
	uint64_t line_ns;
	bool is_loader;
	bool fills_queue;
	bool is_awaited; /* the loop spends much of its time waiting for that line */
};

struct finding {
	enum finding_kind kind;
	const struct assessment *of;
	const struct topic *topic; /* its longest occurrence */
	uint32_t site;		   /* the line to change; or 0 */
	uint32_t holder;	   /* where the thread that it waits for was; or 0 */
	enum idle_cause cause;	   /* see finding_has_cause() */
	enum remedy remedy;
	struct tally tally;  /* the topic's; or of all sites, for a finding that has many */
	struct tally copies; /* the calls that copied, if it is about them */
	struct gain gain;    /* alone; or that of its set */
	struct gain plan;    /* once those above it are made */
	/* So many findings just before and after it must go together with it. */
	unsigned int set_before, set_after;
	bool set_is_alternative;	 /* its gain is without the changes above the set */
	struct gain narrowed;		 /* of a device sync: if it awaited one stream */
	const struct lateness *lateness; /* of a slow rank */
	struct delay_facts delay;
	const struct supplier_load *unless; /* its saving is less if the loop must keep that pace */
	struct framework_advice framework;
	bool covers_slow_steps; /* of a wait: it gains little in a usual step */
};

/* Where something mostly comes from; each is 0 if none stands out. */
struct culprit {
	uint32_t site;
	enum copy_direction direction;
};

struct assessment {
	struct process_facts *process;
	bool device_times;
	bool has_holes; /* so its steps cannot be counted */
	bool is_cut;	/* to a span of time */
	uint64_t run_ns;
	struct phase_list phases; /* empty in a lesser phase's own assessment */
	struct steady steady;	  /* the main phase */
	/* All of these lie within the steady state. */
	struct tally work;
	struct tally waits;
	struct tally eager_kernels; /* those that no graph launched */
	uint64_t queue_full_ns;
	struct idle_rows idle; /* all the time in which no GPU was seen to be busy */
	uint64_t idle_ns;
	uint64_t starved_ns; /* the part of that for want of work from the host */
	uint64_t bound_ns[BOUND_CAUSES];
	struct gain from_waits; /* if the loop had none */
	struct culprit starved; /* the launch that host work came before */
	struct culprit copier;	/* of the copies that no kernel ran beside */
	struct rank_time rank_time;
	struct gpu_work gpu_work;
	ARRAY(struct supplier_load) suppliers;
	enum bound verdict;
	ARRAY(struct finding) findings; /* in the order of the plan */
};

struct advice {
	struct collector collector;
	struct step_finder *steps;
	struct savings *savings;
	ARRAY(struct assessment) assessments; /* by process id */
	ARRAY(struct lateness *) jobs;
};

/* Call after summary_finish and savings_finish. savings may be NULL. */
void advice_finish(struct advice *advice, struct savings *savings);
/* For any process that the summary has. */
const struct assessment *advice_of(const struct advice *advice, uint32_t process);
/*
 * Sets the sums of the journals' topics to those of one phase. They are the main phase's otherwise,
 * so end with the process's own assessment.
 */
void assessment_add_up_topics(const struct assessment *assessment);
void advice_free(struct advice *advice);

/* Whether enough of the run was seen to divide its time. */
static inline bool assessment_is_judged(const struct assessment *assessment)
{
	return assessment->verdict != BOUND_SAMPLED && assessment->verdict != BOUND_CUT_SHORT;
}

static inline bool finding_has_cause(const struct finding *finding)
{
	return finding->topic->key.kind == TOPIC_DELAY;
}

/* The largest gain first. */
int finding_compare(const void *a, const void *b);

extern const char *const bound_keys[BOUND_COUNT];
extern const char *const finding_keys[FINDING_KIND_COUNT];
extern const char *const gain_basis_keys[GAIN_BASIS_COUNT];
