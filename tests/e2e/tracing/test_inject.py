# SPDX-License-Identifier: BSD-2-Clause
"""--inject: loading the agent into a process that nobody prepared, or saying why not."""

import fcntl
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest
from harness.attaching import trace_some_steps
from harness.downloads import downloaded
from harness.paths import AGENT, BUILD, GPUTRACE, PROGRAMS, SIM_RUN
from harness.process import (
    BUSY,
    agent_wake_ups,
    busy,
    busy_without_cupti,
    is_loading_agent,
    mappings,
    needs_x86,
    resume,
    state,
    stop,
)
from harness.run import (
    MS,
    TIMEOUT_S,
    absorbed_names,
    environment,
    gputrace,
    read_report,
    wait_until,
)

pytestmark = needs_x86

SIM = BUILD / "sim"
POLL, MEMFD_CREATE, REBOOT, CLONE3 = 7, 319, 169, 435
INJECTED = ("ready\nwith agent\n", "")
UNTOUCHED = ("ready\nno agent\n", "")


def unprepared(*arguments):
    return [SIM_RUN, sys.executable, PROGRAMS / "unprepared.py", *arguments]


def inject(directory, process, *options):
    return trace_some_steps(directory, [process.pid], "--inject", *options)


def is_polling(pid):
    return Path(f"/proc/{pid}/syscall").read_text().startswith(f"{POLL} ")


def inject_and_leave(process):
    """Returns the tracer's stderr."""
    return gputrace("-p", process.pid, "--inject", "-d", "1ms").stderr


def descriptors(pid):
    return sorted(os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir())


def test_an_unprepared_process_gives_device_times_and_keeps_one_agent(tmp_path, start):
    job = start(unprepared("plain")).expect("ready")
    before = descriptors(job.pid)
    for _ in range(2):
        traced = inject(tmp_path, job)
        assert "with device times" in traced.stderr
        assert traced.report["lost"] == {}
        steady = [wait for wait in traced.waits[1:-1] if wait["absorbed"]]
        assert steady
        assert all(absorbed_names(wait) == ["spin_step"] for wait in steady)
    assert descriptors(job.pid) == sorted([*before, "/memfd:gputrace-agent (deleted)"])
    assert len(re.findall(r"r-xp.*gputrace-code", mappings(job.pid))) == 1
    assert job.finish() == ("ready\n", "")


@pytest.mark.parametrize("options", [[], ["--no-inject"]])
def test_without_the_flag_or_a_terminal_nothing_is_loaded(tmp_path, start, options):
    job = start(busy("sync")).expect("ready")
    assert "Add --inject" in trace_some_steps(tmp_path, [job.pid], *options).text
    assert job.finish() == UNTOUCHED


@pytest.mark.parametrize(("answer", "outcome"), [(b"y\n", INJECTED), (b"\n", UNTOUCHED)])
def test_a_terminal_is_asked_first(start, answer, outcome):
    job = start(busy("sync")).expect("ready")
    ours, theirs = pty.openpty()
    tracer = subprocess.Popen(
        [GPUTRACE, "-p", str(job.pid), "-d", "100ms"],
        env=environment(),
        stdin=theirs,
        stdout=subprocess.DEVNULL,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    question = b""
    while b"[y/N]" not in question:
        assert select.select([ours], [], [], TIMEOUT_S)[0], question
        question += os.read(ours, 4096)
    assert b"stay until the process exits" in question
    assert b"torch.profiler" in question
    assert agent_wake_ups(job.pid) is None
    os.write(ours, answer)
    assert tracer.wait(TIMEOUT_S) == 0
    os.close(ours)
    os.close(theirs)
    assert job.finish() == outcome


@pytest.mark.parametrize("activity", ["registers", "malloc", "dlopen", "sleep", "poll", "epoll"])
def test_the_only_thread_is_borrowed_and_notices_nothing(start, activity):
    job = start(busy(activity)).expect("ready")
    assert "with device times" in inject_and_leave(job)
    assert job.finish() == INJECTED


def borrow_slowly(start):
    """Returns a job and its tracer, once the job's only thread is in the stub."""
    job = start(busy("answer")).expect("ready")
    wait_until(lambda: state(job.pid) == "S", "its poll")
    # Each wait for the thread is drawn out, so that the signal is sure to come in time.
    slowly = ["strace", "-fo", "/dev/null", "-e", "inject=waitid:delay_enter=30ms"]
    tracer = start([*slowly, GPUTRACE, "-p", job.pid, "--inject", "-d", "1ms"])
    status = Path(f"/proc/{job.pid}/status")
    wait_until(lambda: "SigBlk:\tfffffffe" in status.read_text(), "the borrow")
    return job, tracer


def test_a_signal_during_the_borrow_still_interrupts_the_call(start):
    job, tracer = borrow_slowly(start)
    os.kill(job.pid, signal.SIGRTMIN)
    job.expect(".")
    tracer.finish()
    assert job.finish() == ("ready\n.with agent\n", "")


def test_a_process_stopped_during_the_borrow_stops_and_goes_on(start):
    job, tracer = borrow_slowly(start)
    stop(job)
    os.kill(job.pid, signal.SIGCONT)
    tracer.finish()
    os.kill(job.pid, signal.SIGRTMIN)
    job.expect(".").finish()


def test_a_process_killed_during_the_borrow_goes_to_its_parent(start):
    job, tracer = borrow_slowly(start)
    os.kill(job.pid, signal.SIGKILL)
    job.finish(status=-signal.SIGKILL)
    assert "nor its descendants" in tracer.finish(status=1)[1]


def let_compute(pid):
    def run_ns():
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])

    enough_ns = run_ns() + 10 * MS
    wait_until(lambda: run_ns() > enough_ns, f"process {pid} to compute")


