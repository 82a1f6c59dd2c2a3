# SPDX-License-Identifier: BSD-2-Clause
"""Just enough of CUDA's driver API, through ctypes, to write scenarios briefly.

Kernels are PTX that spins for a given time, so a scenario means the same on any device.
"""

import ctypes
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p

MS = 1_000_000
NOT_READY = 600
LEGACY = c_void_p(None)
PER_THREAD = c_void_p(2)

SPIN_PTX = """.version 7.0
.target sm_52
.address_size 64
.visible .entry %s(.param .u64 ns) {
  .reg .u64 %%end, %%now;
  .reg .pred %%early;
  ld.param.u64 %%end, [ns];
  mov.u64 %%now, %%globaltimer;
  add.u64 %%end, %%end, %%now;
again:
  mov.u64 %%now, %%globaltimer;
  setp.lt.u64 %%early, %%now, %%end;
  @%%early bra again;
  ret;
}
"""

driver = ctypes.CDLL("libcuda.so.1")
_kernels = {}


def call(name, *arguments):
    result = getattr(driver, name)(*arguments)
    if result not in (0, NOT_READY):
        raise RuntimeError(f"{name} failed with {result}")
    return result


def make(name, *arguments):
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def use_gpu(ordinal=0):
    call("cuInit", 0)
    context = make("cuDevicePrimaryCtxRetain", ordinal)
    call("cuCtxSetCurrent", context)
    return context


def kernel(name):
    name = name if isinstance(name, bytes) else name.encode()
    key = (make("cuCtxGetCurrent").value, name)
    if key not in _kernels:
        module = make("cuModuleLoadData", SPIN_PTX.encode() % name)
        _kernels[key] = make("cuModuleGetFunction", module, name)
    return _kernels[key]


def launch(name, ms, stream=LEGACY, api="cuLaunchKernel"):
    ns = c_uint64(int(ms * MS))
    parameters = (c_void_p * 1)(ctypes.addressof(ns))
    call(api, kernel(name), 1, 1, 1, 1, 1, 1, 0, stream, parameters, None)


def stream(blocking=False):
    return make("cuStreamCreate", 0 if blocking else 1)


def event():
    return make("cuEventCreate", 0)


def record(on=LEGACY, into=None):
    into = into or event()
    call("cuEventRecord", into, on)
    return into


def wait_for(an_event, on):
    call("cuStreamWaitEvent", on, an_event, 0)


def sync(on=LEGACY):
    call("cuStreamSynchronize", on)


def sync_event(an_event):
    call("cuEventSynchronize", an_event)


def sync_device():
    call("cuCtxSynchronize")


def device_memory(size):
    return make("cuMemAlloc_v2", c_size_t(size))


def pinned_memory(size):
    return make("cuMemAllocHost_v2", c_size_t(size))


def pageable_memory(size):
    return ctypes.create_string_buffer(size)


def copy(api, to, source, size, *on):
    call(api, to, source, c_size_t(size), *on)


def pause(word="ready"):
    """Tells the test that the program is here, and waits for its line."""
    print(word, flush=True)
    sys.stdin.readline()


def main(scenarios):
    use_gpu()
    scenarios[sys.argv[1]](*sys.argv[2:])
