// SPDX-License-Identifier: BSD-2-Clause
#include "capture/capture.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/open_files.h"
#include "base/map.h"
#include "base/procfs.h"
#include "capture/host/discovery.h"
#include "capture/agents/host_cupti.h"
#include "capture/agents/greetings.h"
#include "capture/left_out.h"
#include "capture/target.h"
#include "capture/probes/closer.h"
#include "capture/probes/spill.h"
#include "capture/probes/trap_cost.h"

/* An agent answers within its own limit for work in flight, unless its process is stopped. */
#define AGENT_STOP_WAIT_NS (2 * NS_PER_S)
/* A process that is stopped in the middle of a record holds up the others for no longer. */
#define AGENT_WRITE_WAIT_NS (250 * NS_PER_MS)
#define STOP_STEP_US 2000
/* While an agent's rings fill fast, and for a while after. */
#define HURRIED_TICK_MS 5
#define HURRY_FOR_NS NS_PER_S
/* A drain is late so long after its tick. The daemon's ticks are longer. */
#define DRAIN_SLACK_MS 10
#define BACKGROUND_DRAIN_WITHIN_NS (125 * NS_PER_MS)
/* Dropped events may have told of an exit, or of CUDA in an idle fork. */
#define CHECK_AFTER_DROPS_NS NS_PER_S

struct followed {
	uint32_t pid;
	struct target *target;
	bool gone;	  /* its exit event may still be in the ring */
	bool is_named;	  /* by -p, so it stands for a job */
	bool was_reached; /* as left_out has been told */
};

struct capture {
	struct target_context context;
	struct map followed;
	struct probes *probes;	     /* NULL for ATTACH_AGENT_ONLY */
	struct discovery *discovery; /* NULL unless a scope is traced */
	int greetings_fd;	     /* negative unless a job is traced with no probes */
	struct left_out *left_out;   /* NULL with probes */
	uint64_t start_ns;
	uint64_t agents_complete_ns; /* when all that they had begun to write was last read */
	uint64_t hurries_until_ns;
	uint32_t drops_seen;
	uint64_t extra_drops_seen;
	bool dropped_lately;
	bool probes_failed;
	bool job_is_stopping;
	bool stopped;
};

static struct target *find(const struct capture *capture, uint32_t pid)
{
	const struct followed *followed = map_find(&capture->followed, &pid);

	return followed ? followed->target : NULL;
}

static struct target *follow(struct capture *capture, struct target *target)
{
	map_obtain(&capture->followed, &(uint32_t){ target_pid(target) }, struct followed)->target =
		target;
	return target;
}

static void unfollow(struct capture *capture, struct followed *followed, uint64_t time_ns,
		     bool exited)
{
	capture->probes_failed |= attachment_status(target_attachment(followed->target)).failed;
	target_free(followed->target, time_ns, exited);
	map_delete(&capture->followed, followed);
}

static void note_drops(struct capture *capture, uint32_t all, uint64_t time_ns)
{
	if (all == capture->drops_seen)
		return;
	capture->drops_seen = all;
	capture->dropped_lately = true;
	join_note_drops(capture->context.join, all, probes_dropped(capture->probes).thread_table,
			time_ns);
}

static void meet_newcomer(struct capture *capture, uint32_t pid)
{
	if (discovery_admits(capture->discovery, pid))
		follow(capture, target_new(&capture->context, pid, TARGET_NAMED, 0));
	else
		probes_ignore(capture->probes, pid);
}

/* The kernel follows a newcomer until we have judged it, so the parent may be a stranger. */
static void meet_child(struct capture *capture, const struct probe_header *fork)
{
	const struct target *parent = find(capture, fork->tid);

	if (parent || !capture->discovery || discovery_scope_holds(capture->discovery, fork->pid))
		follow(capture, target_new_fork(&capture->context, fork, parent));
	else
		probes_ignore(capture->probes, fork->pid);
}

