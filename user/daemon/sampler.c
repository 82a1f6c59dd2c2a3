// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/sampler.h"

#include <errno.h>
#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "capture/probes/closer.h"

#define IDLE_TICK_NS NS_PER_S
#define TICK_NS (100 * NS_PER_MS)
/* Each tick visits every process. */
#define CROWDED_TICK_NS (250 * NS_PER_MS)
/* A window can outrun its credit by this much time. */
#define WINDOW_TICK_NS (20 * NS_PER_MS)
/* Without uprobe_multi each probe has a descriptor, and they are closed one at a time. */
#define CLOSE_NS (100 * NS_PER_MS)
#define BACKLOG_MAX 4096
/* Setting a probe waits for every process that maps the driver, and a tick must end in time. */
#define ADMITTING_MAX_NS (5 * NS_PER_S)
/* Of processes that map the driver: see gated_links.h. */
#define CROWD_MIN 16

struct sampled {
	uint64_t program; /* its target's */
	uint64_t tick;
	uint64_t found_ns, accounted_ns;
	uint32_t identity_version;
	bool wants_device_times;
	bool uses_cuda;
	uint64_t load[GATE_LEVELS];
	struct account account;
	struct budget budget;
	struct window window;
};

static struct gated_links *links_of(const struct target *target)
{
	return attachment_gated_links(target_attachment(target));
}

static void give_up(struct sampled *process, struct target *target, enum standing standing)
{
	agent_session_stop(target_agent(target));
	agent_session_release(target_agent(target));
	target_detach(target);
	process->account.standing = standing;
	process->window = (struct window){ 0 };
}

static void fail(struct sampled *process, struct target *target, int error)
{
	if (error == -EOPNOTSUPP)
		log_warning(
			"process %u is not watched: this kernel would let its seccomp filter kill it for our return probes. Update the kernel",
			target_pid(target));
	else if (error != -ESRCH && error != -ENOENT)
		log_warning(
			"process %u is not watched: %s. Check `ulimit -n`, and leave out idle processes with --exclude",
			target_pid(target),
			error == -ENOSPC ? "there are too many" : strerror(-error));
	give_up(process, target, error == -EOPNOTSUPP ? STANDING_UNSAFE : STANDING_FAILED);
}

/* A process may rename itself into an exclusion, but never out of one. */
static void judge(struct sampler *sampler, struct sampled *process, struct target *target)
{
	const struct sampler_options *options = sampler->options;
	const struct program_identity *identity = target_identity(target);
	struct workload_labels *labels = &process->account.labels;

	process->identity_version = identity->version;
	*labels = labels_of(identity->name, identity->container, identity->container_name,
			    identity->pod, identity->job.id, identity->rank);
	process->wants_device_times =
		selectors_match(&options->device_times, labels, identity->proc_fd);
	if (selectors_match(&options->excluded, labels, identity->proc_fd)) {
		give_up(process, target, STANDING_EXCLUDED);
	} else if (process->account.standing <= STANDING_QUEUED &&
		   selectors_need_names(&options->excluded, labels, identity->container_name)) {
		log_warning(
			"process %u is not watched: --exclude may mean it, and the name of its pod %s or of its container is unknown. Let the daemon list /var/log/pods and /var/log/containers",
			target_pid(target), labels->pod.text);
		give_up(process, target, STANDING_FAILED);
	}
}

/* A renewal makes a new target of every process, which must not lift a back-off. */
static void inherit(struct sampler *sampler, struct sampled *process)
{
	const struct sampled *earlier;

	map_each(earlier, &sampler->processes) {
		if (earlier != process && earlier->account.pid == process->account.pid) {
			process->found_ns = earlier->found_ns;
			process->budget = earlier->budget;
			process->window.saw_calls = earlier->window.saw_calls;
		}
	}
}

static void meet(struct sampler *sampler, struct sampled *process, struct target *target)
{
	const struct sampler_options *options = sampler->options;

	process->account.pid = target_pid(target);
	process->account.standing = STANDING_QUEUED;
	process->found_ns = clock_now_ns();
	process->budget = budget_new(options->budget, options->windows.period_ns);
	inherit(sampler, process);
	judge(sampler, process, target);
}

