// SPDX-License-Identifier: BSD-2-Clause
/*
 * Time-slicing between processes that name the same GPUSIM_SHARE file. The file says until when
 * each device is booked. A process books one slice, and the next only when that one is over, so
 * busy processes take turns and a neighbour stretches a kernel in mid-run.
 */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "driver/driver.h"

#define SLICE_NS 1000000
/* No live booking is this far ahead: the file is left over from before a reboot. */
#define STALE_NS (10 * NS_PER_SECOND)

static int bookings = -1;
static uint64_t identity;

void share_init(void)
{
	const char *path = knob_text("GPUSIM_SHARE");
	struct stat status;

	/* A descriptor inherited through fork would share its lock with the parent. */
	if (bookings >= 0)
		close(bookings);
	bookings = -1;
	identity = 0;
	if (!path)
		return;
	bookings = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
	if (bookings < 0 || fstat(bookings, &status))
		die("cannot open GPUSIM_SHARE=%s: %m", path);
	identity = (uint64_t)status.st_dev << 40 ^ (uint64_t)status.st_ino << 8 ^ 0x80;
}

/* The same in all processes that share the devices, and 0 if they are private. */
uint64_t share_identity(void)
{
	return identity;
}

/* Runs the device's kernels side by side for one slice. Returns when the last one stopped. */
static uint64_t run_kernels(int device, uint64_t from_ns)
{
	uint64_t until_ns = from_ns + SLICE_NS, used_until_ns = from_ns;
	struct op *op;

	while ((op = timeline_next(WORKER_SLICE, device)) && op->ready_ns < until_ns) {
		uint64_t resumed_ns = max_u64(op->ready_ns, from_ns);
		uint64_t ran_ns = min_u64(op->work.duration_ns, until_ns - resumed_ns);

		if (!op->activity.start_ns)
			op->activity.start_ns = resumed_ns;
		op->work.duration_ns -= ran_ns;
		op->ready_ns = resumed_ns + ran_ns;
		used_until_ns = max_u64(used_until_ns, op->ready_ns);
		if (!op->work.duration_ns)
			timeline_finish(op, op->activity.start_ns, op->ready_ns);
	}
	return used_until_ns;
}

void share_run_slice(struct op *first)
{
	int device = first->activity.device;
	off_t offset = device_physical(device) * sizeof(uint64_t);
	uint64_t booked_ns;

	flock(bookings, LOCK_EX);
	if (pread(bookings, &booked_ns, sizeof(booked_ns), offset) != sizeof(booked_ns) ||
	    booked_ns > now_ns() + STALE_NS)
		booked_ns = 0;
	booked_ns = run_kernels(device, max_u64(booked_ns, first->ready_ns));
	if (pwrite(bookings, &booked_ns, sizeof(booked_ns), offset) != sizeof(booked_ns))
		die("cannot write to the GPUSIM_SHARE file: %m");
	flock(bookings, LOCK_UN);
}
