// SPDX-License-Identifier: BSD-2-Clause
#include "agent/session.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/activity.h"
#include "agent/call_log.h"
#include "agent/captures.h"
#include "agent/channel.h"
#include "agent/driver.h"
#include "agent/job_tool.h"
#include "agent/launch_probes.h"
#include "agent/migrations.h"
#include "agent/order_keys.h"
#include "agent/polls.h"
#include "agent/redirect.h"
#include "agent/stacks.h"
#include "agent/sudden_exit.h"
#include "agent/watchdog.h"
#include "base/clock.h"
#include "base/macros.h"
#include "model/cuda_call.h"

#define CALLBACK_IDS_MAX 2048
/* For work in flight when tracing ends; what is unfinished after it is reported as such. */
#define DRAIN_NS (250 * NS_PER_MS)
#define DRAIN_STEP_NS (5 * NS_PER_MS)
/* How long finalizing waits for the program to make a call that it can be done from. */
#define FINALIZE_WAIT_NS (2 * NS_PER_S)
/* And for the end of a graph's capture. */
#define CAPTURE_WAIT_NS (60 * NS_PER_S)
/* For the tracer to set its probes again, which it does within a tick unless it is held up. */
#define PROBES_WAIT_NS (2 * NS_PER_S)
/* One call in 64 is timed. In a longer callback the thread lost its core, as it would without us.
 */
#define TIMED_CALL_BITS 6
#define CALLBACK_MAX_NS (200 * NS_PER_US)
/* Long enough for a cold cuptiSubscribe. */
#define LOCK_WAIT_NS (15 * NS_PER_S)

/* Not in the headers before 12.3; an older CUPTI just refuses the domain. */
#define DOMAIN_STATE 6
#define STATE_FATAL_ERROR 1

enum phase {
	PHASE_IDLE,
	PHASE_TRACING,
	PHASE_DRAINING,
	PHASE_FINALIZE_WANTED, /* the next exit callback takes it from here */
	PHASE_FINALIZING,
	PHASE_DEAD,   /* CUPTI finalized itself after a fatal error */
	PHASE_EXITED, /* CUPTI's own destructors may run at any time now */
};

/* Serialises our calls into CUPTI. Callbacks never take it. */
static pthread_mutex_t session_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
/* Recursive, since NVIDIA's libraries may themselves fork, to run nvidia-modprobe. */
static pthread_mutex_t fork_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static __thread bool holds_fork_lock;
static int phase;
static pid_t owner_pid;
static bool library_loaded;
static __typeof__(cuCtxGetCurrent) *get_context;
static bool cupti_initialised;
static bool inherited_cupti;
static bool may_finalize;
static CUpti_SubscriberHandle subscriber;
static uint16_t api_of_callback[CALLBACK_IDS_MAX];
static bool uses_managed_memory[CALLBACK_IDS_MAX];

static bool change_phase(int from, int to)
{
	return __atomic_compare_exchange_n(&phase, &from, to, false, __ATOMIC_ACQ_REL,
					   __ATOMIC_ACQUIRE);
}

static void announce_stop(enum agent_trouble trouble, CUptiResult result)
{
	if (!channel->active_until_ns)
		STORE(channel->active_until_ns, clock_now_ns());
	/* Later exit handlers may still launch. */
	if (LOAD(phase) != PHASE_EXITED || !launch_probes_may_be_off()) {
		launch_probes_end_session();
		stacks_stop();
	}
	channel->trouble = trouble;
	channel->cupti_result = result;
	STORE(channel->state, AGENT_STOPPED);
	sudden_exit_set_waiting(false);
}

