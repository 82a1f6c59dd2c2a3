// SPDX-License-Identifier: BSD-2-Clause
#include "output/phrases.h"

#include <ctype.h>
#include <stdio.h>

#include "advice/gain.h"
#include "advice/verdict.h"
#include "base/units.h"
#include "output/wording.h"

#define FULL_QUEUE_PERCENT 10
#define ALSO_PERCENT 15
#define MORE_IDLE_PERCENT 3
/* A second kernel or line is named if it has a tenth of the work. */
#define SECOND_SHARE 10

static const char *const bounds[BOUND_COUNT] = {
	[BOUND_GPU] = "GPU-bound",
	[BOUND_LAUNCHING] = "held up by launching",
	[BOUND_SYNCS] = "held up by syncs",
	[BOUND_COPIES] = "held up by copies",
	[BOUND_COMMUNICATION] = "held up by communication",
	[BOUND_HOST] = "held up by host work",
	[BOUND_NEIGHBOUR] = "held up by another process",
	[BOUND_UNEXPLAINED] = "held up by something that left no record",
	[BOUND_TIMES_MISSING] = "no verdict",
	[BOUND_NO_DEVICE_TIMES] = "no verdict",
	[BOUND_TOO_LITTLE_WORK] = "no verdict",
	[BOUND_SAMPLED] = "no verdict",
	[BOUND_CUT_SHORT] = "no verdict",
};

const char *phrase_bound(enum bound bound)
{
	return bounds[bound];
}

char *phrase_place(const struct catalog *catalog, uint32_t id)
{
	const struct site *site = catalog_site(catalog, catalog_site(catalog, id)->caller ?: id);
	const char *function = catalog_text(catalog, site->function);
	char *location, *text;

	if (!site->file)
		return alloc_string(function);
	location = wording_location(catalog, site);
	/* <module> and <listcomp> are no names to look for. */
	if (!*function || *function == '<')
		return location;
	text = alloc_printf("%s in %s%s", location, function, strchr(function, '(') ? "" : "()");
	free(location);
	return text;
}

struct phrase phrase_share(const struct assessment *assessment, uint64_t ns)
{
	uint64_t whole_ns = steady_ns(&assessment->steady);
	struct unit_text percent = units_percent(MIN(ns, whole_ns), whole_ns);
	struct phrase phrase;

	if (assessment->steady.steps)
		snprintf(phrase.text, sizeof(phrase.text), "%s of a step", percent.text);
	else
		snprintf(phrase.text, sizeof(phrase.text), "%s of the %s analysed", percent.text,
			 units_duration(whole_ns).text);
	return phrase;
}

static const char *roughly(const struct assessment *assessment, enum bound cause)
{
	return cause == BOUND_SYNCS && assessment->from_waits.basis == GAIN_ESTIMATE ? "roughly " :
										       "";
}

static char *why_gpu(const struct assessment *assessment)
{
	return alloc_printf(
		"the GPU computes for %s%s",
		phrase_share(assessment, assessment->bound_ns[BOUND_GPU]).text,
		is_share(assessment, assessment->queue_full_ns, FULL_QUEUE_PERCENT) ?
			", and the host is so far ahead that its launches wait on a full queue" :
			"");
}

/* Appends a site to a new string, which it frees. */
static char *with_site(char *text, const char *joint, const struct catalog *catalog, uint32_t site)
{
	if (site) {
		alloc_append(&text, "%s", joint);
		alloc_append_new(&text, phrase_place(catalog, site));
	}
	return text;
}

const char *phrase_whither(enum copy_direction direction)
{
	return direction == COPY_TO_HOST   ? " to the host" :
	       direction == COPY_TO_DEVICE ? " to the GPU" :
					     "";
}

static char *why_neighbour(const struct assessment *assessment)
{
	const uint64_t *waits = assessment->waits.amounts;
	uint64_t shared_ns = waits[WAIT_BESIDE_NEIGHBOUR] + waits[WAIT_BEHIND_NEIGHBOUR];

	return alloc_printf("for %s it waits for a GPU that another process uses too",
			    phrase_share(assessment, shared_ns).text);
}

