# SPDX-License-Identifier: BSD-2-Clause
"""Small CUDA programs: scenarios.py NAME [ARGUMENT...]. Kernels are long against a busy host."""

import ctypes
import os
import random
import select
import signal
import struct
import sys
import threading
import time

import cuda
from cuda import call, launch, sync


def one_stream():
    for _ in range(5):
        launch("spin_first", 20)
        launch("spin_second", 10)
        sync()
        time.sleep(0.01)
    sync()


def busy_stream_not_awaited():
    awaited, other = cuda.stream(), cuda.stream()
    launch("spin_other", 300, other)
    launch("spin_awaited_1", 40, awaited)
    launch("spin_awaited_2", 20, awaited)
    sync(awaited)
    sync(other)


def event_then_more_work():
    work = cuda.stream()
    launch("spin_before", 60, work)
    done = cuda.record(work)
    launch("spin_after", 100, work)
    cuda.sync_event(done)
    sync(work)


def chain_of_events():
    first, second, third, bystander = (cuda.stream() for _ in range(4))
    launch("spin_bystander", 250, bystander)
    launch("spin_a", 50, first)
    cuda.wait_for(cuda.record(first), second)
    launch("spin_too_late", 150, first)
    launch("spin_b", 30, second)
    cuda.wait_for(cuda.record(second), third)
    launch("spin_c", 20, third)
    sync(third)
    cuda.sync_device()


def critical_path():
    long_chain, short = cuda.stream(), cuda.stream()
    launch("spin_chain_1", 60, long_chain)
    launch("spin_shadowed", 80, short)
    launch("spin_chain_2", 60, long_chain)
    cuda.sync_device()


def blocking_copies():
    size = 1 << 20
    device, other = cuda.device_memory(size), cuda.device_memory(size)
    pinned, pageable = cuda.pinned_memory(size), cuda.pageable_memory(size)
    work = cuda.stream()
    launch("spin_before_download", 40)
    cuda.copy("cuMemcpyDtoH_v2", pinned, device, size)
    launch("spin_before_upload", 40)
    cuda.copy("cuMemcpyHtoD_v2", device, pinned, size)
    launch("spin_before_pageable_download", 40, work)
    cuda.copy("cuMemcpyDtoHAsync_v2", pageable, device, size, work)
    launch("spin_before_pageable_upload", 40, work)
    cuda.copy("cuMemcpyHtoDAsync_v2", device, pageable, size, work)
    launch("spin_not_held_for", 40)
    cuda.copy("cuMemcpyDtoD_v2", other, device, size)
    cuda.copy("cuMemcpyDtoHAsync_v2", pinned, device, size, cuda.LEGACY)
    call("cuMemsetD8Async", device, 0, ctypes.c_size_t(size), cuda.LEGACY)
    cuda.sync_device()


def in_threads(*bodies):
    threads = [threading.Thread(target=body) for body in bodies]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def several_threads():
    def worker(number):
        cuda.use_gpu()
        own = cuda.stream()
        for _ in range(4):
            launch(f"spin_thread_{number}", 10 + 5 * number, own)
            sync(own)

    in_threads(*(lambda number=number: worker(number) for number in range(4)))


def two_gpus():
    launch("spin_gpu_0", 120)
    done = cuda.record()
    cuda.use_gpu(1)
    launch("spin_gpu_1", 40)
    cuda.sync_device()
    cuda.wait_for(done, cuda.LEGACY)
    launch("spin_gpu_1_after_0", 20)
    sync()


def legacy_stream():
    blocking, independent = cuda.stream(blocking=True), cuda.stream()
    launch("spin_independent", 400, independent)
    launch("spin_blocking_1", 50, blocking)
    launch("spin_legacy", 30)
    launch("spin_blocking_2", 20, blocking)
    sync(blocking)
    launch("spin_blocking_3", 50, blocking)
    sync()
    cuda.sync_device()


def per_thread_streams():
    def worker(name, ms):
        cuda.use_gpu()
        launch(name, ms, api="cuLaunchKernel_ptsz")
        launch(name, 10, cuda.PER_THREAD)
        call("cuStreamSynchronize_ptsz", cuda.LEGACY)

    in_threads(lambda: worker("spin_slow", 150), lambda: worker("spin_quick", 40))


def reused_handles():
    first, second = cuda.stream(), cuda.stream()
    launch("spin_stale", 200, first)
    mark = cuda.record(first)
    launch("spin_fresh", 40, second)
    cuda.record(second, into=mark)
    cuda.sync_event(mark)
    call("cuStreamDestroy_v2", first)
    reborn = cuda.stream()
    assert reborn.value == first.value or "GPUSIM_TRUTH" not in os.environ
    launch("spin_reborn", 30, reborn)
    sync(reborn)
    cuda.sync_device()


