// SPDX-License-Identifier: BSD-2-Clause
/* top: a trace with no end, shown as a table of the last few seconds. */
#include <unistd.h>

#include "base/log.h"
#include "cli/agent_path.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "daemon/monitor.h"
#include "top/display.h"
#include "top/screen.h"

/* A second is shown once the join has had time to let all of it through. */
#define SETTLING_NS (JOIN_PATIENCE_NS + 300 * NS_PER_MS)

enum top_key {
	KEY_SORT = KEY_CGROUP + 1,
	KEY_INJECT,
	KEY_NO_IDLE_CAUSES,
	KEY_RENEW_AFTER,
};

struct top {
	struct monitor_client client;
	struct options options;
	struct monitor_options watching;
	struct signals signals;
	struct scope *scope; /* NULL under -p */
	char *agent_path;
	struct monitor *monitor;
	struct recent recent;
	struct top_display display;
	uint64_t lost_before; /* in the streams that have ended */
	uint64_t shown_s;
};

static const struct argp_option known_options[] = {
	{ .doc = "What to show; by default, the whole host:" },
	{ "pid", 'p', "PID[,PID]", 0, "Running processes and their descendants" },
	{ "all", 'a', NULL, OPTION_HIDDEN },
	{ "container", KEY_CONTAINER, "ID", 0, "One container; the start of its id will do" },
	{ "cgroup", KEY_CGROUP, "PATH", 0, "One cgroup and those below it" },
	{ .doc = "How:" },
	{ "sort", KEY_SORT, "blocked|open|launches|idle|pid|rank|container|program", 0,
	  "The column to sort by (blocked)" },
	{ "inject", KEY_INJECT, NULL, 0, "Load the agent into each process, for device times" },
	{ "no-idle-causes", KEY_NO_IDLE_CAUSES, NULL, 0,
	  "Neither sample threads nor follow them through the scheduler" },
	{ "renew-after", KEY_RENEW_AFTER, "KIB", 0,
	  "Attach afresh once names and stacks take this much memory (24576)" },
	{ 0 },
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct top *top = state->input;
	struct options *options = &top->options;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = options;
	else if (key == 'p')
		options_parse_pids(state, options, text);
	else if (key == 'a' || key == KEY_CONTAINER || key == KEY_CGROUP)
		options_parse_scope(state, options, key, text);
	else if (key == KEY_SORT)
		top->display.table.order.by = options_parse_word(
			state, text, top_column_keys, TOP_COLUMN_COUNT,
			"give --sort blocked, open, launches, idle, pid, rank, container or program");
	else if (key == KEY_INJECT)
		options->inject = true;
	else if (key == KEY_NO_IDLE_CAUSES)
		top->watching.capture.probes.no_idle_causes = true;
	else if (key == KEY_RENEW_AFTER)
		top->watching.renewal_bytes =
			options_parse_count(state, text, "a size in KiB", 64, 1 << 22) << 10;
	else if (key == ARGP_KEY_END && options->host_wide && options->pids.count)
		argp_error(state, "-a, --container and --cgroup go without -p");
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp parser = {
	known_options, parse_option, NULL,
	"Show a live table of the CUDA processes: how much each waits for its GPU, where, and for what. "
	"It probes every call, as a trace does.\v"
	"Keys: q quits, < and > choose the column to sort by, r reverses it.\n\n"
	"Examples:\n"
	"  sudo gputrace-bpf top\n"
	"  sudo gputrace-bpf top -p 4121 --inject",
	(const struct argp_child[]){ { &options_common }, { 0 } }
};

static struct sink *begin_stream(struct monitor_client *client, struct monitor *monitor,
				 struct sink *next)
{
	struct top *top = container_of(client, struct top, client);
	struct catalog *catalog = monitor_catalog(monitor);

	array_each(package, &top->options.user_code)
		array_push(&catalog->chooser.user_code, (struct user_package){ *package });
	recent_init(&top->recent, catalog);
	top->display.table.catalog = catalog;
	return next;
}

static void end_stream(struct monitor_client *client)
{
	struct top *top = container_of(client, struct top, client);

	top->lost_before += top->recent.lost;
	top->display.table.listed.rows.count = 0;
	recent_free(&top->recent);
}

/* The rows point into the catalog, so they are read anew for each picture. */
static void draw(struct top *top, uint64_t until_s)
{
	struct capture *capture = monitor_capture(top->monitor);
	struct join *join = capture_join(capture);

	recent_read(&top->recent, monitor_open_waits(top->monitor), join_horizon_ns(join), until_s,
		    &top->display.table.listed);
	top->display.cuda_processes = capture_status(capture).drivers;
	top->display.lost = top->lost_before + top->recent.lost;
	top_display_draw(&top->display);
	top->shown_s = until_s;
}

static bool has_targets(const struct top *top)
{
	struct capture_status status = capture_status(monitor_capture(top->monitor));

	return status.processes || status.scope_lives;
}

/* Returns false once it is time to end. */
static bool tick(struct top *top)
{
	bool changed = false;
	uint64_t until_s;

	monitor_tick(top->monitor);
	if (signals_ask_to_stop(&top->signals) || screen_is_lost())
		return false;
	if (!has_targets(top)) {
		log_info("There is nothing left to show: %s has ended.", top->display.scope);
		return false;
	}
	for (int key; (key = screen_key()) != SCREEN_NO_KEY; changed = true) {
		if (!top_display_take_key(&top->display, key))
			return false;
	}
	until_s = time_since(join_horizon_ns(capture_join(monitor_capture(top->monitor))),
			     SETTLING_NS) /
		  NS_PER_S;
	if (changed || until_s != top->shown_s)
		draw(top, until_s);
	return true;
}

static bool start(struct top *top)
{
	const struct options *options = &top->options;

	array_each(pid, &options->pids) {
		*pid = command_running_process(*pid);
		if (!*pid)
			return false;
	}
	if (!screen_is_available() || signals_open(&top->signals))
		return false;
	top->scope = options->pids.count ? NULL : scope_new(options->container, options->cgroup);
	if (!top->scope && !options->pids.count)
		return false;
	top->display.scope = top->scope ? scope_name(top->scope) : "what -p named";
	top->watching.capture.probes.ring_size = options->ring_size;
	top->watching.capture.agent_path = top->agent_path = agent_path_find(NULL);
	top->watching.whole = (struct whole_trace){ true, options->inject, options->pids.items,
						    options->pids.count };
	top->client = (struct monitor_client){ &top->recent.observer, begin_stream, end_stream };
	top->monitor = monitor_new(&top->watching, top->scope, &top->client);
	return top->monitor && screen_open();
}

int command_top(int argc, char **argv)
{
	struct top top = { .options = options_default(),
			   .watching = monitor_default_options(),
			   .display.table.order.by = TOP_BLOCKED };
	bool worked;

	argv[0] = "gputrace-bpf top";
	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&parser, argc, argv, 0, NULL, &top);
	worked = start(&top);
	if (worked)
		monitor_wake_on(top.monitor, STDIN_FILENO);
	while (worked && tick(&top))
		signals_wait(&top.signals, monitor_fd(top.monitor), CAPTURE_TICK_MS);
	screen_close();
	worked = worked && !capture_status(monitor_capture(top.monitor)).probes_failed;
	monitor_free(top.monitor);
	scope_free(top.scope);
	array_free(&top.display.table.listed.rows);
	free(top.agent_path);
	options_free(&top.options);
	return worked ? EXIT_SUCCESS : EXIT_FAILURE;
}
