// SPDX-License-Identifier: BSD-2-Clause
#include "capture/capture.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/procfs.h"
#include "capture/host/discovery.h"
#include "capture/host/namespaces.h"
#include "capture/agents/host_cupti.h"
#include "capture/agents/stand_in.h"
#include "capture/target.h"
#include "capture/probes/closer.h"
#include "capture/probes/spill.h"
#include "capture/probes/trap_cost.h"

/* An agent answers within its own limit for work in flight, unless its process is stopped. */
#define AGENT_STOP_WAIT_NS (2 * NS_PER_S)
#define STOP_STEP_US 2000

struct followed {
	struct target target; /* begins with the pid, which is the key */
	bool gone;	      /* its exit event may still be in the ring */
};

struct capture {
	struct target_context context;
	struct map followed;
	struct binaries binaries;
	struct discovery *discovery; /* NULL unless a scope is traced */
	struct stand_in *stand_in;   /* in place of the probes, or NULL */
	uint64_t start_ns;
	uint32_t drops_seen;
	uint64_t extra_drops_seen;
	bool dropped_lately;
	bool probes_failed;
	bool stopped;
};

static struct followed *follow(struct capture *capture, uint32_t pid, uint64_t start_ns)
{
	struct followed *followed = map_find(&capture->followed, &pid);

	if (followed)
		return followed;
	followed = map_obtain(&capture->followed, &pid, struct followed);
	spill_set_awake(true);
	target_init(&followed->target, &capture->context, pid, start_ns);
	return followed;
}

static void unfollow(struct capture *capture, struct followed *followed, uint64_t time_ns,
		     bool exited)
{
	capture->probes_failed |= followed->target.link_error != 0;
	target_end(&followed->target, time_ns, exited);
	source_lines_end_process(capture->context.source_lines, followed->target.pid, time_ns);
	map_delete(&capture->followed, followed);
	spill_set_awake(map_count(&capture->followed));
}

static void note_drops(struct capture *capture, uint32_t all, uint64_t time_ns)
{
	if (all == capture->drops_seen)
		return;
	capture->drops_seen = all;
	capture->dropped_lately = true;
	join_note_drops(capture->context.join, all,
			probes_dropped(capture->context.probes).thread_table, time_ns);
}

static void meet_newcomer(struct capture *capture, uint32_t pid)
{
	if (discovery_admits(capture->discovery, pid))
		follow(capture, pid, 0)->target.wants_agent = true;
	else
		probes_ignore(capture->context.probes, pid);
}

static void meet_child(struct capture *capture, const struct probe_header *fork)
{
	const struct followed *parent = map_find(&capture->followed, &fork->tid);

	if (!map_find(&capture->followed, &fork->pid))
		target_take_fork(&follow(capture, fork->pid, 0)->target,
				 parent ? &parent->target : NULL, fork->time_ns);
}

static void on_probe_event(void *context, const struct probe_header *event)
{
	struct capture *capture = context;
	struct followed *followed = map_find(&capture->followed, &event->pid);

	note_drops(capture, event->dropped, event->time_ns);
	if (followed)
		cost_meter_take(&followed->target.cost, event);
	if (followed && event->type == PROBE_CALL)
		target_take_call(&followed->target, (const void *)event);
	else if (event->type == PROBE_FORK)
		meet_child(capture, event);
	else if (event->type == PROBE_NEWCOMER && !followed)
		meet_newcomer(capture, event->pid);
	else if (!followed)
		return;
	else if (event->type == PROBE_EXEC)
		target_exec(&followed->target, event->time_ns, event->flags & PROBE_NEW_LEADER);
	else if (event->type == PROBE_EXIT)
		unfollow(capture, followed, event->time_ns, true);
	else if (event->type == PROBE_AGENT || event->type == PROBE_DRIVER_THREAD)
		target_take_cuda_start(&followed->target, event);
	else if (event->type == PROBE_STACK)
		target_take_stack(&followed->target, (const void *)event);
	else if (event->type == PROBE_HOST_STUB)
		target_take_host_stub(&followed->target, (const void *)event);
	else
		join_probe_event(followed->target.joined, event);
}

