// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/flight.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "daemon/control.h"

/* A shorter wait that happens to be open is no stall, and any dump has some. */
#define LONG_WAIT_NS NS_PER_S
/* After a failure, in multiples of --stall: someone may have made room. */
#define RETRY_STALLS 5
/* Any thread loses its core for a time slice now and then. */
#define SLOW_STEP_EXTRA_MIN_NS (10 * NS_PER_MS)

struct flight {
	struct flight_options options;
	struct recorder *recorder;
	const struct catalog *catalog;
	int listener;
	/* One each, so that a slow reader cannot hold up a stall's dump. */
	struct dump_child request, stall, slow_step;
	/* A wait that began before the first is in a dump. The second is that of the one under way.
	 */
	uint64_t saved_until_ns, saving_until_ns;
	uint64_t retry_ns;
	uint64_t next_slow_step_ns;
	struct flight_totals totals;
};

bool flight_listen(struct flight *flight)
{
	const struct flight_options *options = &flight->options;
	const char *why;
	int fd;

	if (!options->socket)
		return true;
	fd = control_listen(options->socket);
	why = fd == -EADDRINUSE ? "another daemon listens there" :
	      fd == -EEXIST	? "a file of that name is in the way" :
				  strerror(-fd);
	flight->listener = MAX(fd, -1);
	if (fd < 0 && options->socket_given)
		log_error("cannot listen on %s: %s; give --socket another path", options->socket,
			  why);
	else if (fd < 0)
		log_warning(
			"cannot listen on %s: %s, so `dump` will not reach us; give --socket another path",
			options->socket, why);
	return fd >= 0 || !options->socket_given;
}

static bool can_save(const struct stall_files *files)
{
	int fd = stall_files_open(files);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

struct flight *flight_new(const struct flight_options *options)
{
	struct flight *flight;

	if ((options->stall_ns || options->slow_step > 0) && options->directory_given &&
	    !can_save(&options->files))
		return NULL;
	flight = alloc_new(struct flight);
	flight->options = *options;
	flight->listener = -1;
	return flight;
}

struct sink *flight_begin(struct flight *flight, struct catalog *catalog, struct sink *next)
{
	flight->catalog = catalog;
	flight->recorder = recorder_new(catalog, next, flight->options.memory_bytes);
	return recorder_sink(flight->recorder);
}

void flight_end(struct flight *flight)
{
	if (flight->recorder)
		flight->totals.dropped_records += recorder_dropped(flight->recorder);
	recorder_free(flight->recorder);
	flight->recorder = NULL;
}

static enum dump_result send_dump(struct dump *dump, int fd, const void *unused)
{
	return dump_write(dump, false, fd) ? DUMP_FAILED : DUMP_SAVED;
}

static void serve_request(struct flight *flight, const struct dump_source *source)
{
	enum dump_result result;
	int fd;

	dump_child_reap(&flight->request, &result);
	fd = flight->request.pid || flight->listener < 0 ? -1 : control_accept(flight->listener);
	if (fd < 0)
		return;
	dump_child_start(&flight->request, source, send_dump, fd, NULL);
	close(fd);
}

/* The oldest that is in no dump yet; its pid is 0 if there is none. */
static struct stall new_stall(const struct flight *flight, const struct open_waits *open,
			      const struct stall_finder *finder)
{
	array_each(wait, &open->calls) {
		uint32_t pid = catalog_process(flight->catalog, wait->process)->pid;
		uint64_t since_ns = stall_finder_stalled_since(finder, pid, wait->start_ns);

		if (since_ns > flight->saved_until_ns &&
		    time_since(wait->end_ns, since_ns) >= flight->options.stall_ns)
			return (struct stall){ pid, since_ns };
	}
	return (struct stall){ 0 };
}

static void take_result(struct flight *flight, enum dump_result result, uint64_t now_ns)
{
	flight->totals.stall_dumps[result]++;
	if (result == DUMP_FAILED)
		flight->retry_ns = now_ns + RETRY_STALLS * flight->options.stall_ns;
	else
		flight->saved_until_ns = flight->saving_until_ns;
}

static void dump_on_stall(struct flight *flight, const struct dump_source *source,
			  const struct stall_finder *finder)
{
	uint64_t now_ns = join_horizon_ns(capture_join(source->capture));
	struct stall stall;
	enum dump_result result;

	if (dump_child_reap(&flight->stall, &result))
		take_result(flight, result, now_ns);
	stall = new_stall(flight, source->open_waits, finder);
	if (!stall.pid || flight->stall.pid || now_ns < flight->retry_ns)
		return;
	/* The ranks of a job hang within moments of each other, and one dump holds them all. */
	flight->saving_until_ns = now_ns - flight->options.stall_ns / 2;
	if (!stall_files_save(&flight->options.files, &stall, &flight->stall, source))
		take_result(flight, DUMP_FAILED, now_ns);
}

/* At most one for each span of the recorder, so that a job with many cannot keep the disk busy. */
static void dump_on_slow_step(struct flight *flight, const struct dump_source *source,
			      const struct slow_step *step)
{
	uint64_t now_ns = join_horizon_ns(capture_join(source->capture));
	enum dump_result result;

	if (dump_child_reap(&flight->slow_step, &result))
		flight->totals.slow_step_dumps[result]++;
	if (slow_step_ratio(step) < flight->options.slow_step ||
	    step->ns < step->median_ns + SLOW_STEP_EXTRA_MIN_NS || flight->slow_step.pid ||
	    now_ns < flight->next_slow_step_ns)
		return;
	flight->next_slow_step_ns = now_ns + RECORDER_SPAN_NS;
	if (!stall_files_save_slow_step(&flight->options.files, step, &flight->slow_step, source))
		flight->totals.slow_step_dumps[DUMP_FAILED]++;
}

void flight_tick(struct flight *flight, struct capture *capture, const struct open_waits *open,
		 const struct stall_finder *finder, const struct slow_step *step)
{
	uint64_t stall_ns = flight->options.stall_ns;
	struct dump_source source = { flight->recorder, capture, open,
				      stall_ns ? MIN(stall_ns / 2, LONG_WAIT_NS) : LONG_WAIT_NS };

	if (!flight->recorder || !join_horizon_ns(capture_join(capture)))
		return;
	serve_request(flight, &source);
	if (stall_ns)
		dump_on_stall(flight, &source, finder);
	if (flight->options.slow_step > 0)
		dump_on_slow_step(flight, &source, step);
}

struct flight_totals flight_totals(const struct flight *flight)
{
	struct flight_totals totals = flight->totals;

	if (flight->recorder) {
		totals.dropped_records += recorder_dropped(flight->recorder);
		totals.bytes = recorder_bytes(flight->recorder);
	}
	return totals;
}

void flight_free(struct flight *flight)
{
	if (!flight)
		return;
	if (flight->listener >= 0)
		control_close(flight->listener, flight->options.socket);
	dump_child_end(&flight->request);
	dump_child_end(&flight->stall);
	dump_child_end(&flight->slow_step);
	flight_end(flight);
	free(flight);
}
