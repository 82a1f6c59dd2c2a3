# SPDX-License-Identifier: BSD-2-Clause
"""NVTX ranges, from a program built with NVIDIA's headers, on the simulated device."""

import json

from harness.expected import FORMS, RANGES_PROGRAM, WIDE, launches
from harness.paths import AGENT, GPUTRACE
from harness.process import resume, stop, wait_for_drain
from harness.profiles import Kineto
from harness.run import gputrace, output_options, read_report, trace
from harness.stacks import calls_and_ranges

UNKNOWN = ["(unknown ranges)"]


def ranges_of(tmp_path, use, **options):
    traced = trace(tmp_path, [*RANGES_PROGRAM, use], "--no-stacks", **options)
    return traced, *calls_and_ranges(traced.perfetto)


def rows_by_range(recording):
    (process,) = json.loads(gputrace("report", recording, "--json", "--by", "range").stdout)[
        "processes"
    ]
    return {row["name"] or row["reason"]: row for row in process["by"]["rows"]}


def test_every_form_owns_its_launches_and_shows_as_a_slice(tmp_path):
    traced, calls, ranges = ranges_of(tmp_path, "forms")
    assert launches(calls) == FORMS
    assert traced.report["lost"] == {}
    assert [(row["name"], bool(row["unfinished"])) for row in ranges] == [
        *((name, False) for name in ("started early", "early", WIDE, "ex", "lib: registered")),
        *((name, False) for name in ("first", "lib: second")),
        *((name, True) for name in FORMS["in_odd_ones"]),
    ]
    by_name = {row["name"]: row for row in ranges}
    first, second = by_name["first"], by_name["lib: second"]
    assert first["ts"] < second["ts"] < first["ts"] + first["dur"] < second["ts"] + second["dur"]
    assert by_name["ex"]["depth"] == by_name[WIDE]["depth"] + 1

    gputrace("export", traced.recording, "-o", tmp_path / "again.pftrace")
    assert calls_and_ranges(tmp_path / "again.pftrace") == (calls, ranges)


def test_ranges_need_no_cupti(tmp_path):
    traced, calls, _ = ranges_of(tmp_path, "forms", env={"GPUSIM_CUPTI_TAKEN": 1})
    assert not traced.process["device_times"]
    assert [call.stack for call in calls if call.api == "cuLaunchKernel"] == list(FORMS.values())


def test_a_range_belongs_to_the_thread_that_began_it(tmp_path):
    _, calls, ranges = ranges_of(tmp_path, "threads")
    assert launches(calls) == {
        "in_handed_over": ["main", "handed over"],
        "in_worker_alone": [],
        "in_worker": ["worker"],
        "in_main": ["main"],
    }
    main, handed_over, worker = ranges
    assert main["tid"] == handed_over["tid"] != worker["tid"]
    assert worker["unfinished"]
    assert worker["ts"] + worker["dur"] < main["ts"] + main["dur"]


def test_a_forked_child_stays_inside_its_ranges(tmp_path):
    _, calls, _ = ranges_of(tmp_path, "forked")
    assert launches(calls) == {"in_inherited": ["inherited"], "in_none": []}


def test_the_outermost_of_too_many_are_given_up_and_counted(tmp_path):
    traced, calls, _ = ranges_of(tmp_path, "too_deep")
    assert launches(calls) == {
        "in_innermost": ["outer"] * 127 + ["innermost"],
        "in_given_up": UNKNOWN,
        "in_none": [],
    }
    assert traced.report["lost"] == {"range_lost": 200 - 128}


def test_a_lost_push_or_pop_puts_no_work_under_a_wrong_range(tmp_path, start):
    tracer = start(
        [GPUTRACE, "--no-stacks", *output_options(tmp_path), "--", *RANGES_PROGRAM, "flood"]
    )
    tracer.expect("ready")
    stop(tracer)
    tracer.proceed()
    tracer.expect("flooded")
    resume(tracer)
    tracer.finish()

    assert read_report(tmp_path / "trace.json")["lost"]["range_lost"] > 0
    calls, _ = calls_and_ranges(tmp_path / "trace.pftrace")
    before, during, *later, last = (call.stack for call in calls if call.launched)
    assert before in (UNKNOWN, ["kept", "pop lost"])
    assert all(stack in (UNKNOWN, ["kept", "push lost"]) for stack in [during, *later])
    assert later[-1] == ["kept", "push lost"]
    assert last == []
    rows = rows_by_range(tmp_path / "trace.gtrace")
    assert rows["no_range"]["launches"] == 1
    assert rows["unknown_range"]["launches"] == [before, during, *later].count(UNKNOWN) > 0
    assert (
        "(range unknown)" in gputrace("report", tmp_path / "trace.gtrace", "--by", "range").stdout
    )


def test_a_name_for_each_request_is_folded_and_not_lost(tmp_path, start):
    recording = tmp_path / "trace.gtrace"
    tracer = start([GPUTRACE, "-o", recording, "--", *RANGES_PROGRAM, "requests"])
    for served in range(20_000, 160_001, 20_000):
        tracer.expect(f"served {served}.")
        wait_for_drain(tracer.pid)
        tracer.proceed()
    assert "nothing lost" in tracer.finish()[0]
    rows = rows_by_range(recording)
    assert not {"no_range", "unknown_range"} & rows.keys()
    assert {"request0", "request#", "query #", "session #", "evaluate"} <= rows.keys()
    assert sum(row["waits"] for row in rows.values()) == 160_001
    assert len(rows) < 100_000


def test_a_late_tracer_learns_what_is_open(tmp_path, start, attach):
    agent = {"CUDA_INJECTION64_PATH": AGENT, "NVTX_INJECTION64_PATH": AGENT}
    job = start([*RANGES_PROGRAM, "attached_late"], env=agent).expect("ready")
    tracer = attach(job, "--no-stacks", *output_options(tmp_path))
    job.finish()
    tracer.finish()
    calls, ranges = calls_and_ranges(tmp_path / "trace.pftrace")
    assert launches(calls) == {"in_pushed_before": ["pushed before"], "in_none": []}
    assert [row["name"] for row in ranges] == ["pushed before"]


def test_another_tools_setting_is_left_alone():
    show = ["sh", "-c", "echo $NVTX_INJECTION64_PATH"]
    done = gputrace("--", *show, env={"NVTX_INJECTION64_PATH": "/opt/tool.so"})
    assert done.stdout.startswith("/opt/tool.so\n")
    assert "no NVTX ranges" in " ".join(done.stderr.split())


def test_an_imported_traces_ranges_keep_their_times(tmp_path):
    spans = [
        ("outer", 1000, 500),
        ("inner", 1000, 100),
        ("next", 1100, 400),
        ("astride", 1400, 300),
    ]
    profile = Kineto()
    profile.launch("gemm", 900, 950, 10)
    for name, start, length in reversed(spans):
        profile.span("user_annotation", name, start, length)
    profile.call("cudaDeviceSynchronize", 1800)
    gputrace("export", profile.write(tmp_path / "in.json"), "-o", tmp_path / "out.pftrace")
    _, ranges = calls_and_ranges(tmp_path / "out.pftrace")
    origin = ranges[0]["ts"] - 1000_000
    found = {(row["name"], (row["ts"] - origin) / 1000, row["dur"] / 1000) for row in ranges}
    assert found == set(spans)
