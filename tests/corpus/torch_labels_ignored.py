"""Truncation leaves one batch with only ignored labels: the epoch loss is NaN though the
weights survive.
"""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(12, 8), nn.Linear(8, 12))
opt = torch.optim.AdamW(model.parameters(), lr=1e-2)
history = []
for step, prompt_length in enumerate([3, 5, 2, 6, 11, 4, 3]):
    tokens = torch.randint(12, (16,))
    labels = (tokens + 1) % 12
    labels[:prompt_length] = -100
    logits = model(tokens[:8])
    loss = F.cross_entropy(logits, labels[:8])  # origin
    opt.zero_grad()
    loss.backward()
    opt.step()
    history.append(loss.item())
    print(step, history[-1])
print("final loss:", repr(sum(history) / len(history)))
