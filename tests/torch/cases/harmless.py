"""Programs that come close to each kind of harm, and do none."""

import contextlib
import io

import torch
from parts import INF, NAN, classify, expect, mlp, train, train_scaled
from torch import nn


@expect()
def masked_logits_are_sampled():
    with torch.no_grad():
        logits = mlp()(torch.randn(8, 16)).masked_fill(torch.arange(4) == 1, -INF)
        logits.topk(2), logits.sort(), logits.argmax(), logits.numpy()
        torch.distributions.Categorical(logits=logits).sample()


class Scorer(nn.Linear):
    def forward(self, x):
        scores = super().forward(x)
        return scores.relu().log() + (scores - 100 + torch.finfo(x.dtype).min)


@expect()
def model_returns_log_zero_and_an_overflowed_mask():
    with torch.no_grad():
        Scorer(4, 8).half()(torch.ones(4).half()).topk(2).values.tolist()


class Capped(nn.Linear):
    def forward(self, x):
        return (super().forward(x) * 1e4).exp().clamp(max=100)


@expect()
def overflow_is_clamped_to_a_small_bound():
    with torch.no_grad():
        Capped(4, 8)(torch.ones(4)).argmax()


@expect()
def padded_rows_are_nan_in_training_and_count_for_accuracy():
    model, scale = nn.Sequential(nn.Linear(16, 4), nn.Softmax(-1)), torch.ones(8, 1)
    scale[7] = -INF

    def loss_of():
        logits = model[0](torch.randn(8, 16))
        model[1](logits.abs() * scale).argmax(-1)
        return logits.square().mean()

    train(model, loss_of, steps=8)


@expect()
def data_with_gaps_is_sorted_and_saved():
    data = torch.tensor([1.0, NAN, 3.0])
    data.sort(), data.argmax()
    torch.save({"features": data, "best": torch.tensor(INF)}, io.BytesIO())


@expect()
def op_fails_for_its_shapes():
    with contextlib.suppress(RuntimeError):
        torch.zeros(3).log().sqrt() @ torch.ones(4)


@expect()
def most_tasks_have_no_labels_in_each_batch():
    model = mlp()

    def loss_of():
        y = model(torch.randn(8, 16))
        losses = [y[: task // 30].square().mean() for task in range(32)]
        return sum(loss for loss in losses if not loss.isnan())

    train(model, loss_of, steps=30)


@expect()
def nan_is_logged_for_each_of_many_micro_batches():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(2):
        for _ in range(40):
            y = model(torch.randn(8, 16))
            y[:0].mean().item()
            y.square().mean().backward()
        optimizer.step()


@expect()
def scaler_starts_far_too_high():
    model = mlp()
    assert 1 < train_scaled(model, lambda: classify(model), 90, 2.0**80) < 2**20


@expect()
def run_ends_while_the_scaler_is_searching():
    model = mlp()
    train_scaled(model, lambda: classify(model), 8, 2.0**32)


def train_with_own_scaler(scale):
    model = mlp().half()
    optimizer = torch.optim.SGD(model.parameters())
    for _ in range(12):
        optimizer.zero_grad()
        ((model(torch.randn(8, 16).half()) - 3).square().mean() * scale).backward()
        if all(weight.grad.isfinite().all() for weight in model.parameters()):
            for weight in model.parameters():
                weight.grad /= scale
            optimizer.step()
        else:
            scale = scale / 3


@expect()
def own_scale_is_no_power_of_two():
    train_with_own_scaler(50000.0)


@expect()
def own_scale_is_a_tensor():
    train_with_own_scaler(torch.tensor(50000.0).half())


@expect()
def nan_in_a_weight_is_cleaned_by_the_next_op():
    model = mlp()
    for _ in range(3):
        train(model, lambda: classify(model), steps=1)
        with torch.no_grad():
            weight = model[0].weight
            weight[0] = 0
            weight.div_(weight.norm(dim=1, keepdim=True))
            weight[weight.isnan()] = 0


@expect()
def saliency_of_masked_scores():
    x = torch.randn(16, requires_grad=True)
    mlp()(x).masked_fill(torch.arange(4) == 1, -INF).sum().backward()
    assert x.grad.isfinite().all()


@expect()
def jacobian_of_masked_logits():
    model = mlp()
    train(model, lambda: classify(model))
    torch.autograd.functional.jacobian(
        lambda x: model(x).masked_fill(torch.arange(4) == 1, -INF), torch.ones(16)
    )


class Causal(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mask", torch.zeros(1))

    def forward(self, x):
        self.mask = torch.full(x.shape, -INF).triu(1)
        return (x + self.mask).softmax(-1)


@expect()
def mask_is_rebound_and_saved():
    model = nn.Sequential(nn.Linear(16, 4), Causal())
    train(model, lambda: classify(model))
    torch.save(model.state_dict(), io.BytesIO())


@expect()
def copy_of_a_weight_is_scratch_space():
    model = mlp()
    train(model, lambda: classify(model))
    model[0].weight.detach().clone().log_().nanmean().item()
