// SPDX-License-Identifier: BSD-2-Clause
#include "capture/target.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/procfs.h"
#include "capture/coverage.h"
#include "capture/host/driver_threads.h"
#include "capture/probes/cost_meter.h"
#include "capture/probes/interpreter.h"

/* Nothing tells us of a dlopen. A process with no driver yet is looked at more often. */
#define CHECK_PERIOD_NS (20 * NS_PER_MS)
#define RECHECK_PERIOD_NS (250 * NS_PER_MS)
/* The daemon hears of a new CUDA library from its discovery. */
#define BACKGROUND_CHECK_PERIOD_NS (2 * NS_PER_S)
/* It doubles with each search. */
#define PYTHON_SEARCH_GAP_NS (10 * NS_PER_MS)
#define PYTHON_SEARCHES_MAX 8

/* What ends with an exec. */
struct program {
	uint64_t serial;
	struct join_process *joined;
	struct program_identity identity;
	struct agent_session *agent;
	struct stacks *stacks;
	struct span_process *spans;
	struct sampling *sampling;
	struct interpreter interpreter;
	struct cost_meter cost;
	struct checked_calls checked_calls;

	bool newborn;	/* it began during the trace */
	bool idle_fork; /* it is left alone until it initialises CUDA */
	bool maps_cuda, has_driver_thread, called;
	uint64_t cuda_began_ns; /* when it was seen to initialise CUDA, or 0 */
	uint64_t reached_ns;	/* the end of our first look after that, or 0 */
	bool announced_agent;
	bool late; /* it may have made calls before it had probes */

	uint64_t next_check_ns;
	uint64_t library_kib; /* at the last check; 0 to look at its libraries in any case */
	bool wants_agent;     /* look for one at the next check */
	uint64_t next_agent_search_ns;
	bool put_off_names;
	uint64_t next_python_search_ns;
	uint32_t python_searches;
};

struct target {
	struct target_context *context;
	uint32_t pid;
	int proc_fd; /* negative if it was gone before we could look */
	/* Once the main thread has left, proc_fd is of this one, and main_fd of the process. */
	uint32_t living_tid;
	int main_fd;
	bool filtered; /* by seccomp */
	bool detached;
	struct attachment *attachment;
	struct program program;
};

static struct probes *probes_of(const struct target *target)
{
	return attachment_owner(target->attachment).probes;
}

static void update_caveat(struct target *target)
{
	const struct program *program = &target->program;
	struct caveat_facts facts = agent_session_facts(program->agent);
	char *text;

	facts.agent_was_there = program->announced_agent;
	facts.files_too_small = program->maps_cuda && agent_session_is_absent(program->agent) &&
				!agent_link_fits_file_limit(target->proc_fd);
	facts.missed_start = program->newborn && program->late;
	facts.sampled = target->context->attach.traces_in_windows;
	facts.no_bpf = !target->context->attach.has_probes;
	facts.no_return_probes = attachment_status(target->attachment).no_return_probes;
	facts.python_trouble = program->interpreter.trouble;
	text = caveat_describe(&facts);
	join_set_late(program->joined, program->late);
	join_set_caveat(program->joined, text);
	free(text);
}

static void describe(struct target *target)
{
	program_identity_read(&target->program.identity);
	source_lines_add_process(target->context->source_lines, target->pid, target->proc_fd);
}

static struct stacks *new_stacks(const struct target *target, struct taught_rules *taught)
{
	struct target_context *context = target->context;

	return stacks_new(join_definer(context->join), &context->binaries, target->proc_fd, taught);
}

static void begin_program(struct target *target, uint64_t start_ns, bool late)
{
	static uint64_t programs;
	struct target_context *context = target->context;
	struct join_process *joined = join_add_process(context->join, target->pid, start_ns);
	struct sampling *sampling =
		context->samples ? sampling_new(joined, target->proc_fd, new_stacks(target, NULL)) :
				   NULL;
	struct agent_session_parts parts = { target->attachment, joined,
					     spans_add_process(context->spans, joined, target->pid),
					     sampling };

	target->program = (struct program){
		.serial = ++programs,
		.joined = joined,
		.identity = program_identity_new(joined, target->proc_fd),
		.agent = agent_session_new(&context->agents, target->proc_fd,
					   new_stacks(target, NULL), parts),
		.stacks = new_stacks(target, probes_taught_rules(probes_of(target))),
		.sampling = sampling,
		.spans = parts.spans,
		.newborn = !start_ns,
		.late = late,
	};
	join_set_sources(joined, target->proc_fd, context->attach.has_probes);
	update_caveat(target);
}

