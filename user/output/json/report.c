// SPDX-License-Identifier: BSD-2-Clause
/* The JSON report, schema 1; docs/reference/formats.md describes it. */
#include "model/loss.h"
#include "output/json/advice.h"
#include "output/json/breakdown.h"
#include "output/json/idle.h"
#include "output/json/phases.h"
#include "output/json/ranks.h"
#include "output/json_site.h"
#include "output/neighbours.h"
#include "output/open_waits.h"
#include "output/output.h"
#include "output/spool.h"

#define SCHEMA 1

struct json_report {
	struct output output;
	struct output_context context;
	struct outfile *file;
	struct spool waits; /* a section per process */
	uint32_t section;
	yajl_gen wait_json;
};

struct named_count {
	const char *name;
	uint64_t count;
};

static const char *text_or_null(const struct catalog *catalog, uint32_t string)
{
	return string ? catalog_text(catalog, string) : NULL;
}

static void write_parts(yajl_gen json, const uint64_t *part_ns)
{
	for (int part = 0; part < PART_COUNT; part++) {
		char key[32];

		strcpy(stpcpy(key, part_keys[part]), "_ns"); /* NOLINT: the keys are short */
		json_number(json, key, part_ns[part]);
	}
}

static void write_absorbed(yajl_gen json, struct catalog *catalog, const struct absorbed *absorbed)
{
	const struct op *op = &absorbed->activity->op;

	json_open_object(json, NULL);
	json_text(json, "name", catalog_op_name(catalog, op));
	json_number(json, "correlation_id", op->correlation);
	json_number(json, "ns", absorbed->ns);
	json_site_of_work(json, catalog, absorbed->activity->stack);
	if (op->flags & OP_BEFORE_TRACE)
		json_bool(json, "before_trace", true);
	yajl_gen_map_close(json);
}

static void write_outstanding(yajl_gen json, struct catalog *catalog, const struct activity *launch)
{
	json_open_object(json, NULL);
	json_text(json, "api", catalog_text(catalog, launch->api));
	json_text(json, "name",
		  activity_has_name(launch) ? catalog_op_name(catalog, &launch->op) : NULL);
	json_number_or_null(json, "correlation_id", launch->op.correlation, launch->op.correlation);
	json_site_of_work(json, catalog, launch->stack);
	yajl_gen_map_close(json);
}

static void spool_text(void *context, const char *text, size_t length)
{
	struct json_report *report = context;

	spool_write(&report->waits, report->section, text, length);
}

static void spool_wait(struct observer *observer, const struct wait *wait)
{
	struct json_report *report = container_of(observer, struct json_report, output.observer);
	struct catalog *catalog = report->context.catalog;
	yajl_gen json = report->wait_json;

	report->section = wait->origin.process;
	yajl_gen_reset(json, spool_is_empty(&report->waits, report->section) ? "        " :
									       ",\n        ");
	json_open_object(json, NULL);
	json_text(json, "api", catalog_text(catalog, wait->origin.api));
	json_text(json, "cause", wait_cause_keys[wait->origin.cause]);
	json_number(json, "tid", wait->origin.tid);
	json_number_or_null(json, "correlation_id", wait->call_flags & CALL_CORRELATED,
			    wait->correlation);
	json_number(json, "start_ns", wait->start_ns);
	json_number(json, "duration_ns", wait->end_ns - wait->start_ns);
	write_parts(json, wait->part_ns);
	json_number(json, "late_ns", wait_late_ns(wait));
	neighbours_write_of_wait(json, catalog, wait);
	json_number(json, "calls", wait->calls);
	json_bool(json, "inferred", wait->inferred);
	json_bool(json, "unfinished", wait->call_flags & CALL_UNFINISHED);
	json_site(json, catalog, catalog_site_of(catalog, wait->origin.stack));
	json_open_array(json, "absorbed");
	for (size_t i = 0; i < wait->absorbed_count; i++)
		write_absorbed(json, catalog, &wait->absorbed[i]);
	yajl_gen_array_close(json);
	json_open_array(json, "outstanding");
	for (size_t i = 0; i < wait->outstanding_count; i++)
		write_outstanding(json, catalog, &wait->outstanding[i]);
	yajl_gen_array_close(json);
	yajl_gen_map_close(json);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct named_count *)a)->name, ((const struct named_count *)b)->name);
}

