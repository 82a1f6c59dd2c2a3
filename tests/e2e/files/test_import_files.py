# SPDX-License-Identifier: BSD-2-Clause
"""Profilers' files as people save them, files that cannot be and several files as ranks."""

import gzip
import json
import resource
import sqlite3

import pytest
from harness.profiles import US, Kineto, Nsight, absorbed, refusal, waits
from harness.run import gputrace, report_of
from harness.samples import saved, simple, simple_export


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return [reversed_keys(item) for item in reversed(value)] if isinstance(value, list) else value


def nested_arguments(text):
    root = json.loads(text)
    for event in root["traceEvents"]:
        event["args"] = {"args": event["args"]}
    return json.dumps(root)


FORMS = {
    "saved by Perfetto": nested_arguments,
    "saved by Perfetto twice, with NaN": lambda text: nested_arguments(
        nested_arguments(text)
    ).replace('{"correlation', '{"a": NaN, "correlation'),
    "gzipped": lambda text: gzip.compress(text.encode()),
    "byte-order mark": lambda text: "\ufeff" + text,
    "pretty with CRLF": lambda text: json.dumps(json.loads(text), indent=2).replace("\n", "\r\n"),
    "in reverse": lambda text: json.dumps(reversed_keys(json.loads(text))),
    "numbers as strings": lambda text: json.dumps(json.loads(text, parse_int=str)),
    "exponents": lambda text: text.replace('"ts": 1100', '"ts": 1.1e+3'),
    "bare array": lambda text: json.dumps(json.loads(text)["traceEvents"]),
    "comma after the last event": lambda text: text.replace("}]}", "},]}"),
    "inf and NaN": lambda text: text.replace(
        '"args": {', '"args": {"a": inf, "b": -nan, "c": NaN,'
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(tmp_path, form):
    text = simple().text()
    plain = report_of(saved(tmp_path, text))
    assert absorbed(plain["processes"][0]["waits"][0]) == {"gemm": 410}
    assert report_of(saved(tmp_path, FORMS[form](text))) == plain


def test_a_pipe_is_read():
    assert "gemm" in gputrace("report", "/dev/stdin", input=simple().text()).stdout


def test_a_copy_between_gpus_is_in_its_stream(tmp_path):
    trace = Kineto()
    trace.launch("gemm", 1000, 1010, 500, device=1)
    peer = {"fromDevice": 0, "inDevice": 1, "toDevice": 2, "fromContext": 1, "inContext": 2}
    peer |= {"toContext": 3, "stream": 7, "correlation": trace.call("cudaMemcpyAsync", 1020)}
    trace.span("gpu_memcpy", "Memcpy PtoP (Device -> Device)", 1510, 300, 7, **peer)
    trace.launch("relu", 1030, 1810, 100, device=1)
    trace.call("cudaStreamSynchronize", 1100, 815)
    (wait,) = waits(saved(tmp_path, trace.text()))
    assert sorted(absorbed(wait).values()) == [100, 300, 410]
    assert wait["other_work_ns"] == 0


def test_epoch_times_keep_their_nanoseconds(tmp_path):
    text = simple(1_712_000_000_000_000).text().replace('100, "dur": 415', '100.001, "dur": 415')
    (wait,) = waits(saved(tmp_path, text))
    assert (wait["start_ns"], wait["device_work_ns"]) == (1_712_000_000_000_100_001, 409_999)


def test_names_that_are_not_utf8_are_shown_escaped(tmp_path):
    (wait,) = waits(saved(tmp_path, simple().text().encode().replace(b"gemm", b"g\xe9mm\\u001b")))
    assert list(absorbed(wait)) == ["g\\xe9mm\\x1b"]


def test_a_broken_event_costs_only_itself(tmp_path):
    trace = Kineto()
    trace.span("cpu_op", "BROKEN", 1, 2)
    trace.events += simple().events
    path = saved(tmp_path, trace.text().replace("BROKEN", 'say "it" \\p'))
    assert "not valid JSON in 1 place" in gputrace("report", path).stderr
    assert report_of(path)["lost"] == {"malformed_event": 1}
    assert absorbed(waits(path)[0]) == {"gemm": 410}


@pytest.mark.parametrize("pack", [bytes, lambda text: gzip.compress(text + b" " * 99, 0)[:-107]])
def test_a_file_cut_short_gives_what_is_whole(tmp_path, pack):
    trace = simple()
    trace.call("cudaStreamSynchronize", 2000)
    path = saved(tmp_path, pack(trace.text().encode()[:-20]))
    assert "cut short" in gputrace("report", path).stderr
    assert report_of(path)["lost"] == {"input_cut_short": 1}
    assert [absorbed(wait) for wait in waits(path)] == [{"gemm": 410}]


def test_a_file_cut_short_lasts_only_as_long_as_its_cuda_events(tmp_path):
    trace = simple()
    trace.span("cpu_op", "aten::mm", 9000, 1000)
    (process,) = report_of(saved(tmp_path, trace.text()[:-2]))["processes"]
    assert process["duration_ns"] == 515 * US


def test_a_cpu_only_trace_names_the_cause(tmp_path):
    trace = Kineto()
    trace.span("cpu_op", "aten::mm", 10, 10)
    assert "ProfilerActivity.CUDA" in refusal(saved(tmp_path, trace.text()))
    assert "--trace=cuda" in refusal(Nsight(tmp_path / "cpu.sqlite").close())


def test_calls_without_device_records_name_the_cause(tmp_path):
    trace = simple()
    del trace.events[1]
    (process,) = report_of(saved(tmp_path, trace.text()))["processes"]
    assert not process["device_times"]
    assert "no device records" in process["caveat"]
    assert process["totals"]["unexplained_ns"] == 415 * US
    assert [item["api"] for item in process["waits"][0]["outstanding"]] == ["cudaLaunchKernel"]


REFUSED = {
    "is empty": lambda: "",
    "is not a recording": lambda: "hello",
    "no traceEvents": lambda: '{"nodes": []}',
    "holds no events": lambda: "[1, 2]",
    "not valid JSON near byte": lambda: "{hello}",
    "cut short before": lambda: '{"traceEvents": [{"ph"',
    "nsys export --type sqlite": lambda: "NVIDIA Tegra Profiler Report 1",
    "iconv": lambda: simple().text().encode("utf-16"),
    "damaged gzip": lambda: gzip.compress(b"[]")[:10] + b"\xff" * 99,
    "AMD GPU": lambda: simple().text().replace("cudaLaunch", "hipLaunch"),
    "nested more than 256": lambda: "[" * 100_000,
    "longer than 8 MiB": lambda: '["' + "x" * (9 << 20),
    "expands more than": lambda: (
        gzip.compress(b"[") + gzip.compress(b'"%s",' % (b"x" * 2**20)) * 200
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_refused_with_the_cause(tmp_path, message):
    assert message in refusal(saved(tmp_path, REFUSED[message]()))


def event_of(category, name="launch"):
    return {"ph": "X", "cat": category, "name": name, "ts": 1, "dur": 1}


def process_named(name):
    return {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": name}}


FOREIGN = {
    "JAX or TensorFlow": [process_named("/device:GPU:0"), process_named("/host:CPU")],
    "Google TPU": [process_named("/host:CPU"), process_named("/device:TPU:0")],
    "AMD GPU": [event_of("kernel"), event_of("cuda_runtime", "hipLaunchKernel")],
    "Intel GPU": [event_of("cpu_op"), event_of("kernel"), event_of("xpu_runtime")],
    "Gaudi": [event_of("privateuse1_runtime"), event_of("hpu_op")],
    "Ascend": [event_of("cpu_op"), process_named("Ascend Hardware")],
    "Cambricon": [event_of("kernel"), event_of("mlu_runtime")],
    "another maker's accelerator": [event_of("kernel"), event_of("novel_runtime")],
}


@pytest.mark.parametrize("maker", FOREIGN)
def test_a_trace_of_another_maker_is_called_what_it_is(tmp_path, maker):
    message = refusal(saved(tmp_path, json.dumps({"traceEvents": FOREIGN[maker]})))
    assert maker in message
    assert "view it in" in message


def test_profiles_in_other_formats_are_called_what_they_are(tmp_path):
    exported = tmp_path / "run.pftrace"
    gputrace("export", simple().write(tmp_path / "run.json"), "-o", exported)
    assert "is a Perfetto trace" in refusal(saved(tmp_path, exported.read_bytes(), "unnamed"))
    # Its first packet's length is the code of a brace.
    assert "is a Perfetto trace" in refusal(saved(tmp_path, (b"\n{" + bytes(123)) * 2))
    assert "JAX or TensorFlow" in refusal(saved(tmp_path, b"\n\x01\x00", "host.xplane.pb"))


def test_running_out_of_memory_advises_only_what_saves_some(tmp_path):
    call = json.dumps(simple().events[2]).encode() + b","
    path = saved(tmp_path, b"[" + call * 600_000 + b"{}]")

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (24 << 20, 24 << 20))

    message = gputrace("report", path, "--to", "1ms", status=1, preexec_fn=limit).stderr
    assert "out of memory" in message
    assert "--from" not in message


def test_a_trace_merged_from_processes_is_refused(tmp_path):
    trace = simple()
    trace.events += [{**event, "pid": 200} for event in trace.events]
    assert "merges processes 100 and 200" in refusal(saved(tmp_path, trace.text()))


def test_metadata_reaches_no_output(tmp_path):
    trace = simple(metadata={"env": {"TOKEN": "hunter2"}}, traceName="hunter2")
    name = {"name": "/bin/python --key hunter2"}
    trace.events.append({"ph": "M", "name": "process_name", "pid": 100, "args": name})
    export = simple_export(tmp_path / "export")
    export.string("TOKEN=hunter2")
    export.row("PROCESSES", globalPid=100 << 24, name=name["name"])
    for path in saved(tmp_path, trace.text()), export.close():
        outputs = [tmp_path / "out.json", tmp_path / "out.pftrace"]
        gputrace("export", path, "-o", outputs[0], "-o", outputs[1])
        assert all(b"hunter2" not in output.read_bytes() for output in outputs)
        assert report_of(path)["processes"][0]["name"] == "python"


def test_an_export_reads_the_same_gzipped_or_in_wal_mode(tmp_path):
    path = simple_export(tmp_path / "export").close()
    plain = waits(path)
    assert absorbed(plain[0]) == {"gemm": 410}
    assert waits(saved(tmp_path, gzip.compress(path.read_bytes()))) == plain
    database = sqlite3.connect(path)
    database.execute("PRAGMA journal_mode = WAL")
    database.close()
    assert waits(path) == plain


def test_a_damaged_or_foreign_database_is_refused(tmp_path):
    content = simple_export(tmp_path / "export").close().read_bytes()
    assert "damaged or cut short" in refusal(saved(tmp_path, content[:5000]))
    other = sqlite3.connect(tmp_path / "other")
    other.execute("CREATE TABLE t (x)")
    other.close()
    assert "not an Nsight Systems export" in refusal(tmp_path / "other")


def test_a_view_in_a_database_is_not_run(tmp_path):
    export = simple_export(tmp_path / "export")
    export.database.execute(
        "CREATE VIEW NVTX_EVENTS AS WITH RECURSIVE n(start) AS"
        " (SELECT 1 UNION ALL SELECT start + 1 FROM n) SELECT start FROM n"
    )
    assert absorbed(waits(export.close())[0]) == {"gemm": 410}


def test_a_directory_is_the_ranks_of_one_job_on_one_clock(tmp_path):
    base = 1_700_000_000 * 10**9
    simple(distributedInfo={"rank": 1}, baseTimeNanoseconds=base + 50 * US).write(tmp_path / "a")
    simple(distributedInfo={"rank": 0}, baseTimeNanoseconds=base).write(tmp_path / "b")
    saved(tmp_path, "notes", "README")
    processes = report_of(tmp_path)["processes"]
    assert [(p["rank"], p["start_ns"]) for p in processes] == [(0, 1000 * US), (1, 1050 * US)]
    assert [absorbed(p["waits"][0]) for p in processes] == [{"gemm": 410}] * 2
    assert "left out" in gputrace("report", tmp_path).stderr


@pytest.mark.parametrize(("names", "ranks"), [(["rank-10", "rank-2"], [2, 10]), ("ab", [0, 1])])
def test_a_file_without_a_rank_goes_by_its_name_or_place(tmp_path, names, ranks):
    paths = [simple().write(tmp_path / name) for name in names]
    assert [process["rank"] for process in report_of(*paths)["processes"]] == ranks


def test_no_output_replaces_a_file_of_an_input_directory(tmp_path):
    path = simple().write(tmp_path / "a.json")
    gputrace("export", tmp_path, "-o", path, status=1)
    assert path.read_text() == simple().text()


def test_only_like_traces_are_ranks(tmp_path):
    path, recording = simple().write(tmp_path / "a.json"), tmp_path / "a.gtrace"
    gputrace("export", path, "-o", recording)
    assert waits(recording, path) == waits(path)
    assert "different profilers" in refusal(path, simple_export(tmp_path / "b").close())
