// SPDX-License-Identifier: BSD-2-Clause
#include "capture/agents/agent_link.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent_lease.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "base/text.h"
#include "capture/agents/static_cupti.h"
#include "capture/host/namespaces.h"
#include "inject/memfd.h"
#include "model/cuda_call.h"

/* No honest agent drops more between two reports; beyond it the counter was overwritten. */
#define DROPS_PER_REPORT_MAX (1ULL << 32)

struct agent_link {
	int fd;
	struct agent_channel *channel;
	uint32_t request;
	struct ring_reader calls, device, ranges;
	struct {
		uint64_t calls, device, ranges, cupti, stacks;
	} dropped;
	uint64_t callbacks_ns;
	uint32_t asked_generation;
	uint32_t marked_generation; /* ranges opened in any other are passed over */
	int64_t clock_offset_ns;    /* of the process's time namespace */
	bool background;
	bool offering_cupti;
	bool static_cupti;
	int proc_fd, cupti_fd;
};

enum claim {
	CLAIM_FOREGROUND,
	CLAIM_BACKGROUND,
	CLAIM_NOTHING, /* only asks whether a foreground tracer would get it */
};

static int check_lease(int fd, const struct agent_channel *channel)
{
	return agent_lease_is_held(fd) && !LOAD(channel->lease_yields) ? -EBUSY : 0;
}

static int take_lease(int fd, struct agent_channel *channel, bool background)
{
	if (agent_lease_take(fd)) {
		STORE(channel->lease_wanted, 0);
		STORE(channel->lease_yields, background);
		return 0;
	}
	if (background || !LOAD(channel->lease_yields))
		return -EBUSY;
	STORE(channel->lease_wanted, 1);
	return -EAGAIN;
}

