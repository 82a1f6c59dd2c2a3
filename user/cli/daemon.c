// SPDX-License-Identifier: BSD-2-Clause
/* The daemon: a monitor whose totals are served over HTTP until a signal comes. */
#include "base/log.h"
#include "capture/host/namespaces.h"
#include "cli/commands.h"
#include "cli/daemon_options.h"
#include "cli/signals.h"
#include "daemon/metrics/http.h"
#include "daemon/metrics/idle_estimate.h"
#include "daemon/metrics/tally.h"
#include "daemon/metrics/token.h"

struct daemon {
	struct monitor_client client;
	struct daemon_options options;
	struct signals signals;
	struct scope *scope;
	struct metrics metrics;
	struct tally tally;
	struct idle_estimate estimate;
	struct profiles *profiles;
	struct http *http;
	struct flight *flight;
	struct monitor *monitor;
};

static struct sink *begin_stream(struct monitor_client *client, struct monitor *monitor,
				 struct sink *next)
{
	struct daemon *daemon = container_of(client, struct daemon, client);

	tally_begin(&daemon->tally, &daemon->metrics, monitor_catalog(monitor));
	profiles_begin_stream(daemon->profiles, monitor_catalog(monitor), monitor_view(monitor));
	idle_estimate_begin(&daemon->estimate, monitor_catalog(monitor), &daemon->tally.estimates,
			    profiles_estimates(daemon->profiles));
	view_add_output(monitor_view(monitor), &daemon->estimate.observer);
	return flight_begin(daemon->flight, monitor_catalog(monitor), next);
}

static void end_stream(struct monitor_client *client)
{
	struct daemon *daemon = container_of(client, struct daemon, client);

	tally_end(&daemon->tally);
	idle_estimate_end(&daemon->estimate);
	profiles_end_stream(daemon->profiles);
	flight_end(daemon->flight);
}

static void renewing(struct monitor_client *client, struct monitor *monitor)
{
	tally_carry_waits(&container_of(client, struct daemon, client)->tally, monitor);
}

static void tick(struct daemon *daemon)
{
	monitor_tick(daemon->monitor);
	tally_tick(&daemon->tally, daemon->monitor);
	idle_estimate_tick(&daemon->estimate);
	profiles_tick(daemon->profiles);
	flight_tick(daemon->flight, monitor_capture(daemon->monitor),
		    monitor_open_waits(daemon->monitor), monitor_stall_finder(daemon->monitor),
		    &daemon->tally.steps.slowest);
	daemon->tally.steps.slowest = (struct slow_step){ 0 };
	pthread_mutex_lock(&daemon->metrics.lock);
	daemon->metrics.flight = flight_totals(daemon->flight);
	pthread_mutex_unlock(&daemon->metrics.lock);
}

/* Else a workload that was meant to be left alone would be probed. */
static bool can_exclude(const struct selectors *excluded)
{
	array_each(selector, &excluded->list) {
		if (selector->key == SELECT_CGROUP && !namespaces_see_host_cgroups()) {
			log_error(
				"--exclude cgroup= needs the host's cgroup namespace, which cannot be entered; give the daemon CAP_SYS_ADMIN and CAP_SYS_PTRACE, or --cgroupns=host");
			return false;
		}
	}
	return true;
}

static bool start(struct daemon *daemon)
{
	const struct daemon_options *options = &daemon->options;

	daemon->client = (struct monitor_client){ &daemon->tally.observer, begin_stream, end_stream,
						  renewing };
	if (signals_open(&daemon->signals) ||
	    (options->token_file && token_check_file(options->token_file)))
		return false;
	daemon->scope = scope_new(options->scope.container, options->scope.cgroup);
	if (!daemon->scope || !can_exclude(&options->monitor.sampler.excluded))
		return false;
	daemon->http = http_listen(options->host, options->port);
	daemon->flight = daemon->http ? flight_new(&options->flight) : NULL;
	if (!daemon->flight)
		return false;
	daemon->monitor = monitor_new(&options->monitor, daemon->scope, &daemon->client);
	if (!daemon->monitor || !flight_listen(daemon->flight))
		return false;
	tick(daemon);
	return http_serve(daemon->http, &daemon->metrics, daemon->profiles, options->token_file);
}

static void serve(struct daemon *daemon)
{
	struct signals *signals = &daemon->signals;

	log_info("Watching every CUDA process of %s. Metrics are at http://%s/metrics",
		 scope_name(daemon->scope), http_address(daemon->http));
	while (!signals_ask_to_stop(signals)) {
		signals_wait(signals, monitor_fd(daemon->monitor),
			     monitor_timeout_ms(daemon->monitor));
		tick(daemon);
	}
}

int command_daemon(int argc, char **argv)
{
	struct daemon daemon = { .profiles = profiles_new() };
	bool started;

	daemon_options_parse(&daemon.options, argc, argv);
	metrics_init(&daemon.metrics, &daemon.options.metrics);
	started = start(&daemon);
	if (started)
		serve(&daemon);
	profiles_close(daemon.profiles);
	http_free(daemon.http);
	monitor_free(daemon.monitor);
	profiles_free(daemon.profiles);
	tally_free(&daemon.tally);
	flight_free(daemon.flight);
	metrics_free(&daemon.metrics);
	scope_free(daemon.scope);
	daemon_options_free(&daemon.options);
	return started ? EXIT_SUCCESS : EXIT_FAILURE;
}
