# SPDX-License-Identifier: BSD-2-Clause
"""What each process of a job costs: a short CUDA program, and a worker that never calls CUDA."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from harness.fleet import own_node
from harness.host import own_host
from harness.paths import BUILD, GPUTRACE, SIM_RUN
from harness.run import MS, Background, environment, starter
from rig import JOB_CORE, SCRATCH, TRACER_CORE, differences, interleave, require, row, started
from tracer_cost import cpu_ns

CROWD = BUILD / "tests/e2e/programs/crowd"
PROGRAMS, WORKERS, AT_ONCE, ROUNDS = 300, 512, 64, 5


def seconds_for_programs(traced: bool) -> float:
    report = Path(tempfile.mkdtemp(dir=SCRATCH)) / "report.json"
    tracer = [GPUTRACE, "-o", report, "--"] if traced else []
    command = [str(word) for word in (*tracer, SIM_RUN, CROWD, "programs", PROGRAMS, AT_ONCE)]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    if traced:
        found = json.loads(report.read_text())
        require(len(found["processes"]) == PROGRAMS and not found["lost"], "processes are missing")
    return float(done.stdout.split()[0])


def added_ms_per_program() -> Sequence[float]:
    measures = {on: lambda on=on: seconds_for_programs(on) for on in (True, False)}
    rounds = interleave(measures, ROUNDS)
    return [1000 * seconds / PROGRAMS for seconds in differences(rounds[True], rounds[False])]


def cpu_ms_per_worker(job: Background, pid: int) -> float:
    time.sleep(0.5)
    before_ns = cpu_ns(pid)
    job.proceed()
    job.expect("done")
    time.sleep(0.2)
    return (cpu_ns(pid) - before_ns) / WORKERS / 1e6


def tracer_ms_per_worker() -> float:
    command = [GPUTRACE, "--", SIM_RUN, CROWD, "idle", WORKERS, AT_ONCE, "paused"]
    started.append(tracer := Background(command).expect("ready"))
    cost = cpu_ms_per_worker(tracer, tracer.pid)
    tracer.finish()
    return cost


def daemon_ms_per_worker() -> float:
    with own_node() as node:
        daemon = node.daemon()
        job = node.run([CROWD, "idle", WORKERS, AT_ONCE, "paused"]).expect("ready")
        daemon.until_watching(1)
        return cpu_ms_per_worker(job, daemon.pid)


def run() -> None:
    os.sched_setaffinity(0, {TRACER_CORE, JOB_CORE})
    what = f"{PROGRAMS} short C programs, {AT_ONCE} at once, simulated: added for each"
    row(what, added_ms_per_program(), " ms", at_most=10, digits=1)
    bystander = Background([SIM_RUN, CROWD, "idle", 0, 1, "paused"]).expect("ready")
    started.append(bystander)
    beside = "The same while an untraced process maps that libcuda"
    row(beside, added_ms_per_program(), " ms", at_most=10, digits=1)
    bystander.finish()
    for who, measure in (("tracer", tracer_ms_per_worker), ("daemon", daemon_ms_per_worker)):
        what = f"The {who}'s CPU time for each forked worker that never calls CUDA"
        row(what, [measure() for _ in range(ROUNDS)], " ms", at_most=1)


def ms_until_first_call_is_seen() -> float:
    with starter() as start, own_host(start) as host:
        tracer = host.trace("-a")
        job = host.container(host.image(), "ticks").expect("ready")
        tracer.expect("functions in a new libcuda", on="stderr")
        time.sleep(0.2)
        job.proceed()
        began_ns = int(job.finish()[0].split()[0])
        return (host.finish(tracer).waits[0]["start_ns"] - began_ns) / MS


def containers() -> None:
    os.sched_setaffinity(0, {TRACER_CORE, JOB_CORE})
    what = "From the first call of a container with a new libcuda until its calls are seen"
    row(what, [ms_until_first_call_is_seen() for _ in range(ROUNDS)], " ms", at_most=100, digits=0)
