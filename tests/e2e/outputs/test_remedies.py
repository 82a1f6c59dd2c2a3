# SPDX-License-Identifier: BSD-2-Clause
"""A finding's evidence supports its figure, and its remedy fits its cause. In exact time."""

import pytest
from harness.advice import found, process_of, saving_us, words
from harness.host_loops import HOLDER_AWAITED_US, NEXT, TORCH, Loader, Loop, at
from harness.idle import NEEDED, QUEUE_FULL, START_US, WOKEN, Host
from harness.loops import write_loop
from harness.model.records import DEVICE_TIMES, NO_PROBES, record
from harness.profiles import PID
from harness.run import gputrace

STEPS = 100
LIB = "/usr/lib/python3.12"
OTHER = "log.py:7:upload"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "job.gtrace"


def analyse(path, between, source=None, before=lambda loop, step: None):
    """Each step has 3 ms of GPU work and a sync, and then what `between` does."""
    loop = Loop()
    for step in range(STEPS):
        before(loop, step)
        loop.launch(1000)
        loop.launch(2000, line=11)
        loop.sync()
        between(loop, step)
    loop.finish()
    if source:
        line = {"file": loop.host.string("job.py"), "line": 30, "text": source.encode()}
        loop.host.definitions.append(record("SOURCE_LINE", **line))
    return process_of(loop.host.write(path))


def spending(status, us, every=1, callee="", **fields):
    def between(loop, step):
        if step % every == every // 2:
            loop.spend(status, us, f"{at(30)} {callee}", **fields)

    return between


def waiting(every=1, callee=""):
    return spending("lock", 5000 * every, every, callee, holder=OTHER)


WAIT = f"{LIB}/threading.py:320:wait"
QUEUE = f"{LIB}/queue.py:171:get {WAIT}"
SAVE = "/env/site-packages/torch/serialization.py:9:save"
EVENT_LOOP = f"{LIB}/asyncio/base_events.py:9:_run_once {LIB}/selectors.py:9:select"
REMEDIES = [
    (spending("sleep", 5000, callee=EVENT_LOOP), None, "asyncio.create_task", "Remove the sleep"),
    (spending("io", 5000), "uvloop.run(main())", "asyncio.create_task", "storage"),
    (waiting(callee=EVENT_LOOP), None, "asyncio.create_task", "lock"),
    (waiting(), "with guard: count += 1", "hold this lock for less time", "ahead"),
    (waiting(), "guard.acquire()", "hold this lock for less time", "ahead"),
    (waiting(callee=QUEUE), "with timer: batch = take()", "run several producers", "ahead"),
    (waiting(callee=f"{LIB}/queue.py:140:put {WAIT}"), None, "Empty this queue", "producer"),
    (waiting(20), "results.put(loss)", "several consumers", "producer"),
    (waiting(callee=f"job.py:9:compute {QUEUE}"), None, "several producers", "consumer"),
    (waiting(10, f"{LIB}/threading.py:1100:join"), None, "join only where", "lock"),
    (waiting(10, f"{LIB}/queue.py:90:join {WAIT}"), None, "join only where", "producer"),
    (waiting(callee=WAIT), "ready.acquire()", "Make its work faster", "hold this lock"),
    (waiting(20, QUEUE), None, "only if it is full at times", "keeps up"),
    (waiting(callee=f"{LIB}/multiprocessing/pool.py:9:map"), None, "Submit the next", "lock"),
    (waiting(10, f"{LIB}/subprocess.py:9:run"), None, "subprocess.Popen", "thread"),
    (spending("io", 5000), "reply = server.recv(10)", "Send the request ahead", "storage"),
    (spending("io", 5000), "data = file.read()", "faster storage", "request"),
    (spending("io", 50_000, 10), "data = file.read()", "Read ahead", "checkpoint"),
    (spending("running", 50_000, 10, SAVE), None, "Save in the background", "cheaper"),
    (spending("running", 50_000, 10), "ids = tokenizer(text)", "Tokenize the next", "checkpoint"),
    (spending("running", 50_000, 10), "plot(losses)", "Shorten this pause", "checkpoint"),
    (spending("collecting", 2000), None, "gc.set_threshold()", "freeze"),
    (spending("collecting", 50_000, 10), None, "Unless the program does", "gc.collect"),
]


