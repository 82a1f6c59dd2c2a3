// SPDX-License-Identifier: BSD-2-Clause
#include "output/warnings.h"

#include "analysis/span_set.h"
#include "base/units.h"
#include "model/loss.h"
#include "output/failure.h"
#include "output/wording.h"

/* A fiftieth of the run would move its percentages. */
#define NOTABLE_SHARE 50
/* A trace outlasts its last process by a tick or two in any case. */
#define EARLY_END_SHARE 10

static const char *const time_sources[SOURCE_COUNT] = {
	[SOURCE_LIVE] = "device times from CUPTI",
	[SOURCE_KINETO] = "device times from the PyTorch profiler",
	[SOURCE_NSIGHT] = "device times from Nsight Systems",
};

void sentences_add(struct sentences *sentences, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	array_push(&sentences->list, alloc_vprintf(format, args));
	va_end(args);
}

void sentences_free(struct sentences *sentences)
{
	array_each(sentence, &sentences->list)
		free(*sentence);
	array_free(&sentences->list);
}

void warnings_of_losses(struct sentences *into, const struct summary *summary, bool of_whole)
{
	char *ends = warning_of_doubtful_ends(summary->catalog);

	if (ends)
		array_push(&into->list, ends);
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		const struct loss_info *info = &loss_infos[cause];

		if (summary->lost[cause])
			sentences_add(into, "Lost%s: %s: %lu%s%s.",
				      of_whole ? " in the whole trace" : "", info->description,
				      summary->lost[cause], info->remedy ? "; " : "",
				      info->remedy ?: "");
	}
}

void warnings_of_caveats(struct sentences *into, const struct catalog *catalog,
			 const struct rank_group *group)
{
	struct caveat_count {
		uint32_t caveat;
		size_t members;
	} * count;
	struct map counts = { 0 };
	bool agent_is_explained = false;

	array_each(member, &group->members)
		map_obtain(&counts, &catalog_process(catalog, (*member)->id)->caveat,
			   struct caveat_count)
			->members++;
	array_each(member, &group->members) {
		struct unit_text name = wording_rank(catalog, (*member)->id);
		size_t told = into->list.count;
		const char *text;

		count = map_find(&counts, &catalog_process(catalog, (*member)->id)->caveat);
		text = catalog_text(catalog, count->caveat);
		if (count->caveat && count->members == group->members.count)
			sentences_add(into, "%s", text);
		else if (count->caveat && count->members == 1)
			sentences_add(into, "For %s: %s", name.text, text);
		else if (count->caveat && count->members)
			sentences_add(into, "For %s and %zu more: %s", name.text,
				      count->members - 1, text);
		/* Recordings hold the caveats, so the term is explained here. */
		if (into->list.count > told && !agent_is_explained &&
		    strcasestr(text, "the agent")) {
			alloc_append(
				array_last(&into->list),
				" The agent is the library that gputrace-bpf loads into the program.");
			agent_is_explained = true;
		}
		count->members = 0;
	}
	map_free(&counts);
}

static void warn_of_late_start(struct sentences *into, const struct catalog *catalog,
			       const struct process_total *process)
{
	const struct process *definition = catalog_process(catalog, process->id);
	uint64_t silent_ns = time_since(process->first_call_ns, process->start_ns);
	const struct gpu_total *gpu;
	bool seems_idle = false;

	if (catalog->trace.source != SOURCE_LIVE || !(definition->flags & PROCESS_JOINED_LATE) ||
	    process->start_ns != definition->start_ns)
		return;
	if (silent_ns > process->duration_ns / NOTABLE_SHARE)
		sentences_add(
			into,
			"Its first call came after %s; if it was already waiting when tracing began, that wait is not counted.",
			units_duration(silent_ns).text);
	map_each(gpu, &process->gpus)
		seems_idle |= gpu->busy_ns + gpu->unknown_ns < process->duration_ns / 2;
	if (seems_idle)
		sentences_add(
			into,
			"A kernel that was launched before tracing began leaves no record, so the GPU may have been busier; -- COMMAND sees every one.");
}

static uint64_t unrecorded_of(const struct process_total *member, const void *unused)
{
	return member->end_ns - member->start_ns - member->duration_ns;
}

void warnings_of_unseen_time(struct sentences *into, const struct catalog *catalog,
			     const struct rank_group *group)
{
	uint64_t unrecorded_ns = rank_group_spread(group, unrecorded_of, NULL).most;

	if (group->members.count == 1)
		warn_of_late_start(into, catalog, group->members.items[0]);
	if (unrecorded_ns)
		sentences_add(into, "Between the periods that were recorded, %s%s is left out.",
			      group->members.count > 1 ? "up to " : "",
			      units_duration(unrecorded_ns).text);
}

const char *warning_of_lines(const struct catalog *catalog)
{
	bool has_lines = false;

	array_each(site, &catalog->sites)
		has_lines |= site->file != 0;
	if (!has_lines || catalog->trace.source != SOURCE_KINETO)
		return NULL;
	return "The PyTorch profiler gives a line of each function, mostly its first, and not the line of the call.";
}

const char *warning_of_graphs(const struct summary *summary)
{
	array_each(process, &summary->processes) {
		if (*process && (*process)->replays_without_capture)
			return "A CUDA graph's kernels are shown at its replay, as their capture was not seen or did not match. To see it, trace from the start with -- COMMAND.";
	}
	return NULL;
}

