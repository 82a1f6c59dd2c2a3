# SPDX-License-Identifier: BSD-2-Clause
"""No root and no option: in a container with no capabilities, under a seccomp filter."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness.host import NOBODY, PYTHON, job_environment
from harness.paths import AGENT, BUILD, GPUTRACE
from harness.process import needs_x86
from harness.run import Trace, absorbed_names, output_options

ROOT_ADDS = "Traced by the agent alone. With sudo"
# The calls that a tracer might make, and that Docker's default profile refuses, or once did.
REFUSED = [
    *("bpf", "perf_event_open", "setns", "unshare", "mount", "open_by_handle_at", "userfaultfd"),
    *("kcmp", "pidfd_getfd", "process_madvise", "ptrace", "process_vm_readv", "process_vm_writev"),
]


@pytest.mark.parametrize(
    ("uid", "job", "line", "says"),
    [
        (1000, [PYTHON, "/app/steady_steps.py", "3", "1"], "cuda.py:", "spin_backward"),
        (0, ["/cuda/misplaced_sync"], "misplaced_sync.c:", "Stop reading a scalar back"),
    ],
    ids=["a user's Python", "a powerless root's C"],
)
def test_a_job_in_a_container_gets_its_lines_steps_and_findings(host, uid, job, line, says):
    image = host.image()
    for file in (GPUTRACE, BUILD / "examples/misplaced_sync"):
        shutil.copy(file, image / "cuda")

    def edit(configuration):
        process = configuration["process"]
        process["args"] = ["/cuda/gputrace-bpf", "--", *job]
        process["env"] = ["LD_LIBRARY_PATH=/cuda"]
        process |= {"user": {"uid": uid, "gid": uid}, "noNewPrivileges": True, "capabilities": {}}
        configuration["linux"]["seccomp"]["syscalls"][0]["names"] = REFUSED

    stdout, stderr = host.container(image, edit=edit).finish()
    text = " ".join(stdout.split())
    assert "warning" not in stderr
    assert text.count(ROOT_ADDS if uid else "Traced by the agent alone. With the probes") == 1
    assert uid or "sudo" not in text
    assert "incomplete" not in text
    assert " steps of " in text
    assert line in text.partition("The host waited for the GPU")[2]
    assert says in text


def start_job(start, home, agent=True, **user):
    command = [PYTHON, home / "tenant.py", "ticks"]
    return start(command, env=job_environment(home, agent), **user).expect("ready")


def test_a_user_attaches_to_a_process_of_their_own(start, home):
    job = start([PYTHON, home / "tenant.py", "steps", 3], env=job_environment(home), **NOBODY)
    job.expect("ready")
    tracer = start([home / GPUTRACE.name, "-p", job.pid, *output_options(home)], **NOBODY)
    tracer.expect("Tracing", on="stderr")
    job.finish()
    traced = Trace(home, *tracer.finish())
    assert [absorbed_names(wait) for wait in traced.waits] == [["spin_step"]] * 3
    assert all(wait["site"]["file"].startswith(str(home)) for wait in traced.waits)
    assert ROOT_ADDS in traced.text


@pytest.mark.parametrize(
    ("owner", "agent", "remedy"),
    [({}, True, "needs root; run it with sudo"), (NOBODY, False, "with CUDA_INJECTION64_PATH=")],
    ids=["another user's", "with no agent"],
)
def test_any_other_process_gets_its_remedy(start, home, owner, agent, remedy):
    job = start_job(start, home, agent, **owner)
    _, stderr = start([home / GPUTRACE.name, "-p", job.pid], **NOBODY).finish(status=1)
    assert remedy in stderr
    assert stderr.count("\n") == 1
    os.kill(job.pid, signal.SIGKILL)


def run_as_nobody(start, home, *arguments, status=0):
    command = [home / GPUTRACE.name, *arguments]
    return start(command, env=job_environment(home, agent=False), **NOBODY).finish(status=status)


def test_a_job_that_can_get_no_agent_is_told_why_as_by_agent_path(start, home):
    (home / AGENT.name).unlink()
    _, reason = run_as_nobody(start, home, "agent-path", status=1)
    _, stderr = run_as_nobody(start, home, "--", "true", status=1)
    assert stderr.endswith(reason[reason.index(AGENT.name) :])
    assert "sudo" not in stderr


def test_a_process_that_has_an_agent_needs_none_of_ours(start, home):
    job = start_job(start, home, **NOBODY)
    (home / AGENT.name).unlink()
    assert (
        "cuStreamSynchronize"
        in run_as_nobody(start, home, "-p", job.pid, "-d", "300ms", "--json")[0]
    )


@pytest.mark.parametrize("option", ["--probe-launches", "--runtime-api"])
def test_an_option_that_needs_the_probes_is_refused(start, home, option):
    _, stderr = run_as_nobody(start, home, option, "--", "touch", home / "ran", status=1)
    assert f"{option} needs the probes, and without root there are none; run it with sudo" in stderr
    assert not (home / "ran").exists()
    _, stderr = run_as_nobody(start, home, option, "--no-bpf", "--", "true", status=2)
    assert "give it or --no-bpf, not both" in stderr


def attach_as_nobody(start, home, job, *options):
    return start([home / GPUTRACE.name, "-p", job.pid, *options], **NOBODY)


def late_job(home, *before):
    """Starts CUDA once its input has a line, and then ticks."""
    code = f"import runpy, sys; sys.path[:0] = [{str(home)!r}]; {'; '.join(before) or 'pass'}; "
    code += "print('early', flush=True); input(); sys.argv[1:] = ['ticks']; "
    return [PYTHON, "-c", code + f"runpy.run_path({str(home / 'tenant.py')!r})"]


def start_late_job(start, home, *before):
    return start(late_job(home, *before), env=job_environment(home), **NOBODY).expect("early")


def let_go(job):
    job.proceed()
    job.expect("ready")


def test_a_process_that_another_tracer_has_is_said_to_be_so(start, home):
    job = start_job(start, home, **NOBODY)
    first = attach_as_nobody(start, home, job).expect("Tracing", on="stderr")
    _, stderr = run_as_nobody(start, home, "-p", job.pid, status=1)
    assert "another gputrace-bpf is using this process's agent" in stderr
    assert "has no agent" not in stderr
    os.kill(job.pid, signal.SIGKILL)
    first.finish()


@pytest.mark.parametrize("before", [[], ["import cuda"]], ids=["no libcuda", "no cuInit"])
def test_a_job_that_has_yet_to_start_cuda_is_waited_for(start, home, before):
    job = start_late_job(start, home, *before)
    tracer = attach_as_nobody(start, home, job, "-d", "300ms", "--json")
    tracer.expect("to start CUDA", on="stderr")
    let_go(job)
    (process,) = json.loads(tracer.finish()[0])["processes"]
    assert process["calls"]["cuStreamSynchronize"]


def test_a_wait_that_is_cut_short_says_to_try_again(start, home):
    tracer = attach_as_nobody(start, home, start_late_job(start, home))
    os.kill(tracer.expect("to start CUDA", on="stderr").pid, signal.SIGINT)
    assert "has not started CUDA yet; try again once it has" in tracer.finish(status=1)[1]


def test_a_process_that_starts_cuda_after_another_joins_the_trace(start, home):
    early, late = start_job(start, home, **NOBODY), start_late_job(start, home)
    options = ["-p", late.pid, "-d", "3s", "--json"]
    tracer = attach_as_nobody(start, home, early, *options).expect("Tracing", on="stderr")
    let_go(late)
    processes = json.loads(tracer.finish()[0])["processes"]
    assert {each["pid"] for each in processes if each["calls"]} == {early.pid, late.pid}


def test_the_references_example_works_as_typed(start, home):
    page = (Path(__file__).parents[3] / "docs/reference/without-root.md").read_text()
    (example,) = re.findall(r"```sh\n(CUDA_INJECTION64_PATH=.*?)```", page, re.S)
    (home / "python").symlink_to(PYTHON)
    (home / "train.py").write_text(
        "import time\ntime.sleep(0.5)\nimport cuda\ncuda.use_gpu()\n"
        "for _ in range(200):\n    cuda.launch('spin_step', 10)\n    cuda.sync()\n"
    )
    env = job_environment(home, agent=False) | {"PATH": f"{home}:/usr/bin:/bin"}
    stdout, _ = start(["bash", "-c", f"cd {home}\n{example}"], env=env, **NOBODY).finish()
    assert "spin_step" in stdout


def test_a_variable_that_brought_no_agent_is_named(start, home):
    env = job_environment(home) | {"CUDA_INJECTION64_PATH": home / "gone" / AGENT.name}
    job = start([PYTHON, home / "tenant.py", "ticks"], env=env, **NOBODY).expect("ready")
    _, stderr = run_as_nobody(start, home, "-p", job.pid, status=1)
    assert "the driver loaded no agent from there" in stderr


def may_ptrace_siblings():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    return not scope.exists() or scope.read_text() == "0\n"


@needs_x86
def test_a_process_with_no_agent_is_offered_injection(start, home):
    job = start_job(start, home, agent=False, **NOBODY)
    assert "add --inject" in run_as_nobody(start, home, "-p", job.pid, status=1)[1]
    options = ["-p", job.pid, "--inject", "-d", "300ms", "--json"]
    if may_ptrace_siblings():
        assert "cuStreamSynchronize" in run_as_nobody(start, home, *options)[0]
    else:
        assert "ptrace was refused" in run_as_nobody(start, home, *options, status=1)[1]


def test_doctor_says_whether_a_process_can_be_traced_without_root(start, home):
    def check(job, status):
        stdout, _ = run_as_nobody(start, home, "doctor", "-p", job.pid, status=status)
        assert stdout.startswith("note  privileges")
        return stdout

    job = start_job(start, home, **NOBODY)
    assert check(job, 0).endswith(f"{job.pid} can be traced without root\n")
    attach_as_nobody(start, home, job).expect("Tracing", on="stderr")
    assert "another gputrace-bpf is using" in check(job, 1)
    assert "has not started CUDA yet" in check(start_late_job(start, home), 0)
    assert "tracing it needs root" in check(start_job(start, home), 1)


@needs_x86
def test_doctor_says_whether_injection_works_without_root(start, home):
    job = start_job(start, home, agent=False, **NOBODY)
    allowed = may_ptrace_siblings()
    stdout, _ = run_as_nobody(start, home, "doctor", "-p", job.pid, status=int(not allowed))
    assert ("without root, with --inject" if allowed else "ptrace was refused") in stdout


def test_the_list_suggests_no_sudo_that_is_not_needed(start, home):
    start_job(start, home, **NOBODY)
    assert "Trace one with: gputrace-bpf -p PID" in run_as_nobody(start, home)[1]
    start_job(start, home, agent=False, **NOBODY)
    assert "no agent needs sudo, or --inject" in run_as_nobody(start, home)[1]
