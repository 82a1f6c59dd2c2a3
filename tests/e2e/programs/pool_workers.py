# SPDX-License-Identifier: BSD-2-Clause
"""Short workers of multiprocessing, which end by _exit. Each runs a command, then a graph."""

import multiprocessing
import subprocess
from ctypes import byref, c_uint64, c_void_p

import cuda


def work():
    cuda.use_gpu()
    stream, graph = cuda.stream(), c_void_p()
    cuda.launch("spin_worker", 20, stream)
    subprocess.run("true", check=True)
    cuda.call("cuStreamBeginCapture_v2", stream, 0)
    for _ in range(4):
        cuda.launch("spin_worker", 0.01, stream)
    cuda.call("cuStreamEndCapture", stream, byref(graph))
    cuda.call("cuGraphLaunch", cuda.make("cuGraphInstantiateWithFlags", graph, c_uint64(0)), stream)
    cuda.sync(stream)


for worker in [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]:
    worker.start()
    worker.join()
    assert worker.exitcode == 0
