# SPDX-License-Identifier: BSD-2-Clause
"""Under each quirk of the simulated device, the report is right or says what it does not know."""

import sys
from collections import defaultdict

import pytest
from harness.expected import kernels
from harness.fleet import EAGER
from harness.paths import AGENT, BUILD, PROGRAMS, SIM_RUN
from harness.process import agent_sleeps
from harness.report_rules import unexplained_in
from harness.run import MS, Trace, gputrace, output_options, report_of, scenario, trace, wait_until
from harness.truth import check_against_truth, covered, read_truth

PROGRAM = [SIM_RUN, sys.executable, PROGRAMS / "quirky.py"]
WRONG_IDS = ["no_record_ids", "unrelated_record_ids", "shifted_record_ids"]


def under(quirks, directory, command, *options, **env):
    return trace(directory, command, *options, env={"GPUSIM_QUIRKS": quirks, **env})


def check_never_wrong(traced, truth):
    """What a wait absorbs did run then, for that call. The rest of its work is unexplained."""
    true_waits = {wait["correlation_id"]: wait for wait in truth.waits}
    ops_of = defaultdict(list)
    for op in truth.ops.values():
        ops_of[op["correlation_id"]].append(op)
    for wait in traced.waits:
        start, end = wait["start_ns"], wait["start_ns"] + wait["duration_ns"]
        for absorbed in wait["absorbed"]:
            # With no launch to go by, it keeps whatever id CUPTI gave it.
            unseen = absorbed.get("before_trace")
            own = truth.ops.values() if unseen else ops_of[absorbed["correlation_id"]]
            own = [op for op in own if op["name"] in (None, absorbed["name"])]
            assert absorbed["ns"] <= covered(own, start, end), (wait, absorbed)
        awaited = true_waits.get(wait["correlation_id"], {}).get("awaited", [])
        ran_ns = covered([truth.ops[op] for op in awaited if op in truth.ops], start, end)
        assert wait["device_work_ns"] + wait["unexplained_ns"] + MS // 100 >= ran_ns, wait
    assert "signal" not in traced.text
    assert "device_record_missing" not in traced.report["lost"]


def attach(directory, job):
    done = gputrace("-p", job.pid, "-d", "500ms", *output_options(directory))
    wait_until(lambda: agent_sleeps(job.pid), "the agent to sleep")
    return Trace(directory, done.stdout, done.stderr)


def attach_twice(directory, start, quirks, *arguments, **env):
    env |= {"GPUSIM_QUIRKS": quirks, "GPUSIM_TRUTH": directory, "CUDA_INJECTION64_PATH": AGENT}
    job = start([*PROGRAM, "replays", *arguments], env=env).expect("ready")
    traces = [attach(directory, job) for _ in range(2)]
    job.finish()
    for traced in traces:
        check_never_wrong(traced, read_truth(directory, job.pid))
    return traces


@pytest.mark.parametrize("quirk", WRONG_IDS)
@pytest.mark.parametrize("job", ["mixed", "one_kernel"])
def test_records_with_wrong_ids_are_matched_by_order(tmp_path, quirk, job):
    traced = under(quirk, tmp_path, [*PROGRAM, job])
    check_against_truth(traced)
    assert all(wait["inferred"] for wait in traced.waits if wait["absorbed"])
    assert "matched by their order" in traced.process["caveat"]
    assert report_of(traced.recording) == traced.report


@pytest.mark.parametrize(
    ("command", "options", "env"),
    [
        (scenario("two_gpus"), [], {}),
        (scenario("per_thread_streams"), [], {}),
        (scenario("reused_handles"), [], {}),
        (scenario("blocking_copies"), [], {}),
        ([*PROGRAM, "copies_first"], [], {}),
        ([*PROGRAM, "mixed"], ["--no-bpf"], {}),
        ([*PROGRAM, "mixed"], [], {"GPUSIM_CUPTI_VERSION": 18}),
    ],
    ids=[
        "two GPUs",
        "per-thread streams",
        "reused handles",
        "copies",
        "copies first",
        "no probes",
        "CUPTI 11.8",
    ],
)
def test_matching_by_order_tells_streams_apart(tmp_path, command, options, env):
    check_against_truth(under("no_record_ids", tmp_path, command, *options, **env))


