# SPDX-License-Identifier: BSD-2-Clause
"""The plan, in exact time: each made-up loop is run again with the advice followed."""

import json
import re

import pytest
from harness.advice import found, process_of, words
from harness.following import analyse, check_gain, run
from harness.host_loops import (
    HOLDER_AWAITED_US,
    NOT_READY,
    Loop,
    at,
)
from harness.idle import HOLDER_COLLECTING, START_US
from harness.loops import Program, write_loop
from harness.model.records import POLL_LOOP, record
from harness.profiles import PID, US, Kineto
from harness.run import gputrace

STEPS = 100
COMPILER = f"{at(30)} /env/site-packages/torch/_dynamo/convert_frame.py:9:_compile"
JSON = "log.py:7:upload /usr/lib/python3.12/json/encoder.py:9:encode"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.gtrace"


def interrupted(status, us, every=1, stack=None, **fields):
    def program(loop, fixes):
        for step in range(STEPS):
            loop.launch(1000)
            loop.launch(2000, line=11)
            if "sync" not in fixes:
                loop.sync()
            if step % every == every // 2 and "cause" not in fixes:
                loop.spend(status, us, stack, **fields)

    return program


CAUSES = [
    (interrupted("collecting", 20_000, 10), "gc", "gc", 30, "gc.freeze()"),
    (interrupted("gil", 2000, holder=JSON), "gil", "gil", 7, "multiprocessing"),
    (interrupted("io", 20_000, 10), "io", "io", 30, "another thread"),
    (interrupted("io", 2000), "io", "io", 30, "Read ahead"),
    (interrupted("sleep", 20_000, 10), "io", "sleep", 30, "in the background"),
    (interrupted("sleep", 9000), "io", "sleep", 30, "Remove the sleep"),
    (interrupted("page_fault", 2000), "io", "page_fault", 30, "more memory"),
    (interrupted("running", 9000), "host_code", "python", 30, "Make it cheaper"),
    (interrupted("running", 20_000, 10), "host_code", "python", 30, "in the background"),
    (interrupted("throttled", 10_000, 5), "cpu_quota", "throttled", 30, "cpu.max"),
    (interrupted("runnable", 2000), "cpu_quota", "cpu_starved", 30, "more cores"),
    (interrupted("running", 20_000, 10, COMPILER), "recompile", "compile", 30, "shapes"),
    (interrupted("lock", 2000, holder=JSON), "io", "lock", 30, "Make its work faster"),
]


@pytest.mark.parametrize(("program", "kind", "cause", "line", "remedy"), CAUSES)
def test_the_cause_comes_before_the_sync_that_could_hide_it(
    path, program, kind, cause, line, remedy
):
    process = analyse(path, program)
    first = process["findings"][0]
    assert (first["kind"], first["cause"], first["site"]["line"]) == (kind, cause, line)
    assert remedy in first["remedy"]
    assert (first["saving_is"], first["plan_saving_ns"]) == ("predicted", first["saving_ns"])
    assert check_gain(process, first["saving_ns"], program, "cause") > 0.3
    all_ns = sum(finding["plan_saving_ns"] for finding in process["findings"])
    check_gain(process, all_ns, program, "cause", "sync")
    assert process["verdict"]["idle_cause"] == cause
    assert process["verdict"]["text"].startswith("The GPU is idle for ")


def test_a_wait_comes_before_host_code_that_gains_no_more(path):
    program = interrupted("running", 2000)
    process = analyse(path, program)
    assert found(process) == [("sync", 20), ("host_code", 30)]
    for finding, fix in zip(process["findings"], ("sync", "cause"), strict=True):
        check_gain(process, finding["saving_ns"], program, fix)
    assert process["findings"][1]["plan_saving_ns"] < STEPS * 10 * US
    assert "instead of the above, saves about 2.0" in words(path)


def test_a_cause_that_queued_work_covers_is_no_finding(path):
    def program(loop, _):
        for _ in range(STEPS):
            loop.launch(3000)
            loop.spend("collecting", 2000)
            loop.sync()

    assert found(analyse(path, program)) == []


def test_an_explicit_collection_is_told_to_stop(path):
    host = run(interrupted("collecting", 20_000, 10))[0].host
    line = {"file": host.string("job.py"), "line": 30, "text": b"gc.collect()"}
    host.definitions.append(record("SOURCE_LINE", **line))
    assert process_of(host.write(path))["findings"][0]["title"].startswith("Stop calling gc.")


def test_a_function_of_several_lines_is_one_finding(path):
    def program(loop, fixes):
        for step in range(STEPS):
            loop.launch(3000)
            loop.sync()
            for line, status in enumerate(["running", "io", "io"] * (step % 10 == 5), 60):
                us = 0 if fixes else 12_000 if line == 61 else 9000
                loop.spend(status, us, f"{at(30)} job.py:{line}:save")

    process = analyse(path, program)
    assert found(process) == [("io", 61), ("sync", 20)]
    assert "everything inside the call at job.py:30 in main()" in process["findings"][0]["evidence"]
    check_gain(process, process["findings"][0]["saving_ns"], program, "cause")


