"""Prints every bit of a compiled run in which both passes are replayed, with no harm done."""

import hashlib
import os
import threading
import warnings

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(0.5), nn.Linear(16, 4))
average, seen = torch.zeros(4), torch.zeros(())
optimizer = torch.optim.Adam(model.parameters())


@torch.compile(backend=os.environ.get("COMPILE_BACKEND", "aot_eager"))
def forward(x, probe):
    y = model(x)
    average.data.lerp_(y.detach().mean(0), 0.1)
    seen.add_(1)
    return y.square().mean() + probe.sqrt().sum(), (y.detach() * probe).log(), y.detach()[:1].std(0)


for step in range(6):
    probe = torch.full((4,), float(step % 2), requires_grad=True)
    loss, unused, _ = forward(torch.randn(32, 8), probe)
    optimizer.zero_grad()
    with FlopCounterMode(display=False) as counter:
        loss.backward()
    optimizer.step()
    print(loss.item().hex(), counter.get_total_flops())
for tensor in *model.state_dict().values(), average, seen, torch.get_rng_state():
    print(hashlib.sha256(tensor.numpy().tobytes()).hexdigest())
strays = [thread for thread in threading.enumerate() if thread.name.startswith("Dummy")]
print(len(warnings.filters), torch.fx.Interpreter.run.__qualname__, strays)
