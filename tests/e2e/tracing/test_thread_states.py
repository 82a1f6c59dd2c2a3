# SPDX-License-Identifier: BSD-2-Clause
"""What a live trace says each thread did, against the kernel's account that the job reads itself.

On a busy machine a thread also waits for a CPU. The jobs count that time apart.
"""

import signal
import subprocess
import sys

import pytest
from harness.downloads import downloaded
from harness.fleet import ALL_SEEN
from harness.paths import BUILD, SIM_RUN
from harness.process import stop
from harness.quota import cpu_quota
from harness.recording import read_records
from harness.run import MS, TIMEOUT_S, Trace, gputrace, output_options, trace
from harness.spans import (
    HOLDER_AWAITED_US,
    HOLDER_COLLECTING,
    HOLDER_STARTING,
    STATES,
    Measured,
    spans_of,
    time_in,
)

ON_CPU = ("running", "collecting")
PROCESSES = {"from_worker": 2, "from_program": 1}
# Workers from before the trace are found only as they wake somebody, which takes a few batches.
LATE = {"PAUSE": 1, "STEPS": 60}
OTHER_PYTHONS = ("3.9", "3.10", "3.12", "3.13", "3.14")


def command(*arguments, version=None):
    python = downloaded(f"python-{version}") / "bin/python" if version else sys.executable
    return [SIM_RUN, python, STATES, *arguments]


def measure(directory, *arguments, version=None):
    traced = trace(directory, command(*arguments, version=version))
    assert traced.report["lost"] == {}
    job = Measured(traced.recording, traced.stdout)
    assert job.time_in() > 0.95 * job.wall
    return job


def about(ns):
    return pytest.approx(ns, rel=0.1)


def about_blocked(job, ns):
    """The kernel counts the time in which a thread wakes as waiting for a CPU. A span may not."""
    return pytest.approx(ns + job.runnable / 2, abs=0.1 * ns + job.runnable / 2)


def blocked_as_planted(job):
    """A thread that wakes this one may lose its CPU before it lets go of the GIL."""
    assert job.time_in("gil") < job.blocked / 2
    return job.blocked - job.time_in("gil")


@pytest.mark.parametrize(
    ("job", "status"),
    [
        ("sleeping", "sleep"),
        ("timing_out", "sleep"),
        ("database_client", "io"),
        ("database_client_in_server", "io"),
        ("server", "no_request"),
        ("server_with_queue", "no_request"),
    ],
)
def test_a_blocked_thread_has_its_reason(tmp_path, job, status):
    measured = measure(tmp_path, job)
    assert measured.time_in(status, at="stall") == about_blocked(
        measured, blocked_as_planted(measured)
    )


def test_python_before_3_11_sleeps_in_select(tmp_path):
    job = measure(tmp_path, "sleeping", version="3.9")
    assert job.time_in("sleep", at="stall") == about_blocked(job, job.blocked)


def test_waiting_for_memory_is_a_page_fault(tmp_path):
    if subprocess.check_output(["stat", "-fc", "%T", tmp_path]) == b"tmpfs\n":
        pytest.skip("this machine lacks a disk under its temporary files")
    job = measure(tmp_path, "page_faults", tmp_path)
    # The time in which a CPU wakes is the fault's here, and the queue's in the kernel's account.
    assert job.time_in("page_fault") > 0.9 * job.blocked > 0
    assert job.time_in("page_fault", "runnable", *ON_CPU) == about(job.wall)


@pytest.mark.parametrize(
    "arguments",
    [
        ["from_thread"],
        ["after_timeouts"],
        ["from_thread", 0.7, 2],  # longer than records are usually held
        ["from_worker"],
        ["from_program"],
    ],
    ids=str,
)
def test_a_wait_is_followed_to_its_holder(tmp_path, arguments):
    job = measure(tmp_path, *arguments)
    assert job.time_in("lock", at="stall", holder="work") == about_blocked(
        job, blocked_as_planted(job)
    )
    waits = [span for span in job.spans if span.status == "lock"]
    assert max(span.holder_peers for span in waits) == PROCESSES.get(arguments[0], 0)
    assert sum(span.ns for span in waits if span.flags & HOLDER_STARTING) < job.blocked / 4