struct target *target_new(struct target_context *context, uint32_t pid, enum target_origin origin,
			  uint64_t start_ns)
{
	struct target *target = alloc_new(struct target);

	*target = (struct target){ context, pid, procfs_open(pid), .living_tid = pid };
	target->main_fd = target->proc_fd;
	target->attachment = attachment_new(context->attacher, pid, target->proc_fd);
	begin_program(target, start_ns, false);
	target->program.wants_agent = origin != TARGET_CHILD;
	target->program.idle_fork = origin == TARGET_FOUND;
	return target;
}

struct target *target_new_fork(struct target_context *context, const struct probe_header *fork,
			       const struct target *parent)
{
	struct target *target = target_new(context, fork->pid, TARGET_CHILD, 0);
	struct program *program = &target->program;

	spans_note_birth(program->spans, fork->time_ns);
	if (parent)
		stacks_inherit_python(program->stacks, parent->program.stacks, target->proc_fd);
	/* A driver that works with no thread that we know would not tell us of the child either. */
	program->idle_fork =
		!parent || parent->program.has_driver_thread || !parent->program.called;
	program->next_check_ns = program->idle_fork ? TIME_NEVER : fork->time_ns + CHECK_PERIOD_NS;
	return target;
}

static void prepare_stacks(struct target *target)
{
	struct program *program = &target->program;
	bool by_agent = target->context->agents.take_stacks;

	if (!by_agent && (!probes_of(target) || probes_options(probes_of(target))->no_stacks))
		return;
	stacks_look(program->stacks);
	interpreter_find(&program->interpreter, attachment_owner(target->attachment),
			 target->proc_fd, program->stacks);
	if (by_agent)
		agent_session_note_code(program->agent, &program->interpreter.description,
					program->stacks);
	sampling_set_python(program->sampling, &program->interpreter.description, program->stacks);
}

/* CUPTI names kernels itself. Where it has worked in this job, it will most likely work again. */
static bool expects_cupti(const struct target *target)
{
	const struct agent_settings *agents = &target->context->agents;
	const struct program *program = &target->program;

	return agents->started_with_agent && agents->cupti_has_started &&
	       (program->wants_agent || agent_session_is(program->agent, AGENT_ASLEEP) ||
		(!program->cuda_began_ns && !program->called));
}

static bool needs_names(const struct target *target)
{
	return !agent_session_report(target->program.agent)->active_from_ns &&
	       !expects_cupti(target);
}

static void look_at_libraries(struct target *target)
{
	struct link_owner owner = attachment_owner(target->attachment);
	struct program *program = &target->program;
	struct mapped_libraries mapped = { 0 };
	int error = program_cuda_libraries(target->proc_fd, &mapped);
	bool any = mapped.list.count;

	if (error && owner.probes)
		attachment_fail(target->attachment, error);
	if (any && !program->maps_cuda && !program->newborn)
		program->has_driver_thread |= driver_threads_exist(target->proc_fd);
	program->maps_cuda |= any;
	if (any)
		describe(target);
	if (any && (!target->context->attach.has_gates || owner.gate))
		prepare_stacks(target);
	program->put_off_names = expects_cupti(target);
	program->late |= attachment_add_mapped(target->attachment, &mapped, target->filtered,
					       needs_names(target));
	array_free(&mapped.list);
}

static void inject_if_needed(struct target *target)
{
	struct program *program = &target->program;

	if (!program->wants_agent && program->maps_cuda && target->context->agents.inject &&
	    attachment_status(target->attachment).has_driver)
		agent_session_inject(program->agent, program->newborn);
}

static uint64_t check_period_ns(const struct target *target)
{
	if (target->context->attach.is_background)
		return BACKGROUND_CHECK_PERIOD_NS;
	return target->program.maps_cuda && attachment_status(target->attachment).has_driver ?
		       RECHECK_PERIOD_NS :
		       CHECK_PERIOD_NS;
}

static void look(struct target *target, const struct process_status *status)
{
	struct program *program = &target->program;

	target->filtered = status->seccomp;
	if (status->library_kib == program->library_kib && !program->wants_agent)
		return;
	program->library_kib = status->library_kib;
	look_at_libraries(target);
	if (program->wants_agent && !target->context->attach.traces_in_windows)
		agent_session_start(program->agent);
	program->wants_agent = false;
	update_caveat(target);
	inject_if_needed(target);
}

static void end_program(struct target *target, uint64_t time_ns, bool writers_gone);