/*
 * Processes may end faster than their probes can be removed. So once many are waiting for that, a
 * process gets probes only if it has lived as long as they will take.
 */
static bool has_room_for(const struct sampled *process, uint64_t now_ns)
{
	size_t backlog = closer_backlog(), most = MIN((size_t)getdtablesize() / 2, BACKLOG_MAX);

	return backlog <= most / 8 ||
	       (backlog <= most && time_since(now_ns, process->found_ns) >= backlog * CLOSE_NS);
}

static void admit(struct sampled *process, struct target *target)
{
	int error = target_begin_gating(target);

	process->account.standing = STANDING_WATCHED;
	process->account.elapsed_ns = 0;
	if (error)
		fail(process, target, error);
}

static void charge(struct sampler *sampler, struct sampled *process, struct target *target)
{
	const struct gated_links *links = links_of(target);
	struct account *account = &process->account;
	enum gate_level base = process->budget.base;
	uint64_t cost_ns[GATE_LEVELS];

	for (int level = 0; level < GATE_LEVELS; level++) {
		uint64_t load = gated_links_load(links, level);

		cost_ns[level] = (load - process->load[level]) * sampler->trap_ns;
		process->load[level] = load;
		account->cost_ns += cost_ns[level];
		process->window.saw_calls |= level != GATE_NOTHING && cost_ns[level];
	}
	account->uses_gpu = process->window.saw_calls;
	budget_charge(&process->budget, account->level, account->elapsed_ns, cost_ns);
	account->backed_off = process->budget.base < base;
	if (account->backed_off)
		log_info(
			"Process %u (%s) calls too often for --budget, so its %s now only sampled.",
			target_pid(target), account->labels.program.text,
			process->budget.base == GATE_SYNCS ? "copies are" : "syncs and copies are");
	if (!links_of(target)->names_shed && budget_cannot_afford_names(&process->budget)) {
		log_info(
			"Process %u (%s) looks up kernels or frees Python code too often for --budget, so it loses those names.",
			target_pid(target), account->labels.program.text);
		target_shed_names(target);
	}
}

/* It comes before a change of level, so that the calls from before the last one are known. */
static void drop_spare_returns(struct target *target)
{
	for (int level = GATE_SYNCS; level < GATE_LEVELS; level++) {
		if (gated_links_has_spare_returns(links_of(target), level) &&
		    !join_awaited_returns(target_joined(target)).at_level[level])
			gated_links_drop_returns(links_of(target), level);
	}
}

/* An agent's rings must be read often. Without one, it is only the credit that can run out. */
static uint64_t window_tick_ns(const struct sampler *sampler, const struct sampled *process,
			       const struct target *target)
{
	if (!sampler->is_crowded || agent_session_link(target_agent(target)) ||
	    process->account.level < GATE_ALL)
		return WINDOW_TICK_NS;
	return MAX((uint64_t)fmin(budget_time_left_ns(&process->budget) / 4, TICK_NS * 1.0),
		   WINDOW_TICK_NS);
}

static void steer(struct sampler *sampler, struct sampled *process, struct target *target,
		  uint64_t now_ns)
{
	struct window *window = &process->window;
	enum window_phase before = window->phase;
	int error;

	links_of(target)->is_crowded |= sampler->is_crowded;
	drop_spare_returns(target);
	window_advance(window, &sampler->options->windows, target, &process->budget,
		       process->wants_device_times, now_ns);
	error = gated_links_set_level(
		links_of(target), window->phase == WINDOW_OPEN ? GATE_ALL : process->budget.base);
	if (error) {
		fail(process, target, error);
		return;
	}
	sampler->next_tick_ns = MIN(sampler->next_tick_ns, window->due_ns);
	if (before != WINDOW_CLOSED || window->phase != WINDOW_CLOSED)
		sampler->next_tick_ns = MIN(sampler->next_tick_ns,
					    now_ns + window_tick_ns(sampler, process, target));
}

