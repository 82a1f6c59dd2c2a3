# SPDX-License-Identifier: BSD-2-Clause
"""Parts of a run that hold a step or less, and the times and names that lead to them."""

import json
import re

import pytest
from harness.advice import process_of, words
from harness.profiles import US
from harness.run import gputrace, report_of
from harness.stepping import Job, check_phases_cover, counts

PAUSE_US = 300_000
STEPS, BATCHES = 12, 15


class Epochs:
    """Training with accumulation, an evaluation and a pause, three times. Times are in us."""

    def __init__(self, directory, marked=False, micro_batches=4):
        job = Job(1, lines=True)
        self.step_ends, self.pauses = [], []
        for _ in range(3):
            for _ in range(STEPS):
                for _ in range(micro_batches):
                    self.forward(job)
                    job.kernel("net_backward", 12, 4000)
                with job.inside("Optimizer.step#SGD.step" if marked else "update"):
                    job.kernel("apply" if marked else "adam", 13, 3000)
                job.sync(14)
                self.step_ends.append(job.now)
            for _ in range(BATCHES):
                job.busy("load", 20, 12_345)
                self.forward(job)
                job.kernel("accuracy", 21, 1000)
                job.sync(22)
            self.pauses.append(job.now)
            job.busy("save", 8, PAUSE_US)
        self.directory, self.path = directory, directory / "whole.gtrace"
        gputrace("export", job.write(directory / "trace.json"), "-o", self.path)
        self.origin_ns = report_of(self.path)["start_ns"]

    @staticmethod
    def forward(job):
        for _ in range(3):
            job.kernel("attend", 10, 1000)
            job.kernel("mlp", 11, 1000)

    def span(self, start, end):
        return [f"--{o}={us * US - self.origin_ns}ns" for o, us in (("from", start), ("to", end))]

    def cut(self, start, end):
        path = self.directory / f"{start}-{end}.gtrace"
        gputrace("export", self.path, *self.span(start, end), "-o", path)
        return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Epochs(tmp_path_factory.mktemp("epochs"))


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("before, after", [(100, 0), (35_000, 25_000), (60_000, 0)])
def test_the_micro_batches_of_one_step_are_no_steps(tmp_path, marked, before, after):
    run = Epochs(tmp_path, marked)
    cut = run.cut(run.pauses[0] - before, run.step_ends[STEPS] + after)
    part = process_of(cut)
    check_phases_cover(part)
    assert "training" not in counts(part)
    assert counts(part).get("evaluation", 0) <= before // 19_000
    assert part["verdict"]["kind"] == "host_work"
    assert part["idle"]["causes"][0]["site"]["function"] == "save"
    assert "steps unknown: the trace has too few" in words(cut)


def test_two_updates_show_one_step(run):
    start, first, second = run.step_ends[2:5]
    part = process_of(run.cut(start, second))
    assert counts(part) == {"training": 1}
    assert part["verdict"]["duration_ns"] == (second - first) * US


def test_an_evaluation_beside_too_few_updates_keeps_its_steps(run):
    part = process_of(run.cut(run.step_ends[STEPS - 2] + 100, run.step_ends[STEPS] + 100))
    assert "training" not in counts(part)
    assert sum(counts(part).values()) in (BATCHES - 1, BATCHES)


def test_a_few_busy_steps_after_a_pause_do_not_stand_for_the_run(run):
    cut = run.cut(run.pauses[0] + 100, run.step_ends[STEPS + 3])
    text = words(cut)
    assert "That holds for only 27% of the whole trace" in text
    assert "too little to stand for the run" in text
    assert "give the GPU less work" not in text
    assert "give the GPU less work" in words(run.cut(run.step_ends[1], run.step_ends[9]))


def inside_pause(run):
    return run.span(run.pauses[0] + 20_000, run.pauses[0] + 270_000)


def test_a_span_inside_a_pause_is_reported_with_its_cause(run):
    part = process_of(run.path, *inside_pause(run))
    check_phases_cover(part)
    (cause,) = part["idle"]["causes"]
    assert (cause["site"]["function"], cause["ns"]) == ("save", 250_000 * US)
    assert part["verdict"]["causes_ns"]["host_work"] == 250_000 * US
    text = words(run.path, *inside_pause(run))
    assert "idle for 100% of the 250 ms analysed, mostly because the host is running Python" in text
    assert "No single change" not in text
    assert "250 ms train.py:8" in words(run.path, *inside_pause(run), "--timeline")


def test_a_pause_in_a_run_with_no_loop_is_reported_too(tmp_path):
    job = Job(1, lines=True)
    job.kernel("first", 1, 5000)
    job.busy("save", 8, PAUSE_US)
    job.kernel("second", 2, 5000)
    part = process_of(job.write(tmp_path / "trace.json"), "--from=100ms", "--to=200ms")
    assert part["verdict"]["kind"] == "host_work"
    assert part["idle"]["causes"][0]["ns"] == 100_000 * US


def test_a_pause_is_exported_to_any_format_but_a_recording(run, tmp_path):
    outputs = [f"--output={tmp_path}/part.{ending}" for ending in ("html", "json", "pftrace")]
    both = *outputs, "-o", tmp_path / "part.gtrace"
    refused = gputrace("export", run.path, *inside_pause(run), *both, status=1)
    assert "a recording needs one" in refused.stderr
    assert not list(tmp_path.iterdir())
    gputrace("export", run.path, *inside_pause(run), *outputs)
    written = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (part,) = json.loads(written[tmp_path / "part.json"])["processes"]
    assert part["idle"]["total_ns"] == 250_000 * US
    for refusal in (inside_pause(run), ["--from=1h"], ["--pid=1"]):
        gputrace("export", run.path, *refusal, *both, status=1)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == written


def test_a_refused_export_takes_back_what_it_has_written(tmp_path):
    job = Job(1, lines=True)
    for _ in range(3000):
        job.kernel(job.random.randbytes(60).hex(), 1)
    trace = job.write(tmp_path / "trace.json")
    gputrace("export", trace, "--from=1h", "-o", tmp_path / "part.gtrace", status=1)
    assert list(tmp_path.iterdir()) == [trace]


def test_the_two_edges_of_a_selection_are_told_apart(run):
    span = run.span(run.step_ends[STEPS - 3] - 11_000, run.pauses[0] + 90_000)
    first, *_, last = process_of(run.path, *span)["phases"]
    assert (first["name"], first["duration_ns"]) == ("part of a step", 11_000 * US)
    assert (last["name"], last["duration_ns"]) == ("part of a later step", 90_000 * US)
    text = words(run.path, *span)
    (start,) = re.findall(r"step from (\S+)s, mostly running Python at train.py:8", text)
    assert float(start) * 1e9 == pytest.approx(run.pauses[0] * US - run.origin_ns, abs=200 * US)


def test_a_pause_that_a_trace_ends_in_is_named_and_is_no_exit(run):
    text = words(run.cut(run.step_ends[2], run.pauses[0] + 200_000))
    assert re.search(r"end of the trace from \S+, mostly running Python at train.py:8", text)


def test_the_printed_starts_of_two_phases_select_all_of_the_first(run):
    starts = dict(re.findall(r"(training|evaluation) from (\S+):", words(run.path)))
    part = process_of(run.path, "--from", starts["training"], "--to", starts["evaluation"])
    assert counts(part) == {"training": STEPS - 1}