/* A perf event ends with its thread, and the daemon's links cannot outlast its next change. */
static bool loses_probes_with_thread(const struct target *target)
{
	return probes_of(target) && !target->detached &&
	       attachment_status(target->attachment).has_driver &&
	       (target->context->attach.has_gates ||
		(target->context->attach.keeps_own_links &&
		 (target->living_tid != target->pid ||
		  probes_options(probes_of(target))->no_uprobe_multi)));
}

/* The descriptor keeps its number, since every part of the target holds that. */
static void follow_living_thread(struct target *target, uint64_t now_ns)
{
	uint32_t tid = procfs_living_thread(target->pid);
	int fd = tid == target->living_tid ? -1 : procfs_open(tid);
	bool restarts = tid != target->pid && loses_probes_with_thread(target);

	if (fd < 0)
		return;
	if (target->main_fd == target->proc_fd)
		target->main_fd = fcntl(target->proc_fd, F_DUPFD_CLOEXEC, 0);
	dup3(fd, target->proc_fd, O_CLOEXEC);
	close(fd);
	target->living_tid = tid;
	target->program.library_kib = 0;
	if (!restarts)
		return;
	end_program(target, now_ns, false);
	attachment_exec(target->attachment, true);
	begin_program(target, now_ns, true);
	target->program.wants_agent = true;
}

static bool read_status(struct target *target, uint64_t now_ns, struct process_status *status)
{
	if (!procfs_status(target->main_fd, status) || status->ended)
		return false;
	if (status->main_thread_ended || target->living_tid != target->pid) {
		follow_living_thread(target, now_ns);
		procfs_status(target->proc_fd, status);
	}
	return true;
}

bool target_main_thread_left(const struct target *target)
{
	return target->living_tid != target->pid;
}

bool target_has_ended(const struct target *target)
{
	return procfs_has_ended(target->main_fd);
}

/* Under -p with no probes, nothing tells us that a process has reached cuInit. */
static bool has_new_agent(struct target *target, uint64_t now_ns)
{
	struct program *program = &target->program;

	if (target->context->attach.has_probes || target->context->agents.started_with_agent ||
	    !program->maps_cuda || !agent_session_is_absent(program->agent) ||
	    now_ns < program->next_agent_search_ns)
		return false;
	program->next_agent_search_ns = now_ns + RECHECK_PERIOD_NS;
	return agent_link_look(target->proc_fd) != -ENOENT;
}

bool target_check(struct target *target, uint64_t now_ns)
{
	struct program *program = &target->program;
	struct process_status status;

	if (agent_session_ask_for_lease(program->agent))
		update_caveat(target);
	program->wants_agent |=
		agent_session_was_injected(program->agent) || has_new_agent(target, now_ns);
	inject_if_needed(target);
	program_identity_follow_rank(&program->identity, now_ns);
	if (program->put_off_names && needs_names(target))
		program->library_kib = program->next_check_ns = 0;
	if (now_ns < program->next_check_ns && !program->wants_agent)
		return true;
	if (!read_status(target, now_ns, &status))
		return !target_has_ended(target);
	program->idle_fork = program->idle_fork && driver_threads_show_idle_fork(target->main_fd);
	if (program->idle_fork)
		program->wants_agent = false;
	else
		look(target, &status);
	if (program->cuda_began_ns && !program->reached_ns)
		program->reached_ns = clock_now_ns();
	program->next_check_ns = program->idle_fork ? TIME_NEVER : now_ns + check_period_ns(target);
	return true;
}

void target_check_by(struct target *target, uint64_t time_ns)
{
	target->program.next_check_ns = MIN(target->program.next_check_ns, time_ns);
}

static void follow_agent(struct target *target)
{
	struct program *program = &target->program;

	if (agent_session_is(program->agent, AGENT_ACTIVE) &&
	    !target->context->attach.traces_in_windows) {
		log_debug("process %u: its agent is tracing", target->pid);
		attachment_remove_names(target->attachment);
		join_forget_kernel_names(program->joined);
	}
	program->late |= !target->context->attach.has_probes;
	program->late &= !agent_session_report(program->agent)->started_in_init;
	update_caveat(target);
}

void target_mark_agent(struct target *target)
{
	if (agent_session_mark(target->program.agent))
		follow_agent(target);
}

void target_settle_samples(struct target *target, uint64_t until_ns)
{
	sampling_settle(target->program.sampling, until_ns);
}