/* Anywhere but an API exit, finalizing can race with the program's other threads. */
static void finalize_from_callback(void)
{
	int saved_errno = errno;

	if (!LOAD(may_finalize) || !captures_ruled_out() || pthread_mutex_trylock(&fork_lock))
		return;
	if (change_phase(PHASE_FINALIZE_WANTED, PHASE_FINALIZING)) {
		bool capture_began;

		activity_flush_forced();
		capture_began = captures_under_way();
		if (!capture_began) {
			cupti.Unsubscribe(subscriber);
			cupti.Finalize();
			cupti_initialised = false;
		}
		change_phase(PHASE_FINALIZING, capture_began ? PHASE_FINALIZE_WANTED : PHASE_IDLE);
	}
	pthread_mutex_unlock(&fork_lock);
	errno = saved_errno;
}

static void take_callback(CUpti_CallbackId id, const CUpti_CallbackData *call)
{
	unsigned int api = LOAD(api_of_callback[id]);
	int now = LOAD(phase);

	if (api != API_NONE) {
		if (uses_managed_memory[id])
			migrations_want();
		captures_note_call(cuda_call_spec(api)->kind, call);
		if (now == PHASE_TRACING || now == PHASE_DRAINING)
			call_log_take(api, call, now == PHASE_TRACING);
		else
			call_log_take_only_launch(api, call);
	}
	if (now == PHASE_FINALIZE_WANTED && call->callbackSite == CUPTI_API_EXIT)
		finalize_from_callback();
}

/* By a hash, so that no loop falls in step with it. */
static bool is_timed(const CUpti_CallbackData *call)
{
	return !(call->correlationId * 0x9e3779b9U >> (32 - TIMED_CALL_BITS));
}

static void add_timed_callback(uint64_t start_ns)
{
	uint64_t took_ns = clock_now_ns() - start_ns;

	if (took_ns <= CALLBACK_MAX_NS)
		__atomic_fetch_add(&channel->callbacks_ns, took_ns << TIMED_CALL_BITS,
				   __ATOMIC_RELAXED);
}

static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
				 const void *data)
{
	uint64_t start_ns;

	if (!channel)
		return;
	if ((int)domain == DOMAIN_STATE && id == STATE_FATAL_ERROR) {
		STORE(phase, PHASE_DEAD);
		STORE(channel->active_until_ns, LOAD(channel->active_until_ns) ?: clock_now_ns());
		launch_probes_ask(LAUNCH_PROBES_OVERDUE, PROBES_WAIT_NS);
		announce_stop(TROUBLE_CUPTI_FATAL, *(const CUptiResult *)data);
	}
	if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= CALLBACK_IDS_MAX)
		return;
	start_ns = is_timed(data) ? clock_now_ns() : 0;
	take_callback(id, data);
	if (start_ns)
		add_timed_callback(start_ns);
}

/* By name, so that a CUPTI newer than our headers still has all its functions found. */
static CUptiResult enable_callbacks(void)
{
	CUptiResult result = CUPTI_SUCCESS;

	for (uint32_t id = 1; !result && id < CALLBACK_IDS_MAX; id++) {
		const char *name = NULL;
		unsigned int api;

		api_of_callback[id] = API_NONE;
		if (cupti.GetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) || !name)
			continue;
		api = cuda_call_find(name);
		if (!cuda_call_is_told(api, LOAD(channel->no_probes)))
			continue;
		api_of_callback[id] = api;
		uses_managed_memory[id] = migrations_follow_from(name);
		result = cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
		channel->logged[api] = !result && cuda_call_is_logged(api);
	}
	cupti.EnableDomain(1, subscriber, (CUpti_CallbackDomain)DOMAIN_STATE);
	return result;
}

/* Returns 0 or an errno. */
static int lock_within(pthread_mutex_t *lock, uint64_t wait_ns)
{
	struct timespec deadline = clock_timespec(clock_read_ns(CLOCK_REALTIME) + wait_ns);

	return pthread_mutex_timedlock(lock, &deadline);
}

