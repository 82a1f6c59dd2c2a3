# SPDX-License-Identifier: BSD-2-Clause
"""Each process has its program's name and its rank in the job, whatever started it."""

import sys

import pytest
from harness.downloads import downloaded
from harness.fleet import EAGER
from harness.host import PYTHON
from harness.paths import BUILD, PROGRAMS, SIM_RUN
from harness.process import resume, stop
from harness.run import Trace, output_options, trace

LAUNCHED = PROGRAMS / "launched.py"
CROWD = BUILD / "tests/e2e/programs/crowd"
SRUN = "ENVIRONMENT=BATCH SLURM_STEP_ID=0 SLURM_NTASKS=8"
NODE_TASK = "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_NNODES=2 SLURM_PROCID=1"
RANKS = {
    "": None,
    "RANK=9 LOCAL_RANK=1": 9,
    "LOCAL_RANK=3": 3,
    "RANK=many": None,
    "SLURM_PROCID=0": 0,
    f"{SRUN} SLURM_PROCID=5 LOCAL_RANK=1 WORLD_SIZE=8": 5,
    f"{NODE_TASK} RANK=6": 6,
    f"{NODE_TASK} NODE_RANK=1 LOCAL_RANK=2 WORLD_SIZE=8": 6,
    f"{NODE_TASK} LOCAL_RANK=3 WORLD_SIZE=8": 7,
    "SLURM_PROCID=0 SLURM_NTASKS=1 LOCAL_RANK=2": 2,
    "ENVIRONMENT=BATCH SLURM_PROCID=0 SLURM_NTASKS=8": None,
    "NODE_RANK=1 LOCAL_RANK=2 WORLD_SIZE=8": None,
    "GROUP_RANK=2 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4": 9,
    f"{NODE_TASK} OMPI_COMM_WORLD_RANK=7 OMPI_COMM_WORLD_SIZE=8": 7,
    "PMI_RANK=4 PMI_SIZE=8": 4,
    "PMIX_RANK=2": 2,
    "MV2_COMM_WORLD_RANK=3": 3,
}


def ranks_and_names(traced):
    return sorted((process["rank"], process["name"]) for process in traced.report["processes"])


def test_each_launchers_variables_give_the_rank(tmp_path):
    script = "; ".join(f"{variables} {CROWD} alone" for variables in RANKS)
    processes = trace(tmp_path, [SIM_RUN, "sh", "-c", script]).report["processes"]
    processes.sort(key=lambda process: process["start_ns"])
    assert dict(zip(RANKS, (process["rank"] for process in processes), strict=True)) == RANKS


@pytest.mark.parametrize("python", [PYTHON, "python-3.13"])
@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_workers_have_their_programs_name_and_the_rank_that_they_set(tmp_path, python, method):
    python = python if python == PYTHON else downloaded(python) / "bin/python3"
    traced = trace(tmp_path, [SIM_RUN, python, LAUNCHED, "spawn", method])
    assert ranks_and_names(traced) == [(0, "python3 launched.py"), (1, "python3 launched.py")]
    assert "still run" not in traced.stderr


def test_a_worker_keeps_its_programs_name_when_the_program_ends_first(tmp_path):
    traced = trace(tmp_path, [SIM_RUN, "sh", "-c", f"{PYTHON} {LAUNCHED} leave_an_orphan | cat"])
    assert traced.process["name"] == "python3 launched.py"


def test_a_rank_that_is_set_after_cuda_has_begun(tmp_path):
    traced = trace(tmp_path, [SIM_RUN, sys.executable, LAUNCHED, "as_lightning"])
    assert [rank for rank, _ in ranks_and_names(traced)] == [0, 1]


def test_a_new_title_does_not_hide_the_rank(tmp_path, start, attach):
    job = start([SIM_RUN, PYTHON, LAUNCHED, "with_title"], env={"RANK": 5}).expect("ready")
    tracer = attach(job, *output_options(tmp_path))
    job.finish()
    assert ranks_and_names(Trace(tmp_path, *tracer.finish())) == [(5, "engine::worker")]


def test_the_daemon_leaves_out_the_spawned_workers_of_an_excluded_program(fleet):
    node = fleet.node()
    daemon = node.daemon(*EAGER, "--exclude", "program=*launched.py")
    node.job("spawn", "spawn", 60, script=LAUNCHED)
    scrape = daemon.until_at_least(3, "unwatched_processes", reason="excluded")
    assert not scrape.total("processes")


def test_a_child_from_before_its_parent_was_judged_is_traced_only_in_the_cgroup(fleet):
    node, elsewhere = fleet.node(), fleet.node()
    daemon = node.daemon(*EAGER)
    stop(daemon.process)
    for rank, place in enumerate([node, elsewhere]):
        place.job("start_worker", script=LAUNCHED, env={"RANK": rank}).expect("ready")
    resume(daemon.process)
    scrape = daemon.until_at_least(20, "wait_duration_seconds_count", rank=0)
    assert scrape.by("rank", "processes") == {"0": 2}
