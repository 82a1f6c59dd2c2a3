# SPDX-License-Identifier: BSD-2-Clause
"""Jobs that are hard to leave. Each ends by saying whether CUPTI was finalized."""

import ctypes
import select
import sys
import threading
import time

import cuda

HOUR_MS = 3_600_000


def steps_until_told(stream):
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        cuda.launch("spin_step", 1, stream)
        cuda.sync(stream)
    sys.stdin.readline()


def tell_of_cupti():
    """A flush fails once there are no buffer callbacks."""
    is_on = ctypes.CDLL("libcupti.so.12").cuptiActivityFlushAll(0) == 0
    print("CUPTI is on" if is_on else "CUPTI is off", flush=True)


def long_kernel():
    """It holds back the buffer that the other stream's records go into."""
    cuda.use_gpu()
    main, side = cuda.stream(), cuda.stream()
    cuda.pause()
    cuda.launch("spin_step", 1, main)
    cuda.launch("spin_long", HOUR_MS, side)
    for _ in range(25):
        cuda.launch("spin_step", 1, main)
        cuda.sync(main)
        time.sleep(0.1)
    cuda.pause("held back")
    steps_until_told(main)
    tell_of_cupti()


def captures(when):
    """One thread captures until it is told, while the other goes on with real work."""
    context = cuda.use_gpu()
    main, captured = cuda.stream(), cuda.stream()
    begun, over = threading.Event(), threading.Event()

    def capture():
        cuda.call("cuCtxSetCurrent", context)
        cuda.call("cuStreamBeginCapture_v2", captured, 2)
        begun.set()
        while not over.wait(0.005):
            cuda.launch("spin_captured", 1, captured)
        cuda.call("cuStreamEndCapture", captured, ctypes.byref(ctypes.c_void_p()))

    if when == "during_the_trace":
        cuda.pause()
    thread = threading.Thread(target=capture)
    thread.start()
    begun.wait()
    print("ready, capturing", flush=True)
    steps_until_told(main)
    tell_of_cupti()
    over.set()
    thread.join()
    steps_until_told(main)
    tell_of_cupti()


globals()[sys.argv[1]](*sys.argv[2:])