@pytest.mark.parametrize(("between", "source", "fits", "misfits"), REMEDIES)
def test_the_remedy_fits_the_cause(path, between, source, fits, misfits):
    first = analyse(path, between, source)["findings"][0]
    advice = f"{first['title']}. {first['remedy']}"
    assert fits in advice
    assert misfits not in advice


@pytest.mark.parametrize(
    ("work_us", "flags", "remedy"),
    [
        (2500, QUEUE_FULL, "make the queue longer"),
        (3500, QUEUE_FULL, "several producers"),
        (2500, 0, "several producers"),
    ],
    ids=["held up by its queue", "slower than the loop", "held up by something else"],
)
@pytest.mark.parametrize("every", [10, 20])
def test_a_producer_that_works_in_bursts(path, work_us, flags, remedy, every):
    def before(loop, step):
        if step % every == every // 2 + 1:
            loop.host.supply(loop.now, PID + 1, work_us * every, OTHER, WOKEN | NEEDED | flags)

    findings = analyse(path, waiting(every, QUEUE), before=before)["findings"]
    assert remedy in next(each for each in findings if each["cause"] == "lock")["remedy"]


def test_a_pool_that_works_ahead_already_needs_workers_and_no_other_change_helps(path):
    def before(loop, _):
        loop.host.supply(loop.now, PID + 1, 8000, OTHER, WOKEN | NEEDED)

    wait = spending("lock", 5000, holder=OTHER, waker_tid=PID + 1, flags=HOLDER_AWAITED_US)
    findings = analyse(path, wait, "batch = future.result()", before)["findings"]
    assert [each["title"] for each in findings] == ["Give the pool more workers"]


@pytest.mark.parametrize(("us", "is_said"), [(2000, False), (9000, True)])
def test_work_that_outlasts_the_loop_is_not_hidden_by_one_thread(path, us, is_said):
    findings = analyse(path, spending("lock", us, holder=OTHER), "saver.join()")["findings"]
    evidence = next(each for each in findings if each["cause"] == "lock")["evidence"]
    assert ("one at a time in the background saves at most 3.0" in evidence) == is_said


@pytest.mark.parametrize(
    ("source", "basis"),
    [
        ("time.sleep(max(0, period - elapsed))", "at_most"),
        ("time.sleep(remaining)", "at_most"),
        ("time.sleep(5e-3)", "predicted"),
        ("usleep(options->pause)", "predicted"),
    ],
)
def test_a_sleep_that_may_last_until_a_deadline_makes_other_savings_bounds(path, source, basis):
    findings = analyse(path, spending("sleep", 5000), source)["findings"]
    assert {each["kind"]: each["saving_is"] for each in findings} == {
        "sync": basis,
        "io": "predicted",
    }
    assert any("until a deadline" in each["evidence"] for each in findings) == (basis == "at_most")


def test_sleeps_between_polls_of_the_gpu_cost_what_they_oversleep(path):
    loop = Loop()
    for _ in range(STEPS):
        loop.launch(20_000)
        loop.launch(25_000, line=11)
        while not loop.poll():
            loop.spend("sleep", 20_000)
    loop.finish()
    process = process_of(loop.host.write(path))
    first = process["findings"][0]
    assert (first["title"], first["saving_is"]) == (
        "Stop sleeping between polls of the GPU",
        "predicted",
    )
    assert first["saving_ns"] / process["verdict"]["duration_ns"] == pytest.approx(0.25, abs=0.01)
    assert "waited for the GPU only by sleeping between polls" in gputrace("report", path).stdout


def test_the_callers_of_a_line_do_not_choose_its_remedy(path):
    stack = f"{LIB}/socketserver.py:9:handle {at(30)}"
    process = analyse(path, lambda loop, _: loop.spend("io", 5000, stack))
    assert "faster storage" in process["findings"][0]["remedy"]


def test_a_native_program_is_told_nothing_of_pytorch(path):
    process = analyse(path, lambda loop, _: loop.spend("running", 9000, "mesh.c:11:build"))
    assert found(process)[0] == ("host_code", 11)
    assert "PyTorch" not in process["findings"][0]["remedy"]


@pytest.mark.parametrize(("loader", "advised"), [(False, "before the loop"), (True, "pin_memory=")])
def test_a_loaders_small_batch_is_no_constant(tmp_path, loader, advised):
    def step(program):
        program.model(4000)
        program.copy("HtoD", "Pageable", 1024, 10, wait=True)
        if loader:
            name = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
            program.trace.span("user_annotation", name, program.now + 1, 100)
        program.host(3000)

    assert advised in process_of(write_loop(tmp_path / "trace.json", step))["findings"][0]["remedy"]