def test_a_thread_that_may_hold_a_lock_is_never_borrowed(start):
    jobs = [start(busy(name)).expect("ready") for name in ("loader-lock", "handler")]
    for job in jobs:
        let_compute(job.pid)  # it says that it is ready just before it takes the lock
    pids = ",".join(str(job.pid) for job in jobs)
    assert "without device times" in gputrace("-p", pids, "--inject", "-d", "1ms").stderr
    doctors = [start([GPUTRACE, "doctor", "-p", job.pid]) for job in jobs]
    for job, doctor in zip(jobs, doctors, strict=True):
        assert "came to a point where that is safe" in doctor.finish(status=1)[0]
        assert job.finish() == UNTOUCHED


def test_a_debugged_process_is_traced_by_probes_alone(tmp_path, start):
    job = start(busy("sync")).expect("ready")
    start(["strace", "-e", "trace=none", "-p", job.pid]).expect("attached", on="stderr")
    traced = inject(tmp_path, job)
    assert "could not be loaded: a debugger or strace is attached" in traced.text
    assert traced.process["calls"]["cuLaunchKernel"] > 0
    assert job.finish() == UNTOUCHED


@pytest.mark.parametrize(
    ("soft_limit", "outcome"), [(4096, UNTOUCHED), (1 << 30, INJECTED), ("unlimited", INJECTED)]
)
def test_a_low_file_size_limit_keeps_the_agent_out(tmp_path, start, soft_limit, outcome):
    job = start(["prlimit", f"--fsize={soft_limit}:", *busy("sync")]).expect("ready")
    traced = inject(tmp_path, job)
    assert job.finish() == outcome
    assert ("Raise its `ulimit -f`" in traced.text) == (outcome == UNTOUCHED)


def test_a_stopped_process_stays_stopped(tmp_path, start, attach):
    job = start(busy("sync")).expect("ready")
    stop(job)
    tracer = attach(job, "--inject")
    assert state(job.pid) == "T"
    resume(job)
    assert job.finish() == UNTOUCHED
    assert "could not be loaded: it is stopped" in " ".join(tracer.finish()[0].split())


@pytest.mark.parametrize(
    ("action", "number", "outcome"),
    [
        ("kill", MEMFD_CREATE, UNTOUCHED),
        ("kill", CLONE3, UNTOUCHED),
        ("errno", MEMFD_CREATE, UNTOUCHED),
        ("errno", CLONE3, INJECTED),  # as under Docker
        ("kill", REBOOT, INJECTED),
    ],
)
def test_a_seccomp_filter_is_read_before_it_is_risked(tmp_path, start, action, number, outcome):
    confine = [sys.executable, PROGRAMS / "confine.py", action, number]
    job = start([*confine, *busy("sync")]).expect("ready")
    traced = inject(tmp_path, job)
    assert job.finish() == outcome
    if "filter that we cannot read" in traced.text:
        pytest.skip("this machine lacks PTRACE_SECCOMP_GET_FILTER")
    assert ("its seccomp filter forbids" in traced.text) == (outcome == UNTOUCHED)


def old_glibc_flags():
    old_root = downloaded("glibc-2.28") / "x86_64-conda-linux-gnu/sysroot"
    libraries = [f"{old_root}/lib64", f"{old_root}/usr/lib64"]
    return [
        f"--sysroot={old_root}",
        *(f"-{flag}{path}" for path in libraries for flag in "BL"),
        f"-Wl,-rpath,{libraries[0]},--disable-new-dtags,--no-as-needed",
        f"-Wl,--dynamic-linker,{libraries[0]}/ld-linux-x86-64.so.2",
        "-ldl",
        "-lpthread",
    ]