def test_a_holder_that_waits_for_its_gil_leads_on_to_the_thread_that_has_it(tmp_path):
    job = measure(tmp_path, "through_a_gil")
    # In each step the answer waits at least one switch interval of 10 ms.
    assert job.time_in("io", "lock", at="stall", holder="work") > len(job.shares_seen) * 5 * MS


def test_a_new_workers_start_is_marked(tmp_path):
    job = measure(tmp_path, "from_new_workers")
    starting = [span for span in job.spans if span.flags & HOLDER_STARTING]
    # Each sleeps for 300 ms. It may wait for a CPU too, even before it has a line.
    assert sum(span.ns for span in starting) > 0.9 * 3 * 300 * MS
    assert job.time_in("lock", holder="work_at_start") > 0.9 * 3 * 300 * MS


@pytest.mark.parametrize("version", [None, *OTHER_PYTHONS])
def test_the_gil_and_its_holder(tmp_path, version):
    job = measure(tmp_path, "gil", version=version)
    assert job.time_in("gil", "sleep", at="stall") == about_blocked(job, job.blocked)
    assert job.time_in("gil", holder="compute") > 0.8 * job.time_in("gil")
    # Each stall lasts at least one switch interval of 5 ms.
    assert job.time_in("gil") > 0.8 * len(job.shares_seen) * 5 * MS


@pytest.mark.parametrize("version", [None, "3.9", "3.12", "3.14t"])
def test_garbage_collection(tmp_path, version):
    job = measure(tmp_path, "collecting", version=version)
    assert job.time_in("collecting", at="stall") > 0.9 * job.running
    assert job.time_in("collecting", "runnable", at="stall") == about(job.wall)


@pytest.mark.parametrize("version", [None, "3.14t"])
def test_another_threads_collection_holds_the_launching_one(tmp_path, version):
    job = measure(tmp_path, "collecting_beside", version=version)
    held = [span for span in job.spans if span.flags & HOLDER_COLLECTING and "work" in span.holder]
    assert sum(span.ns for span in held) == about_blocked(job, job.blocked - job.time_in("sleep"))


def test_a_line_shorter_than_a_tick_keeps_its_time(tmp_path):
    job = measure(tmp_path, "two_lines")
    assert job.time_in("collecting") < job.running / 20
    share = job.time_in(*ON_CPU, at="stall_briefly") / job.time_in(*ON_CPU, at="compute")
    # Its samples alone would give a fortieth. A stray one stands for all steps until the next.
    assert share == pytest.approx(1 / 10, rel=0.45)


def test_a_thread_without_a_cpu_is_runnable(tmp_path):
    job = measure(tmp_path, "starved")
    assert job.time_in("runnable", at="stall") == about(job.runnable)
    assert not job.time_in("throttled")


@pytest.fixture
def quota():
    with cpu_quota(0.2) as procs:
        yield procs or pytest.skip("this machine lacks the cpu controller of cgroups")


def test_a_quota_throttles(tmp_path, quota):
    job = measure(tmp_path, "throttled", quota)
    throttled, runnable = (job.time_in(status, at="stall") for status in ("throttled", "runnable"))
    assert throttled + runnable == about(job.wall - job.running)
    assert throttled > runnable


def test_a_native_program(tmp_path):
    traced = trace(tmp_path, [SIM_RUN, BUILD / "tests/e2e/programs/native_states"])
    spans = spans_of(traced.recording)
    stalls = {"stall_computing": "running", "stall_sleeping": "sleep", "stall_waiting": "lock"}
    for (stall, status), spent in zip(stalls.items(), traced.stdout.split(), strict=False):
        assert time_in(spans, status, "runnable", at=stall) == about(int(spent)), stall
    # It works for 400 ms. The wait is longer by the time that the worker waits for a CPU.
    assert time_in(spans, "lock", at="stall", holder="work") > 300 * MS


def test_thousands_of_switches_a_second_are_coalesced(tmp_path):
    job = measure(tmp_path, "ping_pong")
    assert len(job.spans) < 2500 + 1000 * job.wall / 1e9
    waits = [span for span in job.spans if span.status == "lock"]
    assert any(span.flags & HOLDER_AWAITED_US for span in waits)


