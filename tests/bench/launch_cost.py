# SPDX-License-Identifier: BSD-2-Clause
"""What tracing adds to one launch: traced and untraced runs in turn, pinned to one core."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from harness.paths import BUILD, CACHE, GPUTRACE, ROOT, SIM_RUN
from harness.run import environment

ROUNDS = 9
BURSTS = "100"

C_LOOP = [BUILD / "tests/bench/launch_loop", BURSTS]
PYTHON_LOOP = [sys.executable, ROOT / "tests/bench/launch_loop.py", BURSTS]


def real(driver):
    return {"LD_LIBRARY_PATH": CACHE / f"driver-{driver}/cuda-compat", "CUDA_VISIBLE_DEVICES": ""}


CASES = [
    ("Real libcuda 575, --no-stacks", C_LOOP, real(575), ["--no-stacks"]),
    ("Real libcuda 595, --no-stacks", C_LOOP, real(595), ["--no-stacks"]),
    ("Real libcuda 595, native stacks", C_LOOP, real(595), []),
    ("Real libcuda 595, 40 Python frames", PYTHON_LOOP, real(595), []),
    ("Simulated device, agent, --no-stacks", [SIM_RUN, *C_LOOP], {}, ["--no-stacks"]),
]


def run(command, env):
    done = subprocess.run(command, env=environment(**env), capture_output=True, check=True)
    ns, launches = done.stdout.split()[:2]
    return float(ns), int(launches)


def one_round(loop, env, options, recording):
    """Returns the nanoseconds added per launch."""
    *_, core = sorted(os.sched_getaffinity(0))
    job = ["taskset", "-c", str(core), *loop]
    plain_ns, _ = run(job, env)
    traced_ns, launches = run([GPUTRACE, *options, "-o", recording, "--", *job], env)

    report = json.loads(subprocess.check_output([GPUTRACE, "report", recording, "--json"]))
    (process,) = report["processes"]
    if report["lost"] or process["calls"]["cuLaunchKernel"] != launches:
        sys.exit(f"the trace is incomplete, so its cost means nothing: {report['lost']}")
    return traced_ns - plain_ns


def main():
    results = {name: [] for name, *_ in CASES}
    with tempfile.TemporaryDirectory() as directory:
        for _ in range(ROUNDS):
            for name, *case in CASES:
                results[name].append(one_round(*case, Path(directory) / "bench.gtrace"))
    print(f"{'':38} added per launch (least to most of {ROUNDS} rounds)")
    for name, rounds in results.items():
        added = sorted(ns / 1000 for ns in rounds)
        spread = f"{statistics.median(added):.2f} us ({added[0]:.2f} to {added[-1]:.2f})"
        print(f"{name:38} {spread}")


if __name__ == "__main__":
    main()