static void flush_at_exit(void)
{
	static bool done;

	/* A flush in a forked child hangs, and not every fork runs the fork handlers. */
	if (!channel || getpid() != owner_pid ||
	    __atomic_exchange_n(&done, true, __ATOMIC_ACQ_REL) ||
	    lock_within(&session_lock, LOCK_WAIT_NS))
		return;
	if (__atomic_exchange_n(&phase, PHASE_EXITED, __ATOMIC_ACQ_REL) == PHASE_TRACING) {
		polls_end();
		STORE(channel->active_until_ns, clock_now_ns());
		/* Only what is left for the forced flush counts as unfinished. */
		activity_flush();
		activity_flush_forced();
		announce_stop(TROUBLE_NONE, CUPTI_SUCCESS);
	}
	pthread_mutex_unlock(&session_lock);
}

/*
 * Exit handlers run last to first, and no destructor may run while we are inside its library. So
 * ours is registered again after each step that can register others.
 */
static bool guard_exit(void)
{
	return cupti_initialised || !atexit(flush_at_exit);
}

static enum agent_trouble load_library(void)
{
	enum agent_trouble trouble = library_loaded ? TROUBLE_NONE : cupti_library_load();

	if (trouble || library_loaded)
		return trouble;
	library_loaded = true;
	get_context = driver_function("cuCtxGetCurrent");
	job_tool_intercept();
	return TROUBLE_NONE;
}

void session_intercept_job_tool(void)
{
	if (!library_loaded && cupti_library_is_mapped() && !load_library())
		redirect_bound_calls();
}

static enum agent_trouble prepare(void)
{
	static bool prepared;

	if (inherited_cupti)
		return TROUBLE_FORKED;
	owner_pid = getpid();
	if (!prepared) {
		enum agent_trouble trouble;

		guard_exit();
		trouble = load_library();
		if (trouble)
			return trouble;
		prepared = true;
		guard_exit();
		sudden_exit_intercept();
	}
	channel->cupti_version = cupti.version;
	channel->cannot_intercept = !redirect_bound_calls();
	job_tool_find_other_cupti();
	return job_tool_holds_cupti() ? TROUBLE_CUPTI_TAKEN : TROUBLE_NONE;
}

static enum agent_trouble subscribe(CUptiResult *result)
{
	*result = cupti.Subscribe(&subscriber, on_callback, NULL);
	if (*result)
		return *result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ?
			       TROUBLE_CUPTI_TAKEN :
			       TROUBLE_CUPTI_REFUSED;
	if (!guard_exit())
		*result = CUPTI_ERROR_OUT_OF_MEMORY;
	channel_touch_rings();
	captures_begin_session(channel->started_in_init);
	watchdog_begin_session();
	order_keys_forget();
	if (LOAD(channel->no_probes))
		polls_prepare();
	stacks_start();
	STORE(phase, PHASE_TRACING);
	*result = *result ?: enable_callbacks() ?: activity_start(!cupti_initialised);
	cupti_initialised = true;
	if (!*result)
		return TROUBLE_NONE;
	activity_disable();
	cupti.Unsubscribe(subscriber);
	change_phase(PHASE_TRACING, PHASE_IDLE);
	return TROUBLE_CUPTI_REFUSED;
}

bool session_start(uint32_t request, bool inside_init)
{
	enum agent_trouble trouble = TROUBLE_CUPTI_FATAL;
	CUptiResult result = CUPTI_SUCCESS;

	pthread_mutex_lock(&session_lock);
	channel->state = AGENT_ASLEEP;
	channel->started_in_init = inside_init;
	channel->launches_are_async = inside_init && !getenv("CUDA_LAUNCH_BLOCKING");
	channel->trouble = TROUBLE_NONE;
	channel->active_from_ns = channel->active_until_ns = channel->delivered_until_ns = 0;
	channel->forced_flush_ns = 0;
	launch_probes_begin_session();
	STORE(channel->answered, request);
	pthread_mutex_lock(&fork_lock);
	if (LOAD(phase) == PHASE_IDLE)
		trouble = prepare() ?: subscribe(&result);
	pthread_mutex_unlock(&fork_lock);
	if (trouble) {
		announce_stop(trouble, result);
	} else {
		uint32_t asleep = AGENT_ASLEEP;

		sudden_exit_set_waiting(true);
		STORE(channel->active_from_ns, clock_now_ns());
		/* A fatal error may already have announced the stop. */
		__atomic_compare_exchange_n(&channel->state, &asleep, AGENT_ACTIVE, false,
					    __ATOMIC_RELEASE, __ATOMIC_RELAXED);
	}
	pthread_mutex_unlock(&session_lock);
	return !trouble;
}

