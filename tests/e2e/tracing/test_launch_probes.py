# SPDX-License-Identifier: BSD-2-Clause
"""The probes on launches come off where the agent runs, and back, and no launch is missed."""

import sys

import pytest
from harness.paths import AGENT, PROGRAMS, SIM_RUN
from harness.process import is_probed, resume, stop
from harness.python_stacks import python
from harness.recording import read_records
from harness.run import Trace, output_options, wait_until

LAUNCH = "cuLaunchKernel"
CALL_LAUNCH, CALL_EVENT_POLL = 1, 11


class Run:
    """A job of launchers.py, attached to when it is ready."""

    def __init__(self, fixtures, *arguments, options=(), interpreter=sys.executable, **env):
        self.directory, start, attach = fixtures
        command = [SIM_RUN, interpreter, PROGRAMS / "launchers.py", *arguments]
        self.job = start(command, env={"CUDA_INJECTION64_PATH": AGENT, **env}).expect("ready")
        self.tracer = attach(self.job, *output_options(self.directory), *options)
        if not options:
            self.until_launches_are(probed=False)

    def until_launches_are(self, probed):
        wait_until(lambda: is_probed(self.job.pid, LAUNCH) == probed, f"probed={probed}")

    def go_on_to(self, word):
        self.job.proceed()
        self.job.expect(word)

    def finish(self):
        """Returns the trace, and how many launches the job says that it made."""
        self.go_on_to("launched")
        launched = int(self.job.finish()[0].split()[-1])
        return Trace(self.directory, *self.tracer.finish()), launched


@pytest.fixture
def fixtures(tmp_path, start, attach):
    return tmp_path, start, attach


def records_of(traced, wanted, **fields):
    found, provisional = [], False
    for record in read_records(traced.recording):
        provisional = record["begins"] if record["type"] == "PROVISIONAL" else provisional
        if record["type"] == wanted and not provisional and fields.items() <= record.items():
            found.append(record)
    return found


def check_each_launch_is_there_once(traced, launched):
    assert traced.process["calls"][LAUNCH] == launched
    assert not traced.report["lost"].keys() & {"agent_calls", "agent_ring_damaged"}
    launches = records_of(traced, "CALL", kind=CALL_LAUNCH)
    assert len(launches) == launched and all(call["stack"] for call in launches)


def test_only_they_come_off_and_a_thread_that_only_launches_is_watched(fixtures):
    run = Run(fixtures, "around", "nothing")
    assert is_probed(run.job.pid, "cuStreamSynchronize")
    run.go_on_to("launching")
    run.go_on_to("past the middle")
    traced, launched = run.finish()
    check_each_launch_is_there_once(traced, launched)
    assert traced.report["lost"] == {} and traced.process["device_ops"] == launched
    launchers = {call["tid"] for call in records_of(traced, "CALL", kind=CALL_LAUNCH)}
    assert len(launchers) == 2
    assert launchers <= {span["tid"] for span in records_of(traced, "THREAD_SPAN")}


@pytest.mark.parametrize("option", ["--probe-launches", "--runtime-api"])
def test_they_stay_on_when_asked_for(fixtures, option):
    run = Run(fixtures, "around", "nothing", options=[option])
    run.go_on_to("launching")
    run.go_on_to("past the middle")
    assert is_probed(run.job.pid, LAUNCH)
    check_each_launch_is_there_once(*run.finish())


def test_they_are_back_before_the_agent_gives_way(fixtures):
    run = Run(fixtures, "around", "profiler")
    run.go_on_to("launching")
    run.go_on_to("past the middle")
    assert is_probed(run.job.pid, LAUNCH)
    check_each_launch_is_there_once(*run.finish())


def test_a_stopped_tracer_holds_the_jobs_profiler_only_briefly_and_admits_the_gap(fixtures):
    run = Run(fixtures, "around", "profiler")
    run.go_on_to("launching")
    stop(run.tracer)
    run.go_on_to("past the middle")
    resume(run.tracer)
    run.until_launches_are(probed=True)
    traced, launched = run.finish()
    assert traced.report["lost"]["agent_calls"]
    assert 0 < traced.process["calls"][LAUNCH] <= launched


def test_they_are_back_after_a_fatal_error_of_cupti(fixtures):
    run = Run(fixtures, "around", "nothing", GPUSIM_FATAL_AFTER=20)
    run.go_on_to("launching")
    run.until_launches_are(probed=True)
    run.go_on_to("past the middle")
    traced, launched = run.finish()
    assert traced.report["lost"]["agent_calls"] == 1
    assert 20 <= traced.process["calls"][LAUNCH] <= launched


def test_they_are_back_where_the_agent_would_read_each_frame_through_the_kernel(fixtures):
    run = Run(fixtures, "around", "nothing", 10, interpreter=python("3.10"))
    run.go_on_to("launching")
    run.until_launches_are(probed=True)
    run.go_on_to("past the middle")
    traced, launched = run.finish()
    check_each_launch_is_there_once(traced, launched)
    assert traced.process["device_ops"] == launched


def test_they_are_back_for_the_next_program(fixtures):
    run = Run(fixtures, "execs_without_agent")
    run.go_on_to("another program")
    run.until_launches_are(probed=True)
    traced, launched = run.finish()
    assert traced.report["processes"][-1]["calls"][LAUNCH] == launched


def test_a_launch_with_no_probe_still_ends_a_run_of_polls(fixtures):
    traced, _ = Run(fixtures, "polls_between_launches").finish()
    polls = records_of(traced, "CALL", kind=CALL_EVENT_POLL)
    assert [poll["count"] for poll in polls] == [1] * 50
