# SPDX-License-Identifier: BSD-2-Clause
import fcntl
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness.fleet import Fleet
from harness.host import NOBODY, copy_driver, own_host
from harness.paths import CACHE, GPUTRACE, PROGRAMS
from harness.process import probes_are_being_removed
from harness.run import environment, starter, wait_until

# The only reason for which CI lets a test be skipped.
MACHINE_LACKS = "this machine lacks"
TORCH_DISK_BYTES = 25_000_000 * 1024  # as in scripts/setup
# Their tests judge what a job's calls awaited, so the job has to make them in time.
PUNCTUAL_FOLDERS = {"attribution", "files", "outputs", "sites"}

pytest.register_assert_rewrite("harness.following", "harness.truth")


def pytest_configure():
    """A signal that nohup or `&` left ignored would stay so in the tracer. A handler does not."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Ahead of every fixture, since those of a module start jobs too."""
    os.environ["GPUSIM_REALTIME"] = str(int(item.path.parent.name in PUNCTUAL_FOLDERS))


@pytest.fixture
def start():
    with starter() as start_one:
        yield start_one


@pytest.fixture
def attach(start):
    """Starts `gputrace-bpf -p`, and returns once it is tracing."""

    def attach_to(process, *options):
        return start([GPUTRACE, "-p", process.pid, *options]).expect("Tracing", on="stderr")

    return attach_to


@pytest.fixture(autouse=True)
def turn_at_perf_events(request):
    """The kernel removes such probes at ten a second, and sets no others meanwhile."""
    if not request.node.get_closest_marker("perf_events"):
        yield
        return
    with open(GPUTRACE, "rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        wait_until(lambda: not probes_are_being_removed(), "an earlier test's probes to go", 180)
        yield


@pytest.fixture
def terminal(tmp_path):
    """A tmux server of the test's own. Calling it runs a tmux command."""

    def tmux(*arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", tmp_path / "tmux", *arguments]
        return subprocess.check_output(command, env=environment(), encoding="utf-8")

    yield tmux
    tmux("kill-server")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") and MACHINE_LACKS not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"


@pytest.fixture(scope="session")
def torch_python():
    if not (CACHE / "torch/.complete").exists():
        if shutil.disk_usage(CACHE).free < TORCH_DISK_BYTES:
            pytest.skip(f"{MACHINE_LACKS} the disk space for PyTorch")
        pytest.skip("PyTorch is not installed; run `make test-torch`")
    return CACHE / "torch/bin/python"


@pytest.fixture
def home():
    """A plain user's folder, with the tracer, the driver and a job."""
    with tempfile.TemporaryDirectory() as name:
        path = copy_driver(Path(name) / "home")
        for file in (GPUTRACE, PROGRAMS / "cuda.py", PROGRAMS / "tenant.py"):
            shutil.copy(file, path)
        for directory in (name, path):
            os.chown(directory, NOBODY["user"], NOBODY["group"])
        yield path


@pytest.fixture
def host(start):
    with own_host(start) as own:
        yield own


@pytest.fixture
def fleet(start, tmp_path):
    own = Fleet(start, tmp_path)
    yield own
    own.close()


@pytest.fixture
def control():
    """A path short enough for a socket, in a directory that anyone may enter."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        yield Path(directory) / "control"
