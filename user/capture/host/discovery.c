// SPDX-License-Identifier: BSD-2-Clause
#include "capture/host/discovery.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "capture/host/mmap_events.h"
#include "capture/host/program.h"

/* Reading every process's maps is slow, and holds up its mmap calls. */
#define SCAN_PERIOD_NS NS_PER_S
#define END_CHECK_PERIOD_NS (500 * NS_PER_MS)

struct discovery {
	struct scope *scope;
	struct mmap_events *mmaps; /* NULL if the kernel refuses one */
	uint64_t next_scan_ns, next_end_check_ns;
	uint64_t unjudged;
	bool needs_scan;
	bool ended;
};

struct discovery *discovery_new(struct scope *scope)
{
	struct discovery *discovery = alloc_new(struct discovery);

	discovery->scope = scope;
	discovery->needs_scan = true;
	discovery->mmaps = mmap_events_new();
	if (!discovery->mmaps)
		log_warning(
			"cannot watch for new CUDA libraries: %s; each will be found up to 1 s late. Allow perf_event_open",
			strerror(errno));
	return discovery;
}

static bool maps_cuda(uint32_t pid)
{
	struct mapped_libraries libraries = { 0 };
	int fd = procfs_open(procfs_living_thread(pid));
	bool found = fd >= 0 && !program_cuda_libraries(fd, &libraries) && libraries.list.count;

	array_free(&libraries.list);
	if (fd >= 0)
		close(fd);
	return found;
}

bool discovery_scope_holds(struct discovery *discovery, uint32_t pid)
{
	return scope_judge(discovery->scope, pid) == SCOPE_INSIDE;
}

void discovery_poll(struct discovery *discovery, uint64_t now_ns, struct pid_list *found)
{
	struct pid_list candidates = { 0 };

	if (!discovery->mmaps || !mmap_events_read(discovery->mmaps, &candidates))
		discovery->needs_scan = true;
	if (discovery->needs_scan && now_ns >= discovery->next_scan_ns) {
		procfs_list(&candidates);
		discovery->needs_scan = false;
		discovery->next_scan_ns = now_ns + SCAN_PERIOD_NS;
	}
	array_each(pid, &candidates.pids) {
		if (maps_cuda(*pid) && discovery_scope_holds(discovery, *pid))
			array_push(&found->pids, *pid);
	}
	array_free(&candidates.pids);
	if (now_ns >= discovery->next_end_check_ns) {
		discovery->ended = scope_has_ended(discovery->scope);
		discovery->next_end_check_ns = now_ns + END_CHECK_PERIOD_NS;
	}
}

bool discovery_admits(struct discovery *discovery, uint32_t pid)
{
	enum scope_verdict verdict = scope_judge(discovery->scope, pid);

	discovery->unjudged += verdict == SCOPE_UNKNOWN;
	return verdict == SCOPE_INSIDE;
}

int discovery_wake_fd(const struct discovery *discovery)
{
	return discovery->mmaps ? mmap_events_fd(discovery->mmaps) : -1;
}

bool discovery_is_quiet(const struct discovery *discovery)
{
	return !discovery->mmaps || !mmap_events_was_stirred(discovery->mmaps);
}

bool discovery_has_ended(const struct discovery *discovery)
{
	return discovery->ended;
}

void discovery_finish(struct discovery *discovery)
{
	if (!discovery)
		return;
	if (discovery->unjudged)
		log_warning(
			"left out %lu CUDA process%s that ended before we could tell where %s ran; watching the whole host keeps those too",
			discovery->unjudged, plural_es(discovery->unjudged),
			discovery->unjudged == 1 ? "it" : "they");
	mmap_events_free(discovery->mmaps);
	free(discovery);
}
