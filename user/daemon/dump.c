// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/dump.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "capture/probes/closer.h"
#include "capture/standstill.h"
#include "recording/writer.h"

#define CHILD_TIME_LIMIT_NS (30 * NS_PER_S)
#define LAST_MOMENT_NS (2 * NS_PER_S)
#define LAST_MOMENT_STEP_US 10000

/* It ends where the probes' ring has been read to, since a call may have returned since. */
static struct dump take_snapshot(const struct dump_source *source,
				 const struct main_thread_positions *positions)
{
	struct join *join = capture_join(source->capture);
	struct dump dump = { source->recorder, .end_ns = join_horizon_ns(join) };

	recorder_freeze(source->recorder);
	/* This lists the open waits again. */
	join_flush(join, dump.end_ns);
	array_each(wait, &source->open_waits->calls) {
		if (time_since(dump.end_ns, wait->start_ns) >= source->long_wait_ns)
			array_push(&dump.waits.calls, *wait);
	}
	standstill_note_for_dump(source->capture, positions);
	join_finish_snapshot(join, dump.end_ns);
	return dump;
}

static void __attribute__((noreturn))
run_child(const struct dump_source *source, const struct main_thread_positions *positions,
	  pid_t parent, dump_writer *writer, int fd, const void *context)
{
	int keep[] = { STDERR_FILENO, fd };
	struct dump dump;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(DUMP_FAILED);
	prctl(PR_SET_NAME, "gputrace-dump");
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	dump = take_snapshot(source, positions);
	/* Until here it needs the daemon's descriptors, and so holds its probes and leases too. */
	close_all_but(keep, fd < 0 ? 1 : 2);
	_exit(writer(&dump, fd, context));
}

bool dump_child_start(struct dump_child *child, const struct dump_source *source,
		      dump_writer *writer, int fd, const void *context)
{
	uint64_t began_ns = clock_now_ns();
	struct main_thread_positions positions = { 0 };
	pid_t parent = getpid(), pid;

	standstill_find_ranks(source->capture, &positions);
	pid = fork();
	if (pid == 0)
		run_child(source, &positions, parent, writer, fd, context);
	main_thread_positions_free(&positions);
	if (pid < 0) {
		log_warning("cannot start a dump: %s; allow the daemon more processes or memory",
			    strerror(errno));
		return false;
	}
	log_debug("forked for a dump in %llu us", (clock_now_ns() - began_ns) / NS_PER_US);
	*child = (struct dump_child){ pid, began_ns + CHILD_TIME_LIMIT_NS };
	return true;
}

bool dump_child_reap(struct dump_child *child, enum dump_result *result)
{
	int status = 0;
	pid_t ended = child->pid ? waitpid(child->pid, &status, WNOHANG) : 0;

	if (child->pid && !ended && clock_now_ns() > child->deadline_ns) {
		log_warning("a dump's disk or reader is too slow, so it was given up");
		kill(child->pid, SIGKILL);
		child->deadline_ns = TIME_NEVER;
	}
	if (!ended)
		return false;
	child->pid = 0;
	*result = ended > 0 && WIFEXITED(status) && WEXITSTATUS(status) < DUMP_RESULT_COUNT ?
			  WEXITSTATUS(status) :
			  DUMP_FAILED;
	return true;
}

void dump_child_end(struct dump_child *child)
{
	uint64_t until_ns = clock_now_ns() + LAST_MOMENT_NS;
	enum dump_result result;

	while (child->pid && !dump_child_reap(child, &result) && clock_now_ns() < until_ns)
		usleep(LAST_MOMENT_STEP_US);
	if (child->pid)
		kill(child->pid, SIGKILL);
}

int dump_write(struct dump *dump, bool waits_only, int fd)
{
	struct outfile *file = outfile_new("a dump", fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
	struct recording_writer *writer = recording_writer_new(file);

	recorder_replay(dump->recorder, &dump->waits, waits_only, recording_writer_sink(writer));
	recording_writer_free(writer);
	return outfile_close(file);
}
