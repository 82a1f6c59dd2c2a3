// SPDX-License-Identifier: BSD-2-Clause
#include "output/text/screen.h"

#include "advice/delays.h"
#include "output/neighbours.h"
#include "output/open_waits.h"
#include "output/phrases.h"
#include "output/text/advice.h"
#include "output/text/cost.h"
#include "output/text/phases.h"
#include "output/text/ranks.h"
#include "output/text/step.h"
#include "output/text/table.h"
#include "output/wording.h"

#define SCREEN_LINES 40
/* A program with less than a tenth of the heaviest one's time gets only a line. */
#define MINOR_PROGRAM_SHARE 10
/* Waiting outside the steps is mentioned from a twentieth of the trace. */
#define NOTABLE_SHARE 20
/* Waiting of under a hundredth of the time is not broken down. */
#define SLIGHT_WAITING_SHARE 100

enum limit {
	MORE_PROGRAMS, /* that are shown whole, after the first */
	OTHER_PROGRAMS,
	REMARKS, /* on members that differ */
	IDLE_ROWS,
	SLOW_STEPS,
	PHASE_ROWS,
	RANK_ROWS,
	FINDINGS,
	EXPLAINED_FINDINGS,
	LESSER_FINDINGS,  /* of each other loop */
	WEIGHTY_FINDINGS, /* of such a loop that has more to gain than the main one */
	WAITS,
	ABSORBED_ROWS,
	HANGS,
	HANG_LINES,
	WARNINGS,
	LIMIT_COUNT,
};

/* Every limit starts at 0. Each of these in turn is raised, and stays so if the report still fits.
 */
static const struct {
	enum limit limit;
	unsigned int most;
} wishes[] = {
	/* clang-format off */
	{ HANGS, 2 }, { WARNINGS, 2 }, { HANGS, 5 }, { WARNINGS, 5 }, { WARNINGS, 10 },
	{ HANGS, SCREEN_LINES }, { WARNINGS, SCREEN_LINES }, { HANG_LINES, 3 },
	{ FINDINGS, 1 }, { WEIGHTY_FINDINGS, 1 },
	{ IDLE_ROWS, 2 }, { WAITS, 1 }, { ABSORBED_ROWS, 1 }, { REMARKS, 1 },
	{ PHASE_ROWS, 2 }, { PHASE_ROWS, 3 }, { OTHER_PROGRAMS, 2 }, { HANG_LINES, 6 },
	{ RANK_ROWS, 2 }, { IDLE_ROWS, 3 }, { FINDINGS, 2 }, { EXPLAINED_FINDINGS, 1 },
	{ LESSER_FINDINGS, 1 },
	{ SLOW_STEPS, 1 }, { FINDINGS, 3 }, { REMARKS, 2 }, { PHASE_ROWS, 5 }, { ABSORBED_ROWS, 2 },
	{ WAITS, 2 }, { SLOW_STEPS, 2 }, { RANK_ROWS, 4 }, { OTHER_PROGRAMS, 6 }, { HANG_LINES, 12 },
	{ MORE_PROGRAMS, 1 }, { EXPLAINED_FINDINGS, 2 }, { IDLE_ROWS, 5 }, { REMARKS, 4 },
	{ ABSORBED_ROWS, 3 }, { SLOW_STEPS, 4 }, { WAITS, 3 }, { MORE_PROGRAMS, 2 },
	{ EXPLAINED_FINDINGS, 5 }, { FINDINGS, 5 }, { WAITS, 5 }, { ABSORBED_ROWS, 4 },
	{ OTHER_PROGRAMS, 12 }, { LESSER_FINDINGS, 2 },
	/* clang-format on */
};

struct process_waits {
	uint32_t process;
	struct map origins;
};

struct screen {
	struct page *page;
	const struct output_context *context;
	const struct steady_waits *waits;
	struct map added_up; /* process_waits, since the screen is tried out many times */
	struct programs programs;
	unsigned int limits[LIMIT_COUNT];
};

static void print_warnings(struct screen *screen)
{
	struct sentences warnings = { 0 };

	programs_warn(&warnings, &screen->programs, screen->context->summary);
	text_print_sentences(screen->page, INK_WARNING, &warnings, screen->limits[WARNINGS]);
}

static uint64_t blocked_in(const struct map *origins)
{
	const struct origin_total *origin;
	uint64_t blocked_ns = 0;

	map_each(origin, origins)
		blocked_ns += origin->blocked_ns;
	return blocked_ns;
}

static unsigned int absorbed_rows(const struct screen *screen, uint64_t blocked_ns,
				  uint64_t whole_ns)
{
	return blocked_ns >= whole_ns / SLIGHT_WAITING_SHARE ? screen->limits[ABSORBED_ROWS] : 0;
}

