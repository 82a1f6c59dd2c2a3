# SPDX-License-Identifier: BSD-2-Clause
"""`top` in a real terminal."""

import contextlib
import os
import re
import secrets
import shlex
import signal
from pathlib import Path

import pytest
from harness.host import copy_driver
from harness.paths import GPUTRACE
from harness.process import needs_x86
from harness.run import gputrace, wait_until
from harness.stalls import STALLS, line_of
from harness.terminal import run_in, screen_with, width
from harness.truth import read_truth

HOSTILE = os.fsdecode(b"spin_\x1b[2J\x1b]0;title\x07\n\xff%n") + "\u6f22\u5b57"
FIGURES = r"^ *{} +(\S+) +(-|[\d.]+ s) +(\S+) "


def job_of(node, *arguments, **options):
    return node.job(*arguments, script=STALLS, **options).expect("ready")


def set_off(terminal, *jobs):
    """Only once they are probed, since a kernel's name is seen as it is looked up."""
    screen_with(terminal, f"0 CUDA processes, {len(jobs)} with no call seen")
    for job in jobs:
        job.proceed()


def top_in(terminal, *options, columns=160, lines=20, under=("env", "LC_ALL=C.UTF-8")):
    run_in(terminal, [*under, GPUTRACE, "top", *options], columns, lines)
    screen_with(terminal, "CUDA process")


def pid_of_top(terminal):
    shell = terminal("display", "-p", "#{pane_pid}").strip()
    return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())


def row_with(terminal, job, pattern):
    """The blocked share, the open wait and the launch rate, once the job's row has the pattern."""
    row = "(?m)" + FIGURES.format(job.pid) + f".*{pattern}"
    return re.search(row, screen_with(terminal, row))


def order_of(terminal, jobs):
    pids = re.findall(r"(?m)^ *(\d+)  ", terminal("capture-pane", "-p"))
    return [job for pid in pids for job in jobs if job.pid == int(pid)]


def test_the_table_is_true_and_stays_current_beside_a_hang(fleet, terminal):
    node = fleet.node()
    container = secrets.token_hex(32)
    # A cgroup is traced by probing its driver for every user, so ours is not other tests'.
    own = {"GPUSIM_LIB_DIR": copy_driver(node.directory / "driver"), "GPUSIM_PRELOAD": 0}
    timed = job_of(node, "steps", "spin_timed", "40", "40", agent=True, env=own | {"RANK": 3})
    hung = job_of(node, "hang", "3600000", HOSTILE, "5", below=f"docker-{container}.scope", env=own)
    outsider = job_of(fleet.node(), "steps", env=own)
    outsider.proceed()
    top_in(terminal, "--cgroup", node.cgroup, "--user-code", "stalls", columns=200)
    set_off(terminal, timed, hung)
    row_with(terminal, hung, re.escape(r"~spin_\x1b[2J\x1b]0;title\x07\x0a\xff%n" + "\u6f22\u5b57"))
    hung.proceed()
    hang = f"stalls.py:{line_of('the hang')} +cuda.sync_device"
    stuck = row_with(terminal, hung, f"{container[:12]} .*{hang}.* ~spin_nccl_all_reduce$")
    assert float(stuck[2].split()[0]) >= 1
    assert terminal("display", "-p", "#{pane_title}") != "title\n"

    screen_with(terminal, rf"(?m)^ *{hung.pid} +100% +[\d.]+ s +0 ")
    step = line_of("the step's sync")
    blocked, open_wait, rate = row_with(terminal, timed, f" 3 .*py:{step} .* spin_timed$").groups()
    screen = row_with(terminal, timed, r"sleep \d+% ").string
    assert "2 CUDA processes, nothing lost" in screen
    assert not order_of(terminal, [outsider])
    wait_until(lambda: order_of(terminal, [timed, hung]) == [hung, timed], "the most blocked first")
    terminal("send-keys", "l")
    screen_with(terminal, r"LAUNCH/S\*")
    wait_until(lambda: order_of(terminal, [timed, hung]) == [timed, hung], "the busiest first")
    terminal("send-keys", "r")
    wait_until(lambda: order_of(terminal, [timed, hung]) == [hung, timed], "the reverse order")

    timed.proceed()
    timed.finish()
    screen_with(terminal, "1 CUDA process,")
    waits = read_truth(node.directory, timed.pid).waits
    assert open_wait == "-"
    assert any(
        abs(int(blocked[:-1]) - share) <= 4 and abs(float(rate) - steps) <= 1
        for share, steps in spans_of(waits)
    )


