// SPDX-License-Identifier: BSD-2-Clause
#include "cli/options.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "capture/host/container.h"
#include "cli/help.h"
#include "cli/pipeline.h"

#define RING_MIB_DEFAULT 64
#define PID_LIMIT (1 << 22)

uint64_t options_parse_time(struct argp_state *state, const char *text)
{
	uint64_t ns = 0;

	if (units_parse_duration(text, &ns))
		argp_error(state, "'%s' is not a time; write it like 10s, 250ms or 2m", text);
	return ns;
}

uint64_t options_parse_count(struct argp_state *state, const char *text, const char *what,
			     uint64_t least, uint64_t most)
{
	uint64_t count = 0;

	if (units_parse_count(text, least, most, &count))
		argp_error(state, "'%s' is not %s; give a whole number from %lu to %lu", text, what,
			   least, most);
	return count;
}

int options_parse_word(struct argp_state *state, const char *text, const char *const *words,
		       int count, const char *remedy)
{
	for (int i = 0; i < count; i++) {
		if (words[i] && !strcmp(text, words[i]))
			return i;
	}
	argp_error(state, "'%s' is not a choice; %s", text, remedy);
	return 0;
}

static void parse_package(struct argp_state *state, struct options *options, const char *package)
{
	if (*package == '.' || !package[strspn(package, "/")])
		argp_error(
			state,
			"give --user-code a package such as vllm.v1, or a directory's whole path");
	array_push(&options->user_code, package);
}

void options_parse_pids(struct argp_state *state, struct options *options, char *list)
{
	if (options->command != COMMAND_TRACE) {
		options->selection.pid = options_parse_count(state, list, "a pid", 1, UINT32_MAX);
		return;
	}
	for (const char *pid; (pid = strsep(&list, ","));)
		array_push(&options->pids, options_parse_count(state, pid, "a pid", 1, PID_LIMIT));
}

void options_parse_scope(struct argp_state *state, struct options *options, int key,
			 const char *text)
{
	/* Kubernetes shows an id as containerd://ID. */
	const char *scheme_end = key == KEY_CONTAINER ? strstr(text, "://") : NULL;
	const char *id = scheme_end ? scheme_end + strlen("://") : text;

	if (options->host_wide)
		argp_error(state, "give only one of -a, --container and --cgroup");
	if (key == KEY_CONTAINER &&
	    (!*id || id[strspn(id, "0123456789abcdef")] || strlen(id) > CONTAINER_ID_LENGTH))
		argp_error(
			state,
			"'%s' is not a container id; `docker inspect -f '{{.Id}}' NAME` or `crictl ps` gives it",
			text);
	if (key == KEY_CGROUP && !*text)
		argp_error(state, "give --cgroup a path");
	options->host_wide = true;
	options->container = key == KEY_CONTAINER ? id : NULL;
	options->cgroup = key == KEY_CGROUP ? text : NULL;
}

void options_parse_output(struct argp_state *state, struct options *options, const char *path)
{
	if (!pipeline_knows_format(path))
		argp_error(state,
			   "cannot tell the format of '%s'; end its name with " OUTPUT_ENDINGS,
			   path);
	array_push(&options->outputs, path);
}

static void parse_argument(struct argp_state *state, struct options *options, const char *text)
{
	if (options->command == COMMAND_TRACE)
		argp_error(state, "'%s' is not a command of ours; to trace it, put -- before it",
			   text);
	if (options->command == COMMAND_DOCTOR)
		argp_error(state, "to check a process, give -p PID");
	array_push(&options->inputs, text);
}

const char *options_needing_probes(const struct options *options)
{
	return options->runtime_api    ? "--runtime-api" :
	       options->probe_launches ? "--probe-launches" :
					 NULL;
}

