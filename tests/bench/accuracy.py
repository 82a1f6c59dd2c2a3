# SPDX-License-Identifier: BSD-2-Clause
"""How near live traces come to the truth, on the simulated device. Every run counts."""

import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness import workloads
from harness.needless_waits import LOOPS, TRAINING, TRAINING_ENV, loop, saving_of, took_ns
from harness.paths import CACHE, SIM_RUN
from harness.paths import PROGRAMS as PROGRAMS_DIRECTORY
from harness.quota import cpu_quota
from harness.run import MS, gputrace, trace
from rig import JOB_CORE, SCRATCH, TRACER_CORE, interleave, require, row

ROUNDS = 5
# A prediction may be off by this share of the measured saving, or by this one of the run.
SAVING_SHARE, RUN_SHARE = 0.1, 0.01
# A row's title, the loop in needless_waits.py, and the letters of the waits to leave out.
PROGRAMS = [
    ("A sync, then less host work than GPU work", "gpu_is_slower", "A"),
    ("The same with more host work", "host_is_slower", "A"),
    ("A sync with no host work after it", "nothing_to_gain", "A"),
    ("A sync before a free", "free_behind_a_sync", "A"),
    ("Two syncs in a row: the first", "two_that_hide_each_other", "A"),
    ("The second", "two_that_hide_each_other", "B"),
    ("Both", "two_that_hide_each_other", "AB"),
    ("Three streams joined by events", "streams_and_events", "A"),
    ("The legacy stream and a blocking one", "legacy_stream", "A"),
    ("Two GPUs", "two_gpus", "A"),
    ("Graph launches", "graphs", "A"),
    ("A pageable copy and its sync", "copy_and_sync", "A"),
    ("A polling loop", "polling", "A"),
    ("`CUDA_LAUNCH_BLOCKING=1`", "blocking_launches", "AB"),
    ("A queue that fills", "queue_fills", "A"),
    ("Threads that take turns", "threads_that_take_turns", "A"),
    ("Threads side by side", "threads_side_by_side", "A"),
    ("Beside a logging thread", "beside_a_logger", "A"),
]
# A row's title, the loop in host_faults.py or torch_faults.py, and the kind of its first finding.
HOST_FAULTS = [
    ("`gc.collect()`: removed", "explicit_gc", "gc"),
    ("Full collections: `gc.freeze()`", "automatic_gc", "gc"),
    ("A thread holds the GIL: a process", "gil", "gil"),
    # On a fast disk, most of a write is the kernel's copying.
    ("A checkpoint: written in the background", "checkpoint", "io or host_code"),
    ("A sleep in every tenth step: removed", "pause", "io"),
    ("Host code: removed", "host_code", "host_code"),
    ("A queue's one producer: four", "slow_producer", "io"),
    ("A shared core: its own", "starved", "cpu_quota"),
    ("Pinned copies: on a stream of their own", "exposed_copy", "exposed_copy"),
]
HIDDEN_LIMITS = [
    ("A sync that hides a producer: removed", "thread"),
    ("A sync that hides three processes: removed", "processes"),
]
TORCH_FAULTS = [
    ("PyTorch, no loader workers: 2", "no_workers", "data_loader"),
    ("PyTorch, 2 loader workers: 6", "few_workers", "data_loader"),
    ("PyTorch, workers restart: persistent", "respawn", "data_loader"),
    ("PyTorch, `item()` hides the workers: removed", "just_enough_workers", "scalar_readback"),
    ("PyTorch, recompiles: a constant argument", "recompile", "recompile"),
]
JOB_FAULTS = [
    ("Four ranks, one sleeps: removed", "late", "slow_rank"),
    ("Four ranks, each sleeps in turn: removed", "wandering", "slow_rank"),
    ("Four ranks, a sync on all: removed", "sync", "sync"),
]
REMEDY_RUN_SHARE = 0.02


def new_directory() -> Path:
    return Path(tempfile.mkdtemp(dir=SCRATCH))


def compare(
    title: str,
    command: Sequence[object],
    letters: str,
    program: Path = LOOPS,
    env: dict[str, int] | None = None,
) -> None:
    def with_waits() -> tuple[int, int]:
        traced = trace(new_directory(), command, env=env)
        saving_ns = saving_of(traced.process, letters, program)
        require(saving_ns is not None, f"{title}: nothing is predicted")
        return took_ns(traced.stdout), saving_ns

    def without() -> tuple[int, int]:
        return took_ns(gputrace("--", *command, *letters, env=env).stdout), 0

    print_row(title, interleave({"with": with_waits, "without": without}, ROUNDS), RUN_SHARE)


def shown_first(process: dict[str, Any]) -> tuple[bool, int]:
    return any(f["kind"] == "slow_rank" for f in process["findings"]), process["device_ops"]


