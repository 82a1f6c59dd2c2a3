# SPDX-License-Identifier: BSD-2-Clause
"""Training steps with every part inside an NVTX range. Each line's comment names its ranges."""

import contextlib
import sys

import torch
from torch import nn
from torch.cuda import nvtx

with nvtx.range("set-up"):
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)).cuda()  # set-up
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    inputs = torch.ones(32, 64, device="cuda")  # set-up
    labels = torch.zeros(32, dtype=torch.long, device="cuda")  # set-up

with torch.autograd.profiler.emit_nvtx() if sys.argv[1:] else contextlib.nullcontext():
    for _ in range(5):
        with nvtx.range("step"):
            with nvtx.range("forward"):
                loss = nn.functional.cross_entropy(model(inputs), labels)  # step, forward
            with nvtx.range("backward"):
                loss.backward()  # step, backward
            update = nvtx.range_start("update")
            optimizer.step()  # step, update
            nvtx.range_end(update)
            loss.item()  # step
