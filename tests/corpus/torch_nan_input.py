"""One blank cell in a CSV becomes NaN before any tensor op runs and arrives through a
DataLoader.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
cells = [[f"{v:.3f}" for v in row] for row in np.random.default_rng(0).normal(size=(64, 5))]
cells[37][2] = ""
table = np.genfromtxt([",".join(row) for row in cells], delimiter=",", dtype=np.float32)  # origin
data = torch.from_numpy(table)  # origin
loader = DataLoader(TensorDataset(data[:, :4], data[:, 4:]), batch_size=8)
model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 1))
opt = torch.optim.SGD(model.parameters(), lr=0.05)
for step, (x, y) in enumerate(loader):
    pred = model(x)
    loss = F.mse_loss(pred, y)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
print("final loss:", repr(loss.item()))
