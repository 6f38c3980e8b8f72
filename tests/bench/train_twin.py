"""`examples/train --bench` in eager PyTorch: train_twin.py mlp|conv

The data, layers, batch and optimizer are the same, and both use every core.
"""

import gzip
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

DATA = Path("/usr/share/datasets/fashion-mnist")


def read_idx(name: str, header_bytes: int) -> torch.Tensor:
    content = bytearray(gzip.decompress((DATA / name).read_bytes()))
    return torch.frombuffer(content, dtype=torch.uint8, offset=header_bytes)


def batches(size: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    images = read_idx("train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28)
    labels = read_idx("train-labels-idx1-ubyte.gz", 8).long()
    while True:
        for chosen in torch.randperm(len(labels)).split(size)[:-1]:
            yield images[chosen] / 255, labels[chosen]


def build(kind: str) -> tuple[nn.Module, int]:
    if kind == "mlp":
        hidden = nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()
        return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, 10)), 128
    first = nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(7 * 7 * 32, 10)), 64


def main() -> None:
    model, batch = build(sys.argv[1])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9)
    data = batches(batch)
    for line in sys.stdin:
        times = []
        for _ in range(int(line)):
            start = time.perf_counter()
            images, labels = next(data)
            optimizer.zero_grad()
            loss = F.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            loss.item()
            times.append(time.perf_counter() - start)
        print(statistics.median(times), flush=True)


if __name__ == "__main__":
    main()
