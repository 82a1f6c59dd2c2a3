// SPDX-License-Identifier: BSD-2-Clause
/*
 * Issues the calls of a plan, which harness/replay.py makes from a real trace, to the simulated
 * device. Each line of standard input is a step:
 *
 *	THREAD AFTER GAP_NS ACTION STREAM OBJECT AMOUNT
 *
 * It follows its thread's previous step, and step AFTER (-1 for none). It is due GAP_NS after AFTER
 * returned if that can block, and else after AFTER was due, so that a slow host catches up.
 * Stream 0 is the legacy stream. OBJECT numbers a kernel, an event or a graph, and AMOUNT is
 * nanoseconds or bytes. A "node" adds a kernel to a branch (STREAM) of the next "graph".
 */
#include <cuda.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define STEPS_MAX (1 << 18)
#define OBJECTS_MAX 4096
#define THREADS_MAX 64
#define BYTES_MAX (64 << 20)
/* Sleeping is too coarse for a shorter gap. */
#define SLEEP_MIN_NS 200000

#define CHECK(call)                                                                    \
	do {                                                                           \
		CUresult result = (call);                                              \
		if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {        \
			fprintf(stderr, "replay: %s failed with %d\n", #call, result); \
			exit(1);                                                       \
		}                                                                      \
	} while (0)

struct step {
	void (*run)(struct step *step);
	unsigned int thread, stream, object;
	int after;
	uint64_t gap_ns, amount;
	CUgraphExec graph;
	bool blocks;
	uint64_t mark_ns; /* what later gaps count from; 0 until it has returned */
};

static struct step steps[STEPS_MAX];
static int step_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;

static CUcontext context;
static CUmodule module;
static CUstream streams[OBJECTS_MAX];
static CUevent events[OBJECTS_MAX];
static CUfunction kernels[OBJECTS_MAX];
static CUdeviceptr on_device;
static void *pinned, *pageable;

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static size_t size_of(const struct step *step)
{
	return step->amount < BYTES_MAX ? step->amount : BYTES_MAX;
}

static void launch(struct step *step)
{
	CHECK(cuLaunchKernel(kernels[step->object], 1, 1, 1, 1, 1, 1, 0, streams[step->stream],
			     (void *[]){ &step->amount }, NULL));
}

static void launch_graph(struct step *step)
{
	CHECK(cuGraphLaunch(step->graph, streams[step->stream]));
}

/* Of a copy, OBJECT is 1 for pageable memory. */
static void download(struct step *step)
{
	CHECK(cuMemcpyDtoHAsync(step->object ? pageable : pinned, on_device, size_of(step),
				streams[step->stream]));
}

static void upload(struct step *step)
{
	CHECK(cuMemcpyHtoDAsync(on_device, step->object ? pageable : pinned, size_of(step),
				streams[step->stream]));
}

static void copy_on_device(struct step *step)
{
	CHECK(cuMemcpyDtoDAsync(on_device + BYTES_MAX, on_device, size_of(step),
				streams[step->stream]));
}

static void set_memory(struct step *step)
{
	CHECK(cuMemsetD8Async(on_device, 0, size_of(step), streams[step->stream]));
}

static void record_event(struct step *step)
{
	CHECK(cuEventRecord(events[step->object], streams[step->stream]));
}

static void wait_for_event(struct step *step)
{
	CHECK(cuStreamWaitEvent(streams[step->stream], events[step->object], 0));
}

static void poll_event(struct step *step)
{
	CHECK(cuEventQuery(events[step->object]));
}

static void sync_event(struct step *step)
{
	CHECK(cuEventSynchronize(events[step->object]));
}

static void sync_stream(struct step *step)
{
	CHECK(cuStreamSynchronize(streams[step->stream]));
}

static void sync_device(struct step *step)
{
	CHECK(cuCtxSynchronize());
}

static const struct action {
	const char *name;
	void (*run)(struct step *step);
	bool blocks;
} actions[] = {
	{ "launch", launch },
	{ "graph", launch_graph },
	{ "download", download, true },
	{ "upload", upload, true },
	{ "copy", copy_on_device },
	{ "memset", set_memory },
	{ "record", record_event },
	{ "wait", wait_for_event },
	{ "poll", poll_event },
	{ "sync_event", sync_event, true },
	{ "sync_stream", sync_stream, true },
	{ "sync_device", sync_device, true },
};

static CUfunction kernel(unsigned int number)
{
	char name[32];

	snprintf(name, sizeof(name), "spin_%u", number);
	if (!kernels[number])
		CHECK(cuModuleGetFunction(&kernels[number], module, name));
	return kernels[number];
}

struct draft {
	CUgraph graph;
	CUgraphNode last_of_branch[OBJECTS_MAX];
};

static void add_node(struct draft *draft, struct step *step)
{
	CUgraphNode before = draft->last_of_branch[step->stream];
	CUDA_KERNEL_NODE_PARAMS node = { kernel(step->object),	     1, 1, 1, 1, 1, 1, 0,
					 (void *[]){ &step->amount } };

	if (!draft->graph)
		CHECK(cuGraphCreate(&draft->graph, 0));
	CHECK(cuGraphAddKernelNode(&draft->last_of_branch[step->stream], draft->graph, &before,
				   before != NULL, &node));
}

/* Makes what the step will need, so that only the trace's own calls are left for the replay. */
static bool prepare(struct step *step, const char *action, struct draft *draft)
{
	for (size_t i = 0; i < sizeof(actions) / sizeof(*actions); i++) {
		if (!strcmp(action, actions[i].name)) {
			step->run = actions[i].run;
			step->blocks = actions[i].blocks;
		}
	}
	if (step->stream && !streams[step->stream])
		CHECK(cuStreamCreate(&streams[step->stream], CU_STREAM_NON_BLOCKING));
	if (step->run == launch) {
		kernel(step->object);
	} else if (step->run == launch_graph) {
		CHECK(cuGraphInstantiateWithFlags(&step->graph, draft->graph, 0));
		memset(draft, 0, sizeof(*draft));
	} else if (!events[step->object]) {
		CHECK(cuEventCreate(&events[step->object], CU_EVENT_DISABLE_TIMING));
	}
	return step->run;
}

/* Returns the number of threads, or 0 if the plan is malformed. */
static unsigned int read_plan(void)
{
	static struct draft draft;
	unsigned int threads = 0;
	struct step step = { 0 };
	char action[16];

	while (scanf("%u %d %" SCNu64 " %15s %u %u %" SCNu64, &step.thread, &step.after,
		     &step.gap_ns, action, &step.stream, &step.object, &step.amount) == 7) {
		if (step_count == STEPS_MAX || step.thread >= THREADS_MAX ||
		    step.after >= step_count || step.stream >= OBJECTS_MAX ||
		    step.object >= OBJECTS_MAX)
			return 0;
		if (!strcmp(action, "node")) {
			add_node(&draft, &step);
			continue;
		}
		steps[step_count] = step;
		if (!prepare(&steps[step_count++], action, &draft))
			return 0;
		threads = step.thread < threads ? threads : step.thread + 1;
	}
	return feof(stdin) ? threads : 0;
}

static uint64_t mark_of(const struct step *step)
{
	pthread_mutex_lock(&lock);
	while (!step->mark_ns)
		pthread_cond_wait(&progress, &lock);
	pthread_mutex_unlock(&lock);
	return step->mark_ns;
}

static void pause_until(uint64_t time_ns)
{
	if (time_ns > now_ns() + SLEEP_MIN_NS)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ time_ns / 1000000000, time_ns % 1000000000 },
				NULL);
	while (now_ns() < time_ns)
		continue;
}

