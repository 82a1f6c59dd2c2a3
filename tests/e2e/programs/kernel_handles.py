# SPDX-License-Identifier: BSD-2-Clause
"""Gets kernels' handles in each way, and has the driver use a handle again."""

from ctypes import addressof, byref, c_uint64, c_void_p

import cuda

LONG_NAME = b"spin_" + b"long" * 500


def run(handle):
    ns = c_uint64(50 * cuda.MS)
    cuda.call(
        "cuLaunchKernel", handle, 1, 1, 1, 1, 1, 1, 0, None, (c_void_p * 1)(addressof(ns)), None
    )
    cuda.sync()


def from_module(name):
    module = cuda.make("cuModuleLoadData", cuda.SPIN_PTX.encode() % name)
    return module, cuda.make("cuModuleGetFunction", module, name)


cuda.use_gpu()
module, first = from_module(b"spin_first")
run(first)
cuda.call("cuModuleUnload", module)
module, second = from_module(LONG_NAME)
run(second)
cuda.call("cuModuleUnload", module)

image = cuda.SPIN_PTX.encode() % b"spin_library"
library = cuda.make("cuLibraryLoadData", image, None, None, 0, None, None, 0)
kernel = cuda.make("cuLibraryGetKernel", library, b"spin_library")
function = c_void_p()
cuda.call("cuKernelGetFunction", byref(function), kernel)
run(kernel)
run(function)
print("reused" if {first.value, second.value} & {kernel.value, function.value} else "fresh")