uint64_t warnings_lost_by(const struct summary *summary, const struct rank_group *group)
{
	uint64_t lost = summary->lost_by_any;

	array_each(member, &group->members)
		lost += (*member)->lost;
	return lost;
}

static bool is_incomplete(const struct catalog *catalog, const struct rank_group *group)
{
	array_each(member, &group->members) {
		const struct process *process = catalog_process(catalog, (*member)->id);
		const char *caveat = catalog_text(catalog, process->caveat);

		if (process->caveat && (process->flags & PROCESS_DEVICE_TIMES) &&
		    strcmp(caveat, CAVEAT_AGENT_ALONE) != 0 &&
		    strcmp(caveat, CAVEAT_AGENT_ALONE_AS_ROOT) != 0)
			return true;
	}
	return false;
}

/* A process or a file is far more than a record, and a caveat may tell of more than was counted. */
static char *describe_losses(const struct summary *summary, const struct rank_group *group)
{
	uint64_t lost = warnings_lost_by(summary, group);
	uint64_t processes = MIN(lost, loss_count_processes(summary->lost));
	uint64_t files = MIN(lost - processes, summary->lost[LOSS_INPUT_UNREADABLE] +
						       summary->lost[LOSS_INPUT_CUT_SHORT]);

	if (processes)
		return alloc_printf("%lu process%s%s lost", processes, plural_es(processes),
				    lost > processes ? " and more" : "");
	if (summary->lost[LOSS_PROCESS_LATE] && lost == summary->lost[LOSS_PROCESS_LATE])
		return alloc_printf("the start of %lu process%s lost", lost, plural_es(lost));
	if (files)
		return alloc_printf("all or part of %lu file%s%s lost", files, plural(files),
				    lost > files ? " and more" : "");
	if (lost)
		return alloc_printf("%lu record%s lost", lost, plural(lost));
	return alloc_string(is_incomplete(summary->catalog, group) ? "incomplete, as said above" :
								     "nothing lost");
}

static uint64_t duration_of(const struct process_total *member, const void *unused)
{
	return member->duration_ns;
}

/* Times count from the trace's start, and a job may import its libraries for seconds after that. */
static bool began_later(const struct catalog *catalog, const struct process_total *process)
{
	const struct process *definition = catalog_process(catalog, process->id);

	return catalog->trace.source == SOURCE_LIVE && !(definition->flags & PROCESS_JOINED_LATE) &&
	       process->start_ns == definition->start_ns &&
	       time_since(process->start_ns, catalog->trace.start_ns) >
		       process->duration_ns / NOTABLE_SHARE;
}

/* Processes may follow each other, as after an exec. This counts each moment of any once. */
static uint64_t covered_ns(const struct rank_group *group)
{
	struct span_set lives = { 0 };
	uint64_t covered, unrecorded = 0;

	array_each(member, &group->members) {
		span_set_add(&lives, (struct span){ (*member)->start_ns, (*member)->end_ns });
		unrecorded += unrecorded_of(*member, NULL);
	}
	covered = span_set_take(&lives, (struct span){ 0, TIME_NEVER });
	span_set_free(&lives);
	return time_since(covered, unrecorded);
}

static char *describe_length(const struct summary *summary, const struct rank_group *group)
{
	const struct catalog *catalog = summary->catalog;
	const struct process_total *first = group->members.items[0];
	uint64_t length_ns = rank_group_spread(group, duration_of, NULL).most, last_ns = 0;
	uint64_t end_ns = view_clip(summary->view, 0, catalog->end_ns).end_ns;
	uint64_t whole_ns = time_since(end_ns, catalog->trace.start_ns);

	array_each(member, &group->members) {
		first = (*member)->start_ns < first->start_ns ? *member : first;
		last_ns = MAX(last_ns, (*member)->end_ns);
	}
	if (catalog->trace.source == SOURCE_LIVE)
		length_ns = MAX(length_ns, covered_ns(group));
	if (!began_later(catalog, first))
		return alloc_string(units_duration(length_ns).text);
	if (!rank_group_spread(group, unrecorded_of, NULL).most)
		length_ns = last_ns - first->start_ns;
	if (time_since(end_ns, last_ns) > whole_ns / EARLY_END_SHARE)
		return alloc_printf(
			"%s (%s of that from the first CUDA call until the process%s ended)",
			units_duration(whole_ns).text, units_duration(length_ns).text,
			plural_es(group->members.count));
	return alloc_printf("%s (%s of that after the first CUDA call)",
			    units_duration(whole_ns).text, units_duration(length_ns).text);
}

char *warnings_describe_trace(const struct summary *summary, const struct rank_group *group)
{
	const struct catalog *catalog = summary->catalog;
	const struct process *definition = catalog_process(catalog, group->members.items[0]->id);
	char *losses = describe_losses(summary, group);
	char *span = describe_length(summary, group);
	char *text = alloc_printf("%s, %s, %s", span,
				  definition->flags & PROCESS_DEVICE_TIMES ?
					  time_sources[catalog->trace.source] :
					  "no device times",
				  losses);

	free(span);
	free(losses);
	return text;
}
