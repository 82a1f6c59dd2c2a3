// SPDX-License-Identifier: BSD-2-Clause
/* A run's programs, each with its verdict, its plan, its ranks and some of its processes. */
#include "output/failure.h"
#include "output/html/writer.h"
#include "output/open_waits.h"
#include "output/phrases.h"
#include "output/step_rows.h"
#include "output/wording.h"

#define PROGRAMS_MAX 8
/* Of each program: those that the page shows whole, and those that it compares. */
#define DETAILED_MAX 8
#define RANKS_MAX 4096
#define FINDINGS_MAX 16
#define IDLE_ROWS_MAX 6

static void write_finding(struct html_writer *writer, const struct rank_group *group,
			  const struct finding *finding)
{
	const struct catalog *catalog = writer->catalog;

	json_open_object(writer->json, NULL);
	html_new_text(writer, "title", phrase_title(finding));
	html_new_text(writer, "gain", overview_gain(writer->run->context.advice, group, finding));
	html_text(writer, "on",
		  overview_names_rank(group, finding) ?
			  wording_rank(catalog, finding->of->process->id).text :
			  NULL);
	html_site(writer, "site", finding->site);
	html_new_text(writer, "evidence", phrase_evidence(catalog, finding));
	html_text(writer, "remedy", phrase_remedy(finding));
	yajl_gen_map_close(writer->json);
}

static void write_findings(struct html_writer *writer, const struct rank_group *group)
{
	struct finding_list list = overview_findings(writer->run->context.advice, group);

	json_text(writer->json, "no_findings",
		  overview_no_findings(writer->run->context.advice, group));
	json_open_array(writer->json, "findings");
	for (size_t i = 0; i < MIN(list.findings.count, FINDINGS_MAX); i++)
		write_finding(writer, group, list.findings.items[i]);
	yajl_gen_array_close(writer->json);
	array_free(&list.findings);
}

static void write_step_row(struct html_writer *writer, const struct step_row *row)
{
	json_open_object(writer->json, NULL);
	json_text(writer->json, "key", row->key);
	json_text(writer->json, "label", row->label);
	json_number(writer->json, "ns", row->ns);
	json_text(writer->json, "share", row->share.text);
	json_text(writer->json, "others", row->others.text);
	json_bool(writer->json, "is_idle", row->is_idle);
	html_site(writer, "site", row->site);
	html_site(writer, "holder", row->holder);
	json_text(writer->json, "holder_label", row->holder_label);
	yajl_gen_map_close(writer->json);
}

static void write_process(struct html_writer *writer, const struct process_total *process)
{
	const struct output_context *context = &writer->run->context;
	const struct assessment *assessment = advice_of(context->advice, process->id);
	struct step_rows step = step_rows_of(assessment, IDLE_ROWS_MAX, false);
	yajl_gen json = writer->json;

	json_open_object(json, NULL);
	json_number(json, "id", process->id);
	json_text(json, "name", wording_rank(writer->catalog, process->id).text);
	html_new_text(writer, "period", overview_period(context, process));
	html_new_text(writer, "verdict", phrase_verdict(writer->catalog, assessment));
	json_bool(json, "device_times", assessment->device_times);
	json_number(json, "steps", assessment->steady.steps);
	json_number(json, "steady_ns", steady_ns(&assessment->steady));
	json_number(json, "duration_ns", process->duration_ns);
	json_open_array(json, "step_rows");
	array_each(row, &step.rows)
		write_step_row(writer, row);
	yajl_gen_array_close(json);
	html_write_steps(writer, process);
	html_write_lines(writer, process);
	yajl_gen_map_close(json);
	array_free(&step.rows);
}

