"""Harm other than a bad training loss, and what becomes of the weights."""

import contextlib
import copy
import io
import math
import os

import torch
import torch.nn.functional as F
from parts import NAN, classify, expect, mlp, train, train_scaled, train_through
from torch import nn


class Normalised(nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        return y / y.norm(dim=-1, keepdim=True)  # origin normalised


@expect(mark="normalised", reached="output", outcome="clean")
def prediction_is_returned():
    with torch.no_grad():
        Normalised(4, 4, bias=False)(torch.zeros(2, 4)).numpy()


@expect(mark="normalised", reached="output", outcome="clean")
def prediction_with_gradients_left_on():
    print(Normalised(4, 4, bias=False)(torch.zeros(2, 4)))


@expect(origin="entered", reached="output")
def bad_data_decides_a_class():
    x = torch.tensor([[NAN] * 16])  # origin
    with torch.inference_mode():
        mlp()(x).max(-1)


@expect(op="aten::linear", reached="output", fault="float16-overflow")
def overflow_is_clamped_to_the_limit():
    layer, limit = nn.Linear(64, 4).half(), torch.finfo(torch.float16).max - 1000
    nn.init.ones_(layer.weight)
    with torch.no_grad():
        layer(torch.full((1, 64), 2e3).half()).clamp(-limit, limit)  # origin


@expect(op="aten::log", reached="output", outcome="poisoned", says="starting with 0.weight")
def weights_were_loaded_bad():
    model = mlp()
    state = {"0.weight": model[0].weight.detach().log()}  # origin
    model.load_state_dict(state, strict=False)
    with torch.no_grad():
        model(torch.ones(16))
        model(torch.ones(16)).argmax()


@expect(op="aten::log", reached="error", says="caused an error (torch.distributions)")
def distribution_refuses_a_sample():
    with contextlib.suppress(ValueError):
        torch.distributions.Normal(0.0, 1.0).log_prob(torch.ones(2).neg().log())  # origin


@expect(op="aten::log", reached="error", reached_name="exit status 3", status=3)
def program_exits_at_a_bad_loss():
    loss = mlp()(torch.ones(16)).sub(9).log().mean()  # origin
    if not math.isfinite(loss.item()):
        os._exit(3)


@expect(op="aten::mse_loss", reached="loss", outcome="clean")
def validation_loss():
    model = mlp()
    train(model, lambda: classify(model))
    with torch.no_grad():
        losses = [F.mse_loss(torch.ones(n), torch.ones(n)) for n in (2, 0)]  # origin
    (sum(losses) / 2).item()


def train_with_guard(loss_at, steps, guard):
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(steps):
        optimizer.zero_grad()
        loss = loss_at(model(torch.randn(8, 16)), step)
        if guard == "loss" and math.isnan(loss.item()):
            continue
        loss.backward()
        if guard == "gradients" and not all(w.grad.isfinite().all() for w in model.parameters()):
            continue
        optimizer.step()


@expect(op="aten::sqrt", reached="stall", outcome="skipped")
def guard_drops_four_batches_in_five():
    train_with_guard(lambda y, step: (y.abs() - step % 5 * 9).sqrt().mean(), 60, "loss")  # origin


@expect(op="aten::sqrt", reached="stall", step=0)
def guard_drops_every_batch():
    train_with_guard(lambda y, _: (y - 9).sqrt().mean(), 30, "loss")  # origin


@expect(op="aten::cross_entropy_loss", reached="stall", says="most updates are being dropped")
def guard_drops_every_value_of_a_loss_function():
    labels = torch.full((8,), -100)
    train_with_guard(lambda y, _: F.cross_entropy(y, labels), 30, "loss")  # origin


@expect(op="aten::cross_entropy_loss", reached="loss", outcome="skipped")
def guard_drops_one_value_of_a_loss_function():
    labels = [torch.full((8,), -100 * (step == 2)) for step in range(5)]
    train_with_guard(lambda y, step: F.cross_entropy(y, labels[step]), 5, "loss")  # origin


@expect(forward_op="SqrtBackward0", reached="stall", outcome="skipped")
def guard_drops_every_gradient():
    def loss_at(y, step):
        return (y.abs() * (step < 3)).sqrt().mean()  # origin

    train_with_guard(loss_at, 30, "gradients")


@expect(forward_op="SqrtBackward0", reached="stall", outcome="skipped")
def no_scale_can_cure_it():
    model = mlp()
    train_scaled(model, lambda: (model(torch.randn(8, 16)) * 0).sqrt().mean(), 10, 2**16)  # origin


@expect(op="aten::log", outcome="poisoned", poisoned_step=0, says="is poisoned since step 0")
def bad_loss_poisons():
    train_through(lambda y: (y - 9).log() * y)  # origin


@expect(op="aten::log", outcome="clean", says="did not harm the weights")
def bad_loss_has_finite_gradients():
    train_through(lambda y: y + torch.zeros(1).log())  # origin


@expect(op="aten::poisson_nll_loss", outcome="clean")
def bad_loss_with_finite_gradients_is_read_after_its_update():
    train_through(lambda y: F.poisson_nll_loss(y - 9, torch.ones(4), log_input=False))  # origin


def average(model, averaged, update):
    optimizer = torch.optim.SGD(model.parameters())
    for step in range(3):
        classify(model).backward()
        optimizer.step()
        with torch.no_grad():
            update(list(averaged), list(model.parameters()), torch.tensor(step - 1.0))


def blend(means, weights, count):
    torch._foreach_lerp_(means, weights, (count / count).item())  # origin blend


@expect(mark="blend", reached="state", reached_name="a copy of 0.weight", outcome="poisoned")
def average_in_a_list():
    model = mlp()
    average(model, [weight.detach().clone() for weight in model.parameters()], blend)


@expect(mark="blend", reached="state")
def average_in_a_second_model():
    model, averaged = mlp(), mlp()
    averaged.load_state_dict(model.state_dict())
    average(model, [*averaged.parameters()], blend)


@expect(mark="blend", reached="state")
def average_of_a_model_that_was_cast():
    model = mlp().double()
    averaged = copy.deepcopy(model).float()
    average(model.float(), [*averaged.parameters()], blend)


class Centred(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))

    def forward(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x[x[:, 0] > 99].mean(0).detach()  # origin centred
        return x


@expect(mark="centred", reached="state", reached_name="1.mean", outcome="poisoned")
def buffer_is_rebound():
    model = nn.Sequential(nn.Linear(16, 4), Centred())
    train(model, lambda: classify(model))


@expect(op="aten::to", reached_name="weight in a checkpoint", outcome="poisoned")
def checkpoint_overflows_as_it_is_exported():
    state = {"weight": torch.full((2, 2), 1e6)}
    torch.save({"model": {k: v.half() for k, v in state.items()}}, io.BytesIO())  # origin


class Precision(nn.Module):
    def forward(self, hits):
        return hits.sum() / hits.sum()  # origin precision


@expect(mark="precision", escaped=True, name="Precision")
def metric_is_zero_over_zero():
    precision, model = Precision(), mlp()
    train(model, lambda: classify(model))
    precision(torch.zeros(3)).item()


@expect(op="aten::sqrt", escaped=True)
def guard_drops_a_few_batches():
    def loss_at(y, step):
        return (y.abs() - (step % 4 == 0) * 9).sqrt().mean()  # origin

    train_with_guard(loss_at, 120, "loss")
