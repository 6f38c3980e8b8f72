"""Sharded training over gloo. The arguments say how, and what goes wrong on rank 1 at step 3.

No variable gives a rank, so it has to come from the process group.
"""

import os
import sys
import tempfile

import torch
import torch._dynamo  # once, before the ranks fork
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

way, trouble = sys.argv[1:]
COMPILER = os.environ.get("COMPILE_BACKEND", "aot_eager")
RANKS = 4 if way == "hsdp" else 2


class Kink(nn.Module):
    """Where a gate is 0, one unit has a finite output and a NaN gradient, or an output of -Inf."""

    def forward(self, x):
        gates = torch.ones(x.shape[-1])
        gates[0] = self.gate
        positive = (x * x + 1) * gates
        if trouble == "forward":
            return positive.log()  # the forward fault
        return positive.sqrt()  # the gradient fault


def shard(model):
    if way == "compiled-fsdp2":
        block = nn.Sequential(*model[:2])
        block.compile(backend=COMPILER)
        mesh = init_device_mesh("cpu", (2,))
        return fully_shard(nn.Sequential(fully_shard(block, mesh=mesh), model[2]), mesh=mesh)
    if way == "compiled-ddp":  # with buckets so small that the compiler splits the graph
        torch.distributed._DEFAULT_FIRST_BUCKET_BYTES = 1
        model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1e-5)
        return torch.compile(model, backend=COMPILER)
    if way in ("fsdp1", "fsdp1-own-names"):
        wrap = {"device_id": torch.device("cpu"), "use_orig_params": way != "fsdp1"}
        model[0] = FullyShardedDataParallel(model[0], **wrap)
        return FullyShardedDataParallel(model, **wrap)
    if way in ("fsdp2", "hsdp"):
        names = ("replicate", "shard")[-RANKS // 2 :]
        mesh = init_device_mesh("cpu", (2,) * len(names), mesh_dim_names=names)
        fully_shard(model[0], mesh=mesh)
        return fully_shard(model, mesh=mesh)
    if way == "tensor-parallel":
        plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
        return parallelize_module(model, init_device_mesh("cpu", (2,)), plan)
    return nn.parallel.DistributedDataParallel(model) if way == "zero" else model


def average_by_hand(gradient):
    if way == "functional":
        return functional.all_reduce(gradient, "sum", dist.group.WORLD) / RANKS
    parts = [torch.empty_like(gradient) for _ in range(RANKS)]
    dist.all_gather(parts, gradient)
    return torch.stack(parts).mean(0)


def train(rank, store):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    kink = Kink()
    model = shard(nn.Sequential(nn.Linear(4, 8, bias=False), kink, nn.Linear(8, 4, bias=False)))
    if way == "zero":
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW)
    else:
        optimizer = torch.optim.AdamW(model.parameters())
    for step in range(6):
        kink.gate = torch.tensor(float(trouble == "none" or (rank, step) != (1, 3)))
        output = model(torch.randn(5, 4))
        if way == "functional-autograd":
            output = functional.all_gather_tensor_autograd(output, 0, dist.group.WORLD)
        optimizer.zero_grad()
        output.square().mean().backward()
        if way in ("functional", "all-gather"):
            for weight in model.parameters():
                weight.grad = average_by_hand(weight.grad)
        optimizer.step()
    dist.barrier()
    dist.destroy_process_group()


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(train, (f"{folder}/store",), RANKS, start_method="fork")
