"""Float16 loss scaling overflows on purpose, at the start and again as the scale grows, and
skips those steps.
"""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 1))
opt = torch.optim.SGD(model.parameters(), lr=0.15)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**20, growth_interval=3)
skipped = []
for step in range(24):
    x = torch.randn(64, 6)
    with torch.autocast("cpu", dtype=torch.float16):
        pred = model(x)
    loss = F.mse_loss(pred.float(), x[:, :1])
    opt.zero_grad()
    scaler.scale(loss).backward()
    scaler.unscale_(opt)
    nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    before = scaler.get_scale()
    scaler.step(opt)
    scaler.update()
    if scaler.get_scale() < before:
        skipped.append(step)
    print(step, loss.item())
print("skipped steps:", skipped)
print("final loss:", repr(loss.item()))
