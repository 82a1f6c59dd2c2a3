// SPDX-License-Identifier: BSD-2-Clause
#include "output/phrases.h"

#include <stdio.h>

#include "advice/gain.h"
#include "advice/verdict.h"
#include "base/units.h"
#include "output/wording.h"

#define FULL_QUEUE_PERCENT 10
#define ALSO_PERCENT 15

struct phrase {
	char text[96];
};

static const char *const bounds[BOUND_COUNT] = {
	[BOUND_GPU] = "held up by the GPU",
	[BOUND_LAUNCHING] = "held up by launching",
	[BOUND_SYNCS] = "held up by syncs",
	[BOUND_COPIES] = "held up by copies",
	[BOUND_COMMUNICATION] = "held up by communication",
	[BOUND_HOST] = "held up by host work",
	[BOUND_NEIGHBOUR] = "held up by a neighbour",
	[BOUND_UNEXPLAINED] = "held up by something that left no record",
	[BOUND_TIMES_MISSING] = "no verdict",
	[BOUND_NO_DEVICE_TIMES] = "no verdict",
	[BOUND_TOO_LITTLE_WORK] = "no verdict",
	[BOUND_SAMPLED] = "no verdict",
	[BOUND_CUT_SHORT] = "no verdict",
};

static const struct {
	const char *title, *remedy;
} kinds[FINDING_KIND_COUNT] = {
	[FINDING_SCALAR_READBACK] = {
		"A scalar is read back",
		"Keep the value on the GPU and read it every so many steps, or after the loop (PyTorch: total += loss.detach(); torch.where for an if).",
	},
	[FINDING_PAGEABLE_COPY] = {
		"A pageable copy blocks the host",
		"Copy asynchronously with pinned memory (PyTorch: pin_memory=True and non_blocking=True), on a stream of its own to overlap with kernels.",
	},
	[FINDING_BLOCKING_COPY] = {
		"The host waits for a copy",
		"Copy asynchronously with pinned memory (PyTorch: non_blocking=True), and wait on an event only where the data is needed.",
	},
	[FINDING_DEVICE_SYNC] = {
		"A device-wide sync drains the GPU",
		"Remove it, or wait only for the stream or event whose result is needed. For timing, record events.",
	},
	[FINDING_SYNC] = {
		"A sync drains the GPU",
		"Remove it, or queue the next step before waiting for this one. To order streams, use cudaStreamWaitEvent.",
	},
	[FINDING_ALLOCATION] = {
		"Memory is allocated or freed",
		"Allocate once and reuse it, or use cudaMallocAsync (PyTorch: drop empty_cache(); if memory is short, try expandable_segments).",
	},
	[FINDING_LEGACY_STREAM] = {
		"The legacy stream makes other streams take turns",
		"If the work is independent, give this call a stream of its own, or create the others with cudaStreamNonBlocking.",
	},
	[FINDING_POLLING] = {
		"The host polls for the GPU",
		"Queue the next work before polling. To free the core, wait on an event made with cudaEventBlockingSync.",
	},
	[FINDING_FULL_QUEUE] = {
		"A full queue holds the host, and the GPU starves later",
		"Launch fewer, larger kernels or a CUDA graph, or move the host's other work to a thread of its own.",
	},
	[FINDING_TINY_KERNELS] = {
		"Tiny kernels leave the GPU waiting for launches",
		"Capture them in a CUDA graph, fuse them (PyTorch: torch.compile with mode=\"reduce-overhead\"), or use larger batches.",
	},
	[FINDING_LAUNCH_BLOCKING] = {
		"Launches wait for their own kernels",
		"Unset CUDA_LAUNCH_BLOCKING. If it is not set, look for a debugger or a sanitizer.",
	},
};

const char *phrase_bound(enum bound bound)
{
	return bounds[bound];
}

static struct unit_text share(const struct assessment *assessment, uint64_t ns)
{
	uint64_t whole_ns = steady_ns(&assessment->steady);

	return units_percent(MIN(ns, whole_ns), whole_ns);
}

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

static const char *roughly(const struct assessment *assessment, enum bound cause)
{
	return cause == BOUND_SYNCS && assessment->from_waits.basis == GAIN_ESTIMATE ? "roughly " :
										       "";
}

static char *why_gpu(const struct assessment *assessment)
{
	return alloc_printf(
		"it computes %s of the time%s",
		share(assessment, assessment->bound_ns[BOUND_GPU]).text,
		is_share(assessment, assessment->queue_full_ns, FULL_QUEUE_PERCENT) ?
			", and the host is so far ahead that its launches wait on a full queue" :
			"");
}

/* Appends a site to a new string, which it frees. */
static char *with_site(char *text, const char *joint, const struct catalog *catalog, uint32_t site)
{
	char *name, *whole;

	if (!site)
		return text;
	name = wording_site(catalog, site);
	whole = alloc_printf("%s%s%s", text, joint, name);
	free(name);
	free(text);
	return whole;
}

static const char *whither(enum copy_direction direction)
{
	return direction == COPY_TO_HOST   ? " to the host" :
	       direction == COPY_TO_DEVICE ? " to the GPU" :
					     "";
}

static char *why_neighbour(const struct assessment *assessment)
{
	const uint64_t *waits = assessment->waits.amounts;
	uint64_t shared_ns = waits[WAIT_BESIDE_NEIGHBOUR] + waits[WAIT_BEHIND_NEIGHBOUR];

	return alloc_printf("for %s of the time it waits for a GPU that another process uses too",
			    share(assessment, shared_ns).text);
}