def test_time_without_a_cpu_goes_away_with_the_code_that_it_interrupts(path):
    def program(loop, fixes):
        for _ in range(STEPS):
            loop.launch(3000)
            loop.sync()
            for status, us in [("running", 5000), ("runnable", 1000), ("running", 5000)]:
                loop.spend(status, 0 if fixes else us)

    process = analyse(path, program)
    assert found(process)[0] == ("host_code", 30)
    check_gain(process, process["findings"][0]["saving_ns"], program, "cause")


def test_brief_collections_by_the_thread_that_holds_the_gil_go_with_that_thread(path):
    def program(loop, _):
        for _ in range(STEPS):
            loop.launch(3000)
            loop.sync()
            loop.spend("gil", 4000, holder=JSON)
            loop.spend("gil", 1000, holder=JSON, flags=HOLDER_COLLECTING)

    process = analyse(path, program)
    assert found(process) == [("gil", 7), ("sync", 20)]
    assert process["findings"][0]["saving_ns"] == process["verdict"]["steps"] * 5000 * US


def test_waits_that_hide_each_other_are_the_alternative_to_host_code_together(path):
    def program(loop, fixes):
        for _ in range(STEPS):
            for line in (20, 21):
                loop.launch(3000 if line == 20 else 20, line=line - 10)
                if "syncs" not in fixes:
                    loop.sync(line)
            loop.spend("running", 0 if "code" in fixes else 9000)

    process = analyse(path, program)
    assert found(process) == [("host_code", 30), ("sync", 20), ("sync", 21)]
    code, *syncs = process["findings"]
    check_gain(process, code["saving_ns"], program, "code")
    for sync in syncs:
        assert check_gain(process, sync["saving_ns"], program, "syncs") > 0.2
        assert sync["plan_saving_ns"] < STEPS * 50 * US
    assert "instead of the above, and together with the next change, saves about 3.0" in words(path)


def test_two_findings_at_one_line_name_their_callers(path):
    def program(loop, _):
        for _ in range(STEPS):
            for line in (30, 31):
                loop.launch(3000, line=line - 20)
                loop.sync()
                loop.spend("sleep", 9000, f"{at(line)} job.py:60:rest")

    sleeps = [f for f in analyse(path, program)["findings"] if f["site"]["line"] == 60]
    callers = [re.search(r"called from (\S+)", finding["evidence"])[1] for finding in sleeps]
    assert sorted(callers) == ["job.py:30", "job.py:31"]


def test_waiting_for_requests_is_no_fault_and_no_saving(path):
    def program(loop, _):
        for step in range(STEPS):
            loop.wait_until("no_request", START_US + step * 10_000)
            loop.launch(3000)
            loop.sync()
            loop.spend("collecting", 2000)

    process = analyse(path, program)
    assert found(process) == []
    assert process["savings"]["all_sites_ns"] < 3000 * US
    assert "no requests" in [phase["name"] for phase in process["phases"]]


@pytest.mark.parametrize("evidence", ["flag", "spans"])
def test_a_reply_comes_sooner_if_it_is_asked_for_sooner(path, evidence):
    def program(loop, fixes):
        idle_since = loop.now
        for _ in range(STEPS):
            loop.launch(3000)
            if not fixes:
                loop.sync()
            if evidence == "spans":
                loop.host.span("lock", idle_since, loop.now, tid=PID + 1, waker_tid=PID)
            flags = HOLDER_AWAITED_US * (evidence == "flag")
            loop.spend("lock", 2000, waker_tid=PID + 1, flags=flags)
            idle_since = loop.now

    process = analyse(path, program)
    assert check_gain(process, process["sync_sites"][0]["saving_ns"], program, "sync") > 0.3


def test_a_profiled_step_that_begins_with_host_code_counts_it(tmp_path):
    """The first of them comes before any call."""
    program = Program()
    for step in range(3):
        program.trace.span("user_annotation", f"ProfilerStep#{step}", program.now, 10_005)
        program.trace.span("python_function", "data.py(7): decode", program.now + 1, 8999)
        program.host(9000)
        program.model()
        program.sync()
    process = process_of(program.trace.write(tmp_path / "trace.json"))
    assert (process["verdict"]["steps"], found(process)[0]) == (3, ("host_code", 7))
    assert process["findings"][0]["saving_ns"] == pytest.approx(3 * 9000 * US, rel=0.01)


def test_a_long_traces_plan_is_that_of_a_short_one(tmp_path):
    def shares(steps):
        trace = Kineto()
        for start in range(1000, 1000 + steps * 1000, 1000):
            trace.launch("step", start, start + 10, 600)
            trace.call("cudaStreamSynchronize", start + 10, 605)
            trace.call("cudaDeviceSynchronize", start + 620, 5)
        done = gputrace("report", trace.write(tmp_path / f"{steps}.json"), "--json")
        (process,) = json.loads(done.stdout)["processes"]
        whole_ns = process["verdict"]["duration_ns"]
        return [finding["plan_saving_ns"] / whole_ns for finding in process["findings"]]

    # A step is three tasks, so this is four schedules, of which only parts are kept.
    for steps in (200, 50_000):
        assert shares(steps) == pytest.approx([0.01, 0.39], abs=0.005)


