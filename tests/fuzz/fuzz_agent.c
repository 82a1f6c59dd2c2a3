// SPDX-License-Identifier: BSD-2-Clause
/*
 * Plays a traced program that writes what it likes into the agent's channel. The input is a run of
 * the channel's records, each with an action in the place of its commit word. They pass through
 * the link and the join, whose own records must all be valid.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/procfs.h"
#include "capture/agents/caveat.h"
#include "capture/join/join.h"
#include "model/cuda_call.h"
#include "model/validator.h"
#include "recording/writer.h"
#include "support/fuzz.h"

#define START_NS 1000
#define PID (1 << 30)

/* The first three write the record into that ring. */
enum action {
	ACTION_TURN = 3, /* the clock moves on by the record's first word, and the tracer reads */
	ACTION_ANSWER,	 /* sets the agent's answer, from the record's words */
	ACTION_COUNTER,	 /* adds to one of a ring's counters */
	ACTION_UNCOMMITTED,
	ACTION_COUNT,
};

enum setting {
	SETTING_LATE = 1 << 0,
	SETTING_KEEP_CURRENT = 1 << 1,
	SETTING_PROBES = 1 << 2, /* which see nothing */
};

union step {
	struct {
		uint8_t action, ring;
		uint8_t settings, command; /* in the first step */
		uint32_t type;
		uint64_t words[7];
	};
	struct agent_record record;
};

struct tracer {
	struct sink sink;
	struct validator validator;
	struct recording_writer *writer;
	struct agent_channel *channel;
	struct agent_link *link;
	struct join *join;
	struct join_process *process;
};

static void put(struct sink *sink, const struct record *record)
{
	struct tracer *tracer = container_of(sink, struct tracer, sink);

	require(validator_accept(&tracer->validator, record));
	recording_writer_sink(tracer->writer)->put(recording_writer_sink(tracer->writer), record);
}

static bool read_no_thread(void *context, uint32_t kernel_tid, struct thread_state *state)
{
	return false;
}

static void take_record(void *context, const struct agent_record *record)
{
	join_agent_record(((struct tracer *)context)->process, record);
}

static void open_channel(struct tracer *tracer)
{
	int fd = memfd_create(AGENT_MEMFD_NAME, MFD_ALLOW_SEALING), proc_fd = procfs_open(getpid());
	struct agent_channel *channel;

	require(!ftruncate(fd, sizeof(*channel)) && !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
	channel = mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	channel->magic = AGENT_MAGIC;
	channel->protocol = AGENT_PROTOCOL;
	channel->table_fingerprint = cuda_call_table_fingerprint();
	channel->pid = PID;
	require(!agent_link_open(proc_fd, PID, false, &tracer->link));
	tracer->channel = channel;
	close(proc_fd);
	close(fd);
}

/* As the tracer's loop does it. */
static void turn(struct tracer *tracer, bool writers_gone)
{
	struct agent_report report;
	uint64_t damaged = 0;
	bool complete;
	char *caveat;

	agent_link_report(tracer->link, &report);
	complete = agent_link_read(tracer->link, writers_gone, take_record, tracer, &damaged);
	join_agent_report(tracer->process, &report, complete, damaged);
	caveat = caveat_describe(&(struct caveat_facts){ "agent", true, .report = &report });
	join_set_caveat(tracer->process, caveat);
	free(caveat);
	if (complete)
		join_flush(tracer->join, fuzz_now_ns);
}

static void answer(struct agent_channel *channel, const uint64_t *words)
{
	channel->answered = channel->request;
	channel->state = words[0];
	channel->trouble = words[0] >> 32;
	channel->cupti_result = words[1];
	channel->cupti_version = words[1] >> 32;
	channel->forced_flush_ns = words[6] ? 0 : words[3];
	channel->active_from_ns = words[2];
	channel->active_until_ns = words[3];
	channel->delivered_until_ns = words[4];
	channel->cupti_dropped = words[5];
	memset(channel->logged, !words[6], sizeof(channel->logged));
}

static void play(struct tracer *tracer, union step step)
{
	struct agent_channel *channel = tracer->channel;
	struct agent_ring *rings[] = { &channel->calls, &channel->device, &channel->ranges };
	enum action action = step.action % ACTION_COUNT;
	struct agent_ring *ring = rings[action < ACTION_TURN ? action : step.ring % ACTION_TURN];

	if (action == ACTION_TURN) {
		fuzz_now_ns += step.words[0] % (20 * NS_PER_S);
		turn(tracer, false);
	} else if (action == ACTION_ANSWER) {
		answer(channel, step.words);
	} else if (action == ACTION_COUNTER) {
		ring->dropped += step.words[0];
		/* A long run of empty slots is slow to read, and no different from a short one. */
		ring->head +=
			step.words[1] > 2 * AGENT_RING_SLOTS ? step.words[1] : step.words[1] % 8;
	} else {
		step.record.commit = ring->head + (action != ACTION_UNCOMMITTED);
		ring->slots[ring->head++ % AGENT_RING_SLOTS] = step.record;
	}
}

static void trace(struct tracer *tracer, const union step *steps, size_t count)
{
	fuzz_now_ns = START_NS;
	open_channel(tracer);
	tracer->join = join_new(&tracer->sink, START_NS, read_no_thread, NULL);
	if (steps->settings & SETTING_KEEP_CURRENT)
		join_keep_current(tracer->join);
	tracer->process = join_add_process(tracer->join, PID, START_NS);
	join_set_late(tracer->process, steps->settings & SETTING_LATE);
	join_set_sources(tracer->process, -1, steps->settings & SETTING_PROBES);
	join_expect_agent(tracer->process);
	agent_link_start(tracer->link, false, true);
	for (size_t i = 0; i < count; i++)
		play(tracer, steps[i]);
	turn(tracer, true);
	join_stop(tracer->join, fuzz_now_ns);
	join_end_process(tracer->process, fuzz_now_ns);
	join_finish(tracer->join);
	agent_link_close(tracer->link);
	munmap(tracer->channel, sizeof(*tracer->channel));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const union step *steps = (const union step *)data;
	struct tracer tracer = { .sink.put = put };
	struct outfile *file;

	if (size < sizeof(*steps))
		return 0;
	file = outfile_new("in.gtrace", creat(scratch_path("in.gtrace"), 0600));
	tracer.writer = recording_writer_new(file);
	trace(&tracer, steps, size / sizeof(*steps));
	require(tracer.validator.ended && !outfile_close(file));
	recording_writer_free(tracer.writer);
	validator_free(&tracer.validator);
	run_command_on(scratch_path("in.gtrace"), steps->command);
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	size_t count = size / sizeof(union step), at, from;
	union step *steps = (union step *)data, step;

	if (!count)
		return LLVMFuzzerMutate(data, size, max_size);
	at = rand_r(&seed) % count;
	from = rand_r(&seed) % count;
	step = steps[from];
	switch (rand_r(&seed) % 8) {
	case 0:
		memmove(&steps[at], &steps[at + 1], (--count - at) * sizeof(step));
		break;
	case 1:
		if ((count + 1) * sizeof(step) <= max_size)
			memmove(&steps[at + 1], &steps[at], (count++ - at) * sizeof(step));
		steps[at] = step;
		break;
	case 2:
		steps->command = rand_r(&seed);
		break;
	default:
		mutate_fields(&steps[at], sizeof(step), &seed);
	}
	return MAX(count, 1) * sizeof(step);
}