static char *why(const struct catalog *catalog, const struct assessment *assessment)
{
	enum bound verdict = assessment->verdict;
	struct unit_text part =
		share(assessment, verdict < BOUND_CAUSES ? assessment->bound_ns[verdict] : 0);

	switch (verdict) {
	case BOUND_GPU:
		return why_gpu(assessment);
	case BOUND_LAUNCHING:
		return alloc_printf(
			"the GPU is idle %s of the time in short gaps between its operations",
			part.text);
	case BOUND_SYNCS:
		return alloc_printf("they leave the GPU idle %s%s of the time",
				    roughly(assessment, verdict), part.text);
	case BOUND_COPIES:
		return with_site(
			alloc_printf("transfers%s keep the GPU from computing %s of the time",
				     assessment->copier.direction == COPY_TO_DEVICE ?
					     " from the host" :
					     whither(assessment->copier.direction),
				     part.text),
			", most of all at ", catalog, assessment->copier.site);
	case BOUND_COMMUNICATION:
		return alloc_printf(
			"for %s of the time the GPU runs only NCCL kernels, which may include waiting for slower ranks",
			part.text);
	case BOUND_HOST:
		return with_site(
			alloc_printf("the GPU has nothing to do %s of the time", part.text),
			", most of all until the host reaches ", catalog, assessment->starved.site);
	case BOUND_NEIGHBOUR:
		return why_neighbour(assessment);
	case BOUND_UNEXPLAINED:
		return alloc_printf(
			"%s of the time is unexplained, with work launched or awaited and none seen to run",
			part.text);
	case BOUND_TIMES_MISSING:
		return alloc_printf("device times are missing for %s of the time", part.text);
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
		"a neighbour",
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
			 share(assessment, assessment->bound_ns[next]).text, nouns[next]);
	return phrase;
}

char *phrase_verdict(const struct catalog *catalog, const struct assessment *assessment)
{
	char *reason = why(catalog, assessment);
	char *text = alloc_printf("%s: %s%s.", bounds[assessment->verdict], reason,
				  runner_up(assessment).text);

	text[0] += 'A' - 'a';
	free(reason);
	return text;
}

static bool is_small_upload(const struct finding *finding)
{
	return finding->kind == FINDING_PAGEABLE_COPY && finding->copies.amounts[COPY_BYTES] &&
	       finding->topic->key.direction == COPY_TO_DEVICE &&
	       verdict_copies_are_small(&finding->copies);
}

/* That the GPU ran dry is said only where it was seen to, for longer than launches take. */
static const char *title_of(const struct finding *finding)
{
	bool drains = is_share(finding->of, finding->tally.amounts[WAIT_IDLE_AFTER], 1);

	if (finding->kind == FINDING_SYNC && !drains)
		return "A sync holds the host";
	if (finding->kind == FINDING_DEVICE_SYNC && !drains)
		return "A device-wide sync holds the host";
	return kinds[finding->kind].title;
}

char *phrase_title(const struct finding *finding)
{
	uint64_t steps = finding->of->steady.steps;
	const char *when =
		finding->tally.count * 10 >= steps * 9 ? " in every step" : " in the loop";

	return alloc_printf("%s%s", title_of(finding),
			    steps && finding->kind <= FINDING_ALLOCATION ? when : "");
}

const char *phrase_remedy(const struct finding *finding)
{
	if (is_small_upload(finding))
		return "Make such small values on the GPU, or copy them once before the loop; else use pinned memory (PyTorch: pin_memory() and non_blocking=True).";
	if (finding->kind == FINDING_PAGEABLE_COPY && finding->topic->key.direction == COPY_TO_HOST)
		return "Copy asynchronously into pinned memory, and queue the next step before using this one's result (PyTorch: non_blocking=True, then wait on an event).";
	return kinds[finding->kind].remedy;
}

char *phrase_gain(const struct finding *finding)
{
	static const char *const bases[GAIN_BASIS_COUNT] = {
		[GAIN_PREDICTED] = "saves about",
		[GAIN_ESTIMATE] = "saves an estimated",
		[GAIN_TOGETHER] = "saves little alone; if the other waits go too, about",
		[GAIN_TOGETHER_ESTIMATE] =
			"saves little alone; if the other waits go too, an estimated",
	};
	const struct gain *gain = &finding->gain;

	if (!is_share(finding->of, gain->ns, 1))
		return alloc_string("saves under 1% of the time");
	return alloc_printf("%s %s (%s)", bases[gain->basis], time_of(finding->of, gain->ns).text,
			    share(finding->of, gain->ns).text);
}

static void describe_copies(FILE *out, const struct finding *finding)
{
	static const char *const units[] = { "bytes", "kB", "MB", "GB" };
	const struct tally *copies = &finding->copies;
	double size =
		copies->count ? (double)copies->amounts[COPY_BYTES] / (double)copies->count : 0;
	size_t unit = 0;

	if (size < 1)
		return;
	for (; size >= 999.5 && unit + 1 < LENGTH_OF(units); unit++)
		size /= 1000;
	fprintf(out, " copies %.3g %s%s", size, units[unit],
		whither(finding->topic->key.direction));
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
	if (amounts[WAIT_IDLE_AFTER])
		fprintf(out, "; the GPU then idles %s", time_of(of, amounts[WAIT_IDLE_AFTER]).text);
	fputc('.', out);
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
	else if (finding->topic->key.kind == TOPIC_MEMORY)
		fprintf(out, "%s and its like come %s, and take the host %s.", calls, often.text,
			time.text);
	else
		describe_wait(out, calls, finding);
}

char *phrase_evidence(const struct catalog *catalog, const struct finding *finding)
{
	char *calls =
		     catalog_calls(catalog, finding->topic->key.copy_api, finding->topic->key.name),
	     *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return calls;
	describe(out, calls, finding);
	fclose(out);
	free(calls);
	return text;
}
