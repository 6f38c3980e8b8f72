"""Class weights and a soft-label entropy compute 1/0 and 0*log(0) in where branches that carry
no gradient.
"""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 5)
opt = torch.optim.SGD(model.parameters(), lr=0.5)
for step in range(10):
    x = torch.randn(16, 4)
    y = x.argmax(dim=1)
    counts = torch.bincount(y, minlength=5).float()
    weight = torch.where(counts > 0, 1 / counts, 0.0)
    share = counts / counts.sum()
    entropy = -torch.where(share > 0, share * share.log(), 0.0).sum()
    loss = F.cross_entropy(model(x), y, weight=weight)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item(), entropy.item())
print("final loss:", repr(loss.item()))