static void note_exit(struct capture *capture, const struct followed *followed, int status)
{
	struct sink *sink = source_lines_sink(capture->context.source_lines);

	if (followed->is_named && status)
		sink_put(sink, JOB_FAILURE,
			 .job_failure = { followed->pid, WEXITSTATUS(status), WTERMSIG(status) });
	/* The processes of a scope are no job. */
	if (status && !capture->discovery && target_uses_cuda(followed->target))
		sink_put(sink, PROCESS_FAILURE,
			 .process_failure = { followed->pid, WTERMSIG(status), WEXITSTATUS(status),
					      capture->job_is_stopping });
}

void capture_note_job_stopping(struct capture *capture)
{
	capture->job_is_stopping = true;
}

static void on_probe_event(void *context, const struct probe_header *event)
{
	struct capture *capture = context;
	struct followed *followed = map_find(&capture->followed, &event->pid);

	if (event->type != PROBE_SCHEDULER)
		note_drops(capture, event->dropped, event->time_ns);
	if (event->type == PROBE_FORK || event->type == PROBE_NEWCOMER) {
		if (followed)
			return;
		if (event->type == PROBE_FORK)
			meet_child(capture, event);
		else
			meet_newcomer(capture, event->pid);
	} else if (followed && event->type == PROBE_EXIT) {
		note_exit(capture, followed, (int)event->tid);
		unfollow(capture, followed, event->time_ns, true);
	} else if (followed) {
		target_take_event(followed->target, event);
	}
}

static bool read_thread(void *probes, uint32_t kernel_tid, struct thread_state *state)
{
	return probes_read_thread(probes, kernel_tid, state);
}

static int open_cupti(const char *given)
{
	char *path = given ? alloc_string(given) : host_cupti_find();
	int fd = path ? host_cupti_open(path) : -ENOENT;

	if (fd < 0 && given)
		log_error("cannot use %s: %s; give --cupti the path of a libcupti.so", given,
			  fd == -ENOEXEC ? "it is not a library" : strerror(-fd));
	free(path);
	return fd;
}

struct capture *capture_new(const struct capture_options *options)
{
	struct attach_traits attach = attach_traits_of(options->probes.mode);
	/* libcudart's probes lend their names only to the driver's. */
	bool leaves_launches =
		attach.keeps_own_links && !options->probe_launches && !options->probes.runtime_api;
	struct capture *capture;
	int cupti_fd;

	cupti_fd = open_cupti(options->cupti_path);
	if (cupti_fd < 0 && options->cupti_path)
		return NULL;
	capture = alloc_new(struct capture);
	capture->greetings_fd = -1;
	capture->context.attach = attach;
	capture->context.agents = (struct agent_settings){
		.attach = attach,
		.path = options->agent_path,
		.started_with_agent = options->started_with_agent,
		.no_finalize = options->no_finalize,
		.take_stacks =
			(leaves_launches || !attach.has_probes) && !options->probes.no_stacks,
		.name_nodes = options->name_nodes,
		.cupti_fd = cupti_fd,
		.cupti_preferred = options->cupti_path,
	};
	capture->context.samples =
		!attach.has_probes && !options->probes.no_stacks && !options->probes.no_idle_causes;
	if (attach.has_probes)
		capture->probes = probes_new(&options->probes, on_probe_event, capture);
	if (attach.has_probes && !capture->probes) {
		capture_free(capture);
		return NULL;
	}
	capture->context.attacher =
		attacher_new(options->probes.mode, capture->probes, leaves_launches);
	return capture;
}

void capture_estimate_cost(struct capture *capture)
{
	capture->context.estimates_cost =
		!capture->probes ||
		!trap_cost_measure_bare(capture->probes, &capture->context.trap);
}

void capture_start(struct capture *capture, struct sink *sink)
{
	/* Without uprobe_multi each process takes hundreds of descriptors. */
	open_files_raise_limit();
	capture->start_ns = clock_now_ns();
	capture->context.source_lines = source_lines_new(sink);
	capture->context.join = join_new(source_lines_sink(capture->context.source_lines),
					 capture->start_ns, read_thread, capture->probes);
	source_lines_set_definer(capture->context.source_lines,
				 join_definer(capture->context.join));
	if (capture->probes && !probes_options(capture->probes)->no_idle_causes)
		capture->context.spans = spans_new(
			capture->context.join, capture->probes,
			capture->context.attach.has_gates ? probes_gate(capture->probes, 0) : NULL);
}

