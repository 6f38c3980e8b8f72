"""Training is fine; the validation loss is NaN in every epoch, so no best checkpoint is ever
saved."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 3)
opt = torch.optim.SGD(model.parameters(), lr=0.1)
best = float("inf")
for epoch in range(4):
    opt.zero_grad()
    nn.functional.cross_entropy(model(torch.randn(5, 4)), torch.randint(0, 3, (5,))).backward()
    opt.step()
    with torch.no_grad():
        labels = torch.full((2,), -100)
        val = nn.functional.cross_entropy(model(torch.randn(2, 4)), labels).item()  # origin
    best = val if val < best else best
    print(epoch, val, best)
