"""Twenty kinds of spike, each at step 60 of a run that stays finite."""

import torch
import torch.nn.functional as F
from parts import expect
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

AT = 60


def regress(forward=None, data=None, loss_of=F.mse_loss, before=None, optimizer=torch.optim.Adam):
    """Each function may change a part of the step, and is told whether this is the bad one."""
    first, last = nn.Linear(16, 32), nn.Linear(32, 1)
    model = nn.ModuleList([first, last])
    optimizer = optimizer(model.parameters(), lr=3e-3)
    for step in range(90):
        bad = step == AT
        x = torch.randn(32, 16)
        y = x[:, :1] + 0.5 * torch.randn(32, 1)
        x, y = data(x, y, bad) if data else (x, y)
        hidden = F.relu(first(x))
        hidden = forward(hidden, bad) if forward else hidden
        loss = loss_of(last(hidden), y)
        optimizer.zero_grad()
        loss.backward()
        if before:
            before(model, optimizer, bad)
        optimizer.step()  # origin update


def small(bad, value=1e-5):
    """Of the same largest magnitude in every step."""
    values = torch.ones(32, 1)
    values[5] = value if bad else 1
    return values


@expect(warning="spike", step=60, note="the loss recovered at step 61")
def tiny_divisor():
    regress(lambda h, bad: h / small(bad))  # origin


@expect(warning="spike", step=60)
def rsqrt_of_a_tiny_variance():
    def normalise(h, bad):
        scale = small(bad, 1e-9).rsqrt()  # origin
        return h * scale

    regress(normalise)


@expect(warning="spike", step=60)
def exp_of_a_shifted_input():
    def gate(h, bad):
        shift = torch.full((32, 1), 6.0 if bad else -6.0)
        weight = (shift + 6).exp()  # origin
        return h * weight

    regress(gate)


@expect(warning="spike", step=60)
def negative_power():
    def scale(h, bad):
        factor = small(bad, 1e-3) ** -2  # origin
        return h * factor

    regress(scale)


@expect(warning="spike", step=60)
def tangent_near_its_pole():
    def scale(h, bad):
        slope = torch.full((32, 1), 1.5707 if bad else 1.0).tan()  # origin
        return h * slope

    regress(scale)


@expect(warning="spike", step=60)
def ill_conditioned_solve():
    def whiten(h, bad):
        matrix = torch.eye(32)
        matrix[0, 0] = 1e-6 if bad else 1
        inverse = torch.linalg.inv(matrix)  # origin
        return h @ inverse

    regress(whiten)


@expect(warning="spike", step=60)
def outlier_in_the_features():
    def data(x, y, bad):
        raw = x.numpy().copy()
        raw[3, 2] = 1e5 if bad else raw[3, 2]
        return torch.tensor(raw), y  # origin

    regress(data=data)


@expect(warning="spike", step=60)
def outlier_in_the_labels():
    def data(x, y, bad):
        raw = y.numpy().copy()
        raw[3] = -9999 if bad else raw[3]
        return x, torch.tensor(raw)  # origin

    regress(data=data)


@expect(warning="spike", step=60)
def images_left_unscaled():
    def data(x, y, bad):
        pixels = (x * 40 + 128).clamp(0, 255)
        scaled = pixels / (1 if bad else 255)  # origin
        return scaled, y

    regress(data=data)


@expect(warning="spike", step=60)
def sum_in_place_of_a_mean():
    def pool(h, bad):
        tokens = h.unsqueeze(1).expand(-1, 500, -1)
        return tokens.sum(1) if bad else tokens.mean(1)  # origin

    regress(pool)


@expect(warning="spike", step=60)
def dropout_that_keeps_almost_nothing():
    regress(lambda h, bad: F.dropout(h, 0.995 if bad else 0.1))  # origin


@expect(warning="spike", step=60)
def temperature_collapses():
    def data(x, y, bad):
        temperature.fill_(1e-4 if bad else 1)
        return x, y

    def loss_of(output, y):
        logits = torch.cat([output, -output], 1) / temperature  # origin
        return F.cross_entropy(logits, (y[:, 0] < 0).long())

    temperature = torch.ones(())
    regress(data=data, loss_of=loss_of)


@expect(warning="spike", step=60)
def finite_mask_leaks():
    def mask(h, bad):
        return h.masked_fill(small(bad) < 0.5, -1e4)  # origin

    regress(mask)


@expect(warning="spike", step=60)
def importance_ratio():
    def weigh(h, bad):
        old = torch.full((32, 1), 2.0) - 14 * (small(bad) < 0.5)
        ratio = (2 - old).exp()  # origin
        return h * ratio

    regress(weigh)


@expect(warning="spike", step=60)
def cumulative_product():
    def decay(h, bad):
        gates = torch.full((32, 32), 1.4 if bad else 0.99).cumprod(1)  # origin
        return h * gates

    regress(decay)


@expect(warning="spike", step=60, mark="update", phase="optimizer")
def learning_rate_jumps():
    def schedule(model, optimizer, bad):
        optimizer.param_groups[0]["lr"] = 30 if bad else 3e-3

    regress(before=schedule)


@expect(warning="spike", step=60)
def weight_is_rescaled():
    def reset(model, optimizer, bad):
        with torch.no_grad():
            model[0].weight.mul_(1e3 if bad else 1)  # origin

    regress(before=reset)


@expect(warning="spike", step=60, phase="backward", reached_name="the gradient")
def slope_of_a_root_near_zero():
    def steep(h, bad):
        shifted = h - h.detach() + small(bad, 1e-16)
        return h + shifted.sqrt()  # origin

    regress(steep)


@expect(warning="spike", step=60)
def stale_running_variance():
    norm = nn.BatchNorm1d(32, eps=1e-12).eval()

    def normalise(h, bad):
        norm.running_var[3] = 1e-10 if bad else 1
        return norm(h)  # origin

    regress(normalise)


@expect(warning="spike", sample=487, says="sample 487 of the dataset")
def one_sample_of_a_shuffled_dataset():
    x = torch.randn(2000, 16)
    weights = torch.ones(2000, 1)
    weights[487] = 1e-6
    order = [*range(500, 2000), *range(500)]
    model = nn.Linear(16, 1)
    optimizer = torch.optim.SGD(model.parameters(), 1e-12)
    for batch, weight in DataLoader(TensorDataset(x, weights), batch_size=16, sampler=order):
        prediction = model(batch) / weight  # origin
        F.mse_loss(prediction, batch[:, :1]).backward()
        optimizer.step()
        optimizer.zero_grad()
