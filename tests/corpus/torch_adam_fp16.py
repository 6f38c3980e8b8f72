"""Adam on pure float16 weights: eps rounds to 0, so unfreezing a table with unused rows divides
0 by 0.
"""

import torch
from torch import nn

torch.manual_seed(0)
table = nn.Embedding(20, 4).half().requires_grad_(False)
head = nn.Linear(4, 1).half()
opt = torch.optim.Adam([*table.parameters(), *head.parameters()], lr=1e-2)
tokens = torch.arange(8)
target = torch.linspace(2, 5, 8)
for step in range(8):
    if step == 4:
        table.requires_grad_(True)
    pred = head(table(tokens)).squeeze(1)
    loss = (pred.float() - target).square().sum()
    opt.zero_grad()
    loss.backward()
    opt.step()  # origin
    print(step, loss.item())
    tokens = (tokens + 1) % 20
print("final loss:", repr(loss.item()))