/* A wait that hangs, or the one sync of a loop that never waits, may be the reader's question. */
static void print_waits_outside(struct screen *screen, const struct process_total *process,
				const struct map *in_steps, uint64_t outside_ns)
{
	const struct catalog *catalog = screen->context->catalog;
	const struct origin_total **sorted =
		summary_sorted(&process->origins, origin_total_compare);
	struct wait_origin largest = { 0 };
	uint64_t largest_ns = 0;
	char *place;

	for (size_t i = 0; i < map_count(&process->origins); i++) {
		const struct origin_total *inside = map_find(in_steps, &sorted[i]->key);
		uint64_t ns = time_since(sorted[i]->blocked_ns, inside ? inside->blocked_ns : 0);

		if (!sorted[i]->key.tid && ns > largest_ns) {
			largest = sorted[i]->key;
			largest_ns = ns;
		}
	}
	place = largest.stack ? phrase_place(catalog, largest.stack) : NULL;
	page_paragraph(screen->page, INK_FAINT, 2,
		       "Outside these steps it waited %s in all, the most in %s%s%s (%s).",
		       units_duration(outside_ns).text, catalog_text(catalog, largest.api),
		       place ? " at " : "", place ?: "", units_duration(largest_ns).text);
	free(place);
	free(sorted);
}

static const struct map *waits_of_steps(struct screen *screen, const struct process_total *process,
					const struct steady *steady)
{
	struct process_waits *waits =
		map_obtain(&screen->added_up, &process->id, struct process_waits);

	if (!map_count(&waits->origins))
		waits->origins = steady_waits_add_up(screen->waits, process, steady);
	return &waits->origins;
}

static void print_waits_of_steps(struct screen *screen, const struct process_total *process,
				 const char *host)
{
	const struct steady *steady = &advice_of(screen->context->advice, process->id)->steady;
	const struct map *origins = waits_of_steps(screen, process, steady);
	uint64_t blocked_ns = blocked_in(origins);
	uint64_t outside_ns = time_since(rank_blocked_ns(process, NULL), blocked_ns);

	if (blocked_ns)
		page_paragraph(screen->page, INK_BOLD, 0, "%s waited for the GPU %s a step", host,
			       units_duration(blocked_ns / steady->steps).text);
	else if (advice_sleeps_for_gpu(advice_of(screen->context->advice, process->id)))
		page_paragraph(screen->page, INK_BOLD, 0,
			       "%s waited for the GPU only by sleeping between polls.", host);
	else
		page_paragraph(screen->page, INK_BOLD, 0,
			       "%s never waited for the GPU within a step.", host);
	text_table_print_short(screen->page, screen->context, origins, true, steady->steps,
			       screen->limits[WAITS],
			       absorbed_rows(screen, blocked_ns, steady_ns(steady)));
	if (outside_ns > process->duration_ns / NOTABLE_SHARE)
		print_waits_outside(screen, process, origins, outside_ns);
}

static void print_waits_of_trace(struct screen *screen, const struct process_total *process,
				 const char *host)
{
	uint64_t blocked_ns = rank_blocked_ns(process, NULL);
	uint64_t non_feeding_ns = process->blocked_ns - blocked_ns;

	if (blocked_ns)
		page_paragraph(screen->page, INK_BOLD, 0, "%s waited for the GPU %s in the %s",
			       host, units_duration(blocked_ns).text,
			       output_extent(screen->context));
	else if (non_feeding_ns)
		page_paragraph(screen->page, INK_BOLD, 0,
			       "Only threads that launch no work waited for the GPU, %s in the %s",
			       units_duration(non_feeding_ns).text, output_extent(screen->context));
	else if (process->calls)
		page_paragraph(screen->page, INK_BOLD, 0, "%s never waited for the GPU.", host);
	else
		page_paragraph(screen->page, INK_BOLD, 0, "%s began no CUDA call during the %s.",
			       host,
			       selection_cuts_time(&screen->context->view->selection) ?
				       output_extent(screen->context) :
				       "trace");
	text_table_print_short(
		screen->page, screen->context, &process->origins, blocked_ns, 1,
		screen->limits[WAITS],
		absorbed_rows(screen, blocked_ns ?: non_feeding_ns, process->gpu_ns));
	if (blocked_ns && non_feeding_ns > blocked_ns / NOTABLE_SHARE)
		page_paragraph(screen->page, INK_FAINT, 2,
			       "Threads that launch no work waited %s more, which --full shows.",
			       units_duration(non_feeding_ns).text);
}

static void print_waits(struct screen *screen, const struct rank_group *group,
			const struct process_total *process)
{
	const struct assessment *assessment = advice_of(screen->context->advice, process->id);
	struct unit_text name = wording_rank(screen->context->catalog, process->id);
	char *host = group->members.count > 1 ? alloc_printf("The host of %s", name.text) :
						alloc_string("The host");

	page_end_line(screen->page);
	if (assessment->steady.steps && assessment->verdict < BOUND_TIMES_MISSING)
		print_waits_of_steps(screen, process, host);
	else
		print_waits_of_trace(screen, process, host);
	neighbours_print(screen->page, screen->context->catalog, process, group->members.count > 1,
			 screen->limits[ABSORBED_ROWS]);
	free(host);
}

