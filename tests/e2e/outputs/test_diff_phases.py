# SPDX-License-Identifier: BSD-2-Clause
"""`diff` as a gate: phases, noise and steps that are not alike, in exact time."""

import os
import random
import re
from pathlib import Path

import pytest
from harness.advice import process_of
from harness.diffs import diff_of
from harness.host_loops import Loop
from harness.loops import Program
from harness.profiles import US
from harness.recording import read_records, write_records
from harness.run import gputrace

CORPUS = Path(os.environ.get("GPUTRACE_CORPUS", ""))
OPTIMIZER = "Optimizer.step#SGD.step"


def marked(program, name, work):
    start = program.now
    work()
    program.trace.span("user_annotation", name, start, program.now - start)


def train(program, gpu=6000, host=4000):
    program.model(gpu)
    marked(program, OPTIMIZER, lambda: program.launch("update", 10, line=13))
    program.item(line=14)
    program.host(host)


def evaluate(program, host):
    program.launch("forward", 1500, line=30)
    program.launch("argmax", 20, line=31)
    program.item(line=32)
    program.host(host)


@pytest.fixture
def write(tmp_path):
    def written(name, *parts):
        program = Program()
        for part in parts:
            part(program)
        program.drain(line=99)
        return program.trace.write(tmp_path / name)

    return written


def times(count, step, *arguments):
    def loop(program):
        for _ in range(count):
            step(program, *arguments)

    return loop


def start_up(us):
    def part(program):
        program.call("cudaMalloc", 1, program.now + 50_000)
        program.host(us)

    return part


def gate(before, after, status, *options):
    return gputrace("diff", before, after, "--fail-over=5", *options, status=status)


@pytest.mark.parametrize("host", [2000, 50_000], ids=["a lesser phase", "now the main one"])
def test_a_slower_evaluation_fails_although_training_is_as_before(write, host):
    before = write("before", times(60, train), times(40, evaluate, 1000))
    after = write("after", times(60, train), times(40, evaluate, host))
    training, evaluation = (phase for phase in diff_of(before, after)["phases"] if phase["repeats"])
    assert (training["name"], training["change_percent"]) == ("training", 0)
    before_ns, after_ns = (evaluation[side]["median_ns"] for side in ("before", "after"))
    assert after_ns - before_ns == (host - 1000) * US
    # The first of its 40 steps has the host work of the last training step instead.
    first = evaluation["rows"][0]
    assert first["cause"] != "gpu"
    assert first["after"]["ns"] - first["before"]["ns"] == (host - 1000) * US * 39 / 40
    done = gate(before, after, 1)
    assert f'A step of the phase "{evaluation["name"]}" takes' in done.stdout
    assert f"({evaluation['name']}) takes" in done.stderr
    assert "(training)" not in done.stderr
    gate(after, before, 0)


def test_the_loop_that_fails_comes_before_a_main_one_that_got_faster(write):
    before = write("before", times(60, train), times(40, evaluate, 1000))
    after = write("after", times(60, train, 6000, 3000), times(40, evaluate, 3000))
    said = " ".join(gate(before, after, 1).stdout.split())
    assert re.match(r'A step of the phase "evaluation" takes \S+ more .*"training" takes', said)


def test_a_loop_that_one_run_lacks_is_told_and_not_judged(write):
    before = write("before", times(60, train))
    after = write("after", times(60, train), times(40, evaluate, 1000))
    for sides, side in [((before, after), "after"), ((after, before), "before")]:
        done = gate(*sides, 0)
        assert f"Only the run {side} has steps of the phase" in done.stdout
        assert "which only one run has" in done.stderr


def test_a_phase_that_comes_once_gates_only_on_request(write):
    before = write("before", start_up(100_000), times(30, train))
    after = write("after", start_up(900_000), times(30, train))
    (once,) = (p for p in diff_of(before, after)["phases"] if p["name"] == "start-up")
    assert once["after"]["time_ns"] - once["before"]["time_ns"] == 800_000 * US
    assert "+800 ms  start-up" in gate(before, after, 0).stdout
    for name in ("start-up", "all"):
        done = gate(before, after, 1, "--gate-on", name)
        assert "(start-up) takes" in done.stderr
        assert re.match(r'The phase "start-up" takes \S+ more time', done.stdout)
        gate(after, before, 0, "--gate-on", name)
    gate(before, after, 0, "--gate-on", "checkpoint")
    assert "has a phase 'startup'" in gate(before, after, 1, "--gate-on", "startup").stderr
    assert "needs a limit" in gputrace("diff", before, after, "--gate-on=all", status=2).stderr


