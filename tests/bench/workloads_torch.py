"""PyTorch training steps for overhead.py. Peer modes: anomaly, dispatch.

NAME-compiled compiles the model and the loss. NAME-mask also returns a mask from that, NAME-scaled
trains under a loss scaler, and NAME-whole compiles the optimizer too.
"""

import contextlib
import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

Step = Callable[[], None]

warnings.simplefilter("ignore")
torch.set_num_threads(int(os.environ.get("OMP_NUM_THREADS", "1")))
torch.manual_seed(0)


class CheckFinite(TorchDispatchMode):  # type: ignore[misc]
    """isfinite on every floating output. Counts rather than raises, since masks hold -inf."""

    hits = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.is_floating_point():
                self.hits += not torch.isfinite(tensor).all()
        return result


def peer(mode: str) -> Any:
    peers = {"anomaly": torch.autograd.detect_anomaly, "dispatch": CheckFinite}
    return peers.get(mode, contextlib.nullcontext)()


def training_step(model: nn.Module, x: torch.Tensor, y: torch.Tensor, way: str) -> Step:
    # A tiny rate: a memorised batch gives denormal gradients, which slow later steps.
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-7)
    scaler = torch.amp.GradScaler("cpu", enabled=way == "scaled")

    def eager_step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()

    def forward() -> tuple[torch.Tensor, torch.Tensor | None]:
        logits = model(x)
        mask = torch.where(logits.detach() > 0, 0.0, -torch.inf) if way == "mask" else None
        return F.cross_entropy(logits, y), mask

    if way == "eager":
        return eager_step
    torch._dynamo.config.recompile_limit = 64
    loss_of = torch.compile(forward, dynamic=False)
    update = torch.compile(optimizer.step) if way == "whole" else lambda: scaler.step(optimizer)

    def compiled_step() -> None:
        optimizer.zero_grad()
        scaler.scale(loss_of()[0]).backward()
        update()
        scaler.update()

    return compiled_step


def tiny(way: str) -> Step:
    """The fixed cost per op dominates."""
    hidden = nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh()
    model = nn.Sequential(*hidden, nn.Linear(32, 4))
    return training_step(model, torch.randn(16, 32), torch.randint(4, (16,)), way)


def mlp(way: str) -> Step:
    hidden = nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()
    model = nn.Sequential(*hidden, nn.Linear(256, 10))
    return training_step(model, torch.randn(128, 784), torch.randint(10, (128,)), way)


def conv(way: str) -> Step:
    def block(inputs: int, outputs: int) -> tuple[nn.Module, ...]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        return convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)

    model = nn.Sequential(*block(3, 16), *block(16, 32), nn.Flatten(), nn.Linear(32 * 8 * 8, 10))
    return training_step(model, torch.randn(32, 3, 32, 32), torch.randint(10, (32,)), way)


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(1000, 128), nn.Linear(128, 1000)
        layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.mask = nn.Transformer.generate_square_subsequent_mask(64)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.encoder(self.embed(x), self.mask, is_causal=True)).flatten(0, 1)


def transformer(way: str) -> Step:
    return training_step(
        Decoder(), torch.randint(1000, (8, 64)), torch.randint(1000, (8 * 64,)), way
    )


WORKLOADS = {
    build.__name__ + ("" if way == "eager" else f"-{way}"): partial(build, way)
    for build in (tiny, mlp, conv, transformer)
    for way in ("eager", "compiled", "mask", "scaled", "whole")
}
