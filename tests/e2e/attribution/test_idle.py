# SPDX-License-Identifier: BSD-2-Clause
"""Why the GPU is idle, on made-up recordings whose every figure is known."""

import os
import random
from collections import Counter

import pytest
from harness.idle import HOLDER_COLLECTING, Host, idle_rows, rows_of
from harness.profiles import PID, US
from harness.run import gputrace, report_of
from harness.spans import STATUSES
from harness.tables import pprof_top, read_folded, row_at, rows_by

OTHER = PID + 1
OPS_MISSING = 16
PACKAGES = "/env/site-packages"
MAIN = "job.py:10:main"
LOADER = f"{MAIN} {PACKAGES}/torch/utils/data/dataloader.py:700:__next__"
WORKER = (
    f"{MAIN} {PACKAGES}/torch/utils/data/dataloader.py:400:__iter__ "
    f"{PACKAGES}/torch/utils/data/_utils/worker.py:300:_worker_loop"
)
PILLOW = f"{PACKAGES}/PIL/Image.py:50:resize"
LAUNCHING = {("cuda_call", "job.py:90"): 10}


@pytest.fixture
def host():
    """Its GPU falls idle at 2000."""
    host = Host()
    host.launch(1000, 1010, 2000)
    return host


def rows_until_launch(host, folder, at=3000, **launch):
    host.launch(at, at + 10, at + 1000, **launch)
    return idle_rows(host.write(folder / "x.gtrace"))


def whole_trace(path):
    """The flame graph's microseconds, by cause and outermost line."""
    rows, folded = Counter(), path.with_suffix(".folded")
    gputrace("export", path, "--weight", "idle", "-o", folded)
    for (_, *frames, leaf), ns in read_folded(folded).items():
        line = frames[0].split("(")[1][:-1] if frames else None
        rows[leaf.removeprefix("[idle: ")[:-1], line] += ns / US
    return rows


@pytest.mark.parametrize(
    ("status", "stack", "flags", "cause"),
    [
        ("running", MAIN, 0, "python"),
        ("running", "job.c:10:main", 0, "native"),
        ("collecting", MAIN, 0, "gc"),
        ("runnable", MAIN, 0, "cpu_starved"),
        ("throttled", MAIN, 0, "throttled"),
        ("gil", MAIN, 0, "gil"),
        ("gil", MAIN, HOLDER_COLLECTING, "gc"),
        ("lock", MAIN, 0, "lock"),
        ("lock", MAIN, HOLDER_COLLECTING, "gc"),
        ("io", MAIN, 0, "io"),
        ("sleep", MAIN, 0, "sleep"),
        ("page_fault", MAIN, 0, "page_fault"),
        ("no_request", MAIN, 0, "no_request"),
        ("running", LOADER, 0, "data_loader"),
        ("io", LOADER, 0, "data_loader"),
        ("lock", LOADER, HOLDER_COLLECTING, "data_loader"),
        ("no_request", LOADER, 0, "data_loader"),
        ("throttled", LOADER, 0, "throttled"),
        ("lock", f"{MAIN} {PACKAGES}/nvidia/dali/pipeline.py:9:outputs", 0, "data_loader"),
        ("running", f"{MAIN} {PACKAGES}/torch/_dynamo/convert_frame.py:9:_compile", 0, "compile"),
        ("lock", f"{MAIN} {PACKAGES}/triton/runtime/build.py:9:_build", 0, "compile"),
        ("running", f"{MAIN} {PACKAGES}/jax/_src/compiler.py:9:backend_compile", 0, "compile"),
        ("collecting", f"{MAIN} {PACKAGES}/torch/_dynamo/convert_frame.py:9:f x.py:1:f", 0, "gc"),
        # These only run what was compiled.
        ("running", f"{MAIN} {PACKAGES}/torch/_dynamo/eval_frame.py:9:_fn", 0, "python"),
        ("running", f"{MAIN} {PACKAGES}/torch/_inductor/compile_fx.py:9:run", 0, "python"),
        ("running", f"{MAIN} {PACKAGES}/triton/runtime/autotuner.py:9:run", 0, "python"),
    ],
)
def test_each_cause_is_named_at_the_users_line(host, tmp_path, status, stack, flags, cause):
    host.span(status, 1500, 3000, stack, flags=flags)
    file, line = stack.split(":")[:2]
    rows = rows_until_launch(host, tmp_path)
    # These two are phases of their own, and so not in the steady state.
    in_steady_state = (
        {} if cause in ("compile", "no_request") else {(cause, f"{file}:{line}"): 1000}
    )
    assert rows == in_steady_state | LAUNCHING
    row = row_at(rows_by("line", tmp_path / "x.gtrace", idle=True), file, int(line))
    assert row["idle_ns"] == 1000 * US
    assert whole_trace(tmp_path / "x.gtrace")[cause, f"{file}:{line}"] == 1000


