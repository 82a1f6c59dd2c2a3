# SPDX-License-Identifier: BSD-2-Clause
"""A model call over three lines, and .cpu() further down. Usage: infer.py STEPS"""

import sys

import torch
from torch import nn


def infer(model, batch, steps):
    results = []
    for _ in range(steps):
        logits = model(
            batch,
        )
        scores = logits.softmax(dim=1)
        best = scores.amax(dim=1)
        scaled = best * 100
        results.append(scaled.cpu())
    return results


def main(steps):
    layers = [layer for _ in range(4) for layer in (nn.Linear(256, 256), nn.ReLU())]
    model = nn.Sequential(*layers).cuda().requires_grad_(False)
    infer(model, torch.randn(64, 256).cuda(), steps)


if __name__ == "__main__":
    main(int(sys.argv[1]))
