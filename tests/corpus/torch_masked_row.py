"""Causal attention is fine until a left-padded sequence leaves a query with no key to look at."""

import torch
from torch import nn

torch.manual_seed(0)
B, T, D = 4, 6, 8


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(D, 3 * D)
        self.out = nn.Linear(D, 1)

    def forward(self, x, pad):
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        scores = q @ k.transpose(1, 2) / D**0.5
        hidden = torch.ones(T, T, dtype=torch.bool).triu(1) | pad[:, None, :]
        scores = scores.masked_fill(hidden, float("-inf"))
        weights = torch.softmax(scores, dim=-1)  # origin
        return self.out(weights @ v).squeeze(-1)


model = Attention()
opt = torch.optim.AdamW(model.parameters(), lr=1e-2)
for step in range(8):
    x = torch.randn(B, T, D)
    pad = torch.zeros(B, T, dtype=torch.bool)
    if step == 5:
        pad[2, :2] = True
    error = model(x, pad) - x[..., 0]
    loss = error[~pad].square().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
print("final loss:", repr(loss.item()))