/* It hides nothing of any other process, and so needs no turn in the join. */
static void count_if_missed(const struct target *target, uint64_t time_ns, bool exited)
{
	const struct program *program = &target->program;
	struct coverage coverage = {
		.attach = target->context->attach,
		.attached = attachment_status(target->attachment),
		.agent = program->agent,
		.announced_agent = program->announced_agent,
		.has_calls = join_has_calls(program->joined),
		.exited = exited,
		.cuda_began_ns = program->cuda_began_ns,
		.reached_ns = program->reached_ns,
		.end_ns = time_ns,
	};
	enum loss_cause cause;

	if (coverage_find_loss(&coverage, &cause))
		sink_put(join_definer(target->context->join)->sink, LOSS,
			 .loss = { time_ns, 1, cause });
}

static void end_program(struct target *target, uint64_t time_ns, bool writers_gone)
{
	const struct target_context *context = target->context;
	struct program *program = &target->program;

	if (agent_session_close(program->agent, writers_gone))
		follow_agent(target);
	count_if_missed(target, time_ns, writers_gone);
	if (program->announced_agent)
		update_caveat(target);
	join_set_cost(program->joined, context->estimates_cost ?
					       cost_meter_ns(&program->cost, context->trap) +
						       agent_session_cost_ns(program->agent) :
					       0);
	agent_session_free(program->agent);
	sampling_settle(program->sampling, time_ns);
	sampling_free(program->sampling);
	program_identity_free(&program->identity);
	interpreter_forget(&program->interpreter);
	stacks_free(program->stacks);
	checked_calls_clear(&program->checked_calls);
	spans_end_process(program->spans, time_ns);
	join_end_process(program->joined, time_ns);
}

void target_free(struct target *target, uint64_t time_ns, bool exited)
{
	end_program(target, time_ns, exited);
	source_lines_end_process(target->context->source_lines, target->pid, time_ns);
	attachment_free(target->attachment);
	if (target->main_fd != target->proc_fd)
		close(target->main_fd);
	if (target->proc_fd >= 0)
		close(target->proc_fd);
	free(target);
}

static void take_exec(struct target *target, const struct probe_header *event)
{
	bool still_linked;

	program_identity_undo_after(&target->program.identity, event->time_ns);
	end_program(target, event->time_ns, true);
	still_linked = attachment_exec(target->attachment, event->flags & PROBE_NEW_LEADER);
	begin_program(target, 0,
		      attachment_status(target->attachment).driver_linked_ns > event->time_ns);
	spans_note_birth(target->program.spans, event->time_ns);
	if (still_linked)
		describe(target);
}

static void wake(struct program *program)
{
	program->newborn |= program->idle_fork;
	program->idle_fork = false;
	program->next_check_ns = 0;
}

static void begin_cuda(struct target *target, uint64_t time_ns)
{
	struct program *program = &target->program;

	if (!program->cuda_began_ns)
		attacher_count_process(target->context->attacher);
	program->cuda_began_ns = program->cuda_began_ns ?: time_ns;
	program_identity_expect_rank(&program->identity);
	wake(program);
}

void target_note_agent(struct target *target, uint64_t time_ns)
{
	target->program.wants_agent = target->program.announced_agent = true;
	begin_cuda(target, time_ns);
}

void target_note_counted(struct target *target)
{
	target->program.cuda_began_ns = 0;
}

static void take_driver_thread(struct target *target, uint64_t time_ns)
{
	target->program.has_driver_thread = true;
	begin_cuda(target, time_ns);
}

static void note_stack(struct program *program, const struct probe_stack *event,
		       struct resolved_stack stack)
{
	spans_take_stack(program->spans, event, stack.frame);
	if (!(event->header.flags & PROBE_FOR_SCHEDULER))
		join_stack(program->joined, event, stack);
}

/* A process that only works for others is never looked at otherwise. */
static void search_for_python(struct target *target, uint64_t time_ns)
{
	struct program *program = &target->program;

	if (program->called || target->detached || time_ns < program->next_python_search_ns ||
	    program->python_searches == PYTHON_SEARCHES_MAX)
		return;
	program->next_python_search_ns =
		clock_now_ns() + (PYTHON_SEARCH_GAP_NS << program->python_searches++);
	interpreter_find_unprobed(&program->interpreter, attachment_owner(target->attachment),
				  target->proc_fd, program->stacks);
}

static void take_scheduler_event(struct target *target, const struct probe_scheduler *event)
{
	struct program *program = &target->program;
	struct probe_stack named = { event->header, event->stack };

	named.header.flags = PROBE_FOR_SCHEDULER;
	if (event->stack_key)
		note_stack(program, &named, stacks_recall(program->stacks, event->stack_key));
	if (event->flags & SCHEDULER_NO_PYTHON)
		search_for_python(target, event->header.time_ns);
}

