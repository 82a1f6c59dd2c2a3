# SPDX-License-Identifier: BSD-2-Clause
"""Steps, phases and slow steps, on seeded programs whose steps are known."""

import os
import re

import pytest
from harness.advice import MB, process_of, words
from harness.loops import CALL_US, Program
from harness.perfetto import query
from harness.profiles import US
from harness.run import gputrace
from harness.stepping import Job, counts, main_phase, slowest_steps

SEEDS = range(int(os.environ.get("STEP_SEEDS", "2")))
seeded = pytest.mark.parametrize("seed", SEEDS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def train(job, micro_batches=1, marked=False, kind="train"):
    with job.step(kind):
        job.busy("load", 5, job.random.randint(200, 400))
        for _ in range(micro_batches):
            job.forward()
            job.back()
        with job.inside("Optimizer.step#SGD.step" if marked else "update"):
            job.kernel("update" if marked else "adam_update", 40)
        job.item(41)


def evaluate(job):
    with job.step("evaluate"):
        job.forward()
        job.item(50)
        job.host(300)


def check_median(process, job, kind):
    assert main_phase(process)["median_ns"] == pytest.approx(job.median_ns(kind), rel=0.1)


@seeded
@pytest.mark.parametrize("syncs", [False, True])
@pytest.mark.parametrize("varies", ["nothing", "time", "depth", "kernels", "branch"])
def test_steps_are_inferred_after_a_slow_first_one_however_they_vary(path, seed, varies, syncs):
    job = Job(seed)
    steps, chance = job.random.randint(30, 50), job.random
    for step in range(steps):
        with job.step("all"):
            job.forward(
                variant=f"_{chance.randrange(4)}" if varies == "kernels" else "",
                layers=chance.randint(4, 14) if varies == "depth" else None,
                us=chance.randint(20, 400) if varies == "time" else None,
            )
            for extra in range(6 if varies == "branch" and chance.random() < 0.4 else 0):
                job.kernel(f"branch{extra}", 22 + extra)
            job.host(0 if step else 150_000)
            job.kernel("score", 21)
            if syncs:
                job.item()
    process = job.report(path)
    assert counts(process) == {"warm-up": 1, "loop": steps - 1}
    assert main_phase(process)["steps_from"] == "kernels"
    assert process["verdict"]["duration_ns"] == pytest.approx(
        sum(job.lengths["all"][1:]) * US, rel=0.01
    )


@pytest.mark.parametrize("layers", [2, 20])
@pytest.mark.parametrize("syncs_every", [1, 10])
def test_a_graph_of_like_layers_is_one_step(path, layers, syncs_every):
    job = Job(0)
    for step in range(1, 31):
        job.graph(3 * layers, 500, names=("attention", "norm", "mlp"))
        if step % syncs_every == 0:
            job.sync()
    assert sum(counts(job.report(path)).values()) == 30


@seeded
@pytest.mark.parametrize("marked", [False, True])
def test_gradient_accumulation_has_one_step_for_each_update(path, seed, marked):
    job = Job(seed)
    micro_batches = job.random.randint(2, 8)
    for _ in range(9):
        train(job, micro_batches, marked)
    process = job.report(path)
    assert counts(process) == {"warm-up": 1, "training": 8}
    assert main_phase(process)["steps_from"] == ("optimizer" if marked else "kernels")
    check_median(process, job, "train")


@seeded
@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("epochs", [1, 3])
def test_training_and_evaluation_are_phases_in_turn(path, seed, marked, epochs):
    job = Job(seed)
    steps, batches = job.random.randint(6, 20), (40 if seed % 2 else 5)
    for _ in range(epochs):
        for _ in range(steps):
            train(job, marked=marked)
        for _ in range(batches):
            evaluate(job)
    process = job.report(path)
    loops = [(p["name"], p["steps"]) for p in process["phases"] if p["steps"]]
    later = [("training", steps), ("evaluation", batches)] * (epochs - 1)
    assert loops == [("warm-up", 1), ("training", steps - 1), ("evaluation", batches), *later]
    longest = max(job.lengths, key=lambda kind: sum(job.lengths[kind][1:]))
    assert process["verdict"]["steps"] == len(job.lengths[longest]) - (longest == "train")
    for phase in process["phases"]:
        if phase["name"] == "evaluation":
            assert phase["median_ns"] == pytest.approx(job.median_ns("evaluate"), rel=0.1)
    text = words(path)
    assert re.search(rf"training from \S+: {epochs * steps - 1} steps", text)
    assert re.search(rf"evaluation from \S+: {epochs * batches} steps", text)


def test_waits_that_only_some_steps_begin_with_do_not_move_a_steps_end(path):
    job = Job(1, lines=True)
    for step in range(20):
        job.host(10_000)
        for _ in range(8 if step < 15 else 0):
            job.sync(line=6)
        train(job, marked=True)
    main = main_phase(job.report(path))
    assert main["p99_ns"] == pytest.approx(main["median_ns"], rel=0.05)


def test_kernels_that_set_up_do_not_make_a_plain_loop_one_pass(path):
    job = Job(1, lines=True)
    for line in range(5):
        job.kernel(f"initialise{line}", line + 1)
    for _ in range(20):
        job.model()
    assert counts(job.report(path)) == {"warm-up": 1, "training": 19}


def test_the_first_step_does_not_reach_back_into_start_up(path):
    job = Job(1, lines=True)
    job.kernel("initialise", 1)
    job.host(1_000_000)
    for _ in range(6):
        job.forward()
        with job.inside("Optimizer.step#SGD.step"):
            job.kernel("update", 40)
        job.kernel("add_loss", 41)
    first = job.report(path)["phases"][0]
    assert (first["name"], first["duration_ns"] > 1_000_000 * US) == ("start-up", True)


def test_two_optimizers_in_a_round_are_one_step(path):
    job = Job(1, lines=True)
    for _ in range(10):
        for line in (40, 42):
            job.forward()
            job.back()
            with job.inside("Optimizer.step#Adam.step"):
                job.kernel("update", line)
    assert counts(job.report(path)) == {"warm-up": 1, "training": 9}


def test_the_phases_of_a_run_far_longer_than_the_window_keep_their_counts(path):
    job = Job(1, lines=False)
    for _ in range(3):
        for _ in range(250):
            train(job)
        for _ in range(150):
            evaluate(job)
    assert counts(job.report(path)) == {"warm-up": 1, "training": 749, "evaluation": 450}


def test_the_p99_of_more_steps_than_are_kept_has_a_pause_of_every_32nd(path):
    job = Job(1, lines=False)
    for step in range(20_000):
        job.host(5000 * (step % 32 == 31))
        job.model(100)
        job.sync()
    main = main_phase(job.report(path))
    assert (main["steps"], main["median_ns"], main["p99_ns"]) == (19_999, 105 * US, 5105 * US)


def launch_alike(path, runs, ends=True):
    """Steps of so many launches of one kernel, 10 us apart, each with another kernel and a sync."""
    program = Program()
    for launches in runs:
        for _ in range(launches):
            program.launch("small", 2)
            program.host(10 - CALL_US)
        if ends:
            program.launch("large", 3000, line=11)
            program.sync()
            program.host(2000 - CALL_US)
    events = program.trace.events
    program.trace.events = [event for event in events if event["cat"] != "python_function"]
    recording = path.with_suffix(".gtrace")
    gputrace("export", program.trace.write(path), "-o", recording)
    return recording


def test_a_step_of_more_like_launches_than_the_first_window_holds_is_one_step(path):
    process = process_of(launch_alike(path, [20_000] * 8))
    assert counts(process) == {"warm-up": 1, "loop": 7}
    assert main_phase(process)["median_ns"] == (20_000 * 10 + 3000 + 2000) * US


def test_steps_of_more_like_launches_than_any_window_holds_are_unknown(path):
    recording = launch_alike(path, [66_000] * 3)
    assert counts(process_of(recording)) == {}
    assert "steps unknown" in gputrace("report", recording).stdout


def test_the_launches_of_an_outsize_last_step_are_no_steps(path):
    process = process_of(launch_alike(path, [20_000] * 7 + [100_000]))
    assert sum(counts(process).values()) in (7, 8)


def test_each_launch_of_a_flat_out_loop_is_a_step(path):
    process = process_of(launch_alike(path, [170_000], ends=False))
    assert counts(process) == {"warm-up": 1, "loop": 169_999}
    assert main_phase(process)["median_ns"] == 10 * US


def generate(job, tokens, named, syncs=True):
    with job.function("generate" if named else "run", 2), job.step("call"):
        job.busy("tokenize", 3, 2000)
        job.kernel("positions", 4)
        for token in range(tokens):
            with job.step("token" if token else "prefill"):
                job.forward(*(["_small"] if token else ["_large", None, 300]))
                job.kernel("argmax" if named else "choose", 21)
                if syncs:
                    job.item()


@seeded
@pytest.mark.parametrize("syncs", [False, True])
@pytest.mark.parametrize("named", [False, True])
def test_calls_of_generate_have_a_time_for_each_call_and_each_token(path, seed, named, syncs):
    job = Job(seed)
    lengths = [20] * 4 if seed % 2 else [job.random.randint(8, 30) for _ in range(5)]
    for tokens in lengths:
        generate(job, tokens, named, syncs)
    process = job.report(path)
    first, later = ("prefill", "decode") if named else ("first step of a call", "loop")
    assert counts(process) == {first: len(lengths), later: sum(lengths) - len(lengths)}
    check_median(process, job, "token")
    calls = main_phase(process)["per_call"]
    assert calls["steps"] == len(lengths)
    assert calls["median_ns"] == pytest.approx(job.median_ns("call"), rel=0.1)
    assert f"They come in {len(lengths)} calls, and" in words(path)


def test_more_calls_than_are_listed_still_add_up_to_the_run(path):
    job = Job(1, lines=False)
    job.layers = 1
    for _ in range(2100):
        generate(job, 3, named=True)
    process = job.report(path)
    assert counts(process) == {"prefill": 2100, "decode": 4200}
    assert not process["phases_in_order"]
    assert f"the first {process['verdict']['steps']} of its 4200 steps" in words(path)


def test_a_profiler_step_for_each_call_still_gives_the_time_of_a_token(path):
    job = Job(1)
    for number in range(4):
        with job.inside(f"ProfilerStep#{number}"):
            generate(job, 20, named=True)
    main = main_phase(job.report(path))
    assert (main["steps"], main["steps_from"], main["per_token"]["steps"]) == (4, "profiler", 76)
    assert main["per_token"]["median_ns"] == pytest.approx(job.median_ns("token"), rel=0.05)


def test_no_step_that_the_profiler_marks_is_dropped_however_slow(path):
    job = Job(1)
    for number in range(6):
        with job.inside(f"ProfilerStep#{number}"):
            job.busy("prepare", 7, 100 if number else 500_000)
            train(job, marked=True)
    process = job.report(path)
    assert counts(process) == {"training": 6}
    extra = slowest_steps(process)[0]["extra"][0]
    assert (extra["cause"], extra["site"]["function"]) == ("python", "prepare")
    assert "Steps are the profiler's ProfilerStep ranges" in words(path)


@pytest.mark.parametrize("marked", [False, True])
def test_one_request_is_judged_with_its_preprocessing(path, marked):
    job = Job(1, lines=True)
    with job.inside("ProfilerStep#6" if marked else "request"):
        job.busy("preprocess", 7, 217_000)
        job.kernel("resize", 8)
        job.forward(layers=32, us=1000)
        job.sync()
    process = job.report(path)
    assert (process["verdict"]["kind"], process["verdict"]["steps"]) == (
        "host_work",
        1 if marked else None,
    )
    row = process["idle"]["causes"][0]
    assert (row["site"]["function"], row["ns"]) == ("preprocess", 217_000 * US)


def test_compiling_and_its_autotuning_are_a_phase_and_a_recompilation_is_a_slow_step(path):
    def compile_it(job, us):
        with job.inside("torch/_dynamo/convert_frame.py(1): __call__", "python_function"):
            job.host(us)
            for _ in range(400):
                job.kernel("flush", 1)
                job.kernel("candidate", 1)

    job = Job(1, lines=False)
    job.kernel("fill", 1)
    for step in range(50):
        if step in (0, 30):
            compile_it(job, 300_000 if step else 2_000_000)
        evaluate(job)
    process = job.report(path)
    assert counts(process) == {"warm-up": 1, "loop": 49}
    (compiling,) = (phase for phase in process["phases"] if phase["name"] == "compiling")
    assert compiling["duration_ns"] == pytest.approx(2_040_000 * US, rel=0.01)
    assert slowest_steps(process)[0]["extra"][0]["cause"] == "compile"


def test_a_checkpoint_within_the_loop_stays_in_it_and_one_after_it_is_a_phase(path):
    job = Job(1, lines=True)
    for step in range(40):
        train(job, marked=True)
        if step % 10 == 9:
            with (
                job.function("keep", 60),
                job.inside("torch/serialization.py(9): save", "python_function"),
            ):
                job.host(50_000)
                job.copy("DtoH", "Pageable", MB, 100, line=60)
    process = job.report(path)
    assert counts(process) == {"warm-up": 1, "training": 39}
    row = process["idle"]["causes"][0]
    assert (row["site"]["function"], row["ns"]) == ("keep", 3 * 50_000 * US)
    (last,) = (phase for phase in process["phases"] if phase["name"] == "checkpoint")
    assert last["duration_ns"] == pytest.approx(50_000 * US, rel=0.01)


@pytest.mark.parametrize(
    ("option", "steps"),
    [("train.py:30", 24), ("micro", 24), ("loss_backward", 24), ("train.py:40", 6), ("all", 6)],
)
def test_step_overrules_the_programs_marks(path, option, steps):
    job = Job(1, lines=True)
    for number in range(6):
        with job.inside(f"ProfilerStep#{number}"), job.inside(f"all {number}"):
            for _ in range(4):
                with job.inside("micro"):
                    job.forward()
                    job.back()
            job.kernel("update", 40)
    process = job.report(path, "--step", option)
    assert sum(counts(process).values()) == steps
    assert main_phase(process)["steps_from"] == "option"


@pytest.mark.parametrize("line", [3, 4], ids=["where the GPU idles", "that launches"])
def test_a_step_that_is_a_whole_call_has_its_tokens_inside(path, line):
    job = Job(1, lines=True)
    for _ in range(4):
        job.forward("_small")
        job.kernel("argmax", 21)
        job.item()
    for _ in range(6):
        generate(job, 20, named=True)
    process = job.report(path, "--step", f"train.py:{line}")
    assert counts(process).keys() <= {"warm-up", "loop", "step"}
    assert sum(counts(process).values()) == 6
    check_median(process, job, "call")
    assert "Each token after a step's first takes" in words(path, "--step", f"train.py:{line}")


def test_a_step_option_that_matches_nothing_says_so(path):
    job = Job(1)
    for _ in range(5):
        evaluate(job)
    done = gputrace("report", job.write(path), "--step", "rain.py:10")
    assert "no line, range or kernel in the trace is 'rain.py:10'" in done.stderr
    assert "inferred from the kernels" in done.stdout


@pytest.fixture(scope="module")
def paused(tmp_path_factory):
    """So long that its steps leave the window and its journal coarsens, with three rare delays."""
    job = Job(1, lines=False)
    job.layers = 4
    for step in range(2400):
        job.busy("load", 5, 100 + 30_000 * (step == 777))
        job.busy("collect", 6, 10 + 8000 * (step == 2222))
        job.forward(us=1000 if step == 1333 else 50)
        job.sync()
    directory = tmp_path_factory.mktemp("paused")
    gputrace("export", job.write(directory / "trace.json"), "-o", directory / "trace.gtrace")
    return directory / "trace.gtrace"


def test_rare_slow_steps_of_a_long_run_keep_their_exact_causes(paused):
    process = process_of(paused)
    assert counts(process) == {"warm-up": 1, "loop": 2399}
    first, second, third = (step["extra"][0] for step in slowest_steps(process)[:3])
    assert (first["cause"], first["site"]["function"]) == ("python", "load")
    assert (third["cause"], third["site"]["function"]) == ("python", "collect")
    assert second["cause"] == "gpu"
    assert [first["ns"], second["ns"], third["ns"]] == pytest.approx(
        [30_000 * US, 20 * 950 * US, 8000 * US], abs=60 * US
    )


def test_the_printed_time_of_a_slow_step_finds_it_and_the_timeline_opens_there(paused):
    text = gputrace("report", paused).stdout
    (start,) = re.findall(r"at (\S+): 30.0 ms running Python at train.py:5 in load", text)
    part = process_of(paused, "--from", start, "--to", f"{float(start[:-1]) + 0.032}s")
    slowest = slowest_steps(process_of(paused))[0]
    assert part["start_ns"] == pytest.approx(slowest["start_ns"], abs=400 * US)
    around = process_of(paused, "--around-slowest")
    assert around["duration_ns"] == pytest.approx(slowest["duration_ns"] * 1.2, rel=0.001)
    assert around["start_ns"] < slowest["start_ns"]
    shown = re.search(r"--from (\S+)s --to (\S+)s", gputrace("report", paused, "--timeline").stdout)
    assert float(shown[1]) < float(start[:-1]) < float(start[:-1]) + 0.03 < float(shown[2])


def test_perfetto_has_the_phases_with_their_steps_under_them(path, tmp_path):
    job = Job(1, lines=True)
    for step in range(10):
        job.busy("pause", 8, 10 + 40_000 * (step == 6))
        train(job)
    for _ in range(5):
        evaluate(job)
    gputrace("export", job.write(path), "-o", tmp_path / "x.pftrace")
    rows = query(
        tmp_path / "x.pftrace",
        """select phase.name as phase, step.name as step, count(*) as count,
            max(extract_arg(step.arg_set_id, 'debug.beyond_median')) as extra
        from slice step join slice phase on phase.id = step.parent_id
        where step.category = 'step' group by 1, 2 order by min(step.ts)""",
    )
    assert [(row["phase"], row["step"], row["count"]) for row in rows] == [
        ("warm-up", "step", 1),
        ("training", "step", 8),
        ("training", "slow step", 1),
        ("evaluation", "step", 5),
    ]
    assert rows[2]["extra"] == "40.0 ms running Python at train.py:8 in pause()"


def test_around_slowest_needs_steps(path):
    job = Job(1)
    job.kernel("only", 1)
    assert "--step" in gputrace("report", job.write(path), "--around-slowest", status=1).stderr


def test_a_verdict_on_the_gpu_names_the_kernels_and_lines_that_fill_it(path):
    job = Job(1, lines=True)
    for _ in range(10):
        job.launch("small", 1000, line=10)
        job.launch("large", 3000, line=11)
        job.launch("large", 6000, line=12)
    assert job.report(path)["verdict"]["text"].endswith(
        "kernels: large (90%). The lines that launch the most: train.py:12 in main() (60%)"
        " and train.py:11 in main() (30%)."
    )