/* The one that the report shows comes first. */
static void write_processes(struct html_writer *writer, const struct rank_group *group)
{
	const struct advice *advice = writer->run->context.advice;
	const struct process_total *shown = overview_shown(advice, group);
	size_t count = 1;

	json_open_array(writer->json, "processes");
	write_process(writer, shown);
	array_each(member, &group->members) {
		if (*member != shown && count++ < html_limit(writer, DETAILED_MAX))
			write_process(writer, *member);
	}
	yajl_gen_array_close(writer->json);
}

static void write_rank(struct html_writer *writer, const struct process_total *member, bool is_late)
{
	const struct assessment *assessment = advice_of(writer->run->context.advice, member->id);
	const struct idle_rows *idle = &assessment->idle;
	const struct rank_time *time = &assessment->rank_time;
	yajl_gen json = writer->json;

	if (assessment->verdict >= BOUND_TIMES_MISSING)
		return;
	json_open_object(json, NULL);
	json_text(json, "name", wording_rank(writer->catalog, member->id).text);
	json_bool(json, "is_late", is_late);
	json_number(json, "steps", assessment->steady.steps);
	json_open_object(json, "parts");
	json_number(json, "gpu",
		    time_since(steady_ns(&assessment->steady),
			       idle->total_ns + time->waiting_ns + time->transfer_ns));
	json_number(json, "idle", idle->total_ns);
	json_number(json, "waiting", time->waiting_ns);
	json_number(json, "transfer", time->transfer_ns);
	yajl_gen_map_close(json);
	json_text(json, "cause",
		  idle->rows.count ? idle_cause_labels[idle->rows.items[0].cause] : NULL);
	yajl_gen_map_close(json);
}

static void write_program(struct html_writer *writer, const struct program *program)
{
	const struct output_context *context = &writer->run->context;
	const struct rank_group *group = &program->group;
	struct sentences verdicts = { 0 };
	size_t count = 0;

	json_open_object(writer->json, NULL);
	html_new_text(writer, "name", overview_name(writer->catalog, group));
	json_number(writer->json, "count", group->members.count);
	overview_verdicts(&verdicts, context, group, program->ran_together);
	overview_remarks(&verdicts, context, group);
	html_sentences(writer, "verdicts", &verdicts);
	write_findings(writer, group);
	json_open_array(writer->json, "ranks");
	array_each(member, &group->members) {
		bool is_late = (*member)->is_waited_for && *member == group->slowest;

		if (count++ < html_limit(writer, RANKS_MAX) || is_late)
			write_rank(writer, *member, is_late);
	}
	yajl_gen_array_close(writer->json);
	write_processes(writer, group);
	yajl_gen_map_close(writer->json);
}

static void write_warnings(struct html_writer *writer, const struct programs *programs)
{
	const struct output_context *context = &writer->run->context;
	struct sentences warnings = { 0 };

	html_new_text(writer, "failure", warning_of_failure(writer->catalog));
	open_waits_describe(&warnings, context->catalog, context->view);
	programs_warn(&warnings, programs, context->summary);
	html_sentences(writer, "warnings", &warnings);
	html_text(writer, "note_on_lines", warning_of_lines(writer->catalog));
	html_text(writer, "note_on_graphs", warning_of_graphs(context->summary));
	html_new_text(writer, "trace",
		      programs->list.count ?
			      warnings_describe_trace(context->summary, &programs->everyone) :
			      NULL);
}

void html_write_run(struct html_writer *writer, const char *key, const struct html_run *run)
{
	struct programs programs = { 0 };

	writer->run = run;
	writer->catalog = run->context.catalog;
	programs_find(&programs, run->context.summary);
	json_open_object(writer->json, key);
	write_warnings(writer, &programs);
	json_number(writer->json, "program_count", programs.list.count);
	json_open_array(writer->json, "programs");
	for (size_t i = 0; i < MIN(programs.list.count, html_limit(writer, PROGRAMS_MAX)); i++)
		write_program(writer, &programs.list.items[i]);
	yajl_gen_array_close(writer->json);
	html_write_sites(writer);
	yajl_gen_map_close(writer->json);
	programs_free(&programs);
}
