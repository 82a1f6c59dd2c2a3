# SPDX-License-Identifier: BSD-2-Clause
"""The plan for loops with a DataLoader, in exact time, with its advice followed."""

import json

import pytest
from harness.advice import found, process_of, words
from harness.following import analyse, check_gain, run
from harness.host_loops import (
    HOLDER_STARTING,
    NEXT,
    TORCH,
    WORKER,
    Loader,
    at,
)
from harness.idle import place
from harness.loops import Program

STEPS = 100


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.gtrace"


def loading(workers, batch_us, host_us=0, slow_every=0, pause_us=0, unpacking_us=0):
    def program(loop, fixes):
        loader = Loader(loop, 64 if "workers" in fixes else workers)
        for step in range(3 * STEPS):
            slow = slow_every and step % slow_every == slow_every - 1
            loader.take(batch_us * (20 if slow else 1), unpacking_us)
            loop.now += host_us
            loop.launch(1000)
            loop.launch(2000, line=11)
            if "sync" not in fixes:
                loop.sync()
            if step % 50 == 25 and "pause" not in fixes:
                loop.spend("io", pause_us)

    return program


@pytest.mark.parametrize("workers", [0, 1, 2, 8])
def test_a_slow_loader_comes_first_and_the_sync_only_gains_after_it(path, workers):
    program = loading(workers, 10_000 * max(workers, 1), host_us=2000)
    process = analyse(path, program)
    assert found(process) == [("data_loader", 5), ("sync", 20)]
    loader, sync = process["findings"]
    assert place(loader["holder"]) == "data.py:31"
    assert loader["title"].startswith("Add more" if workers else "Give the DataLoader workers")
    assert loader["title"].endswith(f"(now {workers})")
    check_gain(process, loader["saving_ns"], program, "workers")
    check_gain(process, loader["saving_ns"] + sync["plan_saving_ns"], program, "workers", "sync")
    (site,) = (site for site in process["sync_sites"] if site["site"]["line"] == 20)
    assert (check_gain(process, site["saving_ns"], program, "sync") < 0.03) == bool(workers)
    assert (sync["saving_is"] == "together") == bool(workers)


def test_a_loader_that_mostly_waits_for_the_loop_does_not_cancel_a_saving(path):
    program = loading(2, 2000, host_us=2000, slow_every=60)
    process = analyse(path, program)
    (site,) = (site for site in process["sync_sites"] if site["site"]["line"] == 20)
    assert site["saving_ns"] / process["verdict"]["duration_ns"] == pytest.approx(
        1 - run(program, "sync")[1] / run(program)[1], rel=0.1
    )
    (loader,) = (f for f in process["findings"] if f["kind"] == "data_loader")
    assert "prefetch_factor" in loader["remedy"]


@pytest.mark.parametrize(
    ("workers", "batch_us", "slow_every", "advice"),
    [
        (1, 4000, 40, "Let the DataLoader prefetch"),
        (2, 8000, 40, "Let the DataLoader prefetch"),
        (1, 8000, 120, "Add more"),
        (20, 200_000, 0, "Add more"),
    ],
    ids=["one keeps up", "two keep up", "one falls behind", "many fall behind"],
)
def test_unpacking_each_batch_is_no_sign_of_too_few_workers(
    path, workers, batch_us, slow_every, advice
):
    program = loading(workers, batch_us, 2000, slow_every, unpacking_us=300)
    (loader,) = loader_findings(analyse(path, program))
    assert loader["title"].startswith(advice)


def test_a_slow_loader_that_rests_in_a_pause_goes_on_sooner_without_it(path):
    program = loading(1, 10_000, pause_us=400_000)
    process = analyse(path, program)
    (pause,) = (f for f in process["findings"] if f["kind"] == "io")
    assert pause["saving_ns"] / process["verdict"]["duration_ns"] == pytest.approx(
        1 - run(program, "pause")[1] / run(program)[1], rel=0.1
    )


def test_workers_that_restart_are_told_to_persist(path):
    def program(loop, fixes):
        for _ in range(30):
            loader = Loader(loop, 1, start_us=0 if fixes else 50_000)
            for _ in range(20):
                loader.take(500)
                loop.launch(1000)
                loop.launch(2000, line=11)
            loop.sync()

    process = analyse(path, program)
    first = process["findings"][0]
    assert (first["kind"], first["site"]["line"]) == ("data_loader", 5)
    assert "persistent_workers=True" in first["remedy"]
    check_gain(process, first["saving_ns"], program, "persistent")


@pytest.mark.parametrize(
    ("function", "step", "is_restart"),
    [("_get_iterator", 0, False), ("_shutdown_workers", 19, False), ("_get_iterator", 10, True)],
)
def test_workers_start_and_stop_once_even_if_they_persist(tmp_path, function, step, is_restart):
    program = Program()
    program.launch("init", 10)
    for number in range(20):
        start = program.now
        if number == step:
            loader = "torch/utils/data/dataloader.py"
            frames = ["train.py(5): main", f"{loader}(480): __iter__", f"{loader}(410): {function}"]
            for depth, frame in enumerate(frames):
                program.trace.span("python_function", frame, start + depth, 50_000 - 2 * depth)
            program.host(50_000)
        program.launch("gemm", 3000)
        program.sync()
        program.trace.span("user_annotation", f"ProfilerStep#{number}", start, program.now - start)
    findings = process_of(program.trace.write(tmp_path / "trace.json"))["findings"]
    assert ("persistent_workers" in json.dumps(findings)) == is_restart


