# SPDX-License-Identifier: BSD-2-Clause
"""Several files as one job: periods of one process, other processes, and other hosts."""

import itertools
import resource
import socket
import subprocess
import tarfile

import pytest
from harness.model.records import DEVICE_TIMES
from harness.paths import GPUTRACE, SIM_RUN
from harness.profiles import PID, US, Kineto, refusal
from harness.recording import SAMPLE, read_records, write_records
from harness.run import MS, RUN_SCENARIO, gputrace, report_of, trace

STEP_US = 1000
WALL_NS = 1_800_000_000 * 10**9
JOINED_LATE, HAS_HOST, UNFINISHED, UNRESOLVED = 1, 64, 4, 32


def loop(start_us, steps, **root):
    """Each step has 400 us of GPU work, which the host then awaits."""
    made = Kineto(**root)
    for at in range(start_us, start_us + steps * STEP_US, STEP_US):
        made.launch("forward", at, at + 10, 200)
        made.launch("backward", at + 20, at + 210, 200)
        made.sync_record(made.call("cudaStreamSynchronize", at + 30, 385), stream=7)
    return made


def live(path, start_us, steps, zero_ns=WALL_NS, late=True, pid=PID, **identity):
    """The same as a live trace, of a host whose monotonic clock began at zero_ns."""
    gputrace("export", loop(start_us, steps).write(path.parent / "train.json"), "-o", path)
    (path.parent / "train.json").unlink()
    records = read_records(path)
    host = identity.pop("host", None)
    for record in records:
        if record["type"] == "TRACE":
            record |= {"source": 0, "start_unix_ns": zero_ns + record["start_ns"]}
        elif record["type"] == "GPU":
            record["uuid"] = 1
        elif record["type"] == "PROCESS":
            record |= {"pid": pid, "flags": record["flags"] | late * JOINED_LATE}
            if identity:
                record |= {"flags": record["flags"] | HAS_HOST, "host": 0} | identity
    if host:
        last = next(r for r in reversed(records) if r["type"] == "PROCESS")
        last["host"] = 1 + sum(record["type"] == "STRING" for record in records)
        records.insert(records.index(last), {"type": "STRING", "id": last["host"], "text": host})
    return write_records(path, records)


def only_process(*arguments):
    (process,) = report_of(*arguments)["processes"]
    return process


def cut(recording, path, *span):
    gputrace("export", recording, *span, "-o", path)
    return path


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    script = f"{RUN_SCENARIO} steps_for 2 & {RUN_SCENARIO} steps_for 2; wait"
    return trace(tmp_path_factory.mktemp("merging"), [SIM_RUN, "sh", "-c", script])


def offsets(traced, *shares):
    """Moments at which both processes were in their loops."""
    waits = [process["waits"] for process in traced.report["processes"]]
    first, last = max(w[1]["start_ns"] for w in waits), min(w[-2]["start_ns"] for w in waits)
    return [f"{first + int((last - first) * s) - traced.report['start_ns']}ns" for s in shares]


def test_a_live_trace_names_its_host(traced):
    assert [p["host"] for p in traced.report["processes"]] == [socket.gethostname()] * 2
    assert {process["host"] for process in report_of(SAMPLE)["processes"]} == {None}


def test_overlapping_pieces_give_the_whole_again(tmp_path, traced):
    a, b, c, d = offsets(traced, 0.2, 0.4, 0.6, 0.8)
    spans = [["--to", b], ["--from", a, "--to", d], ["--from", c], ["--from", b, "--to", c]]
    pieces = [cut(traced.recording, tmp_path / f"{n}.gtrace", *s) for n, s in enumerate(spans)]
    for order in (pieces, pieces[::-1]):
        merged = {p["pid"]: p for p in report_of(*order)["processes"]}
        assert merged == {p["pid"]: p for p in traced.report["processes"]}
    assert "3.gtrace adds nothing" in gputrace("report", *pieces).stderr


