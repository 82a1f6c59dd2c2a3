# SPDX-License-Identifier: BSD-2-Clause
"""-- COMMAND: the job's status, signals, descendants and timing."""

import os
import re
import resource
import signal
import subprocess
import sys
import time

import pytest
from harness.paths import BUILD, GPUTRACE, PROGRAMS, SIM_RUN
from harness.process import agent_wake_ups, stop
from harness.report_rules import unexplained_in
from harness.run import (
    MS,
    RUN_SCENARIO,
    Trace,
    absorbed_names,
    gputrace,
    output_options,
    read_report,
    scenario,
    trace,
    wait_until,
    wait_until_recorded,
)
from harness.truth import check_against_truth


def in_shell(script):
    return [SIM_RUN, "sh", "-c", script]


@pytest.mark.parametrize(("ending", "status"), [("exit 7", 7), ("kill -USR1 $$", 138)])
def test_the_status_is_the_jobs_and_the_report_still_comes(tmp_path, ending, status):
    traced = trace(tmp_path, in_shell(f"{RUN_SCENARIO} launches; {ending}"), status=status)
    assert "spin_step x" in traced.text
    assert traced.process["device_ops"] == 20
    assert [line[:7] for line in traced.stderr.splitlines()] == ["Tracing"]


def test_the_job_gets_its_input_and_no_descriptor_or_blocked_signal_of_ours():
    script = "cat; ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status"
    done = gputrace("--", "sh", "-c", script, input="hello\n")
    assert done.stdout == subprocess.check_output(["sh", "-c", script], input="hello\n", text=True)
    assert "made no CUDA calls" in done.stderr


def test_a_job_that_fails_before_its_first_call_is_said_to_have_failed():
    done = gputrace("--", "sh", "-c", "exit 3", status=3)
    assert "the job failed with status 3 before any CUDA call" in done.stderr
    assert "check that it uses the GPU" not in done.stderr


def test_descendants_are_traced_from_their_first_call_and_idle_ones_left_out(tmp_path):
    script = f"sleep 0.1; RANK=3 {RUN_SCENARIO} named spin_a & {RUN_SCENARIO} named spin_b; wait"
    report = trace(tmp_path, in_shell(script)).report
    by_kernel = {absorbed_names(p["waits"][0])[0]: p for p in report["processes"]}
    assert {name: p["rank"] for name, p in by_kernel.items()} == {"spin_a": 3, "spin_b": None}
    assert len(report["processes"]) == 2
    assert all(p["caveat"] is None and not unexplained_in(*p["waits"]) for p in by_kernel.values())


def test_an_exec_starts_a_new_program_in_the_same_pid(tmp_path):
    first, second = trace(tmp_path, scenario("execs")).report["processes"]
    assert first["pid"] == second["pid"]
    assert absorbed_names(first["waits"][0]) == ["spin_before_exec"]
    assert absorbed_names(second["waits"][0]) == ["spin_after_exec"]


@pytest.mark.parametrize("before", [0, 0.5])
def test_the_length_of_a_trace_covers_processes_that_follow_each_other(tmp_path, before):
    script = f"sleep {before}; {RUN_SCENARIO} execs; {RUN_SCENARIO} execs"
    traced = trace(tmp_path, in_shell(script))
    footer = " ".join(gputrace("report", traced.recording).stdout.split())
    *_, (number, unit) = re.findall(r"([\d.]+) (m?s)", re.search("Traced for (.*?),", footer)[1])
    lives_ns = sum(process["duration_ns"] for process in traced.report["processes"])
    assert float(number) * (MS if unit == "ms" else 1000 * MS) > 0.99 * lives_ns


def test_a_forked_child_exits_without_touching_cupti(tmp_path):
    check_against_truth(trace(tmp_path, scenario("forks")))


def test_a_fork_that_waits_for_the_thread_in_cuinit_does_not_hang_the_job(start):
    tracer = start([GPUTRACE, "--", SIM_RUN, BUILD / "tests/e2e/programs/fork_in_init"])
    pid = int(tracer.expect("ready").seen["stdout"].split()[0])
    stop(tracer)  # so the agent holds cuInit until the fork has begun
    tracer.proceed()
    wait_until(lambda: agent_wake_ups(pid) is not None, "the agent")
    tracer.proceed()
    tracer.expect("forking")
    os.kill(tracer.pid, signal.SIGCONT)
    tracer.expect("finished")
    wait_until(lambda: agent_wake_ups(pid) > 20, "its flushes")
    tracer.finish()


