"""torch_loops.py CASE STEPS: as tests/hosts/loops.c."""

import sys
import time

import torch

case, steps = sys.argv[1], int(sys.argv[2])
torch.manual_seed(0)
torch.set_num_threads(1)


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 4 * steps

    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.ones(256)  # input


def generate():
    for _ in range(steps):
        time.sleep(0.04 if case == "slow_generator" else 0)
        yield torch.ones(1024 if case == "compute" else 4, 256)  # generated


layer = torch.nn.Linear(256, 256, bias=False)
optimizer = torch.optim.SGD(layer.parameters(), lr=1e-6)
scaler = torch.amp.GradScaler("cpu", init_scale=2, growth_interval=3, enabled=case == "scaled")
batches = torch.utils.data.DataLoader(Slow(), 4) if case == "slow_input" else generate()
kept = []
for step, x in enumerate(batches):
    for _ in range(8 if case == "compute" else 1):
        x = layer(x)  # compute
    if case == "diverge":
        x.detach().half()
    optimizer.zero_grad()
    scaler.scale(x.mean()).backward()
    scaler.step(optimizer)
    scaler.update()
    if case == "diverge" and step >= 200:
        layer.weight.data.mul_(1.08)  # grows
    if case == "leak":
        kept.append(torch.zeros(1000, 250).add_(1))  # leaks
        torch.mul(kept[-1], 2, out=torch.empty(0))
        torch.empty(2**50 if step == 15 else 0)  # too much
