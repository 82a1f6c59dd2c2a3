# SPDX-License-Identifier: BSD-2-Clause
"""A host of a test's own, with real runc containers on overlayfs.

It has its own pids, mounts and copies of the CUDA libraries, so `-a` probes nothing outside it.
"""

import contextlib
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from .paths import AGENT, BUILD, GPUTRACE, PROGRAMS
from .report_rules import unexplained_in
from .run import MS, TIMEOUT_S, Trace, absorbed_names, output_options, wait_until

PYTHON = "/usr/bin/python3"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def copy_driver(directory):
    directory.mkdir(parents=True)
    for name in ("libcuda.so.1", "libcupti.so.12", "libcupti.so.13"):
        shutil.copy(BUILD / "sim" / name, directory)
    shutil.copy(AGENT, directory)
    return directory


def job_environment(driver, agent=True):
    variables = {"LD_LIBRARY_PATH": driver, "PYTHONDONTWRITEBYTECODE": 1}
    return variables | ({"CUDA_INJECTION64_PATH": f"{driver}/{AGENT.name}"} if agent else {})


def bind(source, destination):
    options = ["rbind", "ro"]
    return {"destination": destination, "type": "bind", "source": str(source), "options": options}


class Host:
    def __init__(self, start, directory):
        self.start_outside, self.directory, self.containers = start, directory, []
        self.init = start(
            ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", "echo ready; read _"]
        ).expect("ready")
        namespaces = f"/proc/{self.init.pid}/ns"
        self.enter = ["nsenter", f"--pid={namespaces}/pid_for_children", f"-m{namespaces}/mnt"]
        self.runc = ["runc", "--root", directory / "runc"]
        self.driver = copy_driver(directory / "driver")

    def run(self, *command):
        return subprocess.check_output([*self.enter, *command], timeout=TIMEOUT_S, text=True)

    def start(self, command, **options):
        return self.start_outside([*self.enter, *command], **options)

    def job(self, *arguments, driver=None, agent=True, under=(), env=None):
        command = [*under, PYTHON, PROGRAMS / "tenant.py", *arguments]
        return self.start(command, env=job_environment(driver or self.driver, agent) | (env or {}))

    def image(self):
        """One with a driver of its own in /cuda. Containers get the rest from this machine."""
        image = self.directory / f"image-{secrets.token_hex(4)}"
        copy_driver(image / "cuda")
        shutil.copytree(PROGRAMS, image / "app")
        for name in ("usr", "proc", "dev", "sys", "opt"):
            (image / name).mkdir()
        for name in ("bin", "lib", "lib64"):
            (image / name).symlink_to(f"usr/{name}")
        return image

    def overlay(self, image, bundle):
        for name in ("upper", "work", "rootfs"):
            (bundle / name).mkdir(parents=True)
        layers = f"lowerdir={image},upperdir={bundle}/upper,workdir={bundle}/work"
        self.run("mount", "-t", "overlay", "-o", layers, "overlay", bundle / "rootfs")

    def container(self, image, *arguments, cgroup="docker-{}.scope", edit=None, identifier=None):
        """Runs tenant.py in a new container. `edit` may change runc's configuration."""
        identifier = identifier or secrets.token_hex(32)
        bundle = self.directory / identifier[:12]
        self.overlay(image, bundle)
        configuration = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs", "readonly": True},
            "process": {
                "args": [PYTHON, "/app/tenant.py", *map(str, arguments)],
                "env": [f"{k}={v}" for k, v in job_environment("/cuda").items()],
                "cwd": "/",
                "user": {"uid": 1000, "gid": 1000},
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                bind("/usr", "/usr"),
            ],
            "linux": {
                "cgroupsPath": cgroup.format(identifier),
                "namespaces": [{"type": kind} for kind in ("pid", "mount", "network", "ipc")],
                "seccomp": {
                    "defaultAction": "SCMP_ACT_ALLOW",
                    "syscalls": [{"names": ["ptrace"], "action": "SCMP_ACT_ERRNO"}],
                },
            },
        }
        if edit:
            edit(configuration)
        (bundle / "config.json").write_text(json.dumps(configuration))
        self.containers.append(identifier)
        process = self.start([*self.runc, "run", "--no-new-keyring", "-b", bundle, identifier])
        process.id = identifier
        return process

    def pid_of(self, container):
        return json.loads(self.run(*self.runc, "state", container.id))["pid"]

    def trace(self, *options):
        command = [GPUTRACE, "-v", *options, *output_options(self.directory)]
        return self.start(command).expect("Tracing", on="stderr")

    def finish(self, tracer, interrupt=True):
        if interrupt:
            (child,) = Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text().split()
            os.kill(int(child), signal.SIGINT)
        return Trace(self.directory, *tracer.finish())

    def close(self):
        for identifier in self.containers:
            command = [*self.enter, *self.runc, "delete", "--force", identifier]
            subprocess.run(command, capture_output=True, timeout=TIMEOUT_S, check=False)


@contextlib.contextmanager
def own_host(start):
    # Not under pytest's directory, which the root of a user namespace could not enter.
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        with contextlib.closing(Host(start, Path(directory))) as host:
            yield host


def expect_times(tracer, text, times):
    """Waits until the tracer has said something so many times."""

    def said_often_enough():
        tracer.read_ready("stderr")
        return tracer.seen["stderr"].count(text.encode()) >= times

    try:
        wait_until(said_often_enough, f"{text!r} {times} times")
    finally:
        print(tracer.seen["stderr"].decode())  # shown if the test fails


def by_syncs(traced):
    processes = traced.report["processes"]
    found = {process["calls"].get("cuStreamSynchronize"): process for process in processes}
    assert len(found) == len(processes)
    return found


def check_steps(process, count, step_ms=20):
    """The calls, lines and device times of tenant.py's steps."""
    assert process["calls"]["cuLaunchKernel"] == process["device_ops"] == count
    assert process["device_times"]
    waits = [wait for wait in process["waits"] if wait["api"] == "cuStreamSynchronize"]
    assert len(waits) == count
    assert unexplained_in(*waits) == 0
    assert all(wait["site"]["file"].endswith(".py") for wait in waits)
    assert {name for wait in waits for name in absorbed_names(wait)} == {"spin_step"}
    assert all(wait["device_work_ns"] <= step_ms * MS for wait in waits)