def test_a_file_that_is_given_twice_counts_once(traced):
    assert report_of(traced.recording, traced.recording) == traced.report
    assert report_of(SAMPLE, SAMPLE) == report_of(SAMPLE)


def test_work_in_flight_between_two_pieces_counts_once(tmp_path):
    whole = live(tmp_path / "whole.gtrace", 1000, 10)
    for at in ("4025us", "4100us", "4300us"):
        first = cut(whole, tmp_path / "a.gtrace", "--to", at)
        merged = only_process(first, cut(whole, tmp_path / "b.gtrace", "--from", at))
        for field in ("calls", "device_ops", "gpu_ns", "duration_ns"):
            assert merged[field] == only_process(whole)[field]


def test_a_wait_that_is_open_in_two_dumps_is_one_wait(tmp_path):
    """The first ends during it; the second begins during it, and has it from there."""
    paths = [live(tmp_path / f"{name}.gtrace", 1000, 2) for name in "ab"]
    first, second = map(read_records, paths)
    sync = [record for record in first if record["type"] == "CALL"][-1]
    sync |= {"flags": sync["flags"] | UNFINISHED, "end_ns": 60 * MS}
    later = sync | {"flags": sync["flags"] | UNRESOLVED, "start_ns": 50 * MS, "end_ns": 80 * MS}
    second = [r for r in second if r["type"] != "CALL"]
    second.insert(-2, later)
    for records, start_ns, end_ns in ((first, MS, 60 * MS), (second, 50 * MS, 80 * MS)):
        records[0] |= {"start_ns": start_ns, "start_unix_ns": WALL_NS + start_ns}
        records[-1]["time_ns"] = end_ns
        for record in (record for record in records if record["type"] == "PROCESS"):
            record |= {"start_ns": start_ns, "end_ns": record["end_ns"] and end_ns}
    waits = only_process(*map(write_records, paths, (first, second)))["waits"]
    assert [wait["start_ns"] + wait["duration_ns"] for wait in waits] == [1415 * US, 80 * MS]
    assert waits[-1]["unfinished"]


ONE = {"boot_id": 7, "start_ticks": 500}
LATER_FILES = {
    "the same": (ONE, ONE, 1),
    "the same, after the wall clock was set": (ONE, ONE | {"zero_ns": WALL_NS + 10**10}, 1),
    "another boot": (ONE, ONE | {"boot_id": 8}, 2),
    "a reused pid": (ONE, ONE | {"start_ticks": 900}, 2),
    "an exec of the same program": (ONE, ONE | {"late": False}, 2),
    "another pid": (ONE, ONE | {"pid": PID + 1}, 2),
    "version 1, the same": ({}, {}, 1),
    "version 1, another boot": ({}, {"zero_ns": WALL_NS + 10**10}, 2),
    "version 1, a reused pid": ({}, {"late": False}, 2),
    "version 1 and 2": ({}, ONE, 1),
}


@pytest.mark.parametrize(("first", "later", "count"), LATER_FILES.values(), ids=LATER_FILES)
def test_only_the_same_process_has_periods(tmp_path, first, later, count):
    live(tmp_path / "a.gtrace", 1000, 3, **first)
    live(tmp_path / "b.gtrace", 50_000, 4, **later)
    processes = report_of(tmp_path)["processes"]
    assert [len(process["waits"]) for process in processes] == ([7] if count == 1 else [3, 4])


@pytest.mark.parametrize("untimed_us", [1000, 90_000], ids=["earlier", "later"])
def test_a_period_with_no_device_times_is_not_taken_for_start_up(tmp_path, untimed_us):
    timed = live(tmp_path / "timed.gtrace", 50_000, 20)
    records = read_records(live(tmp_path / "untimed.gtrace", untimed_us, 30))
    for record in records:
        if record["type"] == "PROCESS":
            record["flags"] &= ~DEVICE_TIMES
        elif record["type"] == "CALL":
            record["ops"] = []
    untimed = write_records(tmp_path / "untimed.gtrace", records)
    merged, alone = only_process(timed, untimed), only_process(timed)
    for key in ("calls", "duration_ns", "phases", "threads"):
        assert merged[key] == alone[key]
    assert "report that file by itself" in gputrace("report", timed, untimed).stderr


