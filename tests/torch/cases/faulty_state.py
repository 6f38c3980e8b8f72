"""Faults that come in with the data, or that show in weights and other lasting state."""

import io
import math
from collections import OrderedDict

import numpy as np
import torch
from parts import NAN, classify, expect, fill_new_memory_with_nan, mlp, train, train_through
from torch import nn
from torch.utils.data import DataLoader


def table_with_a_hole():
    table = np.ones((32, 16), np.float32)
    table[21, 2] = NAN
    return table


def train_on(batches):
    model = mlp()
    for batch in batches:
        train(model, lambda x=batch: model(x).mean(), steps=1)


@expect(phase="input", says="[21, 2] is NaN")
def from_numpy():
    data = torch.from_numpy(table_with_a_hole())  # origin
    train_on(data.split(8))


@expect(phase="input", says="[1] is NaN")
def from_a_list():
    rewards = torch.tensor([1, NAN, 1, 1])  # origin
    train_through(lambda y: y * rewards)


@expect(phase="input", kind="inf")
def infinite_feature():
    features = torch.as_tensor(np.full((8, 16), 2.0) * [math.inf, *range(15)]).float()  # origin
    train_on([features])


@expect(phase="input", step=2)
def from_a_dataset():
    class Rows:
        def __len__(self):
            return 32

        def __getitem__(self, index):
            return torch.tensor(table_with_a_hole()[index])  # origin

    train_on(DataLoader(Rows(), batch_size=8))


@expect(phase="input", says="[5, 2] is NaN")
def from_a_worker():
    batches = [batch for batch in DataLoader(table_with_a_hole(), 8, num_workers=1)]  # origin
    train_on(batches)


@expect(reached="state", reached_name="0.bias in a checkpoint")
def written_unseen_and_saved():
    state = mlp().state_dict()
    state["0.bias"].numpy()[3] = NAN
    torch.save(state, io.BytesIO())  # origin


@expect(phase="input")
def from_a_checkpoint():
    state, file = mlp().state_dict(), io.BytesIO()
    state["0.bias"][3] = 1234.5
    torch.save(state, file)
    spoiled = file.getvalue().replace(np.float32(1234.5).tobytes(), np.float32(NAN).tobytes())
    loaded = torch.load(io.BytesIO(spoiled))  # origin
    model = mlp()
    model.load_state_dict(loaded)
    train(model, lambda: classify(model))


@expect(phase="input")
def from_a_large_array():
    table = np.ones((1 << 19, 16), np.float32)
    table[-1, 0] = NAN
    for _ in range(3):
        data = torch.from_numpy(table)  # origin
    train_on([data[-8:]])


@expect(op="aten::add")
def changed_behind_pytorch():
    array = np.ones(4, np.float32)
    shared = torch.from_numpy(array)
    array[1] = NAN
    train_through(lambda y: y + shared)  # origin


@expect(op="aten::empty", says="before it was written")
def memory_that_nobody_wrote():
    fill_new_memory_with_nan()
    offsets = torch.empty(4)  # origin
    offsets[:3] = 0
    train_through(lambda y: y + offsets)


@expect(op="aten::empty")
def parameter_that_nobody_initialised():
    fill_new_memory_with_nan()
    model = nn.Linear(16, 4)
    model.bias = nn.Parameter(torch.empty(4))  # origin
    train(model, lambda: classify(model))


@expect(op="aten::_fused_adam_", phase="optimizer", reached="state")
def fused_adam_with_no_eps():
    model = nn.Linear(2, 2)
    optimizer = torch.optim.Adam(model.parameters(), eps=0, fused=True)
    model(torch.zeros(1, 2)).sum().backward()
    optimizer.step()  # origin


@expect(op="aten::_foreach_addcdiv_", says="head.weight", step=0)
def weight_is_named():
    model = nn.Sequential(OrderedDict(body=nn.Linear(2, 2), act=nn.ReLU(), head=nn.Linear(2, 1)))
    nn.init.constant_(model.body.bias, -9)
    optimizer = torch.optim.Adam([model.head.bias, model.head.weight], eps=0, foreach=True)
    model(torch.ones(1, 2)).sum().backward()
    optimizer.step()  # origin


