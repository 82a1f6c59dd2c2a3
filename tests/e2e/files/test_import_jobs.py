# SPDX-License-Identifier: BSD-2-Clause
"""A job's files in folders, archives and pipes, and what is said when one of them is lost."""

import bz2
import gzip
import json
import lzma
import os
import subprocess
import zipfile

import pytest
from harness.profiles import absorbed, refusal, waits
from harness.run import gputrace, report_of
from harness.samples import saved, simple, simple_export, tarred, zipped, zstd

TRACE = simple().text().encode()
COMPRESSIONS = {
    "gz": gzip.compress,
    "gz in members": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]) + bytes(9),
    "zst": zstd,
    "xz": lzma.compress,
    "bz2": bz2.compress,
}
ARCHIVES = {
    "job.zip": zipped,
    "stored.zip": lambda files: zipped(files, zipfile.ZIP_STORED),
    "job.tar": tarred,
    "job.tar.gz": lambda files: gzip.compress(tarred(files)),
    "job.tar.zst": lambda files: zstd(tarred(files)),
}
STRAYS = {
    "logs/events.out.tfevents.1.host": b"\x18" + bytes(7),
    "logs/rank0.log": b"[2026-01-01 10:00] began\n",
    "logs/empty.err": b"",
    "config.json": b'{"loss": NaN}',
    "metrics.json": b'{"step": 1}\n{"step": 2}\n',
    "model.pt": zipped({"model/rank9.json": TRACE}),
    "__MACOSX/node1/._rank1.json": b"\0\5\x16\7",
    "node1/._rank1.json": b"\0\5\x16\7",
    ".ipynb_checkpoints/rank0-checkpoint.json": TRACE,
}
JOB = {
    "rank0.json": TRACE,
    "node1/rank1.json.gz": gzip.compress(TRACE),
    "nœud2/rank_2/trace.json.zst": zstd(TRACE),
    "node3.zip": zipped({"rank3-é.json": TRACE}),
    **STRAYS,
}


def folder_of(path, files):
    for name, content in files.items():
        saved(path, content, name)
    return path


def ranks_in(report):
    assert all(absorbed(process["waits"][0]) == {"gemm": 410} for process in report["processes"])
    return [process["rank"] for process in report["processes"]]


def incomplete(*paths):
    """The JSON report, and the messages, of a job that has lost a file."""
    done = gputrace("report", *paths, "--json", "--waits", status=1)
    text = gputrace("report", *paths, status=1).stdout
    assert "nothing lost" not in text
    assert "Lost: input files" in text
    return json.loads(done.stdout), done.stderr


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    gputrace("export", saved(folder, TRACE), "-o", folder / "run.gtrace")
    return {
        "run.json": TRACE,
        "run.sqlite": simple_export(folder / "run.sqlite").close().read_bytes(),
        "run.gtrace": (folder / "run.gtrace").read_bytes(),
    }


@pytest.mark.parametrize("packing", [*COMPRESSIONS, *ARCHIVES])
def test_each_kind_of_trace_is_read_in_each_packing(tmp_path, kinds, packing):
    for name, content in kinds.items():
        if packing in COMPRESSIONS:
            packed = COMPRESSIONS[packing](content)
        else:
            packed = ARCHIVES[packing]({"README": b"notes", f"run/{name}": content})
        # No program is there to be run.
        done = gputrace("report", saved(tmp_path, packed), "--json", "--waits", env={"PATH": ""})
        report = json.loads(done.stdout)
        assert (ranks_in(report), report["lost"]) == ([None], {})


@pytest.mark.parametrize("archive", [None, *ARCHIVES])
def test_every_rank_is_found_at_any_depth_among_other_files(tmp_path, archive):
    path = saved(tmp_path, ARCHIVES[archive](JOB), archive) if archive else folder_of(tmp_path, JOB)
    report = report_of(path)
    assert (ranks_in(report), report["lost"]) == ([0, 1, 2, 3], {})
    assert "left out 6 files in all" in gputrace("report", path).stderr


def test_links_and_pipes_in_a_folder_neither_repeat_nor_block(tmp_path):
    folder_of(tmp_path, {"run1/rank0.json": TRACE, "run1/rank1.json": TRACE})
    (tmp_path / "latest").symlink_to("run1")
    (tmp_path / "run1/up").symlink_to("..")
    os.mkfifo(tmp_path / "fifo")
    assert ranks_in(report_of(tmp_path)) == [0, 1]


def test_a_sparse_file_in_an_archive_gets_its_zeros_back(tmp_path):
    export = simple_export(tmp_path / "export")
    export.row("padding", zeros=bytes(1 << 16))
    export.database.executescript("PRAGMA secure_delete = ON; DROP TABLE padding")
    export.close()
    command = ["tar", "-c", "--sparse", "--hole-detection=raw", "-f", "sparse.tar", "export"]
    subprocess.run(["fallocate", "--dig-holes", "export"], cwd=tmp_path, check=False)
    subprocess.run(command, cwd=tmp_path, check=True)
    assert absorbed(waits(tmp_path / "sparse.tar")[0]) == {"gemm": 410}


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: zipped({"a": data})])
def test_standard_input_is_read_by_every_command(tmp_path, kinds, pack):
    for name, content in kinds.items():
        path = saved(tmp_path, pack(content), name)

        def piped(*arguments, path=path):
            with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
                return gputrace(*arguments, stdin=cat.stdout).stdout

        assert ranks_in(json.loads(piped("report", "-", "--json", "--waits"))) == [None]
        assert "gemm" in piped("report", "-", "--timeline")
        assert json.loads(piped("diff", path, "-", "--json"))
        piped("export", "-", "--around-worst", "-o", tmp_path / "out.gtrace")
        assert ranks_in(report_of(tmp_path / "out.gtrace")) == [None]
        with path.open() as redirected:
            assert "gemm" in gputrace("report", "-", "--timeline", stdin=redirected).stdout