/* Unless it is sealed against shrinking, the process could make our reads raise SIGBUS. */
static int map_channel(int fd, uint32_t inner_pid, enum claim claim, struct agent_channel **mapped)
{
	int seals = fcntl(fd, F_GET_SEALS), error = 0;
	struct agent_channel *channel;
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status))
		return -ENOENT;
	if (status.st_size != sizeof(*channel))
		return -EPROTO;
	channel = mmap(NULL, sizeof(*channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (channel == MAP_FAILED)
		return -errno;
	if (LOAD(channel->magic) != AGENT_MAGIC || channel->pid != inner_pid)
		error = -ENOENT;
	else if (channel->protocol != AGENT_PROTOCOL ||
		 channel->table_fingerprint != cuda_call_table_fingerprint())
		error = -EPROTO;
	else if (claim == CLAIM_NOTHING)
		error = check_lease(fd, channel);
	else
		error = take_lease(fd, channel, claim == CLAIM_BACKGROUND);
	if (error || claim == CLAIM_NOTHING)
		munmap(channel, sizeof(*channel));
	else
		*mapped = channel;
	return error;
}

static int try_descriptor(int directory_fd, const char *name, uint32_t inner_pid, enum claim claim,
			  struct agent_link **link)
{
	struct agent_channel *channel = NULL;
	char target[64] = "";
	int fd, error;

	if (readlinkat(directory_fd, name, target, sizeof(target) - 1) < 0 ||
	    !text_starts_with(target, "/memfd:" AGENT_MEMFD_NAME " "))
		return -ENOENT;
	fd = procfs_open_regular(directory_fd, name, O_RDWR);
	if (fd < 0)
		return fd == -EMFILE ? fd : -ENOENT;
	error = map_channel(fd, inner_pid, claim, &channel);
	if (!channel) {
		close(fd);
		return error;
	}
	/* A mapping keeps the lock alive too, and so would extend the lease to our children. */
	madvise(channel, sizeof(*channel), MADV_DONTFORK);
	*link = alloc_new(struct agent_link);
	**link = (struct agent_link){ .fd = fd,
				      .channel = channel,
				      .background = claim == CLAIM_BACKGROUND };
	return 0;
}

static int find_channel(int proc_fd, uint32_t inner_pid, enum claim claim, struct agent_link **link)
{
	int fd = openat(proc_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int error = fd < 0 && errno == EMFILE ? -EMFILE : -ENOENT;
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	while (directory && error == -ENOENT && (entry = readdir(directory)))
		error = try_descriptor(fd, entry->d_name, inner_pid, claim, link);
	if (directory)
		closedir(directory);
	return error;
}

int agent_link_look(int proc_fd)
{
	struct process_status status = { 0 };
	struct agent_link *none;

	procfs_status(proc_fd, &status);
	return find_channel(proc_fd, status.inner_pid, CLAIM_NOTHING, &none);
}

bool agent_link_fits_file_limit(int proc_fd)
{
	return procfs_may_grow_files_to(proc_fd, sizeof(struct agent_channel));
}

int agent_link_open(int proc_fd, uint32_t inner_pid, bool background, struct agent_link **link)
{
	int error = find_channel(proc_fd, inner_pid,
				 background ? CLAIM_BACKGROUND : CLAIM_FOREGROUND, link);

	if (error)
		return error;
	(*link)->clock_offset_ns = namespaces_clock_offset_ns(proc_fd);
	(*link)->static_cupti = static_cupti_is_in_program(proc_fd);
	return 0;
}

/* 0 stands for no time. */
static uint64_t on_our_clock(const struct agent_link *link, uint64_t time_ns)
{
	return time_ns ? time_ns - link->clock_offset_ns : 0;
}

static void move_to_our_clock(const struct agent_link *link, struct agent_record *record)
{
	if (record->type == AGENT_RECORD_CALL) {
		record->call.previous_exit_ns = on_our_clock(link, record->call.previous_exit_ns);
		record->call.enter_ns = on_our_clock(link, record->call.enter_ns);
		record->call.exit_ns = on_our_clock(link, record->call.exit_ns);
	} else if (record->type == AGENT_RECORD_ENTRY || record->type == AGENT_RECORD_LAUNCH) {
		record->entry.time_ns = on_our_clock(link, record->entry.time_ns);
	} else if (record->type == AGENT_RECORD_POLLS) {
		record->polls.call_ns = on_our_clock(link, record->polls.call_ns);
		record->polls.time_ns = on_our_clock(link, record->polls.time_ns);
	} else if (record->type == AGENT_RECORD_STACK) {
		record->stack.time_ns = on_our_clock(link, record->stack.time_ns);
		record->stack.base_ns = on_our_clock(link, record->stack.base_ns);
	} else if (record->type == AGENT_RECORD_OVERHEAD) {
		record->overhead.start_ns = on_our_clock(link, record->overhead.start_ns);
	} else if (record->type == AGENT_RECORD_MIGRATION) {
		record->migration.start_ns = on_our_clock(link, record->migration.start_ns);
	} else if (record->type == AGENT_RECORD_OP) {
		record->op.start_ns = on_our_clock(link, record->op.start_ns);
		record->op.end_ns = on_our_clock(link, record->op.end_ns);
	} else if (record->type == AGENT_RECORD_RANGE_OPEN ||
		   record->type == AGENT_RECORD_RANGE_CLOSE) {
		record->range.start_ns = on_our_clock(link, record->range.start_ns);
		record->range.time_ns = on_our_clock(link, record->range.time_ns);
	}
}

static void send_request(struct agent_link *link, uint32_t request)
{
	STORE(link->channel->request, request);
	syscall(SYS_futex, &link->channel->request, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

static void start_reading(struct ring_reader *reader, struct agent_ring *ring, uint64_t *dropped)
{
	ring_reader_start(reader, ring);
	*dropped = LOAD(ring->dropped);
}

/* From the clock, so that it differs from an earlier tracer's too. */
static void ask_for_ranges(struct agent_link *link)
{
	link->asked_generation = link->background ? 0 : (uint32_t)clock_now_ns() | 1;
	STORE(link->channel->range_generation, link->asked_generation);
}

void agent_link_offer_cupti(struct agent_link *link, int proc_fd, int cupti_fd, bool preferred)
{
	link->offering_cupti = cupti_fd >= 0;
	link->proc_fd = proc_fd;
	link->cupti_fd = cupti_fd;
	STORE(link->channel->cupti_offer, cupti_fd < 0 ? OFFER_NONE :
					  preferred    ? OFFER_PREFERRED :
							 OFFER_LAST_RESORT);
}

/* Once only, or the process could keep us copying. */
static void deliver_cupti(struct agent_link *link)
{
	int number = (int)LOAD(link->channel->cupti_fd), fd;

	if (!number || !link->offering_cupti)
		return;
	link->offering_cupti = false;
	fd = memfd_fill(link->proc_fd, number, AGENT_CUPTI_MEMFD_NAME, link->cupti_fd);
	if (fd >= 0)
		close(fd);
	else
		STORE(link->channel->cupti_offer, OFFER_NONE);
	STORE(link->channel->cupti_fd, 0);
}

void agent_link_start(struct agent_link *link, bool no_finalize, bool no_probes)
{
	start_reading(&link->calls, &link->channel->calls, &link->dropped.calls);
	start_reading(&link->device, &link->channel->device, &link->dropped.device);
	start_reading(&link->ranges, &link->channel->ranges, &link->dropped.ranges);
	STORE(link->channel->no_probes, no_probes);
	ask_for_ranges(link);
	link->dropped.cupti = LOAD(link->channel->cupti_dropped);
	link->dropped.stacks = LOAD(link->channel->stacks_dropped);
	link->callbacks_ns = LOAD(link->channel->callbacks_ns);
	STORE(link->channel->no_finalize, no_finalize);
	agent_link_ask_for_api_records(link, false);
	link->request = (LOAD(link->channel->request) + 1) | 1;
	send_request(link, link->request);
}

struct taught_rules *agent_link_ask_for_stacks(struct agent_link *link, bool wanted,
					       bool name_nodes)
{
	STORE(link->channel->has_python, false);
	STORE(link->channel->takes_stacks, wanted);
	STORE(link->channel->names_nodes, name_nodes);
	return &link->channel->taught_rules;
}

void agent_link_describe_python(struct agent_link *link, const struct python_process *python)
{
	if (LOAD(link->channel->has_python))
		return;
	link->channel->python = *python;
	STORE(link->channel->has_python, true);
}

void agent_link_note_maps_read(struct agent_link *link)
{
	STORE(link->channel->maps_read, link->request);
}

void agent_link_ask_for_raw_records(struct agent_link *link, bool wanted)
{
	STORE(link->channel->raw_records, wanted);
}

void agent_link_ask_for_api_records(struct agent_link *link, bool wanted)
{
	STORE(link->channel->api_records, wanted);
}

bool agent_link_restart(struct agent_link *link)
{
	if (LOAD(link->channel->request) != link->request)
		return false;
	link->request += 2;
	send_request(link, link->request);
	return true;
}

void agent_link_stop(struct agent_link *link)
{
	STORE(link->channel->range_generation, 0);
	send_request(link, link->request + 1);
}

bool agent_link_is_wanted(const struct agent_link *link)
{
	return LOAD(link->channel->lease_wanted);
}

static uint64_t increase(uint64_t *seen, uint64_t now)
{
	uint64_t difference = now - *seen;

	*seen = now;
	return difference <= DROPS_PER_REPORT_MAX ? difference : 1;
}

static void mark_ranges(struct agent_link *link, struct agent_report *report)
{
	report->ranges_dropped =
		increase(&link->dropped.ranges, LOAD(link->channel->ranges.dropped));
	ring_reader_mark(&link->ranges);
	link->marked_generation = link->asked_generation;
	if (report->ranges_dropped && LOAD(link->channel->request) == link->request)
		ask_for_ranges(link);
}

/* In this order, whatever a value promises is among what is read after it. */
void agent_link_report(struct agent_link *link, struct agent_report *report)
{
	struct agent_channel *channel = link->channel;

	*report = (struct agent_report){ .taken_ns = clock_now_ns() };
	if (LOAD(channel->answered) != link->request) {
		mark_ranges(link, report);
		return;
	}
	deliver_cupti(link);
	report->state = LOAD(channel->state);
	report->state = MIN(report->state, AGENT_STOPPED);
	report->trouble = LOAD(channel->trouble);
	report->cupti_result = LOAD(channel->cupti_result);
	report->cupti_version = LOAD(channel->cupti_version);
	report->cannot_read_memory = LOAD(channel->cannot_read_memory);
	report->walks_python = LOAD(channel->walks_python);
	report->static_cupti = link->static_cupti;
	report->cannot_intercept = LOAD(channel->cannot_intercept);
	if (LOAD(channel->has_other_cupti))
		memcpy(report->other_cupti, channel->other_cupti, sizeof(report->other_cupti) - 1);
	report->started_in_init = LOAD(channel->started_in_init);
	report->launches_are_async = LOAD(channel->launches_are_async);
	report->active_from_ns = on_our_clock(link, LOAD(channel->active_from_ns));
	report->active_until_ns = on_our_clock(link, LOAD(channel->active_until_ns));
	report->delivered_until_ns = on_our_clock(link, LOAD(channel->delivered_until_ns));
	report->forced_flush_ns = on_our_clock(link, LOAD(channel->forced_flush_ns));
	memcpy(report->logged, channel->logged, sizeof(report->logged));
	report->cupti_dropped = increase(&link->dropped.cupti, LOAD(channel->cupti_dropped));
	report->stacks_dropped = increase(&link->dropped.stacks, LOAD(channel->stacks_dropped));
	report->callbacks_ns = increase(&link->callbacks_ns, LOAD(channel->callbacks_ns));
	report->calls_dropped = increase(&link->dropped.calls, LOAD(channel->calls.dropped));
	report->ring_dropped = increase(&link->dropped.device, LOAD(channel->device.dropped));
	ring_reader_mark(&link->device);
	ring_reader_mark(&link->calls);
	report->is_busy = ring_reader_is_busy(&link->calls) || ring_reader_is_busy(&link->device);
	mark_ranges(link, report);
}

struct delivery {
	const struct agent_link *link;
	agent_record_handler *handler;
	void *context;
};

static void deliver(void *context, const struct agent_record *record)
{
	const struct delivery *delivery = context;
	struct agent_record moved;

	if (record->type == AGENT_RECORD_RANGE_OPEN &&
	    record->range.generation != delivery->link->marked_generation)
		return;
	if (delivery->link->clock_offset_ns) {
		moved = *record;
		move_to_our_clock(delivery->link, &moved);
		record = &moved;
	}
	delivery->handler(delivery->context, record);
}

bool agent_link_read(struct agent_link *link, bool writers_gone, agent_record_handler *handler,
		     void *context, uint64_t *damaged)
{
	struct delivery delivery = { link, handler, context };

	return ring_reader_read(&link->calls, writers_gone, deliver, &delivery, damaged) &&
	       ring_reader_read(&link->device, writers_gone, deliver, &delivery, damaged) &&
	       ring_reader_read(&link->ranges, writers_gone, deliver, &delivery, damaged);
}

void agent_link_read_calls_before(struct agent_link *link, uint64_t time_ns,
				  agent_record_handler *handler, void *context)
{
	ring_reader_read_before(&link->calls, time_ns + link->clock_offset_ns, deliver,
				&(struct delivery){ link, handler, context });
}

enum launch_probes agent_link_launch_probes(const struct agent_link *link)
{
	return LOAD(link->channel->launch_probes);
}

bool agent_link_change_launch_probes(struct agent_link *link, enum launch_probes from,
				     enum launch_probes to)
{
	__u32 expected = from;

	return __atomic_compare_exchange_n(&link->channel->launch_probes, &expected, to, false,
					   __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

uint64_t agent_link_thread_marker(const struct agent_link *link)
{
	return LOAD(link->channel->thread_marker);
}

void agent_link_close(struct agent_link *link)
{
	if (!link)
		return;
	ring_reader_stop(&link->calls);
	ring_reader_stop(&link->device);
	ring_reader_stop(&link->ranges);
	munmap(link->channel, sizeof(*link->channel));
	close(link->fd);
	free(link);
}