static struct target *add(struct capture *capture, uint32_t pid, enum target_origin origin,
			  uint64_t start_ns)
{
	int error = capture->probes ? probes_follow(capture->probes, pid) : 0;
	struct target *known = find(capture, pid);

	if (error)
		log_warning("cannot follow the children of process %u: %s", pid, strerror(-error));
	if (known)
		target_check_by(known, 0);
	return known ?: follow(capture, target_new(&capture->context, pid, origin, start_ns));
}

static void add_descendant(void *context, uint32_t pid)
{
	struct capture *capture = context;

	add(capture, pid, TARGET_FOUND, capture->start_ns);
}

/* Each is followed before its children are listed, so none can be born in between unseen. */
void capture_add_running(struct capture *capture, uint32_t root)
{
	add(capture, root, TARGET_NAMED, capture->start_ns);
	map_obtain(&capture->followed, &root, struct followed)->is_named = true;
	procfs_add_descendants(&capture->followed, add_descendant, capture);
}

static void discover(struct capture *capture, uint64_t start_ns)
{
	struct pid_list found = { 0 };

	discovery_poll(capture->discovery, clock_now_ns(), &found);
	array_each(pid, &found.pids)
		add(capture, *pid, TARGET_FOUND, start_ns);
	array_free(&found.pids);
}

void capture_add_scope(struct capture *capture, struct scope *scope)
{
	capture->discovery = discovery_new(scope);
	probes_admit_newcomers(capture->probes);
	discover(capture, capture->start_ns);
}

void capture_count_left_out(struct capture *capture)
{
	const struct followed *followed;

	capture->left_out =
		left_out_new(&capture->context.agents, join_definer(capture->context.join)->sink);
	map_each(followed, &capture->followed)
		left_out_watch(capture->left_out, followed->pid);
}

void capture_add_job(struct capture *capture, uint32_t pid, const char *library_path, int beacon_fd)
{
	if (!capture->probes) {
		capture->greetings_fd = greetings_listen(beacon_fd);
		capture_count_left_out(capture);
		left_out_watch(capture->left_out, pid);
		return;
	}
	probes_record_signals(capture->probes, pid);
	attachment_add_likely(target_attachment(add(capture, pid, TARGET_CHILD, 0)), library_path);
}

void capture_allow_injection(struct capture *capture)
{
	capture->context.agents.inject = capture->context.agents.path;
}

/* Returns the time before which every call has been told of, or 0. */
static uint64_t drain(struct capture *capture)
{
	struct probes *probes = capture->probes;
	uint64_t horizon_ns = clock_now_ns();
	struct probe_drops dropped = probes ? probes_dropped(probes) : (struct probe_drops){ 0 };
	struct followed *followed;
	bool complete, agents_complete = true;

	map_each(followed, &capture->followed)
		target_mark_agent(followed->target);
	complete = !probes || probes_drain(probes);
	if (complete) {
		note_drops(capture, dropped.all, horizon_ns);
		spans_note_drops(capture->context.spans, dropped.scheduler, horizon_ns);
	}
	if (dropped.extras != capture->extra_drops_seen)
		join_note_loss(capture->context.join, LOSS_STACK_OR_NAME,
			       dropped.extras - capture->extra_drops_seen, horizon_ns);
	capture->extra_drops_seen = dropped.extras;
	map_each(followed, &capture->followed) {
		struct agent_session *agent = target_agent(followed->target);

		if (agent_session_report(agent)->is_busy)
			capture->hurries_until_ns = horizon_ns + HURRY_FOR_NS;
		agents_complete &= agent_session_read(agent, complete, followed->gone) ||
				   (probes && !agent_session_has_launches(agent));
		if (followed->gone && complete)
			unfollow(capture, followed, horizon_ns, true);
	}
	if (agents_complete)
		capture->agents_complete_ns = horizon_ns;
	else if (probes && horizon_ns > capture->agents_complete_ns + AGENT_WRITE_WAIT_NS)
		agents_complete = true;
	return complete && agents_complete ? horizon_ns : 0;
}

