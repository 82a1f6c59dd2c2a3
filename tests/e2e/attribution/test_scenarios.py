# SPDX-License-Identifier: BSD-2-Clause
"""Attribution on the simulated device, against its ground truth and what each test knows."""

import re

import pytest
from harness.expected import kernels
from harness.recording import read_records, write_records
from harness.report_rules import ABSORBED, unexplained_in
from harness.run import MS, report_of, scenario, trace
from harness.truth import check_against_truth, check_all_explained, read_truth


def absorbed_ns(wait, name):
    return sum(op["ns"] for op in wait["absorbed"] if op["name"] == name)


def calls_and_lines(directory, name, *options):
    directory.mkdir()
    traced = trace(directory, scenario(name), *options)
    check_all_explained(traced.waits, check_against_truth(traced))
    assert [kernels(wait) for wait in traced.waits] == ABSORBED[name]
    assert report_of(traced.recording) == traced.report
    return traced.process["calls"], [
        (wait["site"], [op["site"] for op in wait["absorbed"] if op["name"] in kernels(wait)])
        for wait in traced.waits
    ]


@pytest.mark.parametrize("name", ABSORBED)
def test_each_wait_absorbs_exactly_its_awaited_work_whoever_sees_the_launches(tmp_path, name):
    by_agent = calls_and_lines(tmp_path / "agent", name)
    assert by_agent == calls_and_lines(tmp_path / "probes", name, "--probe-launches")


@pytest.mark.parametrize("name", ["several_threads", "per_thread_streams"])
def test_each_thread_absorbs_only_its_own_kernels(tmp_path, name):
    traced = trace(tmp_path, scenario(name))
    check_against_truth(traced)
    by_thread = {}
    for wait in traced.waits:
        by_thread.setdefault(wait["tid"], set()).update(kernels(wait))
    assert all(len(names) == 1 for names in by_thread.values())
    assert len(set.union(*by_thread.values())) == len(by_thread) > 1


def test_gaps_under_a_busy_stream_are_other_work_not_queueing(tmp_path):
    wait = trace(tmp_path, scenario("busy_stream_not_awaited")).waits[0]
    assert wait["other_work_ns"] > 0
    assert wait["queued_ns"] == 0
    assert absorbed_ns(wait, "spin_awaited_2") == 20 * MS


def test_overlap_goes_to_the_critical_path(tmp_path):
    traced = trace(tmp_path, scenario("critical_path"))
    truth = check_against_truth(traced)
    (wait,) = traced.waits
    first, _, second = truth.ops.values()
    assert absorbed_ns(wait, "spin_chain_1") == first["end_ns"] - wait["start_ns"]
    assert absorbed_ns(wait, "spin_chain_2") == 60 * MS
    assert absorbed_ns(wait, "spin_shadowed") == second["start_ns"] - first["end_ns"]


def test_calls_are_counted_once_under_their_plain_names(tmp_path):
    traced = trace(tmp_path, scenario("blocking_copies"))
    true_calls = read_truth(tmp_path, traced.process["pid"]).calls
    calls = traced.process["calls"]
    assert calls["cuLaunchKernel"] == 5
    assert calls["cuMemcpyDtoHAsync"] == 2
    for name, count in calls.items():
        assert count == true_calls.get(name, 0) + true_calls.get(f"{name}_v2", 0)


def test_capture_runs_nothing_and_a_graph_launch_owns_its_nodes(tmp_path):
    traced = trace(tmp_path, scenario("graph"))
    check_against_truth(traced)
    after_capture, joined_stream, *launches = traced.waits
    assert after_capture["driver_ns"] + after_capture["late_ns"] == after_capture["duration_ns"]
    assert kernels(joined_stream) == ["spin_after_capture"]
    assert len(launches) == 3
    for wait in launches:
        assert len({op["correlation_id"] for op in wait["absorbed"]}) == 1
        assert absorbed_ns(wait, "spin_leaf") == 200 * MS // 5
        assert absorbed_ns(wait, "spin_branch") < MS


def test_a_host_function_is_unexplained_and_never_a_kernel(tmp_path):
    traced = trace(tmp_path, scenario("host_function"))
    truth = check_against_truth(traced)
    (wait,) = traced.waits
    before, _, after = sorted(truth.ops.values(), key=lambda op: op["start_ns"])
    assert kernels(wait) == ["spin_before_host", "spin_after_host"]
    assert unexplained_in(wait) == after["start_ns"] - before["end_ns"]
    assert [launch["api"] for launch in wait["outstanding"]] == ["cuLaunchHostFunc"]


