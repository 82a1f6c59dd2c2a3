# SPDX-License-Identifier: BSD-2-Clause
"""Recordings of what threads did around their launches, and idle rows. Times are microseconds."""

from collections import Counter

from .model.records import CALL_KINDS, CORRELATED, DEVICE_TIMES, record
from .profiles import PID, US
from .recording import write_records
from .run import report_of
from .spans import STATUSES

START_US = 1000
HOLDER_COLLECTING = 1
WOKEN, NEEDED, QUEUE_FULL = 1, 2, 4
PYTHON, NATIVE = 0, 1


class Host:
    """One process, with a stream a GPU. A stack is "file:line:function", outermost first."""

    def __init__(self, rank=2**32 - 1, pid=PID, flags=DEVICE_TIMES):
        self.ids, self.events = {}, []
        self.definitions = [record("TRACE", start_ns=START_US * US)]
        process = {"pid": pid, "flags": flags, "rank": rank, "start_ns": START_US * US}
        self.define("PROCESS", PID, name=self.string("job"), **process)

    def define(self, type_name, key, **fields):
        ids = self.ids.setdefault(type_name, {})
        if key not in ids:
            ids[key] = len(ids) + 1
            self.definitions.append(record(type_name, id=ids[key], **fields))
        return ids[key]

    def string(self, text):
        return self.define("STRING", text, text=text.encode())

    def stack(self, text):
        frame = 0
        for place in text.split():
            file, line, function = place.split(":")
            fields = {"file": self.string(file), "function": self.string(function)}
            kind = PYTHON if file.endswith(".py") else NATIVE
            frame = self.define(
                "FRAME", (frame, place), caller=frame, kind=kind, line=int(line), **fields
            )
        return frame

    def add(self, type_name, start, end, **fields):
        self.events.append(
            record(type_name, process=1, start_ns=start * US, end_ns=end * US, **fields)
        )

    def span(self, status, start, end, stack="", holder="", tid=PID, **fields):
        stacks = {"stack": self.stack(stack), "holder": self.stack(holder)}
        self.add(
            "THREAD_SPAN", start, end, status=STATUSES.index(status), tid=tid, **stacks, **fields
        )

    def supply(self, time, supplier, work, stack, flags):
        fields = {"supplier": supplier, "stack": self.stack(stack), "flags": flags}
        self.add("SUPPLY", time, time, time_ns=time * US, work_ns=work * US, **fields)

    def call(self, api, start, end, stack="", tid=PID, gpu=0, ops=()):
        stream = self.define("STREAM", gpu, process=1, context=gpu + 1, kind=3, seen_created=1)
        fields = {"api": self.string(api), "stack": self.stack(stack), "tid": tid, "ops": ops}
        fields |= {"stream": stream, "context": gpu + 1, "count": 1, "flags": CORRELATED}
        self.add("CALL", start, end, kind=CALL_KINDS[api], correlation=len(self.events), **fields)

    def launch(self, at, start, end, stack="job.py:90:main", tid=PID, gpu=0):
        """The call takes 5 us."""
        op = record(
            "OP",
            gpu=self.define("GPU", gpu, process=1, ordinal=gpu),
            name=self.string("kernel"),
            correlation=len(self.events),
            start_ns=start * US,
            end_ns=end * US,
        )
        self.call("cuLaunchKernel", at, at + 5, stack, tid, gpu, [op])

    def write(self, path):
        events = sorted(self.events, key=lambda event: event["start_ns"])
        end_ns = max(part["end_ns"] for event in events for part in (event, *(event["ops"] or ())))
        return write_records(path, [*self.definitions, *events, record("END", time_ns=end_ns)])


def place(site):
    if not site:
        return None
    return f"{site['file'].split('/')[-1]}:{site['line']}" if site["line"] else site["function"]


def rows_of(process):
    """Microseconds by cause, site and, if there is one, holder."""
    return {
        (row["cause"], place(row["site"]), *filter(None, [place(row["holder"])])): row["ns"] / US
        for row in process["idle"]["causes"]
    }


def idle_rows(*arguments):
    (process,) = report_of(*arguments)["processes"]
    return rows_of(process)


def causes_ns(process):
    totals = Counter()
    for row in process["idle"]["causes"]:
        totals[row["cause"]] += row["ns"]
    return totals
