# SPDX-License-Identifier: BSD-2-Clause
"""Waits that another traced process had a part in, on a shared simulated GPU."""

import pytest
from harness.host import bind, expect_times
from harness.perfetto import query
from harness.report_rules import unexplained_in
from harness.run import MS, report_of
from harness.truth import covered, read_truth


def trace_beside_a_hog(host, victim_env, hog_env):
    """The hog is in a container, and sees only the second GPU, as its first."""
    shared = host.directory / "shared"
    shared.mkdir()
    (shared / "gpu").touch()
    for path in (shared, shared / "gpu"):
        path.chmod(0o777)

    def share(configuration):
        variables = {"GPUSIM_SHARE": "/opt/gpu", "GPUSIM_TRUTH": "/opt", "CUDA_VISIBLE_DEVICES": 1}
        configuration["mounts"].append(bind(shared, "/opt") | {"options": ["bind"]})
        configuration["process"]["env"] += [f"{k}={v}" for k, v in (variables | hog_env).items()]

    hog = host.container(host.image(), "hog", edit=share).expect("ready")
    env = {"GPUSIM_SHARE": shared / "gpu"} | victim_env
    victim = host.job("steps", 5, env=env).expect("ready")
    tracer = host.trace("-a")
    expect_times(tracer, "its agent is tracing", 2)
    hog.proceed()
    hog.expect("busy")
    for job in (victim, hog):
        job.proceed()
        job.finish()
    traced = host.finish(tracer)
    by_container = {process["container"]: process for process in traced.report["processes"]}
    return traced, by_container[None], by_container[hog.id]


def test_a_neighbour_is_named_with_its_container(host):
    traced, victim, hog = trace_beside_a_hog(host, {"CUDA_VISIBLE_DEVICES": "1,0"}, {})
    assert victim["gpus"][0]["uuid"] == hog["gpus"][0]["uuid"]
    assert victim["gpus"][0]["uuid"].startswith("GPU-")
    # They take equal turns. The verdict itself would also depend on how busy this host is.
    causes = victim["verdict"]["causes_ns"]
    assert causes["gpu"] / 3 < causes["neighbour"] < causes["gpu"] * 1.5
    hog_kernels = read_truth(host.directory / "shared", 1).ops.values()
    for wait in victim["waits"]:
        (neighbour,) = wait["neighbours"]
        assert (neighbour["pid"], neighbour["container"]) == (hog["pid"], hog["container"])
        assert not neighbour["uncertain"]
        assert 0 < neighbour["overlap_ns"] == wait["overlap_ns"] <= wait["device_work_ns"]
        assert neighbour["other_work_ns"] == wait["other_work_ns"]
        pending_until = wait["start_ns"] + wait["duration_ns"] - wait["driver_ns"] - wait["late_ns"]
        # Until its first kernel starts, work from before the attach may be ahead of it.
        truly = covered(hog_kernels, wait["start_ns"] + unexplained_in(wait), pending_until)
        assert wait["overlap_ns"] + wait["other_work_ns"] == truly
    assert victim["totals"]["device_work_ns"] > 5 * 20 * MS
    assert victim["totals"]["overlap_ns"] == sum(wait["overlap_ns"] for wait in victim["waits"])
    assert [neighbour["pid"] for neighbour in hog["neighbours"]] == [victim["pid"]]

    name = f"python3 tenant.py (pid {hog['pid']}, container {hog['container'][:12]})"
    assert f"count its own work alone. {name}: " in traced.text
    named = query(traced.perfetto, "select string_value from args where key like '%neighbours%'")
    assert {"string_value": name} in named
    assert report_of(traced.recording) == traced.report

    first = min(victim["waits"], key=lambda wait: wait["start_ns"])
    cut_ns = first["start_ns"] + first["duration_ns"] // 2 - traced.report["start_ns"]
    (cut,) = report_of(traced.recording, "-p", victim["pid"], "--to", f"{cut_ns}ns")["processes"]
    assert 0 < cut["totals"]["overlap_ns"] <= cut["totals"]["device_work_ns"] < first["overlap_ns"]


@pytest.mark.parametrize(
    ("victim_env", "hog_env"),
    [({}, {}), ({"CUDA_VISIBLE_DEVICES": 1, "GPUSIM_MIG": 1}, {"GPUSIM_MIG": 2})],
    ids=["another GPU with the same ordinal", "another MIG slice"],
)
def test_work_elsewhere_is_not_blamed(host, victim_env, hog_env):
    traced, victim, hog = trace_beside_a_hog(host, victim_env, hog_env)
    assert None is not victim["gpus"][0]["uuid"] != hog["gpus"][0]["uuid"]
    assert victim["neighbours"] == hog["neighbours"] == []
    assert victim["totals"]["overlap_ns"] == victim["totals"]["other_work_ns"] == 0
    assert "shared its GPU" not in traced.text


def test_the_blame_is_uncertain_under_mps(host):
    env = {"CUDA_VISIBLE_DEVICES": 1, "GPUSIM_MPS": 1, "GPUSIM_MIG": 1}
    traced, victim, _ = trace_beside_a_hog(host, env, env)
    assert victim["gpus"][0]["uuid"].startswith("MIG-")
    assert [neighbour["uncertain"] for neighbour in victim["neighbours"]] == [True]
    assert "uncertain: under MPS" in traced.text
