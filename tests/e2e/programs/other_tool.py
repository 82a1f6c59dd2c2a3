# SPDX-License-Identifier: BSD-2-Clause
"""Programs that use CUPTI themselves. Each goes on to its next stage at a line of input."""

import ctypes
import os
import select
import struct
import sys
import time

import cuda


def repeat(step):
    """Returns how often it ran."""
    count = 0
    while not count or not select.select([sys.stdin], [], [], 0)[0]:
        step()
        count += 1
    os.read(0, 1)
    return count


def torch_profiler(rounds="1"):
    """Prints how many kernels it launched under the profiler, and how many that saw."""
    import torch

    values = torch.ones(64, device="cuda")

    def step():
        values.add_(1)
        torch.cuda.synchronize()
        time.sleep(0.01)

    on_device = torch.autograd.DeviceType.CUDA
    print("ready", flush=True)
    for number in range(int(rounds)):
        repeat(step)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            print(f"profiling {number}", flush=True)
            launched = repeat(step)
        seen = sum(event.device_type == on_device for event in profile.events())
        # The teardown waits for a CUDA call. After it there is nothing to flush.
        while os.environ.get("TEARDOWN_CUPTI") and not ctypes.CDLL(None).cuptiActivityFlushAll(0):
            step()
        print(f"round {number}:", launched, seen, flush=True)


class Profiler:
    """A client of CUPTI's records. It prints how many of its kernels it got, on its own clock."""

    KERNEL_KIND, KERNEL_MS = 10, 2

    def __init__(self):
        self.cupti, self.buffers, self.spans = ctypes.CDLL("libcupti.so.12"), [], []
        word, handle = ctypes.POINTER(ctypes.c_size_t), ctypes.c_void_p
        self.lend = ctypes.CFUNCTYPE(None, word, word, word)(self.lend_buffer)
        self.take = ctypes.CFUNCTYPE(None, *[ctypes.c_size_t] * 5)(self.take_buffer)
        self.subscriber, self.read_clock = handle(), time.time_ns

    def lend_buffer(self, address, size, most_records):
        self.buffers.append((ctypes.c_uint64 * 8192)())
        address[0], size[0] = ctypes.addressof(self.buffers[-1]), ctypes.sizeof(self.buffers[-1])
        most_records[0] = 0

    def take_buffer(self, context, stream, address, size, used):
        record, buffer = ctypes.c_void_p(), (ctypes.c_void_p(address), ctypes.c_size_t(used))
        while not self.cupti.cuptiActivityGetNextRecord(*buffer, ctypes.byref(record)):
            kind, start, end = struct.unpack("I12xQQ", ctypes.string_at(record, 32))
            if kind == self.KERNEL_KIND:
                self.spans.append((start, end))

    def begin(self, first_call):
        if first_call.startswith("cuptiSubscribe"):
            assert self.cupti[first_call](ctypes.byref(self.subscriber), None, None, None) == 0
        if first_call == "cuptiActivityRegisterTimestampCallback":
            self.read_clock = lambda: time.monotonic_ns() + 10**15
            self.clock = ctypes.CFUNCTYPE(ctypes.c_uint64)(self.read_clock)
            assert self.cupti[first_call](self.clock) == 0
        assert self.cupti.cuptiActivityRegisterCallbacks(self.lend, self.take) == 0
        assert self.cupti.cuptiActivityEnable(self.KERNEL_KIND) == 0

    def measure(self, count=5):
        self.cupti.cuptiActivityFlushAll(1)
        self.spans.clear()
        began = self.read_clock()
        for _ in range(count):
            cuda.launch("spin_profiled", self.KERNEL_MS)
            cuda.sync()
        self.cupti.cuptiActivityFlushAll(1)
        slack = 50 * cuda.MS
        inside = [began - slack < a < b < self.read_clock() + slack for a, b in self.spans]
        print(f"profiled {sum(inside)} of {count}", flush=True)


def step():
    cuda.launch("spin_step", 2)
    cuda.sync()


def starts_at_once(first_call, capture=""):
    cuda.use_gpu()
    for _ in range(3):
        step()
    stream, profiler = cuda.stream(), Profiler()
    if capture:
        cuda.call("cuStreamBeginCapture_v2", stream, 0)
    profiler.begin(first_call)
    if capture:
        cuda.call("cuStreamEndCapture", stream, ctypes.byref(ctypes.c_void_p()))
    profiler.measure()


def starts_when_told(first_call, teardown=""):
    cuda.use_gpu()
    print("ready", flush=True)
    repeat(step)
    profiler = Profiler()
    profiler.begin(first_call)
    print("profiling", flush=True)
    repeat(step)
    profiler.measure()
    if teardown:
        assert profiler.cupti.cuptiUnsubscribe(profiler.subscriber) == 0
        assert profiler.cupti.cuptiFinalize() == 0
        print("torn down", flush=True)
        repeat(step)


def takes_the_records():
    """Through a pointer from before the agent came, so that the call is not intercepted."""
    profiler = Profiler()
    register = profiler.cupti.cuptiActivityRegisterCallbacks
    profiler.read_clock = time.monotonic_ns
    cuda.use_gpu()
    print("ready", flush=True)
    repeat(step)
    assert register(profiler.lend, profiler.take) == 0
    repeat(step)
    profiler.measure()


def brings_its_own_cupti(*paths):
    cuda.use_gpu()
    step()
    for path in paths:
        ctypes.CDLL(path)
    repeat(step)


globals()[sys.argv[1]](*sys.argv[2:])
