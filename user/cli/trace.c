// SPDX-License-Identifier: BSD-2-Clause
/* -p and -- COMMAND: runs a live trace from start to report. */
#include <errno.h>
#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "base/procfs.h"
#include "base/sudo_user.h"
#include "base/thread.h"
#include "base/units.h"
#include "capture/standstill.h"
#include "capture/source/source_lines.h"
#include "cli/agent_alone.h"
#include "cli/agent_path.h"
#include "cli/commands.h"
#include "cli/consent.h"
#include "cli/output_name.h"
#include "cli/pipeline.h"
#include "cli/signals.h"
#include "job/job.h"
#include "model/loss.h"

/* A cold cuptiSubscribe has been seen to take 15 s. */
#define AGENT_START_WAIT_NS (30 * NS_PER_S)
/* A job that takes longer to reach cuInit is told to be traced all the same, as it will be. */
#define ANNOUNCE_WAIT_NS (2 * NS_PER_S)
#define STATUS_PERIOD_NS (250 * NS_PER_MS)
#define FLUSH_PERIOD_NS NS_PER_S
#define DESCENDANTS_WAIT_NS (500 * NS_PER_MS)

struct trace_run {
	const struct options *options;
	struct options named; /* the same, with the outputs' names filled in */
	char *agent_path;
	char *why_no_agent; /* if that is NULL */
	struct signals signals;
	struct scope *scope; /* NULL under -p and -- COMMAND */
	struct capture *capture;
	struct pipeline *pipeline;
	struct cut *cut; /* leaves out what comes before the trace proper */
	struct job job;
	uint64_t began_ns;
	uint64_t origin_ns; /* what -d and a job's --delay count from; 0 until it is known */
	uint64_t next_status_ns, next_flush_ns;
	bool no_bpf; /* by request, or because the kernel cannot or will not run our probes */
	bool urgent;
	bool announced;
	bool saw_driver;
	bool saw_calls;
	bool missed_processes; /* so the report has said why there may be no calls */
};

const char *command_sudo(void)
{
	return geteuid() ? "" : "sudo ";
}

bool command_may_read(uint32_t pid)
{
	int fd = procfs_open(pid);
	bool closed = fd < 0 ? fd == -EACCES : procfs_is_closed(fd);

	if (fd >= 0)
		close(fd);
	return !closed;
}

uint32_t command_running_process(uint32_t id)
{
	struct process_status status;
	bool running = procfs_status_of(id, &status) && !status.ended;

	if (!running)
		log_error(
			"there is no process %u; run `%sgputrace-bpf` to list those that use CUDA",
			id, command_sudo());
	return running ? status.pid : 0;
}

static bool all_running(const struct options *options)
{
	array_each(pid, &options->pids) {
		if (!command_running_process(*pid))
			return false;
	}
	return true;
}

static bool all_our_own(const struct options *options)
{
	array_each(pid, &options->pids) {
		if (!command_may_read(*pid)) {
			log_error("process %u is not open to this user, so tracing it needs %s; %s",
				  *pid, geteuid() ? "root" : "more rights", sudo_or_capability());
			return false;
		}
	}
	return true;
}

/* A running process's delay has passed before we attach. */
static uint64_t start_ns(const struct trace_run *run)
{
	return run->origin_ns + (run->options->job ? run->options->delay_ns : 0);
}

static void show_status(struct trace_run *run, const struct capture_status *status, uint64_t now_ns)
{
	const struct summary *summary = pipeline_summary(run->pipeline);
	uint64_t from_ns = start_ns(run);
	uint64_t blocked_ns = 0;

	if (now_ns < run->next_status_ns || !run->announced)
		return;
	run->next_status_ns = now_ns + STATUS_PERIOD_NS;
	array_each(process, &summary->processes)
		blocked_ns += *process ? (*process)->blocked_ns : 0;
	if (!run->origin_ns)
		log_status("waiting for the first launch");
	else if (now_ns < from_ns)
		log_status("skipping start-up for %.0f s more",
			   (double)(from_ns - now_ns) / NS_PER_S);
	else
		log_status("%.0f s: %lu calls, waited %s, %lu lost",
			   (double)(now_ns - from_ns) / NS_PER_S, status->progress.calls,
			   units_duration(blocked_ns).text, summary_lost_total(summary));
}

static struct capture_status tick(struct trace_run *run)
{
	struct capture_status status;
	uint64_t now_ns;

	pipeline_set_deadline(run->pipeline,
			      clock_now_ns() + capture_tick_ms(run->capture) * NS_PER_MS);
	capture_poll(run->capture);
	status = capture_status(run->capture);
	run->saw_driver |= status.drivers > 0;
	now_ns = clock_now_ns();
	show_status(run, &status, now_ns);
	if (now_ns >= run->next_flush_ns && run->announced) {
		pipeline_flush(run->pipeline);
		run->next_flush_ns = now_ns + FLUSH_PERIOD_NS;
	}
	return status;
}

