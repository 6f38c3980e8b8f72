"""A duplicate pair has distance 0: the loss stays finite, the sqrt gradient does not, and
clipping spreads it.
"""

import torch
from torch import nn

torch.manual_seed(0)
encoder = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 4))
opt = torch.optim.SGD(encoder.parameters(), lr=0.05)


def distance(a, b):
    squared = (a - b).pow(2).sum(dim=1)
    return torch.sqrt(squared)  # origin


for step in range(8):
    left = torch.randn(8, 6)
    right = left + 0.3 * torch.randn(8, 6)
    if step == 4:
        right[3] = left[3]
    loss = distance(encoder(left), encoder(right)).mean()
    opt.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(encoder.parameters(), 1.0)
    opt.step()
    print(step, loss.item())
print("final loss:", repr(loss.item()))
