// SPDX-License-Identifier: BSD-2-Clause
/*
 * The library that the CUDA driver loads through CUDA_INJECTION64_PATH, or a tracer by ptrace. It
 * runs inside other people's programs, so it never prints, exits or raises a signal, and every wait
 * on the program's own threads has a limit. Until a tracer asks, it is one thread asleep on a
 * futex.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/channel.h"
#include "agent/descriptor.h"
#include "agent/driver.h"
#include "agent/ranges.h"
#include "agent/session.h"
#include "agent/stacks.h"
#include "base/clock.h"
#include "base/thread.h"
#include "probe_events.h"

#define FLUSH_PERIOD_NS (100 * NS_PER_MS)
/* A short-lived worker often ends by a signal, which takes whatever was not flushed with it. */
#define EARLY_FLUSH_PERIOD_NS (10 * NS_PER_MS)
#define EARLY_NS NS_PER_S
#define SLEEP_NS (5 * NS_PER_S)
#define BLOCK_MAX_NS (10 * NS_PER_S)
#define FORK_WAIT_NS (2 * NS_PER_S)
#define NAMING_WAIT_NS NS_PER_S
#define BLOCK_STEP_NS (50 * NS_PER_MS)

static sem_t thread_named, init_released;
static uint32_t last_request;
static bool tracing;
static bool starting;
static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static bool has_fork_handlers;

static bool asks_for_tracing(uint32_t request)
{
	return request % 2 == 1 && channel_has_lease();
}

/* Returns whether a tracer still takes ranges. One that died could not say that it had stopped. */
static bool keep_ranges_on(void)
{
	__u32 generation = LOAD(channel->range_generation);

	if (!generation || channel_has_lease())
		return generation;
	/* In case it lives, and only our descriptor is gone. */
	if (ranges_are_used())
		__atomic_fetch_add(&channel->ranges.dropped, 1, __ATOMIC_RELEASE);
	return !__atomic_compare_exchange_n(&channel->range_generation, &generation, 0, false,
					    __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

/*
 * CUPTI keeps a buffer back while it has an unfinished record. A fixed period could fall in step
 * with the program's loop, and find the GPU busy every time. So it varies by a quarter either way.
 */
static uint64_t flush_period_ns(void)
{
	static uint8_t turn;
	bool early = tracing && clock_now_ns() < LOAD(channel->active_from_ns) + EARLY_NS;
	uint64_t mean_ns = early ? EARLY_FLUSH_PERIOD_NS : FLUSH_PERIOD_NS;

	turn += 159; /* the golden section of 256 */
	return mean_ns * 3 / 4 + mean_ns * turn / 512;
}

/*
 * A process whose threads all end by pthread_exit ends with the last of them, which must not be
 * ours. A main thread that has ended is still listed, but has no program. This opens no descriptor,
 * since the program may be counting on the lowest free one.
 */
static bool only_we_are_left(void)
{
	const unsigned int links_with_two_threads = 4;
	struct stat threads;
	char letter;

	return readlink("/proc/self/exe", &letter, 1) < 0 && errno == ENOENT &&
	       !syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &threads, 0) &&
	       threads.st_nlink == links_with_two_threads;
}

static void *serve(void *unused)
{
	prctl(PR_SET_NAME, AGENT_THREAD_NAME);
	sem_post(&thread_named);
	while (sem_wait(&init_released))
		;
	for (;;) {
		uint32_t request = LOAD(channel->request);

		if (tracing &&
		    (request != last_request || !channel_has_lease() || !session_flush())) {
			session_stop(request);
			tracing = false;
		} else if (request != last_request) {
			last_request = request;
			tracing = asks_for_tracing(request) && session_start(request, false);
		} else if (only_we_are_left()) {
			return NULL;
		} else {
			bool awake = tracing || keep_ranges_on();

			if (tracing)
				channel_touch_rings();
			channel_wait_for_request(request, awake ? flush_period_ns() : SLEEP_NS);
		}
	}
}

/* Its name tells tracers of us, and a short program could end before it had first run. */
static bool start_thread(void)
{
	struct timespec deadline = clock_timespec(clock_read_ns(CLOCK_REALTIME) + NAMING_WAIT_NS);
	pthread_t thread;

	sem_init(&thread_named, 0, 0);
	if (thread_start(&thread, serve, NULL))
		return false;
	pthread_detach(thread);
	while (sem_timedwait(&thread_named, &deadline) && errno == EINTR)
		;
	return true;
}

/* Returns a descriptor, or -1. */
static int connect_to_beacon(int type)
{
	const char *name = getenv(AGENT_BEACON_VARIABLE);
	struct sockaddr_un address = { AF_UNIX };
	size_t length = name ? strlen(name) : 0;
	int fd;

	if (!length || length >= sizeof(address.sun_path))
		return -1;
	memcpy(address.sun_path + 1, name, length);
	fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || !connect(fd, (struct sockaddr *)&address,
			       offsetof(struct sockaddr_un, sun_path) + 1 + length))
		return fd;
	close(fd);
	return -1;
}