static void on_greeting(void *context, uint32_t pid)
{
	struct capture *capture = context;
	struct followed *earlier = map_find(&capture->followed, &pid);
	uint64_t now_ns = clock_now_ns();
	struct target *target;
	int error;

	if (earlier)
		unfollow(capture, earlier, now_ns, true);
	target = follow(capture, target_new(&capture->context, pid, TARGET_CHILD, 0));
	target_note_agent(target, now_ns);
	target_check(target, now_ns);
	error = agent_session_facts(target_agent(target)).link_error;
	if (!error || agent_session_is_starting(target_agent(target))) {
		left_out_note_reached(capture->left_out, pid);
	} else if (left_out_note_unreached(capture->left_out, pid, error)) {
		target_note_counted(target);
		unfollow(capture, map_find(&capture->followed, &pid), now_ns, false);
	}
}

/* Returns false once it has taken a tick, with greetings left. */
static bool find_agents(struct capture *capture)
{
	struct followed *followed;

	if (!capture->left_out)
		return true;
	if (capture->greetings_fd >= 0 &&
	    !greetings_take(capture->greetings_fd, clock_now_ns() + CAPTURE_TICK_MS * NS_PER_MS,
			    on_greeting, capture))
		return false;
	map_each(followed, &capture->followed) {
		if (followed->was_reached || !agent_session_link(target_agent(followed->target)))
			continue;
		followed->was_reached = true;
		left_out_note_reached(capture->left_out, followed->pid);
	}
	left_out_poll(capture->left_out);
	return true;
}

static void look_around(struct capture *capture)
{
	struct followed *followed;

	if (capture->discovery)
		discover(capture, 0);
	attacher_poll(capture->context.attacher);
	if (!capture->dropped_lately)
		return;
	capture->dropped_lately = false;
	map_each(followed, &capture->followed)
		target_check_by(followed->target, clock_now_ns() + CHECK_AFTER_DROPS_NS);
}

/* Returns false once it has taken a tick, with the cursor at the rest. */
static bool check_targets(struct capture *capture, size_t *cursor)
{
	uint64_t now_ns = clock_now_ns();
	struct followed *followed;

	while ((followed = map_next(&capture->followed, cursor))) {
		followed->gone = !target_check(followed->target, now_ns);
		if (clock_now_ns() > now_ns + CAPTURE_TICK_MS * NS_PER_MS)
			return false;
	}
	return true;
}

int capture_tick_ms(const struct capture *capture)
{
	return clock_now_ns() < capture->hurries_until_ns ? HURRIED_TICK_MS : CAPTURE_TICK_MS;
}

static void expect_next_drain(const struct capture *capture)
{
	spill_expect_drain(capture->context.attach.is_background ?
				   BACKGROUND_DRAIN_WITHIN_NS :
				   (capture_tick_ms(capture) + DRAIN_SLACK_MS) * NS_PER_MS);
}

static void settle_samples(struct capture *capture, uint64_t horizon_ns)
{
	struct join *join = capture->context.join;
	uint64_t until_ns = time_since(horizon_ns, join_is_crowded(join) ? 0 : SAMPLING_DELAY_NS);
	struct followed *followed;

	if (!capture->context.samples || !horizon_ns)
		return;
	map_each(followed, &capture->followed)
		target_settle_samples(followed->target, until_ns);
	join_hold_from(join, until_ns);
}

void capture_poll(struct capture *capture)
{
	size_t cursor = 0;
	bool done;

	do {
		uint64_t horizon_ns;

		expect_next_drain(capture);
		horizon_ns = drain(capture);
		look_around(capture);
		done = check_targets(capture, &cursor);
		done &= find_agents(capture);
		spans_flush(capture->context.spans, horizon_ns);
		settle_samples(capture, horizon_ns);
		join_flush(capture->context.join, horizon_ns);
	} while (!done);
	if (!map_count(&capture->followed))
		spill_expect_drain(0);
	closer_resume();
}

