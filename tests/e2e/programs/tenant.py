# SPDX-License-Identifier: BSD-2-Clause
"""Jobs for traces of a whole host. Each can be told from the others by its count of calls."""

import os
import sys
import time

import cuda


def steps(count, at_once="0"):
    """Queries a stream as soon as it can, and launches when it is told to."""
    for _ in range(int(at_once)):
        cuda.call("cuStreamQuery", cuda.LEGACY)
    cuda.pause()
    for _ in range(int(count)):
        cuda.launch("spin_step", int(os.environ.get("STEP_MS", "20")))
        cuda.sync()


def hog():
    """Keeps the GPU busy from one line of its input to the next."""
    cuda.pause()
    os.set_blocking(0, False)
    cuda.launch("spin_hog", 300)
    print("busy", flush=True)
    while not sys.stdin.buffer.read(1):
        running = cuda.record()
        cuda.launch("spin_hog", 300)
        cuda.sync_event(running)
    cuda.sync()


def ticks():
    """Prints when it began, then syncs every millisecond until its input has a line."""
    os.set_blocking(0, False)
    print(time.monotonic_ns(), "ready", flush=True)
    while not sys.stdin.buffer.read(1):
        cuda.sync()
        time.sleep(0.001)


def family():
    """Syncs twice, then three times in a forked child, and four times once that has exec'd."""
    for _ in range(2):
        cuda.sync()
    if os.fork() == 0:
        cuda.use_gpu()
        for _ in range(3):
            cuda.sync()
        os.execv(sys.executable, [sys.executable, __file__, "syncs", "4"])
    os.wait()


def syncs(count):
    for _ in range(int(count)):
        cuda.sync()


cuda.main(globals())
