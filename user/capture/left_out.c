// SPDX-License-Identifier: BSD-2-Clause
#include "capture/left_out.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "base/procfs.h"
#include "capture/agents/unreached.h"
#include "capture/host/driver_threads.h"

/* A round over a large family is spread over many ticks, since the rings wait meanwhile. */
#define SLICE_NS NS_PER_MS
#define REST_PER_WORK 100
#define ROUND_GAP_NS (50 * NS_PER_MS)
/* The driver may name a thread before it loads the agent, which may lie on a slow file system. */
#define DOUBT_NS (10 * NS_PER_S)
#define DOUBT_AT_END_NS NS_PER_S

struct member {
	uint32_t pid;
	uint64_t start_ticks; /* tells it from a later process with its pid; 0 until it is read */
	bool reached;
	bool lacked_agent; /* at the last look, though it was reached */
	bool counted;
	uint64_t suspected_ns; /* when it was first seen to use CUDA unreached; or 0 */
	char *why;	       /* or NULL, if that is not known */
};

struct left_out {
	const struct agent_settings *settings;
	struct sink *sink;
	struct map family;
	struct pid_list due; /* in this round */
	ARRAY(char *) reasons_told;
	uint64_t next_slice_ns;
	bool kernel_lists_children;
};

struct left_out *left_out_new(const struct agent_settings *settings, struct sink *sink)
{
	struct left_out *left_out = alloc_new(struct left_out);

	left_out->settings = settings;
	left_out->sink = sink;
	left_out->kernel_lists_children = !access("/proc/thread-self/children", R_OK);
	return left_out;
}

static void add_member(void *context, uint32_t pid)
{
	struct left_out *left_out = context;

	if (map_find(&left_out->family, &pid) || pid == (uint32_t)getpid())
		return;
	map_obtain(&left_out->family, &pid, struct member);
	array_push(&left_out->due.pids, pid);
}

void left_out_watch(struct left_out *left_out, uint32_t pid)
{
	if (left_out)
		add_member(left_out, pid);
}

static struct member *begin_anew(struct left_out *left_out, uint32_t pid)
{
	struct member *member = map_obtain(&left_out->family, &pid, struct member);

	free(member->why);
	*member = (struct member){ pid };
	return member;
}

void left_out_note_reached(struct left_out *left_out, uint32_t pid)
{
	if (left_out)
		begin_anew(left_out, pid)->reached = true;
}

static void count(struct left_out *left_out, struct member *member)
{
	const char *why = member->why ?: "the reason is not known.";

	member->counted = true;
	member->suspected_ns = 0;
	sink_put(left_out->sink, LOSS, .loss = { clock_now_ns(), 1, LOSS_PROCESS_LEFT_OUT });
	array_each(told, &left_out->reasons_told) {
		if (!strcmp(*told, why))
			return;
	}
	array_push(&left_out->reasons_told, alloc_string(why));
	log_warning("process %u uses CUDA, but is left out: %s", member->pid, why);
}

/* A process that is ending shows no descriptors or environment, which is no evidence. */
static bool find_reason(const struct left_out *left_out, struct member *member, int proc_fd,
			struct unreached_facts facts)
{
	char *why;

	facts.agent_path = left_out->settings->path;
	facts.started_with_agent = left_out->settings->started_with_agent;
	why = unreached_explain(proc_fd, &facts);
	if (facts.link_error != -EMFILE && procfs_is_exiting(proc_fd)) {
		free(why);
		return false;
	}
	free(member->why);
	member->why = why;
	return true;
}

bool left_out_note_unreached(struct left_out *left_out, uint32_t pid, int link_error)
{
	struct member *member;
	int fd;

	if (!left_out)
		return false;
	member = begin_anew(left_out, pid);
	fd = procfs_open(pid);
	if (fd == -EMFILE || (fd >= 0 && agent_link_look(fd) == -EMFILE))
		link_error = -EMFILE;
	member->reached = !find_reason(left_out, member, fd,
				       (struct unreached_facts){ link_error, .greeted = true });
	if (!member->reached)
		count(left_out, member);
	if (fd >= 0)
		close(fd);
	return member->counted;
}

