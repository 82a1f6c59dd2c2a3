# SPDX-License-Identifier: BSD-2-Clause
"""Ranks that a signal killed, which took the records of their last seconds with them."""

import pytest
from harness.recording import read_records, write_records
from harness.run import gputrace, report_of

MS, S = 10**6, 10**9
LAUNCH, CONTEXT_SYNC, UNFINISHED, NAMED, ASLEEP, NOBODY = 1, 9, 4, 16, 7, 2**32 - 1
TEXTS = ["job.py", "step", "cuLaunchKernel", "cuCtxSynchronize", "ncclDevKernel_AllReduce_Sum_f32"]
FILE, FUNCTION, LAUNCH_API, SYNC_API, KERNEL = range(1, 6)
NATIVE, SYNC_LINE = 1, 30


class Job:
    """The all-reduce of line N has N kB. A frame's id is its line."""

    def __init__(self, size):
        self.size, self.timed, self.ends, self.caveat = size, [], {}, None

    def call(self, rank, line, start, end, **fields):
        call = dict.fromkeys(("flags", "stream", "result", "object", "bytes", "direction"), 0)
        call |= {"type": "CALL", "process": rank + 1, "tid": 100 + rank, "stack": line}
        call |= {"context": rank + 1, "count": 1, "start_ns": start, "end_ns": end, "ops": []}
        self.timed.append(call | fields)

    def all_reduce(self, rank, line, at, recorded=False):
        what = {"type": "COLLECTIVE", "operation": 1, "process": rank + 1, "op": 0, "sequence": 0}
        what |= {"communicator": 77, "size": self.size, "place": rank, "peer": NOBODY}
        self.timed.append(what | {"bytes": line * 1000, "start_ns": at})
        kernel = {"type": "OP", "kind": 0, "flags": 0, "gpu": rank + 1, "name": KERNEL}
        kernel |= {"device_stream": 7, "correlation": 0, "start_ns": at + 10_000, "end_ns": at + MS}
        launch = {f"{part}_{axis}": 1 for part in ("grid", "block") for axis in "xyz"}
        launch |= {"kind": LAUNCH, "api": LAUNCH_API, "stream": rank + 1}
        launch |= {"ops": [kernel]} if recorded else {"flags": NAMED, "kernel": KERNEL}
        self.call(rank, line, at, at + 5000, **launch)

    def sync(self, rank, start, end, returns=True):
        flags = 0 if returns else UNFINISHED
        self.call(rank, SYNC_LINE, start, end, kind=CONTEXT_SYNC, api=SYNC_API, flags=flags)

    def sleep(self, rank, line, start, end):
        span = {"type": "THREAD_SPAN", "status": ASLEEP, "process": rank + 1, "tid": 100 + rank}
        span |= dict.fromkeys(("flags", "holder", "waker_tid", "holder_peers"), 0)
        self.timed.append(span | {"stack": line, "start_ns": start, "end_ns": end})

    def process(self, rank, end):
        process = dict.fromkeys(("container", "pod", "call_cost_ns", "job"), 0)
        process |= {"type": "PROCESS", "id": rank + 1, "pid": 100 + rank, "flags": 2 | 128}
        process |= {"rank": rank, "name": FILE, "world_size": self.size}
        process["caveat"] = len(TEXTS) + 1 if self.caveat else 0
        return process | {"start_ns": S, "end_ns": end}

    def write(self, path, end):
        records = [{"type": "TRACE", "source": 0, "start_ns": S, "start_unix_ns": S}]
        for number, text in enumerate([*TEXTS, self.caveat or "unused"], 1):
            records.append({"type": "STRING", "id": number, "text": text.encode()})
        for line in range(1, SYNC_LINE + 1):
            frame = {"type": "FRAME", "id": line, "caller": 0, "kind": 0, "line": line}
            records.append(frame | {"function": FUNCTION, "file": FILE})
        for rank in range(self.size):
            stream = {"type": "STREAM", "kind": 1, "seen_created": 0, "handle": 1}
            ids = dict.fromkeys(("id", "process", "context"), rank + 1)
            records += [self.process(rank, 0), stream | ids]
            gpu = {"type": "GPU", "id": rank + 1, "process": rank + 1}
            records.append(gpu | {"ordinal": rank, "uuid": 0, "flags": 0})
        records += sorted(self.timed, key=lambda record: record["start_ns"])
        records += [self.process(rank, self.ends.get(rank, end)) for rank in range(self.size)]
        return write_records(path, [*records, {"type": "END", "time_ns": end}])


def text_of(path):
    return " ".join(gputrace("report", path).stdout.split())


def steps_with_syncs(job, rank):
    for at in range(2 * S, 7 * S, 100 * MS):
        job.all_reduce(rank, 10, at)
        job.sync(rank, at + MS, at + 99 * MS)


def test_a_job_that_was_killed_while_its_syncs_returned_is_not_stuck(tmp_path):
    job = Job(2)
    for rank in range(2):
        steps_with_syncs(job, rank)
    assert report_of(job.write(tmp_path / "job.gtrace", 7 * S + 500 * MS))["hangs"] == []


def test_a_job_that_was_killed_while_it_went_on_launching_is_not_stuck(tmp_path):
    job = Job(2)
    for at in range(2 * S, 7 * S, 100 * MS):
        for rank in range(2):
            job.all_reduce(rank, 10, at)
    assert report_of(job.write(tmp_path / "job.gtrace", 7 * S))["hangs"] == []


