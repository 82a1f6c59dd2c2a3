// SPDX-License-Identifier: BSD-2-Clause
#include "capture/target.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/procfs.h"
#include "capture/agents/caveat.h"
#include "capture/host/driver_threads.h"
#include "capture/target_parts.h"

/* Nothing tells us of a dlopen. A process with no driver yet is looked at more often. */
#define CHECK_PERIOD_NS (20 * NS_PER_MS)
#define RECHECK_PERIOD_NS (250 * NS_PER_MS)
/* The daemon hears of a new CUDA library from its discovery. */
#define GATED_CHECK_PERIOD_NS (2 * NS_PER_S)
#define AFTER_DROPS_NS NS_PER_S
/* A process that still runs, and began CUDA less than this before the end, has missed nothing. */
#define LINKING_NS NS_PER_S

void target_update_caveat(struct target *target)
{
	char *text = caveat_describe(&(struct caveat_facts){
		.agent_path = target->context->agent_path,
		.started_with_agent = target->context->started_with_agent,
		.link_error = target->agent_error,
		.injecting = target->context->inject,
		.why_not_injected = target->entry.why_not,
		.report = &target->report,
		.missed_start = target->newborn && target->late,
		.sampled = target_is_gated(target),
		.no_bpf = !target->context->probes,
		.no_return_probes = target->no_return_probes,
		.python_trouble = target->interpreter.trouble,
	});

	join_set_late(target->joined, target->late);
	join_set_caveat(target->joined, text);
	free(text);
}

static void describe(struct target *target)
{
	program_identity_read(&target->identity);
	source_lines_add_process(target->context->source_lines, target->pid, target->proc_fd);
}

static void begin_program(struct target *target, uint64_t start_ns)
{
	static uint64_t programs;

	target->program = ++programs;
	target->joined = join_add_process(target->context->join, target->pid, start_ns);
	target->identity = program_identity_new(target->joined, target->proc_fd);
	target->stacks = stacks_new(join_definer(target->context->join), target->context->binaries,
				    target->proc_fd, probes_taught_rules(target->context->probes));
	target->newborn = !start_ns;
	target->maps_cuda = target->wants_agent = target->agent_was_expected = false;
	target->idle_fork = target->has_driver_thread = target->called = false;
	target->cuda_began_ns = target->library_kib = target->next_check_ns = target->lease_due_ns =
		0;
	target->agent_error = -ENOENT;
	target->report = (struct agent_report){ 0 };
	target->warned_of_cupti = false;
	target->cost = (struct cost_meter){ 0 };
	target_update_caveat(target);
}

void target_init(struct target *target, struct target_context *context, uint32_t pid,
		 uint64_t start_ns)
{
	*target = (struct target){ .pid = pid, .proc_fd = procfs_open(pid), .context = context };
	begin_program(target, start_ns);
	target->wants_agent = start_ns;
}

void target_take_fork(struct target *target, const struct target *parent, uint64_t time_ns)
{
	/* A driver that works with no thread that we know would not tell us of the child either. */
	target->idle_fork = !parent || parent->has_driver_thread || !parent->called;
	target->next_check_ns = target->idle_fork ? TIME_NEVER : time_ns + CHECK_PERIOD_NS;
}

static void wake(struct target *target)
{
	target->newborn |= target->idle_fork;
	target->idle_fork = false;
	target->next_check_ns = 0;
}

void target_take_cuda_start(struct target *target, const struct probe_header *event)
{
	target->cuda_began_ns = target->cuda_began_ns ?: event->time_ns;
	target->has_driver_thread |= event->type == PROBE_DRIVER_THREAD;
	target->wants_agent |= event->type == PROBE_AGENT;
	program_identity_expect_rank(&target->identity);
	wake(target);
}

void target_note_drops(struct target *target, uint64_t now_ns)
{
	target->next_check_ns = MIN(target->next_check_ns, now_ns + AFTER_DROPS_NS);
}

static void prepare_stacks(struct target *target)
{
	if (probes_take_stacks(target->context->probes))
		stacks_look(target->stacks);
	interpreter_find(&target->interpreter, target->context->probes, target->pid,
			 target->proc_fd, target->stacks);
}

static void link_mapped(struct target *target, bool filtered)
{
	struct mapped_libraries mapped = { 0 };
	int error = program_cuda_libraries(target->proc_fd, &mapped);
	struct probes *probes = target->context->probes;

	if (error && probes)
		target_note_link_failure(target, error);
	if (mapped.list.count && !target->maps_cuda && !target->newborn)
		target->has_driver_thread |= driver_threads_exist(target->proc_fd);
	target->maps_cuda |= mapped.list.count != 0;
	if (mapped.list.count || !probes)
		describe(target);
	if (mapped.list.count && probes && (!target_is_gated(target) || target->watch_links.gate))
		prepare_stacks(target);
	for (size_t i = 0; probes && i < mapped.list.count; i++)
		target_link_library(target, &mapped.list.items[i], filtered);
	array_free(&mapped.list);
}

bool target_lacks_agent(const struct target *target)
{
	return target->agent_error == -ENOENT && target->maps_cuda &&
	       (target_has_driver(target) || !target->context->probes);
}

static void inject_if_wanted(struct target *target)
{
	if (target->context->inject && !target->wants_agent && target_lacks_agent(target))
		agent_entry_try(&target->entry, target->proc_fd, target->context->agent_path,
				target->newborn);
}