/* The record kinds stay on, since they are now the other tool's. */
static void leave_records_to_unseen_tool(void)
{
	job_tool_note_unseen();
	launch_probes_ask(LAUNCH_PROBES_WANTED, PROBES_WAIT_NS);
	if (!change_phase(PHASE_TRACING, PHASE_IDLE))
		return;
	cupti.Unsubscribe(subscriber);
	announce_stop(TROUBLE_RECORDS_TAKEN, CUPTI_SUCCESS);
}

/* The session goes on, since an exec can fail. The next program inherits the probes as they are. */
static void flush_for_sudden_exit(uint32_t request)
{
	uint64_t now_ns = clock_now_ns();

	activity_flush();
	activity_flush_forced();
	STORE(channel->forced_flush_ns, now_ns);
	if (sudden_exit_is_exec())
		launch_probes_ask(LAUNCH_PROBES_WANTED, SUDDEN_EXIT_WAIT_NS);
	sudden_exit_answer(request);
}

static void flush(void)
{
	uint32_t exit_request = sudden_exit_request();

	if (exit_request) {
		flush_for_sudden_exit(exit_request);
		return;
	}
	if (stacks_lack_python() && !pthread_mutex_trylock(&fork_lock)) {
		stacks_add_python();
		pthread_mutex_unlock(&fork_lock);
	}
	launch_probes_follow();
	activity_set_api_records(LOAD(channel->api_records));
	migrations_enable_if_wanted();
	activity_flush();
	if (watchdog_finds_records_taken())
		leave_records_to_unseen_tool();
}

bool session_flush(void)
{
	pthread_mutex_lock(&session_lock);
	if (LOAD(phase) == PHASE_TRACING)
		flush();
	pthread_mutex_unlock(&session_lock);
	if (!pthread_mutex_trylock(&fork_lock)) {
		job_tool_find_other_cupti();
		pthread_mutex_unlock(&fork_lock);
	}
	return LOAD(phase) == PHASE_TRACING;
}

static void pause_a_step(void)
{
	struct timespec step = clock_timespec(DRAIN_STEP_NS);

	nanosleep(&step, NULL);
}

static void deliver_last_records(enum agent_trouble reason)
{
	uint64_t deadline_ns = clock_now_ns() + DRAIN_NS;

	STORE(channel->active_until_ns, clock_now_ns());
	activity_disable();
	while (LOAD(phase) == PHASE_DRAINING && !activity_flush() && !sudden_exit_request() &&
	       clock_now_ns() < deadline_ns)
		pause_a_step();
	if (LOAD(phase) != PHASE_DRAINING)
		return;
	activity_flush_forced();
	captures_note_records(activity_counts().operations, watchdog_misses_records());
	announce_stop(channel_fd_is_ours() ? reason : TROUBLE_CHANNEL_CLOSED, CUPTI_SUCCESS);
}

