// SPDX-License-Identifier: BSD-2-Clause
/* Each finding's figure, and the evidence for it. */
#include "output/phrases.h"

#include <stdio.h>

#include "advice/delay_remedies.h"
#include "advice/delays.h"
#include "advice/gain.h"
#include "base/units.h"
#include "output/rank_phrases.h"
#include "output/wording.h"

/* Steps within one part in so many of each other give much the same percentages. */
#define OTHER_STEP_SHARE 50

/* A stretch that is so many times the average is worth a mention. */
#define OUTLIER_FACTOR 4
/* Long pauses stand for all if the others have under one part in so many of the time. */
#define LONG_PAUSES_REST 5
/* Samples count a stretch of code only if it outlasts a few ticks. */
#define PAUSE_MIN_NS (20 * NS_PER_MS)
/* Figures that differ by less than one part in so many need no explanation. */
#define ROUNDING_RARITY 100
/* The part of a saving that work in the background would hold back is named from one in so many. */
#define BEYOND_PACE_RARITY 10

/* "480 us a step", or with no steps just the time. */
static struct phrase time_of(const struct assessment *assessment, uint64_t ns)
{
	uint64_t steps = assessment->steady.steps;
	struct phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%s%s", units_duration(ns / MAX(steps, 1)).text,
		 steps ? " a step" : "");
	return phrase;
}

static struct phrase how_often(const struct assessment *assessment, uint64_t count)
{
	uint64_t steps = assessment->steady.steps;
	double rate = steps ? (double)count / (double)steps : 0;
	struct phrase phrase;

	if (!steps && (count == 1 || count == 2))
		snprintf(phrase.text, sizeof(phrase.text), "%s", count == 1 ? "once" : "twice");
	else if (!steps || !count)
		snprintf(phrase.text, sizeof(phrase.text), "%lu times", count);
	else if (rate < 2.0 / 3)
		snprintf(phrase.text, sizeof(phrase.text), "once in %.0f steps", 1 / rate);
	else if (rate < 1.5)
		snprintf(phrase.text, sizeof(phrase.text), "once a step");
	else if (rate < 2.5)
		snprintf(phrase.text, sizeof(phrase.text), "twice a step");
	else
		snprintf(phrase.text, sizeof(phrase.text), "%.0f times a step", rate);
	return phrase;
}

/* A share is of its own rank's step, which has to be given where the title has another. */
static struct phrase name_step(const struct assessment *of, const struct assessment *shown,
			       const char *whose)
{
	uint64_t own_ns = steady_ns(&of->steady) / MAX(of->steady.steps, 1);
	uint64_t shown_ns = steady_ns(&shown->steady) / MAX(shown->steady.steps, 1);
	struct phrase phrase = { "" };

	if (of->steady.steps && of->process != shown->process &&
	    DISTANCE_OF(own_ns, shown_ns) > own_ns / OTHER_STEP_SHARE)
		snprintf(phrase.text, sizeof(phrase.text), " of %s %s step", whose,
			 units_duration(own_ns).text);
	return phrase;
}

/* "about 480 us a step (6%)". */
static char *amount_of(const struct assessment *of, struct gain gain, bool more, const char *step)
{
	uint64_t steps = of->steady.steps, whole_ns = steady_ns(&of->steady);
	bool is_estimate = gain.basis == GAIN_ESTIMATE || gain.basis == GAIN_TOGETHER_ESTIMATE;
	const char *how = is_estimate ? "an estimated" : "about";

	return alloc_printf("%s %s%s%s (%s%s)", gain.basis == GAIN_AT_MOST ? "at most" : how,
			    units_duration(gain.ns / MAX(steps, 1)).text, more ? " more" : "",
			    steps ? " a step" : "",
			    steps ? units_percent(MIN(gain.ns, whole_ns), whole_ns).text :
				    phrase_share(of, gain.ns).text,
			    step);
}

/* A set's figure is given once, with its first change. */
static char *gain_in_set(const struct finding *finding, bool more, const char *step)
{
	const char *instead = finding->set_is_alternative ? "instead of the above, and " : "";
	char *amount, *text;

	if (finding->set_before)
		return alloc_printf("its saving is counted with the change%s above",
				    plural(finding->set_before));
	amount = amount_of(finding->of, finding->gain, more && !finding->set_is_alternative, step);
	text = finding->set_after == 1 ?
		       alloc_printf("%stogether with the next change, saves %s", instead, amount) :
		       alloc_printf("%stogether with the next %u changes, saves %s", instead,
				    finding->set_after, amount);
	free(amount);
	return text;
}

