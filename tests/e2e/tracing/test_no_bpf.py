# SPDX-License-Identifier: BSD-2-Clause
"""--no-bpf: tracing through the agent alone, which needs no root."""

import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from harness.expected import FORMS, RANGES_PROGRAM, kernels, launches
from harness.host import PYTHON, copy_driver
from harness.paths import GPUTRACE, PROGRAMS, SIM_RUN
from harness.report_rules import ABSORBED
from harness.run import Trace, gputrace, output_options, report_of, scenario, trace
from harness.stacks import calls_and_ranges
from harness.truth import check_against_truth

NOBODY = 65534


@pytest.mark.parametrize("name", ABSORBED)
def test_each_wait_absorbs_exactly_its_awaited_work(tmp_path, name):
    traced = trace(tmp_path, scenario(name), "--no-bpf", env={"GPUSIM_REALTIME": 1})
    check_against_truth(traced)
    assert "warning" not in traced.stderr
    assert [kernels(wait) for wait in traced.waits] == ABSORBED[name]
    assert report_of(traced.recording) == traced.report


def test_a_plain_user_traces_two_workers_at_once(start):
    with tempfile.TemporaryDirectory() as name:
        home = copy_driver(Path(name) / "home")
        for file in (GPUTRACE, PROGRAMS / "cuda.py", PROGRAMS / "tenant.py"):
            shutil.copy(file, home)
        for path in (name, home):
            os.chown(path, NOBODY, NOBODY)
        workers = f"{PYTHON} tenant.py steps 4 & {PYTHON} tenant.py steps 5; wait; exit 3"
        command = [home / GPUTRACE.name, "--no-bpf", *output_options(home), "--", "sh", "-c"]
        env = {"LD_LIBRARY_PATH": home, "GPUSIM_TRUTH": home}
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        traced = Trace(
            home, *start([*command, workers], env=env, cwd=home, **user).finish(status=3)
        )
        processes = traced.report["processes"]
        assert sorted(process["calls"]["cuLaunchKernel"] for process in processes) == [4, 5]
        assert "Traced by the agent alone" in traced.text
        for process in processes:
            traced.report["processes"] = [process]
            check_against_truth(traced)


def test_a_program_that_execs_is_traced_again(tmp_path):
    again = f"os.execv(sys.executable, ['python', '{PROGRAMS}/tenant.py', 'syncs', '3'])"
    first = f"import cuda, os, sys; cuda.use_gpu(); cuda.sync(); {again}"
    command = [SIM_RUN, sys.executable, "-c", first]
    traced = trace(tmp_path, command, "--no-bpf", env={"PYTHONPATH": PROGRAMS})
    assert [p["calls"]["cuStreamSynchronize"] for p in traced.report["processes"]] == [1, 3]


def test_a_limited_trace_leaves_the_job_running_and_passes_on_sigterm(tmp_path, start):
    options = ["--no-bpf", "-d", "300ms", *output_options(tmp_path)]
    tracer = start([GPUTRACE, *options, "--", *scenario("steps_until_told")])
    tracer.expect("The job goes on", on="stderr")
    os.kill(tracer.pid, signal.SIGTERM)
    tracer.popen.wait(60)
    traced = Trace(tmp_path, *tracer.finish(status=128 + signal.SIGTERM))
    assert traced.process["totals"]["device_work_ns"] > 0


def test_calls_lie_under_their_nvtx_ranges(tmp_path):
    calls, _ = calls_and_ranges(
        trace(tmp_path, [*RANGES_PROGRAM, "forms"], "--no-bpf", "--no-stacks").perfetto
    )
    assert launches(calls) == FORMS


def test_it_says_why_a_job_without_cupti_cannot_be_traced():
    done = gputrace("--no-bpf", "--", *scenario("one_stream"), env={"GPUSIM_CUPTI_TAKEN": 1})
    assert "cannot be traced by the agent alone: another tool holds CUPTI" in done.stderr
    assert "could not trace: 1" in " ".join(done.stdout.split())
    assert "free core" not in done.stdout


def test_it_cannot_inject():
    done = gputrace("--no-bpf", "--inject", "-p", os.getpid(), status=2)
    assert "and no --inject" in done.stderr
