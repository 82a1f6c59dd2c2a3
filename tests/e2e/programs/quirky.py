# SPDX-License-Identifier: BSD-2-Clause
"""Jobs in which a record that is given to the wrong call shows: quirky.py NAME [ARGUMENT...]."""

import ctypes
import threading
import time
from ctypes import c_size_t

import cuda
from cuda import call, launch, sync


def capture(on, name, nodes, ms):
    graph = ctypes.c_void_p()
    for index in range(nodes):
        cuda.kernel(f"{name}_{index % 3}")
    call("cuStreamBeginCapture_v2", on, 0)
    for index in range(nodes):
        launch(f"{name}_{index % 3}", ms, on)
    call("cuStreamEndCapture", on, ctypes.byref(graph))
    return cuda.make("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0))


def mixed(steps="4"):
    """The stream that is launched into first runs last, and one kernel has many lengths."""
    late, early = cuda.stream(), cuda.stream()
    device, host = cuda.device_memory(4096), cuda.pageable_memory(4096)
    graphs = [capture(late, name, 6, 1) for name in ("spin_one", "spin_other")]
    cuda.kernel("spin_same")
    for step in range(int(steps)):
        launch("spin_same", 12, early)
        cuda.wait_for(cuda.record(early), late)
        launch("spin_same", 3 + step % 4, late)
        launch("spin_same", 2, early)
        call("cuMemsetD8Async", device, 0, c_size_t(4096), late)
        for graph in (*graphs, graphs[0]):
            call("cuGraphLaunch", graph, late)
        sync(early)
        cuda.copy("cuMemcpyDtoHAsync_v2", host, device, 64, late)
        sync(late)


def one_kernel():
    """Nothing but its place tells one record from the next."""
    function = cuda.kernel("spin_same")
    for step in range(4):
        for index in range(4):
            ns = ctypes.c_uint64((2 + step + index) * cuda.MS)
            parameters = (ctypes.c_void_p * 1)(ctypes.addressof(ns))
            call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, parameters, None)
        sync()


def free_while_busy():
    """The sync gives the kernel its times. Without them, a free that loses its core is a wait."""
    memory = cuda.device_memory(1024)
    launch("spin_running", 400, cuda.stream())
    call("cuMemFree_v2", memory)
    call("cuCtxSynchronize")


def copies_first():
    """As a model's weights are uploaded well before its first kernel."""
    device, host = cuda.device_memory(4096), cuda.pageable_memory(4096)
    for size in (64, 4096):
        cuda.copy("cuMemcpyHtoD_v2", device, host, size)
    time.sleep(0.6)
    launch("spin_same", 10)
    sync()


def replays(ahead="1", nodes="6", ms="2"):
    """Launches a graph so many times for each sync, until its standard input has a line."""
    work = cuda.stream()
    graph = capture(work, "spin_node", int(nodes), float(ms))
    told = threading.Thread(target=cuda.pause, daemon=True)
    told.start()
    while told.is_alive():
        for _ in range(int(ahead)):
            call("cuGraphLaunch", graph, work)
        sync(work)


def long_run():
    """Its first 1,000 nodes take 0.1 s, and it has fewer than that in all after them."""
    work = cuda.stream()
    many, few = capture(work, "spin_many", 110, 0.1), capture(work, "spin_few", 2, 10)
    for graph in [many] * 10 + [few] * 100:
        call("cuGraphLaunch", graph, work)
        sync(work)


def other_calls():
    size, handle = c_size_t(600 << 20), ctypes.c_uint64()
    work = cuda.stream()
    address = cuda.make("cuMemAddressReserve", size, c_size_t(0), None, ctypes.c_uint64(0))
    call("cuMemCreate", ctypes.byref(handle), size, None, ctypes.c_uint64(0))
    call("cuMemMap", address, size, c_size_t(0), handle, ctypes.c_uint64(0))
    call("cuMemSetAccess", address, size, None, c_size_t(1))
    call("cuGraphUpload", capture(work, "spin_node", 2, 1), work)
    call("cuMemPrefetchAsync", cuda.make("cuMemAllocManaged", size, 1), size, 0, work)
    sync(work)


def peer_copies():
    """Each is small, behind a kernel."""
    size, work = c_size_t(4096), cuda.stream()
    here, near = cuda.make("cuCtxGetCurrent"), cuda.device_memory(4096)
    there, far = cuda.use_gpu(1), cuda.device_memory(4096)
    call("cuCtxSetCurrent", here)
    for _ in range(40):
        launch("spin_before_async", 2, work)
        call("cuMemcpyPeerAsync", far, there, near, here, size, work)
        launch("spin_before_plain", 2)
        call("cuMemcpyPeer", far, there, near, here, size)
    cuda.sync_device()


def forked_capture():
    work, side, graph = cuda.stream(), cuda.stream(), ctypes.c_void_p()
    cuda.kernel("spin_main"), cuda.kernel("spin_side")
    call("cuStreamBeginCapture_v2", work, 0)
    launch("spin_main", 300, work)
    cuda.wait_for(cuda.record(work), side)
    launch("spin_side", 400, side)
    cuda.wait_for(cuda.record(side), work)
    call("cuStreamEndCapture", work, ctypes.byref(graph))
    sync(side)
    call("cuGraphLaunch", cuda.make("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0)), work)
    sync(work)


def green_contexts():
    """Each kernel runs in a green context, and is awaited in another way."""
    primary = cuda.make("cuCtxGetCurrent")
    green, other = (cuda.make("cuGreenCtxCreate", None, 0, 1) for _ in range(2))
    own, others = (cuda.make("cuGreenCtxStreamCreate", each, 1, 0) for each in (green, other))
    converted, done = cuda.make("cuCtxFromGreenCtx", green), cuda.event()
    call("cuCtxSetCurrent", converted)
    launch("spin_by_primary", 300, cuda.stream())
    call("cuCtxSetCurrent", primary)
    cuda.sync_device()

    launch("spin_by_itself", 300, own)
    launch("spin_of_other", 600, others)
    call("cuCtxSetCurrent", converted)
    cuda.sync_device()
    call("cuCtxSetCurrent", primary)
    sync(others)

    launch("spin_by_event", 300, own)
    call("cuGreenCtxRecordEvent", green, done)
    call("cuGreenCtxWaitEvent", other, done)
    launch("spin_after_event", 10, others)
    sync(others)


def prefetches():
    """Three parts to the GPU for each one back, until its standard input has a line."""
    part, work = 1 << 20, cuda.stream()
    managed = cuda.make("cuMemAllocManaged", c_size_t(3 * part), 1)
    told = threading.Thread(target=cuda.pause, daemon=True)
    told.start()
    while told.is_alive():
        call("cuMemPrefetchAsync", managed, c_size_t(3 * part), 0, work)
        launch("spin_managed", 5, work)
        call("cuMemPrefetchAsync", managed, c_size_t(part), -1, work)
        sync(work)


def loads_lazily(api):
    """As cuBLAS does, it makes that call before each launch, and only the first loads."""
    library = cuda.make("cuLibraryLoadData", b"image", None, None, 0, None, None, 0)
    kernel = cuda.make("cuLibraryGetKernel", library, b"spin_lazy")
    launch("spin_running", 150, cuda.stream())
    for _ in range(200):
        if api == "cuKernelGetFunction":
            cuda.make(api, kernel)
        else:
            call(api, 8, 1024, kernel, 0)
    launch("spin_running", 20)
    time.sleep(0.001)
    sync()


if __name__ == "__main__":
    cuda.main(globals())