BOTH_WAYS = pytest.mark.parametrize("options", [[], ["--no-bpf"]], ids=["probes", "agent alone"])


@BOTH_WAYS
def test_a_polling_loop_is_a_wait(tmp_path, options):
    traced = trace(tmp_path, scenario("polling_loop"), *options)
    true_calls = read_truth(tmp_path, traced.process["pid"]).calls
    # A thread that loses its core for a while has made two loops, not one.
    assert {(wait["api"], *kernels(wait)) for wait in traced.waits if kernels(wait)} == {
        ("cuStreamQuery", "spin_polled_stream"),
        ("cuEventQuery", "spin_polled_event"),
    }
    assert {wait["cause"] for wait in traced.waits} == {"polling"}
    for api in ("cuStreamQuery", "cuEventQuery"):
        assert traced.process["calls"][api] == true_calls[api] > 100


@BOTH_WAYS
@pytest.mark.parametrize("aside", ["another stream", "an event", "a context switch"])
def test_a_polling_loop_may_do_other_things_between_its_polls(tmp_path, aside, options):
    traced = trace(tmp_path, scenario("mixed_polling", aside), *options)
    true_calls = read_truth(tmp_path, traced.process["pid"]).calls
    assert {name for wait in traced.waits for name in kernels(wait)} == {"spin_polled"}
    assert sum(wait["calls"] for wait in traced.waits) > true_calls["cuStreamQuery"] / 2
    for api in ("cuStreamQuery", "cuEventQuery"):
        assert traced.process["calls"].get(api) == true_calls.get(api)


@BOTH_WAYS
def test_ready_polls_are_all_counted_and_hide_no_wait(tmp_path, options):
    traced = trace(tmp_path, scenario("polls_of_nothing"), *options)
    true_calls = read_truth(tmp_path, traced.process["pid"]).calls
    assert {name for wait in traced.waits for name in kernels(wait)} == {"spin_late"}
    for api in ("cuStreamQuery", "cuEventQuery"):
        assert traced.process["calls"][api] == true_calls[api]


@BOTH_WAYS
def test_a_watchdog_is_not_a_wait(tmp_path, options):
    traced = trace(tmp_path, scenario("watchdog"), *options)
    true_calls = read_truth(tmp_path, traced.process["pid"]).calls
    assert traced.waits == []
    assert traced.process["calls"]["cuEventQuery"] == true_calls["cuEventQuery"] >= 12


def test_launches_into_a_full_queue_wait_for_the_oldest_work(tmp_path):
    traced = trace(tmp_path, scenario("full_queue"))
    truth = read_truth(tmp_path, traced.process["pid"])
    held = {wait["correlation_id"]: wait for wait in traced.waits if wait["cause"] == "queue_full"}
    long_holds = [
        wait
        for wait in truth.waits
        if wait["api"] == "cuLaunchKernel"
        and truth.ops[wait["awaited"][-1]]["end_ns"] - wait["start_ns"] > MS
        and wait["end_ns"] - truth.ops[wait["awaited"][-1]]["end_ns"] < MS
    ]
    assert len(long_holds) >= 10
    for true_wait in long_holds:
        oldest = truth.ops[true_wait["awaited"][-1]]
        absorbed = held[true_wait["correlation_id"]]["absorbed"]
        assert oldest["correlation_id"] in [op["correlation_id"] for op in absorbed]


def test_launch_blocking_makes_each_launch_absorb_its_own_kernel(tmp_path):
    traced = trace(tmp_path, scenario("launches", 20, 20), env={"CUDA_LAUNCH_BLOCKING": 1})
    check_against_truth(traced)
    *launches, _ = traced.waits
    assert len(launches) == 20
    for wait in launches:
        assert wait["cause"] == "blocking_launch"
        assert [(op["correlation_id"], op["ns"]) for op in wait["absorbed"]] == [
            (wait["correlation_id"], 20 * MS)
        ]


def test_without_launch_blocking_a_first_launch_that_loses_its_core_is_no_wait(tmp_path):
    recording = trace(tmp_path, scenario("launches", 1, 20)).recording
    records = [r for r in read_records(recording) if r["type"] != "THREAD_SPAN"]
    launch, sync = [r for r in records if r["type"] == "CALL"][-2:]
    launch["end_ns"] = launch["ops"][0]["end_ns"] + MS
    sync["start_ns"], sync["end_ns"] = launch["end_ns"] + 1000, launch["end_ns"] + 5000
    records[-1]["time_ns"] += 2 * MS
    (process,) = report_of(write_records(tmp_path / "slow.gtrace", records))["processes"]
    assert [wait["cause"] for wait in process["waits"]] == ["sync"]


