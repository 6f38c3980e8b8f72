"""Clean NumPy code for overhead.py: arithmetic, indexing and reductions on arrays of N elements."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np


def peer(mode: str) -> Any:
    return contextlib.nullcontext()


def arithmetic(size: int) -> Callable[[], None]:
    x = np.linspace(1, 2, size)

    def step() -> None:
        for _ in range(50):
            y = np.exp(-x) * x + np.sqrt(x)
            y[0] = y[1] / 2
            (y - y.mean()).sum()

    return step


WORKLOADS = {str(size): partial(arithmetic, size) for size in (10, 1000, 100_000)}