def test_nothing_of_the_environment_or_arguments_is_kept(tmp_path):
    command = scenario("ignores_arguments", "--token=argument-secret")
    traced = trace(tmp_path, command, env={"TOKEN": "environment-secret"})
    gputrace("export", traced.recording, "-o", tmp_path / "again.json")
    assert traced.process["name"].endswith(" scenarios.py")
    for name in ("trace.json", "again.json"):
        assert "secret" not in (tmp_path / name).read_text()
    assert "secret" not in traced.stdout + traced.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the tracer", "to the group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("mode", [[], ["--no-bpf"]], ids=["probes", "no probes"])
def test_a_signal_reaches_the_job_once_and_recording_goes_on(start, send, number, mode):
    tracer = start([GPUTRACE, *mode, "--", *scenario("counts_signals")]).expect("ready")
    send(tracer.pid, number)
    tracer.expect("signalled")
    time.sleep(0.6)
    stdout, _ = tracer.finish()
    assert "signals=1\n" in stdout
    assert "spin_after_signal" in stdout


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to the tracer", "to the group"])
@pytest.mark.parametrize("name", ["SIGXCPU", "SIGALRM", "SIGSEGV", "SIGRTMAX"])
@pytest.mark.parametrize("mode", [[], ["--no-bpf"]], ids=["probes", "no probes"])
def test_any_other_signal_that_the_job_handles_ends_neither(start, send, name, mode):
    number = int(getattr(signal, name))
    tracer = start([GPUTRACE, *mode, "--", *scenario("counts_signals", number)]).expect("ready")
    send(tracer.pid, number)
    assert "spin_after_signal" in tracer.expect("signalled").finish()[0]


def test_the_tracers_own_limit_of_cpu_time_ends_the_trace_and_not_the_job(tmp_path, start):
    tracer = start([GPUTRACE, *output_options(tmp_path), "--", *scenario("steps_until_told")])
    wait_until_recorded(tmp_path / "trace.gtrace", "spin_step")
    resource.prlimit(tracer.pid, resource.RLIMIT_CPU, (0, resource.RLIM_INFINITY))
    tracer.expect("raise `ulimit -t`", on="stderr").expect("The job goes on", on="stderr")
    assert "finished" in tracer.finish()[0]


def test_sighup_finishes_the_outputs_and_leaves_the_job_alone(tmp_path, start):
    report = tmp_path / "trace.json"
    tracer = start([GPUTRACE, *output_options(tmp_path), "--", *scenario("steps_until_told")])
    wait_until_recorded(tmp_path / "trace.gtrace", "spin_step")
    os.kill(tracer.pid, signal.SIGHUP)
    tracer.expect("The job goes on", on="stderr")
    assert read_report(report)["processes"][0]["device_ops"] > 0
    assert "finished" in tracer.finish()[0]


def test_both_clocks_start_at_the_first_launch_and_never_stop_the_job(tmp_path):
    traced = trace(tmp_path, scenario("phases"), "--delay", "500ms", "-d", "800ms")
    assert "finished" in traced.stdout
    assert traced.process["calls"] == {
        "cuModuleLoadData": 1,
        "cuModuleGetFunction": 1,
        "cuLaunchKernel": 1,
        "cuStreamSynchronize": 1,
    }
    assert traced.process["duration_ns"] >= 800 * MS
    (wait,) = traced.waits
    assert wait["unfinished"]
    assert "spin_late" not in traced.text


def test_work_launched_during_the_delay_is_absorbed_and_named_so(tmp_path):
    traced = trace(tmp_path, scenario("launch_then_sync_later"), "--delay", "200ms")
    ((absorbed,),) = (wait["absorbed"] for wait in traced.waits)
    assert (absorbed["name"], absorbed["before_trace"]) == ("spin_early", True)
    assert "launched before the trace" in traced.text


def test_a_job_that_starts_cuda_after_the_trace_is_not_held(start):
    script = f"{RUN_SCENARIO} launches; read _; exec {RUN_SCENARIO} steps_until_told"
    tracer = start([GPUTRACE, "-d", "50ms", "--", *in_shell(script)])
    tracer.expect("The job goes on", on="stderr")
    with open("/proc/net/unix") as sockets:
        ours = {os.readlink(fd.path) for fd in os.scandir(f"/proc/{tracer.pid}/fd")}
        assert not any(f"socket:[{line.split()[6]}]" in ours for line in sockets)
    tracer.proceed()
    assert "finished" in tracer.expect("ready").finish()[0]


