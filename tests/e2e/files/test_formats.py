# SPDX-License-Identifier: BSD-2-Clause
"""Each version of both formats stays readable, and is as docs/reference/formats.md describes it.

version-1.gtrace is a trace on the simulated device, with its paths shortened. A container, a pod,
an earlier kernel and a dump's evidence were then added to it, so that it holds every type of
record. version-2.gtrace is another, to which the new types that it lacked were added. Never make
them again: they stand for the files that people have kept.
"""

import json
import re
import struct

import pytest
from harness.paths import ROOT
from harness.recording import (
    PAGE,
    SAMPLE,
    TYPES,
    chunks,
    encode,
    read_records,
    varint,
    write_records,
)
from harness.run import gputrace, report_of

KEPT_REPORT = json.loads(SAMPLE.with_suffix(".json").read_text())
SAMPLE_2 = SAMPLE.with_name("version-2.gtrace")
SENTENCES = re.compile(r"\.(verdict\.text|findings\.\d+\.(title|evidence|remedy))$")


def whole_report(path):
    return report_of(path, "--by", "line", "--source-strings")


def check_kept(old, new, where=""):
    """Fields may have been added."""
    assert type(new) is type(old), where
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        for key in old:
            check_kept(old[key], new[key], f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, pair in enumerate(zip(old, new, strict=True)):
            check_kept(*pair, f"{where}.{index}")
    else:
        assert new == old or (new and SENTENCES.search(where)), where


def keys_in(value):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield key
            yield from keys_in(None if key in ("calls", "causes_ns") else inner)
    elif isinstance(value, list):
        for inner in value:
            yield from keys_in(inner)


def test_the_kept_recording_gives_its_kept_report():
    report = whole_report(SAMPLE)
    for table in (process["by"] for process in report["processes"]):
        older_columns = table["totals"].keys() - {"idle_ns"}
        table["rows"] = [row for row in table["rows"] if any(map(row.get, older_columns))]
    check_kept(KEPT_REPORT, report)


def test_the_kept_recording_of_version_2_opens_whole(tmp_path):
    check_kept(json.loads(SAMPLE_2.with_suffix(".json").read_text()), whole_report(SAMPLE_2))
    *records, begins, _, ends, last = read_records(SAMPLE_2)
    assert begins["type"] == ends["type"] == "PROVISIONAL"
    gputrace("export", SAMPLE_2, "--source-strings", "-o", tmp_path / "today.gtrace")
    assert read_records(tmp_path / "today.gtrace") == [*records, last]


def added_since_version_1(records):
    process = [record for record in records if record["type"] == "PROCESS"][-1]
    end_ns = records[-1]["time_ns"]
    return [
        {"type": "GAP", "process": process["id"], "start_ns": end_ns - 9, "end_ns": end_ns - 2},
        {"type": "THREAD_SPAN", "process": process["id"], "start_ns": end_ns - 2, "end_ns": end_ns}
        | {"status": 5, "flags": 1, "tid": 7, "stack": 1, "holder": 2, "waker_tid": 8}
        | {"holder_peers": 3},
        {"type": "MIGRATION", "process": process["id"], "start_ns": end_ns - 5, "direction": 1}
        | {"bytes": 2**33, "prefetched_bytes": 7, "busy_ns": 900},
        {"type": "SUPPLY", "process": process["id"], "time_ns": end_ns - 1, "supplier": 8}
        | {"stack": 2, "flags": 3, "work_ns": 900},
        {"type": "JOB_FAILURE", "pid": 7, "status": 0, "signal": 11},
        {"type": "PROCESS_FAILURE", "pid": 8, "signal": 0, "status": 6, "after_stop": 1},
        {"type": "COLLECTIVE", "process": process["id"], "start_ns": end_ns, "operation": 9}
        | {"op": 0, "communicator": 2**63, "size": 4, "place": 1, "peer": 2}
        | {"bytes": 2**40, "sequence": 5},
        {"type": "NCCL_CALL", "process": process["id"], "start_ns": 3, "operation": 1}
        | {"communicator": 2**63, "size": 4, "place": 1, "peer": 2}
        | {"bytes": 2**40, "sequence": 5, "age_ns": 9},
        process | {"flags": process["flags"] | 128, "job": 1, "world_size": 4},
        process | {"flags": process["flags"] | 64, "host": 1, "boot_id": 2**63, "start_ticks": 77},
    ]


def test_the_page_describes_every_type_of_record_to_the_byte(tmp_path):
    records = read_records(SAMPLE)
    model = re.findall(r"^RECORD\((\w+),", (ROOT / "user/model/record.def").read_text(), re.M)
    assert list(TYPES) == model
    (stored,), again = chunks(SAMPLE), encode(records)
    assert (again.shape, again.time) == (stored.shape, stored.time)
    gputrace("export", SAMPLE, "--source-strings", "-o", tmp_path / "today.gtrace")
    assert read_records(tmp_path / "today.gtrace") == records
    records[-1:-1] = added_since_version_1(records)
    call = next(record for record in records if record["type"] == "CALL")
    copies = [{"type": "PROVISIONAL", "begins": 1}, call, {"type": "PROVISIONAL", "begins": 0}]
    assert {record["type"] for record in records + copies} == set(TYPES)
    newer = write_records(tmp_path / "newer.gtrace", [*records[:-1], *copies, records[-1]])
    gputrace("export", newer, "--source-strings", "-o", tmp_path / "again.gtrace")
    assert read_records(tmp_path / "again.gtrace") == records


def test_the_page_gives_the_times_that_the_report_has():
    calls = [record for record in read_records(SAMPLE) if record["type"] == "CALL"]
    by_start = {call["start_ns"]: call for call in calls}
    for wait in (wait for process in KEPT_REPORT["processes"] for wait in process["waits"]):
        call = by_start[wait["start_ns"]]
        assert call["end_ns"] == wait["start_ns"] + wait["duration_ns"]
        assert (call["tid"], call.get("correlation")) == (wait["tid"], wait["correlation_id"])
    operations = [record for record in read_records(SAMPLE) if record["type"] == "OP"]
    operations += [op for call in calls for op in call["ops"]]
    gpu_ns = sum(op["end_ns"] - op["start_ns"] for op in operations if "end_ns" in op)
    assert gpu_ns == sum(process["gpu_ns"] for process in KEPT_REPORT["processes"])


def test_the_page_numbers_the_causes_of_loss(tmp_path):
    causes = re.findall(r"^\| `(\w+)` \|", PAGE.split("\n### ")[1], re.M)
    first, *rest = (record for record in read_records(SAMPLE) if record["type"] != "LOSS")
    loss = {"type": "LOSS", "process": 0, "time_ns": first["start_ns"]}
    losses = [{**loss, "cause": number, "count": number + 1} for number in range(len(causes) + 1)]
    path = write_records(tmp_path / "lossy.gtrace", [first, *losses[:-1], *rest])
    assert report_of(path)["lost"] == {cause: count for count, cause in enumerate(causes, 1)}
    gputrace("report", write_records(path, [first, losses[-1], *rest]), status=1)


def test_every_field_of_the_report_is_in_the_manual():
    pages = {"formats", *re.findall(r"\]\(([\w./-]+)\.md", PAGE)}
    text = "".join((ROOT / f"docs/reference/{page}.md").read_text() for page in pages)
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    assert set(keys_in([whole_report(SAMPLE), whole_report(SAMPLE_2)])) - named == set()


def test_optional_records_and_flags_of_a_later_release_are_passed_over(tmp_path):
    grown = []
    for record in read_records(SAMPLE):
        new_flag = 128 if record["type"] == "OP" else 1 << 15
        grown += [b"\x40\x00", b"\x7f" + varint(300) + b"\x0c" * 300]
        grown.append({**record, "flags": record.get("flags", 0) | new_flag})
    assert whole_report(write_records(tmp_path / "grown.gtrace", grown)) == whole_report(SAMPLE)


@pytest.mark.parametrize(
    "bad",
    [b"\x3f\x00", b"\x40\xff\xff\x03", {"type": "THREAD", "process": 1, "tid": 2**32, "name": 0}],
    ids=["unknown type", "optional and too long", "too large for its field"],
)
def test_a_record_that_cannot_be_read_is_damage(tmp_path, bad):
    *records, end = read_records(SAMPLE)
    done = gputrace(
        "report", "--full", write_records(tmp_path / "bad", [*records, bad, end]), status=1
    )
    assert "is damaged" in done.stderr
    assert "spin_forward" in done.stdout


@pytest.mark.parametrize("command", [["report"], ["export", "-o", "x.json"], ["diff", SAMPLE]])
def test_a_newer_version_is_refused_with_its_remedy(tmp_path, command):
    (tmp_path / "new").write_bytes(SAMPLE.read_bytes()[:12] + struct.pack("<I", 3) + b"anything")
    done = gputrace(*command, "new", status=1, cwd=tmp_path)
    assert (done.stdout, done.stderr) == (
        "",
        "gputrace-bpf: new is in format version 3, and this program reads version 2; "
        "use a newer gputrace-bpf\n",
    )
    assert not (tmp_path / "x.json").exists()


def test_what_follows_the_end_is_not_dropped_in_silence(tmp_path):
    (tmp_path / "joined").write_bytes(SAMPLE.read_bytes() * 2)
    done, alone = gputrace("report", tmp_path / "joined"), gputrace("report", SAMPLE)
    assert (done.stdout, alone.stderr) == (alone.stdout, "")
    assert "as separate files" in done.stderr