def capture_graph(origin, width):
    side = cuda.stream()
    for name in ("spin_root", "spin_branch", "spin_leaf"):
        cuda.kernel(name)
    call("cuStreamBeginCapture_v2", origin, 0)
    launch("spin_root", 20, origin)
    cuda.wait_for(cuda.record(origin), side)
    launch("spin_branch", 5, side)
    for _ in range(width):
        launch("spin_leaf", 0.2, origin)
    cuda.wait_for(cuda.record(side), origin)
    graph = ctypes.c_void_p()
    call("cuStreamEndCapture", origin, ctypes.byref(graph))
    return cuda.make("cuGraphInstantiateWithFlags", graph, ctypes.c_ulonglong(0)), side


def graph():
    origin = cuda.stream()
    executable, side = capture_graph(origin, 200)
    sync(origin)
    launch("spin_after_capture", 20, side)
    sync(side)
    for _ in range(3):
        call("cuGraphLaunch", executable, origin)
        sync(origin)


def context_events():
    context = cuda.use_gpu()
    launch("spin_in_context", 60, cuda.stream())
    done = cuda.event()
    call("cuCtxRecordEvent", context, done)
    other = cuda.use_gpu(1)
    call("cuCtxWaitEvent", other, done)
    later = cuda.stream()
    launch("spin_held_back", 20, later)
    sync(later)


def held_free():
    memory, idle_memory = cuda.device_memory(1024), cuda.device_memory(1024)
    launch("spin_running", 80, cuda.stream())
    cuda.device_memory(1024)
    call("cuMemFree_v2", memory)
    call("cuMemFree_v2", idle_memory)


def full_queue():
    for _ in range(1024 + 300):
        launch("spin_queued", 2)
    sync()


def lazy_load():
    cuda.kernel("spin_first_use")
    launch("spin_running", 80, cuda.stream())
    launch("spin_first_use", 20, cuda.stream())
    cuda.sync_device()


def launches(count="20", ms="5"):
    for _ in range(int(count)):
        launch("spin_step", float(ms))
    sync()


def polling_loop():
    work = cuda.stream()
    launch("spin_polled_stream", 80, work)
    while call("cuStreamQuery", work):
        pass
    launch("spin_polled_event", 80, work)
    done = cuda.record(work)
    while call("cuEventQuery", done):
        pass


def polls_of_nothing():
    """All are ready but for one loop, and each thread ends amid them."""
    context, work, done = cuda.make("cuCtxGetCurrent"), cuda.stream(), cuda.record(None)

    def poll():
        call("cuCtxSetCurrent", context)
        for _ in range(5000):
            call("cuStreamQuery", work)
            call("cuEventQuery", done)

    def launch_late():
        call("cuCtxSetCurrent", context)
        launch("spin_late", 500, work)

    thread = threading.Thread(target=poll)
    thread.start()
    thread.join()
    poll()
    launcher = threading.Timer(0.05, launch_late)
    launcher.start()
    while launcher.is_alive():
        call("cuStreamQuery", work)
    time.sleep(0.02)
    while call("cuStreamQuery", work):
        pass
    poll()


def mixed_polling(aside):
    context, work, done = cuda.use_gpu(), cuda.stream(), cuda.stream()
    event = cuda.record(done)
    asides = {
        "another stream": lambda: call("cuStreamQuery", done),
        "an event": lambda: call("cuEventQuery", event),
        "a context switch": lambda: call("cuCtxSetCurrent", context),
    }
    launch("spin_polled", 200, work)
    while call("cuStreamQuery", work):
        asides[aside]()


def teardown():
    context = cuda.make("cuCtxCreate_v2", 0, 0)
    launch("spin_running", 80)
    call("cuCtxDestroy_v2", context)


def watchdog():
    work = cuda.stream()
    launch("spin_collective", 450, work)
    events = [cuda.record(work) for _ in range(6)]
    while sum(call("cuEventQuery", each) for each in events):
        time.sleep(0.1)


def host_function():
    body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: time.sleep(0.08))
    work = cuda.stream()
    launch("spin_before_host", 40, work)
    call("cuLaunchHostFunc", work, body, None)
    launch("spin_after_host", 20, work)
    sync(work)


def thread_that_only_waits():
    work = cuda.stream()
    launch("spin_watched", 200, work)
    done = cuda.record(work)
    watcher = threading.Thread(target=lambda: (cuda.use_gpu(), cuda.sync_event(done)))
    watcher.start()
    launch("spin_own", 40)
    sync()
    watcher.join()


def idle_after_sync():
    source, target = cuda.device_memory(4), cuda.pageable_memory(4)
    for _ in range(5):
        launch("spin_step", 20)
        cuda.copy("cuMemcpyDtoHAsync_v2", target, source, 4, cuda.LEGACY)
        sync()
        time.sleep(0.03)


def named(*names):
    for name in names:
        launch(os.fsencode(name), 20)
    sync()


def steps_until_told(ms="10"):
    """Runs until its standard input has a line or is closed."""
    told = threading.Thread(target=cuda.pause, daemon=True)
    work = cuda.stream()
    launch("spin_step", float(ms), work)
    told.start()
    while told.is_alive():
        launch("spin_step", float(ms), work)
        sync(work)
    print("finished", flush=True)


