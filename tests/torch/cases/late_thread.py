"""Trains on a GPU whose autograd thread gets so little time that it tidies up after the last
backward pass only when Python is exiting."""

import os
from pathlib import Path

import torch


def starve_autograd_threads():
    core = {min(os.sched_getaffinity(0))}
    starved = 0
    for task in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(task.name), core)
        if "autograd" in (task / "comm").read_text():
            os.sched_setscheduler(int(task.name), os.SCHED_IDLE, os.sched_param(0))
            starved += 1
    assert starved


# PyTorch leaves that thread one Python object of its own, which can abort a plain run too.
torch._C._stash_obj_in_tls = torch._C._remove_obj_from_tls = lambda *_: None

with torch.device("cuda"):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 8))
    batch = torch.ones(4, 8)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
for step in range(5):
    if step == 4:
        starve_autograd_threads()
    optimizer.zero_grad()
    loss = model(batch).sum()
    loss.backward()
    optimizer.step()
