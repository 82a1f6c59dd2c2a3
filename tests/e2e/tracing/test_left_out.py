# SPDX-License-Identifier: BSD-2-Clause
"""With the agent alone, a process that uses CUDA out of its reach is counted, with its reason."""

import os
import resource
import sys

import pytest
from harness.host import NOBODY, PYTHON, job_environment
from harness.paths import AGENT, BUILD, GPUTRACE, PROGRAMS, SIM_RUN
from harness.process import let_run
from harness.run import Trace, output_options, trace

FOUND = "has started CUDA, and we have not reached its agent"
USE_GPU = "import cuda; cuda.use_gpu(); cuda.launch('spin_a', 1); cuda.sync()"
SHORT = f'{sys.executable} -c "{USE_GPU}"'
# It lives until the test has seen the tracer find it.
HELD = f'{sys.executable} -c "{USE_GPU}; cuda.pause()"'
ENV = {"PYTHONPATH": PROGRAMS}


def finish_once_found(tracer):
    tracer.expect("ready").expect(FOUND, on="stderr")
    return tracer.finish()


def check(traced, reason, count=1):
    assert traced.report["lost"] == {"process_left_out": count}
    assert traced.stderr.count("is left out") == 1
    assert reason in traced.stderr
    assert "free core" not in traced.text
    assert "no CUDA calls were seen" not in traced.stderr


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        ("env -u CUDA_INJECTION64_PATH", "its environment lacks CUDA_INJECTION64_PATH"),
        ("env CUDA_INJECTION64_PATH=/no/tool.so", "does not name the agent"),
        (f"env CUDA_INJECTION64_PATH=/no/{AGENT.name}", "the reason is not known"),
        ("env -u GPUTRACE_BEACON", "its environment lacks GPUTRACE_BEACON"),
        ("unshare -n", "another network namespace"),
    ],
    ids=["no variable", "another tool", "no such file", "no beacon", "network"],
)
def test_a_descendant_whose_agent_does_not_greet_is_found(tmp_path, start, before, reason):
    script = f"{SHORT}; ({before} {HELD}; true); true"
    command = [GPUTRACE, "-v", "--no-bpf", *output_options(tmp_path), "--", SIM_RUN, "sh", "-c"]
    traced = Trace(tmp_path, *finish_once_found(start([*command, script], env=ENV)))
    check(traced, reason)
    assert "1 process lost" in traced.text


def test_a_traced_process_that_execs_without_the_agent_is_found(tmp_path, start):
    again = f"os.execv(sys.executable, [sys.executable, '-c', {USE_GPU + '; cuda.pause()'!r}])"
    code = f"{USE_GPU}; import os, sys; del os.environ['CUDA_INJECTION64_PATH']; {again}"
    command = [GPUTRACE, "-v", "--no-bpf", *output_options(tmp_path), "--", SIM_RUN]
    tracer = start([*command, sys.executable, "-c", code], env=ENV)
    check(Trace(tmp_path, *finish_once_found(tracer)), "lacks CUDA_INJECTION64_PATH")


def test_a_process_that_begins_under_p_is_found(tmp_path, start):
    code = f"{USE_GPU}; cuda.pause('first'); import os; os.system({HELD!r})"
    job = start([SIM_RUN, sys.executable, "-c", code], env=ENV | {"CUDA_INJECTION64_PATH": AGENT})
    job.expect("first")
    tracer = start([GPUTRACE, "-v", "--no-bpf", *output_options(tmp_path), "-p", job.pid])
    tracer.expect("Tracing", on="stderr")
    job.proceed()
    job.expect("ready")
    tracer.expect(FOUND, on="stderr")
    job.finish()
    traced = Trace(tmp_path, *tracer.finish())
    assert traced.report["lost"] == {"process_left_out": 1}


def test_a_limit_on_files_is_named_once_however_short_the_processes(tmp_path):
    job = [SIM_RUN, "sh", "-ec", f"{SHORT}; ulimit -f 1000; {SHORT}; {SHORT}"]
    check(trace(tmp_path, job, "--no-bpf", env=ENV), "Raise its `ulimit -f`", count=2)


def test_the_probes_name_that_limit_too(tmp_path, start):
    job = [SIM_RUN, "sh", "-c", f"ulimit -f 1000; exec {HELD}"]
    env = ENV | {"LD_LIBRARY_PATH": BUILD / "sim"}
    tracer = start([GPUTRACE, *output_options(tmp_path), "--", *job], env=env)
    let_run(tracer.expect("ready").pid, 40)
    assert "Raise its `ulimit -f`" in Trace(tmp_path, *tracer.finish()).process["caveat"]


def test_a_process_that_may_not_be_dumped_is_said_to_be_closed(start, home):
    job = [PYTHON, "-c", f"import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); {USE_GPU}"]
    command = [home / GPUTRACE.name, *output_options(home), "--", *job]
    tracer = start(command, env=job_environment(home, agent=False), cwd=home, **NOBODY)
    traced = Trace(home, *tracer.finish())
    check(traced, "PR_SET_DUMPABLE")
    assert "run it with sudo" in traced.stderr


def test_root_is_told_which_capability_another_users_process_needs(start, home):
    job = ["setpriv", f"--reuid={NOBODY['user']}", PYTHON, "-c", USE_GPU]
    command = ["setpriv", "--bounding-set=-sys_ptrace", home / GPUTRACE.name, "--no-bpf"]
    os.chown(home, 0, 0)
    env = job_environment(home, agent=False)
    tracer = start([*command, *output_options(home), "--", *job], env=env, cwd=home)
    traced = Trace(home, *tracer.finish())
    check(traced, "it runs as another user")
    assert "CAP_SYS_PTRACE" in traced.stderr


def test_a_tracer_with_too_few_descriptors_says_so(tmp_path, start):
    job = [SIM_RUN, "sh", "-c", f"echo ready; read _; {SHORT}"]
    command = [GPUTRACE, "--no-bpf", *output_options(tmp_path), "--", *job]
    tracer = start(command, env=ENV).expect("ready")
    limit = resource.prlimit(tracer.pid, resource.RLIMIT_NOFILE)
    few = len(os.listdir(f"/proc/{tracer.pid}/fd")) + 6
    resource.prlimit(tracer.pid, resource.RLIMIT_NOFILE, (few, limit[1]))
    tracer.proceed()
    check(Trace(tmp_path, *tracer.finish()), "the tracer has run out of descriptors")


def test_a_tracer_that_runs_out_of_descriptors_keeps_the_process_that_it_has(tmp_path, start):
    job = [SIM_RUN, sys.executable, "-c", f"{USE_GPU}; cuda.pause(); cuda.sync()"]
    tracer = start([GPUTRACE, "--no-bpf", *output_options(tmp_path), "--", *job], env=ENV)
    limit = resource.prlimit(tracer.expect("ready").pid, resource.RLIMIT_NOFILE)
    resource.prlimit(tracer.pid, resource.RLIMIT_NOFILE, (3, limit[1]))
    let_run(tracer.pid, 40)
    resource.prlimit(tracer.pid, resource.RLIMIT_NOFILE, limit)
    assert Trace(tmp_path, *tracer.finish()).process["calls"]["cuStreamSynchronize"] == 2