@pytest.mark.parametrize("knob", ["GPUSIM_DROP_EVERY", "GPUSIM_ZERO_EVERY"])
def test_a_lost_record_does_not_shift_those_matched_by_order(tmp_path, knob):
    traced = under("no_record_ids", tmp_path, [*PROGRAM, "one_kernel"], **{knob: 6})
    check_never_wrong(traced, read_truth(tmp_path, traced.process["pid"]))
    assert traced.report["lost"]


def test_api_records_are_enabled_when_ids_need_them(tmp_path, start):
    recording = tmp_path / "trace.gtrace"
    env = {"GPUSIM_QUIRKS": "ids_need_api_records", "GPUSIM_TRUTH": tmp_path}
    tracer = start(
        [BUILD / "gputrace-bpf", *output_options(tmp_path), "--", *PROGRAM, "replays"], env=env
    )
    tracer.expect("ready")

    def has_ids_again():
        text = gputrace("report", recording, "--json", "--waits", status=None).stdout
        return text.count('"inferred": false') + text.count('"inferred":false') > 20

    wait_until(has_ids_again, "waits that are not inferred")
    traced = Trace(tmp_path, *tracer.finish())
    check_against_truth(traced)
    inferred = [wait["inferred"] for wait in traced.waits if wait["absorbed"]]
    assert inferred[0]
    assert inferred == sorted(inferred, reverse=True)


@pytest.mark.parametrize(
    ("ahead", "version", "also"),
    [(1, 28, ""), (3, 28, ""), (1, 18, ""), (1, 28, "first_graph_unrecorded")],
)
def test_stale_graph_ids_in_a_second_attach(tmp_path, start, ahead, version, also):
    first, second = attach_twice(
        tmp_path, start, f"stale_graph_ids,{also}", ahead, GPUSIM_CUPTI_VERSION=version
    )
    assert not any(wait["inferred"] for wait in first.waits)
    steady = [wait for wait in second.waits[2:-1] if wait["absorbed"]]
    assert steady
    assert all(wait["inferred"] for wait in steady)
    most_ns = max(unexplained_in(wait) for wait in first.waits[2:-1])
    assert all(unexplained_in(wait) <= most_ns for wait in second.waits[2:-1])


def test_stale_graph_ids_in_the_daemons_later_windows(fleet):
    node = fleet.node()
    daemon = node.daemon(*EAGER, "--device-times", "program=*", "--device-period", "10ms")
    env = {"GPUSIM_QUIRKS": "stale_graph_ids"}
    node.job("replays", script=PROGRAMS / "quirky.py", agent=True, env=env)
    # Only its first window has true ids, and that is 0.15 s long.
    now = daemon.until_at_least(0.5, "sampled_kernel_absorbed_seconds_total")
    watched_s = now.total("watched_seconds_total", what="device")
    assert now.total("sampled_kernel_absorbed_seconds_total") > watched_s / 3


@pytest.mark.parametrize("quirks", ["missing_graph_nodes", "missing_graph_nodes,no_record_ids"])
def test_nodes_with_no_record_are_counted_against_the_capture(tmp_path, quirks):
    traced = under(quirks, tmp_path, [*PROGRAM, "mixed"])
    check_never_wrong(traced, read_truth(tmp_path, traced.process["pid"]))
    assert traced.report["lost"] == {"graph_nodes_unrecorded": 4 * 3 * 2}


def test_short_nodes_with_no_record_show_by_their_numbers(tmp_path, start):
    for traced in attach_twice(tmp_path, start, "missing_graph_nodes", 1, 60, 0.05):
        assert traced.report["lost"]["graph_nodes_unrecorded"] % 20 == 0


