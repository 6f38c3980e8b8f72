"""A classifier whose hand-written cross entropy goes NaN. With --fixed it does not."""

import sys

import torch

torch.manual_seed(0)
images = 40 * torch.randn(64, 20)
targets = torch.eye(5)[torch.randint(5, (64,))]
model = torch.nn.Sequential(torch.nn.Linear(20, 32), torch.nn.ReLU(), torch.nn.Linear(32, 5))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for step in range(12):
    logits = model(images)
    if "--fixed" in sys.argv:
        logp = torch.log_softmax(logits, dim=1)
    else:
        probs = torch.softmax(logits, dim=1)
        logp = torch.log(probs)
    loss = -(targets * logp).sum() / len(images)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
