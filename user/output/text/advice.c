// SPDX-License-Identifier: BSD-2-Clause
#include "output/text/advice.h"

#include "output/failure.h"
#include "output/phrases.h"
#include "output/text_site.h"
#include "output/wording.h"

#define INDENT 5
#define TITLE_GAP 3

void text_print_sentences(struct page *page, enum ink ink, struct sentences *sentences, size_t most)
{
	size_t count = sentences->list.count;

	for (size_t i = 0; i < MIN(count, most); i++)
		page_paragraph(page, ink, 0, "%s", sentences->list.items[i]);
	if (count > most)
		page_paragraph(page, ink, 0, "--full shows %zu more %s%s.", count - most,
			       ink == INK_WARNING ? "warning" : "remark", plural(count - most));
	sentences_free(sentences);
}

void text_print_failure(struct page *page, const struct summary *summary)
{
	char *failure = summary->processes.count ? warning_of_failure(summary->catalog) : NULL;

	if (failure) {
		page_paragraph(page, INK_WARNING, 0, "%s", failure);
		page_end_line(page);
	}
	free(failure);
}

static void print_title(struct page *page, const struct output_context *context,
			const struct rank_group *group)
{
	char *name = overview_name(context->catalog, group);
	char *period = overview_period(context, overview_shown(context->advice, group));

	page_add(page, INK_BOLD, "%s", name);
	if (period && page->column + TITLE_GAP + text_width(period) <= page->width) {
		page_add(page, INK_PLAIN, "%*s%s", TITLE_GAP, "", period);
		page_end_line(page);
	} else {
		page_end_line(page);
		page_paragraph(page, INK_PLAIN, 0, "%s", period ?: "");
	}
	free(name);
	free(period);
}

void text_advice_print_verdict(struct page *page, const struct output_context *context,
			       const struct rank_group *group, bool ran_together,
			       unsigned int remarks)
{
	struct sentences sentences = { 0 };

	print_title(page, context, group);
	overview_verdicts(&sentences, context, group, ran_together);
	array_each(sentence, &sentences.list)
		page_paragraph(page, sentence == sentences.list.items ? INK_BOLD : INK_PLAIN, 0,
			       "%s", *sentence);
	sentences_free(&sentences);
	overview_remarks(&sentences, context, group);
	text_print_sentences(page, INK_PLAIN, &sentences, remarks);
}

static void print_heading(struct page *page, const struct output_context *context,
			  const struct rank_group *group, const struct finding *finding,
			  size_t number)
{
	const struct catalog *catalog = context->catalog;
	char *title = phrase_title(finding), *gain = overview_gain(context->advice, group, finding);
	bool name_rank = overview_names_rank(group, finding);

	page_add(page, INK_WARNING, "  %zu. ", number);
	page_paragraph(page, INK_WARNING, page->column, "%s: %s%s%s.", title, gain,
		       name_rank ? " on " : "",
		       name_rank ? wording_rank(catalog, finding->of->process->id).text : "");
	free(title);
	free(gain);
}

static void print_details(struct page *page, const struct catalog *catalog,
			  const struct finding *finding, bool explained)
{
	uint32_t site = finding->site;
	char *evidence = explained ? phrase_evidence(catalog, finding) : NULL;

	if (site && finding->kind != FINDING_LAUNCH_BLOCKING) {
		page_pad(page, INDENT);
		text_site_add(page, catalog, site, 0);
		page_end_line(page);
		text_site_print_caller(page, catalog, site, INDENT + 2);
	}
	page_paragraph(page, INK_PLAIN, INDENT, "%s", evidence ?: "");
	free(evidence);
}

static void print_remedy(struct page *page, const struct finding_list *list, size_t index)
{
	const char *remedy = phrase_remedy(list->findings.items[index]);
	size_t first = 0;

	while (phrase_remedy(list->findings.items[first]) != remedy)
		first++;
	if (first == index)
		page_paragraph(page, INK_PLAIN, INDENT, "Fix: %s", remedy);
	else
		page_paragraph(page, INK_PLAIN, INDENT, "Fix: the same as for number %zu.",
			       first + 1);
}