static void write_calls(yajl_gen json, const struct catalog *catalog,
			const struct process_total *process)
{
	ARRAY(struct named_count) calls = { 0 };
	const struct api_total *api;

	map_each(api, &process->apis)
		array_push(&calls,
			   (struct named_count){ catalog_text(catalog, api->api), api->count });
	array_sort(&calls, by_name);
	json_open_object(json, "calls");
	array_each(call, &calls) {
		/* Two strings can read the same once they are escaped, and a key may come only
		 * once. */
		if (call != array_last(&calls) && !by_name(call, call + 1))
			call[1].count += call->count;
		else
			json_number(json, call->name, call->count);
	}
	yajl_gen_map_close(json);
	array_free(&calls);
}

static void write_saving(yajl_gen json, const char *key, struct saving saving)
{
	json_number_or_null(json, key, saving.known, saving.ns);
}

static void write_savings(yajl_gen json, const struct savings *savings, uint32_t process)
{
	struct saving all = savings_of_what_if(savings, process, WHAT_IF_NO_WAITS, 0);
	struct replay_check check = savings_check(savings, process);

	json_open_object(json, "savings");
	write_saving(json, "top_sites_ns",
		     savings_of_what_if(savings, process, WHAT_IF_TOP_SITES, 0));
	write_saving(json, "all_sites_ns", all);
	json_bool(json, "upper_bound", false);
	json_bool(json, "estimate", all.is_estimate);
	json_number_or_null(json, "recorded_ns", check.replayed, check.recorded_ns);
	json_number_or_null(json, "replayed_ns", check.replayed, check.replayed_ns);
	json_text(json, "obstacle", check.obstacle);
	yajl_gen_map_close(json);
}

/* What the origins of one site and API have among them. */
struct site_traits {
	struct wait_origin key;
	bool feeds_gpu, is_top;
};