/* Each probe would be a perf event, and removing those holds up every other process's links. */
static void watch_only_for_stalls(struct sampled *process, struct target *target)
{
	if (!links_of(target)->names_shed)
		log_warning(
			"process %u is watched only for stalls, since its main thread has left. Trace it with -p to see its calls",
			target_pid(target));
	gated_links_shed_names(links_of(target));
	process->budget.base = GATE_NOTHING;
	gated_links_set_level(links_of(target), GATE_NOTHING);
}

static void begin_account(struct sampled *process, uint64_t now_ns)
{
	process->account.elapsed_ns = time_since(now_ns, process->accounted_ns ?: now_ns);
	process->account.cost_ns = 0;
	process->account.backed_off = false;
	process->accounted_ns = now_ns;
}

static void visit(struct sampler *sampler, struct target *target, uint64_t tick_ns)
{
	struct sampled *process = map_obtain(&sampler->processes,
					     &(uint64_t){ target_program(target) }, struct sampled);
	struct account *account = &process->account;
	uint64_t now_ns = clock_now_ns();
	enum gate_level level;

	begin_account(process, now_ns);
	if (!process->tick)
		meet(sampler, process, target);
	else if (process->identity_version != target_identity(target)->version)
		judge(sampler, process, target);
	process->tick = sampler->ticks;
	process->uses_cuda = target_uses_cuda(target);
	if (account->standing == STANDING_QUEUED && now_ns < tick_ns + ADMITTING_MAX_NS &&
	    has_room_for(process, now_ns))
		admit(process, target);
	if (account->standing == STANDING_WATCHED) {
		charge(sampler, process, target);
		if (target_main_thread_left(target))
			watch_only_for_stalls(process, target);
		else
			steer(sampler, process, target, now_ns);
	}
	account->base = process->budget.base;
	level = gated_links_level(links_of(target));
	/* Linking takes milliseconds, which belong to the level before. */
	if (level > account->level) {
		process->accounted_ns = clock_now_ns();
		account->elapsed_ns += process->accounted_ns - now_ns;
	}
	array_push(&sampler->accounts, *account);
	account->level = level;
	account->device_times =
		level == GATE_ALL && agent_session_is(target_agent(target), AGENT_ACTIVE);
}

static void count_if_missed(const struct sampler *sampler, const struct sampled *ended,
			    struct capture *capture)
{
	const struct sampled *other;

	if (ended->account.standing != STANDING_QUEUED || !ended->uses_cuda)
		return;
	map_each(other, &sampler->processes) {
		if (other != ended && other->account.pid == ended->account.pid)
			return;
	}
	sink_put(join_definer(capture_join(capture))->sink, LOSS,
		 .loss = { clock_now_ns(), 1, LOSS_PROCESS_UNTRACED });
}

void sampler_tick(struct sampler *sampler, struct capture *capture)
{
	uint64_t now_ns = clock_now_ns();
	struct sampled *process;
	struct target *target;
	size_t targets = 0;

	sampler->ticks++;
	sampler->accounts.count = 0;
	sampler->next_tick_ns = now_ns + IDLE_TICK_NS;
	for (size_t cursor = 0; (target = capture_next_target(capture, &cursor)); targets++) {
		if (target_identity(target)->name &&
		    (attachment_status(target_attachment(target)).has_driver ||
		     map_find(&sampler->processes, &(uint64_t){ target_program(target) })))
			visit(sampler, target, now_ns);
	}
	sampler->is_crowded = targets >= CROWD_MIN;
	if (targets)
		sampler->next_tick_ns =
			MIN(sampler->next_tick_ns,
			    now_ns + (sampler->is_crowded ? CROWDED_TICK_NS : TICK_NS));
	map_each(process, &sampler->processes) {
		if (process->tick == sampler->ticks)
			continue;
		begin_account(process, now_ns);
		count_if_missed(sampler, process, capture);
		process->account.ended = true;
		array_push(&sampler->accounts, process->account);
		map_delete(&sampler->processes, process);
	}
}

void sampler_free(struct sampler *sampler)
{
	map_free(&sampler->processes);
	array_free(&sampler->accounts);
}
