# SPDX-License-Identifier: BSD-2-Clause
"""Programs that lose time to what leaves no record: unrecorded.py NAME [ARGUMENT...]."""

import ctypes
import threading

import cuda
from cuda import call, launch, sync


def graph_of(*nodes):
    """Each node is "kernel", of 5 ms, or "host", of 15 ms."""
    work, graph = cuda.stream(), ctypes.c_void_p()
    names = [f"spin_{index}" for index in range(len(nodes))]
    for name in [*names, "spin_first"]:
        cuda.kernel(name)
    call("cuStreamBeginCapture_v2", work, 0)
    for node, name in zip(nodes, names, strict=True):
        if node == "host":
            call("cuLaunchHostFunc", work, ctypes.CDLL(None).usleep, ctypes.c_void_p(15_000))
        else:
            launch(name, 5, work)
    call("cuStreamEndCapture", work, ctypes.byref(graph))
    executable = cuda.make("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0))
    for _ in range(12):
        if "kernel" not in nodes:
            launch("spin_first", 5, work)
        call("cuGraphLaunch", executable, work)
        sync(work)


def crowd():
    """Far more threads than cores, whose streams hold 2,000 kernels in all but few each."""

    def feed():
        cuda.use_gpu()
        own = cuda.stream()
        for _ in range(3):
            for _ in range(20):
                launch("spin_crowd", 5, own)
            sync(own)

    launch("spin_crowd", 200)
    threads = [threading.Thread(target=feed) for _ in range(100)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    cuda.main(globals())