def test_a_collective_that_a_sync_outlasted_is_not_the_stuck_one(tmp_path):
    job = Job(1)
    steps_with_syncs(job, 0)
    job.all_reduce(0, 11, 7 * S)
    job.sync(0, 7 * S + MS, 10 * S, returns=False)
    (hang,) = report_of(job.write(tmp_path / "job.gtrace", 10 * S))["hangs"]
    assert (hang["site"]["line"], hang["bytes"], hang["age_ns"]) == (11, 11_000, 3 * S)


def test_a_collective_that_another_rank_finished_is_not_the_stuck_one(tmp_path):
    job = Job(2)
    for line in (10, 11, 12, 13):
        job.all_reduce(0, line, 2 * S + line * 2 * MS)
    for line in (10, 11):
        job.all_reduce(1, line, 2 * S + line * 2 * MS, recorded=True)
    job.sync(0, 3 * S, 10 * S, returns=False)
    (hang,) = report_of(job.write(tmp_path / "job.gtrace", 10 * S))["hangs"]
    assert (hang["site"]["line"], hang["bytes"]) == (12, 12_000)


def test_each_rank_that_stays_away_is_told_with_its_own_place(tmp_path):
    job = Job(6)
    for rank in range(6):
        job.all_reduce(rank, 10, 2 * S, recorded=True)
    job.all_reduce(0, 11, 3 * S)
    job.sync(0, 3 * S + MS, 10 * S, returns=False)
    for rank in (1, 2, 3):
        job.sleep(rank, 20, 3 * S, 10 * S)
    job.sleep(4, 21, 3 * S, 8 * S)
    job.ends = {4: 8 * S, 5: 3 * S}
    assert (
        "But rank 5 never entered it: it had ended, and was last seen at job.py:10 step."
        " And rank 4 never entered it: it was asleep at job.py:21 step until it ended."
        " And ranks 1-3 never entered it: each was asleep at job.py:20 step."
    ) in text_of(job.write(tmp_path / "job.gtrace", 10 * S))


def test_a_rank_that_stays_away_in_native_code(tmp_path):
    job = Job(2)
    for rank in range(2):
        job.all_reduce(rank, 10, 2 * S, recorded=True)
    job.all_reduce(0, 11, 3 * S)
    job.sync(0, 3 * S + MS, 10 * S, returns=False)
    path = job.write(tmp_path / "job.gtrace", 10 * S)
    native = [r | {"kind": NATIVE} if r["type"] == "FRAME" else r for r in read_records(path)]
    assert "rank 1 never entered it: it was last seen at job.py:10" in text_of(
        write_records(path, native)
    )


def with_an_extra_collective(odd):
    job = Job(3)
    for rank in range(3):
        lines = [10, 10, 12, 10, 10] if rank == odd else [10] * 4
        for number, line in enumerate(lines):
            job.all_reduce(rank, line, 2 * S + number * 10 * MS + rank, recorded=number < 4)
    job.sync(odd, 3 * S, 10 * S, returns=False)
    return job


@pytest.mark.parametrize("odd", [0, 2])
def test_the_first_mismatch_is_named_though_the_job_ran_past_it(tmp_path, odd):
    path = with_an_extra_collective(odd).write(tmp_path / "job.gtrace", 10 * S)
    (hang,) = report_of(path)["hangs"]
    lines = {launch["rank"]: launch["site"]["line"] for launch in hang["first_mismatch"]}
    assert (lines.pop(odd), list(lines.values())) == (12, [10])
    assert "The ranks first differed at collective number 3" in text_of(path)
    assert f"rank {odd} launched an all-reduce of 12000 bytes at job.py:12" in text_of(path)


def test_no_mismatch_is_named_where_a_launch_may_have_been_lost(tmp_path):
    job = with_an_extra_collective(0)
    path = job.write(tmp_path / "job.gtrace", 10 * S)
    *records, end = read_records(path)
    loss = {"type": "LOSS", "time_ns": 2 * S, "count": 1, "cause": 0, "process": 0}
    (hang,) = report_of(write_records(path, [*records, loss, end]))["hangs"]
    assert hang["first_mismatch"] == []


@pytest.mark.parametrize(
    ("more", "said"), [("", "nothing lost"), (" Its first calls may be missing.", "incomplete")]
)
def test_the_agent_alone_does_not_make_a_trace_incomplete(tmp_path, more, said):
    job = Job(1)
    job.all_reduce(0, 10, 2 * S, recorded=True)
    job.caveat = (
        "Traced by the agent alone. With sudo, on Linux 5.15 or later, more causes of idle time"
        f" are seen.{more}"
    )
    text = text_of(job.write(tmp_path / "job.gtrace", 3 * S))
    assert f"from CUPTI, {said}" in text
    assert text.count("The agent is the library that gputrace-bpf loads into the program.") == 1


def test_launches_that_a_sync_outlasted_are_not_said_to_be_outstanding_still(tmp_path):
    job = Job(1)
    steps_with_syncs(job, 0)
    job.all_reduce(0, 11, 7 * S)
    job.sync(0, 7 * S + MS, 10 * S, returns=False)
    text = text_of(job.write(tmp_path / "job.gtrace", 10 * S))
    assert "Outstanding as each of these waits began, with no device times" in text
