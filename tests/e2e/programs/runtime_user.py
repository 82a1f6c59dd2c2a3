# SPDX-License-Identifier: BSD-2-Clause
"""runtime_user.py LIBRARY: a few calls through the runtime API. Prints their results."""

import ctypes
import sys
from ctypes import byref, c_size_t, c_void_p

DEVICE_TO_HOST = 2

runtime = ctypes.CDLL(sys.argv[1])
device, stream, event = c_void_p(), c_void_p(), c_void_p()
host = ctypes.create_string_buffer(4096)
results = [
    runtime.cudaSetDevice(0),
    runtime.cudaMalloc(byref(device), c_size_t(4096)),
    runtime.cudaStreamCreate(byref(stream)),
    runtime.cudaEventCreate(byref(event)),
]
for _ in range(10):
    results += [
        runtime.cudaMemsetAsync(device, 0, c_size_t(4096), stream),
        runtime.cudaEventRecord(event, stream),
        runtime.cudaMemcpyAsync(host, device, c_size_t(4096), DEVICE_TO_HOST, stream),
        runtime.cudaStreamSynchronize(stream),
        runtime.cudaEventQuery(event),
        runtime.cudaDeviceSynchronize(),
    ]
results += [runtime.cudaFree(None), runtime.cudaFree(device)]
print(sorted(set(results)))
