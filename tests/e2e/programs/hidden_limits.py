# SPDX-License-Identifier: BSD-2-Clause
"""Loops whose sync hides another limit: hidden_limits.py NAME [fixed] [helped]

A step has 10 ms of host work and 10 ms on the GPU, which overlap if it is `fixed`. Its helper works
for 15 ms a step, or a third of that if it is `helped`. It prints how long the loop took.
"""

import concurrent.futures
import multiprocessing
import os
import queue
import random
import sys
import threading
import time

import cuda

STEPS = int(os.environ.get("STEPS", "60"))
WORK_S = 0.005 if "helped" in sys.argv else 0.015
FORKS = multiprocessing.get_context("fork")


def loop(begin_step, host_s=lambda: 0.01):
    cuda.launch("spin_start", 0.1)
    cuda.sync()
    started = time.monotonic_ns()
    for _ in range(STEPS):
        begin_step()
        time.sleep(host_s())
        cuda.launch("spin_step", 10)
        if "fixed" not in sys.argv:
            cuda.sync()
    cuda.sync()
    print("took", time.monotonic_ns() - started, flush=True)


def prepare(seconds=WORK_S):
    time.sleep(seconds)  # helper


def produce(batches, seconds=WORK_S):
    while True:
        batches.put(prepare(seconds))


def beside(target, *arguments):
    """The threads of a process are watched from its first call."""
    cuda.sync()
    threading.Thread(target=target, args=arguments, daemon=True).start()


def thread():
    batches = queue.Queue(2)
    beside(produce, batches)
    loop(batches.get)


def processes():
    batches = FORKS.Queue(2)
    cuda.sync()
    for _ in range(3):
        FORKS.Process(target=produce, args=(batches, 3 * WORK_S), daemon=True).start()
    loop(batches.get)


def pool():
    workers = concurrent.futures.ThreadPoolExecutor(1)
    ahead = []

    def begin_step():
        (ahead.pop() if ahead else workers.submit(prepare)).result()
        ahead.append(workers.submit(prepare))

    loop(begin_step)


def all_at_once():
    """Its workers never wait for the loop."""
    workers, results = FORKS.Pool(2), []

    def begin_step():
        if not results:
            results.append(workers.imap(prepare, [2 * WORK_S] * STEPS))
        next(results[0])

    loop(begin_step)


def logger():
    """It does as much however many lines have come, so the loop never has to wait for it."""
    written = threading.Event()

    def send():
        while written.wait():
            written.clear()
            prepare()

    beside(send)
    loop(written.set)


def own_pace():
    """The other thread is as busy, but all that it waits for is a lock that the loop holds."""
    lock = threading.Lock()

    def watch():
        while True:
            prepare()
            with lock:
                pass

    def begin_step():
        with lock:
            time.sleep(0.005)

    beside(watch)
    loop(begin_step, lambda: 0.005)


def paced(wait):
    deadline, chance = [0], random.Random(1)

    def begin_step():
        deadline[0] = (deadline[0] or time.monotonic()) + 0.03
        wait(deadline[0])

    loop(begin_step, lambda: chance.uniform(0.009, 0.011))


def sleep_until(deadline):
    time.sleep(max(deadline - time.monotonic(), 0))  # deadline


def deadline():
    paced(sleep_until)


cuda.use_gpu()
globals()[sys.argv[1]]()