@pytest.mark.parametrize(
    ("compiler", "flags", "reason"),
    [
        ("musl-gcc", [], "its C library is not glibc"),
        ("gcc", ["-static"], "it is a statically linked program"),
        ("gcc", ["-fsanitize=address"], "it runs under a sanitizer"),
        # Only an agent that runs can say this.
        ("gcc", old_glibc_flags, "the process cannot find libcupti"),
    ],
    ids=["musl", "static", "sanitizer", "glibc 2.28"],
)
def test_other_c_libraries(tmp_path, start, compiler, flags, reason):
    driver, program, sources = tmp_path / "libcuda.so.1", tmp_path / "main", PROGRAMS / "foreign"
    shared = ["-shared", "-nostdlib", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(["gcc", *shared, "-o", driver, sources / "driver.c"], check=True)
    flags = flags() if callable(flags) else flags
    subprocess.run([compiler, "-o", program, sources / "main.c", *flags], check=True)
    job = start([program, driver], env={"CUDA_HOME": tmp_path}).expect("ready")
    assert ("libc-2.28.so" in mappings(job.pid)) == ("libcupti" in reason)
    traced = trace_some_steps(tmp_path, [job.pid], "--inject", env={"CUDA_HOME": tmp_path})
    assert reason in traced.text
    assert job.finish() == ("ready\n", "")


def test_the_agent_asks_for_nothing_newer_than_glibc_2_28():
    symbols = subprocess.check_output(["objdump", "-T", AGENT], text=True)
    needed = re.findall(r"GLIBC_2\.(\d+)\S*\s+(\S+)", symbols)
    assert needed
    assert [name for minor, name in needed if int(minor) > 28] == []


def test_a_confined_process_with_no_cupti_takes_ours(tmp_path, start):
    """It is not root, and has its own pids and a read-only root that holds only what it needs."""
    root = tmp_path / "root"
    (root / "proc").mkdir(parents=True)
    for binary in (AGENT, SIM / "libcuda.so.1", SIM / "libcupti.so.12"):
        for path in re.findall(r"\s(/\S+)", subprocess.check_output(["ldd", binary], text=True)):
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / path[1:])
    shutil.copy(BUSY, root)
    shutil.copy(SIM / "libcuda.so.1", root / "lib")
    script = (
        'mount -o bind,ro "$0" "$0" && mount -t proc proc "$0/proc" && '
        'exec chroot --userspec=65534:65534 "$0" /busy sync'
    )
    job = start(["unshare", "-mpf", "sh", "-c", script, root]).expect("ready")
    pid = int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text())
    traced = trace_some_steps(tmp_path, [pid], "--inject", "--cupti", SIM / "libcupti.so.12")
    assert "spin_busy" in traced.text
    assert traced.report["lost"] == {}
    assert job.finish() == INJECTED


def test_our_toolkit_is_the_last_resort(tmp_path, start):
    (tmp_path / "toolkit/extras/CUPTI/lib64").mkdir(parents=True)
    shutil.copy(SIM / "libcupti.so.12", tmp_path / "toolkit/extras/CUPTI/lib64")
    job = start(busy_without_cupti(tmp_path, "sync")).expect("ready")
    env = {"CUDA_HOME": tmp_path / "toolkit"}
    assert "spin_busy" in trace_some_steps(tmp_path, [job.pid], "--inject", env=env).text
    assert job.finish() == INJECTED


def test_nvidias_cupti_loads_from_a_memfd(tmp_path, start):
    """It then refuses to start, having no GPU, and that is reported."""
    job = start(busy_without_cupti(tmp_path, "sync")).expect("ready")
    traced = inject(tmp_path, job, "--cupti", downloaded("cuda-libraries") / "lib/libcupti.so.12")
    assert "CUPTI cannot start (error" in traced.text
    assert job.finish() == INJECTED


@pytest.mark.parametrize(
    ("loaded", "folder"),
    [
        ("cuda/lib64/libcudart.so.12", "cuda/lib64"),
        (
            "lib/python3.12/site-packages/x/x.so",
            "lib/python3.12/site-packages/nvidia/cuda_cupti/lib",
        ),
        ("lib/python3.12/lib-dynload/x.so", "lib"),
        ("elsewhere/x.so", "extras/CUPTI/lib64"),
    ],
    ids=["beside libcudart", "pip", "conda", "toolkit"],
)
def test_the_process_finds_a_cupti_of_its_own(tmp_path, start, loaded, folder):
    for directory in ((tmp_path / loaded).parent, tmp_path / folder):
        directory.mkdir(parents=True, exist_ok=True)
    shutil.copy(SIM / "libcudart.so.12", tmp_path / loaded)
    shutil.copy(SIM / "libcupti.so.12", tmp_path / folder)
    if "libcudart" in loaded:
        shutil.copy(SIM / "libcupti.so.13", tmp_path / folder)  # newer, and so not the one
    job = start(busy_without_cupti(tmp_path, "sync", tmp_path / loaded)).expect("ready")
    foretold = re.search(r"CUPTI +(\S+)", gputrace("doctor", "-p", job.pid).stdout)[1]
    assert Path(foretold).resolve() == tmp_path / folder / "libcupti.so.12"
    assert inject(tmp_path, job).process["device_times"]
    assert f"{tmp_path / folder}/libcupti.so.12" in mappings(job.pid)
    assert job.finish() == INJECTED


