# SPDX-License-Identifier: BSD-2-Clause
"""Trains a small MLP on random data. Usage: train.py [STEPS]"""

import sys

import torch
from torch import nn


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(256, 512)
        self.second = nn.Linear(512, 512)
        self.head = nn.Linear(512, 10)

    def forward(self, x):
        x = torch.relu(self.first(x))
        x = torch.relu(self.second(x))
        return self.head(x)


def train(steps):
    model = Mlp().cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    inputs = torch.randn(128, 256).cuda()
    labels = torch.randint(10, (128,)).cuda()

    total = 0.0
    for _ in range(steps):
        optimizer.zero_grad()
        outputs = model(inputs)
        loss = nn.functional.cross_entropy(outputs, labels)
        loss.backward()
        optimizer.step()
        total += loss.item()
    print(f"{steps} steps, mean loss {total / steps:.4f}")


if __name__ == "__main__":
    train(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
