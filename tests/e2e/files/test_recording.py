# SPDX-License-Identifier: BSD-2-Clause
"""Recordings: report and export with their filters, and files that are cut short or damaged."""

import itertools
import re
import struct

import pytest
from harness.paths import SIM_RUN
from harness.recording import SAMPLE, read_records, write_records
from harness.run import MS, RUN_SCENARIO, absorbed_names, gputrace, read_report, report_of, trace

FILE_HEADER = CHUNK_HEADER = 16
# One is written each second, and records lag: this has waits before it and after it.
MIDDLE_CHUNK = 3


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    """Two processes, over enough time for several chunks."""
    script = f"{RUN_SCENARIO} steps_for 6 & {RUN_SCENARIO} one_long_wait; wait"
    return trace(tmp_path_factory.mktemp("recording"), [SIM_RUN, "sh", "-c", script])


def process_with(report, kernel):
    (found,) = (p for p in report["processes"] if kernel in str(p["waits"]))
    return found


def chunk_offsets(data):
    offsets = [FILE_HEADER]
    while offsets[-1] < len(data):
        offsets.append(offsets[-1] + CHUNK_HEADER + struct.unpack_from("<I", data, offsets[-1])[0])
    return offsets


def test_the_recording_gives_the_live_reports_again(tmp_path, traced):
    assert gputrace("report", "--full", traced.recording).stdout == traced.stdout
    gputrace("export", traced.recording, "-o", tmp_path / "a.json", "-o", tmp_path / "a.gtrace")
    assert read_report(tmp_path / "a.json") == report_of(tmp_path / "a.gtrace") == traced.report


def test_waits_are_listed_only_on_request(traced):
    assert '"waits"' not in gputrace("report", traced.recording, "--json").stdout
    listing = gputrace("report", traced.recording, "--waits").stdout
    rows = [row for row in map(str.split, listing.splitlines()) if len(row) > 6]
    count = sum(len(process["waits"]) for process in traced.report["processes"])
    assert sum(row[6] == "cuStreamSynchronize" and row[1].isdigit() for row in rows) == count


def test_pid_selects_one_process(traced):
    wanted = process_with(traced.report, "spin_long")
    assert report_of(traced.recording, "--pid", wanted["pid"])["processes"] == [wanted]
    assert "has no process 1;" in gputrace("report", traced.recording, "--pid", 1, status=1).stderr


def test_from_and_to_split_the_totals_exactly(traced):
    whole = process_with(traced.report, "spin_long")
    longest = max(whole["waits"], key=lambda wait: wait["duration_ns"])
    middle = f"{longest['start_ns'] + longest['duration_ns'] // 2 - traced.report['start_ns']}ns"
    before, after = (
        report_of(traced.recording, "--pid", whole["pid"], option, middle)["processes"][0]
        for option in ("--to", "--from")
    )
    assert absorbed_names(before["waits"][-1]) == absorbed_names(after["waits"][0]) == ["spin_long"]
    assert before["duration_ns"] + after["duration_ns"] == whole["duration_ns"]
    for key, total in whole["totals"].items():
        assert before["totals"][key] + after["totals"][key] == total
    assert "whole trace lasts" in gputrace("report", traced.recording, "--from=1h", status=1).stderr


def test_around_worst_holds_the_longest_wait_and_cuts_a_recording_too(tmp_path, traced):
    longest = max(process_with(traced.report, "spin_long")["waits"], key=lambda w: w["duration_ns"])
    part, recording = tmp_path / "part.json", tmp_path / "part.gtrace"
    gputrace("export", traced.recording, "--around-worst", "-o", part, "-o", recording)
    for report in (read_report(part), report_of(recording)):
        assert longest in process_with(report, "spin_long")["waits"]
        steps = process_with(report, "spin_step")
        assert steps["duration_ns"] <= 3 * longest["duration_ns"] < 2000 * MS
    assert recording.stat().st_size < traced.recording.stat().st_size