static char *why_communicating(const struct assessment *assessment)
{
	const struct rank_time *time = &assessment->rank_time;
	struct phrase part = phrase_share(assessment, assessment->bound_ns[BOUND_COMMUNICATION]);

	if (!time->lateness || !(time->waiting_ns + time->transfer_ns))
		return alloc_printf(
			"for %s the GPU only communicates, which may include waiting for slower ranks",
			part.text);
	return alloc_printf(
		"for %s the GPU only communicates, and %s of that is waiting for other ranks",
		part.text,
		units_percent(time->waiting_ns, time->waiting_ns + time->transfer_ns).text);
}

static char *why(const struct catalog *catalog, const struct assessment *assessment)
{
	enum bound verdict = assessment->verdict;
	struct phrase part = phrase_share(
		assessment, verdict < BOUND_CAUSES ? assessment->bound_ns[verdict] : 0);

	switch (verdict) {
	case BOUND_GPU:
		return why_gpu(assessment);
	case BOUND_LAUNCHING:
		return alloc_printf("the GPU is idle for %s, in short gaps between its operations",
				    part.text);
	case BOUND_SYNCS:
		return alloc_printf("they leave the GPU idle for %s%s",
				    roughly(assessment, verdict), part.text);
	case BOUND_COPIES:
		return with_site(alloc_printf("transfers%s keep the GPU from computing for %s",
					      assessment->copier.direction == COPY_TO_DEVICE ?
						      " from the host" :
						      phrase_whither(assessment->copier.direction),
					      part.text),
				 ", mainly at ", catalog, assessment->copier.site);
	case BOUND_COMMUNICATION:
		return why_communicating(assessment);
	case BOUND_HOST:
		return with_site(alloc_printf("the GPU has nothing to do for %s", part.text),
				 ", mainly before the launch at ", catalog,
				 assessment->starved.site);
	case BOUND_NEIGHBOUR:
		return why_neighbour(assessment);
	case BOUND_UNEXPLAINED:
		return alloc_printf(
			"%s is unexplained, with work launched or awaited and none seen to run",
			part.text);
	case BOUND_TIMES_MISSING:
		return alloc_printf("device times are missing for %s", part.text);
	case BOUND_CUT_SHORT:
		return alloc_string("too little of the trace is whole to stand for the run");
	case BOUND_SAMPLED:
		return alloc_string(
			"only samples of its calls were taken; trace it with -p for one");
	case BOUND_NO_DEVICE_TIMES:
		return alloc_string("without device times, what the GPU was doing is not known");
	default:
		return alloc_string("there is too little GPU work on record outside start-up");
	}
}

/* The step's rows show all the idle time, of which these verdicts give only a part. */
static struct phrase idle_in_all(const struct assessment *assessment)
{
	enum bound verdict = assessment->verdict;
	uint64_t idle_ns = assessment->idle.total_ns;
	struct phrase phrase = { "" };

	if ((verdict == BOUND_LAUNCHING || verdict == BOUND_SYNCS || verdict == BOUND_HOST) &&
	    is_share(assessment, time_since(idle_ns, assessment->bound_ns[verdict]),
		     MORE_IDLE_PERCENT))
		snprintf(phrase.text, sizeof(phrase.text), " (it is idle for %s in all)",
			 units_percent(idle_ns, steady_ns(&assessment->steady)).text);
	return phrase;
}

/* The next cause, if it is large too. */
static struct phrase runner_up(const struct assessment *assessment)
{
	static const char *const nouns[BOUND_TIMES_MISSING] = {
		NULL,
		"launching",
		"syncs",
		"copies",
		"communication",
		"host work",
		"another process",
		"something that left no record",
	};
	struct phrase phrase = { "" };
	enum bound next = BOUND_GPU;

	for (enum bound cause = BOUND_LAUNCHING; cause < BOUND_TIMES_MISSING; cause++) {
		if (cause != assessment->verdict &&
		    (!next || assessment->bound_ns[cause] > assessment->bound_ns[next]))
			next = cause;
	}
	if (assessment->verdict < BOUND_TIMES_MISSING &&
	    is_share(assessment, assessment->bound_ns[next], ALSO_PERCENT))
		snprintf(phrase.text, sizeof(phrase.text), "; %sanother %s goes to %s",
			 roughly(assessment, next),
			 units_percent(assessment->bound_ns[next], steady_ns(&assessment->steady))
				 .text,
			 nouns[next]);
	return phrase;
}

