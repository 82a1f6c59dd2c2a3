# SPDX-License-Identifier: BSD-2-Clause
"""A saving stops at a limit that the loop does not wait for now: a supplier, or a deadline."""

import random
import sys

import pytest
from harness.advice import process_of
from harness.host_loops import Loader, Loop, at
from harness.idle import place
from harness.paths import PROGRAMS, SIM_RUN
from harness.run import trace

STEPS = 200
PROGRAM = PROGRAMS / "hidden_limits.py"


def run(program, *fixes):
    loop = Loop()
    program(loop, fixes)
    return loop, loop.finish()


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
    assert float(finding["evidence"].split()[3]) == pytest.approx(15, abs=0.5)
    assert "num_workers" in finding["remedy"]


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


@pytest.mark.parametrize("name", ["thread", "processes", "pool"])
def test_a_live_helper_is_seen_though_nothing_waits_for_it(tmp_path, name):
    assert marks_of(live(tmp_path, name), "to keep up") == ["helper"]


def test_a_thread_that_only_shares_a_lock_is_no_limit(tmp_path):
    process = live(tmp_path, "own_pace")
    assert marks_of(process, "to keep up") == []
    assert sync_share(process) > 0.35


def test_a_live_deadline(tmp_path):
    assert marks_of(live(tmp_path, "deadline"), "Raise the rate") == ["deadline"]
