# SPDX-License-Identifier: BSD-2-Clause
"""A saving stops at a limit that the loop does not wait for now: a supplier, or a deadline."""

import random
import sys

import pytest
from harness.advice import process_of
from harness.following import run
from harness.host_loops import Loader, Loop, at
from harness.idle import NEEDED, QUEUE_FULL, START_US, WOKEN, place, rows_of
from harness.model.records import COPY, DEVICE_TIMES, NO_PROBES
from harness.paths import PROGRAMS, SIM_RUN
from harness.profiles import PID
from harness.run import trace

STEPS = 200
PROGRAM = PROGRAMS / "hidden_limits.py"


def gain_of(program, *fixes):
    return pytest.approx(1 - run(program, *fixes)[1] / run(program)[1], abs=0.02)


def analyse(directory, program):
    return process_of(run(program)[0].host.write(directory / "job.gtrace"))


def share(process, ns):
    return ns / process["verdict"]["duration_ns"]


def sync_share(process):
    most = max(process["sync_sites"], key=lambda site: site["count"])
    return most["saving_ns"] / process["savings"]["recorded_ns"]


def launch_and_sync(loop, fixes):
    loop.launch(10_000)
    if "sync" not in fixes:
        loop.sync()


def with_workers(workers, step_us):
    def program(loop, fixes):
        loader = Loader(loop, 4 * workers if "workers" in fixes else workers, prefetch=1)
        loader.is_watched = True
        for _ in range(STEPS):
            loader.take(workers * step_us)
            loop.spend("running", 10_000)
            launch_and_sync(loop, fixes)

    return program


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("step_us", [5000, 12_000, 15_000, 19_900])
def test_a_sync_saves_only_until_the_workers_fall_behind(tmp_path, workers, step_us):
    program = with_workers(workers, step_us)
    process = analyse(tmp_path, program)
    assert sync_share(process) == gain_of(program, "sync")
    plan = [finding for finding in process["findings"] if finding["kind"] != "host_code"]
    assert [finding["kind"] for finding in plan] == ["sync", "data_loader"][: 1 + (step_us > 5000)]
    planned_ns = sum(finding["plan_saving_ns"] for finding in plan)
    assert share(process, planned_ns) == gain_of(program, "sync", "workers")


def test_the_finding_gives_each_workers_line_and_its_work_for_a_step(tmp_path):
    finding = analyse(tmp_path, with_workers(4, 15_000))["findings"][1]
    assert (place(finding["site"]), finding["cause"]) == ("data.py:31", "data_loader")
    assert float(finding["evidence"].split()[5]) == pytest.approx(15, abs=0.5)
    assert "num_workers" in finding["remedy"]


def with_helper(flags, work_us, stack="job.py:7:helper"):
    def program(loop, fixes):
        for _ in range(STEPS):
            loop.host.supply(loop.now, PID + 1, work_us, stack, flags)
            loop.spend("running", 10_000)
            launch_and_sync(loop, fixes)

    return program


@pytest.mark.parametrize(
    ("flags", "work_us", "saved", "basis", "words"),
    [
        (WOKEN | NEEDED, 15_000, 0.25, "predicted", None),
        (NEEDED, 15_000, 0.25, "predicted", None),
        (NEEDED, 20_000, 0.5, "at_most", "whether that could keep up is unknown"),
        (WOKEN, 15_000, 0.5, "at_most", "ms a step for the loop, at job.py:7"),
        (WOKEN, 9000, 0.5, "predicted", None),
    ],
    ids=["at a full queue", "ahead", "flat out", "perhaps a logger", "fast enough"],
)
def test_a_helper_is_a_limit_or_a_condition(tmp_path, flags, work_us, saved, basis, words):
    process = analyse(tmp_path, with_helper(flags, work_us))
    (sync,) = [finding for finding in process["findings"] if finding["kind"] == "sync"]
    assert share(process, sync["saving_ns"]) == pytest.approx(saved, abs=0.02)
    assert sync["saving_is"] == basis
    assert words in sync["evidence"] if words else "job.py:7" not in sync["evidence"]