/* With the lock held. What is left to do is to finalize, or to give that up. */
static void end_tracing(enum agent_trouble reason)
{
	bool lingers;

	if (LOAD(phase) == PHASE_TRACING)
		launch_probes_ask(LAUNCH_PROBES_WANTED, PROBES_WAIT_NS);
	if (change_phase(PHASE_TRACING, PHASE_DRAINING))
		deliver_last_records(reason);
	STORE(may_finalize, cupti.version >= CUPTI_VERSION_12_6 && !LOAD(channel->no_finalize));
	/* Nothing promises that a capture outlives even unsubscribing, so that waits for it too. */
	lingers = may_finalize || captures_under_way();
	if (change_phase(PHASE_DRAINING, lingers ? PHASE_FINALIZE_WANTED : PHASE_IDLE) && !lingers)
		cupti.Unsubscribe(subscriber);
}

/* With the lock held. A callback that is finalizing may yet step back, so it is waited for. */
static void give_up_finalizing(uint64_t deadline_ns)
{
	while (!change_phase(PHASE_FINALIZE_WANTED, PHASE_IDLE)) {
		int now = LOAD(phase);

		if ((now != PHASE_FINALIZING && now != PHASE_FINALIZE_WANTED) ||
		    clock_now_ns() >= deadline_ns)
			return;
		pause_a_step();
	}
	cupti.Unsubscribe(subscriber);
}

void session_stop(uint32_t request)
{
	uint64_t stop_ns, waiting_from_ns;

	pthread_mutex_lock(&session_lock);
	end_tracing(TROUBLE_NONE);
	pthread_mutex_unlock(&session_lock);

	stop_ns = waiting_from_ns = clock_now_ns();
	while ((LOAD(phase) == PHASE_FINALIZE_WANTED || LOAD(phase) == PHASE_FINALIZING) &&
	       LOAD(channel->request) == request &&
	       clock_now_ns() < waiting_from_ns + FINALIZE_WAIT_NS) {
		if (captures_under_way())
			waiting_from_ns = MIN(clock_now_ns(), stop_ns + CAPTURE_WAIT_NS);
		pause_a_step();
	}
	pthread_mutex_lock(&session_lock);
	give_up_finalizing(TIME_NEVER);
	pthread_mutex_unlock(&session_lock);
}

/* The job's next call would come too late, so this thread makes one that changes nothing. */
static void finalize_from_own_call(void)
{
	uint64_t deadline_ns = clock_now_ns() + DRAIN_NS;
	CUcontext context;

	if (LOAD(phase) != PHASE_FINALIZE_WANTED || !get_context ||
	    cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
				 CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent))
		return;
	while (captures_ruled_out() && clock_now_ns() < deadline_ns) {
		get_context(&context);
		if (LOAD(phase) != PHASE_FINALIZE_WANTED)
			return;
		pause_a_step();
	}
}

bool session_give_way(void)
{
	int error;

	if (!channel || getpid() != (pid_t)channel->pid)
		return true;
	error = lock_within(&session_lock, LOCK_WAIT_NS);
	if (error)
		return error != EDEADLK;
	end_tracing(TROUBLE_GAVE_WAY);
	finalize_from_own_call();
	give_up_finalizing(clock_now_ns() + LOCK_WAIT_NS);
	activity_restore_clock();
	pthread_mutex_unlock(&session_lock);
	return true;
}

void session_note_finalized(void)
{
	cupti_initialised = false;
}

bool session_keep_forks_out(uint64_t wait_ns)
{
	holds_fork_lock = !lock_within(&fork_lock, wait_ns);
	return holds_fork_lock;
}

void session_before_fork(void)
{
	session_keep_forks_out(LOCK_WAIT_NS);
}

void session_after_fork(void)
{
	if (holds_fork_lock)
		pthread_mutex_unlock(&fork_lock);
}

void session_forget_in_child(void)
{
	fork_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	session_lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
	sudden_exit_set_waiting(false);
	/* Its worker threads stayed in the parent, and a flush would wait for them for ever. */
	inherited_cupti |= cupti_initialised;
	phase = PHASE_IDLE;
	call_log_forget_in_child();
	activity_forget_in_child();
	stacks_stop();
}
