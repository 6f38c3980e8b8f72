"""Greedy decoding in float16: the residual overflows, logits are NaN, argmax turns them into
token 0 for ever."""

import torch
from torch import nn

torch.manual_seed(0)
embed, up, norm, head = (
    m.half() for m in (nn.Embedding(20, 8), nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 20))
)
with torch.no_grad():
    up.weight *= 2000
    token, text = torch.tensor([3]), []
    for _ in range(10):
        h = up(embed(token) * 200)  # origin
        token = head(norm(h)).argmax(-1)
        text.append(token.item())
print(text)