static void print_list(struct page *page, const struct output_context *context,
		       const struct rank_group *group, struct finding_list *list, unsigned int most,
		       unsigned int explained)
{
	size_t count = list->findings.count;

	for (size_t i = 0; i < MIN(count, most); i++) {
		print_heading(page, context, group, list->findings.items[i], i + 1);
		print_details(page, context->catalog, list->findings.items[i], i < explained);
		print_remedy(page, list, i);
	}
	if (count > most)
		page_paragraph(page, INK_FAINT, 2, "and %zu more, which %s shows", count - most,
			       context->full ? "a higher --top" : "--full");
	array_free(&list->findings);
}

void text_advice_print_findings(struct page *page, const struct output_context *context,
				const struct rank_group *group, unsigned int most,
				unsigned int explained)
{
	struct finding_list list = overview_findings(context->advice, group);
	const char *none = overview_no_findings(context->advice, group);

	if (list.findings.count) {
		page_end_line(page);
		page_paragraph(page, INK_BOLD, 0, "What to fix");
	} else if (none) {
		page_end_line(page);
		page_paragraph(page, INK_BOLD, 0, "%s", none);
	}
	print_list(page, context, group, &list, most, explained);
}

/* A loop beside the main one of some member, which has findings. */
struct lesser_loop {
	const struct assessment *whole;
	const struct phase *phase;
};

struct lesser_loops {
	ARRAY(struct lesser_loop) list;
};

static void add_lesser_loops(struct lesser_loops *loops, const struct assessment *whole)
{
	array_each(phase, &whole->phases.phases) {
		bool known = false;

		if (phase == whole->phases.main || !phase->assessment->findings.count)
			continue;
		array_each(loop, &loops->list)
			known |= !strcmp(loop->phase->name, phase->name);
		if (!known)
			array_push(&loops->list, (struct lesser_loop){ whole, phase });
	}
}

/* In the whole run. */
static uint64_t largest_gain_ns(const struct assessment *assessment)
{
	uint64_t ns = 0;

	array_each(finding, &assessment->findings)
		ns = MAX(ns, finding->gain.ns);
	return ns;
}

static void print_lesser_loop(struct page *page, const struct output_context *context,
			      const struct rank_group *group, const struct lesser_loop *loop,
			      unsigned int most)
{
	const struct phase *phase = loop->phase;
	struct finding_list list = { 0 };

	array_each(finding, &phase->assessment->findings)
		array_push(&list.findings, finding);
	page_end_line(page);
	page_paragraph(
		page, INK_BOLD, 0,
		"What to fix in the phase \"%s\", which is %s of the run (savings are of its own steps)",
		phase->name, units_percent(phase->duration_ns, loop->whole->run_ns).text);
	/* Only the evidence needs the sums, and the screen is tried out many times. */
	if (context->full)
		assessment_add_up_topics(phase->assessment);
	print_list(page, context, group, &list, most, context->full ? most : 0);
	if (context->full)
		assessment_add_up_topics(loop->whole);
}

void text_advice_print_lesser_findings(struct page *page, const struct output_context *context,
				       const struct rank_group *group, unsigned int most,
				       unsigned int most_of_weighty)
{
	const struct advice *advice = context->advice;
	struct lesser_loops loops = { 0 };
	char *left_out = NULL;
	size_t count = 0;

	add_lesser_loops(&loops, advice_of(advice, overview_shown(advice, group)->id));
	array_each(member, &group->members)
		add_lesser_loops(&loops, advice_of(advice, (*member)->id));
	array_each(loop, &loops.list) {
		const struct assessment *own = loop->phase->assessment;
		bool is_weighty = largest_gain_ns(own) > largest_gain_ns(loop->whole);
		unsigned int shown = MAX(most, is_weighty ? most_of_weighty : 0);

		if (shown) {
			print_lesser_loop(page, context, group, loop, shown);
			continue;
		}
		alloc_append(&left_out, "%s\"%s\"", count ? " and " : "", loop->phase->name);
		count += own->findings.count;
	}
	if (count)
		page_paragraph(page, INK_FAINT, 2, "--full shows %zu thing%s to fix in %s.", count,
			       plural(count), left_out);
	free(left_out);
	array_free(&loops.list);
}