def spans_of(waits):
    """The true percentage blocked, and steps a second, of each five whole seconds."""
    for second in range(waits[0]["start_ns"] // 10**9, waits[-1]["end_ns"] // 10**9):
        start, end = second * 10**9, (second + 5) * 10**9
        inside = [min(wait["end_ns"], end) - max(wait["start_ns"], start) for wait in waits]
        yield sum(ns for ns in inside if ns > 0) / 5e7, sum(ns > 0 for ns in inside) / 5


def test_it_fits_any_size_and_scrolls(fleet, terminal):
    node = fleet.node()
    jobs = [job_of(node, "steps", "spin_" + "\u6f22" * 99) for _ in range(3)]
    pids = sorted(job.pid for job in jobs)
    top_in(terminal, "-p", ",".join(map(str, pids)), "--sort", "pid", under=("env", "LC_ALL=C"))
    set_off(terminal, *jobs)
    screen_with(terminal, r"(?s)(~spin_\?\?.*){3}")
    for columns, lines in [(1, 1), (5, 2), (300, 3), (20, 50), (50, 9)]:
        terminal("resize-window", "-x", str(columns), "-y", str(lines))
        if columns >= 20:
            screen = screen_with(terminal, rf"(?m)^ *{pids[0]} +\S+%")
            assert max(map(width, screen.splitlines())) <= columns
    screen = screen_with(terminal, r"(?s)1-2 of 3 CUDA.*\n +WORST LINE.*\n +cuda.py:\d+ .*q quit")
    assert not order_of(terminal, [job for job in jobs if job.pid == pids[2]])
    terminal("send-keys", "NPage")
    screen_with(terminal, rf"(?ms)2-3 of 3 CUDA.*^ *{pids[2]} ")
    for job in jobs:
        job.proceed()
        job.finish()
    assert "nothing left to show" in screen_with(terminal, "status=0")


@pytest.mark.parametrize(
    ("how", "status"),
    [("q", 0), ("C-c", 0), (signal.SIGTERM, 0), (signal.SIGHUP, 0), (signal.SIGALRM, 142)],
)
def test_every_exit_restores_the_terminal(fleet, terminal, how, status):
    command = shlex.join(map(str, [GPUTRACE, "top", "--cgroup", fleet.node().cgroup]))
    script = f'a=$(stty -g); {command}; s=$?; [ "$a" = "$(stty -g)" ] && echo restored $s; read _'
    terminal("new-session", "-d", "sh", "-c", f"trap : INT; {script}")
    screen_with(terminal, "0 CUDA processes")
    modes = ("display", "-p", "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}")
    assert terminal(*modes) == "1 0 1\n"
    if isinstance(how, str):
        terminal("send-keys", how)
    else:
        os.kill(pid_of_top(terminal), how)
    screen_with(terminal, f"restored {status}")
    assert terminal(*modes) == "0 1 0\n"


def test_it_ends_with_its_terminal_even_under_nohup(fleet, terminal):
    ignore = ("sh", "-c", 'trap "" HUP; exec "$@"', "sh")
    top_in(terminal, "--cgroup", fleet.node().cgroup, under=ignore)
    program = Path(f"/proc/{pid_of_top(terminal)}/exe")
    terminal("new-window", "sleep 600")
    terminal("kill-window", "-t", ":0")
    wait_until(lambda: not program.exists(), "top to end")


@needs_x86
def test_it_starts_over_to_shed_old_names(fleet, terminal):
    node = fleet.node()
    job = job_of(node, "flood")
    top_in(terminal, "-p", job.pid, "--renew-after", "64", "--inject")
    descriptors = Path(f"/proc/{pid_of_top(terminal)}/fdinfo")

    def programs():
        found = set()
        for path in list(descriptors.iterdir()):
            with contextlib.suppress(FileNotFoundError):
                found |= set(re.findall(r"prog_id:\s+(\d+)", path.read_text()))
        return found

    first = programs()
    assert first
    job.proceed()
    wait_until(lambda: not programs() & first, "new probes")
    job.proceed()
    row_with(terminal, job, " spin_step$")


def test_without_a_terminal_or_a_target_it_says_what_to_do(fleet, terminal):
    scope = ("--cgroup", fleet.node().cgroup)
    assert "top needs a terminal" in gputrace("top", *scope, status=1).stderr
    assert "there is no process" in gputrace("top", "-p", 4194304, status=1).stderr
    assert "give --sort blocked" in gputrace("top", "--sort", "size", status=2).stderr
    assert "go without -p" in gputrace("top", *scope, "-p", os.getpid(), status=2).stderr
    run_in(terminal, ["env", "TERM=unheard-of", GPUTRACE, "top", *scope], 200)
    assert "try TERM=xterm" in screen_with(terminal, "status=1")
