# SPDX-License-Identifier: BSD-2-Clause
"""Trains until standard input is readable, forking new DataLoader workers for every epoch."""

import select
import sys
import time

import torch
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)
model = torch.nn.Linear(16, 4).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
rows = torch.arange(64 * 16, dtype=torch.float32).reshape(64, 16)
loader = DataLoader(TensorDataset(rows), 4, num_workers=2, multiprocessing_context="fork")

epochs = 0
while not select.select([sys.stdin], [], [], 0)[0]:
    seen = []
    for (batch,) in loader:
        on_device = batch.cuda()
        optimizer.zero_grad()
        model(on_device).sum().backward()
        optimizer.step()
        seen.append(on_device.cpu())
        time.sleep(0.03)
    assert torch.equal(torch.cat(seen), rows)
    epochs += 1
    if epochs == 1:
        print("ready", flush=True)
print("finished")
