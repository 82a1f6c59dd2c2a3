# SPDX-License-Identifier: BSD-2-Clause
"""Jobs that fork workers. Usage: workers.py NAME [ARGUMENT...]"""

import itertools
import os
import sys
import threading
import time

import cuda


def step(kernel="spin_step"):
    cuda.launch(kernel, 1)
    cuda.sync()


def steps_until_told(word, kernels):
    told = threading.Thread(target=cuda.pause, args=[word])
    told.start()
    while told.is_alive():
        step(next(kernels))


def fork(body):
    pid = os.fork()
    if not pid:
        body()
        sys.exit()
    return pid


def fork_idle(count):
    """Each has a thread of its own, as a data loader's has, and lives until we end."""
    gone, alive = os.pipe()

    def idle():
        os.close(alive)
        threading.Thread(target=os.read, args=[gone, 1]).start()

    return [fork(idle) for _ in range(count)]


def idle(count):
    """Forks idle workers before it is ready, and as many again afterwards."""
    cuda.use_gpu()
    fork_idle(int(count))
    steps_until_told("ready", itertools.repeat("spin_step"))
    fork_idle(int(count))
    for _ in range(200):
        step()
    cuda.pause("forked")
    os._exit(0)


def worker_uses_cuda(parent, fork_when):
    """The worker initialises CUDA when it is told to, or before "ready" if fork_when is "busy"."""
    if parent == "initialised":
        cuda.use_gpu()

    def work():
        if fork_when == "early":
            cuda.pause()
        time.sleep(0.1)
        cuda.use_gpu()
        if fork_when == "busy":
            cuda.pause()
        steps_until_told("working", (f"spin_in_worker{number}" for number in itertools.count()))

    if fork_when == "late":
        cuda.pause()
    if parent == "initialised":
        step()
    os.waitpid(fork(work), 0)


def loads_a_kernel_later():
    cuda.use_gpu()
    time.sleep(1)
    cuda.launch("spin_later", 20)
    cuda.sync()


def latecomer_in_a_crowd(crowd):
    """Begins CUDA after many short programs have, and then launches as fast as it can."""
    assert not os.spawnv(os.P_WAIT, crowd, [crowd, "programs", "20", "1"])
    cuda.use_gpu()
    told = threading.Thread(target=cuda.pause)
    told.start()
    while told.is_alive():
        for _ in range(20):
            cuda.launch("spin_step", 0.001)
        cuda.sync()
        time.sleep(0.0005)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
