# SPDX-License-Identifier: BSD-2-Clause
"""A PyTorch trace that is cut short is judged as the whole is over that span, or not at all."""

import gzip
import json
import os
from pathlib import Path

import pytest
from harness.profiles import US, Kineto
from harness.run import gputrace, report_of
from harness.samples import saved

STEPS, STEP_US, KERNELS = 12, 2000, 10
AUTOGRAD = 101


def training(marks=True):
    """The GPU computes nearly all the time: half for the main thread, and half for autograd's."""
    trace = Kineto()
    for step in range(STEPS):
        at = 1000 + step * STEP_US
        if marks:
            trace.span("user_annotation", f"ProfilerStep#{step}", at, STEP_US)
        for i in range(2 * KERNELS):
            tid, start = AUTOGRAD if i >= KERNELS else 100, at + 2 + 98 * i
            trace.span("cpu_op", "aten::mm", start - 1, 8, tid)
            launch = trace.call("cudaLaunchKernel", start, tid=tid)
            trace.op(f"k{i}", launch, start + 8, 96)
            trace.events[-2:] = reversed(trace.events[-2:])
        trace.call("cudaStreamSynchronize", at + 1900, 72)
    return trace


def in_order(trace, key):
    """Operators first, as the profiler writes them, and then the CUDA events by this key."""
    calls = {e["args"]["correlation"]: e for e in trace.events if e["cat"] == "cuda_runtime"}
    trace.events.sort(
        key=lambda e: (1, key(e, calls[e["args"]["correlation"]])) if e["args"] else (0, 0)
    )
    return trace.text().encode()


ORDERS = {
    "by time": lambda event, call: 0,
    "buffers out of order": lambda event, call: (2, 0, 3, 1, 4)[call["ts"] // (3 * STEP_US)],
    "a buffer for each thread": lambda event, call: call["tid"],
    "calls, then kernels": lambda event, call: event["cat"] == "kernel",
    "kernels, then calls": lambda event, call: event["cat"] != "kernel",
}


def only(path, *options):
    (process,) = report_of(path, *options)["processes"]
    return process


def assert_is_withheld(process):
    assert process["verdict"]["causes_ns"] is None
    assert process["findings"] == []
    assert process["savings"]["obstacle"]


def judged_cuts(tmp_path, whole_path, content, sizes):
    """Checks each cut against the whole file, and returns the processes that got a verdict."""
    origin_ns, judged = only(whole_path)["start_ns"], []
    for size in sizes:
        done = gputrace("report", saved(tmp_path, content[:size]), "--json", status=None)
        if done.returncode:
            assert "cut short before its first CUDA call" in done.stderr
            continue
        report = json.loads(done.stdout)
        (cut,) = report["processes"]
        assert report["lost"]["input_cut_short"] == 1
        if cut["verdict"]["kind"] == "cut_short":
            assert_is_withheld(cut)
            continue
        start_ns = cut["start_ns"] - origin_ns
        span = ["--from", f"{start_ns}ns", "--to", f"{start_ns + cut['duration_ns']}ns"]
        whole = only(whole_path, *span)
        assert cut["verdict"]["kind"] == whole["verdict"]["kind"], size
        assert cut["device_ops"] == pytest.approx(whole["device_ops"], abs=1), size
        judged.append(cut)
    return judged


@pytest.mark.parametrize("marks", [True, False])
@pytest.mark.parametrize("order", ORDERS)
def test_a_hole_never_passes_for_idle_time(tmp_path, order, marks):
    content = in_order(training(marks), ORDERS[order])
    whole = saved(tmp_path, content, "whole")
    sizes = [len(content) * percent // 100 for percent in range(33, 100, 6)]
    judged = judged_cuts(tmp_path, whole, content, sizes)
    assert len(judged) >= 3
    assert {cut["verdict"]["kind"] for cut in judged} == {"gpu"}
    assert all("is about that span alone" in cut["caveat"] for cut in judged)


def test_less_than_a_step_gets_no_verdict_and_no_comparison(tmp_path):
    content = in_order(training(), ORDERS["a buffer for each thread"])
    autograd = content.index(b'"cudaLaunchKernel", "pid": 100, "tid": %d' % AUTOGRAD)
    path = saved(tmp_path, content[:autograd])
    process = only(path)
    assert_is_withheld(process)
    assert process["duration_ns"] < STEP_US * US / 2
    assert "No verdict: too little of the trace is whole" in gputrace("report", path).stdout
    done = gputrace("diff", path, saved(tmp_path, content, "whole"), "--fail-over=5", status=1)
    assert "nothing to judge by" in done.stderr
    gputrace("export", path, "-o", tmp_path / "cut.gtrace")
    assert only(tmp_path / "cut.gtrace")["verdict"]["kind"] == "cut_short"


def test_with_no_whole_span_the_calls_have_no_device_times(tmp_path):
    content = in_order(training(), ORDERS["calls, then kernels"])
    process = only(saved(tmp_path, content[: content.index(b'"kernel"')]))
    assert_is_withheld(process)
    assert "no span of it has all its records" in process["caveat"]
    assert len(process["waits"]) == STEPS


def test_a_cut_after_the_cuda_events_costs_none_of_them(tmp_path):
    trace = training()
    in_order(trace, ORDERS["buffers out of order"])
    trace.span("Trace", "PyTorch Profiler (0)", 1000, STEPS * STEP_US)
    process = only(saved(tmp_path, trace.text()[:-2]))
    assert (process["caveat"], process["device_ops"]) == (None, STEPS * 2 * KERNELS)


@pytest.mark.skipif(
    not os.environ.get("GPUTRACE_CORPUS"),
    reason="no real traces: set GPUTRACE_CORPUS to their directory",
)
@pytest.mark.parametrize("name", ["v100-dlrm-nccl", "more/rtx5080-eager", "v100-ns-timestamps"])
def test_real_traces_cut_anywhere(tmp_path, name):
    packed = Path(os.environ["GPUTRACE_CORPUS"], f"{name}.json.gz")
    content, whole = gzip.decompress(packed.read_bytes()), tmp_path / "whole.gtrace"
    gputrace("export", packed, "-o", whole)
    sizes = [len(content) * percent // 100 for percent in (51, 70, 87, 91, 96, 98)]
    assert judged_cuts(tmp_path, whole, content, sizes)