static bool read_thread(void *probes, uint32_t kernel_tid, struct thread_state *state)
{
	return probes && probes_read_thread(probes, kernel_tid, state);
}

/* Without uprobe_multi each process takes hundreds of descriptors. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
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
	struct capture *capture;
	int cupti_fd;

	if (namespaces_shift_our_clock()) {
		log_error(
			"we run in a time namespace whose clock is not the probes'; run us outside it, as with `nsenter --time=/proc/1/ns/time`");
		return NULL;
	}
	cupti_fd = open_cupti(options->cupti_path);
	if (cupti_fd < 0 && options->cupti_path)
		return NULL;
	capture = alloc_new(struct capture);
	capture->context = (struct target_context){
		.probes = options->no_bpf ? NULL :
					    probes_new(&options->probes, on_probe_event, capture),
		.binaries = &capture->binaries,
		.agent_path = options->agent_path,
		.started_with_agent = options->started_with_agent,
		.no_finalize = options->no_finalize,
		.cupti_fd = cupti_fd,
		.cupti_preferred = options->cupti_path,
	};
	if (capture->context.probes && !options->probes.host_wide && !options->probes.gated)
		capture->context.sharing = link_sharing_new(capture->context.probes);
	if (options->no_bpf)
		capture->stand_in = stand_in_new(on_probe_event, capture);
	if (capture->context.probes || capture->stand_in)
		return capture;
	if (cupti_fd >= 0)
		close(cupti_fd);
	free(capture);
	return NULL;
}

void capture_estimate_cost(struct capture *capture)
{
	if (capture->context.probes)
		trap_cost_measure_bare(capture->context.probes, &capture->context.trap_ns);
}

void capture_start(struct capture *capture, struct sink *sink)
{
	raise_descriptor_limit();
	capture->start_ns = clock_now_ns();
	capture->context.source_lines = source_lines_new(sink);
	capture->context.join = join_new(source_lines_sink(capture->context.source_lines),
					 capture->start_ns, read_thread, capture->context.probes);
}

static struct target *add(struct capture *capture, uint32_t pid, uint64_t start_ns)
{
	int error = capture->context.probes ? probes_follow(capture->context.probes, pid) : 0;

	if (error)
		log_warning("cannot follow the children of process %u: %s", pid, strerror(-error));
	return &follow(capture, pid, start_ns)->target;
}

/* One that nobody named, and that may therefore be an idle fork. */
static void add_found(struct capture *capture, uint32_t pid, uint64_t start_ns)
{
	bool known = map_find(&capture->followed, &pid);
	struct target *target = add(capture, pid, start_ns);

	target->idle_fork |= !known;
	target->wants_agent |= !known;
	target->next_check_ns = 0;
}

static void share_links(struct capture *capture)
{
	struct followed *followed;

	map_each(followed, &capture->followed)
		target_keep_own_links(&followed->target);
	capture->context.shared_links = shared_links_new(capture->context.probes);
}

static void stop_sharing_links(struct capture *capture)
{
	struct shared_links *shared = capture->context.shared_links;
	struct followed *followed;

	log_debug("a process that is not traced uses our job's libraries, so no links are shared");
	capture->context.shared_links = NULL;
	map_each(followed, &capture->followed)
		target_replace_shared_links(&followed->target);
	shared_links_free(shared);
}

static bool is_child_of_followed(const struct capture *capture, uint32_t pid)
{
	struct process_status status;

	return procfs_status_of(pid, &status) && map_find(&capture->followed, &status.parent);
}

