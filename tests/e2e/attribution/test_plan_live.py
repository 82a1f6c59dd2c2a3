# SPDX-License-Identifier: BSD-2-Clause
"""Live jobs with one planted fault each. `make bench PARTS=savings` measures their remedies."""

import sys

import pytest
from harness.advice import own_findings
from harness.paths import PROGRAMS, SIM_RUN
from harness.run import MS, trace


def first_finding(directory, python, program, name, env=None):
    """And its line's text. A busy machine may come before it, as a fault of its own."""
    traced = trace(directory, [SIM_RUN, python, PROGRAMS / program, name], env=env)
    process = max(traced.report["processes"], key=lambda process: process["device_ops"])
    finding = own_findings(process)[0]
    return finding, (PROGRAMS / program).read_text().splitlines()[finding["site"]["line"] - 1]


@pytest.mark.parametrize(
    ("name", "kind", "remedy"),
    [
        ("explicit_gc", "gc", "Remove the call"),
        ("gil", "gil", "multiprocessing"),
        ("pause", "io", "Remove the sleep"),
        ("slow_producer", "io", "run several producers"),
        ("polled", "io", "Make that faster"),
        ("awaiting", "io", "asyncio.create_task"),
    ],
)
def test_the_planted_cause_comes_first(tmp_path, name, kind, remedy):
    finding, line = first_finding(tmp_path, sys.executable, "host_faults.py", name)
    assert (finding["kind"], line.split("# ")[-1]) == (kind, name)
    assert remedy in finding["remedy"]


@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "remedy"), [("few_workers", "num_workers"), ("respawn", "persistent_workers")]
)
def test_pytorchs_loader_comes_before_the_item(tmp_path, torch_python, name, remedy):
    env = {"GPUSIM_KERNEL_NS": MS}
    finding, line = first_finding(tmp_path, torch_python, "torch_faults.py", name, env)
    assert (finding["kind"], line.split("# ")[-1]) == ("data_loader", name)
    assert remedy in finding["remedy"]
