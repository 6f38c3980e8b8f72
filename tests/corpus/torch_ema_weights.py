"""The EMA copy of the weights, the one that gets shipped, is NaN from a warm-up of 1 - 1/step.
It is in no loss."""

import copy

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
ema = copy.deepcopy(model).requires_grad_(False)
opt = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(5):
    opt.zero_grad()
    model(torch.randn(5, 4)).square().mean().backward()
    opt.step()
    decay = 1 - 1 / torch.tensor(float(step))  # origin
    with torch.no_grad():
        for e, p in zip(ema.parameters(), model.parameters(), strict=True):
            e.mul_(decay).add_(p * (1 - decay))
print("ema finite:", ema.weight.isfinite().all().item())
