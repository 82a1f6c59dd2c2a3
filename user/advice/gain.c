// SPDX-License-Identifier: BSD-2-Clause
#include "advice/gain.h"

static struct wait_origin origin_of(const struct assessment *assessment, const struct topic *wait)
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

/* What to ask the replay: of the waits of an origin, or else of a change to many. */
struct question {
	const struct savings *savings;
	struct saving (*of_origin)(const struct savings *, const struct wait_origin *, uint64_t);
	struct wait_origin origin;
	enum what_if what_if;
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

static struct gain within_steady(const struct assessment *assessment, struct question question)
{
	const struct steady *steady = &assessment->steady;
	uint64_t most_ns = time_since(steady_ns(steady), gain_busiest_stream_ns(assessment));
	uint64_t ns = gained_in(&question, (struct span){ steady->from_ns, steady->to_ns });
	struct saving saving = gained_after(&question, steady->from_ns);

	if (!saving.known)
		return (struct gain){ GAIN_UNKNOWN };
	for (size_t i = 0; i < steady->skipped_count; i++)
		ns = time_since(ns, gained_in(&question, steady->skipped[i]));
	return (struct gain){ saving.is_estimate ? GAIN_ESTIMATE : GAIN_PREDICTED,
			      MIN(most_ns, ns) };
}

struct gain gain_of_wait(const struct assessment *assessment, const struct savings *savings,
			 const struct topic *wait)
{
	struct gain gain =
		within_steady(assessment, (struct question){ savings, savings_of_origin,
							     origin_of(assessment, wait) });

	/* Any more comes of a lead that the host would have won during start-up. */
	gain.ns = MIN(gain.ns, wait->sum.amounts[AMOUNT_NS]);
	return gain;
}

struct gain gain_of_narrowing(const struct assessment *assessment, const struct savings *savings,
			      const struct topic *wait)
{
	return within_steady(assessment, (struct question){ savings, savings_of_narrowing,
							    origin_of(assessment, wait) });
}

struct gain gain_of_what_if(const struct assessment *assessment, const struct savings *savings,
			    enum what_if what_if)
{
	return within_steady(
		assessment,
		(struct question){ savings, NULL, { assessment->process->id }, what_if });
}

const struct topic *gain_heir_of_wait(const struct assessment *assessment,
				      const struct savings *savings, const struct topic *wait)
{
	struct wait_origin origin = origin_of(assessment, wait);
	const struct wait_origin *heir = savings_of_origin(savings, &origin, 0).moves_to;
	const struct topic *topic;
	struct topic_key key;

	if (!heir)
		return NULL;
	key = collector_key_of_origin(heir, heir->stack);
	topic = map_find(&assessment->process->journal.by_key, &key);
	return topic && topic->joined_to ? topic->joined_to : topic;
}
