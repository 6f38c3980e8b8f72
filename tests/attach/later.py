"""Trains until a line comes on stdin, and then takes the log of 0."""

import select
import sys

import torch

model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 2))
optimizer = torch.optim.SGD(model.parameters(), 0.01)


def step(floor):
    out = model(torch.ones(3, 4))
    loss = torch.log(out.abs() * floor).mean()  # the fault
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


step(1)
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    step(1)
step(1)
step(0)