static void *run_thread(void *number)
{
	CHECK(cuCtxSetCurrent(context));
	for (struct step *step = steps; step < steps + step_count; step++) {
		uint64_t due_ns;

		if (step->thread != (uintptr_t)number)
			continue;
		due_ns = step->gap_ns + (step->after < 0 ? now_ns() : mark_of(&steps[step->after]));
		pause_until(due_ns);
		step->run(step);
		pthread_mutex_lock(&lock);
		step->mark_ns = step->blocks ? now_ns() : due_ns;
		pthread_cond_broadcast(&progress);
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

int main(void)
{
	pthread_t threads[THREADS_MAX];
	unsigned int thread_count;

	CHECK(cuInit(0));
	CHECK(cuDevicePrimaryCtxRetain(&context, 0));
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuModuleLoadData(&module, "the simulated device runs any image"));
	CHECK(cuMemAlloc(&on_device, 2 * BYTES_MAX));
	CHECK(cuMemAllocHost(&pinned, BYTES_MAX));
	pageable = calloc(1, BYTES_MAX);
	thread_count = read_plan();
	if (!thread_count || !pageable) {
		fprintf(stderr, "replay: the plan is malformed after step %d\n", step_count);
		return 1;
	}
	for (uintptr_t i = 0; i < thread_count; i++) {
		if (pthread_create(&threads[i], NULL, run_thread, (void *)i))
			return 1;
	}
	for (unsigned int i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	CHECK(cuCtxSynchronize());
	return 0;
}