static void check_whole(struct argp_state *state, const struct options *options)
{
	const struct selection *selection = &options->selection;

	if (options->job && !options->job[0])
		argp_error(state, "give a command after --");
	if (options->job && options->pids.count)
		argp_error(state, "give -p or a command, not both");
	if (options->no_bpf && ((!options->job && !options->pids.count) || options->inject))
		argp_error(
			state,
			"--no-bpf needs an agent that is in the job from its start; give -- COMMAND or -p, and no --inject");
	if (options->no_bpf && options_needing_probes(options))
		argp_error(state, "%s needs the probes; give it or --no-bpf, not both",
			   options_needing_probes(options));
	if (options->host_wide && (options->job || options->pids.count))
		argp_error(state, "-a, --container and --cgroup go without -p or a command");
	if (options->command == COMMAND_TRACE && !options->job && !options->pids.count &&
	    !options->host_wide &&
	    (options->outputs.count || options->duration_ns || options->delay_ns || options->json))
		argp_error(
			state,
			"give -p PID or -- COMMAND; with no options it lists the CUDA processes");
	if ((options->command == COMMAND_REPORT || options->command == COMMAND_EXPORT) &&
	    !options->inputs.count)
		argp_error(state, "give a file to read");
	if (options->command == COMMAND_EXPORT && !options->outputs.count)
		argp_error(state, "give at least one -o FILE");
	if (options->timeline && (options->json || options->by || options->list_waits))
		argp_error(state, "--timeline goes without --json, --by and --waits");
	if (options->around_worst && options->around_slowest)
		argp_error(state, "give --around-worst or --around-slowest, not both");
	if (options->self_test && selection->pid)
		argp_error(state, "--self-test runs a job of its own, and goes without -p");
	if (options->inject && options->no_inject)
		argp_error(state, "give --inject or --no-inject, not both");
	if (selection->from_ns >= selection->to_ns)
		argp_error(state, "--from must be earlier than --to");
	if (options->ring_size & (options->ring_size - 1))
		argp_error(state, "--ring-size must be a power of two");
}

static bool *flag_for(struct options *options, int key)
{
	switch (key) {
	case KEY_PROBE_LAUNCHES:
		return &options->probe_launches;
	case KEY_RUNTIME_API:
		return &options->runtime_api;
	case KEY_NO_BPF:
		return &options->no_bpf;
	case KEY_NO_STACKS:
		return &options->no_stacks;
	case KEY_NO_IDLE_CAUSES:
		return &options->no_idle_causes;
	case KEY_INJECT:
		return &options->inject;
	case KEY_NO_INJECT:
		return &options->no_inject;
	case KEY_NO_FINALIZE:
		return &options->no_finalize;
	case KEY_NO_UPROBE_MULTI:
		return &options->no_uprobe_multi;
	case KEY_NO_RETURN_PROBES:
		return &options->no_return_probes;
	case KEY_SOURCE_STRINGS:
		return &options->source_strings;
	case KEY_FULL:
		return &options->full;
	case KEY_JSON:
		return &options->json;
	case KEY_WAITS:
		return &options->list_waits;
	case KEY_SELF_TEST:
		return &options->self_test;
	case KEY_TIMELINE:
		return &options->timeline;
	case KEY_AROUND_SLOWEST:
		return &options->around_slowest;
	case KEY_AROUND_WORST:
		return &options->around_worst;
	default:
		return NULL;
	}
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;
	bool *flag = flag_for(options, key);

	switch (key) {
	case 'p':
		options_parse_pids(state, options, text);
		break;
	case 'a':
	case KEY_CONTAINER:
	case KEY_CGROUP:
		options_parse_scope(state, options, key, text);
		break;
	case 'd':
		options->duration_ns = options_parse_time(state, text);
		if (!options->duration_ns)
			argp_error(state, "-d must be more than zero");
		break;
	case 'o':
		options_parse_output(state, options, text);
		break;
	case 'v':
		log_set_verbose(true);
		break;
	case KEY_DELAY:
		options->delay_ns = options_parse_time(state, text);
		break;
	case KEY_RING_SIZE:
		options->ring_size = options_parse_count(state, text, "a size in KiB", 64, 1 << 20)
				     << 10;
		break;
	case KEY_TOP:
		options->top = options_parse_count(state, text, "a number of rows", 1, UINT32_MAX);
		options->top_given = true;
		break;
	case KEY_BY:
		options->by = options_parse_word(
			state, text, grouping_keys, GROUPING_COUNT,
			"give --by line, kernel, range, thread, module or operator");
		break;
	case KEY_WEIGHT:
		options->weight = options_parse_word(state, text, measure_keys, MEASURE_COUNT,
						     "give --weight waited, caused, gpu or idle");
		break;
	case KEY_USER_CODE:
		parse_package(state, options, text);
		break;
	case KEY_STEP:
		if (!*text)
			argp_error(state, "give --step a FILE:LINE, a range's name or a kernel's");
		options->step = text;
		break;
	case KEY_FROM:
		options->selection.from_ns = options_parse_time(state, text);
		break;
	case KEY_TO:
		options->selection.to_ns = options_parse_time(state, text);
		break;
	case KEY_CUPTI:
		options->cupti_path = text;
		break;
	default:
		if (!flag)
			return ARGP_ERR_UNKNOWN;
		*flag = true;
	}
	return 0;
}