@pytest.mark.parametrize("quirk", ["times_go_bad", "times_fall_behind"])
def test_cupti_is_restarted_when_its_times_go_bad(tmp_path, quirk):
    traced = under(quirk, tmp_path, [*PROGRAM, "long_run"])
    check_never_wrong(traced, read_truth(tmp_path, traced.process["pid"]))
    assert traced.report["lost"]["cupti_restarted"] == 1
    assert traced.report["lost"]["invalid_device_times"] >= 64
    assert unexplained_in(traced.waits[-1]) == 0
    assert traced.process["caveat"] is None


@pytest.mark.parametrize(
    "quirk", ["records_at_completion", "no_stream_records", "no_overhead_records"]
)
def test_quirks_that_change_nothing(tmp_path, quirk):
    traced = under(quirk, tmp_path, [*PROGRAM, "mixed"])
    check_against_truth(traced)
    assert not any(wait["inferred"] for wait in traced.waits)


def test_the_drivers_own_kernels_do_not_discredit_the_ids(tmp_path):
    traced = under("internal_kernels", tmp_path, [*PROGRAM, "one_kernel"])
    check_never_wrong(traced, read_truth(tmp_path, traced.process["pid"]))
    assert not any(wait["inferred"] for wait in traced.waits)
    assert traced.process["device_ops_without_launch"] == 4
    assert traced.report["lost"] == {}


@pytest.mark.parametrize(("options", "least"), [([], 10), (["--probe-launches"], 20)])
def test_a_runtime_whose_driver_calls_have_no_callbacks(tmp_path, options, least):
    """Its ten copies keep their probes in any case, and its ten memsets until they come off."""
    command = [SIM_RUN, sys.executable, PROGRAMS / "runtime_user.py", BUILD / "sim/libcudart.so.12"]
    traced = under("no_nested_callbacks", tmp_path, command, *options)
    check_never_wrong(traced, read_truth(tmp_path, traced.process["pid"]))
    assert least <= traced.report["lost"]["device_record_unmatched"] <= 20
    assert traced.process["device_ops_without_launch"] == 20


def test_a_sync_of_the_legacy_stream_alone_absorbs_only_what_it_waited_for(tmp_path):
    traced = under("legacy_sync_alone", tmp_path, scenario("legacy_stream"))
    assert [kernels(wait) for wait in traced.waits] == [
        ["spin_blocking_1", "spin_legacy", "spin_blocking_2"],
        [],
        ["spin_independent"],
    ]


def test_a_free_that_does_not_wait_absorbs_nothing(tmp_path):
    traced = under("free_does_not_wait", tmp_path, [*PROGRAM, "free_while_busy"])
    assert [(wait["api"], *kernels(wait)) for wait in traced.waits] == [
        ("cuCtxSynchronize", "spin_running")
    ]


def test_a_copy_between_gpus_is_a_wait_if_it_blocks(tmp_path):
    traced = under("peer_copies_block", tmp_path, [*PROGRAM, "peer_copies"])
    check_never_wrong(traced, read_truth(tmp_path, traced.process["pid"]))
    # A copy whose thread wakes late looks like one that merely lost its core.
    assert {(wait["api"], wait["cause"], *kernels(wait)) for wait in traced.waits} >= {
        ("cuMemcpyPeerAsync", "copy", "spin_before_async"),
        ("cuMemcpyPeer", "copy", "spin_before_plain"),
    }


def test_work_that_escapes_a_capture_is_not_charged_to_the_graph(tmp_path):
    traced = under("capture_does_not_spread", tmp_path, [*PROGRAM, "forked_capture"])
    check_never_wrong(traced, read_truth(tmp_path, traced.process["pid"]))
    assert [kernels(wait) for wait in traced.waits] == [["spin_side"], ["spin_main"]]