def noisy(seed, factor=1.0):
    """Steps vary by 4%, a few lose their core for long, and a fifth of the run is disturbed."""
    chance = random.Random(seed)
    disturbed_from = chance.randrange(80)

    def loop(program):
        for step in range(100):
            host = chance.gauss(4000, 400) + (factor - 1) * 10_000
            host += chance.uniform(0, 200_000) if chance.random() < 0.015 else 0
            host += chance.uniform(0, 1500) if 0 <= step - disturbed_from < 20 else 0
            train(program, host=round(host))

    return loop


def test_identical_code_passes_and_a_tenth_more_fails_on_a_noisy_machine(write):
    means_over = 0
    for seed in range(0, 60, 3):
        before, same = write("before", noisy(seed)), write("same", noisy(seed + 1))
        means_over += "passes although" in gate(before, same, 0).stderr
        gate(before, write("slower", noisy(seed + 2, 1.1)), 1)
    assert means_over >= 3


@pytest.mark.parametrize(("every", "steps"), [(25, 101), (10, 45), (2, 21)])
def test_a_pause_that_the_program_repeats_is_no_noise(write, every, steps):
    def pausing(program):
        for step in range(steps):
            train(program, host=4000 + step % 7 * 10 + (step % every == every - 1) * 40_000)

    before, after = write("before", times(steps, train)), write("after", pausing)
    diff = diff_of(before, after)
    assert diff["change_percent"] > 2 * diff["noise_percent"]
    gate(before, after, 1)
    gate(after, before, 0)


