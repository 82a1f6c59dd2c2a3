# SPDX-License-Identifier: BSD-2-Clause
"""Training loops that the host holds up: torch_faults.py NAME [fixed], as host_faults.py."""

import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader

FIXED = "fixed" in sys.argv
BATCH = 4

model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
labels = torch.zeros(BATCH, dtype=torch.long).cuda()


def train(inputs, reads_loss=True):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs.cuda(non_blocking=True)), labels)
    loss.backward()
    optimizer.step()
    return reads_loss and loss.item()


class Samples(torch.utils.data.Dataset):
    def __init__(self, batches, seconds):
        self.count, self.seconds = batches * BATCH, seconds

    def __len__(self):
        return self.count

    def __getitem__(self, _):
        time.sleep(self.seconds)
        return torch.zeros(64)


def no_workers():
    for inputs in DataLoader(Samples(80, 0.005), BATCH, num_workers=2 * FIXED):  # no_workers
        yield train(inputs)


def few_workers():
    workers = 6 if FIXED else 2
    for inputs in DataLoader(Samples(80, 0.025), BATCH, num_workers=workers):  # few_workers
        yield train(inputs)


def just_enough_workers():
    """The host's 20 ms overlap the GPU's work only without item(). Then the workers fall behind."""
    for inputs in DataLoader(Samples(100, 0.015), BATCH, num_workers=2):
        time.sleep(0.02)
        yield train(inputs, reads_loss=not FIXED)


def respawn():
    options = {"worker_init_fn": lambda _: time.sleep(0.3), "persistent_workers": FIXED}
    loader = DataLoader(Samples(15, 0), BATCH, num_workers=1, **options)
    for _ in range(6):
        for inputs in loader:  # respawn
            yield train(inputs)


def slow_hook():
    """It runs on autograd's thread after that one's last launch."""
    model[0].weight.register_post_accumulate_grad_hook(lambda _: time.sleep(0.02))
    for _ in range(50):
        yield train(torch.zeros(BATCH, 64))


def recompile():
    torch._dynamo.config.cache_size_limit = 100
    scale = torch.compile(lambda inputs, factors: inputs * len(factors), backend="aot_eager")
    inputs = torch.zeros(BATCH, 64).cuda()
    for step in range(100):
        yield train(scale(inputs, "x" * (1 if FIXED else 1 + step // 5)))  # recompile


steps = globals()[sys.argv[1]]()
next(steps)
started = time.monotonic_ns()
for _ in steps:
    ended = time.monotonic_ns()
print("took", ended - started)
