// SPDX-License-Identifier: BSD-2-Clause
#include <math.h>
#include <stdio.h>

#include "output/diff_output.h"
#include "output/failure.h"
#include "output/json_site.h"

#define SCHEMA 1

static const char *const side_keys[SIDES] = { "before", "after" };

static void write_ns(yajl_gen json, const char *key, bool known, double ns)
{
	if (known)
		json_signed(json, key, llround(ns));
	else
		json_null(json, key);
}

static void write_fraction(yajl_gen json, const char *key, bool known, double value)
{
	if (known)
		json_fraction(json, key, value);
	else
		json_null(json, key);
}

static void write_identity(yajl_gen json, const struct diff_run *run)
{
	json_text(json, "name", diff_run_name(run));
	json_open_array(json, "pids");
	array_each(member, &run->group->members)
		json_number(json, NULL,
			    catalog_process(run->advice->collector.catalog, (*member)->id)->pid);
	yajl_gen_array_close(json);
	json_number(json, "lost", summary_lost_total(run->advice->collector.summary));
}

static void write_side(yajl_gen json, const struct comparison *comparison, enum side side,
		       bool as_program)
{
	static const char *const total_keys[TOTAL_COUNT] = { "time_ns", "blocked_ns", "gpu_busy_ns",
							     "gpu_idle_ns" };
	const struct diff_side *own = &comparison->sides[side];
	bool alone = as_program && comparison->obstacle == OBSTACLE_ONE_SIDE;
	const struct assessment *first;

	if (!own->members.count) {
		json_null(json, side_keys[side]);
		return;
	}
	first = own->members.items[0];
	json_open_object(json, side_keys[side]);
	if (as_program)
		write_identity(json, &own->run);
	json_text(json, "phase", own->phase ? own->phase->name : NULL);
	json_text(json, "verdict", bound_keys[first->verdict]);
	json_number_or_null(json, "steps", first->steady.steps, first->steady.steps);
	json_number(json, "duration_ns", steady_ns(&first->steady));
	json_number_or_null(json, "median_ns", own->phase && own->steps,
			    own->phase ? own->phase->steps.median_ns : 0);
	json_number_or_null(json, "p99_ns", own->phase && own->steps,
			    own->phase ? own->phase->steps.p99_ns : 0);
	for (int total = 0; total < TOTAL_COUNT; total++)
		write_ns(json, total_keys[total],
			 !alone && (total < TOTAL_GPU_BUSY || comparison->device_times),
			 own->totals[total]);
	yajl_gen_map_close(json);
}

static void write_entry(yajl_gen json, const struct comparison *comparison,
			enum diff_table_kind kind, enum side side, const struct diff_entry *entry)
{
	if (!entry) {
		json_null(json, side_keys[side]);
		return;
	}
	json_open_object(json, side_keys[side]);
	if (kind != TABLE_KERNELS)
		json_site_in_full(json, entry->catalog, entry->site);
	if (kind != TABLE_TIME || entry->cause == STEP_COST_GPU)
		json_fraction(json, "count", entry->figures.count);
	write_ns(json, "ns", kind == TABLE_WAITS || comparison->device_times, entry->figures.ns);
	if (kind == TABLE_WAITS)
		write_ns(json, "idle_after_ns", comparison->device_times,
			 entry->figures.idle_after_ns);
	yajl_gen_map_close(json);
}

static void write_cause(yajl_gen json, const struct diff_entry *entry)
{
	json_text(json, "cause",
		  entry->cause == DIFF_CAUSE_EDGES ?
			  "edges" :
			  step_cost_key(&(struct step_cost){ entry->cause }));
	json_text(json, "name", entry->cause == STEP_COST_GPU ? entry->name : NULL);
}

static void write_table(yajl_gen json, const struct comparison *comparison,
			enum diff_table_kind kind, bool empty)
{
	static const char *const keys[TABLE_COUNT] = { "rows", "sync_sites", "launch_sites",
						       "kernels" };
	const struct diff_table *table = &comparison->tables[kind];

	json_open_array(json, keys[kind]);
	for (size_t i = 0; !empty && i < table->rows.count; i++) {
		const struct diff_row *row = &table->rows.items[i];

		json_open_object(json, NULL);
		if (kind == TABLE_TIME)
			write_cause(json, row->latest);
		else if (kind != TABLE_LINES)
			json_text(json, kind == TABLE_WAITS ? "api" : "name", row->latest->name);
		for (enum side side = BEFORE; side < SIDES; side++)
			write_entry(json, comparison, kind, side, row->of[side]);
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
}

/* A program has the fields of its main phase, but for figures if only one run has it. */
static void write_comparison(yajl_gen json, const struct comparison *comparison, bool as_program)
{
	static const char *const scale_keys[SCALE_COUNT] = { "steps", "kernels", "none" };
	static const char *const obstacle_keys[OBSTACLE_COUNT] = {
		[OBSTACLE_ONE_SIDE] = "one_side",     [OBSTACLE_NOT_TIMED] = "not_timed",
		[OBSTACLE_OTHER_KIND] = "other_kind", [OBSTACLE_OTHER_WORK] = "other_work",
		[OBSTACLE_OTHER_SIZE] = "other_size",
	};
	bool alone = as_program && comparison->obstacle == OBSTACLE_ONE_SIDE;
	const struct noise *noise = &comparison->noise;

	json_text(json, "scaled_by", scale_keys[alone ? SCALE_NONE : comparison->scale]);
	json_bool(json, "per_step", !alone && comparison->per_step);
	write_fraction(json, "change_percent", !comparison->obstacle,
		       comparison->obstacle ? 0 : comparison_percent(comparison));
	json_text(json, "not_compared", obstacle_keys[comparison->obstacle]);
	write_fraction(json, "noise_percent", noise->known, noise->of_mean);
	write_fraction(json, "own_change_percent", noise->known, comparison->own_change_percent);
	write_fraction(json, "median_change_percent", noise->known,
		       comparison_median_percent(comparison));
	write_fraction(json, "median_noise_percent", noise->known, noise->of_median);
	for (enum side side = BEFORE; side < SIDES; side++)
		write_side(json, comparison, side, as_program);
	for (enum diff_table_kind kind = 0; kind < TABLE_COUNT; kind++)
		write_table(json, comparison, kind, alone);
}

static void write_program(yajl_gen json, const struct diff_program *program)
{
	json_open_object(json, NULL);
	json_number_or_null(json, "place_by_speed", program->worker.place, program->worker.place);
	write_comparison(json, diff_program_main(program), true);
	json_open_array(json, "phases");
	for (size_t i = 0; diff_program_is_paired(program) && i < program->phases.count; i++) {
		const struct comparison *phase = &program->phases.items[i];

		json_open_object(json, NULL);
		json_text(json, "name", comparison_name(phase));
		json_bool(json, "repeats", comparison_repeats(phase));
		write_comparison(json, phase, false);
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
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
	json_bool(json, "before_failed", job_ended_early(diff->catalogs[BEFORE]));
	json_bool(json, "after_failed", job_ended_early(diff->catalogs[AFTER]));
	yajl_gen_map_close(json);
	yajl_gen_free(json);
}