/* One that was reached may exec without the agent. Its threads also end one by one, in any order.
 */
static bool uses_cuda_unreached(struct member *member, int proc_fd)
{
	bool lacked_agent = member->lacked_agent;

	if (!member->reached)
		return driver_threads_exist(proc_fd);
	member->lacked_agent = driver_threads_lack_agent(proc_fd) && !procfs_is_exiting(proc_fd);
	return member->lacked_agent && lacked_agent;
}

static void examine(struct left_out *left_out, struct member *member, int proc_fd)
{
	if (member->suspected_ns && clock_now_ns() > member->suspected_ns + DOUBT_NS)
		count(left_out, member);
	if (member->counted || !uses_cuda_unreached(member, proc_fd))
		return;
	find_reason(left_out, member, proc_fd,
		    (struct unreached_facts){ agent_link_look(proc_fd) });
	if (member->suspected_ns)
		return;
	member->suspected_ns = clock_now_ns();
	log_debug("process %u has started CUDA, and we have not reached its agent", member->pid);
}

static void forget(struct left_out *left_out, struct member *member)
{
	free(member->why);
	map_delete(&left_out->family, member);
}

static void visit(struct left_out *left_out, struct member *member)
{
	int fd = procfs_open(member->pid);
	uint64_t start_ticks = fd < 0 ? 0 : procfs_start_ticks(fd);
	struct pid_list children = { 0 };

	member->start_ticks = member->start_ticks ?: start_ticks;
	if (fd == -ENOENT || (start_ticks && start_ticks != member->start_ticks)) {
		if (member->suspected_ns)
			count(left_out, member);
		forget(left_out, member);
	} else if (start_ticks) {
		examine(left_out, member, fd);
		procfs_list_children(fd, &children);
	}
	array_each(child, &children.pids)
		add_member(left_out, *child);
	array_free(&children.pids);
	if (fd >= 0)
		close(fd);
}

static void begin_round(struct left_out *left_out)
{
	const struct member *member;

	map_each(member, &left_out->family)
		array_push(&left_out->due.pids, member->pid);
	if (!left_out->kernel_lists_children)
		procfs_add_descendants(&left_out->family, add_member, left_out);
}

void left_out_poll(struct left_out *left_out)
{
	uint64_t began_ns, worked_ns = 0;

	if (!left_out || clock_now_ns() < left_out->next_slice_ns)
		return;
	began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	if (!left_out->due.pids.count)
		begin_round(left_out);
	while (left_out->due.pids.count && worked_ns < SLICE_NS) {
		uint32_t pid = left_out->due.pids.items[--left_out->due.pids.count];
		struct member *member = map_find(&left_out->family, &pid);

		if (member)
			visit(left_out, member);
		worked_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
	}
	left_out->next_slice_ns = clock_now_ns() + MAX(worked_ns * REST_PER_WORK,
						       left_out->due.pids.count ? 0 : ROUND_GAP_NS);
}

static bool has_ended(uint32_t pid)
{
	struct process_status status;

	return !procfs_status_of(pid, &status) || status.ended;
}

void left_out_finish(struct left_out *left_out)
{
	struct member *member;

	if (!left_out)
		return;
	map_each(member, &left_out->family) {
		if (member->suspected_ns &&
		    (clock_now_ns() > member->suspected_ns + DOUBT_AT_END_NS ||
		     has_ended(member->pid)))
			count(left_out, member);
		forget(left_out, member);
	}
	array_each(told, &left_out->reasons_told)
		free(*told);
	array_free(&left_out->reasons_told);
	array_free(&left_out->due.pids);
	map_free(&left_out->family);
	free(left_out);
}
