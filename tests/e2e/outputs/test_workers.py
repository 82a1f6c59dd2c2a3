# SPDX-License-Identifier: BSD-2-Clause
"""Like processes that go each at its own pace, in reports and in `diff`. Times are microseconds."""

import json
import re
import sys
from itertools import count, permutations

import pytest
from harness.host_loops import Loop, at
from harness.model.records import record
from harness.paths import PROGRAMS, SIM_RUN
from harness.profiles import US
from harness.recording import read_records, write_records
from harness.run import gputrace, report_of

FIRST_PID = 500
DEVICE_RECORD_MISSING = 6


def worker(sleep=0, gpu=10_000, steps=60, line=30, pauses=(), lost=0):
    """Pauses are pairs of a step and a length."""

    def run(loop):
        for step in range(steps):
            loop.launch(gpu // 2)
            loop.launch(gpu // 2, line=11)
            loop.sync()
            loop.spend("sleep", sleep + dict(pauses).get(step, 0), at(line))
        loop.finish()
        if lost:
            fields = {"cause": DEVICE_RECORD_MISSING, "count": lost, "time_ns": loop.now * US}
            loop.host.add("LOSS", loop.now, loop.now, **fields)

    return run


def death(index, **how):
    return record("PROCESS_FAILURE", pid=FIRST_PID + index, **how)


def failure(pid, status=None, signal=None, after_stop=False):
    return {"pid": pid, "status": status, "signal": signal, "after_stop": after_stop}


@pytest.fixture
def job(tmp_path):
    numbers = count()

    def written(*workers, ranked=False, ends=()):
        folder = tmp_path / f"job{next(numbers)}"
        folder.mkdir()
        for index, run in enumerate(workers):
            loop = Loop(pid=FIRST_PID + index, **({"rank": index} if ranked else {}))
            run(loop)
            loop.host.write(folder / f"{index}.gtrace")
        path = folder.with_suffix(".gtrace")
        gputrace("export", folder, "-o", path)
        *records, end = read_records(path)
        return write_records(path, [*records, *ends, end])

    return written


def text(*arguments):
    return " ".join(gputrace("report", *arguments).stdout.split())


def gate(before, after, status):
    done = gputrace("diff", before, after, "--fail-over=5", status=status)
    return " ".join(done.stdout.split()), done.stderr


def pairs(before, after):
    return json.loads(gputrace("diff", before, after, "--json").stdout)["programs"]


@pytest.mark.parametrize("ranked", [False, True])
def test_identical_code_passes_whatever_the_order_of_the_pids(job, ranked):
    workers = worker(), worker(20_000), worker(5000)
    before = job(*workers, ranked=ranked)
    for order in permutations(workers):
        after = job(*order, ranked=ranked)
        assert gate(before, after, 0)[0].startswith("A step takes 30.0 ms, as before.")
        assert [
            (pair["place_by_speed"], pair["change_percent"], pair["median_change_percent"])
            for pair in pairs(before, after)
        ] == [(1, 0, 0), (2, 0, 0), (3, 0, 0)]


@pytest.mark.parametrize("sleeps", [(40_000, 0), (0, 40_000)])
def test_a_slower_worker_fails_although_another_got_as_much_faster(job, sleeps):
    said, errors = gate(job(worker(20_000), worker(20_000)), job(*map(worker, sleeps)), 1)
    slow = FIRST_PID + sleeps.index(40_000)
    assert said.startswith("A step takes 66.6% more time: 50.0 ms, against 30.0 ms before.")
    assert f"After: job (pid {slow})" in said
    assert "A step takes 66.6% less time: 10.0 ms, against 30.0 ms before." in said
    assert f"pid {slow}) takes 66.6" in errors
    assert "waiting for a CPU" not in errors


def test_a_fast_worker_that_got_slower_fails_and_has_its_tables(job, tmp_path):
    before, after = job(worker(), worker(30_000)), job(worker(30_000), worker(10_000, line=31))
    said, _ = gate(before, after, 1)
    assert re.match(r"A step takes \S+ more time: 20.0 ms, against 10.0 ms before. This is", said)
    assert re.search(r"number 2 of the 2 .* \+10.0 ms job.py:31.* takes 40.0 ms, as before", said)
    assert said.count("number 2 of") == 1
    assert [pair["place_by_speed"] for pair in pairs(before, after)] == [1, 2]
    gputrace("diff", before, after, "-o", tmp_path / "diff.html")
    page = (tmp_path / "diff.html").read_text()
    assert page.index("more time: 20.0 ms") < page.index("40.0 ms, as before")


def test_the_worker_that_fails_comes_before_a_slower_one_that_grew_within_the_limit(job):
    before, after = job(worker(), worker(30_000)), job(worker(600), worker(31_600))
    assert gate(before, after, 1)[0].startswith("A step takes 6.0% more time: 10.6 ms")
    said = gputrace("diff", before, after, "--fail-over=7").stdout
    assert said.startswith("A step takes 4.0% more time: 41.6 ms")


def test_a_worker_that_cannot_be_compared_comes_first(job):
    said, _ = gate(job(worker(), worker(30_000)), job(worker(steps=1), worker(30_000)), 1)
    assert said.startswith("Their speeds cannot be compared")


def test_a_stray_pause_does_not_change_who_is_whose_partner(job):
    gate(job(worker(), worker(2000)), job(worker(pauses=[(30, 2_000_000)]), worker(2000)), 0)


def test_workers_that_differ_only_in_their_checkpoints_find_their_partners(job):
    saving = worker(pauses=[(step, 100_000) for step in range(5, 60, 10)])
    gate(job(worker(), saving), job(saving, worker()), 0)


def test_of_unequal_numbers_of_workers_only_the_slowest_are_compared(job):
    two = job(worker(), worker(20_000))
    said, errors = gate(two, job(worker(20_000), worker(), worker(20_000)), 0)
    assert errors.count("\n") == 1
    assert "has 2 processes before and 3 after, so --fail-over judges only the slowest" in errors
    assert "so only the slowest of each is compared" in said
    gate(two, job(worker(), worker(), worker(30_000)), 1)


def test_the_gate_warns_of_a_program_that_only_one_run_has(job):
    def other(loop):
        (name,) = (entry for entry in loop.host.definitions if entry["type"] == "STRING")
        name["text"] = b"other"
        worker(steps=30)(loop)

    errors = gate(job(worker(), other), job(worker()), 0)[1]
    assert "--fail-over does not judge other, which only the run before has" in errors


def test_the_gate_warns_of_a_rank_that_is_gone(job):
    three, two = (job(*[worker()] * ranks, ranked=True) for ranks in (3, 2))
    assert "and 2 after, so --fail-over judges only the mean" in gate(three, two, 0)[1]


@pytest.mark.parametrize(("ranked", "name"), [(False, f"pid {FIRST_PID + 1}"), (True, "rank 1")])
def test_the_gate_warns_of_the_one_process_that_has_far_fewer_steps(job, ranked, name):
    def running(*steps):
        return job(*(worker(steps=own) for own in steps), ranked=ranked)

    whole, short = running(60, 60, 60), running(60, 31, 60)
    for sides, side in [((whole, short), "after"), ((short, whole), "before")]:
        (warning,) = gate(*sides, 0)[1].splitlines()
        assert re.search(rf"{name} of the run {side} has 3[01] steps against (59|60), un", warning)
    assert "and that 1 more with fewer steps did" in gate(whole, running(60, 31, 31), 0)[1]
    assert f"{name} of the run after" in gate(whole, running(30, 12, 30), 0)[1]
    for steps in [(30, 30, 30), (60, 50, 60), (120, 120, 120)]:
        assert gate(whole, running(*steps), 0)[1] == ""
    assert gate(short, running(31, 60, 60), 0)[1] == ""


def test_ranks_that_keep_one_pace_are_still_averaged(job):
    ranks = job(worker(), worker(), ranked=True)
    (program,) = pairs(ranks, ranks)
    assert (program["place_by_speed"], len(program["after"]["pids"])) == (None, 2)


@pytest.mark.parametrize("signal", [4, 6, 7, 8, 11])
def test_a_crashed_worker_is_said_first_and_does_not_pass(job, signal):
    crashed = job(worker(steps=25), worker(), ends=[death(0, signal=signal)])
    crash = f"A process of the job crashed: pid {FIRST_PID} was killed by signal {signal} "
    for said in (text(crashed), text(crashed, "--full")):
        assert said.startswith(crash)
        assert f"Where an average step goes, on pid {FIRST_PID + 1}" in said
        assert "Nothing was found" not in said
        assert "slowest on the GPU" not in said
    assert report_of(crashed)["process_failures"] == [failure(FIRST_PID, signal=signal)]
    said, _ = gate(job(worker(), worker()), crashed, 1)
    assert said.startswith(f"The run after did not finish. {crash}")


@pytest.mark.parametrize("signal", [9, 15])
def test_a_worker_that_its_launcher_may_have_ended_has_not_crashed(job, signal):
    ended = job(worker(), worker(), ends=[death(1, signal=signal)])
    for said in (text(ended), text(ended, "--full")):
        assert "crashed" not in said
        assert said.count(f"SIGKILL ended pid {FIRST_PID + 1}.") == (signal == 9)
    gate(job(worker(), worker()), ended, 0)


@pytest.mark.parametrize("ranked", [False, True])
@pytest.mark.parametrize("status", [1, 137, 255])
def test_a_worker_that_exits_with_an_error_is_said_first_and_does_not_pass(job, status, ranked):
    failed = job(worker(steps=25), worker(), ranked=ranked, ends=[death(0, status=status)])
    words = f"A process of the job failed: pid {FIRST_PID}{' (rank 0)' * ranked} exited with"
    assert text(failed).startswith(f"{words} status {status}.")
    assert "Nothing was found" not in text(failed)
    assert report_of(failed)["process_failures"] == [failure(FIRST_PID, status)]
    said, _ = gate(job(worker(), worker(), ranked=ranked), failed, 1)
    assert said.startswith(f"The run after did not finish. {words}")


def test_of_several_failures_the_first_is_named(job):
    failed = job(worker(), worker(), ends=[death(1, status=1), death(0, signal=6)])
    words = f"2 processes of the job failed: first pid {FIRST_PID + 1} exited with status 1."
    assert text(failed).startswith(words)


@pytest.mark.parametrize("how", [{"status": 130}, {"status": 143}, {"status": 1, "after_stop": 1}])
def test_a_worker_that_was_told_to_stop_has_not_failed(job, how):
    stopped = job(worker(), worker(), ends=[death(1, **how)])
    assert "status" not in text(stopped)
    gate(job(worker(), worker()), stopped, 0)


def test_an_error_in_a_stopped_job_is_a_warning_and_a_crash_still_fails(job):
    good, stop = job(worker(), worker()), record("JOB_FAILURE", pid=7, signal=2)
    stopped = job(worker(), worker(), ends=[death(1, status=1), stop])
    assert text(stopped).startswith("The job was stopped by signal 2")
    assert f"stop is why pid {FIRST_PID + 1} exited with status 1 is unknown." in text(stopped)
    gate(good, stopped, 0)
    gate(good, job(worker(), worker(), ends=[death(1, signal=11, after_stop=1), stop]), 1)


def test_where_no_exit_was_seen_no_crash_is_claimed(job):
    short = job(worker(steps=25, lost=1), worker())
    said = text(short)
    assert "crashed" not in said
    assert "one cause is a process that crashes or is killed" in said
    assert f"Where an average step goes, on pid {FIRST_PID + 1}" in said
    done = gputrace("diff", job(worker(), worker()), short, "--fail-over=5", status=None)
    assert "and lost records; check that it ran to its end" in done.stderr


@pytest.mark.parametrize(
    ("ending", "verb", "how"),
    [("ctypes.string_at(0)", "crashed", {"signal": 11}), ("1 / 0", "failed", {"status": 1})],
)
def test_the_probes_see_a_worker_die_whose_parent_succeeds(tmp_path, ending, verb, how):
    code = "import cuda, ctypes; cuda.use_gpu(); cuda.launch('spin', 1); cuda.sync(); "
    script = f'ulimit -c 0; {sys.executable} -c "{code} {ending}"; '
    # One that never used CUDA is none of ours.
    script += "sh -c 'kill -SEGV $$'; sh -c 'exit 1'; exit 0"
    path = tmp_path / "x.gtrace"
    done = gputrace("-o", path, "--", SIM_RUN, "sh", "-c", script, env={"PYTHONPATH": PROGRAMS})
    report = report_of(path)
    (process,) = report["processes"]
    assert report["process_failures"] == [failure(process["pid"], **how)]
    assert done.stdout.startswith(f"A process of the job {verb}: pid {process['pid']} ")
    assert "job_failure" not in report


def test_a_worker_that_exits_with_an_error_once_the_tracer_is_stopped_has_not_failed(tmp_path):
    code = """
import os, signal, subprocess, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
work = "import cuda; cuda.use_gpu(); cuda.launch('spin', 1); cuda.sync(); print(); input()"
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
worker = subprocess.Popen([sys.executable, "-uc", work], **pipes)
worker.stdout.readline()
os.kill(os.getppid(), signal.SIGTERM)
signal.sigwait([signal.SIGTERM])
worker.communicate()
"""
    path = tmp_path / "x.gtrace"
    job = [SIM_RUN, sys.executable, "-c", code]
    assert "failed" not in gputrace("-o", path, "--", *job, env={"PYTHONPATH": PROGRAMS}).stdout
    (process,) = report_of(path)["processes"]
    assert report_of(path)["process_failures"] == [failure(process["pid"], 1, after_stop=True)]


def test_the_slowest_on_the_gpu_goes_by_a_step_and_not_by_how_many_there_were(job):
    assert "slowest on the GPU" not in text(job(worker(steps=20), worker()))
    assert (
        f"The slowest on the GPU is pid {FIRST_PID}, with 14.0 ms of work a step"
        " against the others' median of 10.0 ms."
    ) in text(job(worker(gpu=14_000, steps=20), worker()))


def test_the_screen_is_about_the_worker_that_its_first_finding_is_about(job):
    for slow in range(3):
        said = text(job(*(worker(20_000 * (index == slow)) for index in range(3))))
        name = f"pid {FIRST_PID + slow}"
        assert re.match(r"job \(3 processes\) \d+ steps of 30.0 ms", said)
        assert f"Where an average step goes, on {name}" in said
        assert re.search(rf"1\. Stop sleeping in the loop: .{{40}}.*? on {name}\.", said)
        assert f"The host of {name} waited" in said


def test_one_workers_small_gain_does_not_hide_anothers_large_one(job):
    def two_faults(loop):
        for _ in range(60):
            loop.launch(10_000)
            loop.sync()
            loop.spend("sleep", 30_000, at(40))
            loop.spend("collecting", 3000, at(41))
        loop.finish()

    path = job(worker(15_000), two_faults)
    for said in (text(path), text(path, "--full")):
        owners = re.findall(r" \d\. [A-Z].*? on pid (\d+)\.", said)
        assert owners[:2] == [str(FIRST_PID + 1), str(FIRST_PID)]
    assert len(owners) > 2
    assert f"(60% of its 25.0 ms step) on pid {FIRST_PID}." in said