static uint64_t deadline_ns(const struct trace_run *run)
{
	return run->options->duration_ns && run->origin_ns ?
		       start_ns(run) + run->options->duration_ns :
		       TIME_NEVER;
}

static void wait_for_tick(struct trace_run *run)
{
	bool was_behind = pipeline_catch_up(run->pipeline);
	uint64_t left_ms = time_since(deadline_ns(run), clock_now_ns()) / NS_PER_MS + 1;
	int tick_ms = was_behind ? 0 : capture_tick_ms(run->capture);
	const struct probes *probes = capture_probes(run->capture);

	signals_wait(&run->signals, probes ? probes_wake_fd(probes) : -1,
		     (int)MIN(left_ms, (uint64_t)tick_ms));
	if (run->options->job && run->signals.interrupted)
		capture_note_job_stopping(run->capture);
}

/* A process that was running already may have been stuck before it had probes. */
static bool looks_for_standstill(const struct options *options)
{
	return !options->job && !options->no_stacks;
}

/* Returns whether the trace ran and all of it was written. */
static bool finish_trace(struct trace_run *run)
{
	bool complete;

	capture_stop(run->capture);
	log_status_clear();
	complete = !capture_status(run->capture).probes_failed;
	run->saw_calls = pipeline_saw_calls(run->pipeline);
	run->missed_processes = loss_count_processes(pipeline_summary(run->pipeline)->lost);
	complete &= !pipeline_close(run->pipeline);
	run->pipeline = NULL;
	return complete;
}

/* Ends a trace that never began, leaving the output files as they were. */
static void abandon_trace(struct trace_run *run)
{
	pipeline_discard(run->pipeline);
	capture_stop(run->capture);
}

static void announce_running(struct trace_run *run, const struct capture_status *status)
{
	const struct options *options = run->options;
	size_t timed = status->agents_active, count = status->drivers ?: status->cuda_processes;
	char *until = options->duration_ns ?
			      alloc_printf(" for %s", units_duration(options->duration_ns).text) :
			      alloc_string("");

	if (run->scope)
		log_info(
			"Tracing every CUDA process of %s%s: %zu now, %zu with device times. Ctrl-C stops.",
			scope_name(run->scope), until, count, timed);
	else
		log_info("Tracing %zu CUDA process%s%s, %s. Ctrl-C stops.", count, plural_es(count),
			 until,
			 !timed ? "without device times (the report says why)" :
				  "with device times");
	free(until);
	run->announced = true;
}

/* The rings are still read while the question waits for its answer. */
static bool may_inject(struct trace_run *run)
{
	const struct options *options = run->options;
	size_t absent;

	if (options->inject || options->no_inject || !options->pids.count || !run->agent_path)
		return options->inject;
	absent = tick(run).agents_absent;
	if (!absent || !consent_ask(absent, options->no_finalize))
		return false;
	while (!consent_is_answered() && !signals_ask_to_stop(&run->signals) && tick(run).processes)
		signals_wait(&run->signals, STDIN_FILENO, CAPTURE_TICK_MS);
	return consent_is_answered() && consent_is_given();
}

static bool attach(struct trace_run *run)
{
	const struct options *options = run->options;
	struct capture_status status;
	uint64_t until_ns;

	run->cut = cut_new_unanchored(pipeline_sink(run->pipeline), &options->selection);
	capture_start(run->capture, cut_sink(run->cut));
	if (run->no_bpf && !agent_alone_await(options, &run->signals))
		return false;
	if (run->scope)
		capture_add_scope(run->capture, run->scope);
	array_each(id, &options->pids) {
		uint32_t pid = command_running_process(*id);

		if (!pid)
			return false;
		capture_add_running(run->capture, pid);
	}
	if (may_inject(run))
		capture_allow_injection(run->capture);
	until_ns = clock_now_ns() + AGENT_START_WAIT_NS;
	for (status = tick(run); status.agents_starting && !signals_ask_to_stop(&run->signals) &&
				 clock_now_ns() < until_ns;
	     status = tick(run))
		signals_wait(&run->signals, -1, 1);
	if (!run->scope && !status.cuda_processes && !status.probes_failed &&
	    !status.progress.calls)
		log_error(
			"neither process %u nor its descendants have loaded CUDA; run `%sgputrace-bpf` to list those that have, or start the job with -- COMMAND",
			options->pids.items[0], command_sudo());
	if (!run->scope &&
	    ((!status.cuda_processes && !status.progress.calls) || status.probes_failed))
		return false;
	if (run->no_bpf && !status.drivers) {
		agent_alone_explain_absence(options, run->capture, run->agent_path);
		return false;
	}
	if (run->no_bpf)
		capture_count_left_out(run->capture);
	run->origin_ns = clock_now_ns();
	cut_set_origin(run->cut, run->origin_ns);
	announce_running(run, &status);
	return true;
}

