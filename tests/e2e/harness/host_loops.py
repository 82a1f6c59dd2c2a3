# SPDX-License-Identifier: BSD-2-Clause
"""Made-up loops whose host has other things to do, as recordings. Times are microseconds."""

from .idle import START_US, WOKEN, Host
from .profiles import PID

TORCH = "/env/site-packages/torch/utils/data"
NEXT = f"{TORCH}/dataloader.py:700:__next__"
FETCH = f"{TORCH}/_utils/fetch.py:50:fetch data.py:31:decode"
WORKER = f"{TORCH}/_utils/worker.py:300:_worker_loop"
HOLDER_STARTING, HOLDER_AWAITED_US = 2, 4
NOT_READY = 600


def at(line):
    return f"job.py:{line}:main"


class Loop:
    """One thread and one stream. Each method is a statement."""

    def __init__(self, **process):
        self.host, self.now, self.tail = Host(**process), START_US, 0

    def launch(self, us, line=10):
        start = max(self.now + 9, self.tail + 1)
        self.tail = start + us
        self.host.launch(self.now, start, self.tail, at(line))
        self.now += 5

    def sync(self, line=20):
        end = max(self.now, self.tail) + 6
        self.host.call("cuStreamSynchronize", self.now, end, at(line))
        self.now = end

    def poll(self, line=21):
        """Returns whether the stream is done."""
        is_done = self.now >= self.tail
        self.host.call("cuStreamQuery", self.now, self.now + 2, at(line))
        self.host.events[-1]["result"] = 0 if is_done else NOT_READY
        self.now += 2
        return is_done

    def spend(self, status, us, stack=None, **fields):
        if us > 0:
            self.host.span(status, self.now, self.now + us, stack or at(30), **fields)
            self.now += us

    def wait_until(self, status, time, stack=None, **fields):
        self.spend(status, time - self.now, stack, **fields)

    def finish(self):
        """Returns how long it took."""
        self.sync(line=99)
        return self.now - START_US


class Loader:
    """As PyTorch's: workers take turns, each a few batches ahead, and start when it is entered."""

    def __init__(self, loop, workers, start_us=0, prefetch=2, persisted=False):
        if start_us or persisted:
            function = "_reset" if persisted else "_get_iterator"
            loop.spend("running", 100, f"{at(5)} {TORCH}/dataloader.py:480:{function}")
        self.loop, self.workers, self.ahead = loop, workers, workers * prefetch
        self.started = loop.now + start_us
        self.free = [self.started] * workers
        self.asked = [loop.now] * self.ahead
        self.taken = 0
        self.is_watched = False  # so that a worker which has run out of work leaves a record

    def take(self, us, unpacking_us=0):
        loop, stack = self.loop, f"{at(5)} {NEXT}"
        if not self.workers:
            loop.spend("running", us, f"{stack} {FETCH}")
            return
        stack += f" {TORCH}/dataloader.py:1200:_try_get_data"
        worker = self.taken % self.workers
        ready = self.free[worker] = max(self.free[worker], self.asked[self.taken]) + us
        starting = {"holder": f"{WORKER} data.py:9:set_up", "flags": HOLDER_STARTING}
        loop.wait_until("lock", self.started, stack, **starting)
        peers = {"holder_peers": self.workers, "waker_tid": PID + 7}
        loop.wait_until("lock", ready, stack, holder=f"{WORKER} {FETCH}", **peers)
        loop.spend("running", unpacking_us, stack)
        next_due = self.free[worker] + us * (self.ahead // self.workers - 1)
        if self.is_watched and next_due < loop.now:
            loop.host.supply(loop.now, PID + 10 + worker, us, f"{WORKER} {FETCH}", WOKEN)
        self.asked.append(loop.now)
        self.taken += 1
