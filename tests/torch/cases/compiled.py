"""Faults under torch.compile. A second mark shows the line that TFC_UNFUSE=1 must give."""

import os

import numpy as np
import torch
from parts import INF, NAN, expect, mlp, train, train_through

compiled = torch.compile(backend=os.environ.get("COMPILE_BACKEND", "aot_eager"))


@expect(says="TFC_UNFUSE=1", reached="loss")
def forward():
    @torch.compile(backend=os.environ.get("COMPILE_BACKEND", "aot_eager"), fullgraph=True)
    def head(y):
        return y.relu().log() * 2  # unfused

    train_through(lambda y: head(y))  # origin


@expect(says="TFC_UNFUSE=1", phase="backward", reached="state")
def backward():
    @compiled
    def head(y):
        return (y - y.detach()).sqrt() + 1  # unfused

    train_through(lambda y: head(y))  # origin


@expect(says="TFC_UNFUSE=1")
def first_of_two_regions():
    @compiled
    def broken(y):
        return (y - 9).sqrt()  # unfused

    @compiled
    def sound(y):
        return y.tanh()

    def head(y):
        first = broken(y)  # origin
        second = sound(y)
        return sound(first + second)

    train_through(head)


@expect(says="TFC_UNFUSE=1")
def after_a_graph_break():
    @compiled
    def head(y):
        y = y.tanh()
        torch._dynamo.graph_break()
        return y.log()  # unfused

    train_through(lambda y: head(y))  # origin


@expect(escaped=True)
def inference():
    @compiled
    def head(y):
        return y.log().sum()  # unfused

    with torch.no_grad():
        total = head(torch.zeros(4))  # origin
    total.item()


@expect(phase="input", says="TFC_UNFUSE=1")
def bad_data_passes_through():
    model = mlp()
    fast = compiled(model)
    x = torch.from_numpy(np.full((2, 16), NAN, np.float32))  # origin, unfused
    train(model, lambda: fast(x).sum())


@expect(says="TFC_UNFUSE=1")
def harmless_inf_passes_through():
    @compiled
    def head(y, mask):
        return ((y + mask).softmax(-1) - 0.5).sqrt()  # unfused

    mask = torch.tensor([1.0, 1, 1, 0]).log()
    train_through(lambda y: head(y, mask))  # origin


@expect(reached="state", phase="optimizer", step=0)
def optimizer():
    model = torch.nn.Linear(2, 2)
    adam = torch.optim.Adam(model.parameters(), eps=0)
    step = compiled(adam.step)
    for _ in range(2):
        model(torch.zeros(2)).sum().backward()
        step()  # origin, unfused


@expect(reached="state", says="reached 0.running_var")
def batch_norm_statistics():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(2))
    fast = compiled(model)
    fast(torch.randn(4, 2))
    fast(torch.randn(4, 2) * 1e30)  # origin, unfused
    model.eval()(torch.ones(4, 2)).sum().item()


@expect()
def healthy_mask():
    @compiled
    def head(y):
        return y.masked_fill(torch.arange(4) == 0, -INF)

    train_through(lambda y: head(y).softmax(-1).square())