def test_attaching_while_every_thread_is_blocked(tmp_path, start, attach):
    job = start(command("from_worker"), env=LATE).expect("ready")
    tracer = attach(job, *output_options(tmp_path))
    stdout, _ = job.finish()
    measured = Measured(Trace(tmp_path, *tracer.finish()).recording, stdout)
    assert measured.time_in("lock", at="stall") == about_blocked(
        measured, blocked_as_planted(measured)
    )
    assert measured.time_in("lock", holder="work") > 0.8 * blocked_as_planted(measured)


def test_a_container_is_traced_from_another_pid_namespace(tmp_path, host):
    tracer = host.trace("-a")
    inside = ["unshare", "--pid", "--fork", "--mount-proc", sys.executable, STATES, "from_worker"]
    job = host.start(inside, env={"LD_LIBRARY_PATH": host.driver, **LATE}).expect("ready")
    tracer.expect(": Python 3", on="stderr").expect("functions in a new libcuda", on="stderr")
    stdout, _ = job.finish()
    measured = Measured(host.finish(tracer).recording, stdout)
    assert measured.time_in("lock", at="stall", holder="work") > 0.8 * blocked_as_planted(measured)


def test_a_stopped_job_has_no_cause(tmp_path, start, attach):
    job = start(command("stopping_itself"), env={"PAUSE": 1}).expect("ready")
    tracer = attach(job, *output_options(tmp_path))
    stdout, _ = job.finish()
    measured = Measured(Trace(tmp_path, *tracer.finish()).recording, stdout)
    assert measured.time_in() < measured.wall - 0.9 * measured.blocked + measured.runnable


@pytest.mark.parametrize("ends_unread", [False, True], ids=["goes on", "ends meanwhile"])
def test_events_that_find_no_room_are_counted_and_leave_no_span(
    tmp_path, start, attach, ends_unread
):
    job = start(command("ping_pong"), env={"PAUSE": 1}).expect("ready")
    tracer = attach(job, "--ring-size", 64, *output_options(tmp_path))
    stop(tracer)
    job.proceed()
    stdout = job.expect("}\n").seen["stdout"].decode()
    if ends_unread:
        job.popen.wait(TIMEOUT_S)
    tracer.popen.send_signal(signal.SIGCONT)
    job.finish()
    traced = Trace(tmp_path, *tracer.finish())
    assert traced.report["lost"].keys() == {"scheduler_event_lost"}
    measured = Measured(traced.recording, stdout)
    assert measured.time_in() < measured.wall / 2


def test_the_daemon_follows_threads_only_in_its_windows(fleet, control):
    node = fleet.node()
    daemon = node.daemon("--socket", control, "--period", "1s", "--window", "400ms")
    node.job("from_worker", script=STATES, env={"STEPS": 100_000})
    daemon.until_at_least(30, "sampled_launches_total")
    gputrace("dump", "--socket", control, "-o", node.directory / "now.gtrace")
    spans = spans_of(node.directory / "now.gtrace")
    assert time_in(spans, "lock", at="stall", holder="work") > time_in(spans, "lock") / 2
    assert time_in(spans) < 0.8 * (spans[-1].start_ns - spans[0].start_ns)


def test_a_server_stays_without_a_request_for_longer_than_records_are_held(fleet, control):
    node = fleet.node()
    daemon = node.daemon("--socket", control, *ALL_SEEN)
    node.job("server_with_threads", 1, script=STATES)
    daemon.until_at_least(5, "sampled_launches_total")
    gputrace("dump", "--socket", control, "-o", node.directory / "now.gtrace")
    spans = spans_of(node.directory / "now.gtrace")
    lately = [span for span in spans if span.start_ns > spans[-1].start_ns - 2_000_000_000]
    assert time_in(lately, "no_request") > 10 * time_in(lately, "lock")


def test_one_flag_turns_it_off(tmp_path):
    traced = trace(tmp_path, command("sleeping"), "--no-idle-causes")
    assert "THREAD_SPAN" not in {record["type"] for record in read_records(traced.recording)}
