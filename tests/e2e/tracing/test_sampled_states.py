# SPDX-License-Identifier: BSD-2-Clause
"""What samples of /proc say each thread did, against the kernel's account that the job reads.

On a busy machine the sampler misses turns, so these judge the time that has a span.
"""

import re
import sys

import pytest
from harness.paths import AGENT, GPUTRACE, PROGRAMS, SIM_RUN
from harness.python_stacks import build
from harness.run import Trace, gputrace, output_options, scenario, trace
from harness.spans import STATES, Measured, spans_of


def measure(directory, job, env=None):
    traced = trace(directory, [SIM_RUN, sys.executable, STATES, job], "--no-bpf", env=env)
    assert traced.report["lost"] == {}
    return Measured(traced.recording, traced.stdout)


@pytest.mark.parametrize(
    ("job", "status", "where"),
    [
        ("sleeping", "sleep", {"at": "stall"}),
        ("after_a_pool", "sleep", {"at": "stall"}),
        ("from_thread", "lock", {}),
        ("from_program", "lock", {}),
        ("collecting", "collecting", {"at": "stall"}),
        ("gil", "gil", {"at": "stall", "holder": "compute"}),
        ("two_lines", "running", {"at": "compute"}),
    ],
)
def test_a_stall_has_its_status_and_its_line(tmp_path, job, status, where):
    measured = measure(tmp_path, job)
    with_a_cpu = measured.time_in() - measured.time_in("runnable")
    assert sum(share > 0.5 for share in measured.shares_seen) >= len(measured.shares_seen) / 4
    assert measured.time_in(status, **where) > 0.7 * with_a_cpu > 0


def test_time_without_a_cpu_is_told_from_running(tmp_path):
    measured = measure(tmp_path, "starved")
    share = measured.time_in("runnable") / measured.time_in()
    assert share == pytest.approx(measured.runnable / measured.wall, abs=0.2)


def test_a_wait_on_a_socket_has_its_line_and_no_cause(tmp_path):
    """It may be a server's wait for a request, which is no fault."""
    measured = measure(tmp_path, "server", {"STEPS": 30})
    assert measured.time_in("io", "lock", "sleep") < 0.1 * measured.wall
    assert measured.time_in("blocked", at="stall") > 0.5 * measured.time_in()
    text = gputrace("report", tmp_path / "trace.gtrace").stdout
    assert re.search(r"idle: unknown +thread_states.py:\d+ +client.recv", text)
    assert "No single change" not in text


def test_a_line_that_polls_the_gpu_is_not_told_to_be_faster(tmp_path):
    traced = trace(tmp_path, [SIM_RUN, sys.executable, STATES, "polling_the_gpu"], "--no-bpf")
    assert "Stop polling for the GPU" in [each["title"] for each in traced.process["findings"]]


@pytest.mark.torch
def test_the_wait_for_autograds_thread_is_followed_to_what_that_does(tmp_path, torch_python):
    command = [SIM_RUN, torch_python, PROGRAMS / "torch_faults.py", "slow_hook"]
    idle = trace(tmp_path, command, "--no-bpf").process["idle"]["causes"]
    asleep, locked = (sum(r["ns"] for r in idle if r["cause"] == c) for c in ("sleep", "lock"))
    assert asleep > 4 * locked


def test_no_idle_causes_takes_no_samples(tmp_path):
    command = [SIM_RUN, sys.executable, STATES, "sleeping"]
    assert not spans_of(trace(tmp_path, command, "--no-bpf", "--no-idle-causes").recording)


def test_a_thread_in_another_pid_namespace_is_sampled_under_our_id_for_it(tmp_path):
    command = ["unshare", "--pid", "--fork", SIM_RUN, sys.executable, STATES, "sleeping"]
    spans = spans_of(trace(tmp_path, command, "--no-bpf").recording)
    assert [span for span in spans if span.status == "sleep" and "stall" in span.stack]


def test_a_process_whose_memory_is_refused_has_its_lines_and_no_causes(tmp_path, start):
    """As under Yama's ptrace_scope=1, which leaves the agent's channel open to its user."""
    source = PROGRAMS / "preloads/no_ptrace.c"
    refuser = build(tmp_path / "no_ptrace.so", "-D_GNU_SOURCE", "-shared", "-fPIC", source)
    job = start(scenario("burst_when_told", 20), env={"CUDA_INJECTION64_PATH": AGENT})
    command = [GPUTRACE, "--no-bpf", "-p", job.expect("ready").pid, *output_options(tmp_path)]
    tracer = start(command, env={"LD_PRELOAD": refuser}).expect("Tracing", on="stderr")
    job.finish()
    traced = Trace(tmp_path, *tracer.finish())
    assert traced.waits[-1]["site"]["file"].endswith("cuda.py")
    assert {row["cause"] for row in traced.process["idle"]["causes"]} <= {"unknown", "cuda_call"}
    assert not spans_of(traced.recording)