@pytest.mark.parametrize(("held", "named"), [(50, False), (500, True)])
def test_a_holder_that_is_known_for_a_moment_does_not_stand_for_the_wait(
    host, tmp_path, held, named
):
    host.span("lock", 2000, 2000 + held, MAIN, holder="child.py:5:start")
    host.span("lock", 2000 + held, 3000, MAIN)
    rows_until_launch(host, tmp_path)
    (process,) = report_of(tmp_path / "x.gtrace")["processes"]
    assert bool(process["idle"]["causes"][0]["holder"]) == named


def test_what_was_not_seen_is_unknown_and_blames_no_line(host, tmp_path):
    host.span("running", 2200, 2500, MAIN)
    host.span("running", 2000, 3000, "logger.py:3:run", tid=OTHER)
    assert rows_until_launch(host, tmp_path) == {
        ("python", "job.py:10"): 300,
        ("unknown", None): 700,
        **LAUNCHING,
    }


@pytest.mark.parametrize(
    ("inside", "holder"), [(f"data.py:31:decode {PILLOW}", "data.py:31"), (PILLOW, "Image.py:50")]
)
@pytest.mark.parametrize("workers", [0, 1])
def test_a_loaders_holder_is_the_line_that_makes_the_batch(host, tmp_path, inside, holder, workers):
    if workers:
        host.span("lock", 2000, 2300, LOADER, f"{WORKER} data.py:7:read")
        host.span("lock", 2300, 3000, LOADER, f"{WORKER} {inside}")
    else:
        host.span("running", 2000, 2300, f"{LOADER} data.py:7:read")
        host.span("running", 2300, 3000, f"{LOADER} {inside}")
    rows = rows_until_launch(host, tmp_path)
    assert rows == {("data_loader", "job.py:10", holder): 1000, **LAUNCHING}
    (process,) = report_of(tmp_path / "x.gtrace")["processes"]
    assert process["idle"]["causes"][0]["holder_ns"] == 700 * US


def test_a_library_call_is_one_row_at_the_users_line(host, tmp_path):
    for i in range(50):
        host.span("running", 2000 + 20 * i, 2020 + 20 * i, f"{MAIN} {PACKAGES}/PIL/f{i}.py:1:f")
    assert rows_until_launch(host, tmp_path) == {("python", "job.py:10"): 1000, **LAUNCHING}


def test_inside_a_librarys_loop_the_row_is_its_line_that_launches_nothing(tmp_path):
    host, loop = Host(), f"{MAIN} {PACKAGES}/transformers/trainer.py"
    host.launch(1000, 1010, 2000, f"{loop}:5:train")
    for i in range(50):
        stack = f"{loop}:8:train {PACKAGES}/PIL/f{i}.py:1:f"
        host.span("running", 2000 + 20 * i, 2020 + 20 * i, stack)
    assert rows_until_launch(host, tmp_path, stack=f"{loop}:5:train") == {
        ("python", "trainer.py:8"): 1000,
        ("cuda_call", "job.py:10"): 10,
    }


@pytest.mark.parametrize("launches", [True, False])
def test_a_hand_over_is_followed_only_to_a_thread_that_feeds_the_gpu(host, tmp_path, launches):
    if launches:
        host.launch(1100, 1110, 1120, tid=OTHER, gpu=1)
    # Only the last part of a long wait knows who ended it.
    host.span("lock", 1500, 2400, MAIN, "hook.py:4:hook")
    host.span("lock", 2400, 3000, MAIN, "hook.py:4:hook", waker_tid=OTHER)
    host.span("sleep", 1900, 3000, "hook.py:4:hook", tid=OTHER)
    row = ("sleep", "hook.py:4") if launches else ("lock", "job.py:10", "hook.py:4")
    rows = rows_until_launch(host, tmp_path)
    assert {key: us for key, us in rows.items() if key not in LAUNCHING} == {row: 1000}