def test_standard_input_is_neither_read_twice_nor_written_over(tmp_path):
    assert "only one of the two" in gputrace("diff", "-", "-", input="", status=2).stderr
    assert "only once" in gputrace("report", "-", "-", input="", status=1).stderr
    path = saved(tmp_path, TRACE, "run.json")
    with path.open() as redirected:
        gputrace("export", "-", "-o", path, stdin=redirected, status=1)
    assert path.read_bytes() == TRACE


LOST = {
    "empty": (b"", "input_cut_short"),
    "cut in its header": (b'{"schemaVersion": 1, "dev', "input_cut_short"),
    "cut before its calls": (TRACE[:60], "input_cut_short"),
    "gzip cut at once": (gzip.compress(TRACE)[:12], "input_cut_short"),
    "zstd cut": (zstd(TRACE)[:-20], "input_cut_short"),
    "zeros": (bytes(4096), "input_unreadable"),
    "not JSON": (b'{"traceEvents": hello', "input_unreadable"),
    "wrong checksum": (flipped(gzip.compress(TRACE, 0), 100), "input_unreadable"),
    "broken database": (b"SQLite format 3\0" + bytes(999), "input_unreadable"),
}


@pytest.mark.parametrize("fault", LOST)
def test_a_lost_rank_is_counted_and_the_others_are_reported(tmp_path, fault):
    content, cause = LOST[fault]
    files = {"rank0.json": TRACE, "rank1.json": content, "rank2.json": TRACE}
    folder = folder_of(tmp_path / "job", files)
    for paths in [folder], sorted(folder.iterdir()), [saved(tmp_path, zipped(files))]:
        report, messages = incomplete(*paths)
        assert (ranks_in(report), report["lost"]) == ([0, 2], {cause: 1})
        assert "rank1.json" in messages


def test_a_lost_rank_stays_lost_in_a_recording_and_fails_a_diff(tmp_path):
    folder = folder_of(tmp_path / "job", {"rank1.json": TRACE})
    (folder / "rank0.json").symlink_to("unmounted")
    gputrace("export", folder, "-o", tmp_path / "job.gtrace", status=1)
    report = report_of(tmp_path / "job.gtrace")
    assert (ranks_in(report), report["lost"]) == ([1], {"input_unreadable": 1})
    assert "rank0.json cannot be read" in gputrace("diff", folder, folder, status=1).stderr


def test_a_trace_joined_to_another_is_not_dropped_in_silence(tmp_path):
    report, messages = incomplete(saved(tmp_path, TRACE + b"\n" + TRACE))
    assert report["lost"] == {"input_unreadable": 1}
    assert "has another trace after its first" in messages


@pytest.mark.parametrize("archive", ["stored.zip", "job.tar", "job.tar.gz"])
def test_an_archive_cut_between_its_files_gives_the_earlier_ones(tmp_path, archive):
    files = {"rank0.json": TRACE, "rank1.json": TRACE}
    if archive == "stored.zip":
        content = ARCHIVES[archive](files)
        content = content[: content.rindex(b"PK\3\4")]
    else:
        content = tarred(files)
        content = content[: content.index(b"rank1.json")]
        content = gzip.compress(content)[:-8] if archive == "job.tar.gz" else content
    report, messages = incomplete(saved(tmp_path, content, archive))
    assert (ranks_in(report), report["lost"]) == ([0], {"input_cut_short": 1})
    assert "any later files in it are missing" in messages


def test_a_wrong_checksum_costs_all_that_it_covers(tmp_path):
    files = {"rank0.json": TRACE, "rank1.json": TRACE, "padding": os.urandom(1 << 20)}
    content = zipped(files, zipfile.ZIP_STORED)
    report, _ = incomplete(saved(tmp_path, flipped(content, content.index(b"gemm"))))
    assert (ranks_in(report), report["lost"]) == ([1], {"input_unreadable": 1})
    content = gzip.compress(tarred(files), 0)
    assert "damaged gzip" in refusal(saved(tmp_path, flipped(content, content.index(b"gemm"))))


def test_an_encrypted_file_says_so(tmp_path):
    assert "is encrypted" in refusal(saved(tmp_path, flipped(zipped({"rank0.json": TRACE}), 6)))


def test_a_folder_of_copies_of_a_recording_reads_like_one(tmp_path, kinds):
    folder_of(tmp_path, {"a.gtrace": kinds["run.gtrace"], "b.gtrace": kinds["run.gtrace"]})
    assert report_of(tmp_path) == report_of(tmp_path / "a.gtrace")


def packed_again(content, times):
    return packed_again(gzip.compress(content), times - 1) if times else content


PAST_A_LIMIT = {
    "expands more than": lambda: zstd(tarred({f"{n}.txt": bytes(1 << 20) for n in range(140)})),
    "packed more than 6 deep": lambda: packed_again(TRACE, 7),
    "more than 100000 files": lambda: zipped(dict.fromkeys(map(str, range(100_001)), b""), 0),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_an_archive_past_a_limit_is_refused(tmp_path, message):
    assert message in refusal(saved(tmp_path, PAST_A_LIMIT[message]()))