static uint64_t check_period_ns(const struct target *target)
{
	if (target_is_gated(target))
		return GATED_CHECK_PERIOD_NS;
	return target->maps_cuda && target_has_driver(target) ? RECHECK_PERIOD_NS : CHECK_PERIOD_NS;
}

bool target_check(struct target *target, uint64_t now_ns)
{
	struct process_status status;

	target->wants_agent |= agent_entry_collect(&target->entry);
	inject_if_wanted(target);
	if (target->lease_due_ns) {
		target_find_agent(target);
		target_update_caveat(target);
	}
	program_identity_follow_rank(&target->identity, now_ns);
	if (target->agent_was_expected && target_lacks_names(target))
		target->library_kib = target->next_check_ns = 0;
	if (now_ns < target->next_check_ns && !target->wants_agent)
		return true;
	if (!procfs_status(target->proc_fd, &status) || status.ended)
		return false;
	target->idle_fork = target->idle_fork && driver_threads_show_idle_fork(target->proc_fd);
	if (target->idle_fork) {
		target->wants_agent = false;
		target->next_check_ns = TIME_NEVER;
		return true;
	}
	target->inner_pid = status.inner_pid;
	target->filtered = status.seccomp;
	/* Probes first: an agent that holds cuInit lets go as soon as it has its request. */
	if (status.library_kib != target->library_kib || target->wants_agent) {
		target->library_kib = status.library_kib;
		link_mapped(target, status.seccomp);
		if (target->wants_agent && !target_is_gated(target))
			target_find_agent(target);
		target->agent_was_expected =
			target->wants_agent || target_agent_is(target, AGENT_ASLEEP);
		target->wants_agent = false;
		target_update_caveat(target);
		inject_if_wanted(target);
	}
	target->next_check_ns = now_ns + check_period_ns(target);
	return true;
}

void target_take_stack(struct target *target, const struct probe_stack *event)
{
	/* Unwinding can stall us, and until we know its interpreter a newborn sends native stacks.
	 */
	if (!target->library_kib) {
		wake(target);
		target_check(target, clock_now_ns());
	}
	join_stack(target->joined, event, stacks_resolve(target->stacks, event));
}

void target_take_call(struct target *target, const struct probe_call *event)
{
	if (target->idle_fork)
		wake(target);
	target->called = target->entry.called = true;
	if (event->stack_key)
		join_stack(target->joined, &(struct probe_stack){ event->header, event->stack },
			   stacks_recall(target->stacks, event));
	join_probe_event(target->joined, &event->header);
}

void target_take_host_stub(struct target *target, const struct probe_host_stub *event)
{
	join_runtime_launch(target->joined, &event->call, stacks_name_stub(target->stacks, event));
}

int target_begin_watching(struct target *target)
{
	int error =
		probes_may_return(target->context->probes, target->filtered) ?
			watch_begin(&target->watch_links, target->context->probes, target->pid) :
			-EOPNOTSUPP;

	if (error)
		return error;
	join_note_gap(target->joined);
	prepare_stacks(target);
	target_update_caveat(target);
	return 0;
}

void target_shed_names(struct target *target)
{
	watch_shed_names(&target->watch_links);
	join_forget_kernel_names(target->joined);
	interpreter_unlink(&target->interpreter, target->context->probes, target->pid);
}

void target_stop_watching(struct target *target)
{
	interpreter_unlink(&target->interpreter, target->context->probes, target->pid);
	watch_end(&target->watch_links);
}

/* Whether it began CUDA, and any calls that it made went by unseen. */
static bool went_untraced(const struct target *target, uint64_t end_ns, bool exited)
{
	uint64_t began_ns = target->cuda_began_ns;

	if (!began_ns || target->called || (!exited && end_ns < began_ns + LINKING_NS))
		return false;
	if (!target->context->probes)
		return !target->report.held || !target->report.active_from_ns;
	return !target_has_driver(target) ||
	       (!target->report.held && target_linked_driver_after(target, began_ns));
}

static void end_program(struct target *target, uint64_t time_ns, bool writers_gone)
{
	target_close_agent(target, writers_gone);
	if (went_untraced(target, time_ns, writers_gone))
		join_note_untraced_process(target->context->join, time_ns);
	agent_entry_forget(&target->entry);
	program_identity_free(&target->identity);
	interpreter_forget(&target->interpreter, target->context->probes, target->pid);
	stacks_free(target->stacks);
	join_set_call_cost(target->joined,
			   cost_meter_per_call_ns(&target->cost, target->context->trap_ns));
	join_end_process(target->joined, time_ns);
}

void target_unlink(struct target *target)
{
	array_each(library, &target->libraries) {
		probe_links_close(&library->links);
		shared_library_leave(library->shared);
		library->shared = NULL;
	}
	probe_links_close(&target->name_links);
	target_stop_watching(target);
}

void target_exec(struct target *target, uint64_t time_ns, bool new_leader)
{
	program_identity_undo_after(&target->identity, time_ns);
	end_program(target, time_ns, true);
	/* Links outlive an exec, but they belong to the thread that led the process. */
	if (new_leader || target_shares_links(target) || target_is_gated(target)) {
		target_unlink(target);
		array_free(&target->libraries);
	}
	target->late = target_linked_driver_after(target, time_ns);
	begin_program(target, 0);
	if (target->libraries.count)
		describe(target);
}

void target_end(struct target *target, uint64_t time_ns, bool exited)
{
	end_program(target, time_ns, exited);
	target_unlink(target);
	array_free(&target->libraries);
	if (target->proc_fd >= 0)
		close(target->proc_fd);
}
