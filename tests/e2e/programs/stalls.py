# SPDX-License-Identifier: BSD-2-Clause
"""Jobs that hang, and jobs that go on beside them. Each begins at a line of its input."""

import os
import secrets
import sys
import threading
import time

import cuda

HOUR_MS = 3_600_000


def step(name, ms):
    cuda.launch(name, ms)
    cuda.sync()  # the step's sync


def steps_until_told(name="spin_step", ms=20, rest_ms=0):
    """With no name, each kernel has one of its own, which does not compress."""
    os.set_blocking(0, False)
    while not sys.stdin.buffer.read(1):
        step(name or f"spin_{secrets.token_hex(400)}", float(ms))
        time.sleep(float(rest_ms) / 1000)
    os.set_blocking(0, True)


def all_reduce(ms):
    cuda.launch("spin_nccl_all_reduce", ms)  # the last launch
    os.write(1, b"hanging %d\n" % time.monotonic_ns())  # in one piece, for whoever reads the time
    cuda.sync_device()  # the hang


def steps(*arguments):
    cuda.pause()
    print("stepping", flush=True)
    steps_until_told(*map(os.fsencode, arguments))


def hang(ms=HOUR_MS, *arguments):
    """Steps until its input has a line, and then waits for one long kernel."""
    steps(*arguments)
    all_reduce(float(ms))
    cuda.pause("returned")


def hang_in(kind):
    """In a call that seldom waits."""
    memory = cuda.device_memory(8)
    steps()
    cuda.launch("spin_endless", HOUR_MS)
    os.write(1, b"hanging %d\n" % time.monotonic_ns())
    if kind == "free":
        cuda.call("cuMemFree_v2", memory)
    while True:
        cuda.launch("spin_queued", 1)


def serve():
    cuda.use_gpu(1)
    while True:
        step("spin_served", 10)


def serve_later(ms):
    """Its first call comes while another process hangs."""
    time.sleep(1)
    threading.Thread(target=serve, daemon=True).start()
    time.sleep(float(ms) / 1000)


def hang_beside_a_thread():
    threading.Thread(target=serve, daemon=True).start()
    hang()


def flood():
    """Launches ever new kernels until told, then the usual one until told, and then hangs."""
    steps("", "0.5")
    print("flooded", flush=True)
    for _ in range(8):
        step("spin_step", 0.001)
    steps_until_told()
    all_reduce(HOUR_MS)


cuda.main(globals())