static void write_sync_sites(yajl_gen json, const struct output_context *context,
			     const struct process_total *process, bool device_times)
{
	const struct catalog *catalog = context->catalog;
	const struct origin_total *origin, **sorted;
	struct map sites = { 0 }, all_traits = { 0 };
	struct site_traits *traits;

	map_each(origin, &process->origins) {
		struct wait_origin key = { .stack = origin->key.stack, .api = origin->key.api };

		origin_total_merge(map_obtain(&sites, &key, struct origin_total), origin);
		traits = map_obtain(&all_traits, &key, struct site_traits);
		traits->feeds_gpu |= !origin->key.tid;
		traits->is_top |= savings_is_top(context->savings, &origin->key);
	}
	sorted = summary_sorted(&sites, origin_total_compare);
	json_open_array(json, "sync_sites");
	for (size_t i = 0; i < map_count(&sites); i++) {
		json_open_object(json, NULL);
		json_site_in_full(json, catalog, sorted[i]->key.stack);
		json_text(json, "api", catalog_text(catalog, sorted[i]->key.api));
		json_number(json, "count", sorted[i]->count);
		json_number(json, "blocked_ns", sorted[i]->blocked_ns);
		write_parts(json, sorted[i]->part_ns);
		json_number_or_null(json, "idle_after_ns", device_times, sorted[i]->idle_after_ns);
		traits = map_find(&all_traits, &sorted[i]->key);
		write_saving(json, "saving_ns",
			     savings_of_site(traits->feeds_gpu ? context->savings : NULL,
					     process->id, traits->key.stack, traits->key.api));
		json_bool(json, "top_site", traits->is_top);
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
	free(sorted);
	origin_totals_free(&sites);
	map_free(&all_traits);
}

static void write_threads(yajl_gen json, const struct catalog *catalog,
			  const struct process_total *process)
{
	const struct thread_total **threads =
		summary_sorted(&process->threads, thread_total_compare);

	json_open_array(json, "threads");
	for (size_t i = 0; i < map_count(&process->threads); i++) {
		json_open_object(json, NULL);
		json_number(json, "tid", threads[i]->tid);
		json_text(json, "name", catalog_thread_name(catalog, process->id, threads[i]->tid));
		json_bool(json, "feeds_gpu", threads[i]->feeds_gpu);
		json_number(json, "blocked_ns", threads[i]->blocked_ns);
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
	free(threads);
}

static void write_gpus(yajl_gen json, const struct catalog *catalog,
		       const struct process_total *process)
{
	const struct gpu_total **gpus = summary_sorted(&process->gpus, gpu_total_compare);

	json_open_array(json, "gpus");
	for (size_t i = 0; i < map_count(&process->gpus); i++) {
		json_open_object(json, NULL);
		json_number(json, "ordinal", gpus[i]->ordinal);
		json_text(json, "uuid", text_or_null(catalog, gpus[i]->uuid));
		json_number(json, "busy_ns", gpus[i]->busy_ns);
		json_number(json, "unknown_ns", gpus[i]->unknown_ns);
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
	free(gpus);
}

static void write_period(yajl_gen json, const struct process_total *process, struct span period)
{
	period = span_clip(period, (struct span){ process->start_ns, process->end_ns });
	if (!span_length_ns(period))
		return;
	json_open_object(json, NULL);
	json_number(json, "start_ns", period.start_ns);
	json_number(json, "duration_ns", span_length_ns(period));
	yajl_gen_map_close(json);
}

static void write_periods(yajl_gen json, const struct catalog *catalog,
			  const struct process_total *process)
{
	const struct gap *gap;
	uint64_t start_ns = 0;

	if (!catalog_gap(catalog, process->id, 0))
		return;
	json_open_array(json, "periods");
	for (size_t i = 0; (gap = catalog_gap(catalog, process->id, i)); i++) {
		write_period(json, process, (struct span){ start_ns, gap->start_ns });
		start_ns = gap->end_ns;
	}
	write_period(json, process, (struct span){ start_ns, TIME_NEVER });
	yajl_gen_array_close(json);
}

static void write_migrations(yajl_gen json, const struct migration_total *total)
{
	if (!total->to_device_bytes && !total->to_host_bytes)
		return;
	json_open_object(json, "managed_memory");
	json_number(json, "to_device_bytes", total->to_device_bytes);
	json_number(json, "to_host_bytes", total->to_host_bytes);
	json_number(json, "prefetched_bytes", total->prefetched_bytes);
	json_number(json, "busy_ns", total->busy_ns);
	yajl_gen_map_close(json);
}

static void write_process(struct json_report *report, yajl_gen json,
			  const struct process_total *process)
{
	const struct catalog *catalog = report->context.catalog;
	const struct assessment *assessment = advice_of(report->context.advice, process->id);
	const struct process *definition = catalog_process(catalog, process->id);
	bool device_times = definition->flags & PROCESS_DEVICE_TIMES;
	uint64_t probe_cost_ns = summary_probe_cost_ns(report->context.summary, process);

	json_open_object(json, NULL);
	json_number(json, "pid", definition->pid);
	json_text(json, "name", catalog_text(catalog, definition->name));
	json_text(json, "host", text_or_null(catalog, definition->host));
	json_text(json, "container", text_or_null(catalog, definition->container));
	json_text(json, "pod", text_or_null(catalog, definition->pod));
	json_number_or_null(json, "rank", definition->rank != RANK_NONE, definition->rank);
	json_bool(json, "device_times", device_times);
	json_text(json, "caveat", text_or_null(catalog, definition->caveat));
	json_number(json, "start_ns", process->start_ns);
	json_number(json, "duration_ns", process->duration_ns);
	write_periods(json, catalog, process);
	json_verdict_write(json, catalog, assessment);
	json_idle_write(json, catalog, assessment);
	json_phases_write(json, catalog, &assessment->phases);
	json_findings_write(json, catalog, assessment);
	write_calls(json, catalog, process);
	json_number(json, "failed_calls", process->failed_calls);
	json_number(json, "device_ops", process->ops);
	json_number(json, "device_ops_without_launch", process->ops_without_launch);
	write_migrations(json, &process->migrations);
	if (process->replays_without_capture)
		json_number(json, "replays_without_capture", process->replays_without_capture);
	json_number_or_null(json, "gpu_ns", device_times, process->gpu_ns);
	json_number(json, "module_loading_ns", process->module_loading_ns);
	json_number_or_null(json, "probe_cost_ns", probe_cost_ns, probe_cost_ns);
	json_open_object(json, "totals");
	json_number(json, "blocked_ns", process->blocked_ns);
	write_parts(json, process->part_ns);
	json_number(json, "overlap_ns", process->overlap_ns);
	json_number(json, "communication_ns", process->communication_ns);
	yajl_gen_map_close(json);
	json_collectives_write(json, report->context.advice, process->id);
	open_waits_write(json, report->context.catalog, process->id);
	write_threads(json, catalog, process);
	write_gpus(json, catalog, process);
	neighbours_write_of_process(json, catalog, process);
	write_sync_sites(json, &report->context, process, device_times);
	write_savings(json, report->context.savings, process->id);
	if (report->context.by)
		json_breakdown_write(json, &report->context, process->id);
	if (report->context.list_waits) {
		json_open_array(json, "waits");
		spool_copy(&report->waits, process->id, report->file);
		yajl_gen_array_close(json);
	}
	yajl_gen_map_close(json);
}

static void write_ending(yajl_gen json, uint32_t pid, uint32_t status, uint32_t signal)
{
	json_number(json, "pid", pid);
	json_number_or_null(json, "status", !signal, status);
	json_number_or_null(json, "signal", signal, signal);
}

static void write_failure(yajl_gen json, const struct job_failure *failure)
{
	if (!failure->pid)
		return;
	json_open_object(json, "job_failure");
	write_ending(json, failure->pid, failure->status, failure->signal);
	yajl_gen_map_close(json);
}

static void write_process_failures(yajl_gen json, const struct catalog *catalog)
{
	if (!catalog->process_failures.count)
		return;
	json_open_array(json, "process_failures");
	array_each(failure, &catalog->process_failures) {
		json_open_object(json, NULL);
		write_ending(json, failure->pid, failure->status, failure->signal);
		json_bool(json, "after_stop", failure->after_stop);
		yajl_gen_map_close(json);
	}
	yajl_gen_array_close(json);
}

static void json_report_finish(struct output *output)
{
	struct json_report *report = container_of(output, struct json_report, output);
	const struct summary *summary = report->context.summary;
	yajl_gen json = json_new_for_file(report->file);

	json_open_object(json, NULL);
	json_number(json, "schema", SCHEMA);
	json_number(json, "start_ns", report->context.catalog->trace.start_ns);
	json_open_object(json, "lost");
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		if (summary->lost[cause])
			json_number(json, loss_infos[cause].key, summary->lost[cause]);
	}
	yajl_gen_map_close(json);
	write_failure(json, &summary->catalog->job_failure);
	write_process_failures(json, summary->catalog);
	json_rank_groups_write(json, summary);
	json_hangs_write(json, report->context.advice);
	json_open_array(json, "processes");
	array_each(process, &summary->processes) {
		if (*process)
			write_process(report, json, *process);
	}
	yajl_gen_array_close(json);
	yajl_gen_map_close(json);
	yajl_gen_free(json);
}

static void json_report_free(struct output *output)
{
	struct json_report *report = container_of(output, struct json_report, output);

	yajl_gen_free(report->wait_json);
	spool_free(&report->waits);
	free(report);
}

struct output *json_report_new(const struct output_context *context, struct outfile *file)
{
	struct json_report *report = alloc_new(struct json_report);

	report->output = (struct output){ .observer.wait = context->list_waits ? spool_wait : NULL,
					  .finish = json_report_finish,
					  .free = json_report_free };
	report->context = *context;
	report->file = file;
	report->wait_json = json_new(spool_text, report, false);
	return &report->output;
}