def test_samples_of_a_short_line_are_not_counted_as_pauses(path):
    process = analyse(path, spending("running", 1000, 3))
    (code,) = (finding for finding in process["findings"] if finding["kind"] == "host_code")
    assert code["title"].startswith("Speed up this host code")
    assert code["evidence"] == "The host is running Python for 333 us a step."


def test_short_collections_are_not_counted_and_the_longest_is_given(path):
    def between(loop, step):
        loop.spend("collecting", 40_000 if step == 50 else 1000 * (step % 2))

    evidence = analyse(path, between)["findings"][0]["evidence"]
    assert " a step, and for up to 40.0 ms at a time." in evidence
    assert evidence.endswith("which gc.freeze() alone does not remove, take 495 us a step.")


def test_short_collections_do_not_dilute_the_long_ones(path):
    def between(loop, step):
        loop.spend("collecting", 400_000 if step % 20 == 10 else 1000 * (step % 2))

    evidence = analyse(path, between)["findings"][0]["evidence"]
    assert "nearly all in 5 pauses of 400 ms on average." in evidence


@pytest.mark.parametrize("edge", ["start", "end"])
def test_a_pause_at_the_edge_of_a_selection_is_shown(path, edge):
    process = analyse(path, lambda loop, step: loop.spend("sleep", 400_000 * (step == 50)))
    slow = next(phase for phase in process["phases"] if phase["main"])["slowest"][0]
    start_ms = slow["start_ns"] / 1e6 - (0 if edge == "start" else 100)
    done = gputrace("report", path, f"--from={start_ms}ms", f"--to={start_ms + 470}ms")
    text = " ".join(done.stdout.split())
    assert ("399 ms" if edge == "start" else "mostly") + " asleep at job.py:30" in text
    assert "Nothing was found to fix on the host" not in text


def test_more_workers_are_not_advised_where_receiving_takes_the_time(path):
    stack = (
        f"{at(5)} {NEXT} {TORCH}/dataloader.py:1200:_try_get_data {LIB}/r.py:9:rebuild_storage_fd"
    )
    process = analyse(path, lambda loop, _: loop.spend("io", 2000, stack, holder="w.py:9:accept"))
    assert "more workers would not help" in process["findings"][0]["remedy"]


def test_a_pause_that_begins_as_another_loop_ends_is_counted(path):
    loop = Loop()
    for _ in range(4):
        for lines, steps in (((10, 11, 12), 40), ((50, 51), 20)):
            for step in range(steps):
                for line in lines:
                    loop.launch(2000, line)
                if (line, step) != (51, steps - 1):
                    loop.sync(line + 1)
        loop.spend("running", 5000)
        loop.spend("sleep", 245_000)
    loop.finish()
    (pause,) = (f for f in process_of(loop.host.write(path))["findings"] if f["cause"] == "sleep")
    assert "in 3 pauses of 245 ms" in pause["evidence"]


def test_pauses_that_come_together_are_not_said_to_recur(path):
    process = analyse(path, lambda loop, step: loop.spend("sleep", 50_000 * (40 <= step < 70)))
    assert "all in 30 pauses of 50.0 ms on average" in process["findings"][0]["evidence"]


