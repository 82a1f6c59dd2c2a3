# SPDX-License-Identifier: BSD-2-Clause
"""doctor: each check passes where it should, and fails with its fix where it should."""

import re
import subprocess
import sys

from harness.downloads import downloaded
from harness.paths import BUILD, GPUTRACE
from harness.process import busy, busy_without_cupti, mappings, needs_x86, newer_python
from harness.run import environment, gputrace, scenario

SUBJECTS = ["privileges", "kernel", "driver", "CUPTI", "agent", "Python"]


def findings(stdout):
    """Each subject's first grade and text. Every failure must have a fix."""
    found = {}
    for grade, subject, text in re.findall(r"^(\S+) +(\S+) +(.*(?:\n +Fix: .*)?)", stdout, re.M):
        assert grade != "FAIL" or "Fix: " in text
        found.setdefault(subject, (grade, text))
    return found


def doctor_under(*prefix):
    command = [*prefix, GPUTRACE, "doctor"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert done.returncode == 1, done
    return findings(done.stdout)


def test_a_healthy_host():
    env = {"LD_LIBRARY_PATH": BUILD / "sim", "PATH": downloaded("python-3.12") / "bin"}
    found = findings(gputrace("doctor", env=env).stdout)
    assert [(subject, grade) for subject, (grade, _) in found.items()] == [
        (subject, "ok") for subject in SUBJECTS
    ]
    assert "CPython 3.12" in found["Python"][1]


def test_a_driver_with_no_gpu():
    (driver,) = downloaded("driver-595").rglob("libcuda.so.1")
    env = {"LD_LIBRARY_PATH": driver.parent, "CUDA_VISIBLE_DEVICES": ""}
    grade, text = findings(gputrace("doctor", env=env, status=1).stdout)["driver"]
    assert grade == "FAIL"
    assert "nvidia-smi" in text


def test_a_plain_user_can_still_trace_so_that_is_no_failure():
    reading = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    command = ["setpriv", "--reuid=65534", *reading, GPUTRACE, "doctor"]
    env = environment(LD_LIBRARY_PATH=BUILD / "sim")
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    grade, text = findings(done.stdout)["privileges"]
    assert (done.returncode, grade) == (0, "note"), done.stdout
    assert "agent alone" in text


def test_root_with_no_right_to_bpf_is_told_that_the_agent_alone_traces():
    hide = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
    powerless = ["setpriv", "--bounding-set=-sys_admin,-sys_ptrace,-bpf,-perfmon"]
    command = ["unshare", "-m", "sh", "-c", hide, "", *powerless, GPUTRACE, "doctor"]
    env = environment(LD_LIBRARY_PATH=BUILD / "sim")
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    grade, text = findings(done.stdout)["privileges"]
    assert (done.returncode, grade) == (0, "note"), done.stdout
    assert "agent alone" in text


def test_missing_privileges_and_btf():
    found = doctor_under("setpriv", "--bounding-set=-sys_admin")
    assert found["privileges"][0] == "FAIL"
    assert "without CAP_SYS_ADMIN" in found["privileges"][1]
    hide = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
    assert (
        "CONFIG_DEBUG_INFO_BTF" in doctor_under("unshare", "-m", "sh", "-c", hide, "")["kernel"][1]
    )


@needs_x86
def test_a_healthy_process_is_not_changed(start):
    job = start(scenario("steps_until_told")).expect("ready")
    found = findings(gputrace("doctor", "-p", job.pid).stdout)
    assert [found[subject][0] for subject in SUBJECTS] == ["ok"] * len(SUBJECTS)
    assert "--inject" in found["agent"][1]
    assert f"CPython 3.{sys.version_info.minor}" in found["Python"][1]
    assert "memfd:gputrace" not in mappings(job.pid)
    assert job.finish() == ("ready\nfinished\n", "")


def test_what_a_process_lacks(tmp_path, start):
    def check(job, subject):
        done = gputrace("doctor", "-p", job.pid, env={"CUDA_HOME": tmp_path}, status=1)
        grade, text = findings(done.stdout)[subject]
        assert grade == "FAIL"
        return text

    assert "--cupti" in check(start(busy_without_cupti(tmp_path, "poll")).expect("ready"), "CUPTI")
    assert "shows no libcuda" in check(start(["cat"]), "driver")
    newer = start(busy("poll"), env=newer_python(tmp_path))
    assert "standard build" in check(newer.expect("ready"), "Python")
    assert "there is no process" in gputrace("doctor", "-p", 4194304, status=1).stderr
