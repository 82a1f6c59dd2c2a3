# SPDX-License-Identifier: BSD-2-Clause
"""launch_loop.py BURSTS: as launch_loop.c, from two alternating lines 40 Python frames deep."""

import ctypes
import statistics
import sys
import time

BURST = 500
DEPTH = 40

driver = ctypes.CDLL("libcuda.so.1")
driver.cuInit(0)
zeros = ctypes.create_string_buffer(1 << 16)


def burst(depth):
    if depth > 2:
        return burst(depth - 1)
    launch, start = driver.cuLaunchKernel, time.perf_counter_ns()
    for _ in range(BURST // 2):
        launch(zeros, 1, 1, 1, 1, 1, 1, 0, None, None, None)
        launch(zeros, 2, 1, 1, 1, 1, 1, 0, None, None, None)
    return time.perf_counter_ns() - start


times = []
for _ in range(int(sys.argv[1])):
    times.append(burst(DEPTH))
    time.sleep(0.005)
print(statistics.median(times) / BURST, len(times) * BURST)
