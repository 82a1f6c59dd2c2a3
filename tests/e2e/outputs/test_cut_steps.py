# SPDX-License-Identifier: BSD-2-Clause
"""Seeded programs, cut at random points: the part has the steps and phases that the run had there.

A selection sees the whole trace. An exported part stands for a trace that began in mid-run.
"""

import collections
import functools
import itertools
import os
import re

import pytest
from harness.advice import process_of, words
from harness.profiles import US
from harness.run import gputrace, report_of
from harness.stepping import Job, check_phases_cover, counts, main_phase

seeded = pytest.mark.parametrize("seed", range(int(os.environ.get("STEP_SEEDS", "2"))))
CUTS = 6
Step = collections.namedtuple("Step", "phase start_ns end_ns")


class Run(Job):
    def __init__(self, seed, lines=None):
        super().__init__(seed, lines)
        self.steps = []

    def add(self, phase, body, *arguments):
        start = self.tails[7]
        body(*arguments)
        self.steps.append(Step(phase, start * US, self.tails[7] * US))

    def save(self, directory):
        path = directory / "whole.gtrace"
        gputrace("export", self.write(directory / "trace.json"), "-o", path)
        return path


def plain_step(run):
    for line, name in enumerate(("fwd", "net_bwd", "update"), 7):
        run.kernel(name, line, 1000)
    run.sync(13)


def plain_batch(run):
    run.host(500)
    run.kernel("fwd", 18, 1000)
    run.kernel("accuracy", 19, 300)
    run.sync(20)


def layered_step(run, update, micro_batches):
    run.host(300)
    for _ in range(micro_batches):
        run.forward()
        run.back()
    with run.inside("Optimizer.step#SGD.step" if update == "marked" else "update"):
        run.kernel(update, 40)
    run.item(41)


def layered_batch(run):
    run.host(300)
    run.forward()
    run.item(50)


def epochs(run, step, batch, *arguments):
    # An evaluation with fewer kernels than one step has would stay in that step.
    steps, batches = run.random.randint(12, 25), run.random.randint(7, 15)
    for _ in range(4):
        for _ in range(steps):
            run.add("training", step, run, *arguments)
        for _ in range(batches):
            run.add("evaluation", batch, run)


def checkpoints(run):
    def step(number):
        if number % 20 == 19:
            with run.inside("torch/serialization.py(9): save", "python_function"):
                run.host(30_000)
                for _ in range(12):
                    run.copy("DtoH", "Pageable", 1 << 20, 100, line=60)
        layered_step(run, "update", 1)

    for number in range(70):
        run.add("training", step, number)


def calls(run, sampler, first, later):
    def token(number):
        if not number:
            run.host(2000)
            run.kernel("positions", 4)
        run.forward(*(["_small"] if number else ["_large", None, 300]))
        run.kernel(sampler, 21)
        run.item()

    for _ in range(8):
        with run.function("generate" if sampler == "argmax" else "run", 2):
            for number in range(run.random.randint(8, 20)):
                run.add(later if number else first, token, number)


PROGRAMS = {
    "plain epochs": lambda run: epochs(run, plain_step, plain_batch),
    "layered epochs": lambda run: epochs(run, layered_step, layered_batch, "update", 1),
    "a named update": lambda run: epochs(run, layered_step, layered_batch, "adam", 1),
    "accumulation": lambda run: epochs(run, layered_step, layered_batch, "marked", 3),
    "unmarked accumulation": lambda run: epochs(run, layered_step, layered_batch, "update", 3),
    "checkpoints": checkpoints,
    "generation": lambda run: calls(run, "argmax", "prefill", "decode"),
    "unnamed calls": lambda run: calls(run, "choose", "first step of a call", "loop"),
}
each_program = pytest.mark.parametrize("program", PROGRAMS)


def make(program, seed, directory):
    run = Run(seed, lines=bool(seed % 2))
    PROGRAMS[program](run)
    return run, run.save(directory)


def random_spans(run, least_share):
    """Every other one begins about where a phase does, which is the time that a report prints."""
    first, last = run.steps[1].end_ns, run.steps[-1].end_ns
    least = int((last - first) * least_share)
    seams = [b.start_ns for a, b in itertools.pairwise(run.steps) if a.phase != b.phase]
    seams = [ns for ns in seams if first < ns < last - least - 1000 * US]
    for number in range(CUTS):
        start = run.random.randint(first, last - least)
        if number % 2 and seams:
            start = run.random.choice(seams) - run.random.randint(0, 1000 * US)
        yield start, run.random.randint(start + least, last)


@functools.cache
def origin_of(path):
    return report_of(path)["start_ns"]


def options_for(path, start_ns, end_ns):
    return "--from", f"{start_ns - origin_of(path)}ns", "--to", f"{end_ns - origin_of(path)}ns"


def steps_within(steps, start_ns, end_ns, share=1):
    return [
        step
        for step in steps
        if min(step.end_ns, end_ns) - max(step.start_ns, start_ns)
        >= (step.end_ns - step.start_ns) * share
    ]


def names(process):
    return [phase["name"] for phase in process["phases"]]


