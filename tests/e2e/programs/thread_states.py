# SPDX-License-Identifier: BSD-2-Clause
"""Loops that leave the GPU idle, each for one reason, and print how long that took them.

Each step launches, waits for the GPU, and then calls a function that is named `stall...`. What
another thread or process does meanwhile is in a function that is named `work...`.
"""

import asyncio
import contextlib
import ctypes
import gc
import json
import mmap
import multiprocessing
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
import types

from cuda import call, launch, main, make, pause, sync

STEPS = int(os.environ.get("STEPS", "15"))
PAUSE_S = 0.03
LIBC = ctypes.PyDLL(None)
FORKS = multiprocessing.get_context("fork")


def clocks(schedstat):
    """The time, and how long the thread has run and has waited for a CPU. It keeps the GIL."""
    text = ctypes.create_string_buffer(99)
    LIBC.pread(schedstat, text, ctypes.c_size_t(98), ctypes.c_long(0))
    return time.monotonic_ns(), time.thread_time_ns(), int(text.value.split()[1])


def loop(stall, steps=STEPS):
    schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    if "PAUSE" in os.environ:
        pause()
    stalls = []
    for _ in range(steps):
        launch("spin_step", 0.05)
        sync()
        before = clocks(schedstat)
        stall()
        stalls.append((before, clocks(schedstat)))
    print(json.dumps({"stalls": stalls}), flush=True)
    launch("spin_step", 0.05)
    sync()


def go_first():
    """For a job that mostly sleeps. A holder that waits for a CPU would be a cause of its own."""
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))


def beside(work, *arguments):
    """The threads of a process are watched from its first call."""
    launch("spin_step", 0.05)
    threading.Thread(target=work, args=arguments, daemon=True).start()


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def sleeping():
    def stall():
        time.sleep(PAUSE_S)

    loop(stall)


def polling_the_gpu():
    stream = types.SimpleNamespace(query=lambda: not call("cuStreamQuery", None))
    for _ in range(40):
        launch("spin_step", 10)
        while not stream.query():
            pass
        compute(0.01)


def after_a_pool():
    """More threads than are sampled have made a call before the loop's, and stay."""
    context, called = make("cuCtxGetCurrent"), threading.Semaphore(0)

    def in_context(work):
        call("cuCtxSetCurrent", context)
        work()

    def call_once():
        launch("spin_step", 0.05)
        called.release()
        threading.Event().wait()

    for _ in range(20):
        threading.Thread(target=in_context, args=[call_once], daemon=True).start()
        called.acquire()
    threading.Thread(target=in_context, args=[sleeping]).start()


def timing_out():
    def stall():
        threading.Event().wait(PAUSE_S)

    loop(stall)


def two_lines():
    """The GPU idles under the short one, which a sample seldom hits."""

    def stall_briefly():
        compute(0.001)

    def overlap():
        compute(0.009)

    def stall():
        stall_briefly()
        launch("spin_long", 12)
        overlap()

    loop(stall, 100)


def collecting():
    junk = [[number] for number in range(400_000)]

    def stall():
        gc.collect()

    loop(stall, 10)
    return junk


def collecting_beside():
    junk = [[number] for number in range(400_000)]
    collections = 0

    def work():
        nonlocal collections
        while True:
            gc.collect()
            collections += 1

    def stall():
        before = collections
        while collections == before:
            time.sleep(0.001)

    beside(work)
    loop(stall, 5)
    return junk


def gil():
    """A worker without a CPU leaves the GIL lying, so each stall lasts until it has taken it."""
    turns = 0

    def work():
        nonlocal turns
        while True:
            turns += 1
            compute(0.001)

    def stall():
        before = turns
        while turns == before:
            time.sleep(0.0002)

    beside(work)
    loop(stall, 50)


def work_slowly(put, seconds=PAUSE_S):
    while True:
        time.sleep(seconds)
        put(b"x")


def from_thread(seconds=PAUSE_S, steps=STEPS):
    go_first()
    items = queue.Queue(1)

    def stall():
        items.get(timeout=5)

    beside(work_slowly, items.put, float(seconds))
    loop(stall, int(steps))


def after_timeouts():
    """The item comes only in the last try. One that came between two would wake nobody."""
    go_first()
    items, timeout = queue.Queue(1), 0

    def stall():
        nonlocal timeout
        for timeout in (0.007, 0.007, 0.007, 5):
            with contextlib.suppress(queue.Empty):
                items.get(timeout=timeout)

    beside(work_slowly, lambda item: timeout == 5 and items.put(item))
    loop(stall)


def from_worker():
    """As a DataLoader with pinned memory: workers, their queues' threads, and a thread of ours."""
    go_first()
    batches, pinned = FORKS.Queue(1), queue.Queue(1)

    def pin():
        while True:
            pinned.put(batches.get(timeout=5))

    def stall():
        pinned.get(timeout=5)

    beside(pin)
    for _ in range(2):
        FORKS.Process(target=work_slowly, args=(batches.put, 2 * PAUSE_S), daemon=True).start()
    loop(stall)


