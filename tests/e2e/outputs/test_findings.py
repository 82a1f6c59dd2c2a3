# SPDX-License-Identifier: BSD-2-Clause
"""Findings, on made-up programs whose right answers can be worked out."""

import itertools

import pytest
from harness.advice import MB, found, process_of, saving_us, waiting_with, words
from harness.idle import START_US, Host
from harness.loops import STEPS, Program, write_loop
from harness.perfetto import query
from harness.profiles import PID, US, Nsight
from harness.run import gputrace


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


WAITS = {
    "scalar_readback": Program.item,
    "pageable_copy": lambda program: program.copy("DtoH", "Pageable", 4096, 2),
    "blocking_copy": lambda program: program.copy("DtoH", "Pinned", 65, 2),
    "device_sync": Program.drain,
    "sync": Program.sync,
    "allocation": lambda program: program.drain("cudaFree"),
    "polling": lambda program: program.poll(every=100),
}


@pytest.mark.parametrize("kind", WAITS)
def test_a_wait_that_starves_the_gpu_is_a_finding(path, kind):
    process = process_of(write_loop(path, waiting_with(WAITS[kind])))
    assert process["verdict"]["kind"] == "syncs"
    assert process["verdict"]["steps"] == STEPS - 1
    assert found(process) == [(kind, 20)]
    assert process["findings"][0]["saving_is"] == "predicted"
    assert saving_us(process) == pytest.approx(500, abs=25)


@pytest.mark.parametrize("kind", WAITS)
def test_the_same_wait_is_none_if_the_next_launch_follows_at_once(path, kind):
    process = process_of(write_loop(path, waiting_with(WAITS[kind], host=0)))
    assert process["totals"]["blocked_ns"] > 0.9 * process["duration_ns"]
    assert (process["verdict"]["kind"], found(process)) == ("gpu", [])


@pytest.mark.parametrize(("memory", "line"), [("Pinned", 21), ("Pageable", 20)])
def test_a_copy_and_a_sync_on_two_lines_are_one_finding_at_the_one_that_waits(path, memory, line):
    step = waiting_with(lambda program: program.copy("DtoH", memory, 4, 2, line=20, wait=21))
    process = process_of(write_loop(path, step))
    assert found(process) == [("scalar_readback", line)]
    assert saving_us(process) == pytest.approx(500, abs=25)


@pytest.mark.parametrize("between_us", [10, 3000])
def test_another_threads_copy_does_not_part_a_copy_from_its_sync(path, between_us):
    def read_back(program):
        program.launch("loss", 5000, line=12)
        program.copy("DtoH", "Pinned", 4, 2, line=20, wait=False)
        upload = program.trace.call("cudaMemcpyAsync", program.now, tid=PID + 1)
        program.trace.op("Memcpy HtoD (Pinned -> Device)", upload, program.now + 9, 2, stream=8)
        program.host(between_us)
        program.sync(line=21)

    assert found(process_of(write_loop(path, waiting_with(read_back)))) == [("scalar_readback", 21)]


def test_a_thread_that_launched_only_before_a_selection_still_feeds_the_gpu(path):
    program = Program()
    program.launch("long", 50_000)
    program.host(20_000)
    program.sync()
    (thread,) = process_of(program.trace.write(path), "--from", "10ms")["threads"]
    assert thread["feeds_gpu"]


def test_a_sync_that_finds_the_gpu_idle_is_not_blamed_for_host_work(path):
    def step(program):
        program.model()
        program.host(3000)
        program.sync()

    process = process_of(write_loop(path, step))
    assert (process["verdict"]["kind"], found(process)) == ("host_work", [])
    assert process["verdict"]["text"] == (
        "Held up by host work: the GPU has nothing to do for 67% of a step,"
        " mainly before the launch at train.py:10 in main()."
    )


def test_findings_are_ranked_by_saving_and_not_by_waiting(path):
    def step(program):
        program.model(4000)
        program.sync(line=20)
        program.host(300)
        program.model(1000, line=30)
        program.item(line=40)
        program.host(900)

    process = process_of(write_loop(path, step))
    assert process["sync_sites"][0]["site"]["line"] == 20
    assert found(process) == [("scalar_readback", 40), ("sync", 20)]
    assert [saving_us(process, 0), saving_us(process, 1)] == pytest.approx([900, 300], rel=0.1)
    assert "2. Remove the sync" not in words(path, "--top", "1")
    assert "and 1 more" in words(path, "--top", "1")


def test_two_syncs_that_hide_each_other_are_both_named(path):
    def both(program):
        program.item(line=20)
        program.drain(line=21)

    process = process_of(write_loop(path, waiting_with(both)))
    assert found(process) == [("scalar_readback", 20), ("device_sync", 21)]
    assert {item["saving_is"] for item in process["findings"]} == {"together"}
    assert saving_us(process, 1) == pytest.approx(500, abs=25)