def follow_advice(
    title: str, command: Sequence[object], kind: str, env: dict[str, int] | None = None
) -> None:
    """A finding is about the steady state, so its share of that is applied to the whole loop."""

    def as_it_is() -> tuple[int, int]:
        traced = trace(new_directory(), command, env=env)
        process = max(traced.report["processes"], key=shown_first)
        first = process["findings"][:1]
        require(bool(first) and first[0]["kind"] in kind.split(" or "), f"{title}: found {first}")
        run_ns = took_ns(traced.stdout)
        return run_ns, run_ns * first[0]["saving_ns"] // process["verdict"]["duration_ns"]

    def fixed() -> tuple[int, int]:
        return took_ns(gputrace("--", *command, "fixed", env=env).stdout), 0

    print_row(title, interleave({"with": as_it_is, "without": fixed}, ROUNDS), REMEDY_RUN_SHARE)


def print_row(title: str, rounds: dict[str, list[tuple[int, int]]], run_share: float) -> None:
    table = [
        (run_ns, predicted, run_ns - without_ns, predicted - (run_ns - without_ns))
        for (run_ns, predicted), (without_ns, _) in zip(*rounds.values(), strict=True)
    ]
    runs, predictions, savings, errors = (
        [ns / MS for ns in column] for column in zip(*table, strict=True)
    )
    run, predicted, saved, error = map(statistics.median, (runs, predictions, savings, errors))
    missed = "" if abs(error) <= max(SAVING_SHARE * saved, run_share * run) else ": **missed**"
    print(
        f"| {title} | {run:.1f} | {predicted:.1f} | {saved:.1f} | {error:+.1f}{missed} "
        f"| {min(errors):+.1f} to {max(errors):+.1f} |",
        flush=True,
    )


def on_both_cores() -> None:
    """The tracer starts these jobs, and so hands its cores on to them."""
    os.sched_setaffinity(0, {TRACER_CORE, JOB_CORE})


def savings() -> None:
    """Prints the table of docs/internals/savings.md."""
    on_both_cores()
    print("\n| Program | Run | Predicted | Measured | Error | All errors |\n" + "|---" * 6 + "|")
    training = [SIM_RUN, CACHE / "torch/bin/python", TRAINING]
    compare("PyTorch training, `.item()` in each step", training, "A", TRAINING, TRAINING_ENV)
    for title, name, letters in PROGRAMS:
        compare(title, loop(name), letters)
    remedies()


def job_remedies() -> None:
    ranks = [SIM_RUN, sys.executable, PROGRAMS_DIRECTORY / "job_faults.py"]
    for title, name, kind in JOB_FAULTS:
        follow_advice(title, [*ranks, name], kind)


def remedies() -> None:
    print(
        "\n| Fault: remedy | Run | Predicted | Measured | Error | All errors |\n" + "|---" * 6 + "|"
    )
    driver = [SIM_RUN, sys.executable, PROGRAMS_DIRECTORY / "host_faults.py"]
    for title, name, kind in HOST_FAULTS:
        follow_advice(title, [*driver, name], kind)
    with cpu_quota(1 / 3) as processes:
        require(processes, "this machine lacks the cpu controller of cgroups")
        follow_advice("A CPU quota: lifted", [*driver, "throttled", processes], "cpu_quota")
    for title, name in HIDDEN_LIMITS:
        command = [SIM_RUN, sys.executable, PROGRAMS_DIRECTORY / "hidden_limits.py", name]
        follow_advice(title, command, "sync", {"STEPS": 200})
    job_remedies()
    torch = [SIM_RUN, CACHE / "torch/bin/python", PROGRAMS_DIRECTORY / "torch_faults.py"]
    for title, name, kind in TORCH_FAULTS:
        follow_advice(title, [*torch, name], kind, {"GPUSIM_KERNEL_NS": MS})


def worst_error_percent(name: str) -> float:
    """Among the kernels that absorbed 0.2 ms or more, of which a clock's error is under 5%."""
    kernels = workloads.absorbed_by_kernel(*workloads.replay(name, new_directory()))
    errors = [100 * abs(told - true) / true for true, told in kernels.values() if true >= MS / 5]
    require(errors, f"{name}: the machine is too slow for anything to wait")
    return max(errors)


def attribution() -> None:
    if not workloads.CORPUS:
        print("| Accuracy on real workloads: not run, since GPUTRACE_CORPUS is not set | | | |")
        return
    on_both_cores()
    for name in workloads.TRACES:
        errors = [worst_error_percent(name) for _ in range(ROUNDS)]
        row(f"The worst kernel's error in {name}", errors, "%", at_most=5)