/* Each is followed before its children are listed, so none can be born in between unseen. */
void capture_add_running(struct capture *capture, uint32_t root)
{
	size_t known = 0;

	add(capture, root, capture->start_ns)->idle_fork = false;
	while (known != map_count(&capture->followed)) {
		struct pid_list all = { 0 };

		known = map_count(&capture->followed);
		procfs_list(&all);
		array_each(pid, &all.pids) {
			if (*pid != (uint32_t)getpid() && !map_find(&capture->followed, pid) &&
			    is_child_of_followed(capture, *pid))
				add_found(capture, *pid, capture->start_ns);
		}
		array_free(&all.pids);
	}
}

static void discover(struct capture *capture, uint64_t start_ns)
{
	struct pid_list found = { 0 };

	discovery_poll(capture->discovery, clock_now_ns(), &found);
	array_each(pid, &found.pids)
		add_found(capture, *pid, start_ns);
	array_free(&found.pids);
}

void capture_add_scope(struct capture *capture, struct scope *scope)
{
	if (!probes_are_gated(capture->context.probes))
		capture->context.shared_links = shared_links_new(capture->context.probes);
	capture->discovery = discovery_new(scope);
	probes_admit_newcomers(capture->context.probes);
	discover(capture, capture->start_ns);
}

void capture_add_job(struct capture *capture, uint32_t pid, const char *library_path, int beacon_fd)
{
	if (capture->stand_in) {
		stand_in_listen(capture->stand_in, beacon_fd);
		return;
	}
	probes_watch_signals(capture->context.probes, pid);
	target_link_likely(add(capture, pid, 0), library_path);
}

void capture_allow_injection(struct capture *capture)
{
	capture->context.inject = capture->context.agent_path;
}

/* The horizon follows the marks, so that it is later than the call of every log before them. */
static bool drain_stand_in(struct capture *capture)
{
	uint64_t horizon_ns = clock_now_ns(), lost;
	struct followed *followed;
	bool complete = true;

	map_each(followed, &capture->followed)
		complete &= stand_in_collect(capture->stand_in, followed->target.pid,
					     followed->target.agent, followed->gone);
	lost = stand_in_deliver(capture->stand_in, horizon_ns);
	if (lost)
		join_note_calls_lost(capture->context.join, lost, horizon_ns);
	return complete;
}

/* Returns the time before which every probe event has been read, or 0. */
static uint64_t drain(struct capture *capture)
{
	struct probes *probes = capture->context.probes;
	uint64_t horizon_ns = clock_now_ns();
	struct probe_drops dropped = probes ? probes_dropped(probes) : (struct probe_drops){ 0 };
	struct followed *followed;
	bool complete;

	map_each(followed, &capture->followed)
		target_mark_agent(&followed->target);
	complete = probes ? probes_drain(probes) : drain_stand_in(capture);
	if (complete)
		note_drops(capture, dropped.all, horizon_ns);
	if (dropped.extras != capture->extra_drops_seen)
		join_note_loss(capture->context.join, LOSS_STACK_OR_NAME,
			       dropped.extras - capture->extra_drops_seen, horizon_ns);
	capture->extra_drops_seen = dropped.extras;
	map_each(followed, &capture->followed) {
		target_read_agent(&followed->target, complete);
		if (followed->gone && complete)
			unfollow(capture, followed, horizon_ns, true);
	}
	return complete ? horizon_ns : 0;
}

static void look_around(struct capture *capture)
{
	struct target_context *context = &capture->context;
	enum sharing_change change =
		context->sharing ? link_sharing_poll(context->sharing) : SHARING_UNCHANGED;
	struct followed *followed;

	if (capture->stand_in)
		stand_in_greet(capture->stand_in);
	if (capture->discovery)
		discover(capture, 0);
	if (change == SHARING_BEGINS)
		share_links(capture);
	else if (change == SHARING_ENDS)
		stop_sharing_links(capture);
	if (context->shared_links)
		shared_links_release_unused(context->shared_links, clock_now_ns());
	if (!capture->dropped_lately)
		return;
	capture->dropped_lately = false;
	map_each(followed, &capture->followed)
		target_note_drops(&followed->target, clock_now_ns());
}