static void print_program(struct screen *screen, const struct program *program)
{
	const struct output_context *context = screen->context;
	const struct rank_group *group = &program->group;
	const unsigned int *limits = screen->limits;
	struct page *page = screen->page;

	text_advice_print_verdict(page, context, group, program->ran_together, limits[REMARKS]);
	if (program == screen->programs.list.items)
		print_warnings(screen);
	if (limits[IDLE_ROWS])
		text_step_print(page, context, group, limits[IDLE_ROWS]);
	text_phases_print(page, context, group, limits[SLOW_STEPS], limits[PHASE_ROWS]);
	text_ranks_print(page, context->advice, group, limits[RANK_ROWS]);
	text_advice_print_findings(page, context, group, limits[FINDINGS],
				   limits[EXPLAINED_FINDINGS]);
	text_advice_print_lesser_findings(page, context, group, limits[LESSER_FINDINGS],
					  limits[WEIGHTY_FINDINGS]);
	if (limits[WAITS])
		print_waits(screen, group, overview_typical(context->advice, group));
}

static void print_other_program(struct screen *screen, const struct rank_group *group)
{
	const struct output_context *context = screen->context;
	const struct process_total *shown = overview_shown(context->advice, group);
	char *name = overview_name(context->catalog, group);
	char *facts = alloc_printf(
		": %s; waited for the GPU %s",
		phrase_bound(advice_of(context->advice, shown->id)->verdict),
		units_duration(rank_group_spread(group, rank_blocked_ns, NULL).most).text);

	page_pad(screen->page, 2);
	page_add_cut(screen->page, INK_PLAIN, MIN(text_width(facts), screen->page->width / 2),
		     name);
	page_add(screen->page, INK_PLAIN, "%s", facts);
	page_end_line(screen->page);
	free(name);
	free(facts);
}

static void print_other_programs(struct screen *screen, size_t first)
{
	size_t count = screen->programs.list.count - first;
	size_t listed = MIN(count, screen->limits[OTHER_PROGRAMS]);

	if (!count)
		return;
	page_end_line(screen->page);
	page_paragraph(screen->page, INK_BOLD, 0, "%zu other program%s used CUDA", count,
		       plural(count));
	for (size_t i = 0; i < listed; i++)
		print_other_program(screen, &screen->programs.list.items[first + i].group);
	if (listed && listed < count)
		page_paragraph(screen->page, INK_FAINT, 2, "and %zu more", count - listed);
}

static void print_footer(struct screen *screen)
{
	const struct output_context *context = screen->context;
	char *trace = warnings_describe_trace(context->summary, &screen->programs.everyone);
	char *cost = text_cost_describe(context);
	const char *lines = warning_of_lines(context->catalog);
	const char *graphs = warning_of_graphs(context->summary);

	page_end_line(screen->page);
	if (graphs)
		page_paragraph(screen->page, INK_FAINT, 0, "%s", graphs);
	page_paragraph(screen->page, INK_FAINT, 0, "Traced for %s. %s%s%s%s%s", trace, lines ?: "",
		       lines ? " " : "", cost ?: "", cost ? " " : "",
		       screen->programs.everyone.members.count > 1 ?
			       "--full shows more, and `report --pid PID` shows one process." :
			       "--full shows more.");
	free(trace);
	free(cost);
}

static void print_all(struct screen *screen)
{
	const struct output_context *context = screen->context;
	const struct programs *programs = &screen->programs;
	size_t shown = 0;

	text_print_failure(screen->page, context->summary);
	open_waits_print_grouped(screen->page, context->catalog, context->view,
				 screen->limits[HANGS], screen->limits[HANG_LINES]);
	if (!programs->list.count) {
		print_warnings(screen);
		return;
	}
	array_each(program, &programs->list) {
		if (shown > screen->limits[MORE_PROGRAMS] ||
		    program->weight_ns < programs->list.items[0].weight_ns / MINOR_PROGRAM_SHARE)
			break;
		if (shown++)
			page_end_line(screen->page);
		print_program(screen, program);
	}
	print_other_programs(screen, shown);
	print_footer(screen);
}

void text_screen_print(struct page *page, const struct output_context *context,
		       const struct steady_waits *waits)
{
	struct screen screen = { page, context, waits };
	struct process_waits *added_up;

	programs_find(&screen.programs, context->summary);
	for (size_t i = 0; i < LENGTH_OF(wishes); i++) {
		unsigned int *limit = &screen.limits[wishes[i].limit], before = *limit;

		*limit = wishes[i].most;
		print_all(&screen);
		if (page_lines(page) > SCREEN_LINES)
			*limit = before;
		page->text.count = 0;
	}
	print_all(&screen);
	map_each(added_up, &screen.added_up)
		origin_totals_free(&added_up->origins);
	map_free(&screen.added_up);
	programs_free(&screen.programs);
}
