# SPDX-License-Identifier: BSD-2-Clause
"""Seeds for the targets that read a trace: a few steps with each kind of event, in each format."""

import gzip
import json
import sqlite3
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path

from harness.host_loops import FETCH, WORKER, Loop
from harness.idle import START_US
from harness.profiles import PID, US, Kineto, Nsight
from harness.ranks import Job, Rank
from harness.recording import SAMPLE, Columns, chunks, encode, read_records
from harness.run import gputrace
from harness.samples import tarred, zipped, zstd

COMMANDS = 18  # in support/commands.c
HAS_JOB, ALL_REDUCE, RECEIVE, NOBODY = 128, 1, 10, 2**32 - 1


def with_each_command(*contents: bytes) -> Iterator[bytes]:
    for content in contents:
        yield from (bytes([command]) + content for command in range(COMMANDS))


def kineto_steps() -> Kineto:
    trace = Kineto()
    trace.events += [
        {"ph": "M", "name": "process_name", "pid": PID, "args": {"name": "python"}},
        {"ph": "M", "name": "thread_name", "tid": PID, "args": {"name": "thread 100 (main)"}},
    ]
    for at in range(1000, 5000, 1000):
        trace.span("python_function", "train.py(7): step", at, 900)
        trace.launch("_Z4gemmIfEvPT_", at + 10, at + 20, 400)
        trace.span("cpu_op", "aten::item", at + 50, 500)
        copy = trace.call("cudaMemcpyAsync", at + 60, 380)
        trace.op("Memcpy DtoH (Device -> Pageable)", copy, at + 425, 5)
        trace.call("cudaStreamSynchronize", at + 450)
        trace.span("user_annotation", "enumerate(DataLoader)#_Iter.__next__", at + 560, 90)
        trace.span("python_function", "PIL/Image.py(3): resize", at + 570, 30)
        trace.span("python_function", "<built-in function sleep>", at + 610, 30)
        trace.span("cpu_op", "MmBackward0", at + 700, 100, PID + 1)
        trace.op("grad", trace.call("cudaLaunchKernel", at + 750, tid=PID + 1), at + 760, 20)
    return trace


def kineto_streams() -> Kineto:
    trace = Kineto()
    trace.span("user_annotation", "layer, seq = 3", 90, 2000)
    trace.span("python_function", "<built-in method of Tensor>", 95, 50)
    trace.span("cpu_op", "aten::mm", 96, 20, **{"Call stack": "torch/a.py(1): f;b.py(2): g"})
    trace.launch("ncclDevKernel_AllReduce", 100, 110, 400, stream=9)
    record = trace.call("cudaEventRecord", 120)
    trace.span("overhead", "Lazy Function Loading", 131, 2, tid=0)
    source = {"wait_on_stream": 9, "wait_on_cuda_event_record_corr_id": record}
    trace.sync_record(trace.call("cudaStreamWaitEvent", 130), 7, wait_on_cuda_event_id=1, **source)
    graph = trace.call("cudaGraphLaunch", 140)
    trace.op("node", graph, 520, 100)
    trace.span("kernel", "node", 540, 100, 8, correlation=graph, grid=[1, 2, 3], block=[4, 1, 1])
    trace.span("gpu_memset", "Memset", 650, 5, 7, correlation=trace.call("cudaMemsetAsync", 150))
    trace.op("earlier", 1, 50, 80, device=1)
    trace.sync_record(trace.call("cudaEventSynchronize", 160, 360, tid=101), **source)
    for at in range(200, 700, 150):
        trace.call("cudaEventQuery", at)
    trace.call("cudaLaunchKernel", 700)
    trace.call("cudaFree", 800, 200)
    trace.call("cudaDeviceSynchronize", 1100, 300)
    return trace


def collectives(rank: Rank, steps: int = 4) -> Iterator[None]:
    for step in range(steps):
        rank.kernel("gemm", 500 + 2000 * rank.number + 10 * step)
        yield from rank.all_reduce()
        yield from (rank.receive(0) if rank.number else rank.send(1))
        yield from rank.broadcast(0)
        rank.sync()


