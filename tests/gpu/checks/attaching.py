# SPDX-License-Identifier: BSD-2-Clause
"""Late injection into a running job, detaching, and what that leaves behind."""

import os
import time
from pathlib import Path

from attribution import is_length
from check import MS, Check, Json, Trace
from process import Process
from pytorch import check_spans

PAGE, BREAKPOINT = 4096, 0xCC
STEP_MS = 10
TRACE_S = 0.5
# The agent gives work in flight 250 ms, and then finalizes CUPTI at the job's next call.
SETTLE_S = 0.5


def driver_is_patched(pid: int) -> bool:
    """Whether libcuda's code in the process has a breakpoint that the file has not."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        span, rights, offset, *_, path = line.split()
        if "x" not in rights or "/libcuda.so" not in path:
            continue
        first, after = (int(address, 16) for address in span.split("-"))
        with open(f"/proc/{pid}/mem", "rb") as memory, open(path, "rb") as file:
            on_disk = os.pread(file.fileno(), after - first, int(offset, 16))
            in_memory = os.pread(memory.fileno(), len(on_disk), first)
        for at in range(0, len(on_disk), PAGE):
            ours, theirs = in_memory[at : at + PAGE], on_disk[at : at + PAGE]
            if ours != theirs and any(a == BREAKPOINT != b for a, b in zip(ours, theirs)):
                return True
    return False


def footprint(pid: int) -> Json:
    status = Path(f"/proc/{pid}/status").read_text()
    fields = dict(line.split(":", 1) for line in status.splitlines())
    return {
        "threads": int(fields["Threads"]),
        "resident": fields["VmRSS"].strip(),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
    }


def inject(check: Check, job: Process) -> Trace:
    began = time.monotonic()
    trace = check.attach(job, "--inject")
    check.figures.setdefault("attach_s", []).append(round(time.monotonic() - began, 2))
    return trace


def check_steps(check: Check, trace: Trace) -> None:
    process = trace.process
    rows = {row["name"]: row for row in trace.read("--by", "kernel")["by"]["rows"]}
    steps = rows.get("spin_step", {"ops": 0, "gpu_ns": 0})
    right = steps["ops"] and is_length(steps["gpu_ns"], steps["ops"] * STEP_MS * MS, steps["ops"])
    check.expect(right, f"{steps['ops']} kernels of {STEP_MS} ms are given {steps['gpu_ns']} ns")
    check.expect(process["totals"]["device_work_ns"], "no wait absorbed anything")
    # Those that were launched between CUPTI's start and the probes', or their ends.
    check.figures.setdefault("ops_without_launch", []).append(process["device_ops_without_launch"])


def check_busy_job(check: Check) -> None:
    """Twice, since the second trace has to start a CUPTI that was finalized."""
    job = check.start("job", check.host.program("scenarios.py", "steps_until_told", STEP_MS))
    job.says("ready")
    check.figures["before"], patched = footprint(job.pid), driver_is_patched(job.pid)
    for stage in ("after_one_trace", "after_two_traces"):
        trace = inject(check, job)
        check.expect(driver_is_patched(job.pid), "no probe can be seen in the job's driver")
        time.sleep(TRACE_S)
        check_steps(check, trace.stop().finish(cut=True))
        time.sleep(SETTLE_S)
        check.figures[stage] = footprint(job.pid)
    if patched:
        check.parts_not_run["breakpoints"] = "the driver differed from its file from the start"
    else:
        job.until(lambda: not driver_is_patched(job.pid), "the probes to go")
    check.expect("finished" in job.finish().stdout, "the job did not finish its work")


def check_routes_job(check: Check) -> None:
    """Its graphs were made before the injection, and are replayed after CUPTI is finalized."""
    job = check.start("job", check.host.program("routes.py", "torch", torch=True)).says("ready")
    check.figures["before"] = footprint(job.pid)
    for _ in range(2):
        trace = inject(check, job)
        job.tell()
        outcome = job.result()
        trace.stop().tracer.finish()
        job.tell()  # at once, since the agent waits only 2 s for a call to finalize from
        job.result()
        check_spans(check, trace.finish(), outcome)
    check.figures["after_two_traces"] = footprint(job.pid)
    job.finish()


def ask_profiler_first(check: Check) -> None:
    command = check.host.program("other_tool.py", "torch_profiler", torch=True)
    job = check.start("job", command).says("ready")
    trace = inject(check, job)
    time.sleep(TRACE_S)
    trace.stop().finish(cut=True)
    time.sleep(SETTLE_S)
    job.tell()
    trace = inject(check, job.says("profiling"))
    time.sleep(TRACE_S)
    trace.stop().tracer.finish()
    process = trace.read()
    launched, profiled = map(int, job.finish().stdout.split()[-2:])
    text = (
        f"started after one trace had ended, and running through another, it saw {profiled} of"
        f" {launched} kernels; that trace had {process['device_ops']} device records, and said:"
        f" {process['caveat']}"
    )
    check.answer("profiler", text)
    # Kineto drops a kernel at either edge if the clocks put it outside.
    check.expect(profiled >= launched - 2, text)