def test_bad_flags_are_refused():
    done = gputrace("-p", os.getpid(), "--cupti", __file__, status=1)
    assert "it is not a library; give --cupti the path" in done.stderr
    assert "not both" in gputrace("-p", os.getpid(), "--inject", "--no-inject", status=2).stderr


def test_cupti_is_not_started_before_the_program_initialises_cuda(tmp_path, start, attach):
    job = start(unprepared("initialises_late")).expect("ready")
    tracer = attach(job, "--inject", "-o", tmp_path / "trace.json")
    assert agent_wake_ups(job.pid) is None
    job.proceed()
    wait_until(lambda: (agent_wake_ups(job.pid) or 0) > 8, "the agent to flush")
    job.finish()
    tracer.finish()
    assert read_report(tmp_path / "trace.json")["processes"][0]["device_ops"] > 0


def test_a_forked_worker_that_makes_no_calls_is_left_alone(tmp_path, start):
    job = start(unprepared("with_idle_worker")).expect("ready")
    assert inject(tmp_path, job).process["device_times"]
    assert "memfd:gputrace" not in mappings(int(job.seen["stdout"].split()[0]))
    job.finish()


def test_the_agents_thread_does_not_keep_a_process_alive(tmp_path, start):
    job = start(unprepared("ends_by_pthread_exit"), env={"GPUSIM_DRIVER_THREAD": 0}).expect("ready")
    assert inject(tmp_path, job).process["device_times"]
    assert job.finish() == ("ready\n", "")


def test_a_child_is_not_forked_while_cupti_starts(tmp_path, start):
    """It would inherit a lock that nobody releases."""
    slow = {"CUDA_INJECTION64_PATH": AGENT, "GPUSIM_SUBSCRIBE_MS": 200}
    job = start(busy("sync", "fork"), env=slow).expect("ready")
    assert inject(tmp_path, job, "--no-stacks").process["device_times"]
    assert job.finish() == INJECTED


@pytest.mark.parametrize("fork", ["sleepy-fork", "busy-fork"])
@pytest.mark.parametrize("order", [1, -1], ids=["other thread", "main thread"])
def test_nothing_is_loaded_during_a_fork_that_began_before_us(tmp_path, start, fork, order):
    """Such a fork runs none of our handlers. The job aborts if a library comes during its own."""
    job = start(busy(*["sync", fork][::order])).expect("ready")
    traced = inject(tmp_path, job, "--no-stacks")
    assert job.finish() == INJECTED
    assert traced.process["device_times"]


def test_a_process_that_stays_in_a_fork_is_left_as_it_was(start):
    job = start(busy("endless-fork", "sync")).expect("ready")
    wait_until(lambda: is_polling(job.pid), "its fork handler")
    report = gputrace("-p", job.pid, "--inject", "-d", "100ms").stdout
    assert "stays in the middle of a fork" in " ".join(report.split())
    wait_until(lambda: not is_loading_agent(job.pid), "our thread to give up")
    assert job.finish() == UNTOUCHED


def test_a_thread_in_a_fork_handler_is_never_borrowed(start):
    job = start(busy("endless-fork")).expect("ready")
    wait_until(lambda: is_polling(job.pid), "its fork handler")
    doctor = start([GPUTRACE, "doctor", "-p", job.pid])
    assert "came to a point where that is safe" in doctor.finish(status=1)[0]
    assert job.finish() == UNTOUCHED


def test_a_debugger_can_attach_afterwards(start):
    job = start(busy("poll")).expect("ready")
    inject_and_leave(job)
    command = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "--readnever"]
    command += ["-ex", "info threads", "-p", str(job.pid)]
    assert "gputrace-agent" in subprocess.check_output(command, text=True, timeout=TIMEOUT_S)
    assert job.finish() == INJECTED


def test_25_processes_of_one_library_are_attached_at_once(tmp_path, start):
    jobs = [start(busy("sync")) for _ in range(25)]
    pids = [job.expect("ready").pid for job in jobs]
    processes = trace_some_steps(tmp_path, pids, "--inject", "--no-stacks").report["processes"]
    assert {p["pid"] for p in processes if p["device_times"]} == {job.pid for job in jobs}
    assert all(job.finish() == INJECTED for job in jobs)
