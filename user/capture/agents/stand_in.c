// SPDX-License-Identifier: BSD-2-Clause
#include "capture/agents/stand_in.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/procfs.h"
#include "model/cuda_call.h"

struct held_event {
	uint64_t serial;
	union {
		struct probe_header header;
		struct probe_call call;
		struct probe_return returned;
	};
};

struct known_program {
	uint32_t pid;
	bool greeted;
	struct map tids;
};

struct stand_in {
	probe_handler *handler;
	void *context;
	int listener_fd;
	struct map programs;
	ARRAY(struct held_event) held;
	uint64_t serials, lost;
	uint32_t collecting_pid;
	uint64_t latest_ns; /* no honest event is later */
	bool stopped;
};

struct stand_in *stand_in_new(probe_handler *handler, void *context)
{
	struct stand_in *stand_in = alloc_new(struct stand_in);

	*stand_in = (struct stand_in){ handler, context, .listener_fd = -1 };
	return stand_in;
}

void stand_in_listen(struct stand_in *stand_in, int beacon_fd)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;
	socklen_t size = sizeof(address);

	stand_in->listener_fd = fd;
	if (fd < 0 || getsockname(beacon_fd, (struct sockaddr *)&address, &size) ||
	    bind(fd, (struct sockaddr *)&address, size) || listen(fd, SOMAXCONN))
		log_warning(
			"cannot listen for the job's agents: %s; none of its calls will be seen",
			strerror(errno));
}

static void tell(struct stand_in *stand_in, enum probe_event_type type, uint32_t pid)
{
	stand_in->handler(stand_in->context,
			  &(struct probe_header){ clock_now_ns(), pid, .type = type });
}

/* A process that greets again runs a new program. */
static void greet(struct stand_in *stand_in, uint32_t pid)
{
	struct known_program *program = map_obtain(&stand_in->programs, &pid, struct known_program);

	if (program->greeted)
		tell(stand_in, PROBE_EXIT, pid);
	program->greeted = true;
	map_free(&program->tids);
	tell(stand_in, PROBE_FORK, pid);
	tell(stand_in, PROBE_AGENT, pid);
}

void stand_in_greet(struct stand_in *stand_in)
{
	for (int i = 0; i < SOMAXCONN; i++) {
		int fd = accept4(stand_in->listener_fd, NULL, NULL, SOCK_CLOEXEC);
		struct ucred sender;

		if (fd < 0)
			return;
		if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &sender,
				&(socklen_t){ sizeof(sender) }) &&
		    sender.pid > 0 && (sender.uid == getuid() || !getuid()))
			greet(stand_in, sender.pid);
		close(fd);
	}
}

static struct probe_call call_from(const struct agent_entry_event *entry)
{
	bool returns = !(cuda_call_spec(entry->api)->traits & TRAIT_ONE_TRAP);

	return (struct probe_call){
		.header = { entry->time_ns, .tid = entry->tid, .type = PROBE_CALL,
			    .flags = returns ? PROBE_RETURN_FOLLOWS : 0, .api = entry->api },
		.stream = entry->stream,
		.object = entry->object,
		.size = entry->size,
		.grid = { entry->grid[0], entry->grid[1], entry->grid[2] },
		.block = { entry->block[0], entry->block[1], entry->block[2] },
		.runtime_api = API_NONE,
	};
}

static void hold(void *context, const struct agent_record *record)
{
	const struct agent_return_event *returned = &record->returned;
	struct stand_in *stand_in = context;
	struct held_event event = { ++stand_in->serials };

	if (record->type == AGENT_RECORD_ENTRY && API_ROW(record->entry.api) < cuda_call_count)
		event.call = call_from(&record->entry);
	else if (record->type == AGENT_RECORD_RETURN)
		event.returned = (struct probe_return){
			.header = { returned->time_ns, .tid = returned->tid, .type = PROBE_RETURN },
			.call_ns = returned->entry_ns,
			.handle = returned->handle,
			.result = returned->result,
			.count = 1,
		};
	event.header.pid = stand_in->collecting_pid;
	if (event.header.time_ns > stand_in->latest_ns)
		stand_in->latest_ns = clock_now_ns();
	if (!event.header.time_ns || event.header.time_ns > stand_in->latest_ns)
		stand_in->lost++;
	else
		array_push(&stand_in->held, event);
}

bool stand_in_collect(struct stand_in *stand_in, uint32_t pid, struct agent_link *agent,
		      bool writers_gone)
{
	stand_in->collecting_pid = pid;
	return !agent || stand_in->stopped ||
	       agent_link_read_events(agent, writers_gone, hold, stand_in, &stand_in->lost);
}

static void introduce_thread(struct stand_in *stand_in, const struct probe_header *first)
{
	struct known_program *program =
		map_obtain(&stand_in->programs, &first->pid, struct known_program);
	struct probe_thread event = { .header = *first, .inner_tid = first->tid };
	char *path, *name;

	if (map_find(&program->tids, &first->tid))
		return;
	map_obtain(&program->tids, &first->tid, uint32_t);
	path = alloc_printf("/proc/%u/task/%u/comm", first->pid, first->tid);
	name = procfs_read(AT_FDCWD, path, NULL);
	if (name)
		memcpy(event.name, name, MIN(strcspn(name, "\n"), sizeof(event.name)));
	event.header.type = PROBE_THREAD;
	stand_in->handler(stand_in->context, &event.header);
	free(name);
	free(path);
}

static int by_time(const void *a, const void *b)
{
	const struct held_event *left = a, *right = b;

	return ORDER_OF(left->header.time_ns, right->header.time_ns) ?:
		       ORDER_OF(left->serial, right->serial);
}

uint64_t stand_in_deliver(struct stand_in *stand_in, uint64_t horizon_ns)
{
	uint64_t lost = stand_in->lost;
	size_t done = 0;

	array_sort(&stand_in->held, by_time);
	for (; done < stand_in->held.count; done++) {
		const struct probe_header *event = &stand_in->held.items[done].header;

		if (event->time_ns > horizon_ns)
			break;
		introduce_thread(stand_in, event);
		stand_in->handler(stand_in->context, event);
	}
	array_remove(&stand_in->held, 0, done);
	stand_in->lost = 0;
	return lost;
}

void stand_in_stop(struct stand_in *stand_in)
{
	stand_in->stopped = true;
	stand_in->held.count = 0;
}

void stand_in_free(struct stand_in *stand_in)
{
	struct known_program *program;

	if (!stand_in)
		return;
	map_each(program, &stand_in->programs)
		map_free(&program->tids);
	map_free(&stand_in->programs);
	if (stand_in->listener_fd >= 0)
		close(stand_in->listener_fd);
	array_free(&stand_in->held);
	free(stand_in);
}