def test_a_sync_that_an_event_makes_needless_is_not_said_to_save_anything_alone(path):
    """The second kernel waits for the first anyway, so the first sync matters only in the end."""

    def step(program):
        program.host(5000)
        program.launch("first", 10_000)
        record = program.call("cudaEventRecord", 11)
        program.sync(line=12)
        wait = program.call("cudaStreamWaitEvent", 13)
        program.trace.sync_record(
            wait,
            8,
            wait_on_stream=7,
            wait_on_cuda_event_id=1,
            wait_on_cuda_event_record_corr_id=record,
        )
        program.launch("second", 10_000, line=14, stream=8)
        program.sync(line=15, stream=8)

    process = process_of(write_loop(path, step))
    assert found(process) == [("sync", 15), ("sync", 12)]
    assert [saving_us(process, 0), saving_us(process, 1)] == pytest.approx([10_000, 5000], rel=0.02)
    (first,) = (site for site in process["sync_sites"] if site["site"]["line"] == 12)
    assert first["saving_ns"] < STEPS * 30 * US
    assert "2. Remove the sync in every step: then saves about 5.0" in words(path)


def test_every_readback_of_a_row_is_named_and_not_only_the_first_two(path):
    write_loop(path, waiting_with(lambda program: [program.item(line) for line in range(20, 24)]))
    assert sorted(found(process_of(path))) == [("scalar_readback", line) for line in range(20, 24)]


@pytest.mark.parametrize(("host", "findings"), [(300, 20), (10, 0)])
def test_many_small_waits_are_named_if_they_cost_much_together(path, host, findings):
    def step(program):
        for line in range(10, 210, 10):
            program.model(line=line)
            program.sync(line + 2)
            program.host(host)

    process = process_of(write_loop(path, step))
    assert process["verdict"]["kind"] == ("syncs" if findings else "gpu")
    assert [item["saving_is"] for item in process["findings"]] == ["together"] * findings
    if findings:
        assert saving_us(process) == pytest.approx(20 * host, rel=0.05)


def test_waits_that_hide_each_other_do_not_take_credit_for_a_third(path):
    def step(program):
        program.model(4000)
        program.item(line=20)
        program.drain(line=21)
        program.host(600)
        program.model(4000, line=30)
        program.sync(line=40)
        program.host(2000)

    process = process_of(write_loop(path, step))
    assert found(process) == [("sync", 40), ("scalar_readback", 20), ("device_sync", 21)]
    assert [saving_us(process, n) for n in range(3)] == pytest.approx([2000, 600, 600], rel=0.05)


@pytest.mark.parametrize("host", [0, 500])
def test_the_table_says_if_a_saving_lies_in_start_up(path, host):
    def start_up(program):
        program.launch("initialise", 1500, line=1)
        program.item()
        program.host(1500)

    text = words(write_loop(path, waiting_with(Program.item, host), before=start_up))
    assert ("mostly outside the steps" in text, "What to fix" in text) == (not host, bool(host))


@pytest.mark.parametrize(
    ("memory", "kind", "evidence"),
    [
        ("Pageable", "pageable_copy", "copies 24 MB to the GPU once a step"),
        ("Pinned", "exposed_copy", "once a step, for 2.00 ms a step with no kernel beside them"),
    ],
)
def test_large_uploads_hold_a_program_up(path, memory, kind, evidence):
    def step(program):
        program.copy("HtoD", memory, 24 * MB, 2000, line=5, wait=memory == "Pageable")
        program.model()

    process = process_of(write_loop(path, step))
    assert process["verdict"]["kind"] == "copies"
    assert "transfers from the host keep the GPU from computing for 6" in process["verdict"]["text"]
    assert found(process) == [(kind, 5)]
    (finding,) = process["findings"]
    assert finding["saving_is"] == "estimate"
    assert evidence in finding["evidence"]
    assert ("pin" in finding["remedy"]) == (memory == "Pageable")


def test_a_device_sync_says_what_one_streams_would_save(path):
    def step(program):
        program.launch("side", 1000, stream=8)
        program.launch("main", 100, line=11)
        program.drain()
        program.host(800)

    process = process_of(write_loop(path, step))
    assert found(process) == [("device_sync", 20)]
    assert "only the thread's last stream would save about" in process["findings"][0]["evidence"]


@pytest.mark.parametrize(("us", "findings"), [(400, [("allocation", 5)]), (10, [])])
def test_allocations_that_wait_for_nothing_count_if_they_are_slow(path, us, findings):
    def step(program):
        program.call("cudaMalloc", 5, program.now + us)
        program.model(100)
        program.host(600)

    process = process_of(write_loop(path, step))
    assert found(process) == findings
    if findings:
        assert saving_us(process) == pytest.approx(400, rel=0.1)


