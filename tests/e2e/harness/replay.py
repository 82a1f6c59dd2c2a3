# SPDX-License-Identifier: BSD-2-Clause
"""Turns a PyTorch profiler trace into a plan for programs/replay.c, without the product's importer.

Such a trace names no stream or event in its calls. Where its device records do not tell either,
the plan takes the likeliest. A wrong guess only changes the workload: the tracer is held against
what the simulated device then did.
"""

import bisect
import gzip
import json
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

CALLS = {"cuda_runtime", "cuda_driver", "runtime"}
OPS = {"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"}
DEFAULT_STREAM = 7
EVENTS = 256
# Start-up and the profiler itself leave pauses of seconds.
GAP_MAX_NS = 20_000_000


@dataclass
class Step:
    start: int
    end: int
    tid: object
    action: str
    stream: int | None = 0
    object: int = 0
    amount: int = 0
    nodes: list = field(default_factory=list)

    @property
    def mark(self):
        """What the replayer counts the next gap from."""
        return self.end if self.action.startswith(("sync", "download", "upload")) else self.start


class Numbers(dict):
    def __missing__(self, key):
        self[key] = len(self)
        return self[key]


def ns(microseconds):
    return int(Decimal(microseconds) * 1000)


class Planner:
    def __init__(self, path):
        trace = json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)
        events = trace["traceEvents"] if isinstance(trace, dict) else trace
        events = sorted((e for e in events if e.get("ph") == "X"), key=lambda e: ns(e["ts"]))
        self.calls, self.ops, self.syncs = [], defaultdict(list), {}
        for event in events:
            category = event.get("cat", "").lower()
            if category in CALLS:
                self.calls.append(event)
            elif category in OPS:
                self.ops[event["args"]["correlation"]].append(event)
            elif category == "cuda_sync":
                self.syncs[event["args"]["correlation"]] = event["args"]
        self.kernels, self.streams = Numbers(), Numbers({DEFAULT_STREAM: 0})
        self.event_of_record, self.last_event, self.last_stream = {}, 0, defaultdict(int)

    def work(self, op):
        """The action, stream, object and amount that make an operation like this one."""
        category, name = op["cat"].lower(), op["name"]
        stream = self.streams[op["args"]["stream"]]
        if category == "kernel":
            return "launch", stream, self.kernels[name], ns(op["dur"])
        size = max(1, op["args"].get("bytes", 1))
        if "memset" in category:
            return "memset", stream, 0, size
        action = "download" if "DtoH" in name else "upload" if "HtoD" in name else "copy"
        return action, stream, int("Pageable" in name), size

    def graph(self, when, ops):
        branches = Numbers()
        nodes = [
            (branches[op["args"]["stream"]], self.kernels[op["name"]], ns(op["dur"]))
            for op in ops
            if op["cat"].lower() == "kernel"
        ]
        return Step(*when, "graph", self.last_stream[when[2]], nodes=nodes) if nodes else None

    def step(self, call):
        name, correlation = call["name"], call["args"].get("correlation")
        when = ns(call["ts"]), ns(call["ts"]) + ns(call["dur"]), call["tid"]
        ops, sync = self.ops.pop(correlation, None), self.syncs.get(correlation, {})
        told_stream = self.streams[sync["stream"]] if "stream" in sync else None
        stream = self.last_stream[call["tid"]]
        event = self.event_of_record.get(
            sync.get("wait_on_cuda_event_record_corr_id"), self.last_event
        )
        if ops and "Graph" in name:
            return self.graph(when, ops)
        if ops:
            step = Step(*when, *self.work(ops[0]))
            self.last_stream[call["tid"]] = step.stream
            return step
        if "EventRecord" in name:
            self.event_of_record[correlation] = self.last_event = (self.last_event + 1) % EVENTS
            return Step(*when, "record", stream, self.last_event)
        if "StreamWaitEvent" in name:
            return Step(*when, "wait", told_stream, event)
        if "EventQuery" in name:
            return Step(*when, "poll", 0, event)
        if "EventSynchronize" in name:
            return Step(*when, "sync_event", 0, event)
        if "StreamSynchronize" in name:
            return Step(*when, "sync_stream", stream if told_stream is None else told_stream)
        return Step(*when, "sync_device") if "DeviceSynchronize" in name else None

    def steps(self):
        steps = [step for step in map(self.step, self.calls) if step]
        # A stream that waits is taken to be the one that its thread queues work on next.
        next_stream = defaultdict(int)
        for step in reversed(steps):
            if step.stream is None:
                step.stream = next_stream[step.tid]
            elif step.amount:
                next_stream[step.tid] = step.stream
        # What was launched before the trace, and is left over, is launched at its start.
        first = steps[0]
        earlier = sorted((op for ops in self.ops.values() for op in ops), key=lambda op: op["ts"])
        return [Step(first.start, first.start, first.tid, *self.work(op)) for op in earlier] + steps


def stretch(steps, least_ns):
    """Makes all kernels longer by one factor, if together they last less than that."""
    launches = [step for step in steps if step.action == "launch"]
    total_ns = sum(step.amount for step in launches)
    total_ns += sum(ns for step in steps for _, _, ns in step.nodes)
    factor = max(1, least_ns / total_ns)
    for step in launches:
        step.amount = int(step.amount * factor)
    for step in steps:
        step.nodes = [(branch, kernel, int(ns * factor)) for branch, kernel, ns in step.nodes]


def plan(path, least_kernel_ns=0):
    """A call follows the call that last ended before it, in whichever thread, by the same gap."""
    steps, threads, ended, lines = Planner(path).steps(), Numbers(), [], []
    stretch(steps, least_kernel_ns)
    for index, step in enumerate(steps):
        before = bisect.bisect_right(ended, (step.start, index))
        after = ended[before - 1][1] if before else -1
        mark = steps[after].mark if before else step.start
        bisect.insort(ended, (step.end, index))
        lines += [f"0 -1 0 node {branch} {kernel} {ns}" for branch, kernel, ns in step.nodes]
        lines.append(
            f"{threads[step.tid]} {after} {min(step.start - mark, GAP_MAX_NS)} {step.action} "
            f"{step.stream} {step.object} {step.amount}"
        )
    return "\n".join(lines) + "\n"