@pytest.mark.parametrize(
    ("status", "pauses", "fails"), [("sleep", 30, True), ("sleep", 2, False), ("io", 30, False)]
)
def test_new_work_in_a_part_of_the_run_is_no_noise(tmp_path, status, pauses, fails):
    """A disk may be slow for a while by chance, and two pauses may both fall into one run."""

    def run(name, pauses):
        loop = Loop()
        for step in range(100):
            loop.launch(7000)
            loop.launch(3000, line=11)
            loop.sync()
            loop.spend(status, 600_000 // pauses if 0 <= step - 10 < pauses else 0)
        loop.finish()
        return loop.host.write(tmp_path / name)

    before, after = run("before.gtrace", 0), run("after.gtrace", pauses)
    diff = diff_of(before, after)
    assert 50 < diff["change_percent"] < diff["noise_percent"]
    assert diff["own_change_percent"] == pytest.approx(diff["change_percent"] * fails, abs=1)
    assert ("more time" in gate(before, after, int(fails)).stdout) == fails
    assert ("less time" in gate(after, before, 0).stdout) == fails


@pytest.mark.parametrize(
    ("slowed", "fails"),
    [((1, 2.5, 1), True), ((1, 1, 8), True), ((2, 2, 1), False), ((1, 1, 1.9), False)],
    ids=["one kernel", "code", "a hot GPU", "a busy host"],
)
def test_a_slower_stretch_fails_unless_the_machine_explains_it(tmp_path, slowed, fails):
    def run(name, factors):
        loop = Loop()
        for step in range(200):
            first, second, code = factors if step >= 140 else (1, 1, 1)
            loop.launch(round(3000 * first))
            loop.launch(round(4000 * second), line=11)
            loop.sync()
            loop.spend("running", round(3000 * code) + step % 7 * 10)
        loop.finish()
        return loop.host.write(tmp_path / name)

    before, after = run("before.gtrace", (1, 1, 1)), run("after.gtrace", slowed)
    assert ("passes although" in gate(before, after, int(fails)).stderr) != fails


def write_pausing(path, pause, steps=200):
    loop = Loop()
    for step in range(steps):
        loop.launch(7000)
        loop.launch(3000, line=11)
        loop.sync()
        pause(loop, step)
    loop.finish()
    return loop.host.write(path)


@pytest.mark.parametrize(("without_cpu_us", "fails"), [(0, True), (10_000, False)])
def test_a_slower_producer_in_a_part_of_the_run_fails(tmp_path, without_cpu_us, fails):
    def waiting(loop, step):
        if step >= 140:
            loop.spend("lock", 20_000, holder="data.py:3:read")
            loop.spend("runnable", without_cpu_us)

    before = write_pausing(tmp_path / "before.gtrace", lambda *_: None)
    printed = gate(before, write_pausing(tmp_path / "after.gtrace", waiting), int(fails)).stdout
    assert "job.py:30" in printed


@pytest.mark.parametrize(
    ("status", "lengths_ms", "fails"),
    [
        ("sleep", (400, 400), True),
        ("sleep", (100, 700), False),
        ("io", (300, 300), False),
        ("io", (500, 500), True),
    ],
)
def test_two_checkpoints_fail_if_each_is_much_slower(tmp_path, status, lengths_ms, fails):
    def saving(first_ms, second_ms):
        by_step = {66: first_ms, 133: second_ms}
        return lambda loop, step: loop.spend(status, 1000 * by_step.get(step, 0))

    before = write_pausing(tmp_path / "before.gtrace", saving(100, 100))
    gate(before, write_pausing(tmp_path / "after.gtrace", saving(*lengths_ms)), int(fails))


def test_more_epochs_of_the_same_code_pass(tmp_path):
    def saving(loop, step):
        loop.spend("sleep", 300_000 * (step % 50 == 49))

    short, long = (write_pausing(tmp_path / f"{n}.gtrace", saving, n) for n in (200, 600))
    gate(short, long, 0)


def test_a_failure_for_want_of_a_cpu_says_so(tmp_path):
    before = write_pausing(tmp_path / "before.gtrace", lambda *_: None)
    after = write_pausing(tmp_path / "after.gtrace", lambda loop, _: loop.spend("runnable", 1000))
    assert "most of that is waiting for a CPU" in gate(before, after, 1).stderr


@pytest.mark.parametrize("host", [1000, 900], ids=["as before", "a little faster"])
def test_an_evaluation_that_comes_more_often_is_told(write, host):
    before = write("before", times(100, train), times(50, evaluate, 1000))
    after = write("after", times(100, train), times(200, evaluate, host))
    done = gate(before, after, 0)
    for output in done.stdout, done.stderr:
        words = " ".join(output.split())
        assert re.search(r'has 2[.\d]* steps for each step of "training", against 0\.[45]', words)


@pytest.mark.parametrize("steps", [6, 60])
def test_steps_that_vary_alike_in_both_runs_are_no_noise(write, steps):
    def varying(factor, seed):
        inputs, machine = random.Random(0), random.Random(seed)

        def step(program):
            train(program, round(inputs.uniform(4000, 12_000) * factor), machine.randrange(50))

        return times(steps, step)

    before = write("before", varying(1, 1))
    gate(before, write("same", varying(1, 2)), 0)
    gate(before, write("slower", varying(1.1, 3)), 1)


def test_a_slower_median_passes_if_the_steps_take_less_in_all(write):
    def pausing(program):
        for step in range(101):
            train(program, host=4000 + (step % 5 == 4) * 40_000)

    before, after = write("before", pausing), write("after", times(101, train, 7000))
    assert diff_of(before, after)["median_change_percent"] > 9
    gate(before, after, 0)


def profiled(steps, rounds, names=("attend", "mix"), line=10, script="train.py"):
    def one_step(program):
        for _ in range(rounds):
            for offset, name in enumerate(names):
                program.launch(name, 500, line + offset)
        program.sync(line + 5)

    def loop(program):
        program.script = script
        for step in range(steps):
            marked(program, f"ProfilerStep#{step}", lambda: one_step(program))

    return loop


@pytest.mark.parametrize(
    ("after", "why", "words"),
    [
        (profiled(10, 4), "other_size", "one step after runs the kernels of 4 steps before"),
        (
            profiled(20, 1, ("convolve", "pool"), 70, "other.py"),
            "other_work",
            "no line in common",
        ),
    ],
    ids=["four batches a step", "another job"],
)
def test_steps_that_are_not_the_same_thing_get_no_percentage(write, after, why, words):
    sides = write("before", profiled(20, 1)), write("after", after)
    diff = diff_of(*sides)
    assert (diff["change_percent"], diff["not_compared"]) == (None, why)
    done = gate(*sides, 1)
    assert "Their steps are not the same thing" in done.stdout
    assert words in " ".join(done.stdout.split())
    assert "%" not in done.stdout
    assert "nothing to judge by" in done.stderr


def test_marked_steps_stay_alike_when_a_compiler_changes_the_mix_of_kernels(write):
    before = write("before", profiled(20, 1, ["gemm"] * 6 + ["add"] * 6))
    after = write("after", profiled(10, 1, ["gemm"] * 3 + ["fused"] * 3))
    assert diff_of(before, after)["change_percent"] == pytest.approx(-50, abs=0.1)


def test_the_rows_count_overlap_once_and_follow_a_kernel_to_its_new_line(write):
    def step(line, side_stream):
        def once(program):
            program.launch("gemm", 3000, line)
            program.launch("reduce", 1000, 12, side_stream)
            program.drain()

        return times(20, once)

    diff = diff_of(write("before", step(10, 7)), write("after", step(60, 8)))
    assert diff["after"]["time_ns"] - diff["before"]["time_ns"] == -1000 * US
    first, gemm = diff["rows"][0], next(row for row in diff["rows"] if row["name"] == "gemm")
    assert (first["name"], first["before"]["ns"], first["after"]["ns"]) == ("reduce", 1000 * US, 0)
    assert (gemm["before"]["site"]["line"], gemm["after"]["site"]["line"]) == (10, 60)
    assert "edges" not in [row["cause"] for row in diff["rows"]]


@pytest.mark.skipif(
    not os.environ.get("GPUTRACE_CORPUS"),
    reason="no real traces: set GPUTRACE_CORPUS to their directory",
)
def test_real_pairs_are_told_by_their_cause_and_other_jobs_are_not_compared():
    slow, fast = (CORPUS / f"more/v100-resnet50-{n}-workers.json.gz" for n in ("no", 4))
    first = diff_of(slow, fast)["rows"][0]
    assert (first["cause"], first["before"]["site"]["line"]) == ("data_loader", 42)
    gate(fast, slow, 1)

    eager = CORPUS / "more/rtx5080-eager.json.gz"
    graph = diff_of(eager, CORPUS / "rtx5080-graph-replay.json.gz")
    assert graph["change_percent"] == pytest.approx(-63, abs=2)
    assert (graph["rows"][0]["cause"], graph["rows"][0]["after"]) == ("python", None)
    assert diff_of(slow, eager)["not_compared"] == "other_work"


def test_the_phase_that_changed_comes_first_and_rows_that_did_not_are_left_out(write):
    before = write("before", times(60, train), times(40, evaluate, 1000))
    after = write("after", times(60, train), times(40, evaluate, 2000))
    text = gputrace("diff", before, after).stdout
    assert text.startswith('A step of the phase "evaluation" takes')
    assert "EVALUATION: WHERE THE TIME GOES" in text
    assert "TRAINING:" not in text
    assert "argmax" not in text


def test_each_run_has_the_verdict_of_its_report(write):
    paths = write("before", times(30, train)), write("after", times(30, train, 6000, 10))
    text = " ".join(gputrace("diff", *paths).stdout.split())
    for path in paths:
        assert process_of(path)["verdict"]["text"] in text


def test_a_job_that_failed_is_told_first_and_does_not_pass(write, tmp_path):
    good, failed = tmp_path / "good.gtrace", tmp_path / "failed.gtrace"
    gputrace("export", write("trace", times(30, train)), "-o", good)
    *records, end = read_records(good)
    failure = {"type": "JOB_FAILURE", "pid": 7, "status": 1, "signal": 0}
    write_records(failed, [*records, failure, end])
    gate(good, good, 0)
    for sides, side in [((good, failed), "after"), ((failed, good), "before")]:
        done = gate(*sides, 1)
        assert done.stdout.startswith(f"The run {side} did not finish. The job failed")
        assert "failed.gtrace did not finish" in done.stderr
    stopped = tmp_path / "stopped.gtrace"
    write_records(stopped, [*records, failure | {"status": 0, "signal": 15}, end])
    assert "was stopped by signal 15" in gate(good, stopped, 0).stdout


def test_one_long_pause_is_told_as_it_was_seen_and_not_as_a_noise(tmp_path):
    before = write_pausing(tmp_path / "before.gtrace", lambda loop, step: None)
    after = write_pausing(
        tmp_path / "after.gtrace", lambda loop, step: loop.spend("sleep", 2_000_000 * (step == 120))
    )
    for sides, side in [((before, after), "after"), ((after, before), "before")]:
        done = gate(*sides, 0)
        said = " ".join(done.stdout.split())
        assert f"The means differ mostly by 1 step of the run {side}, which took 2.01 s." in said
        assert "Beyond the median step, it spent 2.00 s asleep at job.py:30" in said
        assert "noise" not in said
        assert f"{diff_of(*sides)['noise_percent']:.0f}" not in done.stderr


@pytest.mark.parametrize("pauses", [{3: 300_000, 16: 304_000}, {3: 300_000, 19: 420_000}])
def test_pauses_that_both_runs_have_are_not_blamed_for_the_difference(tmp_path, pauses):
    def run(name, lengths):
        def pause(loop, step):
            loop.spend("sleep", lengths.get(step, 0))

        return write_pausing(tmp_path / name, pause, steps=24)

    before, after = run("before.gtrace", {7: 300_000, 12: 300_000}), run("after.gtrace", pauses)
    for sides in [(before, after), (after, before)]:
        said = " ".join(gate(*sides, 0).stdout.split())
        assert "The steps vary too much to tell whether the means differ by chance." in said
        assert "differ mostly" not in said


def test_a_small_noise_is_given_without_calling_the_steps_uneven(tmp_path):
    def run(name, slow_step):
        def pause(loop, step):
            loop.spend("sleep", 1000 + 2000 * (step in slow_step))

        return write_pausing(tmp_path / name, pause)

    done = gate(run("before.gtrace", [20]), run("after.gtrace", [90, 91]), 0)
    assert "That is within the noise: two runs of the same code can differ by 0." in " ".join(
        done.stdout.split()
    )
