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

/* From what the replay gains after the steady state's start, and after its end. */
static struct gain within_steady(const struct assessment *assessment, struct saving from,
				 struct saving beyond)
{
	uint64_t most_ns =
		time_since(steady_ns(&assessment->steady), gain_busiest_stream_ns(assessment));

	if (!from.known)
		return (struct gain){ GAIN_UNKNOWN };
	return (struct gain){ from.is_estimate ? GAIN_ESTIMATE : GAIN_PREDICTED,
			      MIN(most_ns, time_since(from.ns, beyond.ns)) };
}

struct gain gain_of_wait(const struct assessment *assessment, const struct savings *savings,
			 const struct topic *wait)
{
	struct wait_origin origin = origin_of(assessment, wait);
	struct gain gain = within_steady(
		assessment, savings_of_origin(savings, &origin, assessment->steady.from_ns),
		savings_of_origin(savings, &origin, assessment->steady.to_ns));

	/* Any more comes of a lead that the host would have won during start-up. */
	gain.ns = MIN(gain.ns, wait->sum.amounts[AMOUNT_NS]);
	return gain;
}

struct gain gain_of_narrowing(const struct assessment *assessment, const struct savings *savings,
			      const struct topic *wait)
{
	struct wait_origin origin = origin_of(assessment, wait);

	return within_steady(assessment,
			     savings_of_narrowing(savings, &origin, assessment->steady.from_ns),
			     savings_of_narrowing(savings, &origin, assessment->steady.to_ns));
}

struct gain gain_of_what_if(const struct assessment *assessment, const struct savings *savings,
			    enum what_if what_if)
{
	uint32_t process = assessment->process->id;

	return within_steady(
		assessment,
		savings_of_what_if(savings, process, what_if, assessment->steady.from_ns),
		savings_of_what_if(savings, process, what_if, assessment->steady.to_ns));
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