/* Whether its figure is what it gains alone, since it gains too little after those above it. */
static bool is_alternative(const struct finding *finding)
{
	const struct assessment *of = finding->of;
	bool worthwhile = is_share(of, finding->gain.ns, PREDICTED_PERCENT);

	return !is_share(of, finding->plan.ns, worthwhile ? PREDICTED_PERCENT : 1);
}

/* The figure that the evidence must support. */
static uint64_t stated_ns(const struct finding *finding)
{
	bool in_set = finding->set_before || finding->set_after;

	return in_set || is_alternative(finding) ? finding->gain.ns : finding->plan.ns;
}

static char *describe_gain(const struct finding *finding, const char *step)
{
	const struct assessment *of = finding->of;
	bool more = finding != of->findings.items, gains = !is_alternative(finding);
	char *amount, *text;

	if (finding->set_before || finding->set_after)
		return gain_in_set(finding, more, step);
	if (!gains && !is_share(of, finding->gain.ns, 1))
		return alloc_string("saves under 1%");
	amount = amount_of(of, gains ? finding->plan : finding->gain, more && gains, step);
	text = alloc_printf("%ssaves %s",
			    !more ? "" :
			    gains ? "then " :
				    "instead of the above, ",
			    amount);
	free(amount);
	return text;
}

char *phrase_gain(const struct finding *finding)
{
	return describe_gain(finding, "");
}

char *phrase_gain_under(const struct finding *finding, const struct assessment *shown,
			const char *whose)
{
	return describe_gain(finding, name_step(finding->of, shown, whose).text);
}

static void describe_copies(FILE *out, const struct finding *finding)
{
	const struct tally *copies = &finding->copies;
	double size =
		copies->count ? (double)copies->amounts[COPY_BYTES] / (double)copies->count : 0;

	if (size < 1)
		return;
	fprintf(out, " copies %s%s", units_bytes(size).text,
		phrase_whither(finding->topic->key.direction));
}

/* The idle time that follows a wait at once is often only a small part of what the wait costs. */
static void explain_gain_of_wait(FILE *out, const struct finding *finding)
{
	const struct assessment *of = finding->of;
	uint64_t after_ns = finding->tally.amounts[WAIT_IDLE_AFTER], ns = stated_ns(finding);

	if (finding->covers_slow_steps &&
	    (finding == of->findings.items || is_alternative(finding))) {
		fprintf(out,
			". A usual step would gain little: of the %s that the GPU idles, %s comes from pauses in the slow steps.",
			time_of(of, of->idle_ns).text,
			units_percent(MIN(gain_idle_in_slow_steps_ns(of), of->idle_ns), of->idle_ns)
				.text);
	} else if (!of->device_times || !is_share(of, ns, 1) || after_ns >= ns - ns / 4) {
		if (after_ns)
			fprintf(out, "; the GPU then idles %s", time_of(of, after_ns).text);
		fputc('.', out);
	} else if (finding - finding->set_before != of->findings.items &&
		   !finding->set_is_alternative && ns > finding->tally.amounts[AMOUNT_NS]) {
		fputs(". After the changes above it would wait longer, and keep the host from running ahead.",
		      out);
	} else if (of->idle_ns >= ns - ns / 4) {
		fprintf(out,
			". That keeps the host from running ahead, and the GPU idles %s in all.",
			time_of(of, of->idle_ns).text);
	} else if (of->rank_time.ranks_replayed > 1) {
		fputs(". That keeps the ranks from running ahead, so they come later to their collectives.",
		      out);
	} else {
		fputs(". That keeps later GPU work from running beside earlier work.", out);
	}
}

static void describe_wait(FILE *out, const char *calls, const struct finding *finding)
{
	const struct assessment *of = finding->of;
	const uint64_t *amounts = finding->tally.amounts;

	fputs(calls, out);
	describe_copies(out, finding);
	fprintf(out, "%s %s, and holds the host %s",
		finding->copies.amounts[COPY_BYTES] ? "" : " comes",
		how_often(of, finding->tally.count).text, time_of(of, amounts[AMOUNT_NS]).text);
	if (finding->kind == FINDING_POLLING)
		fprintf(out, " with a poll every %s",
			units_duration(amounts[AMOUNT_NS] / MAX(amounts[WAIT_CALLS], 1)).text);
	explain_gain_of_wait(out, finding);
	if (finding->kind == FINDING_PAGEABLE_COPY &&
	    is_share(of, finding->copies.amounts[COPY_DEVICE_NS], 1))
		fprintf(out, " The copying takes %s.",
			time_of(of, finding->copies.amounts[COPY_DEVICE_NS]).text);
	if (is_share(of, finding->narrowed.ns, 1))
		fprintf(out, " Waiting for only the thread's last stream would save %s %s.",
			finding->narrowed.basis == GAIN_ESTIMATE ? "an estimated" : "about",
			time_of(of, finding->narrowed.ns).text);
}

