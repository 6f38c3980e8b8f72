"""Faults that come after the watched steps, for TFC_SCAN=guard. Each case prints a digest of all
that a rerun could have disturbed."""

import hashlib
import random

import numpy as np
import torch
import torch.nn.functional as F
from parts import NAN, expect
from torch import nn, optim
from torch.utils.checkpoint import checkpoint

LATE = 5


class Net(nn.Module):
    """`inside` is applied in its middle, with a factor that is 1 until it becomes 0."""

    def __init__(self, inside, *more):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.GELU(), *more)
        self.last = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))
        self.inside = inside

    def forward(self, x, factor):
        return self.last(self.inside(self.first(x), factor))


def train(model, loss_of=None, optimizer=None, backward=torch.Tensor.backward):
    random.seed(0)
    np.random.seed(0)
    optimizer = optimizer or optim.Adam(model.parameters())
    loss_of = loss_of or (lambda x, factor: model(x, factor).square().mean())
    digest = hashlib.sha256()
    for step in range(LATE + 3):
        optimizer.zero_grad()
        backward(loss_of(torch.randn(4, 8), float(step < LATE)))
        gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
        for tensor in *gradients, *model.state_dict().values(), torch.rand(1):
            digest.update(tensor.numpy().tobytes())
        optimizer.step()
    counts = [getattr(module, "calls", 0) for module in model.modules()]
    print(digest.hexdigest(), random.random(), np.random.rand(), counts, torch.is_grad_enabled())


def root(h, factor):
    return (h.square() * factor).sqrt()  # origin root


def unchanged(h, _):
    return h


@expect(op="aten::log", step=5, name="Net")
def in_the_forward_pass():
    train(Net(lambda h, factor: (h.square() * factor + factor).log()))  # origin


@expect(forward_op="SqrtBackward0", step=5, mark="root")
def in_the_backward_pass():
    train(Net(root))


@expect(forward_op="SqrtBackward0")
def only_with_the_same_random_numbers():
    def inside(h, factor):
        kept = (h.square() + 1) * (torch.rand_like(h) >= 0.1 * (1 - factor))
        return kept.sqrt() * random.uniform(1, 2) * np.random.uniform(1, 2)  # origin

    train(Net(inside))


@expect(op="aten::linear", step=5, says="float16 overflows")
def under_autocast():
    class Wide(Net):
        def forward(self, x, factor):
            return F.linear(self.first(x) * (1 + 2e3 * (1 - factor)), wide)  # origin

    def loss_of(x, factor):
        with torch.autocast("cpu", torch.float16):
            return model(x, factor).float().mean()

    model, wide = Wide(None), torch.full((8, 8), 99.0)
    train(model, loss_of)


@expect(phase="input", step=5)
def in_the_data():
    def loss_of(x, factor):
        noise = torch.tensor([1.0 if factor else NAN] * 8)  # origin
        return model(x * noise, factor=1.0).mean()

    model = Net(unchanged)
    train(model, loss_of)


@expect(forward_op="SqrtBackward0", step=5, mark="root")
def in_the_loss_code():
    model = Net(unchanged)
    train(model, lambda x, factor: root(model(x, 1.0), factor).mean())


@expect(forward_op="SqrtBackward0", step=5, mark="root")
def in_a_penalty_on_a_weight():
    def loss_of(x, factor):
        return model(x, 1.0).mean() + root(model.last[0].weight, factor).sum()

    model = Net(unchanged)
    train(model, loss_of)


@expect(forward_op="SqrtBackward0", step=5, mark="root")
def in_the_second_of_two_models():
    pair = nn.ModuleList([Net(unchanged), Net(root)])
    train(pair, lambda x, factor: (x + pair[1](pair[0](x, 1.0).tanh(), factor)).mean())


@expect(forward_op="SqrtBackward0", step=5, mark="root")
def in_one_of_many_calls():
    def loss_of(x, factor):
        return sum(model(x, factor if call == 1 else 1.0).exp().mean() for call in range(3))

    model = Net(root)
    train(model, loss_of)


@expect(forward_op="SqrtBackward0", step=5, mark="root")
def with_nested_arguments_and_results():
    class Nested(Net):
        def forward(self, batch):
            hidden = self.first(batch["x"][0])
            return {"hidden": [hidden], "out": self.last(root(hidden, batch["factor"]))}

    def loss_of(x, factor):
        result = model({"x": [x], "factor": factor})
        return result["out"].mean() + result["hidden"][0].mean()

    model = Nested(None)
    train(model, loss_of)


@expect(forward_op="SqrtBackward0", step=5, mark="root")
def by_a_counter_of_its_own():
    class Counting(Net):
        calls = 0

        def forward(self, x, _):
            self.calls += 1
            return self.last(root(self.first(x), float(self.calls != LATE + 1)))

    train(Counting(None))


@expect(forward_op="SqrtBackward0", step=5, mark="root")
def under_checkpointing():
    train(Net(lambda h, factor: checkpoint(root, h, factor, use_reentrant=False)))


@expect(reached_name="first.1.running_var", step=5)
def in_running_statistics():
    class Loud(Net):
        def forward(self, x, factor):
            return self.last(self.first(x * (1 if factor else 1e25)).nan_to_num())  # origin

    train(Loud(None))


@expect(forward_op="SqrtBackward0", step=5, mark="root")
def with_a_buffer_that_is_written():
    class Average(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(8))

        def forward(self, h):
            return h - self.mean.lerp_(h.detach().mean(0), 0.1).clone()

    train(Net(root, Average()))


@expect(op="aten::addcdiv_", step=5)
def in_the_optimizer():
    def loss_of(x, factor):
        optimizer.param_groups[0]["lr"] = 1e-3 if factor else NAN
        return model(x, factor).mean()

    model = Net(unchanged)
    optimizer = optim.Adam(model.parameters())
    train(model, loss_of, optimizer)  # origin


@expect()
def healthy_with_a_mask():
    hidden = torch.eye(4, 8).bool()
    train(Net(lambda h, _: h.masked_fill(hidden, -torch.inf).softmax(-1)))


# ---- Where a rerun is not safe, which is said ----


@expect(forward_op="SqrtBackward0", mark="root")
def unsafe_as_it_writes_to_an_argument():
    class Writing(Net):
        def forward(self, x, factor):
            return super().forward(x.mul_(2), factor)

    train(Writing(root))


@expect(forward_op="SqrtBackward0", mark="root")
def unsafe_as_it_adds_to_a_list():
    class Caching(Net):
        def forward(self, x, factor):
            self.cache.append(x)
            return super().forward(sum(self.cache), factor)

    model = Caching(root)
    model.cache = []
    train(model)


@expect(forward_op="SqrtBackward0", mark="root")
def unsafe_as_it_hands_out_a_tensor():
    def inside(h, factor):
        extras["penalty"] = root(h, factor).mean()
        return h

    model, extras = Net(inside), {}
    train(model, lambda x, factor: model(x, factor).mean() + extras["penalty"])


@expect(forward_op="SqrtBackward0", mark="root")
def unsafe_as_it_uses_reentrant_checkpointing():
    train(Net(lambda h, factor: checkpoint(root, h, factor, use_reentrant=True)))


@expect(forward_op="SqrtBackward0", mark="root")
def unsafe_as_the_program_takes_gradients():
    def backward(loss):
        weights = list(model.parameters())
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            weight.grad = gradient

    model = Net(root)
    train(model, backward=backward)


@expect(forward_op="SqrtBackward0", mark="root")
def unsafe_as_a_collective_runs():
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    train(nn.parallel.DistributedDataParallel(Net(root)))