/* Removing a wait can hide a cause, but if the plan begins with the cause, so does the verdict. */
bool phrase_leads_with_idle_cause(const struct assessment *assessment)
{
	enum bound verdict = assessment->verdict;

	if (verdict_idle_cause(assessment) == IDLE_UNKNOWN)
		return false;
	return verdict == BOUND_HOST ||
	       ((verdict == BOUND_SYNCS || verdict == BOUND_LAUNCHING ||
		 verdict == BOUND_UNEXPLAINED) &&
		assessment->findings.count && finding_has_cause(&assessment->findings.items[0]));
}

/* What to add to the verdict's cause, which by itself would claim a waker. */
static const char *or_timeout(const struct assessment *assessment, enum idle_cause cause)
{
	array_each(finding, &assessment->findings) {
		if (finding->remedy == REMEDY_FIND_WAKER && finding->cause == cause)
			return ", or for a timeout";
	}
	return "";
}

static char *why_idle(const struct assessment *assessment)
{
	const struct idle_rows *idle = &assessment->idle;
	enum idle_cause cause = verdict_idle_cause(assessment);

	return alloc_printf("The GPU is idle for %s, %s because the host is %s%s.",
			    phrase_share(assessment, idle->total_ns).text,
			    idle->cause_ns[cause] * 2 > idle->total_ns ? "mostly" : "in large part",
			    idle_cause_phrases[cause],
			    cause == IDLE_NO_REQUEST ? ", which is no fault" :
						       or_timeout(assessment, cause));
}

/* A sync leaves the GPU idle only because the host has something else to do after it. */
static struct phrase after_the_syncs(const struct assessment *assessment)
{
	const struct idle_rows *idle = &assessment->idle;
	enum idle_cause cause = verdict_idle_cause(assessment);
	struct phrase phrase = { "" };

	if (assessment->verdict == BOUND_SYNCS && cause != IDLE_UNKNOWN &&
	    idle->cause_ns[cause] * 2 > idle->total_ns)
		snprintf(phrase.text, sizeof(phrase.text),
			 " While it idles, the host is mostly %s%s.", idle_cause_phrases[cause],
			 or_timeout(assessment, cause));
	return phrase;
}

static bool gets_named(const struct work_share *shares, size_t index, uint64_t all_ns)
{
	return index < GPU_WORK_NAMED && shares[index].ns > index * all_ns / SECOND_SHARE;
}

static void append_shares(char **text, const char *opening, const struct catalog *catalog,
			  const struct work_share *shares, uint64_t all_ns)
{
	for (size_t i = 0; gets_named(shares, i, all_ns); i++) {
		alloc_append(text, "%s", i ? " and " : opening);
		alloc_append_new(text, shares[i].label ? alloc_string(shares[i].label) :
							 phrase_place(catalog, shares[i].site));
		alloc_append(text, " (%s)", units_percent(shares[i].ns, all_ns).text);
	}
}

/* A space and a sentence on the largest kernels and lines; or "". */
static char *largest_work(const struct catalog *catalog, const struct gpu_work *work)
{
	const char *opening = " Its largest kernels: ";
	char *text = alloc_string("");

	for (size_t i = 0; gets_named(work->kernels, i, work->all_ns); i++)
		opening = work->kernels[i].is_no_kernel ? " Its largest operations: " : opening;
	append_shares(&text, opening, catalog, work->kernels, work->all_ns);
	append_shares(&text, ". The lines that launch the most: ", catalog, work->lines,
		      work->all_ns);
	if (*text)
		alloc_append(&text, ".");
	return text;
}

char *phrase_verdict(const struct catalog *catalog, const struct assessment *assessment)
{
	char *reason, *work, *text;

	if (phrase_leads_with_idle_cause(assessment))
		return why_idle(assessment);
	reason = why(catalog, assessment);
	work = assessment->verdict == BOUND_GPU ? largest_work(catalog, &assessment->gpu_work) :
						  NULL;
	text = alloc_printf("%s: %s%s%s.%s", bounds[assessment->verdict], reason,
			    idle_in_all(assessment).text, runner_up(assessment).text,
			    work ?: after_the_syncs(assessment).text);

	text[0] = (char)toupper(text[0]);
	free(reason);
	free(work);
	return text;
}
