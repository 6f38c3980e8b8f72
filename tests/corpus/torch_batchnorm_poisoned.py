"""One float16 overflow is skipped by the scaler but stays in the batch-norm statistics, so only
evaluation is NaN.
"""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(32, 16)
        self.norm = nn.BatchNorm1d(16)
        self.head = nn.Linear(16, 1)

    def forward(self, x):
        h = self.stem(x)  # origin
        h = self.norm(h)
        return self.head(h.relu()).squeeze(1)


model = Net()
opt = torch.optim.SGD(model.parameters(), lr=0.02)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**18)
for step in range(12):
    x = torch.randn(16, 32)
    y = x[:, 0].clone()
    if step == 8:
        x[:8] = 60000.0 * x[:8].sign()
    with torch.autocast("cpu", dtype=torch.float16):
        pred = model(x)
    loss = F.mse_loss(pred.float(), y)
    opt.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(opt)
    scaler.update()
    print(step, loss.item(), scaler.get_scale())
model.eval()
with torch.no_grad():
    x = torch.randn(16, 32)
    loss = F.mse_loss(model(x), x[:, 0])
print("final loss:", repr(loss.item()))
