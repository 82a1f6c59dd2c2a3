// SPDX-License-Identifier: BSD-2-Clause
#include "advice/late_findings.h"

#include "advice/gain.h"

static uint64_t example_ns(const struct assessment *late)
{
	const struct topic *topic, *latest = NULL;

	journal_each(topic, &late->process->collective_journal, TOPIC_COLLECTIVE) {
		if (!latest || topic->sum.amounts[COLLECTIVE_LATE_NS] >
				       latest->sum.amounts[COLLECTIVE_LATE_NS])
			latest = topic;
	}
	return latest && latest->worst_at_ns ? latest->worst_at_ns : late->steady.from_ns;
}

static bool has_line_alone(const struct job_waiting *job, const struct lateness *lateness)
{
	const struct late_cause *why = &lateness->why;

	each_member(member, job) {
		const struct assessment *other = member->assessment;

		if (other != lateness->late &&
		    idle_rows_ns_at(&other->idle, why->cause, why->site) >
			    why->line_excess_ns / LATE_OTHERS_RARITY)
			return false;
	}
	return true;
}

/*
 * A replay takes a line's time away on all ranks. That is this remedy if the others have next to
 * none of it, or if the lateness wanders; but collections are only to be made in the same step.
 */
static const struct finding *find_replayed(const struct job_waiting *job,
					   const struct lateness *lateness)
{
	const struct late_cause *why = &lateness->why;
	uint64_t excess_ns = MAX(time_since(why->own_ns, why->others_ns), why->line_excess_ns);

	if (lateness->late->rank_time.ranks_replayed < 2 || !why->site ||
	    (lateness->kind == LATENESS_WANDERING ?
		     why->cause == IDLE_GC :
		     lateness->stands_alone && !has_line_alone(job, lateness)))
		return NULL;
	array_each(finding, &lateness->late->findings) {
		if (finding_has_cause(finding) && finding->cause == why->cause &&
		    finding->site == why->site && !finding->set_before && !finding->set_after &&
		    (finding->gain.basis == GAIN_PREDICTED ||
		     finding->gain.basis == GAIN_ESTIMATE) &&
		    finding->delay.idle_ns <= excess_ns + excess_ns / LATE_OTHERS_RARITY)
			return finding;
	}
	return NULL;
}

/* A change that every rank gains by leaves a slower GPU as far behind. It may hide a pause. */
static bool adds_to_lateness(const struct job_waiting *job, const struct finding *finding)
{
	if (job->lateness->kind != LATENESS_ALWAYS || job->lateness->why.cause < IDLE_CAUSE_COUNT ||
	    finding->of->rank_time.ranks_replayed < 2)
		return false;
	array_each(own, &typical_member(job)->assessment->findings) {
		if (own->of != finding->of && own->kind == finding->kind &&
		    own->site == finding->site &&
		    own->tally.amounts[AMOUNT_NS] > finding->tally.amounts[AMOUNT_NS] / 2)
			return true;
	}
	return false;
}

void late_findings_add(const struct job_waiting *job, struct lateness *lateness,
		       struct assessment *late, struct gain gain)
{
	const struct late_cause *why = &lateness->why;
	__typeof__(late->findings) findings = { 0 };
	/* A replay cannot tell how the waiting for a missing rank would change. */
	const struct finding *replayed = job->lacks_ranks ? NULL : find_replayed(job, lateness);
	uint64_t gain_ns = gain.ns;

	gain.ns = MIN(gain.ns, steady_ns(&late->steady));
	if (replayed) {
		gain = replayed->gain;
		gain_ns = gain.ns;
	}
	lateness->place.key = (struct topic_key){ why->site, .kind = TOPIC_COLLECTIVE };
	lateness->place.worst_at_ns = why->topic ? why->topic->worst_at_ns : example_ns(late);
	array_push(&findings, (struct finding){ .kind = FINDING_SLOW_RANK,
						.of = late,
						.topic = &lateness->place,
						.site = why->site,
						.tally.count = lateness->occasions,
						.gain = gain,
						.plan = gain,
						.lateness = lateness });
	array_each(finding, &late->findings) {
		/* The rank's own findings remove the same time first. */
		uint64_t counted_ns =
			adds_to_lateness(job, finding) ? 0 : MIN(finding->plan.ns, gain.ns);

		finding->plan.ns -= counted_ns;
		gain.ns -= counted_ns;
		if (!why->site || finding->site != why->site || finding->set_before ||
		    finding->set_after || finding->gain.ns > gain_ns + gain_ns / 4)
			array_push(&findings, *finding);
	}
	array_free(&late->findings);
	late->findings = findings;
}

/* The replay of all ranks gains by it, and the rank came last after just such a delay. */
static bool makes_it_late(const struct rank_waiting *member, const struct finding *finding,
			  uint32_t late_site)
{
	return finding_has_cause(finding) && finding->gain.basis == GAIN_PREDICTED &&
	       finding->of->rank_time.ranks_replayed > 1 && finding->site != late_site &&
	       is_share(finding->of, finding->gain.ns, LATE_GAIN_PERCENT) &&
	       member->late_by[finding->cause].amounts[COLLECTIVE_LATE_NS] > finding->gain.ns / 2;
}

bool late_findings_show_delays(const struct rank_waiting *member, uint32_t late_site)
{
	array_each(finding, &member->assessment->findings) {
		if (makes_it_late(member, finding, late_site))
			return true;
	}
	return false;
}

void late_findings_silence_others(const struct job_waiting *job, const struct rank_waiting *late,
				  struct savings *savings)
{
	each_member(member, job) {
		struct assessment *rank = member->assessment;

		if (member->is_late ||
		    (rank_most_waiting(member) - rank_most_waiting(late)) * 100 < LATE_GAIN_PERCENT)
			continue;
		for (size_t i = rank->findings.count; i--;) {
			struct finding *finding = &rank->findings.items[i];

			finding->plan = finding->gain;
			if (!makes_it_late(member, finding, job->lateness->why.site))
				array_remove(&rank->findings, i, 1);
		}
		if (!rank->findings.count)
			savings_withhold(
				savings, rank->process->id,
				"it waits for a later rank, so the job gains nothing if it comes earlier");
	}
}