@pytest.mark.parametrize("options", [[], ["--probe-launches"]])
def test_callbacks_may_come_before_the_probe(tmp_path, options):
    command = [SIM_RUN, sys.executable, PROGRAMS / "runtime_user.py", BUILD / "sim/libcudart.so.12"]
    traced = under("callbacks_around_exports", tmp_path, command, *options)
    check_never_wrong(traced, read_truth(tmp_path, traced.process["pid"]))
    assert traced.report["lost"] == {}
    assert (traced.process["device_ops"], traced.process["device_ops_without_launch"]) == (20, 0)


@pytest.mark.parametrize("options", [[], ["--no-bpf"]], ids=["probes", "no probes"])
def test_a_green_context_is_awaited_by_itself_its_parent_and_its_events(tmp_path, options):
    traced = trace(tmp_path, [*PROGRAM, "green_contexts"], *options)
    check_never_wrong(traced, read_truth(tmp_path, traced.process["pid"]))
    assert [kernels(wait) for wait in traced.waits if wait["cause"] == "sync"] == [
        ["spin_by_primary"],
        ["spin_by_itself"],
        ["spin_of_other"],
        ["spin_by_event", "spin_after_event"],
    ]
    assert report_of(traced.recording) == traced.report


def test_moves_of_managed_memory_are_added_up(tmp_path, start):
    tracer = start(
        [BUILD / "gputrace-bpf", *output_options(tmp_path), "--", *PROGRAM, "prefetches"]
    )
    tracer.expect("ready")

    def has_moves():
        done = gputrace("report", tmp_path / "trace.gtrace", "--json", status=None)
        return "managed_memory" in done.stdout

    wait_until(has_moves, "records of managed memory")
    traced = Trace(tmp_path, *tracer.finish())
    moved = traced.process["managed_memory"]
    # The records may begin between the two prefetches of a step.
    assert moved["to_host_bytes"] - moved["to_device_bytes"] // 3 in (0, 1 << 20)
    assert moved["prefetched_bytes"] == moved["to_device_bytes"] + moved["to_host_bytes"]
    assert moved["prefetched_bytes"] / 13 < moved["busy_ns"] < traced.process["duration_ns"]
    assert "Most of it was prefetched." in " ".join(traced.text.split())
    assert report_of(traced.recording) == traced.report


def test_mapping_memory_building_graphs_and_prefetching_are_seen(tmp_path):
    traced = trace(tmp_path, [*PROGRAM, "other_calls"])
    names = "cuMemCreate cuMemMap cuMemSetAccess cuGraphInstantiateWithFlags cuGraphUpload"
    assert all(traced.process["calls"][name] == 1 for name in names.split())
    (wait,) = traced.waits
    assert [launch["api"] for launch in wait["outstanding"]] == [
        "cuGraphUpload",
        "cuMemPrefetchAsync",
    ]
    assert unexplained_in(wait) == wait["duration_ns"]


@pytest.mark.parametrize("api", ["cuKernelGetFunction", "cuKernelSetAttribute"])
def test_only_the_call_that_loads_a_kernel_is_told_of(tmp_path, api):
    traced = trace(tmp_path, [*PROGRAM, "loads_lazily", api], env={"GPUSIM_LAZY_LOAD": 1})
    load, final = traced.waits
    assert (load["api"], load["cause"], kernels(load)) == (api, "implicit", ["spin_running"])
    assert unexplained_in(load, final) == 0
    assert traced.process["calls"][api] < 20


def test_cuptis_records_show_a_queue_too_short_to_deduce(tmp_path):
    traced = trace(tmp_path, scenario("launches", 12, 20), env={"GPUSIM_QUEUE_DEPTH": 4})
    # A launch that wakes late was also held while the next kernel ran, for all that can be seen.
    check_never_wrong(traced, read_truth(tmp_path, traced.process["pid"]))
    assert "queue_full" in {wait["cause"] for wait in traced.waits}