def test_a_lazy_load_is_held_up_by_unrelated_work(tmp_path):
    traced = trace(tmp_path, scenario("lazy_load"), env={"GPUSIM_LAZY_LOAD": 1})
    load, final = traced.waits
    assert (load["api"], load["cause"], kernels(load)) == (
        "cuLaunchKernel",
        "implicit",
        ["spin_running"],
    )
    assert kernels(final) == ["spin_first_use"]


def test_threads_that_only_wait_are_listed_apart(tmp_path):
    traced = trace(tmp_path, scenario("thread_that_only_waits"))
    check_against_truth(traced)
    watcher, main = traced.process["threads"]
    assert (watcher["feeds_gpu"], main["feeds_gpu"]) == (False, True)
    figures, apart = traced.text.split("Threads that only wait")
    assert "The main thread waited" in figures
    assert "cuEventSynchronize" in apart
    assert "cuEventSynchronize" not in figures


def test_idle_time_goes_once_to_the_wait_that_drained_the_gpu(tmp_path):
    traced = trace(tmp_path, scenario("idle_after_sync"))
    truth = check_against_truth(traced)
    copies = [wait for wait in traced.waits if wait["cause"] == "copy"]
    next_kernels = [op for op in truth.ops.values() if op["kind"] == "kernel"][1:]
    expected = sum(
        kernel["start_ns"] - copy["start_ns"] - copy["duration_ns"]
        for copy, kernel in zip(copies[:-1], next_kernels, strict=True)
    )
    idle = {site["api"]: site["idle_after_ns"] for site in traced.process["sync_sites"]}
    assert idle == {"cuMemcpyDtoHAsync": expected, "cuStreamSynchronize": 0}
    assert expected > 4 * 30 * MS
    # A thread that loses its core between the two has not made them one after the other.
    assert re.search(r"cuMemcpyDtoHAsync \+ cuStreamSynchronize x[1-5]\b", traced.text)


@pytest.mark.parametrize("skew_ns", [-9000, 9000])
def test_a_skewed_device_clock_moves_only_the_edges(tmp_path, skew_ns):
    traced = trace(tmp_path, scenario("chain_of_events"), env={"GPUSIM_SKEW_NS": skew_ns})
    check_against_truth(traced, slack_ns=2 * abs(skew_ns))
    assert kernels(traced.waits[0]) == ["spin_a", "spin_b", "spin_c"]


@pytest.mark.parametrize(
    "env",
    [
        {"GPUSIM_FIRST_CORRELATION": 2**32 - 12},
        {"GPUSIM_CUPTI_VERSION": 18},
        {"GPUSIM_CUPTI_VERSION": 22},
        {"GPUSIM_PRELOAD": 0},
        {"GPUSIM_SUBSCRIBE_MS": 1500},
    ],
    ids=["ids wrap around", "CUPTI 11.8", "CUPTI 12.4", "CUPTI 13 by name", "slow subscribe"],
)
def test_the_join_holds_with_any_cupti(tmp_path, env):
    traced = trace(tmp_path, scenario("one_stream"), env=env)
    check_against_truth(traced)
    assert [kernels(wait) for wait in traced.waits] == ABSORBED["one_stream"]


@pytest.mark.parametrize(
    "option",
    [pytest.param("--no-uprobe-multi", marks=pytest.mark.perf_events), "--no-return-probes"],
)
def test_the_fallbacks_for_older_kernels_give_the_same_answer(tmp_path, option):
    traced = trace(tmp_path, scenario("chain_of_events"), option)
    check_against_truth(traced)
    assert [kernels(wait) for wait in traced.waits] == ABSORBED["chain_of_events"]


@pytest.mark.parametrize(
    ("knob", "cause"),
    [("GPUSIM_ZERO_EVERY", "invalid_device_times"), ("GPUSIM_DROP_EVERY", "cupti_dropped")],
)
def test_lost_device_records_become_unexplained_and_are_counted(tmp_path, knob, cause):
    traced = trace(tmp_path, scenario("launches", 20, 20), env={knob: 5})
    (wait,) = traced.waits
    ops = list(read_truth(tmp_path, traced.process["pid"]).ops.values())
    lost = {op["correlation_id"] for op in ops[4::5]}
    assert traced.report["lost"] == {cause: 4}
    assert {launch["correlation_id"] for launch in wait["outstanding"]} == lost
    assert not lost & {op["correlation_id"] for op in wait["absorbed"]}
    assert wait["unexplained_ns"] >= 4 * 20 * MS
    assert wait["queued_ns"] + wait["driver_ns"] < MS
    assert "4 records lost" in traced.text
    assert "busy at least" in traced.text
