# SPDX-License-Identifier: BSD-2-Clause
"""Processes that get their rank as launchers give it. Usage: launched.py NAME [ARGUMENT...]"""

import ctypes
import multiprocessing
import os
import subprocess
import sys
import time

import cuda


def work(seconds=0.0):
    cuda.use_gpu()
    until = time.monotonic() + seconds
    while True:
        cuda.launch("spin", 1)
        cuda.sync()
        if time.monotonic() >= until:
            return


def work_as(rank, seconds=0.0):
    os.environ["RANK"] = str(rank)
    work(seconds)


def spawn(method, seconds="0"):
    context = multiprocessing.get_context(method)
    workers = [context.Process(target=work_as, args=[rank, float(seconds)]) for rank in range(2)]
    for worker in workers:
        worker.start()
    print("ready", flush=True)
    for worker in workers:
        worker.join()


def outlive_parent(working):
    work(0.3)
    working.close()
    multiprocessing.parent_process().join()
    # The tracer reads a process's name again when its libraries change.
    ctypes.CDLL("libresolv.so.2")
    work(1.5)


def leave_an_orphan():
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    context.Process(target=outlive_parent, args=[writer]).start()
    writer.close()
    reader.poll(None)
    os._exit(0)


def as_lightning():
    """Its first process has begun CUDA by the time that it calls itself rank 0."""
    cuda.use_gpu()
    os.environ.update(LOCAL_RANK="0", NODE_RANK="0", WORLD_SIZE="2")
    other = subprocess.Popen(
        [sys.executable, __file__, "work"], env=os.environ | {"LOCAL_RANK": "1"}
    )
    work(0.5)
    other.wait()


def start_worker():
    cuda.use_gpu()
    subprocess.run([sys.executable, __file__, "work_on"], check=True)


def work_on():
    cuda.use_gpu()
    print("ready", flush=True)
    work(60)


def with_title():
    import setproctitle

    setproctitle.setproctitle("engine::worker " + "x" * 100_000)
    with open("/proc/self/environ", "rb") as initial:
        assert b"RANK=" not in initial.read()
    cuda.use_gpu()
    cuda.pause()
    work(0.3)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