def test_hosts_are_placed_by_their_wall_clocks_and_it_is_said(tmp_path):
    """Both loops begin at one wall-clock time, under the same pid."""
    live(tmp_path / "a.gtrace", 9000, 5, host=b"node-a", **ONE)
    live(tmp_path / "b.gtrace", 1000, 5, WALL_NS + 8 * MS, host=b"node-b", **ONE | {"boot_id": 8})
    processes = sorted(report_of(tmp_path)["processes"], key=lambda process: process["host"])
    assert [(p["host"], p["start_ns"]) for p in processes] == [
        ("node-a", 9 * MS),
        ("node-b", 9 * MS),
    ]
    assert not any(process["neighbours"] for process in processes)
    done = gputrace("report", tmp_path, "--waits")
    assert "2 hosts or boots, and each is placed by its own wall clock" in done.stderr
    assert f"(pid {PID} on node-b)" in done.stdout


def test_recordings_of_one_boot_show_their_neighbours_on_a_gpu(tmp_path):
    for pid in (PID, PID + 1):
        live(tmp_path / f"{pid}.gtrace", 1000, 5, pid=pid, **ONE)
    assert all(process["neighbours"] for process in report_of(tmp_path)["processes"])


def test_a_merged_recording_is_in_order_and_its_gap_can_be_filled(tmp_path):
    whole = live(tmp_path / "whole.gtrace", 1000, 10)
    spans = [["--to", "3ms"], ["--from", "7ms"], ["--from", "2ms", "--to", "8ms"]]
    first, last, middle = (cut(whole, tmp_path / f"{n}.gtrace", *s) for n, s in enumerate(spans))
    other = live(tmp_path / "other.gtrace", 1500, 10, pid=PID + 1)
    gputrace("export", first, last, other, "-o", merged := tmp_path / "merged.gtrace")
    records = read_records(merged)
    assert [(r["start_ns"], r["end_ns"]) for r in records if r["type"] == "GAP"] == [
        (4 * MS, 8 * MS)
    ]
    starts = [record["start_ns"] for record in records if record["type"] in ("CALL", "GAP")]
    assert starts == sorted(starts)
    assert report_of(merged) == report_of(first, last, other)
    assert only_process(merged, middle, "--pid", PID)["waits"] == only_process(whole)["waits"]


def test_a_profilers_files_of_one_rank_are_its_periods(tmp_path):
    for rank, period in itertools.product(range(2), range(3)):
        made = loop(1000 + period * 100_000, 4, distributedInfo={"rank": rank})
        made.write(tmp_path / f"node{rank}_{PID}.{period}.pt.trace.json")
    found = [(p["rank"], p["host"], len(p["waits"])) for p in report_of(tmp_path)["processes"]]
    assert found == [(0, "node0", 12), (1, "node1", 12)]
    assert not gputrace("report", tmp_path).stderr


def test_files_with_no_rank_are_periods_unless_they_overlap_or_name_another_host(tmp_path):
    def ranks(**starts):
        paths = [
            loop(at, 4).write(tmp_path / f"{name}_{PID}.{at}.pt.trace.json")
            for name, at in starts.items()
        ]
        return [process["rank"] for process in report_of(*paths)["processes"]]

    first, later, beside = (loop(at, 4).write(tmp_path / f"{at}.json") for at in (1, 9000, 2000))
    assert only_process(first, later)["rank"] is None
    assert [process["rank"] for process in report_of(first, beside)["processes"]] == [0, 1]
    assert ranks(a=1, b=9000) == [0, 1]


def test_a_recording_goes_with_files_of_the_profiler_that_it_came_from(tmp_path):
    ranks = [
        loop(1000, 4, distributedInfo={"rank": rank}).write(tmp_path / f"{rank}.json")
        for rank in range(2)
    ]
    mixed = report_of(cut(ranks[1], tmp_path / "1.gtrace"), ranks[0])
    assert mixed["processes"] == report_of(*ranks)["processes"]
    message = refusal(live(tmp_path / "live.gtrace", 1000, 4), ranks[0])
    assert "different profilers, the PyTorch profiler and gputrace-bpf" in message