def test_waking_from_a_wait_is_cudas_unless_it_takes_too_long(tmp_path):
    def rows(returned, *status):
        host = Host()
        host.launch(1000, 1010, 2000)
        host.call("cuStreamSynchronize", 1100, returned, "job.py:20:main")
        if status:
            host.span(*status, 2000, returned, "job.py:20:main")
        return rows_until_launch(host, tmp_path, returned)

    assert rows(2020, "running") == {("cuda_call", "job.py:20"): 20, **LAUNCHING}
    assert rows(9000) == {("unknown", "job.py:20"): 7000, **LAUNCHING}
    assert rows(9000, "throttled") == {("throttled", "job.py:20"): 7000, **LAUNCHING}


def test_the_host_is_not_blamed_for_work_that_it_has_launched(host, tmp_path):
    host.span("running", 2000, 9000, MAIN)
    host.launch(3000, 8000, 9000)
    assert idle_rows(host.write(tmp_path / "x.gtrace")) == {
        ("python", "job.py:10"): 1000,
        ("cuda_call", "job.py:90"): 5,
        ("unknown", "job.py:90"): 4995,
    }


def test_no_cause_is_named_where_untimed_work_may_have_kept_the_gpu_busy(host, tmp_path):
    host.span("running", 2000, 3000, MAIN)
    host.call("cuLaunchKernel", 1500, 1505)
    host.events[-1]["flags"] |= OPS_MISSING
    assert rows_until_launch(host, tmp_path) == {("unknown", None): 1010}
    (process,) = report_of(tmp_path / "x.gtrace", "--by", "line")["processes"]
    assert process["idle"]["causes"][0]["times_missing_ns"] == 1010 * US
    assert not any(row["site"] and row["site"]["line"] == 10 for row in process["by"]["rows"])


def test_no_cause_is_named_where_the_next_launch_was_lost(host, tmp_path):
    host.span("running", 2000, 3000, MAIN)
    host.launch(3000, 3010, 4000)
    host.events[-1:] = host.events[-1]["ops"]
    assert idle_rows(host.write(tmp_path / "x.gtrace")) == {("unknown", None): 1010}


def test_the_time_between_two_periods_is_not_idle(host, tmp_path):
    host.span("running", 2000, 2400, MAIN)
    host.add("GAP", 2400, 9000)
    host.launch(9000, 9010, 10_000)
    rows = rows_by("line", host.write(tmp_path / "x.gtrace"), idle=True)
    assert sum(row["idle_ns"] for row in rows) == 10 * US
    assert not idle_rows(tmp_path / "x.gtrace")


def test_a_gap_too_long_to_keep_is_still_explained_whole(host, tmp_path):
    for i in range(50_000):
        host.span("running", 2000 + 30 * i, 2010 + 30 * i, MAIN)
        host.span("io", 2010 + 30 * i, 2030 + 30 * i, MAIN)
    assert rows_until_launch(host, tmp_path, 1_502_000) == {
        ("io", "job.py:10"): pytest.approx(1_000_000, rel=0.001),
        ("python", "job.py:10"): pytest.approx(500_000, rel=0.001),
        **LAUNCHING,
    }


@pytest.fixture
def loading(host, tmp_path):
    host.span("lock", 1500, 2700, LOADER, f"{WORKER} data.py:31:decode")
    host.span("running", 2700, 3000, "job.py:12:main")
    host.launch(3000, 3010, 4000)
    return host.write(tmp_path / "loading.gtrace")


def test_tables_and_profiles_have_the_same_idle_time(loading, tmp_path):
    rows = rows_by("line", loading, idle=True)
    assert [row_at(rows, "job.py", line)["idle_ns"] / US for line in (10, 12, 90)] == [700, 300, 20]
    assert sum(row["idle_ns"] for row in rows_by("thread", loading, idle=True)) == 1020 * US
    assert {row["idle_ns"] for row in rows_by("range", loading, idle=True)} == {None}
    text = gputrace("report", loading, "--by", "line", env={"COLUMNS": 120}).stdout
    assert "GPU IDLE" in text and "700 us  69%" in text
    folded, profile = tmp_path / "x.folded", tmp_path / "x.pb.gz"
    gputrace("export", loading, "--weight", "idle", "-o", folded, "-o", profile)
    assert {(stack[1], stack[-1]): ns / US for stack, ns in read_folded(folded).items()} == {
        ("main (job.py:10)", "[idle: data_loader]"): 700,
        ("main (job.py:12)", "[idle: python]"): 300,
        ("main (job.py:90)", "[idle: cuda_call]"): 20,
    }
    total, entries = pprof_top(profile, "gpu_idle")
    assert (total, entries["[idle: data_loader]"][0]) == (1020 * US, 700 * US)


