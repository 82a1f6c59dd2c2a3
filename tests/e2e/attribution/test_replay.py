# SPDX-License-Identifier: BSD-2-Clause
"""Real GPUs' workloads, replayed on the simulated device under the probes, the agent and the join.

Run with -s to see each trace's error.
"""

import os
from collections import Counter
from pathlib import Path

import pytest
from harness.paths import BUILD, SIM_RUN
from harness.replay import plan
from harness.report_rules import unexplained_in
from harness.run import MS, Trace, gputrace, output_options
from harness.truth import read_truth

pytestmark = pytest.mark.skipif(
    not os.environ.get("GPUTRACE_CORPUS"),
    reason="set GPUTRACE_CORPUS to a directory of real traces",
)

TRACES = [
    "2020-bare-array-resnet50",  # pageable uploads behind kernels
    "h100-owlv2-pystacks",  # pageable downloads, and many stream syncs
    "h100-qwen-pystacks",  # the highest launch rate
    "rtx5080-graph-replay",  # graphs
    "v100-graphs-nccl",  # four streams joined by events, and graphs of 500 nodes
]
ATTEMPTS = 10
TOLERANCE = 0.05
# The simulated device starts an operation this long after the last one that it depends on.
DEPENDENCY_NS = 1500


def replay(name, directory):
    directory.mkdir()
    done = gputrace(
        *output_options(directory),
        "--",
        SIM_RUN,
        BUILD / "tests/e2e/programs/replay",
        input=plan(Path(os.environ["GPUTRACE_CORPUS"]) / f"{name}.json.gz"),
        # Which launches met a full queue is inferred from their length, so is left out here.
        env={"GPUSIM_TRUTH": directory, "GPUSIM_QUEUE_DEPTH": 100_000},
    )
    traced = Trace(directory, done.stdout, done.stderr)
    return traced, read_truth(directory, traced.process["pid"])


def overlap(op, start, end):
    return max(0, min(op["end_ns"], end) - max(op["start_ns"], start))


def critical_path(ops):
    path = []
    for op in sorted(ops, key=lambda op: op["end_ns"], reverse=True):
        if not path or op["end_ns"] <= path[-1]["start_ns"] - DEPENDENCY_NS:
            path.append(op)
    return path


def truly_absorbed(truth):
    """By kernel name. A gap in the critical path goes to any awaited operation in it."""
    absorbed = Counter()
    for wait in truth.waits:
        ops = [truth.ops[number] for number in wait["awaited"]]
        start, end = wait["start_ns"], wait["end_ns"]
        path = critical_path(ops)
        for op in path:
            absorbed[op["name"]] += overlap(op, start, end)
        on_path = {op["id"] for op in path}
        others = sorted(
            (op for op in ops if op["id"] not in on_path), key=lambda op: op["start_ns"]
        )
        for later, earlier in zip(path, [*path[1:], {"end_ns": start}], strict=False):
            at, until = max(start, earlier["end_ns"]), min(end, later["start_ns"])
            for op in others:
                if share := overlap(op, at, until):
                    absorbed[op["name"]] += share
                    at = min(op["end_ns"], until)
    return +absorbed


def unseen_by_device(truth, waits):
    """What ran while a call was not held by the device, as when its thread had lost its core."""
    true_waits, margins = {wait["correlation_id"]: wait for wait in truth.waits}, []
    for wait in waits:
        start, end = wait["start_ns"], wait["start_ns"] + wait["duration_ns"]
        held = true_waits.get(wait["correlation_id"], {"start_ns": end, "end_ns": end})
        margins += [(start, held["start_ns"]), (held["end_ns"], end)]
    unseen = Counter()
    ops = [(op["start_ns"], op["end_ns"], op) for op in truth.ops.values()]
    for start, end in margins:
        for op_start, op_end, op in ops:
            if op_start < end and start < op_end:
                unseen[op["name"]] += overlap(op, start, end)
    return unseen


@pytest.mark.parametrize("name", TRACES)
def test_each_kernel_absorbs_what_the_device_says(tmp_path, name):
    for attempt in range(ATTEMPTS):
        traced, truth = replay(name, tmp_path / str(attempt))
        expected = truly_absorbed(truth)
        total = sum(ns for kernel, ns in expected.items() if kernel)
        # A busy machine can fall so far behind the device that nothing waits.
        if total > MS:
            break
    assert total > MS
    assert traced.report["lost"] == {}
    assert traced.process["device_ops"] == len(truth.ops)
    assert traced.process["device_ops_without_launch"] == 0
    assert unexplained_in(*traced.waits) == 0

    # To the device a poll holds nobody up, and here its queue is never full.
    waits = [wait for wait in traced.waits if wait["cause"] not in ("polling", "queue_full")]
    reported = Counter()
    for wait in waits:
        for op in wait["absorbed"]:
            reported[op["name"]] += op["ns"]
    unseen = unseen_by_device(truth, waits)
    kernels = [kernel for kernel in expected | reported if (kernel or "").startswith("spin")]
    errors = {k: abs(reported[k] - expected[k]) / max(expected[k], 1) for k in kernels}
    worst = max(errors, key=errors.get)
    print(
        f"\n{name}: {len(truth.ops)} operations, {len(truth.waits)} waits, {total / MS:.1f} ms "
        f"absorbed by {len(kernels)} kernels; the worst is off by {errors[worst]:.2%} "
        f"of {expected[worst] / MS:.3f} ms"
    )
    for kernel in kernels:
        error = reported[kernel] - expected[kernel]
        # For a kernel that absorbed microseconds in all, one edge of one wait is more than that.
        allowed = max(TOLERANCE * expected[kernel], 10_000)
        assert -allowed <= error <= allowed + unseen[kernel], kernel