def through_a_gil():
    """As when a DataLoader fetches a descriptor from a thread of a worker that is computing."""
    ours, theirs = FORKS.Pipe()

    def answer():
        while True:
            question = theirs.recv_bytes()
            time.sleep(0.001)
            theirs.send_bytes(question)

    def work():
        sys.setswitchinterval(0.01)
        threading.Thread(target=answer, daemon=True).start()
        while True:
            compute(1)

    def stall():
        ours.send_bytes(b"x")
        ours.recv_bytes()

    launch("spin_step", 0.05)
    FORKS.Process(target=work, daemon=True).start()
    loop(stall)


def from_new_workers():
    def work_at_start(results):
        time.sleep(0.3)
        results.put(1)

    def stall():
        results = FORKS.Queue()
        FORKS.Process(target=work_at_start, args=(results,)).start()
        results.get(timeout=5)

    loop(stall, 3)


def from_program():
    go_first()
    code = f"import os, time\ndef work():\n while True: time.sleep({PAUSE_S}); os.write(1, b'x')\n"
    launch("spin_step", 0.05)
    child = subprocess.Popen([sys.executable, "-c", code + "work()"], stdout=subprocess.PIPE)

    def stall():
        os.read(child.stdout.fileno(), 1)

    for _ in range(8):
        stall()
    loop(stall)
    child.kill()


def connection(remote):
    """A listening socket, whose other end is in a process that `remote` runs in."""
    go_first()
    listener = socket.create_server(("127.0.0.1", 0))
    FORKS.Process(target=remote, args=(listener,), daemon=True).start()
    return listener


def send_requests(listener, seconds=PAUSE_S):
    work_slowly(socket.create_connection(listener.getsockname()).send, seconds)


def database_client():
    listener = connection(lambda listener: work_slowly(listener.accept()[0].send))
    database = socket.create_connection(listener.getsockname())

    def stall():
        database.recv(1)

    loop(stall)


def server():
    client = connection(send_requests).accept()[0]

    def stall():
        client.recv(1)

    loop(stall)


def server_with_queue():
    listener, requests = connection(send_requests), queue.Queue()

    async def receive(reader, _):
        while await reader.read(1):
            requests.put(1)

    async def serve():
        await (await asyncio.start_server(receive, sock=listener)).serve_forever()

    def stall():
        requests.get()

    beside(asyncio.run, serve())
    loop(stall)


def server_with_threads(seconds):
    """Each request has a connection and a thread of its own."""
    requests = queue.Queue()

    def connect(listener):
        while True:
            time.sleep(float(seconds))
            with socket.create_connection(listener.getsockname()) as client:
                time.sleep(0.01)
                client.send(b"x")

    def receive(client):
        requests.put(client.recv(1))

    def accept(listener):
        while True:
            threading.Thread(target=receive, args=listener.accept()[:1]).start()

    def stall():
        requests.get()

    beside(accept, connection(connect))
    loop(stall)


def database_client_in_server():
    listener = connection(lambda listener: work_slowly(listener.accept()[0].send))
    events = asyncio.new_event_loop()
    events.run_until_complete(asyncio.start_server(print, "127.0.0.1", 0))
    ends = events.run_until_complete(asyncio.open_connection(*listener.getsockname()))

    def stall():
        events.run_until_complete(ends[0].read(1))

    loop(stall)


def page_faults(directory):
    size = 16 << 20
    with open(f"{directory}/pages", "w+b") as file:
        file.write(b"x" * size)
        file.flush()
        os.fsync(file.fileno())

        def stall():
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            with mmap.mmap(file.fileno(), size) as pages:
                pages.madvise(mmap.MADV_RANDOM)
                return pages[:: 16 * mmap.PAGESIZE]

        loop(stall)


def stall_computing():
    compute(0.01)


def starved():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    FORKS.Process(target=compute, args=(60,), daemon=True).start()
    loop(stall_computing, 40)


def throttled(cgroup_procs):
    with open(cgroup_procs, "w") as procs:
        procs.write("0")
    loop(stall_computing)


def stopping_itself():
    def work(pid):
        while True:
            time.sleep(0.2)
            os.kill(pid, signal.SIGCONT)

    def stall():
        os.kill(os.getpid(), signal.SIGSTOP)

    FORKS.Process(target=work, args=(os.getpid(),), daemon=True).start()
    loop(stall, 3)


def ping_pong():
    ours, theirs = queue.SimpleQueue(), queue.SimpleQueue()

    def work():
        while True:
            ours.put(theirs.get())

    def stall():
        end = time.monotonic() + 0.2
        while time.monotonic() < end:
            theirs.put(1)
            ours.get()

    beside(work)
    loop(stall, 5)


if __name__ == "__main__":
    main(globals())
