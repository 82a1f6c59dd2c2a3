# SPDX-License-Identifier: BSD-2-Clause
"""ranks_with_workers.py RANKS WORKERS: each rank trains two epochs, with new workers in each."""

import os
import sys

import torch
from torch.utils.data import DataLoader, TensorDataset

EPOCHS, BATCHES = 2, 16


def train(rank, workers):
    os.environ["RANK"] = str(rank)
    torch.set_num_threads(1)
    model = torch.nn.Linear(16, 4).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    rows = TensorDataset(torch.ones(4 * BATCHES, 16))
    loader = DataLoader(
        rows, 4, num_workers=workers, pin_memory=True, multiprocessing_context="fork"
    )
    for _ in range(EPOCHS):
        for (batch,) in loader:
            optimizer.zero_grad()
            loss = model(batch.cuda(non_blocking=True)).sum()
            loss.backward()
            optimizer.step()
            loss.item()


if __name__ == "__main__":
    torch.multiprocessing.spawn(train, [int(sys.argv[2])], nprocs=int(sys.argv[1]))
