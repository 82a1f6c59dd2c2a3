# SPDX-License-Identifier: BSD-2-Clause
"""Runs one kernel, and says what the driver tells of itself and its first GPU."""

import ctypes
import json
from pathlib import Path

import cuda

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


def number(function: str, *arguments: int) -> int:
    value = ctypes.c_int()
    cuda.call(function, ctypes.byref(value), *arguments)
    return value.value


cuda.use_gpu()
cuda.launch("spin_first", 1)
cuda.sync()
name = ctypes.create_string_buffer(256)
cuda.call("cuDeviceGetName", name, len(name), 0)
major, minor = (number("cuDeviceGetAttribute", a, 0) for a in (CAPABILITY_MAJOR, CAPABILITY_MINOR))
facts = {
    "name": name.value.decode(),
    "count": number("cuDeviceGetCount"),
    "architecture": f"sm_{major}{minor}",
    "driver_api": number("cuDriverGetVersion"),
    "threads": sorted(name.read_text().strip() for name in Path("/proc/self/task").glob("*/comm")),
}
print("result", json.dumps(facts))