def test_polling_that_spins_is_named_although_it_gains_no_time(path):
    write_loop(path, waiting_with(lambda program: program.poll(every=10), host=0))
    assert found(process_of(path)) == [("polling", 20)]
    assert "Stop polling for the GPU: saves under 1%" in words(path)


@pytest.mark.parametrize(
    ("how", "verdict", "findings"),
    [("tiny", "launching", [("tiny_kernels", 10)]), ("long", "gpu", []), ("graph", "gpu", [])],
)
def test_tiny_kernels_call_for_a_graph(path, how, verdict, findings):
    def step(program):
        if how == "graph":
            program.graph(30, 5)
        for _ in range(30 * (how != "graph")):
            program.launch("add", 5 if how == "tiny" else 60)
            program.host(15)

    process = process_of(write_loop(path, step))
    assert (process["verdict"]["kind"], found(process)) == (verdict, findings)
    for finding in process["findings"]:
        assert finding["saving_is"] == "estimate"
        assert finding["saving_ns"] == process["verdict"]["duration_ns"] * 3 // 4


def test_what_tracing_adds_to_the_gaps_between_launches_is_no_saving(tmp_path):
    def savings(call_cost_us):
        host = Host()
        host.definitions[-1]["call_cost_ns"] = call_cost_us * US
        for at in range(START_US, START_US + 40_000, 20):
            host.launch(at, at + 5, at + 10)
        process = process_of(host.write(tmp_path / f"{call_cost_us}.gtrace"))
        share = {f["kind"]: f["saving_ns"] / process["duration_ns"] for f in process["findings"]}
        return share.get("tiny_kernels", 0)

    assert [round(savings(us), 2) for us in (0, 5, 14)] == [0.75, 0.5, 0]


@pytest.mark.parametrize(("host", "findings"), [(200_000, [("full_queue", 10)]), (0, [])])
def test_a_full_queue_is_a_finding_only_if_the_gpu_starves_later(path, host, findings):
    def step(program):
        for _ in range(1500):
            program.launch("gemm", 100)
        program.launch("sum", 100, line=11)
        program.host(host)

    process = process_of(write_loop(path, step, steps=4))
    assert found(process) == findings
    assert process["verdict"]["kind"] == ("host_work" if host else "gpu")
    assert ("full queue" in process["verdict"]["text"]) == (not host)


@pytest.mark.parametrize("always", [True, False])
def test_launch_blocking_is_every_launch_and_not_some(path, always):
    def step(program):
        program.launch("first", 1000, blocking=True)
        program.host(100)
        program.launch("second", 1000, line=11, blocking=always)
        program.host(100)

    process = process_of(write_loop(path, step))
    assert [kind for kind, _ in found(process)] == ["launch_blocking"] * always
    assert ("Unset CUDA_LAUNCH_BLOCKING" in words(path)) == always
    if always:
        assert saving_us(process) == pytest.approx(210, rel=0.1)


def test_behind_launches_that_block_a_readback_waits_its_turn(path):
    def step(program):
        for line in range(5):
            program.launch("gemm", 200, line + 1, blocking=True)
            program.host(50)
        program.item()
        program.host(500)

    assert [kind for kind, _ in found(process_of(write_loop(path, step)))] == ["launch_blocking"]


def test_waiting_that_moves_within_a_line_is_named_by_its_call(path):
    write_loop(path, waiting_with(lambda program: (program.sync(), program.drain())))
    assert "the waiting would move to cudaDeviceSynchronize." in words(path)


@pytest.mark.parametrize("how", ["blocking", "non-blocking", "event"])
def test_the_legacy_stream_is_blamed_only_for_its_own_ordering(tmp_path, how):
    """Two streams that could overlap take turns, with a tiny legacy kernel between them."""
    export, ids, now, ready = Nsight(tmp_path / "run.sqlite"), itertools.count(1), 1000, 1010
    for _ in range(STEPS):
        for name, stream, us in [("left", 8, 1000), ("fill", 7, 2), ("right", 9, 1000)] * 2:
            if how == "event":
                export.call("cudaEventRecord_v3020", next(ids), now, 1)
                export.call("cudaStreamWaitEvent_v3020", wait := next(ids), now + 2, 1)
                export.record("SYNCHRONIZATION", wait, stream=stream, eventId=1)
            export.launch(name, next(ids), now + 4, ready, us, stream=stream)
            now, ready = now + 10, ready + us
    for stream in (7, 8, 9):
        flag = 3 if stream == 7 else 2 if how == "non-blocking" else 1
        export.row(
            "TARGET_INFO_CUDA_STREAM", processId=PID, contextId=1, streamId=stream, flag=flag
        )
    process = process_of(export.close())
    assert [item["kind"] for item in process["findings"]] == ["legacy_stream"] * (how == "blocking")
    for finding in process["findings"]:
        assert finding["saving_is"] == "estimate"
        assert finding["saving_ns"] == pytest.approx(
            process["verdict"]["duration_ns"] / 2, rel=0.05
        )