@expect(op="aten::addcdiv_", says="1.weight", step=2)
def weight_is_named_after_a_cast():
    model = nn.Sequential(nn.Identity(), nn.Linear(2, 1, bias=False))
    train(model, lambda: model(torch.ones(2)).sum(), steps=2)
    model.half().zero_grad()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.zeros(2).half()).sum().backward()
    optimizer.step()  # origin


@expect(op="aten::addcmul_", kind="inf", reached="state")
def second_moment_overflows_and_freezes_the_weights():
    weight = torch.ones(3, requires_grad=True)
    optimizer = torch.optim.Adam([weight])
    for scale in 1, 1e30, 1:
        optimizer.zero_grad()
        (weight * scale).sum().backward()
        optimizer.step()  # origin
    assert weight.isfinite().all()


@expect(op="aten::add_", says="the learning rate of parameter group 0 is NaN")
def learning_rate_that_is_nan():
    weight = torch.ones(3, requires_grad=True)
    optimizer = torch.optim.SGD([weight])
    optimizer.param_groups[0]["lr"] = NAN
    weight.sum().backward()
    optimizer.step()  # origin


@expect(op="aten::div", phase="optimizer")
def custom_optimizer():
    class Normalised(torch.optim.Optimizer):
        def step(self):
            for weight in self.param_groups[0]["params"]:
                weight.data.sub_(weight.grad / weight.grad.norm())  # origin

    model = nn.Linear(2, 2)
    train(model, lambda: model(torch.zeros(2)).sum(), Normalised(model.parameters(), {}), steps=1)


@expect(op="aten::log", phase="forward", reached="loss")
def in_a_closure():
    weight = torch.zeros(3, requires_grad=True)

    def closure():
        loss = weight.log().sum()  # origin
        loss.backward()
        return loss

    torch.optim.SGD([weight]).step(closure)


@expect(forward_op="SqrtBackward0", reached="state")
def hand_written_update_of_data():
    weight = torch.zeros(3, requires_grad=True)
    weight.sqrt().sum().backward()  # origin
    weight.data -= 0.1 * weight.grad


@expect(forward_op="SqrtBackward0", step=3, reached="state")
def hand_written_update_counts_steps():
    model = mlp()
    for step in range(4):
        (model(torch.ones(16)).abs() * (step != 3)).sqrt().sum().backward()  # origin
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.01 * weight.grad
                weight.grad = None


@expect(forward_op="SqrtBackward0", step=2)
def hand_written_update_that_rebinds():
    weight = torch.ones(3, requires_grad=True)
    for step in range(4):
        weight.grad = None
        (weight * (step != 2)).sqrt().sum().backward()  # origin
        weight.data = weight.data - 0.1 * weight.grad


@expect(op="aten::exp", reached="state", says="1.running_")
def batch_norm_statistics():
    model = nn.Sequential(nn.Identity(), nn.BatchNorm1d(2))
    with torch.no_grad():
        model(torch.randn(4, 2))
        model(torch.full((4, 2), 99.0).exp())  # origin


@expect(op="aten::var", reached="state", says="spread")
def running_statistic_in_a_buffer():
    class Tracker(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("spread", torch.ones(2))

        def forward(self, x):
            self.spread.copy_(0.9 * self.spread + 0.1 * x.var(0))  # origin

    tracker = Tracker()
    for rows in 4, 4, 1:
        tracker(torch.randn(rows, 2))


@expect(op="aten::log", step=5)
def steps_that_the_scaler_skips_count():
    model = mlp()
    optimizer, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler("cpu", 2.0**40)
    for step in range(6):
        with torch.autocast("cpu", torch.float16):
            loss = classify(model) + torch.tensor(5.0 - step).log()  # origin
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()


@expect(op="aten::log", step=3)
def optimizers_share_a_step():
    model = mlp()
    optimizers = torch.optim.SGD(model[0].parameters()), torch.optim.Adam(model[4].parameters())
    for step in range(4):
        (classify(model) + torch.tensor(3.0 - step).log()).backward()  # origin
        for optimizer in optimizers:
            optimizer.step()
