"""A skip-if-NaN guard hides a fault that is permanent: from step 5 on, every batch is skipped
and nothing is learnt."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
var = nn.Parameter(torch.tensor(0.45))
opt = torch.optim.Adam([*model.parameters(), var], lr=0.1)
skipped = 0
for _ in range(200):
    x = torch.randn(16, 4)
    penalty = var.log()  # origin
    loss = model(x).square().mean() + penalty
    if not torch.isfinite(loss):
        skipped += 1
        continue
    opt.zero_grad()
    loss.backward()
    opt.step()
print("skipped", skipped, "of 200")