@pytest.mark.parametrize(("flags", "saved"), [(NEEDED, 0.25), (WOKEN, 0.5)])
def test_a_helper_may_have_no_stack(tmp_path, flags, saved):
    process = analyse(tmp_path, with_helper(flags, 15_000, stack=""))
    (sync,) = [finding for finding in process["findings"] if finding["kind"] == "sync"]
    assert share(process, sync["saving_ns"]) == pytest.approx(saved, abs=0.02)


def test_of_a_pool_the_worker_that_is_known_to_be_needed_stands_for_all(tmp_path):
    def program(loop, fixes):
        launch_and_sync(loop, fixes)
        for worker in (1, 2):
            loop.host.supply(loop.now + worker, PID + worker, 0, "job.py:7:helper", WOKEN)
        for step in range(40):
            loop.spend("running", 10_000)
            launch_and_sync(loop, fixes)
            if step % 5 == 4:
                loop.host.supply(loop.now - 10, PID + 2, 75_000, "job.py:7:helper", NEEDED)

    process = analyse(tmp_path, program)
    (sync,) = [finding for finding in process["findings"] if finding["kind"] == "sync"]
    assert share(process, sync["saving_ns"]) == pytest.approx(0.25, abs=0.03)


def test_a_prefetchers_copy_does_not_take_the_blame_for_the_loops_sleep(tmp_path):
    def program(loop, _):
        for _ in range(STEPS):
            start = loop.now
            loop.host.supply(start, PID + 1, 0, "job.py:7:fetch", WOKEN | NEEDED | QUEUE_FULL)
            loop.host.span("sleep", start, start + 20_000, "job.py:7:fetch", tid=PID + 1)
            loop.host.launch(start + 20_000, start + 20_010, start + 20_011, tid=PID + 1)
            loop.host.events[-1]["ops"][0]["kind"] = COPY
            launch_and_sync(loop, ())
            loop.spend("sleep", 20_000)

    rows = rows_of(analyse(tmp_path, program))
    assert rows["sleep", "job.py:30"] > 0.99 * sum(rows.values())


def test_only_what_comes_before_an_answer_is_a_servers_finding(tmp_path):
    def program(loop, _):
        for step in range(STEPS):
            loop.wait_until("no_request", START_US + step * 30_000)
            loop.spend("sleep", 5000, at(31))
            launch_and_sync(loop, ())
            loop.spend("sleep", 5000, at(32))

    (finding,) = analyse(tmp_path, program)["findings"]
    assert (place(finding["site"]), finding["saving_is"]) == ("job.py:31", "estimate")


def paced(status, length_us, seed):
    def program(loop, fixes):
        chance, deadline = random.Random(seed), loop.now
        for _ in range(STEPS):
            deadline += 30_000
            late_us = chance.randrange(60)
            loop.spend(status, length_us(chance, deadline - loop.now) + late_us, at(40))
            loop.launch(chance.randrange(500, 1500))
            launch_and_sync(loop, fixes)

    return program