static error_t parse_command(int key, char *text, struct argp_state *state)
{
	switch (key) {
	case ARGP_KEY_INIT:
		for (int i = 0; state->root_argp->children[0].argp->children[i].argp; i++)
			state->child_inputs[i] = state->input;
		return 0;
	case ARGP_KEY_ARG:
		parse_argument(state, state->input, text);
		return 0;
	case ARGP_KEY_END:
		check_whole(state, state->input);
		return 0;
	default:
		return parse_option(key, text, state);
	}
}

static const struct argp report_group = { help_report_options, parse_option };
static const struct argp filter_group = { help_filter_options, parse_option };
const struct argp options_common = { help_common_options, parse_option };

/* clang-format off */
static const struct {
	const char *word;
	char *name;
	struct argp argp;
} commands[] = {
	[COMMAND_TRACE] = { "", "gputrace-bpf", {
		help_trace_options, parse_command, help_trace_usage, help_trace_text,
		(const struct argp_child[]){ { &report_group, 0, "Report:", 4 },
					     { &options_common }, { 0 } } } },
	[COMMAND_REPORT] = { "report", "gputrace-bpf report", {
		help_timeline_options, parse_command, "FILE...", help_report_text,
		(const struct argp_child[]){ { &report_group }, { &filter_group, 0, "Filters:" },
					     { &options_common }, { 0 } } } },
	[COMMAND_EXPORT] = { "export", "gputrace-bpf export", {
		help_export_options, parse_command, "FILE... -o OUT", help_export_text,
		(const struct argp_child[]){ { &filter_group, 0, "Filters:" },
					     { &options_common }, { 0 } } } },
	[COMMAND_DOCTOR] = { "doctor", "gputrace-bpf doctor", {
		help_doctor_options, parse_command, NULL, help_doctor_text,
		(const struct argp_child[]){ { 0 } } } },
};
/* clang-format on */

struct options options_default(void)
{
	return (struct options){ .top = TOP_DEFAULT,
				 .weight = MEASURE_CAUSED,
				 .ring_size = RING_MIB_DEFAULT << 20,
				 .selection.to_ns = TIME_NEVER };
}

void options_parse(struct options *options, int argc, char **argv)
{
	*options = options_default();
	for (size_t i = COMMAND_TRACE + 1; i < LENGTH_OF(commands); i++) {
		if (argc > 1 && !strcmp(argv[1], commands[i].word))
			options->command = i;
	}
	if (options->command != COMMAND_TRACE) {
		argc--;
		argv++;
	}
	for (int i = 1; i < argc && options->command == COMMAND_TRACE; i++) {
		if (!strcmp(argv[i], "--")) {
			options->job = argv + i + 1;
			argc = i;
		}
	}
	argv[0] = commands[options->command].name;
	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&commands[options->command].argp, argc, argv, 0, NULL, options);
}

void options_free(struct options *options)
{
	array_free(&options->pids);
	array_free(&options->inputs);
	array_free(&options->outputs);
	array_free(&options->user_code);
}
