"""The loss is infinite once, a guard on the gradient norm drops the update, and the run
recovers."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 1)
opt = torch.optim.AdamW(model.parameters(), lr=0.01)
for step in range(8):
    x = torch.randn(5, 4)
    loss = (model(x) * (200 if step == 3 else 1)).abs().exp().mean()  # origin
    opt.zero_grad()
    loss.backward()
    if torch.isfinite(nn.utils.clip_grad_norm_(model.parameters(), 1.0)):
        opt.step()
print(loss.item(), model.weight.isfinite().all())