static void describe(FILE *out, const char *calls, const struct finding *finding)
{
	const struct assessment *of = finding->of;
	const struct tally *tally = &finding->tally;
	struct phrase often = how_often(of, tally->count);
	struct phrase time = time_of(of, tally->amounts[AMOUNT_NS]);

	if (finding->kind == FINDING_TINY_KERNELS)
		fprintf(out,
			"Kernels of %s on average are launched %s, each after a gap of %s. This site has the most of those gaps.",
			units_duration(tally->amounts[AMOUNT_NS] / tally->count).text, often.text,
			units_duration(tally->amounts[WORK_GAP_LAUNCHING] / tally->count).text);
	else if (finding->kind == FINDING_LAUNCH_BLOCKING)
		fprintf(out,
			"%lu of %lu launches returned only when their kernel had ended, which holds the host %s.",
			tally->count, MAX(tally->count, of->eager_kernels.count), time.text);
	else if (finding->kind == FINDING_FULL_QUEUE)
		fprintf(out,
			"Launches find the queue full %s, which holds the host %s; at other times the GPU idles %s for want of work.",
			often.text, time.text, time_of(of, of->bound_ns[BOUND_HOST]).text);
	else if (finding->kind == FINDING_LEGACY_STREAM)
		fprintf(out,
			"%s uses the legacy stream, so work waits behind another stream's %s, for %s.",
			calls, often.text, time.text);
	else if (finding->kind == FINDING_EXPOSED_COPY)
		fprintf(out, "Copies with pinned memory run %s, for %s with no kernel beside them.",
			often.text,
			time_of(of, time_since(tally->amounts[WORK_BUSY],
					       tally->amounts[WORK_NOT_COPYING]))
				.text);
	else if (finding->topic->key.kind == TOPIC_MEMORY)
		fprintf(out, "%s and its like come %s, and take the host %s.", calls, often.text,
			time.text);
	else
		describe_wait(out, calls, finding);
}

static const char *doing_of(const struct finding *finding)
{
	if (finding->remedy == REMEDY_PERSISTENT_WORKERS)
		return "waiting for the DataLoader's workers to stop and start";
	if (finding->remedy == REMEDY_LONGER_EPOCHS)
		return "waiting for the first batch of an epoch";
	if (finding->remedy == REMEDY_USE_WORKERS)
		return "preparing batches itself, inside the DataLoader,";
	if (finding->remedy == REMEDY_FIND_WAKER)
		return "waiting";
	return idle_cause_phrases[finding->cause];
}

static const char *role_of_holder(const struct finding *finding)
{
	if (finding->kind == FINDING_GIL)
		return "Another thread holds it at";
	if (finding->kind == FINDING_GC)
		return "Another thread collects at";
	if (finding->remedy == REMEDY_USE_WORKERS)
		return "Most of that is spent in";
	return finding->kind == FINDING_DATA_LOADER ? "Meanwhile the workers are at" :
						      "It waits for the code at";
}

/* A library's line stays itself here: its caller may be the whole loop. */
static char *own_place(const struct catalog *catalog, uint32_t site)
{
	return catalog_site(catalog, site)->caller ? wording_site(catalog, site) :
						     phrase_place(catalog, site);
}

/* They need not be evenly spread, nor equally long. */
static void describe_pauses(FILE *out, const char *share, uint64_t count, uint64_t ns)
{
	if (count <= 1)
		fprintf(out, ", %s in one pause of %s", share, units_duration(ns).text);
	else
		fprintf(out, ", %s in %lu pauses of %s on average", share, count,
			units_duration(ns / count).text);
}

static bool is_in_most_steps(const struct assessment *of, uint64_t count)
{
	return of->steady.steps && count * 3 >= of->steady.steps * 2;
}

