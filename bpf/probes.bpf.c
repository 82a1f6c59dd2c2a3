// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * One entry program and one return program serve every traced function; a probe's cookie says
 * which it is. A libcudart call only lends its name to the driver call under it, and becomes an
 * event of its own if there was none. A run of not-ready polls costs two events however long.
 */
#include "arguments.bpf.h"
#include "call_sites.h"
#include "gates.bpf.h"
#include "host.bpf.h"
#include "lifecycle.bpf.h"
#include "lookups.bpf.h"
#include "native.bpf.h"
#include "nccl.bpf.h"
#include "polls.bpf.h"
#include "python.bpf.h"
#include "scheduler.bpf.h"
#include "stacks.bpf.h"
#include "stalls.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile struct call_spec specs[API_ROWS_MAX];

/* One run in so many is timed. Calls that can block are few, and their runs find the caches cold.
 */
#define TIMED_RUN_BITS 7
#define TIMED_BLOCKING_RUN_BITS 2

static const struct thread_state new_thread = { .runtime.header.api = API_NONE };

static __always_inline struct call_spec spec_of(__u16 api)
{
	__u32 row = API_ROW(api);

	asm volatile("%0 &= %1" : "+r"(row) : "i"(API_ROWS_MAX - 1));
	return *(const struct call_spec *)&specs[row];
}

static __noinline bool announce(struct thread_state *thread, __u32 kernel_tid)
{
	struct probe_thread event = describe_thread(current_task());

	bpf_get_current_comm(event.name, sizeof(event.name));
	thread->runs_autograd = is_autograd_thread(event.name);
	thread->rule_owner = mix(event.header.time_ns, kernel_tid) | 1;
	thread->pid = event.header.pid;
	thread->tid = event.header.tid;
	thread->announced = send(&event.header, sizeof(event), BPF_RB_NO_WAKEUP);
	return thread->announced;
}

static __always_inline struct thread_state *enter_thread(void)
{
	__u32 kernel_tid = bpf_get_current_pid_tgid();
	struct thread_state *thread = bpf_map_lookup_elem(&threads, &kernel_tid);

	if (!thread) {
		bpf_map_update_elem(&threads, &kernel_tid, &new_thread, BPF_NOEXIST);
		thread = bpf_map_lookup_elem(&threads, &kernel_tid);
	}
	if (!thread) {
		__sync_fetch_and_add(&dropped_for_thread_table, 1);
		__sync_fetch_and_add(&dropped, 1);
		return NULL;
	}
	return thread->announced || announce(thread, kernel_tid) ? thread : NULL;
}

/* The first driver call of the runtime call's own kind takes its name. */
static __always_inline __u16 take_runtime_name(struct thread_state *thread, __u8 kind)
{
	__u16 api = thread->runtime.header.api;

	if (api == API_NONE || spec_of(api).kind != kind)
		return API_NONE;
	thread->runtime.header.api = API_NONE;
	return api;
}

static __always_inline bool may_wait(const struct call_spec *spec)
{
	return !(spec->traits & TRAIT_ONE_TRAP) && !is_poll(spec);
}

/* Returns the stack's serial, or STACK_NONE. Each kind is tried if those before found no frame. */
static __always_inline __u32 take_stack(struct pt_regs *regs, struct thread_state *thread,
					const struct call_spec *spec)
{
	__u32 serial = python_take_stack(thread, regs->sp, spec->kind == CALL_LAUNCH);

	return serial ?: native_take_stack(regs, thread, may_wait(spec));
}

/*
 * A libcudart call's stack is taken at its entry, nearest to the program, and serves the driver
 * calls under it. A poll that may extend a run leaves it to the driver call, which can tell.
 */
static __always_inline bool wants_stack(const struct thread_state *thread,
					const struct call_spec *spec, __u64 cookie)
{
	if (!take_stacks || !has_call_site(spec))
		return false;
	if (is_check(cookie))
		return is_poll(spec);
	return thread->phase != THREAD_BETWEEN_POLLS || !is_poll(spec) ||
	       !may_extend_poll_run(thread);
}

/* In the place of the call, which is done with. One that finds no room is only a sample less. */
static __always_inline void sample_run_time(struct probe_call *call, const struct call_spec *spec)
{
	__u32 bits = may_wait(spec) ? TIMED_BLOCKING_RUN_BITS : TIMED_RUN_BITS;
	struct probe_run_time *event = (void *)call;

	/* By a hash, since the clock may advance in steps. */
	if (gated || event->header.time_ns * HASH_MULTIPLIER >> (64 - bits))
		return;
	event->header.type = PROBE_RUN_TIME;
	event->header.dropped = dropped;
	event->ns = loader_time_ns() - event->header.time_ns;
	event->runs = 1 << bits;
	if (bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) < ring_size / 8)
		bpf_ringbuf_output(&events, event, sizeof(*event), BPF_RB_NO_WAKEUP);
}

static __always_inline void profile_caller(struct thread_state *thread, __u64 cookie)
{
	if (!profiles_threads || thread->profiled)
		return;
	profile_current_process((struct profiled_process){ COOKIE_GATE(cookie) }, BPF_ANY);
	thread->profiled = true;
}