/*
 * Setting a probe takes the locks of every process that maps the library, and a borrowed thread or
 * a blocked cuInit waits for us. So on a crowded host we must not lose our core in mid-step.
 */
static void set_urgent(struct trace_run *run, bool urgent)
{
	if (urgent && !run->urgent)
		run->urgent = thread_become_urgent();
	else if (!urgent && run->urgent)
		run->urgent = setpriority(PRIO_PROCESS, 0, 0);
}

static bool attach_urgently(struct trace_run *run)
{
	bool attached;

	set_urgent(run, true);
	attached = attach(run);
	set_urgent(run, false);
	return attached;
}

static bool has_targets(struct capture_status status)
{
	return status.processes || status.scope_lives;
}

static int trace_running(struct trace_run *run)
{
	uint64_t attach_ns = clock_now_ns() + run->options->delay_ns;
	bool complete;

	while (clock_now_ns() < attach_ns && !signals_ask_to_stop(&run->signals))
		signals_wait(&run->signals, -1, CAPTURE_TICK_MS);
	if (signals_ask_to_stop(&run->signals)) {
		log_error("stopped during --delay, so nothing was traced");
		return EXIT_FAILURE;
	}
	if (!attach_urgently(run)) {
		abandon_trace(run);
		return EXIT_FAILURE;
	}
	attach_ns = clock_now_ns();
	do
		wait_for_tick(run);
	while (!signals_ask_to_stop(&run->signals) && clock_now_ns() < deadline_ns(run) &&
	       has_targets(tick(run)));
	if (looks_for_standstill(run->options) && capture_probes(run->capture))
		standstill_note_silent_threads(run->capture, attach_ns);
	complete = finish_trace(run);
	if (run->saw_calls || run->missed_processes)
		return complete ? EXIT_SUCCESS : EXIT_FAILURE;
	if (!run->saw_driver && !run->scope) {
		log_error(
			"the CUDA driver was never loaded; trace the program while it uses the GPU, or start it with -- COMMAND");
		return EXIT_FAILURE;
	}
	log_warning(
		"no CUDA call began during the trace: the program is idle, or still inside a call from before it. Trace for longer, or from before it stalls");
	return complete ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void follow_job(struct trace_run *run, const struct capture_status *status, bool exited)
{
	bool settled = status->agents_active || status->agents_refused || status->progress.calls;

	settled |= clock_now_ns() >= run->began_ns + ANNOUNCE_WAIT_NS;
	if (!run->announced && (exited || (settled && !status->agents_starting))) {
		log_info("Tracing process %d and its descendants.", run->job.pid);
		run->announced = true;
	}
	if (!run->origin_ns && status->progress.first_launch_ns) {
		run->origin_ns = status->progress.first_launch_ns;
		if (run->cut)
			cut_set_origin(run->cut, run->origin_ns);
	}
}

static void explain_no_calls(const struct trace_run *run)
{
	if (run->job.exited && run->job.exit_status)
		log_warning("the job failed with status %d before any CUDA call was seen",
			    run->job.exit_status);
	else if (run->no_bpf)
		log_warning(
			"no CUDA calls were seen, and no process of the job was found to be left out; check that it uses the GPU, and is not run by a daemon, as with `docker run`. The agent alone can miss a short process that drops CUDA_INJECTION64_PATH");
	else if (run->options->delay_ns)
		log_warning("the job made no CUDA calls after --delay; make it shorter");
	else
		log_warning(
			"the job made no CUDA calls; check that it uses the GPU, and is not run by a daemon, as with `docker run` (use -p then)");
}

/* Some end only because the job has, as multiprocessing's resource tracker does. */
static void warn_of_descendants(struct trace_run *run, struct capture_status status)
{
	uint64_t until_ns = clock_now_ns() + DESCENDANTS_WAIT_NS;

	while (status.processes && !signals_ask_to_stop(&run->signals) &&
	       clock_now_ns() < until_ns) {
		wait_for_tick(run);
		status = tick(run);
	}
	if (status.processes)
		log_warning(
			"the job has exited, so tracing stops, but %zu of its descendants still run; have it wait for them, or trace them with -p",
			status.processes);
}

static void record_failure(struct sink *sink, const struct job *job)
{
	if (job->exited && job->exit_status)
		sink_put(sink, JOB_FAILURE,
			 .job_failure = { job->pid, job->exit_signal ? 0 : job->exit_status,
					  job->exit_signal });
}

static int trace_job(struct trace_run *run)
{
	const struct options *options = run->options;
	struct probes *probes = capture_probes(run->capture);
	struct job *job = &run->job;
	bool complete, exited;
	struct sink *sink;

	if (options->delay_ns)
		run->cut = cut_new_unanchored(pipeline_sink(run->pipeline),
					      &(struct selection){ options->delay_ns, TIME_NEVER });
	sink = run->cut ? cut_sink(run->cut) : pipeline_sink(run->pipeline);
	capture_start(run->capture, sink);
	capture_add_job(run->capture, job->pid,
			identity_variable(&job->identity, "LD_LIBRARY_PATH"), job->beacon_fd);
	run->began_ns = clock_now_ns();
	job_release(job, options->job);
	if (job->exited) {
		abandon_trace(run);
		return job->exit_status;
	}
	do {
		struct capture_status status;

		wait_for_tick(run);
		exited = job_has_exited(job);
		if (!exited)
			signals_pass_on(&run->signals, probes, job->pid);
		status = tick(run);
		follow_job(run, &status, exited);
		set_urgent(run, status.agents_starting);
		if (exited)
			warn_of_descendants(run, status);
	} while (!exited && !run->signals.hung_up && clock_now_ns() < deadline_ns(run));
	set_urgent(run, false);
	job_stop_holding(job);
	record_failure(sink, job);
	complete = finish_trace(run);
	if (!run->saw_calls && !run->missed_processes)
		explain_no_calls(run);
	if (!job_has_exited(job))
		log_info(
			"The trace is complete. The job goes on, and its exit status will be ours.");
	while (!job_has_exited(job)) {
		signals_pass_on(&run->signals, probes, job->pid);
		signals_wait(&run->signals, -1, CAPTURE_TICK_MS);
	}
	return job->exit_status ?: complete ? EXIT_SUCCESS : EXIT_FAILURE;
}

static struct capture *load_capture(const struct trace_run *run)
{
	const struct options *options = run->options;
	enum attach_mode mode = run->no_bpf	   ? ATTACH_AGENT_ONLY :
				options->host_wide ? ATTACH_PER_LIBRARY :
						     ATTACH_PER_PROCESS;

	source_lines_keep_strings(options->source_strings);
	return capture_new(&(struct capture_options){
		.probes = { options->ring_size, options->runtime_api, options->no_uprobe_multi,
			    options->no_return_probes, options->no_stacks, mode,
			    options->no_idle_causes, looks_for_standstill(options) },
		.agent_path = run->agent_path,
		.started_with_agent = options->job,
		.no_finalize = options->no_finalize,
		.probe_launches = options->probe_launches,
		.name_nodes = options->by == BY_OPERATOR,
		.cupti_path = options->cupti_path,
	});
}

static bool add_outputs(struct trace_run *run, uint32_t pid)
{
	run->named = *run->options;
	return output_names_expand(&run->named, pid) &&
	       !pipeline_add_outputs(run->pipeline, &run->named);
}

static int run_trace(struct trace_run *run)
{
	const struct options *options = run->options;
	int status = EXIT_FAILURE;

	if (!agent_alone_choose(options, run->agent_path ? NULL : run->why_no_agent, &run->no_bpf))
		return EXIT_FAILURE;
	if (!all_running(options) || (run->no_bpf && !all_our_own(options)) ||
	    signals_open_for_trace(&run->signals))
		return EXIT_FAILURE;
	run->scope = options->host_wide ? scope_new(options->container, options->cgroup) : NULL;
	if (options->host_wide && !run->scope)
		return EXIT_FAILURE;
	run->capture = load_capture(run);
	if (!run->capture)
		return EXIT_FAILURE;
	capture_estimate_cost(run->capture);
	if (!options->job)
		return add_outputs(run, options->pids.count == 1 ? options->pids.items[0] :
								   (uint32_t)getpid()) ?
			       trace_running(run) :
			       EXIT_FAILURE;
	if (run->no_bpf && !signals_listen_to_group(&run->signals))
		return EXIT_FAILURE;
	if (!job_prepare(&run->job, options->job, run->agent_path, &run->signals.original_mask) &&
	    add_outputs(run, run->job.pid))
		status = trace_job(run);
	job_free(&run->job);
	group_listener_free(run->signals.group);
	return status;
}

int command_trace_into(const struct options *options, struct pipeline *pipeline)
{
	struct trace_run run = { .options = options, .pipeline = pipeline };
	int status;

	run.agent_path = agent_path_find(&run.why_no_agent);
	status = run_trace(&run);
	if (run.pipeline)
		pipeline_close(run.pipeline);
	output_names_free(&run.named);
	cut_free(run.cut);
	capture_free(run.capture);
	scope_free(run.scope);
	free(run.agent_path);
	free(run.why_no_agent);
	return status;
}

int command_trace(const struct options *options)
{
	return command_trace_into(options, pipeline_new(&options->selection));
}
