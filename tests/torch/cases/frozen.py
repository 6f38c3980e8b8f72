"""Weights that stop changing, and weights that only seem to."""

import torch
import torch.nn.functional as F
from parts import expect
from torch import nn


def fit(model, inputs=lambda: torch.randn(8, 16), steps=100, dtype=torch.float32, **settings):
    optimizer = torch.optim.AdamW(model.to(dtype).parameters(), **{"weight_decay": 0, **settings})
    for _ in range(steps):
        x = inputs()
        optimizer.zero_grad()
        output = model(x.to(dtype) if x.is_floating_point() else x).float()
        F.mse_loss(output, torch.randn_like(output)).backward()
        optimizer.step()  # origin step


def network():
    return nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), nn.ReLU(), nn.Linear(32, 4))


@expect(warning="frozen", mark="step", fault="updates-round-away", name="1.weight", says="bfloat16")
def only_the_gain_rounds_away():
    fit(network(), dtype=torch.bfloat16, lr=1e-3)


@expect(warning="frozen", mark="step", fault="zero-gradient", name="0.weight")
def dead_units():
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    nn.init.constant_(model[0].bias, -100)
    fit(model)


@expect(warning="frozen", mark="step", fault="no-gradient", name="0.weight")
def detached_layer():
    model = network()
    model[0].register_forward_hook(lambda module, inputs, output: output.detach())
    fit(model)


@expect()
def frozen_on_purpose():
    model = network()
    model[0].requires_grad_(False)
    fit(model)


@expect()
def rate_of_zero():
    fit(network(), dtype=torch.bfloat16, lr=0)


@expect()
def rarely_used_rows():
    fit(nn.Embedding(5000, 16), lambda: torch.randint(3, (8,)), dtype=torch.bfloat16, lr=0.1)


@expect()
def rarely_used_expert():
    class Experts(nn.ModuleList):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return self[self.calls % 70 == 0](x)

    fit(Experts([nn.Linear(16, 4), nn.Linear(16, 4)]), steps=200)
