# SPDX-License-Identifier: BSD-2-Clause
"""What the Perfetto export shows of the host while the GPU idles, in the real trace processor."""

import pytest
from harness.advice import process_of
from harness.held_loop import GIL_US, PYTHON_US, write_held_loop
from harness.host_loops import Loop
from harness.perfetto import query_all
from harness.profiles import PID, US
from harness.run import gputrace

SLICES = """
    select category, slice.name, parent.name as parent, slice.ts, slice.dur, tid,
        extract_arg(slice.arg_set_id, 'debug.cause') as cause,
        extract_arg(slice.arg_set_id, 'debug.holder') as holder
    from (select * from slice) slice
    left join (select id, name from slice) parent on parent.id = slice.parent_id
    left join thread_track on thread_track.id = slice.track_id left join thread using (utid)
    order by slice.ts, slice.depth"""


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("held")
    recording = write_held_loop(folder)
    gputrace("export", recording, "-o", folder / "x.pftrace")
    (slices,) = query_all(folder / "x.pftrace", SLICES)
    return process_of(recording), lambda kind: [s for s in slices if s["category"] == kind]


def test_a_threads_stacks_nest_with_its_state_under_them(export):
    _, of = export
    assert {
        (s["name"], s["parent"], s["dur"] / US, s["tid"]) for s in of("frame") + of("state")
    } == {
        ("loop.py:30 main", None, GIL_US + PYTHON_US, PID),
        ("waiting for the GIL: logger.py:7 flush", "loop.py:30 main", GIL_US, PID),
        ("loop.py:5 prepare", "loop.py:30 main", PYTHON_US, PID),
    }


@pytest.mark.parametrize(
    ("depth", "drawn"), [(8, range(1, 9)), (60, [1, 2, None, 56, 57, 58, 59, 60])]
)
def test_a_long_run_of_library_frames_keeps_only_its_ends(tmp_path, depth, drawn):
    loop = Loop()
    imports = " ".join(f"/env/site-packages/lib.py:{line}:load" for line in range(1, depth + 1))
    loop.launch(1000)
    loop.spend("running", 5000, f"job.py:1:main {imports} job.py:2:hook")
    loop.launch(1000)
    loop.finish()
    gputrace("export", loop.host.write(tmp_path / "x.gtrace"), "-o", tmp_path / "x.pftrace")
    (slices,) = query_all(tmp_path / "x.pftrace", SLICES)
    assert [s["name"] for s in slices if s["category"] == "frame"] == [
        "job.py:1 main",
        *(f"lib.py:{line} load" if line else "more frames of libraries" for line in drawn),
        "job.py:2 hook",
    ]


def test_each_gap_is_named_by_its_main_cause(export):
    process, of = export
    assert len(of("idle")) == process["verdict"]["steps"]
    assert {(s["name"], s["cause"], s["holder"]) for s in of("idle")} == {
        (
            "idle after train.py:20 main: waiting for the GIL: loop.py:30 main",
            "gil",
            "logger.py:7 flush",
        )
    }


def test_the_pieces_of_the_gaps_add_up_to_the_reports_rows(export):
    process, of = export
    start, length = process["verdict"]["start_ns"], process["verdict"]["duration_ns"]
    pieces = [piece for piece in of("idle_cause") if start <= piece["ts"] < start + length]
    for cause in ("gil", "python"):
        rows = [row["ns"] for row in process["idle"]["causes"] if row["cause"] == cause]
        assert sum(piece["dur"] for piece in pieces if piece["cause"] == cause) == sum(rows) > 0


def test_the_verdict_and_the_findings_can_be_read_across_the_steps(export):
    process, of = export
    (verdict,) = of("verdict")
    assert (verdict["name"], verdict["dur"]) == tuple(
        process["verdict"][key] for key in ("text", "duration_ns")
    )
    assert process["findings"]
    for finding, drawn in zip(process["findings"], of("plan"), strict=True):
        assert finding["title"] in drawn["name"] and finding["remedy"] in drawn["name"]
        assert drawn["dur"] == verdict["dur"]