def queued_before_attach():
    early, blocking = cuda.stream(), cuda.stream(blocking=True)
    cuda.pause()
    launch("spin_unseen", 4000, early)
    cuda.pause("launched")
    launch("spin_seen", 50, early)
    sync(early)
    launch("spin_seen", 50, early)
    sync(early)
    launch("spin_blocking", 50, blocking)
    launch("spin_legacy", 10)
    sync()


def phases():
    time.sleep(0.5)
    for name in ("spin_warm_up", "spin_steady", "spin_late"):
        launch(name, 1000)
        sync()
    print("finished", flush=True)


def stuck():
    launch("spin_done", 20)
    sync()
    cuda.pause()
    launch("spin_forever", 60_000)
    print("waiting", flush=True)
    sync()


def counts_signals(*more):
    """Prints how many signals came, once its standard input says to."""
    read_end, write_end = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(write_end)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, *map(int, more)):
        signal.signal(number, lambda *_: None)
    print("ready", flush=True)
    select.select([read_end], [], [])
    launch("spin_after_signal", 300)
    cuda.pause("signalled")
    launch("spin_after_signal", 300)
    sync()
    os.write(write_end, b"\0")
    print(f"signals={len(os.read(read_end, 100)) - 1}", flush=True)


def steps_for(seconds):
    end = time.monotonic() + float(seconds)
    while time.monotonic() < end:
        launch("spin_step", 10)
        sync()


def waiting_at_attach():
    launch("spin_unseen", 4000)
    print("ready", flush=True)
    sync()
    launches()


def closes_everything():
    launches()
    os.closerange(3, 1024)
    steps_for(1)


def never_idle():
    """Keeps a kernel queued behind the one that it waits for, so no flush finds all finished."""
    told = threading.Thread(target=cuda.pause, daemon=True)
    told.start()
    launch("spin_step", 20)
    while told.is_alive():
        done = cuda.record()
        launch("spin_step", 20)
        cuda.sync_event(done)


def one_long_wait():
    for name, ms in (("spin_short", 20), ("spin_long", 400), ("spin_short", 20)):
        time.sleep(0.45)
        launch(name, ms)
        sync()


def launch_then_sync_later():
    launch("spin_early", 1500)
    time.sleep(0.3)
    sync()


def burst_when_told(count):
    cuda.kernel("spin_burst")
    cuda.pause()
    for _ in range(int(count)):
        launch("spin_burst", 0.001)
    cuda.pause("launched")
    sync()


def slow_then_burst(count):
    steps_for(3)
    launches(count, 0.001)
    sync()
    print("finished", flush=True)


def scribble_when_told():
    """Overwrites the agent's rings with records that look committed, and hold anything."""
    cuda.pause()
    launches(5, 1)
    with open("/proc/self/maps") as maps:
        span = next(line for line in maps if "memfd:gputrace-agent" in line).split()[0]
    first, after = (int(address, 16) for address in span.split("-"))
    memory = (ctypes.c_char * (after - first)).from_address(first)
    # The first ring's head lies two cache lines before its records, which count from 1.
    counters = {at: struct.unpack_from("<I", memory, at)[0] for at in range(512, 4096, 64)}
    head = next(at for at in counters if [counters[at + 64 * n] for n in (2, 3, 4)] == [1, 2, 3])
    chance = random.Random(1)
    for position in range(counters[head], 5000):
        fields = [chance.choice([0, 1, 50, chance.getrandbits(32)]) for _ in range(14)]
        at = head + 128 + 64 * position
        struct.pack_into("<16I", memory, at, position + 1, chance.randrange(16), *fields)
    struct.pack_into("<Q", memory, head, 5000)
    time.sleep(0.2)
    struct.pack_into("<Q", memory, head, 2**63)
    time.sleep(0.2)
    os._exit(0)


def ignores_arguments(*_):
    launches()


def execs():
    named("spin_before_exec")
    time.sleep(0.4)
    os.execv(sys.executable, [sys.executable, __file__, "named", "spin_after_exec"])


def under_seccomp():
    """Installs a filter that kills for the system call that return probes make on Linux 6.11."""
    kill_process, allow, uretprobe = 0x80000000, 0x7FFF0000, 335
    rules = [(0x20, 0, 0, 0), (0x15, 0, 1, uretprobe), (6, 0, 0, kill_process), (6, 0, 0, allow)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    header = struct.pack("HP", len(rules), ctypes.addressof(program))
    set_no_new_privs, set_seccomp, mode_filter = 38, 22, 2
    libc = ctypes.CDLL(None)
    assert libc.prctl(set_no_new_privs, 1, 0, 0, 0) == 0
    assert libc.prctl(set_seccomp, mode_filter, header, 0, 0) == 0
    os.execv(sys.executable, [sys.executable, __file__, "named", "spin_filtered"])


def forks():
    launch("spin_parent", 20)
    child = os.fork()
    if not child:
        ctypes.CDLL(None).exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    sync()


if __name__ == "__main__":
    cuda.main(globals())