def profile_with_restarts(path, epoch_steps=5, unexplained_us=0, sleeps=()):
    """Each epoch restarts the workers for 18 ms, and has the sleeps."""
    program, loader = Program(), "torch/utils/data/dataloader.py"
    stacks = [
        [f"{loader}(410): _get_iterator", "multiprocessing/context.py(280): _Popen"],
        [f"{loader}(700): __next__", f"{loader}(1200): _try_get_data"],
    ]
    program.launch("init", 10)
    for number in range(20):
        start = program.now
        for frames in stacks * (number % epoch_steps == 2):
            for depth, frame in enumerate(["train.py(5): main", *frames]):
                program.trace.span("python_function", frame, program.now + depth, 9000 - 2 * depth)
            program.host(9000)
        for line, us in enumerate(sleeps * (number % epoch_steps == 4), 21):
            for depth, frame in enumerate([f"train.py({line}): main", "<built-in function sleep>"]):
                program.trace.span("python_function", frame, program.now + depth, us - 2 * depth)
            program.host(us)
        program.host(unexplained_us)
        program.launch("gemm", 3000)
        program.sync()
        program.trace.span("user_annotation", f"ProfilerStep#{number}", start, program.now - start)
    return process_of(program.trace.write(path))


def test_a_profile_only_bounds_what_persistent_workers_save(tmp_path):
    (finding,) = loader_findings(profile_with_restarts(tmp_path / "trace.json"))
    assert "persistent_workers" in finding["remedy"]
    assert finding["saving_is"] == "at_most"
    assert "includes their first batch" in finding["evidence"]


def test_a_set_with_a_bound_in_it_has_only_a_bound(tmp_path):
    path = tmp_path / "trace.json"
    process = profile_with_restarts(
        path, epoch_steps=10, unexplained_us=36_000, sleeps=[18_000] * 2
    )
    pauses = [finding for finding in process["findings"] if finding["cause"]]
    assert [finding["together_with_next"] for finding in pauses] == [2, 1, 0]
    assert {finding["saving_is"] for finding in pauses} == {"at_most"}
    assert "together with the next 2 changes, saves at most" in words(path)


def epochs(batch_us, start_us=0):
    def program(loop, fixes):
        count, steps = (1, 120) if "longer" in fixes else (30, 4)
        for _ in range(count):
            loader = Loader(loop, 8 if "workers" in fixes else 2, start_us, persisted=not start_us)
            for _ in range(steps):
                loader.take(batch_us)
                loop.launch(4000)
                loop.launch(6000, line=11)
                loop.sync()

    return program


def loader_findings(process):
    return [finding for finding in process["findings"] if finding["kind"] == "data_loader"]


def test_more_workers_are_not_advised_for_an_epochs_first_batch(path):
    program = epochs(15_000)
    assert run(program, "workers")[1] == run(program)[1]
    process = analyse(path, program)
    (finding,) = loader_findings(process)
    assert finding["title"] == "Make the DataLoader's epochs longer"
    assert finding["count"] in (29, 30)
    check_gain(process, finding["saving_ns"], program, "longer")


def test_longer_epochs_are_not_advised_if_the_workers_cannot_keep_up(path):
    program = epochs(60_000)
    process = analyse(path, program)
    (finding,) = loader_findings(process)
    assert finding["title"] == "Add more DataLoader workers (now 2)"
    check_gain(process, finding["saving_ns"], program, "workers")


def test_workers_that_are_first_waited_for_in_different_steps_have_not_restarted(path):
    def program(loop, _):
        for step in range(STEPS):
            if 20 <= step < 24:
                stack = f"{at(5)} {NEXT}"
                loop.spend("lock", 20_000, stack, holder=WORKER, flags=HOLDER_STARTING)
            loop.launch(1000)
            loop.launch(2000, line=11)
            loop.sync()

    assert not loader_findings(analyse(path, program))


def test_a_loader_that_an_iterator_calls_from_several_lines_restarts_in_one_finding(path):
    def program(loop, fixes):
        for step in range(STEPS):
            for line, function in [(72, "_shutdown_workers"), (70, "_get_iterator")]:
                stack = f"{at(5)} wrap.py:{line}:__iter__ {TORCH}/dataloader.py:480:{function}"
                loop.spend("running", 5000 * (step % 5 == 0 and not fixes), stack)
            loop.launch(1000)
            loop.launch(2000, line=11)
            loop.sync()

    process = analyse(path, program)
    (finding,) = loader_findings(process)
    check_gain(process, finding["saving_ns"], program, "persistent")


def test_new_workers_keep_their_pace_from_their_start(path):
    def program(loop, fixes):
        for _ in range(30):
            loader = Loader(loop, 2, start_us=5000)
            for _ in range(6):
                loader.take(20_000)
                loop.spend("running", 100, f"{at(5)} {NEXT}")
                loop.launch(6000)
                if not fixes:
                    loop.sync()

    process = analyse(path, program)
    check_gain(process, process["sync_sites"][0]["saving_ns"], program, "sync")