def test_with_collectives_a_saving_is_an_estimate(path):
    def wait(program):
        program.launch("ncclDevKernel_AllReduce", 10, line=12)
        program.item()

    write_loop(path, waiting_with(wait))
    assert [item["saving_is"] for item in process_of(path)["findings"]] == ["estimate"]
    assert "they leave the GPU idle for roughly 33% of a step" in words(path)
    write_loop(path, lambda program: (waiting_with(wait)(program), program.launch("nccl", 1000)))
    assert "slower ranks; roughly another 20% goes to syncs." in words(path)


def test_a_trace_too_long_to_keep_whole_gets_the_same_advice(tmp_path):
    step = waiting_with(Program.item)
    short, long = (process_of(write_loop(tmp_path / str(n), step, n)) for n in (100, 8000))
    assert long["verdict"]["kind"] == short["verdict"]["kind"] == "syncs"
    assert long["verdict"]["steps"] == 7999
    assert long["findings"][0]["count"] == pytest.approx(7999, rel=0.002)
    assert saving_us(long) == pytest.approx(saving_us(short), rel=0.01)


def test_the_report_opens_with_the_verdict_and_a_finding_has_line_evidence_and_remedy(path):
    write_loop(path, waiting_with(Program.item))
    lines = gputrace("report", "--full", path, env={"COLUMNS": 300}).stdout.splitlines()
    assert lines[1] == "Held up by syncs: they leave the GPU idle for 33% of a step."
    assert lines[0].endswith(
        "   11 training steps of 1.51 ms, starting 0.0010s into the trace, after 1 step of warm-up"
    )
    assert lines[lines.index("What to fix") + 1 :][:4] == [
        "  1. Stop reading a scalar back from the GPU in every step:"
        " saves about 504 us a step (33%).",
        "     train.py:20  main",
        "     cudaMemcpyAsync + cudaStreamSynchronize copies 4 bytes to the host once a step,"
        " and holds the host 992 us a step; the GPU then idles 505 us a step.",
        "     Fix: " + process_of(path)["findings"][0]["remedy"],
    ]


def test_ranks_share_a_finding_and_the_odd_one_has_its_own_verdict(tmp_path):
    for rank, host in enumerate([400, 500, 9000]):
        step = waiting_with(Program.item, host)
        write_loop(tmp_path / f"{rank}.json", step, distributedInfo={"rank": rank})
    text = words(tmp_path)
    assert "Held up by syncs" in text
    assert "(figures of rank 1; 2 of 3 have this verdict). For rank 2: Held up by host work" in text
    assert text.count("Stop reading a scalar back from the GPU") == 1
    assert "(33%) on rank 1." in text


def test_a_finding_is_marked_in_perfetto_at_its_longest_wait(tmp_path, path):
    lengths = iter([1000] * 5 + [1500] + [1000] * 6)
    write_loop(path, lambda p: (p.model(next(lengths)), p.sync(), p.host(500)), script="\x1b[2J.py")
    gputrace("export", path, "-o", tmp_path / "marks.pftrace")
    mark, wait = query(
        tmp_path / "marks.pftrace",
        """SELECT ts, name, extract_arg(arg_set_id, 'debug.site') AS site,
                  extract_arg(arg_set_id, 'debug.saving_ns') AS saving
           FROM slice WHERE category = 'finding' OR (category = 'wait' AND dur > 1400000)
           ORDER BY category""",
    )
    (finding,) = process_of(path)["findings"]
    assert (mark["name"], mark["saving"]) == (finding["title"], finding["saving_ns"])
    assert (mark["ts"], mark["site"]) == (wait["ts"], "\\x1b[2J.py:20 main")


def test_a_program_that_never_waits_is_replayed_too(path):
    program = Program()
    for _ in range(STEPS):
        program.model()
    savings = process_of(program.trace.write(path))["savings"]
    assert savings["replayed_ns"] == savings["recorded_ns"] > STEPS * 1000 * US
    assert (savings["obstacle"], savings["all_sites_ns"]) == (None, 0)


def test_a_copy_of_one_byte_is_singular(tmp_path):
    step = waiting_with(lambda program: program.copy("DtoH", "Pinned", 1, 2))
    assert "copies 1 byte to the host" in words(write_loop(tmp_path / "trace.json", step))
