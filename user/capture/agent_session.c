// SPDX-License-Identifier: BSD-2-Clause
#include "capture/agent_session.h"

#include <errno.h>

#include "base/log.h"
#include "base/procfs.h"
#include "capture/agent_stacks.h"
#include "capture/agents/launch_handover.h"
#include "capture/join/tap.h"

/* Unless it is stopped itself, the daemon lets go within 3 s. */
#define LEASE_WAIT_NS (5 * NS_PER_S)

struct agent_session {
	struct agent_settings *settings;
	uint32_t pid;
	int proc_fd;
	struct join_process *joined;
	struct agent_link *link;
	int link_error;
	uint64_t lease_due_ns; /* when to stop asking the daemon for it; 0 unless we are asking */
	struct agent_report report;
	struct agent_entry injection;
	bool warned_of_cupti;
	struct agent_stacks stacks;
	bool takes_stacks;
	bool maps_due; /* the agent may be waiting until we have read them */
	struct launch_handover launches;
	struct span_process *spans;
	struct sampling *sampling;
	uint64_t cost_ns;
	struct python_process python; /* all zero if it has none */
};

struct agent_session *agent_session_new(struct agent_settings *settings, int proc_fd,
					struct stacks *stacks, struct agent_session_parts parts)
{
	struct agent_session *session = alloc_new(struct agent_session);

	*session = (struct agent_session){ settings,
					   attachment_owner(parts.attachment).pid,
					   proc_fd,
					   parts.joined,
					   .link_error = -ENOENT,
					   .stacks = { stacks, parts.joined },
					   .launches = { parts.attachment },
					   .spans = parts.spans,
					   .sampling = parts.sampling };
	return session;
}

void agent_session_free(struct agent_session *session)
{
	agent_entry_forget(&session->injection);
	stacks_free(session->stacks.resolver);
	agent_stacks_free(&session->stacks);
	free(session);
}

static void describe_python(struct agent_session *session)
{
	if (session->link && session->python.code_type)
		agent_link_describe_python(session->link, &session->python);
}

void agent_session_note_code(struct agent_session *session, const struct python_process *python,
			     const struct stacks *found_in)
{
	if (!session->python.code_type && python->code_type) {
		session->python = *python;
		stacks_share_python(session->stacks.resolver, found_in, session->proc_fd);
	}
	if (session->takes_stacks)
		stacks_look(session->stacks.resolver);
	describe_python(session);
}

static void ask_for_stacks(struct agent_session *session)
{
	const struct agent_settings *settings = session->settings;
	struct taught_rules *rules;

	session->launches.allowed = attachment_may_remove_launches(session->launches.attachment);
	session->takes_stacks = settings->take_stacks &&
				(session->launches.allowed || !settings->attach.has_probes);
	rules = agent_link_ask_for_stacks(session->link, session->takes_stacks,
					  settings->name_nodes);
	if (session->takes_stacks)
		stacks_teach(session->stacks.resolver, rules);
	describe_python(session);
}

bool agent_session_start(struct agent_session *session)
{
	const struct agent_settings *settings = session->settings;
	struct process_status status = { 0 };

	if (session->link)
		return true;
	procfs_status(session->proc_fd, &status);
	session->report = (struct agent_report){ 0 };
	session->link_error = agent_link_open(session->proc_fd, status.inner_pid,
					      settings->attach.is_background, &session->link);
	session->lease_due_ns = session->lease_due_ns ?: clock_now_ns() + LEASE_WAIT_NS;
	if (session->link_error != -EAGAIN || clock_now_ns() > session->lease_due_ns)
		session->lease_due_ns = 0;
	if (session->link_error)
		return false;
	join_expect_agent(session->joined);
	agent_link_offer_cupti(session->link, session->proc_fd, settings->cupti_fd,
			       settings->cupti_preferred);
	agent_link_ask_for_raw_records(session->link, tap_is_on);
	ask_for_stacks(session);
	agent_link_start(session->link, settings->no_finalize, !settings->attach.has_probes);
	return true;
}

void agent_session_inject(struct agent_session *session, bool newborn)
{
	if (session->settings->inject && agent_session_is_absent(session))
		agent_entry_try(&session->injection, session->proc_fd, session->settings->path,
				newborn);
}

void agent_session_note_call(struct agent_session *session)
{
	session->injection.called = true;
}

bool agent_session_was_injected(struct agent_session *session)
{
	return agent_entry_collect(&session->injection);
}

bool agent_session_ask_for_lease(struct agent_session *session)
{
	if (!session->lease_due_ns || session->settings->attach.is_background)
		return false;
	agent_session_start(session);
	return !session->lease_due_ns;
}

bool agent_session_mark(struct agent_session *session)
{
	bool alone = !session->settings->attach.has_probes;
	bool started_in_init = session->report.started_in_init;
	const struct agent_report *report = &session->report;
	enum agent_state before = report->state;

	if (!session->link)
		return false;
	agent_link_report(session->link, &session->report);
	session->cost_ns += report->callbacks_ns;
	session->warned_of_cupti =
		session->warned_of_cupti || caveat_warn_if_in_the_way(session->pid, report);
	if (report->state == before && report->started_in_init == started_in_init)
		return false;
	session->maps_due = report->state == AGENT_ACTIVE && session->takes_stacks;
	session->settings->cupti_has_started |= report->active_from_ns != 0;
	if (report->state == AGENT_STOPPED && alone && !report->active_from_ns)
		caveat_warn_untraced(session->pid, report);
	if (report->state == AGENT_STOPPED)
		caveat_warn_if_gave_way(session->pid, report, alone);
	return true;
}

