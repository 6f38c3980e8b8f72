"""A replay buffer starts uninitialised (NaN in deterministic mode) and only its written rows
are ever used.
"""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
torch.use_deterministic_algorithms(True)
model = nn.Linear(4, 1)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
replay, used = torch.empty(16, 4), 0
for step in range(10):
    if used + 6 > len(replay):
        replay = torch.cat([replay, torch.empty_like(replay)])
    replay[used : used + 6] = torch.randn(6, 4)
    used += 6
    x = replay[torch.randint(used, (16,))]
    loss = F.mse_loss(model(x), x[:, :1])
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
print("final loss:", repr(loss.item()))