SEC("uprobe")
int on_entry(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs), first_arg;
	struct call_spec spec = spec_of(COOKIE_API(cookie));
	struct thread_state *thread =
		stopped || !gate_passes(cookie) || !process_passes(cookie) ? NULL : enter_thread();
	struct probe_call call = { .runtime_api = API_NONE };

	if (!thread || !is_for_process(cookie, thread) || repeats_own_probe(cookie, thread))
		return 0;
	if (is_check(cookie) && !take_check(cookie))
		return 0;
	profile_caller(thread, cookie);
	if (is_poll(&spec))
		end_poll_run_if_launched(thread);
	call.header = (struct probe_header){
		.time_ns = loader_time_ns(),
		.pid = thread->pid,
		.tid = thread->tid,
		.type = PROBE_CALL,
		.flags = (cookie & COOKIE_HAS_RETURN_PROBE ? PROBE_RETURN_FOLLOWS : 0) |
			 gate_flags(cookie),
		.api = COOKIE_API(cookie),
	};
	first_arg = read_arguments(regs, &spec, &call);
	if (!(spec.traits & TRAIT_RUNTIME) && !is_check(cookie)) {
		if (thread->runtime.header.api != API_NONE) {
			call.stack = thread->runtime.stack;
			call.stack_key = thread->runtime.stack_key;
		}
		call.runtime_api = take_runtime_name(thread, spec.kind);
		if (is_poll(&spec) && extend_poll_run(thread, &call))
			return 0;
		if (!leaves_poll_run_open(&spec)) {
			end_poll_run(thread);
			thread->phase = THREAD_OUTSIDE;
		}
	}
	if (call.stack == STACK_NONE && wants_stack(thread, &spec, cookie)) {
		call.stack = take_stack(regs, thread, &spec);
		if (call.stack != STACK_NONE && call.stack == thread->python_serial)
			call.stack_key = thread->python_key;
		gate_charge(cookie, LOAD_OF_STACK);
	}
	if (spec.traits & TRAIT_RUNTIME) {
		thread->runtime = call;
		if (!is_poll(&spec))
			sample_run_time(&call, &spec);
		return 0;
	}
	if (is_check(cookie))
		send_check(cookie, &call);
	else if (send_from(thread, &call.header, sizeof(call)) &&
		 (call.header.flags & PROBE_RETURN_FOLLOWS))
		expect_return(thread, &call.header, first_arg);
	sample_run_time(&call, &spec);
	return 0;
}

SEC("uretprobe")
int on_return(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	__u32 kernel_tid = bpf_get_current_pid_tgid();
	struct thread_state *thread = bpf_map_lookup_elem(&threads, &kernel_tid);
	struct call_spec spec = spec_of(COOKIE_API(cookie));
	struct probe_return *event;

	gate_charge(cookie, LOAD_OF_TRAP);
	/* The daemon keeps some return probes after the stop: see return_tracker.h. */
	if (stopped && !gated)
		return 0;
	/* Older kernels run every return probe of a function, whichever process it was set for. */
	if (!thread || !is_for_process(cookie, thread))
		return 0;
	if (is_check(cookie)) {
		send_checked_return(cookie, thread, RETURN_VALUE(regs));
		return 0;
	}
	if (thread->runtime.header.api == COOKIE_API(cookie)) {
		end_poll_run(thread);
		thread->runtime.header.flags |= PROBE_RUNTIME_ONLY;
		if (send_batched(&thread->runtime.header, sizeof(thread->runtime)))
			expect_return(thread, &thread->runtime.header, thread->runtime.object);
		thread->runtime.header.api = API_NONE;
	}
	event = &thread->pending;
	if (thread->phase != THREAD_IN_CALL || thread->called_api != COOKIE_API(cookie))
		return 0;
	event->header.time_ns = loader_time_ns();
	if (spec.layout == LAYOUT_NEW_HANDLE)
		bpf_probe_read_user(&event->handle, sizeof(event->handle),
				    (const void *)event->handle);
	if (!is_poll(&spec))
		event->result = RETURN_VALUE(regs);
	if (is_poll(&spec) && poll_run_take_result(thread, RETURN_VALUE(regs)))
		thread->phase = THREAD_BETWEEN_POLLS;
	else
		send_return(thread);
	return 0;
}

/* NULL unless the probe was set for this thread's process. */
static __always_inline struct thread_state *probed_thread(__u64 cookie)
{
	struct thread_state *thread = stopped || !gate_passes(cookie) ? NULL : enter_thread();

	return thread && thread->pid == COOKIE_PID(cookie) ? thread : NULL;
}

SEC("uprobe")
int on_lookup(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread_state *thread = probed_thread(cookie);

	if (thread)
		begin_lookup(regs, thread, COOKIE_API(cookie));
	return 0;
}

SEC("uretprobe")
int on_lookup_return(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread_state *thread = probed_thread(cookie);

	if (thread)
		end_lookup(regs, thread, COOKIE_API(cookie));
	return 0;
}

SEC("uprobe")
int on_collective(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread_state *thread = probed_thread(NCCL_COOKIE_REST(cookie));

	if (thread)
		send_collective(regs, thread, cookie);
	return 0;
}

/* The agent is about to tell of this thread's launches, which may be all the calls that it makes.
 */
SEC("uprobe")
int on_agent_thread(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread_state *thread = probed_thread(cookie);
	const __u64 arguments[] = { REGISTER_ARG_LIST(regs) };

	if (!thread)
		return 0;
	profile_caller(thread, cookie);
	thread->launch_count_at = arguments[0];
	python_note_launcher(thread, arguments[1]);
	return 0;
}

SEC("uprobe")
int on_runtime_launch(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct call_spec spec = spec_of(COOKIE_API(cookie));
	struct thread_state *thread = probed_thread(cookie);

	if (thread)
		send_host_stub(regs, thread, &spec);
	return 0;
}