static bool tracer_expects_us(void)
{
	int fd = connect_to_beacon(SOCK_DGRAM);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

/*
 * A tracer with no probes learns of us by the connection, which waits for it also if we end. It
 * hangs up once it has asked us to trace, or has found out why it cannot.
 */
static void await_tracer(void)
{
	uint64_t deadline_ns = clock_now_ns() + BLOCK_MAX_NS;
	struct pollfd greeting = { descriptor_move_above_stdio(connect_to_beacon(SOCK_STREAM)),
				   POLLIN };
	struct stat identity;
	bool greeted = descriptor_identify(greeting.fd, &identity);

	while ((channel ? !LOAD(channel->request) : greeted) && clock_now_ns() < deadline_ns &&
	       tracer_expects_us() &&
	       poll(&greeting, 1, channel ? 0 : BLOCK_STEP_NS / NS_PER_MS) <= 0) {
		if (channel)
			channel_wait_for_request(0, BLOCK_STEP_NS);
	}
	if (greeted && descriptor_is(greeting.fd, &identity))
		close(greeting.fd);
}

/* CUPTI is started on this thread: another one could need a lock that cuInit holds. */
static void block_init(void)
{
	await_tracer();
	/* A fork may be waiting for a lock that this thread holds. Ours then starts CUPTI, later.
	 */
	if (session_keep_forks_out(FORK_WAIT_NS)) {
		last_request = LOAD(channel->request);
		tracing = asks_for_tracing(last_request) && session_start(last_request, true);
		session_after_fork();
	}
	if (tracing)
		stacks_await_tracer(last_request);
	ranges_catch_up();
}

static void forget_in_child(void)
{
	channel_forget_in_child();
	session_forget_in_child();
	last_request = 0;
	tracing = starting = false;
}

static void set_fork_handlers(void)
{
	has_fork_handlers =
		!pthread_atfork(session_before_fork, session_after_fork, forget_in_child);
}

static void start(bool inside_init)
{
	if (__atomic_exchange_n(&starting, true, __ATOMIC_ACQUIRE))
		return;
	pthread_once(&fork_handlers_once, set_fork_handlers);
	if (has_fork_handlers && !channel && channel_open()) {
		bool expected = inside_init && tracer_expects_us();

		sem_init(&init_released, 0, 0);
		if (start_thread() && expected)
			block_init();
		if (session_keep_forks_out(BLOCK_STEP_NS)) {
			session_intercept_job_tool();
			session_after_fork();
		}
		sem_post(&init_released);
	} else if (inside_init && !channel) {
		await_tracer();
	}
	STORE(starting, false);
}

__attribute__((visibility("default"))) int InitializeInjection(void);
__attribute__((visibility("default"))) const char *gputrace_agent_enter(int (*await_forks)(void));

int InitializeInjection(void)
{
	int saved_errno = errno;

	start(true);
	errno = saved_errno;
	return 1; /* a failure of ours must not fail cuInit */
}

/* CUPTI may initialise the driver, after which no child that the program forks could use CUDA. */
static bool driver_is_initialised(void)
{
	int (*count_devices)(int *count), count;

	session_before_fork(); /* keeps forks out while we are in the loader */
	count_devices = driver_function("cuDeviceGetCount");
	session_after_fork();

	return count_devices && !count_devices(&count);
}

/* Called by the thread that an injection starts. Returns why it failed, "", or NULL if the
 * tracer did not let it go on. */
const char *gputrace_agent_enter(int (*await_forks)(void))
{
	pthread_once(&fork_handlers_once, set_fork_handlers);
	if (!await_forks())
		return NULL;
	if (!driver_is_initialised())
		return AGENT_TOO_EARLY;
	start(false);
	return LOAD(channel) ? "" : "it cannot make shared memory; check its ulimit -f, -n and -v";
}