def test_two_pairs_that_hide_each_other_are_two_sets_without_the_innocent(tmp_path):
    def step(program):
        for line, host in [(20, 2000), (40, 1000)]:
            program.model(4000, line=line - 10)
            program.item(line)
            program.drain(line=line + 1)
            program.host(host)
        program.model(4000, line=50)
        program.sync(line=60)

    path = write_loop(tmp_path / "trace.json", step)
    process = process_of(path)
    assert [line for _, line in found(process)] == [20, 21, 40, 41]
    assert [f["together_with_next"] for f in process["findings"]] == [1, 0, 1, 0]
    savings = [f["plan_saving_ns"] / process["verdict"]["steps"] / US for f in process["findings"]]
    assert savings == pytest.approx([0, 2000, 0, 1000], abs=30)
    assert words("--full", path).count("together with the next change, saves about") == 2


def test_the_evidence_supports_a_saving_that_is_not_in_the_gap_after_the_wait(tmp_path):
    def step(program):
        program.model(4000)
        program.item()
        program.launch("zero", 10, line=21)
        program.host(3000)

    (finding,) = process_of(write_loop(tmp_path / "trace.json", step))["findings"]
    assert finding["evidence"].endswith("running ahead, and the GPU idles 3.00 ms a step in all.")


@pytest.mark.parametrize(
    ("memory", "wait", "advised", "done"),
    [
        ("Pageable", True, "pin_memory=True and non_blocking=True", "nothing"),
        ("Pageable", False, "pin_memory=True", "non_blocking"),
        ("Pinned", True, "non_blocking=True", "pin"),
        ("Pinned", 21, "wait on an event", "non_blocking"),
    ],
)
def test_advice_on_a_copy_leaves_out_what_is_done(tmp_path, memory, wait, advised, done):
    def step(program: Program):
        program.model(4000)
        program.copy("HtoD", memory, 1 << 20, 100, wait=wait)
        program.host(3000)

    remedy = process_of(write_loop(tmp_path / "trace.json", step))["findings"][0]["remedy"]
    assert advised in remedy
    assert done not in remedy


def polls(loop, until, count, result=0):
    loop.host.call("cuStreamQuery", loop.now, until, at(20))
    event = loop.host.events[-1]
    event.update(count=count, result=result, flags=event["flags"] | POLL_LOOP * (count > 2))
    loop.now = until


@pytest.mark.parametrize("when", ["in the middle", "before its last poll", "inside its last poll"])
def test_a_poll_loop_that_loses_its_cpu_saves_as_much_as_it_would(path, when):
    def program(loop, fixes):
        for _ in range(STEPS):
            loop.launch(20_000)
            if fixes:
                pass
            elif when == "inside its last poll":
                loop.host.span("runnable", loop.tail - 1000, loop.tail + 8000, at(20))
                polls(loop, loop.tail + 8000, 1000)
            else:
                polls(loop, loop.now + 5000, 1000, NOT_READY)
                loop.now += 12_000 if when == "in the middle" else 22_000
                polls(loop, max(loop.now, loop.tail) + 6, 500 if when == "in the middle" else 1)
            loop.now += 15_000

    process = analyse(path, program)
    assert check_gain(process, process["sync_sites"][0]["saving_ns"], program, "polls") > 0.4


def test_a_thread_that_starts_during_a_wait_does_not_gain_that_wait(path):
    loop = Loop()
    for _ in range(30):
        loop.launch(100)
    loop.launch(50_000)
    loop.host.launch(2000, 2009, 102_000, at(40), tid=PID + 1, gpu=1)
    loop.sync()
    loop.launch(100)
    assert process_of(loop.host.write(path))["savings"]["all_sites_ns"] == 0


def test_periods_save_what_their_files_do(tmp_path):
    """Each begins by waiting for work from before it, which no change within it would remove."""
    paths = []
    for period in range(3):
        program = Program()
        program.now += period * 10**6
        program.trace.op("earlier", 10**6, program.now, 20_000)
        program.tails[7] = program.now + 20_000
        for _ in range(5):
            program.sync()
            program.host(5000)
            program.model()
        paths.append(program.trace.write(tmp_path / f"{period}.json"))
    alone_ns = sum(process_of(path)["savings"]["all_sites_ns"] for path in paths)
    assert process_of(tmp_path)["savings"]["all_sites_ns"] == alone_ns > 0


def test_a_stall_at_the_end_of_an_event_sync_is_replayed_once(path):
    loop = Loop()
    for _ in range(STEPS):
        loop.launch(3000)
        loop.host.call("cuEventRecord", loop.now, loop.now + 1, at(11))
        loop.host.call("cuEventSynchronize", loop.now + 1, loop.tail + 2000, at(20))
        for call in loop.host.events[-2:]:
            call["object"] = 1
        loop.host.span("runnable", loop.tail, loop.tail + 2000, at(20))
        loop.now = loop.tail + 2000
    savings = process_of(loop.host.write(path))["savings"]
    assert savings["replayed_ns"] == savings["recorded_ns"]
