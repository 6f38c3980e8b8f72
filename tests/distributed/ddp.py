"""Two DDP ranks. The argument says what goes wrong on rank 1."""

import sys
import time

import torch
import torch.distributed as dist

trouble = sys.argv[1]
dist.init_process_group("gloo")
is_odd_one = dist.get_rank() == 1
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(
    torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 2))
)
optimizer = torch.optim.Adam(model.parameters())
for step in range(12):
    time.sleep(0.1 if trouble == "slow" and is_odd_one else 0.05 if trouble == "even" else 0)
    x = torch.randn(4, 8)
    if trouble == "data" and is_odd_one and step == 4:
        x = torch.tensor([[float("nan")] * 8] * 4)  # the data
    scale = 0.0 if trouble in ("log", "stuck") and is_odd_one and step == 4 else 1.0
    try:
        loss = torch.log(model(x).abs() * scale).mean()  # the log
        optimizer.zero_grad()
        loss.backward()
    except FloatingPointError:
        time.sleep(600 if trouble == "stuck" else 0)
        raise
    optimizer.step()
    if trouble == "absent" and step == 6:
        x.abs()  # the last op
        if not is_odd_one:
            dist.all_reduce(x)  # the wait
        time.sleep(600)
    if trouble == "mismatch" and step == 6:
        dist.broadcast(x, 0) if is_odd_one else dist.all_reduce(x)  # the mismatch
dist.destroy_process_group()
