"""A hand-made softplus hides an exp overflow behind where; the backward pass multiplies it by 0."""

import torch
from torch import nn

torch.manual_seed(0)
first, second = nn.Linear(4, 8), nn.Linear(8, 1)
opt = torch.optim.Adam([*first.parameters(), *second.parameters()], lr=1e-2)


def softplus(z):
    grown = torch.exp(z)  # origin
    smooth = torch.log1p(grown)
    return torch.where(z > 20, z, smooth)


for step in range(8):
    x = torch.randn(16, 4)
    if step == 4:
        x[5] *= 900
    loss = (second(softplus(first(x))).squeeze(1) - x[:, 0]).abs().mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
print("final loss:", repr(loss.item()))