def by_lines(trace: Kineto, **root: object) -> bytes:
    events = "".join(json.dumps(event, separators=",:") + ",\n" for event in trace.events)
    return f'{json.dumps({"v": 1, **root})[:-1]},"traceEvents":[\n{events}{{}}]}}'.encode()


def kineto(scratch: Path) -> Iterator[bytes]:
    steps = by_lines(kineto_steps(), distributedInfo={"rank": 0}, baseTimeNanoseconds=10**18)
    streams = by_lines(kineto_streams())
    yield from with_each_command(steps, streams)
    yield b"\0" + gzip.compress(streams, mtime=0)
    files = {
        "a/rank0.json": steps[:1500],
        "rank1.json.zst": zstd(streams),
        "__MACOSX/._a": b"\n\1\0",
    }
    yield b"\0" + tarred(files).rstrip(b"\0") + bytes(1536)
    yield b"\0" + zipped(
        {**files, "b.tgz": gzip.compress(tarred(files), mtime=0)}, zipfile.ZIP_STORED
    )
    ranks = Job(2, lambda rank: collectives(rank, 1)).write(scratch / "ranks")
    yield b"\0" + zipped(
        {p.name: p.read_bytes() for p in sorted(ranks.iterdir())}, zipfile.ZIP_STORED
    )
    yield from with_each_command(steps[:-200])
    yield b"\0" + streams.replace(b'"args":{', b'"args":{"a":-inf,', 2).replace(b"node", b'"\\p')
    yield b"\0\xef\xbb\xbf" + json.dumps(kineto_streams().events).encode()[:-99]


def nsight_export(path: Path) -> Path:
    path.unlink(missing_ok=True)
    export, thread = Nsight(path), PID << 24 | PID
    for step, at in enumerate(range(1000, 5000, 1000)):
        export.launch("gemm<float>(float *)", 2 * step + 1, at, at + 20, 400)
        export.call("cudaMemcpy_v3020", 2 * step + 2, at + 60, 380)
        export.record("MEMCPY", 2 * step + 2, at + 425, 5, bytes=4, copyKind=2, dstKind=0)
        span = {"start": at * US, "end": (at + 900) * US}
        export.range("step", at, 900)
        span = {"start": (at + 500) * US, "end": (at + 600) * US}
        export.row("OSRT_API", **span, globalTid=thread, nameId=export.string("read"))
        export.row("COMPOSITE_EVENTS", id=step, start=(at + 700) * US, globalTid=thread)
        export.row("SAMPLING_CALLCHAINS", id=step, stackDepth=0, symbol=1, module=2)
    export.nccl("ncclCommInitRank", 4910, 1, communicator=5, size=2, place=0)
    export.nccl("ncclGroupStart", 4920, 1)
    export.nccl("ncclSend", 4922, 1, communicator=5, bytes=8, peer=1)
    export.nccl("ncclRecv", 4924, 1, as_json=True, communicator=5, bytes=8, peer=1)
    export.nccl("ncclGroupEnd", 4926, 10)
    export.launch("ncclDevKernel_SendRecv", 9, 4928, 4940, 20)
    export.call("cudaGraphLaunch_v10000", 10, 5000)
    export.record("GRAPH_TRACE", 10, 5010, 300, stream=9, graphId=2)
    export.call("cudaEventRecord_v3020", 11, 5020)
    export.record("CUDA_EVENT", 11, stream=9, eventId=3)
    export.call("cudaStreamWaitEvent_v3020", 12, 5030)
    export.record("SYNCHRONIZATION", 12, eventId=3)
    export.call("cudaMemsetAsync_v3020", 13, 5040)
    export.record("MEMSET", 13, 5320, 5, bytes=64)
    for poll in range(3):
        export.call("cudaStreamQuery_v3020", 14 + poll, 5100 + 120 * poll, result=600 * (poll < 2))
    # Enough processes for every table of them to grow while it is in use.
    for pid, at in enumerate(range(900, 4500, 600), PID + 1):
        export.launch("other", 1, at, at + 100, 200, pid=pid)
        export.call("cudaDeviceSynchronize_v3020", 2, at + 50, 260, pid=pid)
    export.row("TARGET_INFO_CUDA_STREAM", processId=PID, contextId=1, streamId=7, flag=3)
    export.row("PROCESSES", globalPid=PID << 24, name="/bin/python")
    export.row("ThreadNames", globalTid=thread, nameId=1)
    export.row("TARGET_INFO_SESSION_START_TIME", utcEpochNs=17 * 10**17)
    return export.close()


