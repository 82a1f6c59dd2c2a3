// SPDX-License-Identifier: BSD-2-Clause
/* What changed between two runs, for the page. */
#include <math.h>

#include "output/diff_outcome.h"
#include "output/html/writer.h"
#include "output/wording.h"

#define PROGRAMS_MAX 8
#define ROWS_MAX 12

static const char *const side_keys[SIDES] = { "before", "after" };

static void write_time(struct html_writer *writer, enum side side, bool known, double ns)
{
	json_number_or_null(writer->json, side_keys[side], known, (uint64_t)llround(MAX(ns, 0)));
}

/* Each side numbers its sites by itself, so they are given as text. */
static void write_row(struct html_writer *writer, const struct diff_row *row)
{
	const struct diff_entry *entry = row->latest;
	const struct site *site = entry->site ? catalog_site(entry->catalog, entry->site) : NULL;

	json_open_object(writer->json, NULL);
	html_text(writer, "name", entry->name);
	if (site) {
		html_new_text(writer, "place", wording_location(entry->catalog, site));
		html_text(writer, "code",
			  catalog_source(entry->catalog, site) ?:
				  catalog_text(entry->catalog, site->function));
	}
	for (enum side side = BEFORE; side < SIDES; side++)
		write_time(writer, side, row->of[side], diff_row_figures(row, side).ns);
	yajl_gen_map_close(writer->json);
}

static void write_table(struct html_writer *writer, const char *key, const struct diff_table *table)
{
	size_t shown = MIN(table->rows.count, ROWS_MAX), others = table->rows.count - shown;

	json_open_array(writer->json, key);
	for (size_t i = 0; i < shown; i++)
		write_row(writer, &table->rows.items[i]);
	if (others) {
		json_open_object(writer->json, NULL);
		html_new_text(writer, "name", alloc_printf("%zu other%s", others, plural(others)));
		for (enum side side = BEFORE; side < SIDES; side++) {
			double ns = 0;

			for (size_t i = shown; i < table->rows.count; i++)
				ns += diff_row_figures(&table->rows.items[i], side).ns;
			write_time(writer, side, true, ns);
		}
		yajl_gen_map_close(writer->json);
	}
	yajl_gen_array_close(writer->json);
}

static void write_phases(struct html_writer *writer, const struct diff_program *program)
{
	json_open_array(writer->json, "phases");
	array_each(phase, &program->phases) {
		json_open_object(writer->json, NULL);
		html_new_text(writer, "name",
			      alloc_printf("%s%s", comparison_name(phase),
					   phase->per_step ? ", a step" : ""));
		for (enum side side = BEFORE; side < SIDES; side++)
			write_time(writer, side, phase->sides[side].members.count,
				   phase->sides[side].totals[TOTAL_TIME]);
		yajl_gen_map_close(writer->json);
	}
	yajl_gen_array_close(writer->json);
}

static void write_outcomes(struct html_writer *writer, const struct diff_program *program,
			   bool leading)
{
	for (size_t i = 0; i < program->phases.count; i++) {
		const struct comparison *phase = diff_phase_in_turn(program, i);
		char *outcome = diff_phase_leads(program, phase) == leading ?
					diff_outcome(program, phase) :
					NULL;

		if (outcome)
			html_new_text(writer, NULL, outcome);
	}
}

static void write_pair(struct html_writer *writer, const struct diff *diff,
		       const struct diff_program *program)
{
	const struct comparison *main_phase = diff_program_main(program);
	const struct diff_table none = { 0 };
	bool timed = main_phase->device_times;

	json_open_object(writer->json, NULL);
	html_text(writer, "name", diff_run_name(&program->runs[AFTER]));
	json_open_array(writer->json, "outcomes");
	for (enum side side = BEFORE; side < SIDES; side++) {
		char *failure = diff_failure(diff, side);

		if (failure)
			html_new_text(writer, NULL, failure);
	}
	write_outcomes(writer, program, true);
	write_outcomes(writer, program, false);
	if (program->worker.place)
		html_new_text(writer, NULL, diff_workers(program));
	for (enum side side = BEFORE; side < SIDES; side++) {
		char *lateness = diff_lateness(program, side);

		if (lateness)
			html_new_text(writer, NULL, lateness);
	}
	yajl_gen_array_close(writer->json);
	json_bool(writer->json, "per_step", main_phase->per_step);
	for (enum side side = BEFORE; side < SIDES; side++)
		json_number(
			writer->json, side_keys[side],
			overview_shown(program->runs[side].advice, program->runs[side].group)->id);
	write_phases(writer, program);
	write_table(writer, "time", timed ? &main_phase->tables[TABLE_TIME] : &none);
	write_table(writer, "waits", &main_phase->tables[TABLE_WAITS]);
	write_table(writer, "kernels", timed ? &main_phase->tables[TABLE_KERNELS] : &none);
	yajl_gen_map_close(writer->json);
}

void html_write_diff(struct html_writer *writer, const struct diff *diff,
		     const struct html_run *const *runs)
{
	size_t count = 0;

	for (enum side side = BEFORE; side < SIDES; side++)
		html_write_run(writer, side_keys[side], runs[side]);
	json_open_array(writer->json, "pairs");
	for (size_t i = 0; i < diff->programs.count; i++) {
		const struct diff_program *program = diff_program_in_turn(diff, i);

		if (diff_program_is_paired(program) && !program->worker.is_minor &&
		    count++ < html_limit(writer, PROGRAMS_MAX))
			write_pair(writer, diff, program);
	}
	yajl_gen_array_close(writer->json);
}