static void take_stack(struct target *target, const struct probe_stack *event)
{
	struct program *program = &target->program;
	struct resolved_stack stack;

	/* Unwinding can stall us, and a newborn sends native stacks until we know its interpreter.
	 */
	if (!program->library_kib && !(event->header.flags & PROBE_FOR_SCHEDULER)) {
		wake(program);
		target_check(target, clock_now_ns());
	}
	stack = stacks_resolve(program->stacks, event);
	checked_calls_note_stack(&program->checked_calls, event, stack.frame);
	note_stack(program, event, stack);
}

static void take_call(struct program *program, const struct probe_call *event)
{
	if (program->idle_fork)
		wake(program);
	program->called = true;
	agent_session_note_call(program->agent);
	if (event->stack_key)
		note_stack(program, &(struct probe_stack){ event->header, event->stack },
			   stacks_recall(program->stacks, event->stack_key));
	join_probe_event(program->joined, &event->header);
}

static void take_checked_call(struct program *program, const struct probe_header *event)
{
	program->called |= event->type == PROBE_CHECKED_CALL;
	checked_calls_take(&program->checked_calls, program->stacks, event);
}

static void take_host_stub(struct program *program, const struct probe_host_stub *event)
{
	join_runtime_launch(program->joined, &event->call,
			    stacks_name_stub(program->stacks, event));
}

void target_take_event(struct target *target, const struct probe_header *event)
{
	struct program *program = &target->program;

	agent_session_read_launches(program->agent, event->time_ns);
	cost_meter_take(&program->cost, event);
	if (event->type == PROBE_CALL)
		take_call(program, (const void *)event);
	else if (event->type == PROBE_STACK)
		take_stack(target, (const void *)event);
	else if (event->type == PROBE_SCHEDULER)
		take_scheduler_event(target, (const void *)event);
	else if (event->type == PROBE_HOST_STUB)
		take_host_stub(program, (const void *)event);
	else if (event->type == PROBE_CHECKED_CALL || event->type == PROBE_CHECKED_RETURN)
		take_checked_call(program, event);
	else if (event->type == PROBE_AGENT)
		target_note_agent(target, event->time_ns);
	else if (event->type == PROBE_DRIVER_THREAD)
		take_driver_thread(target, event->time_ns);
	else if (event->type == PROBE_EXEC)
		take_exec(target, event);
	else
		join_probe_event(program->joined, event);
	spans_take_event(program->spans, event);
}

uint32_t target_pid(const struct target *target)
{
	return target->pid;
}

uint64_t target_program(const struct target *target)
{
	return target->program.serial;
}

bool target_maps_cuda(const struct target *target)
{
	return target->program.maps_cuda;
}

bool target_uses_cuda(const struct target *target)
{
	return target->program.has_driver_thread || target->program.called;
}

const struct program_identity *target_identity(const struct target *target)
{
	return &target->program.identity;
}

struct attachment *target_attachment(const struct target *target)
{
	return target->attachment;
}

struct agent_session *target_agent(const struct target *target)
{
	return target->program.agent;
}

struct join_process *target_joined(const struct target *target)
{
	return target->program.joined;
}

struct stacks *target_stacks(const struct target *target)
{
	return target->program.stacks;
}

const struct python_process *target_python(const struct target *target)
{
	return &target->program.interpreter.description;
}

struct checked_calls *target_checked_calls(struct target *target)
{
	return &target->program.checked_calls;
}

int target_begin_gating(struct target *target)
{
	int error = probes_may_return(probes_of(target), target->filtered) ?
			    gated_links_begin(attachment_gated_links(target->attachment),
					      probes_of(target), target->pid) :
			    -EOPNOTSUPP;

	if (error)
		return error;
	join_note_gap(target->program.joined);
	prepare_stacks(target);
	update_caveat(target);
	return 0;
}

void target_shed_names(struct target *target)
{
	gated_links_shed_names(attachment_gated_links(target->attachment));
	join_forget_kernel_names(target->program.joined);
	interpreter_unlink(&target->program.interpreter);
}

void target_detach(struct target *target)
{
	target->detached = true;
	/* Its gate may go to another process. */
	if (target->context->attach.has_gates) {
		spans_end_process(target->program.spans, clock_now_ns());
		target->program.spans = NULL;
	}
	interpreter_unlink(&target->program.interpreter);
	attachment_detach(target->attachment);
}