/* Returns false once it has taken a tick, with the cursor at the rest. */
static bool check_targets(struct capture *capture, size_t *cursor)
{
	uint64_t now_ns = clock_now_ns();
	struct followed *followed;

	while ((followed = map_next(&capture->followed, cursor))) {
		followed->gone = !target_check(&followed->target, now_ns);
		if (clock_now_ns() > now_ns + CAPTURE_TICK_MS * NS_PER_MS)
			return false;
	}
	return true;
}

void capture_poll(struct capture *capture)
{
	size_t cursor = 0;
	bool done;

	do {
		uint64_t horizon_ns = drain(capture);

		look_around(capture);
		done = check_targets(capture, &cursor);
		join_flush(capture->context.join, horizon_ns);
	} while (!done);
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
		const struct target *target = &followed->target;

		/* With no probes, nothing tells us of an exit. */
		status.processes += !capture->stand_in || !procfs_has_ended(target->proc_fd);
		status.cuda_processes += target->maps_cuda;
		status.drivers +=
			capture->stand_in ? target->agent != NULL : target_has_driver(target);
		status.agents_absent += target_lacks_agent(target);
		status.agents_starting += target->entry.running || target->lease_due_ns ||
					  target_agent_is(target, AGENT_ASLEEP);
		status.agents_active += target_agent_is(target, AGENT_ACTIVE);
		status.agents_refused += target_agent_is(target, AGENT_STOPPED);
		status.probes_failed |= target->link_error != 0;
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

	return followed ? &followed->target : NULL;
}

const struct discovery *capture_discovery(const struct capture *capture)
{
	return capture->discovery;
}

void capture_open_waits(struct capture *capture, struct open_calls *list)
{
	join_open_waits(capture->context.join, list);
	array_each(wait, &list->calls)
		source_lines_add_stack(capture->context.source_lines, wait->process, wait->stack);
}

struct probes *capture_probes(struct capture *capture)
{
	return capture->context.probes;
}

/* The daemon goes on after a stop, and must be able to hold the closes back. */
static void remove_probes(struct capture *capture)
{
	struct probes *probes = capture->context.probes;
	struct followed *followed;

	closer_pause();
	map_each(followed, &capture->followed)
		target_unlink(&followed->target);
	shared_links_free(capture->context.shared_links);
	capture->context.shared_links = NULL;
	if (probes && !probes_are_gated(probes))
		closer_hand_over();
	closer_resume();
}

void capture_stop(struct capture *capture)
{
	struct followed *followed;
	uint64_t end_ns;

	if (capture->stand_in) {
		drain(capture);
		stand_in_stop(capture->stand_in);
	} else {
		probes_set_stopped(capture->context.probes, true);
	}
	end_ns = clock_now_ns();
	remove_probes(capture);
	while (!drain(capture) && clock_now_ns() < end_ns + AGENT_STOP_WAIT_NS)
		usleep(STOP_STEP_US);
	join_stop(capture->context.join, end_ns);
	map_each(followed, &capture->followed) {
		if (followed->target.agent)
			agent_link_stop(followed->target.agent);
	}
	while (capture_status(capture).agents_active &&
	       clock_now_ns() < end_ns + AGENT_STOP_WAIT_NS) {
		usleep(STOP_STEP_US);
		map_each(followed, &capture->followed)
			followed->gone = procfs_has_ended(followed->target.proc_fd);
		drain(capture);
	}
	map_each(followed, &capture->followed)
		unfollow(capture, followed, end_ns, false);
	discovery_finish(capture->discovery);
	capture->discovery = NULL;
	join_finish(capture->context.join);
	capture->stopped = true;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	link_sharing_free(capture->context.sharing);
	probes_free(capture->context.probes);
	stand_in_free(capture->stand_in);
	source_lines_free(capture->context.source_lines);
	if (capture->context.cupti_fd >= 0)
		close(capture->context.cupti_fd);
	map_free(&capture->followed);
	map_free(&capture->binaries.open);
	free(capture);
}
