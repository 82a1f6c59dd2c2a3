# SPDX-License-Identifier: BSD-2-Clause
"""What a tracer that loses nothing would record of a run, by docs/reference/formats.md."""

import itertools
from collections import defaultdict

from ..recording import write_records
from .machine import START_NS

FIRST_TID = 100
CALL_KINDS = {
    "cuLaunchKernel": 1,
    "cuGraphLaunch": 2,
    "cuMemcpyDtoH": 3,
    "cuMemcpyDtoHAsync": 3,
    "cuMemcpyHtoD": 3,
    "cuMemsetD8Async": 4,
    "cuStreamSynchronize": 7,
    "cuEventSynchronize": 8,
    "cuCtxSynchronize": 9,
    "cuStreamQuery": 10,
    "cuEventQuery": 11,
    "cuEventRecord": 12,
    "cuStreamWaitEvent": 13,
    "cuCtxRecordEvent": 14,
    "cuCtxWaitEvent": 15,
    "cuEventDestroy": 17,
    "cuMemFree": 19,
    "cuStreamCreate": 21,
    "cuStreamDestroy": 22,
    "cuStreamBeginCapture": 23,
    "cuStreamEndCapture": 24,
}
STREAM_KINDS = {"legacy": 1, "blocking": 2, "non-blocking": 3}
ASYNC, CAPTURED, POLL_LOOP, CORRELATED = 1, 8, 128, 256
DEVICE_TIMES = PAGEABLE = 2
NO_PROBES = 2048
KERNEL, COPY, MEMSET = range(3)
TO_DEVICE, TO_HOST = 1, 2
POLL_NS = 10_000
STATUSES = {"collect_garbage": 1, "wait_for_gil": 4, "take_batch": 5, "write_file": 6}


def record(type_name, **fields):
    return defaultdict(int, type=type_name, **fields)


def direction_of(call):
    return TO_HOST if "DtoH" in call.api else TO_DEVICE if "HtoD" in call.api else 0


def in_order(calls):
    """A call's place in this list is its correlation id."""
    return sorted(calls, key=lambda call: call.start_ns)


class Recorder:
    def __init__(self, machine):
        self.gpus, self.ids = machine.program.gpus, defaultdict(dict)
        self.records = [record("TRACE", start_ns=START_NS)]
        self.records.append(
            record(
                "PROCESS",
                id=1,
                pid=FIRST_TID,
                flags=DEVICE_TIMES,
                rank=2**32 - 1,
                name=self.string("model"),
                start_ns=START_NS,
            )
        )
        correlations = itertools.count()
        for call in in_order(machine.calls + machine.delays):
            is_span = call.api in STATUSES
            self.records.append(self.span(call) if is_span else self.call(call, next(correlations)))
        end_ns = max(span.end_ns for span in machine.calls + machine.ops)
        self.records.append(record("END", time_ns=end_ns + 1))

    def define(self, type_name, key, **fields):
        ids = self.ids[type_name]
        if key not in ids:
            ids[key] = len(ids) + 1
            self.records.append(record(type_name, id=ids[key], **fields))
        return ids[key]

    def string(self, text):
        return self.define("STRING", text, text=text.encode())

    def stack(self, line):
        function, file = self.string("main"), self.string("model.py")
        return self.define("FRAME", line, function=function, file=file, line=line)

    def span(self, delay):
        stack = self.stack(delay.statement.line)
        if delay.api == "take_batch":
            function = self.string("_try_get_data")
            file = self.string("/lib/site-packages/torch/utils/data/dataloader.py")
            stack = self.define("FRAME", "loader", caller=stack, function=function, file=file)
        return record(
            "THREAD_SPAN",
            process=1,
            tid=FIRST_TID + delay.statement.thread,
            status=STATUSES[delay.api],
            stack=stack,
            start_ns=delay.start_ns,
            end_ns=delay.end_ns,
        )

    def stream(self, stream):
        fields = {"process": 1, "context": stream.context + 1, "seen_created": 1}
        return self.define("STREAM", stream.id, kind=STREAM_KINDS[stream.kind], **fields)

    def op(self, op, correlation):
        call, ordinal = op.call, self.gpus[op.call.statement.context]
        return record(
            "OP",
            kind=KERNEL if op.name else COPY if direction_of(call) else MEMSET,
            flags=PAGEABLE * ("pageable" in call.statement.verb),
            gpu=self.define("GPU", ordinal, process=1, ordinal=ordinal),
            device_stream=call.stream.id,
            name=self.string(op.name) if op.name else 0,
            correlation=correlation,
            direction=direction_of(call),
            bytes=4 if "Async" in call.api else 1 << 20,
            start_ns=op.start_ns,
            end_ns=op.end_ns,
        )

    def call(self, call, correlation):
        statement, polls = call.statement, "Query" in call.api
        handles = self.ids["handle"]
        return record(
            "CALL",
            kind=CALL_KINDS[call.api],
            flags=CORRELATED
            | ASYNC * ("Async" in call.api)
            | CAPTURED * call.captured
            | POLL_LOOP * polls,
            process=1,
            tid=FIRST_TID + statement.thread,
            api=self.string(call.api),
            stack=self.stack(statement.line),
            context=statement.context + 1,
            stream=self.stream(call.stream) if call.stream else 0,
            count=(call.end_ns - call.start_ns) // POLL_NS if polls else 1,
            object=handles.setdefault(statement.object, len(handles) + 1),
            direction=direction_of(call),
            correlation=correlation,
            start_ns=call.start_ns,
            end_ns=call.end_ns,
            ops=[self.op(op, correlation) for op in call.ops],
        )


def write_recording(path, machine):
    return write_records(path, Recorder(machine).records)