def test_a_killed_tracer_does_not_take_the_job_with_it(start):
    tracer = start([GPUTRACE, "--", *scenario("steps_until_told")]).expect("ready")
    os.kill(tracer.pid, signal.SIGKILL)
    wait_until(lambda: not tracer.running(), "the tracer to die")
    time.sleep(0.4)
    assert "finished" in tracer.finish(status=-signal.SIGKILL)[0]


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({"GPUSIM_CUPTI_TAKEN": 1}, "another tool holds CUPTI"),
        ({"GPUSIM_CUPTI_VERSION": 17}, "older than CUDA 11.8"),
        ({"CUDA_INJECTION64_PATH": "/nonexistent/other-tool.so"}, "did not load the agent"),
    ],
)
def test_missing_device_times_are_explained_in_the_first_lines(tmp_path, start, env, reason):
    command = [GPUTRACE, *output_options(tmp_path), "--", *scenario("steps_until_told")]
    tracer = start(command, env=env)
    # A job with no agent does not wait for its probes.
    wait_until_recorded(tmp_path / "trace.gtrace", "cuStreamSynchronize")
    traced = Trace(tmp_path, *tracer.finish())
    head = traced.text.split("waited for the GPU")[0]
    assert "no device times" in head
    assert reason in head
    assert traced.process["totals"]["device_work_ns"] == 0
    assert traced.process["totals"]["unexplained_ns"] > 0


def test_a_job_that_closes_the_agents_descriptor_is_told_so():
    report = gputrace("--", *scenario("closes_everything")).stdout
    assert "closed the agent's descriptor" in " ".join(report.split())
    assert "NVTX" not in report


def test_descendants_that_outlive_the_job_are_mentioned():
    done = gputrace("--", "sh", "-c", "sleep 10 >/dev/null 2>&1 &")
    assert "1 of its descendants still run" in done.stderr
    assert "Tracing process" in done.stderr


def test_a_fatal_cupti_error_ends_device_times_and_not_the_job(tmp_path):
    traced = trace(tmp_path, scenario("steps_for", "1"), env={"GPUSIM_FATAL_AFTER": 20})
    assert "Device times stop early" in traced.text
    assert traced.waits[-1]["unexplained_ns"] == traced.waits[-1]["duration_ns"]


def test_the_runtime_lends_its_name_and_makes_no_second_event(tmp_path):
    command = [SIM_RUN, sys.executable, PROGRAMS / "runtime_user.py", "libcudart.so.12"]
    blocking = dict.fromkeys(
        ["cudaMemcpyAsync", "cudaStreamSynchronize", "cudaEventQuery", "cudaDeviceSynchronize"], 10
    ) | {"cudaMalloc": 1, "cudaStreamCreate": 1, "cudaFree": 2}
    for options, enqueues in [
        ([], {"cuMemsetD8Async": 10, "cuEventRecord": 10}),
        (["--runtime-api"], {"cudaMemsetAsync": 10, "cudaEventRecord": 10}),
    ]:
        traced = trace(tmp_path, command, *options)
        assert traced.stdout.startswith("[0]\n")
        assert traced.process["calls"] == blocking | enqueues
        check_against_truth(traced)


def test_it_traces_inside_a_pid_namespace_and_from_outside_one(tmp_path, start):
    namespace = ["unshare", "--pid", "--fork", "--mount-proc"]
    report = tmp_path / "trace.json"
    for outer, inner in [(namespace, []), ([], namespace)]:
        start([*outer, GPUTRACE, "-o", report, "--", *inner, *scenario("launches")]).finish()
        (process,) = read_report(report)["processes"]
        (wait,) = (wait for wait in process["waits"] if wait["cause"] == "sync")
        assert set(absorbed_names(wait)) == {"spin_step"}
        assert unexplained_in(wait) == 0


def test_a_job_under_seccomp_survives_and_is_traced(tmp_path):
    traced = trace(tmp_path, scenario("under_seccomp"))
    check_against_truth(traced)
    assert absorbed_names(traced.waits[0]) == ["spin_filtered"]