@pytest.mark.parametrize(("sleeps", "saving_is"), [(1, "predicted"), (10, "at_most")])
def test_a_loop_that_polls_is_promised_no_saving(path, sleeps, saving_is):
    def between(loop, _):
        for _ in range(sleeps):
            for _ in range(5):  # as a recording has a long sleep
                loop.spend("sleep", 2000 // sleeps)
            loop.spend("running", 5)

    first = analyse(path, between)["findings"][0]
    assert first["saving_is"] == saving_is
    assert ("It sleeps 10 times in a row on average." in first["evidence"]) == (sleeps > 1)


def test_evidence_has_the_time_without_a_cpu_that_the_saving_includes(path):
    def between(loop, _):
        for status, us in [("running", 5000), ("runnable", 1000), ("running", 5000)]:
            loop.spend(status, us)

    process = analyse(path, between)
    assert saving_us(process) == 11_000
    assert process["findings"][0]["evidence"] == (
        "The host is running Python for 10.0 ms a step."
        " The saving includes waiting for a CPU there, 1.00 ms a step."
    )


def test_evidence_says_how_much_of_a_delay_leaves_the_gpu_idle(path):
    loop = Loop()
    for _ in range(STEPS):
        loop.launch(3000)
        loop.spend("gil", 8004, holder=OTHER)
    process = process_of(loop.host.write(path))
    assert saving_us(process) == pytest.approx(5000, abs=10)
    assert "Of that, the GPU is idle for 5.00 ms a step." in words(path)


def test_evidence_says_that_a_wait_grows_after_the_changes_above(path):
    def between(loop, step):
        loop.spend("gil", 8000, holder=OTHER)
        if step >= STEPS // 2:
            ready = START_US + 550_000 + (step - 49) * 14_000
            loop.wait_until("lock", ready, f"{at(31)} {QUEUE}", holder=OTHER)

    process = analyse(path, between)
    assert found(process)[:2] == [("gil", 7), ("io", 31)]
    evidence = process["findings"][1]["evidence"]
    assert "for 1.4" in evidence
    saving_ms = process["findings"][1]["plan_saving_ns"] / process["verdict"]["steps"] / 1e6
    assert f"After the changes above, that would grow to at least {saving_ms:.2f} ms" in evidence


def test_more_workers_are_not_promised_the_time_without_a_cpu(path):
    loop = Loop()
    loader = Loader(loop, 2)
    for _ in range(STEPS):
        loader.take(20_000)
        loop.spend("runnable", 3000, f"{at(5)} {NEXT} {TORCH}/dataloader.py:1200:_try_get_data")
        loop.launch(3000)
        loop.sync()
    process = process_of(loop.host.write(path))
    first = process["findings"][0]
    assert first["title"].startswith("Make the DataLoader's samples cheaper")
    assert "No core is free for more workers" in first["evidence"]
    rows = [row["ns"] for row in process["idle"]["causes"] if row["cause"] == "data_loader"]
    assert first["saving_ns"] == pytest.approx(sum(rows), rel=0.01)


def test_a_pause_is_named_before_the_sync_whose_removal_would_only_cover_it(path):
    def between(loop, step):
        loop.spend("running", 27_000 * (step == 60))
        loop.spend("runnable", 4000 * (step % 30 == 20), at(31))

    process = analyse(path, between)
    assert found(process) == [("host_code", 30), ("sync", 20)]
    pause, sync = process["findings"]
    assert "all in one pause of 27.0 ms" in pause["evidence"]
    assert sync["title"] == "Remove the sync, so that queued work covers the slow steps"


def test_a_few_slow_steps_do_not_make_a_finding_of_a_harmless_sync(path):
    assert found(analyse(path, spending("runnable", 5000, 30))) == []


def test_a_long_sleep_is_named_as_the_alternative_to_the_sync(path):
    assert found(analyse(path, spending("sleep", 2000))) == [("sync", 20), ("io", 30)]
    assert "40% of a step. While it idles, the host is mostly asleep." in words(path)
    assert "Stop sleeping in the loop: instead of the above, saves about 2.00 ms" in words(path)


def test_a_change_that_adds_under_three_percent_is_given_as_an_alternative(path):
    def between(loop, _):
        loop.spend("io", 6000)
        loop.now += 150

    analyse(path, between)
    assert "Remove the sync in every step: instead of the above, saves about 3.0" in words(path)


def test_a_pause_in_a_servers_request_is_a_finding(path):
    def before(loop, step):
        loop.wait_until("no_request", START_US + step * 100_000, at(29))
        loop.spend("running", 80_000 * (step == 60))

    process = analyse(path, lambda loop, step: None, before=before)
    assert found(process) == [("host_code", 30)]
    (pause,) = process["findings"]
    assert (pause["saving_is"], pause["saving_ns"]) == ("estimate", 80_000_000)
    assert "answers would come sooner" in pause["evidence"]


@pytest.mark.parametrize("tokenizer_us", [0, 30_000])
def test_healthy_steps_do_not_clear_the_host_of_another_phases_idle_time(path, tokenizer_us):
    loop = Loop()
    for tokens in (20, 35, 12, 28, 20):
        loop.spend("running", tokenizer_us)
        for line, us in [(60, 4000)] + [(70, 1000)] * tokens:
            for layer in range(3):
                loop.launch(us, line + layer)
            loop.sync(line + 5)
    loop.host.write(path)
    assert ("Nothing was found to fix on the host" in words(path)) == (not tokenizer_us)
    assert ("leaves the GPU idle in another phase" in words(path)) == bool(tokenizer_us)


@pytest.mark.parametrize(
    ("io_us", "doing"),
    [(2000, "running Python or waiting for a file or socket"), (200, "running Python")],
)
def test_evidence_names_a_second_cause_that_is_a_notable_part_of_its_time(path, io_us, doing):
    def between(loop, step):
        loop.spend("running", 5000, at(30))
        loop.spend("io", io_us, at(30))

    first = analyse(path, between)["findings"][0]
    assert first["evidence"].startswith(f"The host is {doing} for ")
    assert ("write behind" in first["remedy"]) == ("file" in doing)


def test_idle_time_of_no_known_cause_is_not_said_to_need_no_change(path):
    loop = Loop()
    for _ in range(STEPS):
        loop.launch(1000)
        loop.launch(2000, line=11)
        loop.spend("blocked", 20_000, at(30))
    loop.finish()
    (row, *_) = process_of(loop.host.write(path))["idle"]["causes"]
    assert (row["cause"], row["site"]["line"]) == ("unknown", 30)
    assert "No change can be advised, since the cause" in gputrace("report", path).stdout


@pytest.mark.parametrize(
    ("flags", "title"),
    [(0, "Take this pause out of the loop"), (NO_PROBES, "Stop sleeping in the loop")],
)
def test_samples_do_not_count_short_sleeps(path, flags, title):
    loop = Loop(flags=DEVICE_TIMES | flags)
    for step in range(STEPS):
        loop.launch(1000)
        loop.launch(2000, line=11)
        loop.sync()
        spending("sleep", 2000, every=3)(loop, step)
    loop.finish()
    (finding,) = (f for f in process_of(loop.host.write(path))["findings"] if f["cause"] == "sleep")
    assert (finding["title"], "pauses" in finding["evidence"]) == (title, not flags)


def sampled(path, status, stack):
    loop = Loop(flags=DEVICE_TIMES | NO_PROBES)
    for _ in range(STEPS):
        loop.launch(1000)
        loop.launch(2000, line=11)
        loop.sync()
        loop.host.span(status, loop.now, loop.now + 20_000, stack)
        loop.now += 20_000
    loop.finish()
    return process_of(loop.host.write(path))


def test_a_wait_whose_waker_samples_cannot_see_is_not_blamed_on_one(path):
    process = sampled(path, "lock", f"{at(30)} {LIB}/threading.py:655:wait")
    assert process["findings"][0]["title"] == "Shorten this wait"
    assert "or for a timeout" in process["verdict"]["text"]


def test_a_sampled_pause_of_a_native_program_is_said_to_have_no_known_line(path):
    assert "Its line is not known" in sampled(path, "sleep", "")["findings"][0]["evidence"]


def test_without_device_times_a_sync_saves_only_the_host_time_until_the_next(path):
    host, now = Host(flags=0), START_US
    for _ in range(STEPS):
        for line, host_us in ((20, 10), (21, 5000)):
            host.call("cuLaunchKernel", now, now + 5, at(line - 10))
            host.call("cuStreamSynchronize", now + 10, now + 10_000, at(line))
            now += 10_000 + host_us
    (finding,) = process_of(host.write(path))["findings"]
    assert (finding["site"]["line"], finding["saving_is"]) == (21, "estimate")


def test_the_waits_of_threads_that_have_yet_to_launch_are_in_the_steps(path):
    host, now, done = Host(), START_US, START_US
    for tid in range(100, 100 + STEPS):
        host.call("cuStreamSynchronize", now, max(now, done) + 6, at(20), tid=tid)
        now = max(now, done) + 5000
        host.launch(now, now + 9, done := now + 10_000, at(10), tid=tid)
        now += 100
    (site,) = process_of(host.write(path))["sync_sites"]
    assert site["saving_ns"] is None
    assert "The host waited for the GPU 9.81 ms a step" in gputrace("report", path).stdout


@pytest.mark.parametrize(("slow", "start_up_ms"), [(0, 30), (1, 0)], ids=["first", "later"])
def test_only_a_kernels_first_launch_can_be_start_up(path, slow, start_up_ms):
    host, now = Host(), START_US
    for launch in range(2):
        end = now + (30_000 if launch == slow else 5)
        host.launch(now, end + 5, end + 100_000)
        host.events[-1]["end_ns"] = end * 1000
        now = end + 100_010
    analysed_from_ns = process_of(host.write(path))["verdict"]["start_ns"]
    assert round((analysed_from_ns / 1000 - START_US) / 1000) == start_up_ms