@seeded
@each_program
def test_a_selection_has_the_steps_that_lie_in_it(tmp_path, program, seed):
    run, path = make(program, seed, tmp_path)
    for span in random_spans(run, 0.1):
        part = process_of(path, *options_for(path, *span))
        check_phases_cover(part)
        truth = collections.Counter(step.phase for step in steps_within(run.steps, *span, 0.98))
        if truth["loop"] == 1:
            truth["step"] = truth.pop("loop")
        assert counts(part) == truth, span
        assert set(names(part)) <= {*truth, "part of a step", "part of a later step"}, span


@seeded
@each_program
def test_a_trace_that_begins_and_ends_anywhere_has_the_runs_steps(tmp_path, program, seed):
    run, path = make(program, seed, tmp_path)
    for number, span in enumerate(random_spans(run, 0.45)):
        cut = tmp_path / f"{number}.gtrace"
        gputrace("export", path, *options_for(path, *span), "-o", cut)
        part = process_of(cut)
        check_phases_cover(part)
        # Only the run's start shows that such calls begin with their odd step, and do not end so.
        as_seen = (
            {"first step of a call": "loop"} if "first step of a call" not in counts(part) else {}
        )
        steps = [s._replace(phase=as_seen.get(s.phase, s.phase)) for s in run.steps[1:]]
        truth = collections.Counter(step.phase for step in steps_within(steps, *span))
        found = collections.Counter(counts(part))
        assert not {"start-up", "warm-up"} & set(names(part)), span
        assert found.keys() <= {step.phase for step in steps}, span
        for name in truth | found:
            # The step at either edge may or may not look whole.
            assert abs(found[name] - truth[name]) <= 2, (span, found, truth)
        for phase in part["phases"]:
            lengths = [s.end_ns - s.start_ns for s in steps if s.phase == phase["name"]]
            if phase["steps"]:
                assert phase["p99_ns"] <= max(lengths) * 1.05, span


def test_a_long_trace_that_begins_as_a_phase_ends_keeps_its_loops_apart(tmp_path):
    run = Run(1, lines=True)
    for _ in range(5):
        for _ in range(1200):
            run.add("training", plain_step, run)
        for _ in range(100):
            run.add("evaluation", plain_batch, run)
    path, cut = run.save(tmp_path), tmp_path / "cut.gtrace"
    # The last training step's sync is all that is left of it.
    span = run.steps[1199].start_ns + 1, run.steps[-1].end_ns
    sync = next(
        e
        for e in run.trace.events
        if e["name"] == "cudaStreamSynchronize" and e["ts"] * US > span[0]
    )
    gputrace("export", path, *options_for(path, int(sync["ts"] * US), span[1])[:2], "-o", cut)
    assert counts(process_of(cut)) == {"evaluation": 499, "training": 4800}


@pytest.fixture(scope="module")
def paused(tmp_path_factory):
    """A recording with one slow step, and that step."""

    def step(number):
        run.busy("pause", 8, 10 + 600_000 * (number == 30))
        plain_step(run)

    run = Run(1, lines=True)
    for number in range(300):
        run.add("training", step, number)
    return run.save(tmp_path_factory.mktemp("paused")), run.steps[30]


def test_the_printed_time_of_a_slow_step_selects_it_with_its_finding(paused):
    path, slow = paused
    (start,) = re.findall(r"at (\S+): 600 ms running Python", words(path))
    part = process_of(path, "--from", start)
    assert counts(part) == {"training": 270}
    assert main_phase(part)["slowest"][0]["duration_ns"] == slow.end_ns - slow.start_ns
    assert part["findings"][0]["site"]["function"] == "pause"


def test_the_steps_around_the_slowest_are_no_start_up_or_end(paused):
    around = process_of(paused[0], "--around-slowest")
    assert names(around) == ["before this step", "training", "after this step"]


def test_a_selection_within_one_step_is_about_that_part(paused):
    path, slow = paused
    options = options_for(path, slow.start_ns + 100_000 * US, slow.end_ns - 1500 * US)
    part = process_of(path, *options)
    assert (names(part), counts(part)) == (["part of a step"], {})
    assert "this span holds no whole step" in words(path, *options)
    assert part["idle"]["causes"][0]["site"]["function"] == "pause"


def test_a_pause_that_a_trace_begins_in_is_named_and_is_no_warm_up(paused, tmp_path):
    path, slow = paused
    cut = tmp_path / "cut.gtrace"
    gputrace("export", path, *options_for(path, slow.start_ns - 1, slow.end_ns)[:2], "-o", cut)
    assert names(process_of(cut))[:2] == ["start of the trace", "training"]
    assert "start of the trace from 0s, mostly running Python at train.py:8" in words(cut)


def test_a_selection_of_a_minor_loop_has_its_steps(tmp_path):
    run = Run(1, lines=True)
    run.kernel("solve", 1, 900_000)
    run.sync(2)
    for _ in range(20):
        run.add("training", plain_step, run)
    path = run.save(tmp_path)
    assert counts(process_of(path)) == {}
    options = options_for(path, run.steps[5].start_ns, run.steps[15].start_ns)
    assert counts(process_of(path, *options)) == {"training": 10}
