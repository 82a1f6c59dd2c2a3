# SPDX-License-Identifier: BSD-2-Clause
"""One long wait does not stop a recording, and loses nothing by being overtaken."""

import json
import os
import signal
import sys
import time

import pytest
from harness.paths import GPUTRACE, SIM_RUN
from harness.run import MS, absorbed_names, gputrace, read_report, report_of, wait_until
from harness.stalls import STALLS, line_of

JOB = f"{sys.executable} {STALLS}"
BESIDE_A_PROCESS = [SIM_RUN, "sh", "-c", f"{JOB} serve_later $0 & exec {JOB} hang $0"]
BESIDE_A_THREAD = [SIM_RUN, sys.executable, STALLS, "hang_beside_a_thread"]


def hang(start, command, *options):
    """Returns the tracer, and when its job began to hang."""
    tracer = start([GPUTRACE, *options, "--", *command], env={"GPUSIM_DEVICES": 2})
    tracer.expect("ready").proceed()
    tracer.expect("stepping").proceed()
    return tracer, int(tracer.expect("hanging").seen["stdout"].split()[-1])


def oldest_wait_ns(recording):
    done = gputrace("report", recording, "--json", status=None)
    processes = json.loads(done.stdout)["processes"] if done.stdout else []
    return max((w["age_ns"] for p in processes for w in p.get("open_waits", [])), default=0)


def kill(tracer):
    os.killpg(tracer.pid, signal.SIGKILL)
    tracer.finish(status=-signal.SIGKILL)
    return time.monotonic_ns()


def check_hang(report, hung_ns, killed_ns):
    """Returns the open wait, and the waits of other threads that began after it."""
    ((process, hung),) = ((p, w) for p in report["processes"] for w in p["open_waits"])
    assert (hung["api"], hung["tid"]) == ("cuCtxSynchronize", process["pid"])
    assert hung_ns < hung["start_ns"] < hung["start_ns"] + hung["age_ns"] < killed_ns
    assert hung["last_launches"][0]["start_ns"] < hung_ns
    assert report["lost"] == {"input_cut_short": 1}
    waits = [w for p in report["processes"] for w in p["waits"]]
    assert [w["duration_ns"] for w in waits if w["unfinished"]] == [hung["age_ns"]]
    assert len({(w["tid"], w["start_ns"]) for w in waits}) == len(waits)
    others = [w for w in waits if w["start_ns"] > hung["start_ns"]]
    assert max(w["start_ns"] for w in others) > hung["start_ns"] + hung["age_ns"] - 1000 * MS
    return hung, others


@pytest.mark.parametrize("options", [[], ["--no-bpf"]], ids=["probes", "agent alone"])
def test_another_process_is_recorded_to_the_end(tmp_path, start, options):
    recording = tmp_path / "trace.gtrace"
    tracer, hung_ns = hang(start, [*BESIDE_A_PROCESS, 3_600_000], "-o", recording, *options)
    wait_until(lambda: oldest_wait_ns(recording) > 3000 * MS, "the hang to be recorded")
    killed_ns = kill(tracer)
    hung, others = check_hang(report_of(recording), hung_ns, killed_ns)
    assert {name for wait in others for name in absorbed_names(wait)} == {"spin_served"}
    assert sum(w["device_work_ns"] for w in others) > 2 * sum(w["unexplained_ns"] for w in others)
    text = " ".join(gputrace("report", "--full", recording).stdout.split())
    assert "Still waiting when this was saved" in text
    if not options:
        assert line_of("the hang") in [frame["line"] for frame in hung["stack"]]
        assert hung["source"]


def test_another_thread_is_recorded_to_the_end_of_a_pipe(tmp_path, start):
    pipe = tmp_path / "live.gtrace"
    os.mkfifo(pipe)
    copy = tmp_path / "copy.gtrace"
    script = 'tee "$1" <"$0" | "$2" report /dev/stdin --json --waits >"$1.json"'
    reader = start(["sh", "-c", script, pipe, copy, GPUTRACE])
    tracer, hung_ns = hang(start, BESIDE_A_THREAD, "-o", pipe)
    wait_until(lambda: oldest_wait_ns(copy) > 2000 * MS, "the hang to be recorded")
    killed_ns = kill(tracer)
    reader.finish()
    check_hang(read_report(f"{copy}.json"), hung_ns, killed_ns)


@pytest.mark.parametrize("ending", ["killed", "stopped"])
@pytest.mark.parametrize(
    ("kind", "api", "options"),
    [
        ("free", "cuMemFree", []),
        ("queue", "cuLaunchKernel", []),
        ("queue", "cuLaunchKernel", ["--no-bpf"]),
    ],
    ids=["free", "full queue", "full queue, agent alone"],
)
def test_a_hang_in_any_call_comes_first(tmp_path, start, kind, api, options, ending):
    recording = tmp_path / "trace.gtrace"
    command = [SIM_RUN, sys.executable, STALLS, "hang_in", kind]
    tracer, hung_ns = hang(start, command, "-o", recording, *options)
    wait_until(lambda: oldest_wait_ns(recording) > 2000 * MS, "the hang to be recorded")
    if ending == "killed":
        kill(tracer)
    else:
        os.kill(tracer.pid, signal.SIGHUP)
        tracer.expect("The trace is complete", on="stderr")
        kill(tracer)
    report = report_of(recording)
    (hung,) = report["processes"][0]["open_waits"]
    assert (hung["api"], hung["start_ns"] > hung_ns) == (api, True)
    assert hung["last_launches"]
    assert set(report["lost"]) == {"input_cut_short" if ending == "killed" else "unfinished_at_end"}
    assert gputrace("report", recording).stdout.startswith("Still waiting when this was saved")


def test_a_wait_that_returns_is_whole_and_counted_once(tmp_path, start):
    recording, live = tmp_path / "trace.gtrace", tmp_path / "trace.json"
    tracer, _ = hang(start, [*BESIDE_A_PROCESS, 3000], "-o", recording, "-o", live)
    tracer.expect("returned").finish()
    report = read_report(live)
    assert report_of(recording) == report
    waits = [w for p in report["processes"] for w in p["waits"]]
    assert len({(w["tid"], w["start_ns"]) for w in waits}) == len(waits)
    assert not any("open_waits" in process for process in report["processes"])
    (long,) = (wait for wait in waits if wait["api"] == "cuCtxSynchronize")
    assert absorbed_names(long) == ["spin_nccl_all_reduce"]
    assert long["unexplained_ns"] == long["late_ns"]
