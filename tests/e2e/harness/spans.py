# SPDX-License-Identifier: BSD-2-Clause
"""A recording's THREAD_SPAN records, and what the jobs of thread_states.py say of themselves."""

import json
from dataclasses import dataclass, replace

from .paths import PROGRAMS
from .recording import read_records

STATES = PROGRAMS / "thread_states.py"
STATUSES = ["running", "collecting", "runnable", "throttled", "gil", "lock", "io", "sleep"]
STATUSES += ["page_fault", "no_request", "unseen", "blocked"]
HOLDER_COLLECTING, HOLDER_STARTING, HOLDER_AWAITED_US = 1, 2, 4


@dataclass
class Span:
    start_ns: int
    ns: int
    status: str
    flags: int
    stack: list  # of functions, innermost first
    holder: list
    holder_peers: int


def spans_of(recording):
    """Those of the thread that launches last. All must be in order among the calls."""
    strings, frames, spans, launches, ends, latest = {}, {}, [], [], {}, 0

    def functions(frame):
        return [frames[frame][0], *functions(frames[frame][1])] if frame else []

    provisional = False
    for record in read_records(recording):
        kind = record["type"]
        if kind == "STRING":
            strings[record["id"]] = record["text"].decode()
        elif kind == "FRAME":
            frames[record["id"]] = strings[record["function"]], record["caller"]
        elif kind == "PROVISIONAL":
            provisional = record["begins"]
        elif kind == "CALL" and not provisional and not record["flags"] & 32:
            assert record["start_ns"] >= latest
            latest = record["start_ns"]
            if strings[record["api"]] in ("cuLaunchKernel", "cuMemsetD8Async"):
                launches.append(record)
        elif kind == "THREAD_SPAN":
            assert record["start_ns"] >= max(latest, ends.get(record["tid"], 0))
            latest, ends[record["tid"]] = record["start_ns"], record["end_ns"]
            spans.append(record)
    return [
        Span(
            span["start_ns"],
            span["end_ns"] - span["start_ns"],
            STATUSES[span["status"]],
            span["flags"],
            functions(span["stack"]),
            functions(span["holder"]),
            span["holder_peers"],
        )
        for span in spans
        if span["tid"] == launches[-1]["tid"]
    ]


def time_in(spans, *statuses, at="", holder=""):
    """Of the spans under functions whose names begin so."""

    def under(stack, name):
        return not name or any(function.startswith(name) for function in stack)

    return sum(
        span.ns
        for span in spans
        if (not statuses or span.status in statuses)
        and under(span.stack, at)
        and under(span.holder, holder)
    )


class Measured:
    """The spans within a job's stalls, beside the kernel's own account of that time.

    The longest fifth of the stalls is left out. One in which the whole machine lost its cores,
    which neither account shows, can outweigh all the others.
    """

    def __init__(self, recording, stdout):
        (line,) = (line for line in stdout.splitlines() if line.startswith('{"stalls"'))
        stalls = sorted(json.loads(line)["stalls"], key=lambda stall: stall[1][0] - stall[0][0])
        stalls = stalls[: len(stalls) - len(stalls) // 5]
        self.wall, self.running, self.runnable = (
            sum(after[clock] - before[clock] for before, after in stalls) for clock in range(3)
        )
        self.blocked = self.wall - self.running - self.runnable
        spans, self.spans, self.shares_seen = spans_of(recording), [], []
        for (start_ns, *_), (end_ns, *_) in stalls:
            within = [
                replace(span, ns=ns)
                for span in spans
                if (ns := min(end_ns, span.start_ns + span.ns) - max(start_ns, span.start_ns)) > 0
            ]
            self.spans += within
            self.shares_seen.append(time_in(within) / (end_ns - start_ns))

    def time_in(self, *statuses, **where):
        return time_in(self.spans, *statuses, **where)