def test_an_archive_of_recordings_reads_like_their_folder_and_can_be_compared(tmp_path):
    (folder := tmp_path / "dumps").mkdir()
    for at in (1000, 90_000):
        live(folder / f"{at}.gtrace", at, 30)
    with tarfile.open(tmp_path / "dumps.tar.gz", "w:gz") as archive:
        archive.add(folder, "dumps")
    assert report_of(tmp_path / "dumps.tar.gz") == report_of(folder)
    assert "train.json" in gputrace("diff", folder, tmp_path / "dumps.tar.gz").stdout


def test_a_bad_recording_costs_only_itself(tmp_path):
    good = live(tmp_path / "a.gtrace", 1000, 3)
    (tmp_path / "b.gtrace").write_bytes(good.read_bytes()[:40])
    done = gputrace("report", tmp_path, "--json", status=1)
    assert "b.gtrace is cut short before its first whole chunk" in done.stderr
    assert '"input_unreadable":1' in "".join(done.stdout.split())
    assert '"cudaStreamSynchronize":3' in "".join(done.stdout.split())


def test_more_recordings_than_the_soft_limit_on_open_files(tmp_path):
    data = live(tmp_path / "0.gtrace", 1000, 3).read_bytes()
    for number in range(1, 100):
        (tmp_path / f"{number}.gtrace").write_bytes(data)
    limits = 32, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    subprocess.run(
        [GPUTRACE, "report", tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits),
        capture_output=True,
        check=True,
    )


@pytest.mark.parametrize("gap_us", [300, 3600 * 10**6], ids=["brief", "an hour"])
@pytest.mark.parametrize("source", ["profile", "live"])
def test_the_time_between_periods_is_neither_idle_nor_a_step(tmp_path, source, gap_us):
    def make(name, start_us, steps):
        if source == "live":
            return live(tmp_path / f"{name}.gtrace", start_us, steps)
        return loop(start_us, steps).write(tmp_path / f"{name}.json")

    starts = [1000, 6000 + gap_us, 26_000 + 2 * gap_us]
    paths = list(map(make, "abc", starts, (5, 20, 15)))
    merged, alone = only_process(*paths), [only_process(path) for path in paths]
    assert merged["periods"] == [
        {key: p[key] for key in ("start_ns", "duration_ns")} for p in alone
    ]
    assert merged["waits"] == [wait for process in alone for wait in process["waits"]]
    for figure in (
        lambda process: process["duration_ns"],
        lambda process: process["gpus"][0]["busy_ns"],
        lambda process: process["sync_sites"][0]["idle_after_ns"],
        lambda process: process["savings"]["recorded_ns"],
        lambda process: process["savings"]["all_sites_ns"],
    ):
        assert figure(merged) == sum(map(figure, alone))
    steady = merged["verdict"]
    assert (steady["steps"], steady["duration_ns"]) == (37, 37 * STEP_US * US)
    assert shares(merged) == pytest.approx(shares(alone[1]), abs=0.02)
    assert "Between the periods that were recorded" in gputrace("report", "--full", *paths).stdout


def shares(process):
    """Of the steady state: each cause, and the gain of each finding."""
    verdict = process["verdict"]
    amounts = verdict["causes_ns"] | {f["kind"]: f["saving_ns"] for f in process["findings"]}
    return {key: ns / verdict["duration_ns"] for key, ns in amounts.items()}


def test_periods_of_one_step_each_make_no_loop_and_no_idle_time(tmp_path):
    for period in range(12):
        loop(1000 + period * 10**6, 1).write(tmp_path / f"{period}.json")
    steady = only_process(tmp_path)["verdict"]
    assert not steady["steps"]
    assert steady["duration_ns"] == pytest.approx(12 * 400 * US, abs=12)
