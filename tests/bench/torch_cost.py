# SPDX-License-Identifier: BSD-2-Clause
"""What real PyTorch pays on the simulated device, beside the tools that people use today.

The machine drifts, and two processes differ, each by more than is measured here. So two take turns
at a step, one of them under the tool, and then they change places.
"""

import math
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from harness.paths import BUILD, CACHE, SIM_RUN
from harness.process import has_breakpoints
from harness.run import wait_until
from rig import (
    PROGRAMS,
    SCRATCH,
    TOOLS,
    TRACER_CORE,
    WITH_AGENT,
    WITH_CUPTI_ALONE,
    Job,
    Report,
    Tracer,
    differences,
    interleave,
    ratios,
    require,
    row,
    start,
    switch_cupti,
)

ROUNDS, TURNS, STEPS = 9, 40, 1
# For a figure that is the small difference of two slowdowns.
MANY_TURNS = 160
LAUNCH_PERIOD_NS = 100_000
HOST_BOUND_KERNEL_NS, GPU_BOUND_KERNEL_NS = 10_000, LAUNCH_PERIOD_NS


def launches_of(process: Report) -> int:
    return sum(count for api, count in process["calls"].items() if "Launch" in api)


class Training(Job):
    def __init__(self, kernel_ns: int, filler: int = 0, **env: object) -> None:
        (profiler,) = (CACHE / "line-profiler").glob("lib/python3*/site-packages")
        env |= {"GPUSIM_KERNEL_NS": kernel_ns, "GPUSIM_SUBSCRIBE_MS": 0, "PYTHONPATH": profiler}
        command = [SIM_RUN, CACHE / "torch/bin/python", "-B", PROGRAMS / "torch_job.py"]
        super().__init__(command, WITH_AGENT | {"GPUSIM_SPIN": 1} | env)
        self.filler, self.mode, self.steps_done = filler, "", 0
        self.tracers: list[tuple[Tracer, int]] = []
        # A GPU host has cores to spare for it, and CUPTI's thread inherits this.
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            if (task / "comm").read_text() == "gputrace-agent\n":
                os.sched_setaffinity(int(task.name), {TRACER_CORE})

    def turn(self) -> float:
        """The first step is left out, as it fetches the caches back from the other process."""
        self.steps_done += 1 + STEPS
        return self.ask(f"{STEPS} {self.filler} {self.mode}")

    def slow_down_to(self, step_ns: int) -> None:
        bare_ns = statistics.median(self.turn() for _ in range(TURNS))
        self.filler = 100
        for _ in range(4):
            filled_ns = statistics.median(self.turn() for _ in range(TURNS))
            scale = (step_ns - bare_ns) / max(filled_ns - bare_ns, step_ns / 10)
            self.filler = max(1, int(self.filler * scale))

    def check(self, per_step: int) -> None:
        for tracer, steps in self.tracers:
            process, launches = tracer.report(), per_step * steps
            require(launches_of(process) == launches, "launches are missing")
            require(process["device_ops"] >= launches, "device records are missing")
            if tracer.has_stacks:
                lines = tracer.launches_by_line()
                own = sum(count for (file, _), count in lines.items() if file == "torch_job.py")
                require(own >= launches, "launches have no line")


Tool = Callable[[Training], AbstractContextManager[None]]


@contextmanager
def traced(job: Training, *options: str) -> Iterator[None]:
    tracer, job.steps_done = Tracer(job, *options), 0
    yield
    tracer.stop()
    job.tracers.append((tracer, job.steps_done))
    job.turn()  # CUPTI is finalized from this
    wait_until(lambda: not has_breakpoints(job.pid), "the probes to go")


def traced_without_stacks(job: Training) -> AbstractContextManager[None]:
    return traced(job, "--no-stacks")


def traced_without_idle_causes(job: Training) -> AbstractContextManager[None]:
    return traced(job, "--no-idle-causes")


def traced_with_launch_probes(job: Training) -> AbstractContextManager[None]:
    return traced(job, "--probe-launches")


def traced_without_root(job: Training) -> AbstractContextManager[None]:
    return traced(job, "--no-bpf")


@contextmanager
def under_cupti_alone(job: Training) -> Iterator[None]:
    switch_cupti(job, "on")
    yield
    switch_cupti(job, "off")


@contextmanager
def at_the_floor(job: Training) -> Iterator[None]:
    floor = start([TOOLS / "floor", BUILD / "sim/libcuda.so.1", job.pid], TRACER_CORE)
    floor.expect("ready")
    yield
    floor.finish()


@contextmanager
def under_py_spy(job: Training) -> Iterator[None]:
    command = [CACHE / "py-spy/bin/py-spy", "record", "-p", job.pid, "-o", SCRATCH / "spy.svg"]
    spy = start(command, TRACER_CORE).expect("Sampling")
    time.sleep(0.1)
    yield
    os.kill(spy.pid, signal.SIGINT)
    spy.finish()


@contextmanager
def under_line_profiler(job: Training) -> Iterator[None]:
    job.mode = "lines"
    yield
    job.mode = ""


def ratio_in_turns(job: Training, other: Training, turns: int = TURNS) -> float:
    ns = interleave({"job": job.turn, "other": other.turn}, turns)
    return statistics.median(ratios(ns["job"], ns["other"]))


def percent_slower(tool: Tool, first: Training, second: Training, turns: int = TURNS) -> float:
    product = 1.0
    for job, other in ((first, second), (second, first)):
        with tool(job):
            product *= ratio_in_turns(job, other, turns)
    return 100 * (math.sqrt(product) - 1)