struct capture_status capture_status(const struct capture *capture)
{
	struct capture_status status = { .probes_failed = capture->probes_failed };
	const struct followed *followed;

	status.scope_lives = capture->discovery && !discovery_has_ended(capture->discovery);
	if (!capture->stopped)
		status.progress = join_progress(capture->context.join);
	map_each(followed, &capture->followed) {
		const struct target *target = followed->target;
		struct attachment_status attached = attachment_status(target_attachment(target));
		const struct agent_session *agent = target_agent(target);

		/* With no probes, nothing tells us of an exit. */
		status.processes += capture->probes || !target_has_ended(target);
		status.cuda_processes += target_maps_cuda(target);
		status.drivers +=
			capture->probes ? attached.has_driver : agent_session_link(agent) != NULL;
		status.agents_absent += target_maps_cuda(target) && attached.has_driver &&
					agent_session_is_absent(agent);
		status.agents_starting += agent_session_is_starting(agent);
		status.agents_active += agent_session_is(agent, AGENT_ACTIVE);
		status.agents_refused += agent_session_is(agent, AGENT_STOPPED);
		status.probes_failed |= attached.failed;
	}
	return status;
}

struct join *capture_join(struct capture *capture)
{
	return capture->context.join;
}

struct target *capture_next_target(const struct capture *capture, size_t *cursor)
{
	struct followed *followed = map_next(&capture->followed, cursor);

	return followed ? followed->target : NULL;
}

const struct discovery *capture_discovery(const struct capture *capture)
{
	return capture->discovery;
}

struct probes *capture_probes(struct capture *capture)
{
	return capture->probes;
}

/* The daemon goes on after a stop, and must be able to hold the closes back. */
static void remove_probes(struct capture *capture)
{
	struct followed *followed;

	closer_pause();
	map_each(followed, &capture->followed)
		target_detach(followed->target);
	attacher_remove_shared(capture->context.attacher);
	if (!capture->context.attach.is_background)
		closer_hand_over();
	closer_resume();
}

void capture_stop(struct capture *capture)
{
	struct followed *followed;
	uint64_t end_ns;

	join_begin_stop(capture->context.join, clock_now_ns());
	if (capture->probes)
		probes_set_stopped(capture->probes, true);
	end_ns = clock_now_ns();
	remove_probes(capture);
	while (!drain(capture) && clock_now_ns() < end_ns + AGENT_STOP_WAIT_NS)
		usleep(STOP_STEP_US);
	spans_stop(capture->context.spans, end_ns);
	join_stop(capture->context.join, end_ns);
	map_each(followed, &capture->followed)
		agent_session_stop(target_agent(followed->target));
	while (capture_status(capture).agents_active &&
	       clock_now_ns() < end_ns + AGENT_STOP_WAIT_NS) {
		usleep(STOP_STEP_US);
		map_each(followed, &capture->followed)
			followed->gone = target_has_ended(followed->target);
		drain(capture);
	}
	map_each(followed, &capture->followed)
		unfollow(capture, followed, end_ns, false);
	left_out_finish(capture->left_out);
	capture->left_out = NULL;
	discovery_finish(capture->discovery);
	capture->discovery = NULL;
	join_hold_from(capture->context.join, TIME_NEVER);
	join_finish(capture->context.join);
	spill_expect_drain(0);
	capture->stopped = true;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	spans_free(capture->context.spans);
	attacher_free(capture->context.attacher);
	probes_free(capture->probes);
	if (capture->greetings_fd >= 0)
		close(capture->greetings_fd);
	source_lines_free(capture->context.source_lines);
	if (capture->context.agents.cupti_fd >= 0)
		close(capture->context.agents.cupti_fd);
	map_free(&capture->followed);
	map_free(&capture->context.binaries.open);
	free(capture);
}