static void describe_length(FILE *out, const struct finding *finding)
{
	const struct assessment *of = finding->of;
	const struct delay_facts *facts = &finding->delay;
	uint64_t ns = finding->tally.amounts[AMOUNT_NS], count = finding->tally.count;
	/* Short ones beside them would give an average that none of them has. */
	bool has_few_long = facts->long_count && facts->long_count < count &&
			    facts->long_ns > ns - ns / LONG_PAUSES_REST &&
			    facts->long_ns / facts->long_count >= PAUSE_MIN_NS &&
			    !is_in_most_steps(of, facts->long_count);

	fprintf(out, "The host is %s", doing_of(finding));
	if (facts->has_second_cause)
		fprintf(out, " or %s", idle_cause_phrases[facts->second_cause]);
	fprintf(out, " for %s", time_of(of, ns).text);
	if (has_few_long)
		describe_pauses(out, "nearly all", facts->long_count, facts->long_ns);
	else if (facts->count_is_known && (count > 1 || of->steady.steps) &&
		 !is_in_most_steps(of, count))
		describe_pauses(out, "all", count, ns);
	else if (facts->longest_ns * count > ns * OUTLIER_FACTOR)
		fprintf(out, ", and for up to %s at a time",
			units_duration(facts->longest_ns).text);
	fputc('.', out);
}

/* Accounts for a saving that is more, or much less, than the time that the host spends. */
static void explain_gain_of_delay(FILE *out, const struct finding *finding)
{
	const struct assessment *of = finding->of;
	const struct delay_facts *facts = &finding->delay;
	uint64_t ns = finding->tally.amounts[AMOUNT_NS], gain_ns = stated_ns(finding);
	uint64_t margin_ns = gain_ns / ROUNDING_RARITY;
	bool covered = facts->idle_ns < ns - ns / 4;

	if (finding->set_before || finding->set_after)
		return;
	if (gain_ns > ns + facts->stalled_ns + margin_ns) {
		if (of->rank_time.ranks_replayed > 1)
			fputs(" The saving is more, since the job waits for it on every rank.",
			      out);
		else
			fprintf(out, " After the changes above, that would grow to at least %s.",
				time_of(of, gain_ns).text);
		return;
	}
	if (covered && gain_ns < ns - ns / 4)
		fprintf(out, " Of that, the GPU is idle for %s.", time_of(of, facts->idle_ns).text);
	if (gain_ns > (covered ? MIN(ns, facts->idle_ns) : ns) + margin_ns &&
	    facts->stalled_ns > margin_ns)
		fprintf(out, " The saving includes waiting for a CPU there, %s.",
			time_of(of, facts->stalled_ns).text);
	if (facts->delays_answers)
		fputs(" Without it, answers would come sooner; the run, which waits for requests, would be as long.",
		      out);
	else if (gain_ns < finding->gain.ns - finding->gain.ns / 4)
		fprintf(out, " Without the changes above, this one would save %s.",
			time_of(of, finding->gain.ns).text);
	else if (finding->gain.basis == GAIN_PREDICTED &&
		 gain_ns < facts->idle_ns - facts->idle_ns / 4)
		fputs(" The saving is less, since the host would then wait longer elsewhere.", out);
}

static bool moves_work_to_background(enum remedy remedy)
{
	return remedy == REMEDY_RUN_IN_BACKGROUND || remedy == REMEDY_WRITE_IN_BACKGROUND ||
	       remedy == REMEDY_SAVE_IN_BACKGROUND || remedy == REMEDY_REQUEST_AHEAD ||
	       remedy == REMEDY_SUBMIT_AHEAD || remedy == REMEDY_LEAVE_CHILD_RUNNING ||
	       remedy == REMEDY_JOIN_LATER;
}

/* Work that is only moved takes as long as before, and a loop that needs it can be no faster. */
static void describe_pace_in_background(FILE *out, const struct finding *finding)
{
	const struct assessment *of = finding->of;
	uint64_t rest_ns = time_since(steady_ns(&of->steady), finding->tally.amounts[AMOUNT_NS]);

	if (moves_work_to_background(finding->remedy) && finding->tally.count > 1 &&
	    stated_ns(finding) - stated_ns(finding) / BEYOND_PACE_RARITY > rest_ns)
		fprintf(out,
			" That is longer than the rest of the loop, so one at a time in the background saves at most %s. The whole saving needs several at once, or faster work.",
			time_of(of, rest_ns).text);
}

