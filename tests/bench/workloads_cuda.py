"""A PyTorch training step on a GPU, for overhead.py. Peer mode: anomaly."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

WIDTH, HEADS, LAYERS, CONTEXT = 768, 12, 12, 1024
VOCABULARY = 50304  # GPT-2's, padded to a multiple of 64 as is usual

warnings.simplefilter("ignore")


def peer(mode: str) -> Any:
    return torch.autograd.detect_anomaly() if mode == "anomaly" else contextlib.nullcontext()


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        wide = nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), *wide)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.attend(x).split(WIDTH, 2)
        heads = [part.view(len(x), CONTEXT, HEADS, -1).transpose(1, 2) for part in parts]
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.merge(mixed.transpose(1, 2).reshape(x.shape))
        return x + self.mlp(x)


def gpt2(batch: int) -> Callable[[], None]:
    """GPT-2 small, under bfloat16 autocast, with fused AdamW."""
    torch.manual_seed(0)
    words, places = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(CONTEXT, WIDTH)
    nn.init.normal_(words.weight, std=0.02)
    body = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.LayerNorm(WIDTH))
    model = nn.ModuleList([words, places, body]).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-6, fused=True)
    tokens = torch.randint(VOCABULARY, (batch, CONTEXT + 1)).cuda()

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            logits = F.linear(body(words(tokens[:, :-1]) + places.weight), words.weight)
            loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        loss.item()

    return step


# With the smaller batch, a fast GPU waits for Python, so the cost for each op shows.
WORKLOADS = {"gpt2-16k-tokens": lambda: gpt2(16), "gpt2-8k-tokens": lambda: gpt2(8)}