def test_a_selection_cuts_idle_time(loading):
    rows = rows_by("line", loading, "--from", "1500us", "--to", "2500us", idle=True)
    assert [row_at(rows, "job.py", line)["idle_ns"] / US for line in (10, 12)] == [200, 300]


CAUSES = dict(zip(STATUSES, STATUSES, strict=True)) | {
    "running": "python",
    "collecting": "gc",
    "runnable": "cpu_starved",
    "unseen": "python",
    "blocked": "unknown",
}
LENGTH = 12_000


class RandomJob:
    """Three threads, of which two launch, and a model that looks at every microsecond."""

    def __init__(self, seed):
        self.random, self.host = random.Random(seed), Host()
        self.states, self.calls, self.ops = {}, {}, []
        for tid in range(PID, PID + 3):
            self.add_spans(tid)
        for gpu, tid in enumerate((PID, OTHER)):
            self.add_launches(tid, gpu)
        # After the last operation there is no next launch to go by.
        self.host.launch(2 * LENGTH, 2 * LENGTH + 6, 2 * LENGTH + 7, "job.py:5:f")
        self.ops.append((2 * LENGTH + 6, 2 * LENGTH + 7, PID, 2 * LENGTH + 5, 5))
        self.calls |= {(PID, 2 * LENGTH + t): 5 for t in range(5)}

    def add_spans(self, tid):
        at = 1000
        while at < LENGTH:
            end, line = at + self.random.randint(1, 300), self.random.randint(1, 4)
            status = self.random.choice([*STATUSES, None, "lock", "lock", "lock"])
            waker = self.random.choice([other for other in range(PID, PID + 3) if other != tid])
            if status:
                self.host.span(status, at, end, f"job.py:{line}:f", tid=tid, waker_tid=waker)
                self.states |= {(tid, t): (status, line, waker) for t in range(at, end)}
            at = end

    def add_launches(self, tid, gpu):
        at, free = 1000, 0
        while at < LENGTH:
            line = self.random.randint(5, 6)
            start = max(free + 1, at + 5 + self.random.choice([1, 20, 100, 101, 250]))
            start += any(start == other[0] for other in self.ops)
            free = start + self.random.randint(1, 150)
            self.host.launch(at, start, free, f"job.py:{line}:f", tid, gpu)
            self.ops.append((start, free, tid, at + 5, line))
            self.calls |= {(tid, t): line for t in range(at, at + 5)}
            at += self.random.randint(6, 900)

    def own_row(self, tid, time):
        """Also whom it had handed over to."""
        status, line, waker = self.states.get((tid, time), (None, None, None))
        if (tid, time) in self.calls and status not in ("runnable", "throttled", "page_fault"):
            return ("cuda_call", self.calls[tid, time]), None
        return (CAUSES.get(status, "unknown"), line), status == "lock" and waker

    def row_at(self, time):
        start, _, tid, returned, line = min(op for op in self.ops if op[0] > time)
        if time >= returned:
            ready = max([returned, *(op[1] for op in self.ops if op[1] <= time)])
            return "cuda_call" if start - ready <= 100 else "unknown", line
        first, waker = self.own_row(tid, time)
        if waker not in (PID, OTHER):
            return first
        second, back = self.own_row(waker, time)
        return first if back == tid else second

    def rows(self, start, end):
        busy = {time for op in self.ops for time in range(op[0], op[1])}
        rows = Counter(self.row_at(time) for time in range(start, end) if time not in busy)
        return {(cause, line and f"job.py:{line}"): us for (cause, line), us in rows.items()}


FIRST_SEED = int(os.environ.get("PROPERTY_SEED", "0"))


@pytest.mark.parametrize(
    "seed", range(FIRST_SEED, FIRST_SEED + int(os.environ.get("PROPERTY_ROUNDS", "20")))
)
def test_the_rows_of_a_random_job_are_the_models(tmp_path, seed):
    job = RandomJob(seed)
    path = job.host.write(tmp_path / "x.gtrace")
    whole = job.rows(1000, 2 * LENGTH + 7)
    assert whole_trace(path) == whole
    (process,) = report_of(path)["processes"]
    assert all(us <= whole[row[:2]] for row, us in rows_of(process).items())
    verdict = process["verdict"]
    busy_ns = verdict["causes_ns"]["gpu"]
    assert process["idle"]["total_ns"] + busy_ns == pytest.approx(verdict["duration_ns"], rel=0.05)
