// SPDX-License-Identifier: BSD-2-Clause
/* dump: fetches a daemon's flight recorder, and writes it as a trace would. */
#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/output_name.h"
#include "cli/pipeline.h"
#include "daemon/control.h"
#include "recording/reader.h"

/* Longer than the daemon gives the client before us. */
#define SILENCE_LIMIT_MS 40000
#define SOURCE_NAME "the daemon's dump"

struct dump_options {
	struct options common;
	const char *socket;
};

struct survey {
	struct sink sink;
	uint64_t start_ns, end_ns, calls, open_waits;
	uint32_t processes;
};

static const struct argp_option known_options[] = {
	{ "output", 'o', "FILE", 0,
	  "Write FILE; repeatable. The ending picks the format: " OUTPUT_ENDINGS },
	{ "socket", 's', "PATH", 0, "The daemon's --socket (" CONTROL_PATH_DEFAULT ")" },
	{ 0 },
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct dump_options *options = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = &options->common;
	else if (key == 'o')
		options_parse_output(state, &options->common, text);
	else if (key == 's')
		options->socket = text;
	else if (key == ARGP_KEY_ARG)
		argp_error(state, "to write '%s', put -o before it", text);
	else if (key == ARGP_KEY_END && !options->common.outputs.count)
		argp_error(state, "give at least one -o FILE");
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp parser = {
	known_options, parse_option, NULL,
	"Save the last 30 s from a running daemon's flight recorder, with the waits that are still open. In the name of a FILE, %h is the host.\v"
	"Examples:\n"
	"  sudo gputrace-bpf dump -o now.gtrace && gputrace-bpf report now.gtrace\n"
	"  sudo gputrace-bpf dump -o now.pftrace      for ui.perfetto.dev",
	(const struct argp_child[]){ { &options_common }, { 0 } }
};

static int connect_to_daemon(const char *path)
{
	int fd = control_connect(path);

	if (fd == -ENOENT || fd == -ECONNREFUSED)
		log_error(
			"no daemon listens on %s; start one with `sudo gputrace-bpf daemon`, or give its --socket",
			path);
	else if (fd == -EACCES)
		log_error("only root may use %s; run this with sudo", path);
	else if (fd == -EPERM)
		log_error("what listens on %s is not root's; give --socket the daemon's", path);
	else if (fd < 0)
		log_error("cannot reach a daemon at %s: %s; check --socket", path, strerror(-fd));
	return fd;
}

/* All of it first, so that the daemon is not kept waiting, and a failure spoils no file. */
static FILE *fetch(int daemon)
{
	int fd = memfd_create("dump", MFD_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w+");
	char buffer[1 << 16];
	ssize_t got = -1;

	while (file) {
		errno = ETIMEDOUT;
		got = poll(&(struct pollfd){ daemon, POLLIN }, 1, SILENCE_LIMIT_MS) > 0 ?
			      read(daemon, buffer, sizeof(buffer)) :
			      -1;
		if (got <= 0 || fwrite(buffer, got, 1, file) != 1)
			break;
	}
	if (!got && !fflush(file))
		return file;
	log_error("cannot fetch %s: %s; check that the daemon is not stopped, and try again",
		  SOURCE_NAME, strerror(errno));
	if (file)
		fclose(file);
	return NULL;
}

static void survey_put(struct sink *sink, const struct record *record)
{
	struct survey *survey = container_of(sink, struct survey, sink);

	if (record->type == RECORD_TRACE)
		survey->start_ns = record->trace.start_ns;
	else if (record->type == RECORD_END)
		survey->end_ns = record->time_ns;
	else if (record->type == RECORD_PROCESS)
		survey->processes = MAX(survey->processes, record->process.id);
	else if (record->type == RECORD_EVIDENCE)
		survey->open_waits += record->evidence.kind == EVIDENCE_OPEN_WAIT;
	survey->calls += record->type == RECORD_CALL;
}

static bool is_worth_writing(FILE *file, struct survey *survey)
{
	bool whole = ftell(file) > 0 && !fseek(file, 0, SEEK_SET) &&
		     recording_read(file, SOURCE_NAME, &survey->sink, true) == READ_WHOLE;

	if (!whole)
		log_error(
			"the daemon did not send a whole dump; it answers only root, and its log tells of other failures");
	else if (!survey->calls)
		log_error(
			"the daemon has seen no CUDA call in the last 30 s, so nothing was written; check that the job runs, and is in the daemon's scope");
	return whole && survey->calls;
}

static bool save(const struct dump_options *options, struct pipeline *pipeline)
{
	struct survey survey = { .sink.put = survey_put };
	int daemon = connect_to_daemon(options->socket);
	FILE *file = daemon < 0 ? NULL : fetch(daemon);
	bool saved =
		file && is_worth_writing(file, &survey) && !fseek(file, 0, SEEK_SET) &&
		recording_read(file, SOURCE_NAME, pipeline_sink(pipeline), false) == READ_WHOLE;

	if (saved)
		log_info("The dump holds %s of %u process%s, and %lu long wait%s still open.",
			 units_duration(survey.end_ns - survey.start_ns).text, survey.processes,
			 plural_es(survey.processes), survey.open_waits, plural(survey.open_waits));
	if (file)
		fclose(file);
	if (daemon >= 0)
		close(daemon);
	return saved;
}

int command_dump(int argc, char **argv)
{
	struct dump_options options = { options_default(), CONTROL_PATH_DEFAULT };
	struct pipeline *pipeline;
	struct options named;
	bool saved;

	options.common.command = COMMAND_EXPORT;
	argv[0] = "gputrace-bpf dump";
	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&parser, argc, argv, 0, NULL, &options);
	pipeline = pipeline_new(&options.common.selection);
	named = options.common;
	saved = output_names_expand(&named, getpid()) && !pipeline_add_outputs(pipeline, &named) &&
		save(&options, pipeline);
	saved &= !pipeline_close(pipeline);
	output_names_free(&named);
	options_free(&options.common);
	return saved ? EXIT_SUCCESS : EXIT_FAILURE;
}
