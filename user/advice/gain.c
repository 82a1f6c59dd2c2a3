// SPDX-License-Identifier: BSD-2-Clause
#include "advice/gain.h"

#include "advice/suppliers.h"

/* The median of fewer steps does not tell the usual ones from the slow. */
#define USUAL_STEPS_MIN 8

struct wait_origin gain_origin_of_wait(const struct assessment *assessment,
				       const struct topic *wait)
{
	return (struct wait_origin){ .process = assessment->process->id,
				     .stack = wait->key.site,
				     .api = wait->key.copy_api ? 0 : wait->key.name,
				     .copy_api = wait->key.copy_api,
				     .sync_api = wait->key.copy_api ? wait->key.name : 0,
				     .cause = wait->key.detail,
				     .direction = wait->key.direction };
}

uint64_t gain_busiest_stream_ns(const struct assessment *assessment)
{
	const struct process_facts *process = assessment->process;
	double share = (double)process->busiest_stream_ns / (double)MAX(process->all_streams_ns, 1);

	return MIN(assessment->work.amounts[WORK_BUSY],
		   (uint64_t)(share * (double)assessment->work.amounts[AMOUNT_NS]));
}

/* A rank's stream is busy while it waits for the others too, which may then come sooner. */
static uint64_t most_from_replay_ns(const struct assessment *assessment)
{
	if (assessment->rank_time.ranks_replayed > 1)
		return steady_ns(&assessment->steady);
	return time_since(steady_ns(&assessment->steady), gain_busiest_stream_ns(assessment));
}

uint64_t gain_most_from_sparing_ns(const struct assessment *assessment, uint64_t spared_ns)
{
	/* The other ranks are spared their time too, which may be much more. */
	return assessment->rank_time.ranks_replayed > 1 ? TIME_NEVER : spared_ns;
}

/* What to ask the replay: of the waits of an origin, or else of a change to many. */
struct question {
	const struct savings *savings;
	struct saving (*of_origin)(const struct savings *, const struct wait_origin *, uint64_t);
	struct wait_origin origin;
	enum what_if what_if;
	struct wait_origin also;
};

static struct saving gained_after(const struct question *question, uint64_t time_ns)
{
	return question->of_origin ?
		       question->of_origin(question->savings, &question->origin, time_ns) :
		       savings_of_what_if(question->savings, question->origin.process,
					  question->what_if, time_ns);
}

static uint64_t gained_in(const struct question *question, struct span span)
{
	return time_since(gained_after(question, span.start_ns).ns,
			  gained_after(question, span.end_ns).ns);
}

/*
 * The replay keeps its gains by parts of the whole run, which are too coarse for a lesser phase
 * such as prefill. So that is played again, as far as its schedules were kept.
 */
static bool replay_lesser_phase(const struct assessment *assessment,
				const struct question *question, uint64_t *ns)
{
	struct saving_change change = { .what_if = question->what_if };
	uint64_t played_ns;
	double share = 0;

	if (question->of_origin)
		change.origin = question->origin;
	if (question->of_origin != savings_of_narrowing)
		share = gain_of_sets(assessment, question->savings, &change, 1, &(change_set){ 1 },
				     1, &played_ns);
	if (share < 1 && !assessment->steady.skipped_count)
		return true;
	if (share > 0)
		*ns = played_ns;
	return share > 0;
}

static struct gain within_steady(const struct assessment *assessment, struct question question)
{
	struct saving_change change = { question.origin, .also = question.also };
	const struct steady *steady = &assessment->steady;
	uint64_t ns = gained_in(&question, (struct span){ steady->from_ns, steady->to_ns });
	struct saving saving = gained_after(&question, steady->from_ns);