def cell(value: object) -> str:
    if isinstance(value, bytes):
        return "=" + value.hex()
    return "null" if value is None else str(value)


def nsight(scratch: Path) -> Iterator[bytes]:
    database, lines = sqlite3.connect(nsight_export(scratch / "seed.sqlite")), []
    for (table,) in database.execute("SELECT name FROM sqlite_master").fetchall():
        rows = database.execute(f"SELECT * FROM {table}")
        lines.append("|".join([f"#{table}", *(column[0] for column in rows.description)]))
        lines += ["|".join(map(cell, row)) for row in rows]
    yield from with_each_command("\n".join(lines).encode())


def laid_bare(columns: Columns) -> bytes:
    return struct.pack("<I", len(columns.shape)) + columns.shape + columns.time


def killed() -> bytes:
    """The sample, with its later half written ahead and its last call still open."""
    records = read_records(SAMPLE)[:-1]
    last = [record for record in records if record["type"] == "CALL"][-1]
    records.insert(len(records) // 2, {"type": "PROVISIONAL", "begins": 1})
    records += [last | {"flags": last["flags"] | 4 | 32}, {"type": "PROVISIONAL", "begins": 0}]
    return laid_bare(encode(records))


def stuck() -> bytes:
    """Dumps of three ranks: the second waits to receive, and is an all-reduce behind the others."""
    sample = read_records(SAMPLE)
    records = [record for record in sample if record["type"] in ("TRACE", "STRING", "FRAME")]
    process = next(record for record in sample if record["type"] == "PROCESS")
    start_ns = process["start_ns"]
    for rank in range(3):
        own = {"id": rank + 1, "pid": PID + rank, "rank": rank, "job": 1, "world_size": 3}
        records.append(process | own | {"flags": HAS_JOB})
    for rank in range(3):
        call = {"type": "NCCL_CALL", "process": rank + 1, "communicator": 5, "size": 3}
        call |= {"place": rank, "peer": NOBODY, "bytes": 4000, "age_ns": 2 * 10**9}
        made = [{"operation": ALL_REDUCE, "sequence": number} for number in (1, 2, 3)]
        if rank == 1:
            made[-1] = {"operation": RECEIVE, "sequence": 1, "peer": 0}
        records += [call | each | {"start_ns": start_ns + at} for at, each in enumerate(made)]
        wait = {"type": "EVIDENCE", "kind": 0, "process": rank + 1, "tid": PID + rank, "stack": 1}
        records.append(wait | {"api": 1, "kernel": 0, "start_ns": start_ns + 9, "age_ns": 10**9})
    return laid_bare(encode([*records, sample[-1]]))


def paced_and_supplied(path: Path) -> Path:
    loop = Loop()
    for step in range(14):
        stack = f"{WORKER} {FETCH}" if step % 2 else ""
        loop.host.supply(loop.now, PID + 1 + step % 2, 4000, stack, step % 8)
        loop.launch(2000 + step * step * 37 % 900)
        loop.sync()
        loop.wait_until("sleep", START_US + (step + 1) * 5000)
    loop.host.write(path)
    return path


def recording(scratch: Path) -> Iterator[bytes]:
    for source in (
        kineto_steps().write(scratch / "steps.json"),
        kineto_streams().write(scratch / "streams.json"),
        nsight_export(scratch / "seed.sqlite"),
        Job(2, collectives).write(scratch / "ranks"),
        paced_and_supplied(scratch / "paced.gtrace"),
    ):
        gputrace("export", source, "-o", scratch / "seed.gtrace")
        yield from with_each_command(laid_bare(*chunks(scratch / "seed.gtrace")))
    yield b"\0" + SAMPLE.read_bytes()
    yield b"\0" + laid_bare(encode([b"\x40\x03new", *read_records(SAMPLE)]))
    yield from with_each_command(laid_bare(*chunks(SAMPLE)), killed())
    yield from with_each_command(stuck())