def compare(what: str, job: Training, per_step: int, targets: tuple[float, float]) -> None:
    kernel_ns = job.env["GPUSIM_KERNEL_NS"]
    twin = Training(kernel_ns, job.filler)
    blocking = Training(kernel_ns, job.filler, CUDA_LAUNCH_BLOCKING=1)
    measures = {
        "rate": lambda: per_step * 1e9 / statistics.median(job.turn() for _ in range(TURNS // 4)),
        "In the default mode": lambda: percent_slower(traced, job, twin),
        "With `--no-stacks`": lambda: percent_slower(traced_without_stacks, job, twin),
        "With `--probe-launches`": lambda: percent_slower(traced_with_launch_probes, job, twin),
        "Under py-spy": lambda: percent_slower(under_py_spy, job, twin),
        "Under line_profiler": lambda: percent_slower(under_line_profiler, job, twin),
        "With `CUDA_LAUNCH_BLOCKING=1`": lambda: 100 * (ratio_in_turns(blocking, job) - 1),
    }
    rounds = interleave(measures, ROUNDS)
    row(f"PyTorch held up by {what}, simulated", rounds.pop("rate"), " launches a second", digits=0)
    for number, (name, slower) in enumerate(rounds.items()):
        target = targets[number] if number < len(targets) else None
        row(name, slower, "% slower", at_most=target, digits=1)
    beyond = differences(rounds["In the default mode"], rounds["Under py-spy"])
    row("The default mode, beyond py-spy", beyond, "% slower", at_most=0, digits=1)
    job.check(per_step)
    twin.check(per_step)


def compare_without_cupti(filler: int) -> None:
    pair = [Training(HOST_BOUND_KERNEL_NS, filler, GPUSIM_CUPTI_TAKEN=1) for _ in range(2)]
    tools: dict[str, Tool] = {
        "The probes alone, with no CUPTI": traced,
        "The same with `--no-stacks`": traced_without_stacks,
        "The floor: an empty program on each launch": at_the_floor,
    }
    measures = {name: partial(percent_slower, tool, *pair) for name, tool in tools.items()}
    for name, slower in interleave(measures, ROUNDS).items():
        row(name, slower, "% slower", digits=1)


def estimated_percent(job: Training) -> list[float]:
    step_ns = statistics.median(job.turn() for _ in range(TURNS))
    costs_ns = [tracer.report()["probe_cost_ns"] / steps for tracer, steps in job.tracers]
    return [100 * ns / step_ns for ns in costs_ns]


def compare_with_cupti_alone(filler: int, per_step: int) -> None:
    tools = {"The default mode": traced, "The agent alone": traced_without_root}
    pairs = {name: [Training(HOST_BOUND_KERNEL_NS, filler) for _ in range(2)] for name in tools}
    bare = [Training(HOST_BOUND_KERNEL_NS, filler, **WITH_CUPTI_ALONE) for _ in range(2)]
    measures = {"CUPTI": partial(percent_slower, under_cupti_alone, *bare, MANY_TURNS)}
    for name, tool in tools.items():
        measures[name] = partial(percent_slower, tool, *pairs[name], MANY_TURNS)
    slower = interleave(measures, ROUNDS)
    baseline = slower.pop("CUPTI")
    row("CUPTI alone, simulated", baseline, "% slower", digits=1)
    for name, rounds in slower.items():
        beyond = differences(rounds, baseline)
        row(f"{name}, beyond that", beyond, "% slower", 2, digits=1)
        estimates, measured = estimated_percent(pairs[name][0]), statistics.median(beyond)
        row("The report's own estimate of that", estimates, "% slower", digits=1)
        errors = [100 * abs(estimate / measured - 1) for estimate in estimates]
        row("Its error", errors, "%", at_most=25, digits=0)
        for job in pairs[name]:
            job.check(per_step)


def bytes_a_minute(tool: Tool, job: Training, seconds: int = 6) -> float:
    with tool(job):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            job.turn()
    return job.tracers[-1][0].recording.stat().st_size * 60 / seconds


def compare_idle_causes(filler: int) -> None:
    pair = [Training(HOST_BOUND_KERNEL_NS, filler) for _ in range(2)]
    tools: dict[str, Tool] = {"on": traced, "off": traced_without_idle_causes}
    measures = {name: partial(percent_slower, t, *pair, MANY_TURNS) for name, t in tools.items()}
    slower = interleave(measures, ROUNDS)
    added = differences(slower["on"], slower["off"])
    row("What finding the causes of idle time adds to the default", added, "% slower", 1, digits=1)
    sizes = interleave({k: partial(bytes_a_minute, t, pair[0]) for k, t in tools.items()}, 3)
    added = [size / 1e6 for size in differences(sizes["on"], sizes["off"])]
    row("What it adds to the recording", added, " MB a minute", at_most=1)


def run() -> None:
    job = Training(HOST_BOUND_KERNEL_NS)
    with traced(job):
        job.turn()
    per_step = launches_of(job.tracers[0][0].report()) // (1 + STEPS)
    job.slow_down_to(per_step * LAUNCH_PERIOD_NS)
    compare("the host", job, per_step, (4, 2))
    compare_idle_causes(job.filler)
    compare_without_cupti(job.filler)
    compare_with_cupti_alone(job.filler, per_step)
    compare("the GPU", Training(GPU_BOUND_KERNEL_NS), per_step, (0.3, 0.3))
    with_stacks = [tracer for tracer, _ in job.tracers if tracer.has_stacks]
    row("Start to `Tracing`, on PyTorch", [t.start_s for t in with_stacks], " s", at_most=0.5)
    row("Ctrl-C to exit", [t.exit_s for t in with_stacks], " s", at_most=0.5)
