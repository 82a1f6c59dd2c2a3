# SPDX-License-Identifier: BSD-2-Clause
"""Loops that the host holds up: host_faults.py NAME [fixed]

With `fixed` the report's advice is followed. The line to blame ends in the loop's name. It prints
how long the loop took.
"""

import asyncio
import gc
import json
import multiprocessing
import os
import queue
import sys
import tempfile
import threading
import time

import cuda

FIXED = "fixed" in sys.argv
STEPS = 100
STEP_MS = 10


def loop(between, steps=STEPS):
    cuda.launch("spin_start", 0.1)
    cuda.sync()
    started = time.monotonic_ns()
    for step in range(steps):
        cuda.launch("spin_step", STEP_MS)
        cuda.sync()
        between(step)
    print("took", time.monotonic_ns() - started, flush=True)


def start_process(target, *arguments):
    multiprocessing.get_context("fork").Process(target=target, args=arguments, daemon=True).start()


def explicit_gc():
    kept = [[number] for number in range(1_000_000)]

    def between(step):
        if step % 10 == 5 and not FIXED:
            gc.collect()  # explicit_gc

    loop(between)
    return kept


def automatic_gc():
    """Cycles that outlive a few collections bring on full ones, which scan all that is kept."""
    kept, recent = [list(range(400_000)) for _ in range(40)], [None] * 2
    if FIXED:
        gc.freeze()

    def between(step):
        recent[step % 2] = [[] for _ in range(9000)]  # automatic_gc

    loop(between)
    return kept


def gil():
    metrics = {str(number): number for number in range(3000)}

    def upload():
        while True:
            json.dumps(metrics)  # gil

    if FIXED:
        start_process(upload)
    else:
        threading.Thread(target=upload, daemon=True).start()
    loop(lambda _: None)


def checkpoint():
    state = os.urandom(64 << 20)

    def write():
        with tempfile.TemporaryFile(buffering=0, dir="/var/tmp") as file:
            file.write(state)
            os.fsync(file.fileno())

    def between(step):
        if step % 25 == 5 and FIXED:
            threading.Thread(target=write).start()
        elif step % 25 == 5:
            write()  # checkpoint

    loop(between)


def pause():
    def between(step):
        if step % 10 == 5 and not FIXED:
            time.sleep(0.1)  # pause

    loop(between)


def host_code():
    def between(_):
        if not FIXED:
            sum(range(4_000_000))  # host_code

    loop(between, STEPS // 2)


def slow_producer():
    batches, producers = queue.Queue(4), 4 if FIXED else 1

    def produce():
        while True:
            time.sleep(2.5 * STEP_MS / 1000)
            batches.put(0)

    for _ in range(producers):
        threading.Thread(target=produce, daemon=True).start()
    loop(lambda _: batches.get(), STEPS // 2)  # slow_producer


def polled():
    batches = queue.Queue(4)

    def produce():
        while True:
            time.sleep(2.5 * STEP_MS / 1000)
            batches.put(0)

    def take(_):
        while batches.empty():
            time.sleep(0.001)  # polled
        batches.get()

    threading.Thread(target=produce, daemon=True).start()
    loop(take, STEPS // 2)


def awaiting():
    async def train():
        for _ in range(STEPS // 2):
            await asyncio.to_thread(time.sleep, 2 * STEP_MS / 1000)
            cuda.launch("spin_step", STEP_MS)
            cuda.sync()

    asyncio.run(train())  # awaiting


def compute(ms):
    until = time.thread_time() + ms / 1000
    while time.thread_time() < until:
        pass


def starved():
    """Three other processes share its core, unless it is given another."""
    *_, other, own = 2 * sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {other if FIXED else own})
    for _ in range(3):
        start_process(compute, 60_000)
    os.sched_setaffinity(0, {own})
    loop(lambda _: compute(STEP_MS), STEPS // 2)


def throttled(cgroup_procs):
    """The cgroup's quota is a third of a core."""
    if not FIXED:
        with open(cgroup_procs, "w") as processes:
            print(os.getpid(), file=processes)
    loop(lambda _: compute(STEP_MS), STEPS // 2)


def exposed_copy():
    size = 48 << 20
    device, host, copies = cuda.device_memory(size), cuda.pinned_memory(size), cuda.stream()
    on = copies if FIXED else cuda.LEGACY
    loop(lambda _: cuda.copy("cuMemcpyHtoDAsync_v2", device, host, size, on))  # exposed_copy


cuda.use_gpu()
globals()[sys.argv[1]](*(word for word in sys.argv[2:] if word != "fixed"))