static bool lacks_stacks(const struct agent_session *session)
{
	const struct agent_report *report = &session->report;

	return session->takes_stacks &&
	       (report->cannot_read_memory || (session->python.code_type && !report->walks_python));
}

/* How many launches went unseen is not known, so they count as one. */
static void restore_probes(struct agent_session *session, bool in_any_case)
{
	if (!launch_handover_restore_probes(&session->launches, session->link, in_any_case))
		session->report.calls_dropped++;
}

/* The daemon starts CUPTI anew for each window as it is. */
static void repair_cupti(struct agent_session *session)
{
	struct agent_wishes wishes = join_agent_wishes(session->joined);

	agent_link_ask_for_api_records(session->link, wishes.api_records);
	if (!wishes.restart || session->settings->attach.traces_in_windows)
		return;
	restore_probes(session, true);
	if (!agent_link_restart(session->link))
		return;
	session->report = (struct agent_report){ 0 };
	session->launches.allowed = attachment_may_remove_launches(session->launches.attachment);
	join_note_restart(session->joined);
}

/* The join has had a whole report, and so knows since when the agent has seen every call. */
static void follow_active_agent(struct agent_session *session)
{
	if (!lacks_stacks(session))
		launch_handover_remove_probes(&session->launches, session->link);
	if (session->maps_due) {
		stacks_look(session->stacks.resolver);
		agent_link_note_maps_read(session->link);
		session->maps_due = false;
	}
	repair_cupti(session);
}

static void take_record(void *context, const struct agent_record *record)
{
	struct agent_session *session = context;

	sampling_take_record(
		session->sampling, record,
		record->entry.time_ns == session->stacks.last_ns ? session->stacks.last_frame : 0);
	/* The join counts as damaged whatever it does not know. */
	if (!session->takes_stacks || !agent_stacks_take(&session->stacks, record))
		join_agent_record(session->joined, record);
	if (record->type == AGENT_RECORD_LAUNCH)
		spans_take_launch(session->spans, join_last_launch(session->joined));
}

void agent_session_read_launches(struct agent_session *session, uint64_t before_ns)
{
	if (session->launches.has_begun && session->link)
		agent_link_read_calls_before(session->link, before_ns, take_record, session);
}

bool agent_session_read(struct agent_session *session, bool probes_complete, bool writers_gone)
{
	uint64_t damaged = 0;
	bool complete;

	if (!session->link)
		return true;
	complete = probes_complete &&
		   agent_link_read(session->link, writers_gone, take_record, session, &damaged);
	if (!writers_gone)
		restore_probes(session, lacks_stacks(session));
	/* Calls that the agent has not told of would pass for their thread's own work. */
	if (damaged || session->report.calls_dropped || session->report.state == AGENT_ASLEEP ||
	    (session->report.state == AGENT_STOPPED && session->report.trouble))
		sampling_lose_track(session->sampling);
	join_agent_report(session->joined, &session->report, complete, damaged);
	session->report.ring_dropped = session->report.cupti_dropped = 0;
	session->report.calls_dropped = session->report.ranges_dropped = 0;
	session->report.stacks_dropped = 0;
	if (complete && !writers_gone && session->report.state == AGENT_ACTIVE)
		follow_active_agent(session);
	return complete;
}

void agent_session_stop(struct agent_session *session)
{
	session->launches.allowed = session->launches.probes_off = false;
	if (session->link)
		agent_link_stop(session->link);
}

bool agent_session_close(struct agent_session *session, bool writers_gone)
{
	bool changed;

	session->launches.allowed = session->launches.probes_off = false;
	/* The drops in a report that was taken but not yet read would be lost with it. */
	agent_session_read(session, false, false);
	changed = agent_session_mark(session);
	agent_session_read(session, true, writers_gone);
	if (session->takes_stacks)
		stacks_teach(session->stacks.resolver, NULL);
	agent_link_close(session->link);
	session->link = NULL;
	return changed;
}

void agent_session_release(struct agent_session *session)
{
	struct agent_report *report = &session->report;

	if (!session->link)
		return;
	agent_session_close(session, false);
	/* No call may go on waiting for an agent that did not answer. */
	if (report->state != AGENT_STOPPED)
		report->trouble = TROUBLE_CHANNEL_CLOSED;
	report->state = AGENT_STOPPED;
	report->active_until_ns = report->active_until_ns ?: clock_now_ns();
	report->taken_ns = TIME_NEVER;
	join_agent_report(session->joined, report, true, 0);
}

struct agent_link *agent_session_link(const struct agent_session *session)
{
	return session->link;
}

bool agent_session_has_launches(const struct agent_session *session)
{
	return session->launches.has_begun;
}

uint64_t agent_session_cost_ns(const struct agent_session *session)
{
	return session->cost_ns;
}

const struct agent_report *agent_session_report(const struct agent_session *session)
{
	return &session->report;
}

bool agent_session_is(const struct agent_session *session, enum agent_state state)
{
	return session->link && session->report.state == state;
}

bool agent_session_is_absent(const struct agent_session *session)
{
	return session->link_error == -ENOENT;
}

bool agent_session_is_starting(const struct agent_session *session)
{
	return session->injection.running || session->lease_due_ns ||
	       agent_session_is(session, AGENT_ASLEEP);
}

struct caveat_facts agent_session_facts(const struct agent_session *session)
{
	return (struct caveat_facts){
		.agent_path = session->settings->path,
		.started_with_agent = session->settings->started_with_agent,
		.link_error = session->link_error,
		.injecting = session->settings->inject,
		.why_not_injected = session->injection.why_not,
		.report = &session->report,
	};
}