def test_export_will_not_overwrite_its_input(traced):
    before = traced.recording.read_bytes()
    done = gputrace("export", traced.recording, "-o", traced.recording, status=1)
    assert "give -o another name" in done.stderr
    assert traced.recording.read_bytes() == before


def test_a_recording_cut_short_opens_up_to_its_last_whole_chunk(tmp_path, traced):
    data, cut = traced.recording.read_bytes(), tmp_path / "cut.gtrace"
    last_chunk, end = chunk_offsets(data)[MIDDLE_CHUNK : MIDDLE_CHUNK + 2]
    reports = []
    for size in (last_chunk, last_chunk + 5, end - 1):
        cut.write_bytes(data[:size])
        assert "is cut short" in gputrace("report", cut).stderr
        reports.append(report_of(cut))
    assert reports[0] == reports[1] == reports[2]
    assert reports[0]["lost"] == {"input_cut_short": 1}
    kept, all_of = (process_with(r, "spin_step")["waits"] for r in (reports[0], traced.report))
    # The last ones were written ahead of the long wait, perhaps before their device records came.
    explained = list(itertools.takewhile(absorbed_names, kept[:-1]))
    assert explained == all_of[: len(explained)]
    for wait, whole in zip(kept[len(explained) : -1], all_of[len(explained) :], strict=False):
        assert (wait["start_ns"], wait["duration_ns"]) == (whole["start_ns"], whole["duration_ns"])
        assert wait == whole or wait["unexplained_ns"] == wait["duration_ns"]
    assert 0 < len(explained) < len(kept) < len(all_of)


@pytest.mark.parametrize("offset_in_chunk", [1, CHUNK_HEADER + 30], ids=["header", "body"])
def test_damage_is_reported_and_what_precedes_it_is_kept(tmp_path, traced, offset_in_chunk):
    data, damaged = bytearray(traced.recording.read_bytes()), tmp_path / "damaged.gtrace"
    data[chunk_offsets(data)[MIDDLE_CHUNK] + offset_in_chunk] ^= 0x10
    damaged.write_bytes(data)
    done = gputrace("report", damaged, status=1)
    assert done.stderr.count("\n") == 1
    assert "is damaged" in done.stderr
    assert "copy it again" in done.stderr
    assert "spin_step" in done.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:20], "before its first whole chunk"),
        (lambda data: data[:12] + b"\x09" + data[13:], "format version 9"),
    ],
    ids=["no whole chunk", "newer version"],
)
def test_an_unusable_recording_is_refused_and_costs_no_output(tmp_path, traced, change, message):
    bad, old = tmp_path / "bad.gtrace", tmp_path / "old.json"
    bad.write_bytes(change(traced.recording.read_bytes()))
    old.write_text(kept := SAMPLE.with_suffix(".json").read_text())
    assert message in gputrace("export", bad, "-o", old, status=1).stderr
    assert old.read_text() == kept


@pytest.mark.parametrize(
    ("losers", "expected"),
    [
        ([1], ["nothing lost", "Lost: 1", "1 record lost"]),
        ([0, 1, 1], ["Lost in the whole trace: 3", "1 record lost", "2 records lost"]),
    ],
)
def test_losses_are_explained_under_a_process_that_had_them(tmp_path, losers, expected):
    *records, end = read_records(SAMPLE)
    (loss,) = (record for record in records if record["type"] == "LOSS")
    records.remove(loss)
    shown = [process["pid"] for process in report_of(SAMPLE)["processes"]]
    ids = {record["pid"]: record["id"] for record in records if record["type"] == "PROCESS"}
    losses = [{**loss, "process": ids[shown[index]]} for index in losers]
    path = write_records(tmp_path / "x", [*records, *losses, end])
    text = gputrace("report", "--full", path).stdout
    said = re.findall(r"(nothing\slost|\d\srecords?\slost)|^(Lost[ a-z]*):.*(: \d)", text, re.M)
    assert ["".join(words).replace("\n", " ") for words in said] == expected