	if (!saving.known)
		return (struct gain){ GAIN_UNKNOWN };
	for (size_t i = 0; i < steady->skipped_count; i++)
		ns = time_since(ns, gained_in(&question, steady->skipped[i]));
	if (steady->is_lesser && !replay_lesser_phase(assessment, &question, &ns))
		return (struct gain){ GAIN_UNKNOWN };
	ns = MIN(ns, suppliers_most_gain_ns(assessment, &change, 1, 1));
	return (struct gain){ saving.is_estimate ? GAIN_ESTIMATE : GAIN_PREDICTED,
			      MIN(most_from_replay_ns(assessment), ns) };
}

struct gain gain_of_wait(const struct assessment *assessment, const struct savings *savings,
			 const struct topic *wait)
{
	struct gain gain = within_steady(
		assessment, (struct question){ savings, savings_of_origin,
					       gain_origin_of_wait(assessment, wait) });

	gain.ns = MIN(gain.ns, gain_most_from_sparing_ns(assessment, wait->sum.amounts[AMOUNT_NS]));
	return gain;
}

struct gain gain_of_narrowing(const struct assessment *assessment, const struct savings *savings,
			      const struct topic *wait)
{
	return within_steady(assessment,
			     (struct question){ savings, savings_of_narrowing,
						gain_origin_of_wait(assessment, wait) });
}

struct gain gain_of_what_if(const struct assessment *assessment, const struct savings *savings,
			    enum what_if what_if)
{
	return within_steady(
		assessment,
		(struct question){ savings, NULL, { assessment->process->id }, what_if });
}

double gain_of_sets(const struct assessment *assessment, const struct savings *savings,
		    const struct saving_change *changes, size_t change_count,
		    const change_set *sets, size_t count, uint64_t *gains_ns)
{
	struct span_list steady = steady_spans(&assessment->steady);
	struct set_question question = { assessment->process->id, changes, change_count,
					 steady.spans.items, steady.spans.count };
	double share = savings_of_sets(savings, &question, sets, count, gains_ns);

	for (size_t i = 0; i < count; i++) {
		uint64_t most_ns =
			suppliers_most_gain_ns(assessment, changes, change_count, sets[i]);

		gains_ns[i] = MIN(gains_ns[i], MIN(most_ns, most_from_replay_ns(assessment)));
	}
	array_free(&steady.spans);
	return share;
}

struct gain gain_of_delay(const struct assessment *assessment, const struct savings *savings,
			  const struct saving_change *change, uint64_t ns)
{
	struct gain gain = within_steady(assessment,
					 (struct question){ savings, savings_of_origin,
							    change->origin, .also = change->also });
	uint64_t exact_ns;

	/*
	 * A delay gains all at once, so it matters much on which side of an edge that falls. Asking
	 * about no set plays nothing, and tells whether the whole run was kept.
	 */
	if (gain_of_sets(assessment, savings, change, 1, NULL, 0, &exact_ns) >= 1 &&
	    gain_of_sets(assessment, savings, change, 1, &(change_set){ 1 }, 1, &exact_ns) >= 1)
		gain.ns = exact_ns;
	gain.ns = MIN(gain.ns, gain_most_from_sparing_ns(assessment, ns));
	return gain;
}

uint64_t gain_most_from_idle_ns(const struct assessment *assessment)
{
	return assessment->device_times ? assessment->starved_ns :
					  time_since(steady_ns(&assessment->steady),
						     assessment->waits.amounts[AMOUNT_NS]);
}

/* Only the slowest are known by their causes, and stand for the rest. */
uint64_t gain_idle_in_slow_steps_ns(const struct assessment *assessment)
{
	const struct phase *phase = assessment->phases.main;
	uint64_t all_ns = 0, idle_ns = 0, excess_ns;

	if (!phase || phase->steps.count < USUAL_STEPS_MIN)
		return 0;
	array_each(step, &phase->slowest) {
		array_each(cost, &step->costs) {
			all_ns += cost->ns;
			idle_ns += cost->cause >= STEP_COST_GPU ? 0 : cost->ns;
		}
	}
	excess_ns = time_since(phase->steps.total_ns, phase->steps.median_ns * phase->steps.count);
	return (uint64_t)((__uint128_t)excess_ns * idle_ns / MAX(all_ns, 1));
}
