// SPDX-License-Identifier: BSD-2-Clause
#include <math.h>
#include <stdio.h>

#include "output/diff_output.h"
#include "output/json_site.h"

#define SCHEMA 1

static const char *const side_keys[SIDES] = { "before", "after" };

static void write_ns(yajl_gen json, const char *key, bool known, double ns)
{
	json_number_or_null(json, key, known, (uint64_t)llround(ns));
}

static void write_run(yajl_gen json, const struct diff_program *program, enum side side)
{
	static const char *const total_keys[TOTAL_COUNT] = { "time_ns", "blocked_ns", "gpu_busy_ns",
							     "gpu_idle_ns" };
	const struct diff_run *run = &program->runs[side];
	const struct assessment *assessment;
	const struct catalog *catalog;

	if (!run->group) {
		json_null(json, side_keys[side]);
		return;
	}
	catalog = run->advice->collector.catalog;
	assessment = diff_run_assessment(run);
	json_open_object(json, side_keys[side]);
	json_text(json, "name", diff_run_name(run));
	json_open_array(json, "pids");
	array_each(member, &run->group->members)
		json_number(json, NULL, catalog_process(catalog, (*member)->id)->pid);
	yajl_gen_array_close(json);
	json_text(json, "verdict", bound_keys[assessment->verdict]);
	json_number_or_null(json, "steps", assessment->steady.steps, assessment->steady.steps);
	json_number(json, "lost", summary_lost_total(run->advice->collector.summary));
	for (int total = 0; total < TOTAL_COUNT; total++)
		write_ns(json, total_keys[total],
			 diff_program_is_paired(program) &&
				 (total < TOTAL_GPU_BUSY || program->device_times),
			 run->totals[total]);
	yajl_gen_map_close(json);
}

static void write_entry(yajl_gen json, const struct diff_program *program,
			enum diff_table_kind kind, enum side side, const struct diff_entry *entry)
{
	if (!entry) {
		json_null(json, side_keys[side]);
		return;
	}
	json_open_object(json, side_keys[side]);
	if (kind != TABLE_KERNELS)
		json_site_in_full(json, entry->catalog, entry->site);
	json_fraction(json, "count", entry->figures.count);
	write_ns(json, "ns", kind == TABLE_WAITS || program->device_times, entry->figures.ns);
	if (kind == TABLE_WAITS)
		write_ns(json, "idle_after_ns", program->device_times,
			 entry->figures.idle_after_ns);
	yajl_gen_map_close(json);
}

static void write_table(yajl_gen json, const struct diff_program *program,
			enum diff_table_kind kind)
{
	static const char *const keys[TABLE_COUNT] = { "sync_sites", "launch_sites", "kernels" };

	json_open_array(json, keys[kind]);
	array_each(row, &program->tables[kind].rows) {
		json_open_object(json, NULL);
		if (kind != TABLE_LINES)
			json_text(json, kind == TABLE_WAITS ? "api" : "name", row->latest->name);
		for (enum side side = BEFORE; side < SIDES; side++)
			write_entry(json, program, kind, side, row->of[side]);
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
}

static void write_program(yajl_gen json, const struct diff_program *program)
{
	static const char *const scale_keys[SCALE_COUNT] = { "steps", "kernels", "none" };
	bool paired = diff_program_is_paired(program);

	json_open_object(json, NULL);
	json_text(json, "scaled_by", scale_keys[paired ? program->scale : SCALE_NONE]);
	json_bool(json, "per_step", program->per_step);
	if (paired && diff_program_is_timed(program))
		json_fraction(json, "change_percent", diff_program_percent(program));
	else
		json_null(json, "change_percent");
	write_run(json, program, BEFORE);
	write_run(json, program, AFTER);
	for (enum diff_table_kind kind = 0; kind < TABLE_COUNT; kind++)
		write_table(json, program, kind);
	yajl_gen_map_close(json);
}

void json_diff_write(const struct diff *diff, struct outfile *file)
{
	yajl_gen json = json_new_for_file(file);

	json_open_object(json, NULL);
	json_number(json, "schema", SCHEMA);
	json_open_array(json, "programs");
	array_each(program, &diff->programs)
		write_program(json, program);
	yajl_gen_array_close(json);
	yajl_gen_map_close(json);
	yajl_gen_free(json);
}
