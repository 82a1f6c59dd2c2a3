# SPDX-License-Identifier: BSD-2-Clause
"""A loop beside the main one gets findings of its own, and following them gains what they say."""

import re

import pytest
from harness.advice import words
from harness.run import gputrace
from harness.stepping import Job


def train_and_evaluate(job, reads_back, epochs):
    for _ in range(epochs):
        for _ in range(60 // epochs):
            job.forward(us=200)
            job.back()
            with job.inside("Optimizer.step#SGD.step"):
                job.kernel("update", 40)
        job.drain(line=45)
        with job.function("evaluate", 50):
            for _ in range(40 // epochs):
                job.forward("_eval", us=100)
                if reads_back:
                    job.item(52)
                job.host(1500)
            job.drain(line=55)


def generate(job, reads_back, calls):
    """Nearly all launches are the decoding's, so a prefill is a speck of the replay."""
    for _ in range(calls):
        with job.function("generate", 2):
            for layer in range(4):
                job.kernel(f"large{layer}", 60, 3000)
                if reads_back and layer == 1:
                    job.item(52)
                job.host(2000)
            for _ in range(job.random.randint(20, 30)):
                for kernel in ["attend", "gemv"] * 4:
                    job.kernel(kernel, 70, 200)
                job.kernel("argmax", 71, 5)
                job.sync(71)


def run(program, reads_back, repeats, path):
    job = Job(0, lines=True)
    program(job, reads_back, repeats)
    return job.report(path)


def phase_findings(process, name):
    return next(phase for phase in process["phases"] if phase["name"] == name).get("findings", [])


@pytest.mark.parametrize(
    ("program", "repeats", "phase"),
    [
        (train_and_evaluate, 1, "evaluation"),
        (train_and_evaluate, 4, "evaluation"),
        (generate, 60, "prefill"),
    ],
)
def test_following_a_lesser_loops_finding_gains_what_it_says(tmp_path, program, repeats, phase):
    path = tmp_path / "before.json"
    before = run(program, True, repeats, path)
    after = run(program, False, repeats, tmp_path / "after.json")
    (finding,) = [f for f in phase_findings(before, phase) if f["kind"] == "scalar_readback"]
    assert (finding["site"]["line"], finding["saving_is"]) == (52, "predicted")
    gained_ns = before["duration_ns"] - after["duration_ns"]
    # What each evaluation's last step gains lies after the phase's end.
    within = 1 - repeats / 40 if phase == "evaluation" else 1
    assert finding["saving_ns"] == pytest.approx(gained_ns * within, rel=0.03)
    assert all(f["kind"] != "scalar_readback" for f in before["findings"])
    assert all(f["kind"] != "scalar_readback" for f in phase_findings(after, phase))
    for text in (gputrace("report", path).stdout, words(path)):
        assert f'What to fix in the phase "{phase}"' in text
        assert "Nothing was found to fix on the host" not in text


@pytest.mark.parametrize(("host", "is_largest"), [(300, True), (3000, False)])
def test_the_cut_to_one_screen_drops_no_lesser_loops_findings_in_silence(
    tmp_path, host, is_largest
):
    """A narrower page leaves ever less room."""

    def program(job, *_):
        for _ in range(100):
            job.forward(us=200)
            job.back()
            with job.inside("Optimizer.step#SGD.step"):
                job.kernel("update", 40)
            job.item(44)
            job.host(host)
        with job.function("evaluate", 50):
            for _ in range(40):
                job.forward("_eval", us=100)
                job.item(52)
                job.host(3000)

    path, forms = tmp_path / "trace.json", set()
    assert phase_findings(run(program, True, 1, path), "evaluation")
    for columns in range(48, 121, 8):
        said = " ".join(gputrace("report", path, env={"COLUMNS": columns}).stdout.split())
        is_listed = 'What to fix in the phase "evaluation"' in said
        assert is_listed != bool(re.search(r'--full shows \d things? to fix in "evaluation"', said))
        forms.add(is_listed)
    assert forms == {True, is_largest}