static void describe_delay(FILE *out, const struct catalog *catalog, const struct finding *finding)
{
	uint32_t within = advice_enclosing_call(finding), caller = advice_telling_caller(finding);

	describe_length(out, finding);
	describe_pace_in_background(out, finding);
	/* Samples seldom fall between two sleeps. */
	if (finding->remedy == REMEDY_SPEED_UP_POLLED &&
	    !advice_has_no_probes(finding->of, catalog))
		fprintf(out, " It sleeps %.3g times in a row on average.",
			1 + (double)finding->delay.further_sleeps / (double)finding->tally.count);
	if (finding->delay.may_have_deadlines)
		fputs(" If it sleeps until a deadline, as its line suggests, it would take up any time saved elsewhere.",
		      out);
	if (finding->remedy == REMEDY_FIND_WAKER)
		fputs(" The agent alone does not see what ends the wait.", out);
	if (!finding->site && advice_has_no_probes(finding->of, catalog))
		fputs(" Its line is not known: between CUDA calls, the agent alone sees only the lines of Python.",
		      out);
	if (finding->delay.period_ns)
		fprintf(out,
			" It ends every %s however late it begins, so it would take up any time saved elsewhere.",
			units_duration(finding->delay.period_ns).text);
	explain_gain_of_delay(out, finding);
	if (within || caller) {
		char *call = own_place(catalog, within ?: caller);

		if (within)
			fprintf(out,
				" That time is of everything inside the call at %s; the line shown has the largest part.",
				call);
		else
			fprintf(out, " That is when it is called from %s.", call);
		free(call);
	}
	if (finding->holder) {
		char *holder = own_place(catalog, finding->holder);

		fprintf(out, " %s %s.", role_of_holder(finding), holder);
		free(holder);
	}
	if (finding->remedy == REMEDY_USUAL && is_share(finding->of, finding->delay.young_ns, 1))
		fprintf(out,
			" Short collections, which gc.freeze() alone does not remove, take %s.",
			time_of(finding->of, finding->delay.young_ns).text);
	if (finding->remedy == REMEDY_PERSISTENT_WORKERS && finding->gain.basis == GAIN_AT_MOST)
		fputs(" That includes their first batch, which would stay. A live trace tells the two apart.",
		      out);
	if (finding->remedy == REMEDY_CHEAPER_SAMPLES)
		fprintf(out, " No core is free for more workers: the host itself waits for one %s.",
			time_of(finding->of, advice_without_cpu_ns(finding->of)).text);
}

static void describe_supplier(FILE *out, const struct finding *finding)
{
	fprintf(out,
		"%s works %s, chiefly at this line. It keeps up now, but no step can get shorter than that.",
		finding->kind == FINDING_DATA_LOADER ? "On average, each worker" :
						       "A thread or process that feeds the loop",
		time_of(finding->of, finding->delay.supplying_ns).text);
}

static void describe_condition(FILE *out, const struct catalog *catalog,
			       const struct finding *finding)
{
	const struct supplier_load *load = finding->unless;
	char *line = load->line ? own_place(catalog, load->line) : alloc_string("an unknown line");

	if (load->origin.kind == DELAY_SUPPLY)
		fprintf(out,
			" The loop takes what is made at %s, where work never paused, so whether that could keep up is unknown.",
			line);
	else
		fprintf(out,
			" Another thread or process works %s for the loop, at %s. If the loop would have to wait for it, as at a full queue, it can get no faster than that.",
			time_of(finding->of, load->ns).text, line);
	free(line);
}

static void describe_call_chain(FILE *out, const struct catalog *catalog, const uint32_t *chain)
{
	for (size_t i = 0; i < CALL_CHAIN_MAX && chain[i]; i++) {
		char *frame = wording_frame(catalog, chain[i]);

		fprintf(out, "%s%s", i ? " > " : " It is reached through ", frame);
		free(frame);
	}
	if (chain[0])
		fputc('.', out);
}

/* Coming sooner to its collectives, a rank may spend what it saved in them. */
static bool may_only_wait_longer(const struct finding *finding)
{
	const struct assessment *of = finding->of;

	return !of->rank_time.lateness && stated_ns(finding) &&
	       of->bound_ns[BOUND_COMMUNICATION] >= stated_ns(finding) / 2;
}

char *phrase_evidence(const struct catalog *catalog, const struct finding *finding)
{
	const struct topic_key *key = &finding->topic->key;
	char *calls = NULL, *text = NULL;
	size_t size;
	FILE *out;

	if (finding->lateness)
		return phrase_late_evidence(catalog, finding);
	out = open_memstream(&text, &size);
	if (!out)
		return alloc_string("");
	if (finding->delay.supplying_ns) {
		describe_supplier(out, finding);
	} else if (finding_has_cause(finding)) {
		describe_delay(out, catalog, finding);
	} else {
		calls = catalog_calls(catalog, key->copy_api, key->name);
		describe(out, calls, finding);
	}
	if (finding->unless)
		describe_condition(out, catalog, finding);
	describe_call_chain(out, catalog, finding->framework.chain);
	if (finding == finding->of->findings.items && may_only_wait_longer(finding))
		fputs(" Who waits for whom is unknown: if this rank waits for a later one, the job gains nothing.",
		      out);
	fclose(out);
	free(calls);
	return text;
}