LENGTHS = {
    "deadline": lambda chance, left_us: left_us,
    "fixed": lambda chance, left_us: 15_000,
    "random": lambda chance, left_us: chance.randrange(14_000, 16_000),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("status", ["sleep", "running"])
def test_only_a_deadline_takes_up_what_a_sync_saves(tmp_path, status, length, seed):
    program = paced(status, LENGTHS[length], seed)
    process = analyse(tmp_path, program)
    assert sync_share(process) == gain_of(program, "sync")
    told = [finding for finding in process["findings"] if "every 30.0 ms" in finding["evidence"]]
    assert [place(finding["site"]) for finding in told] == ["job.py:40"] * (length == "deadline")


@pytest.mark.parametrize(
    "work_us", [(12_000, 12_001), (20_000, 42_000)], ids=["even", "often late"]
)
def test_a_frame_rate_holds_whatever_the_frames_take(tmp_path, work_us):
    def program(loop, fixes):
        chance, deadline = random.Random(1), loop.now
        for _ in range(2 * STEPS):
            deadline = max(deadline + 40_000, loop.now + 39_700)
            work = chance.randrange(*work_us) + chance.randrange(40)
            loop.spend("sleep", 0 if fixes else work, at(39))
            launch_and_sync(loop, ())
            if loop.now < deadline:
                loop.wait_until("sleep", deadline + chance.randrange(40), at(40))

    process = analyse(tmp_path, program)
    alone = [f for f in process["findings"] if f["saving_is"] == "predicted"]
    gains = {place(finding["site"]): share(process, finding["saving_ns"]) for finding in alone}
    assert gains.get("job.py:39", 0) == gain_of(program, "work")


@pytest.mark.parametrize("seed", range(8))
def test_steps_that_happen_to_last_whole_milliseconds_have_no_deadline(tmp_path, seed):
    def program(loop, fixes):
        chance = random.Random(seed)
        for _ in range(STEPS):
            loop.spend("sleep", 9985 + chance.randint(-8, 8))
            launch_and_sync(loop, fixes)

    assert sync_share(analyse(tmp_path, program)) == gain_of(program, "sync")


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("limits_rate", [True, False])
def test_a_rate_limit_shows_in_the_few_steps_that_are_longer(tmp_path, limits_rate, seed):
    """In the others, the sleep's own overrun varies more than the loop does."""

    def program(loop, fixes):
        chance = random.Random(seed)
        for _ in range(STEPS // 2):
            began = loop.now
            loop.launch(10_000 + (chance.randrange(500, 3000) if chance.random() < 0.1 else 0))
            launch_and_sync(loop, fixes)
            asked_us = began + 50_000 - loop.now if limits_rate else 30_000
            loop.spend("sleep", asked_us + chance.randrange(50, 150))

    assert sync_share(analyse(tmp_path, program)) == gain_of(program, "sync")


@pytest.mark.parametrize("seed", range(3))
def test_samples_that_blur_where_a_sleep_begins_make_no_deadline_of_it(tmp_path, seed):
    loop, chance = Loop(flags=DEVICE_TIMES | NO_PROBES), random.Random(seed)
    for _ in range(STEPS):
        blur_us = chance.randint(-1500, 1500)
        loop.spend("lock", 30_000 + blur_us, at(39))
        loop.spend("sleep", 12_000 - blur_us, at(40))
        launch_and_sync(loop, ())
    loop.finish()
    process = process_of(loop.host.write(tmp_path / "job.gtrace"))
    gains = {place(each["site"]): share(process, each["saving_ns"]) for each in process["findings"]}
    assert gains["job.py:39"] == pytest.approx(30 / 52, abs=0.02)


def live(directory, name):
    traced = trace(directory, [SIM_RUN, sys.executable, PROGRAM, name])
    return max(traced.report["processes"], key=lambda process: process["device_ops"])


def marks_of(process, words):
    lines = PROGRAM.read_text().splitlines()
    return [
        lines[finding["site"]["line"] - 1].split("# ")[-1]
        for finding in process["findings"]
        if words in finding["title"]
    ]


@pytest.mark.parametrize("name", ["thread", "processes", "pool", "all_at_once"])
def test_a_live_helper_is_seen_though_nothing_waits_for_it(tmp_path, name):
    assert marks_of(live(tmp_path, name), "to keep up") == ["helper"]


@pytest.mark.parametrize(("name", "is_a_condition"), [("own_pace", False), ("logger", True)])
def test_a_thread_that_the_loop_takes_nothing_from_is_no_limit(tmp_path, name, is_a_condition):
    process = live(tmp_path, name)
    assert marks_of(process, "to keep up") == []
    (sync,) = [finding for finding in process["findings"] if finding["kind"] == "sync"]
    assert ("for the loop, at" in sync["evidence"]) == is_a_condition


def test_a_live_deadline(tmp_path):
    assert marks_of(live(tmp_path, "deadline"), "Raise the rate") == ["deadline"]
