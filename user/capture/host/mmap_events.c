// SPDX-License-Identifier: BSD-2-Clause
#include "capture/host/mmap_events.h"

#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"

/* For each CPU: some 600 mappings between two reads, and a whole number of pages of any size. */
#define RING_BYTES (64 << 10)

struct mapping_record {
	struct perf_event_header header;
	uint32_t pid, tid; /* as we see them; 0 if we cannot */
	uint64_t address, length, offset;
	char path[PATH_MAX + 8];
};

struct mmap_events {
	ARRAY(struct perf_event_mmap_page *) rings;
	size_t mapped_size;
	int epoll_fd;
	bool stirred;
};

static int open_cpu(struct mmap_events *mmaps, int cpu)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_DUMMY,
					.mmap = 1,
					.watermark = 1,
					.wakeup_watermark = 1 };
	int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	void *ring;
	int error;

	if (fd < 0)
		return errno == ENODEV ? 0 : -errno; /* that CPU is offline */
	/* The mapping keeps the event open, and so in the epoll set. */
	ring = mmap(NULL, mmaps->mapped_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	error = ring == MAP_FAILED ? -errno : 0;
	if (!error) {
		array_push(&mmaps->rings, ring);
		epoll_ctl(mmaps->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN });
	}
	close(fd);
	return error;
}

struct mmap_events *mmap_events_new(void)
{
	struct mmap_events *mmaps = alloc_new(struct mmap_events);
	long cpus = sysconf(_SC_NPROCESSORS_CONF);
	int error;

	mmaps->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	error = mmaps->epoll_fd < 0 ? -errno : 0;
	mmaps->mapped_size = sysconf(_SC_PAGESIZE) + RING_BYTES;
	for (int cpu = 0; !error && cpu < cpus; cpu++)
		error = open_cpu(mmaps, cpu);
	if (!error)
		return mmaps;
	mmap_events_free(mmaps);
	errno = -error;
	return NULL;
}

static void copy_out(const struct perf_event_mmap_page *ring, uint64_t position, void *to,
		     size_t size)
{
	const char *data = (const char *)ring + ring->data_offset;
	size_t at = position % RING_BYTES, first = MIN(size, RING_BYTES - at);

	memcpy(to, data + at, first);
	memcpy((char *)to + first, data, size - first);
}

static bool read_ring(struct perf_event_mmap_page *ring, struct pid_list *mappers)
{
	uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), tail = ring->data_tail;
	struct mapping_record record;
	/* The kernel tells of a loss only with its next record, which may be long in coming. */
	bool complete = head - tail < RING_BYTES - sizeof(record);

	for (; tail < head; tail += record.header.size) {
		copy_out(ring, tail, &record.header, sizeof(record.header));
		complete &= record.header.type != PERF_RECORD_LOST;
		if (record.header.type != PERF_RECORD_MMAP || record.header.size > sizeof(record))
			continue;
		copy_out(ring, tail, &record, record.header.size);
		if (record.pid && text_starts_with(text_file_name(record.path), "libcuda"))
			array_push(&mappers->pids, record.pid);
	}
	__atomic_store_n(&ring->data_tail, tail, __ATOMIC_RELEASE);
	return complete;
}

bool mmap_events_read(struct mmap_events *mmaps, struct pid_list *mappers)
{
	bool complete = true;

	mmaps->stirred = false;
	array_each(ring, &mmaps->rings) {
		uint64_t before = (*ring)->data_tail;

		complete &= read_ring(*ring, mappers);
		mmaps->stirred |= (*ring)->data_tail != before;
	}
	return complete;
}

int mmap_events_fd(const struct mmap_events *mmaps)
{
	return mmaps->epoll_fd;
}

bool mmap_events_was_stirred(const struct mmap_events *mmaps)
{
	return mmaps->stirred;
}

void mmap_events_free(struct mmap_events *mmaps)
{
	if (!mmaps)
		return;
	array_each(ring, &mmaps->rings)
		munmap(*ring, mmaps->mapped_size);
	array_free(&mmaps->rings);
	if (mmaps->epoll_fd >= 0)
		close(mmaps->epoll_fd);
	free(mmaps);
}
