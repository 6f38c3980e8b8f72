"""Faults under torch.compile. `# call` marks the line that is named when nothing is replayed."""

import os

import numpy as np
import torch
import torch.nn.functional as F
from parts import INF, NAN, classify, expect, mlp, train, train_scaled, train_through
from torch import nn
from torch.utils.checkpoint import checkpoint

BACKEND = os.environ.get("COMPILE_BACKEND", "aot_eager")
compiled = torch.compile(backend=BACKEND)


@expect(op="aten::log", fault="log-zero", reached="loss", says="(from aten::relu")
def forward():
    @torch.compile(backend=BACKEND, fullgraph=True)
    def head(y):
        return y.relu().log() * 2  # origin

    train_through(lambda y: head(y))  # call


@expect(fault="sqrt-gradient", phase="backward", reached="state")
def backward():
    @compiled
    def head(y):
        return (y - y.detach()).sqrt() + 1  # origin

    train_through(lambda y: head(y))  # call


@expect(op="aten::sqrt")
def first_of_two_regions():
    @compiled
    def broken(y):
        return (y - 9).sqrt()  # origin

    @compiled
    def sound(y):
        return y.tanh()

    def head(y):
        first = broken(y)  # call
        second = sound(y)
        return sound(first + second)

    train_through(head)


@expect(op="aten::log", says=" in head\n")
def after_a_graph_break():
    @compiled
    def head(y):
        y = y.tanh()
        torch._dynamo.graph_break()
        return y.log()  # origin

    train_through(lambda y: head(y))  # call


@expect(op="aten::log")
def between_two_graphs():
    @torch.compiler.disable
    def uncompiled(y):
        return y.log()  # origin, call

    train_through(compiled(lambda y: uncompiled(y.tanh()).exp()))


@expect(escaped=True)
def inference():
    @compiled
    def head(y):
        return y.log().sum()  # origin

    with torch.inference_mode():
        total = head(torch.zeros(4))  # call
    total.item()


@expect(phase="input", fault="bad-input")
def bad_data_passes_through():
    model = mlp()
    fast = compiled(model)
    x = torch.from_numpy(np.full((2, 16), NAN, np.float32))  # origin, call
    train(model, lambda: fast(x).sum())


@expect(op="aten::sqrt")
def harmless_inf_passes_through():
    @compiled
    def head(y, mask):
        return ((y + mask).softmax(-1) - 0.5).sqrt()  # origin

    mask = torch.tensor([1.0, 1, 1, 0]).log()
    train_through(lambda y: head(y, mask))  # call


@expect(op="aten::sqrt")
def after_a_harmless_birth():
    @compiled
    def head(y):
        unused = torch.where(y > 9, y.detach().log(), 0)
        return unused + (y - 9).sqrt()  # origin

    train_through(lambda y: head(y))  # call


@expect(reached="state", phase="optimizer", step=0, fault="zero-over-zero")
def optimizer():
    model = nn.Linear(2, 2)
    adam = torch.optim.Adam(model.parameters(), eps=0)
    step = compiled(adam.step)
    for _ in range(2):
        model(torch.zeros(2)).sum().backward()
        step()  # origin, call


@expect(reached="state", fault="zero-over-zero", says="too large to copy")
def large_optimizer():
    model = nn.Linear(512, 512)
    adam = torch.optim.Adam(model.parameters(), eps=0, foreach=True)
    step = compiled(adam.step)
    model(torch.zeros(512)).sum().backward()
    step()  # origin, call


@expect(reached="state", fault="sqrt-gradient", step=1)
def bad_gradient_into_a_large_optimizer():
    model = nn.Linear(512, 512, bias=False)
    step = compiled(torch.optim.Adam(model.parameters()).step)
    for scale in 1, 0:
        model(scale * torch.ones(512)).square().sum().sqrt().backward()  # origin, call
        step()


@expect(reached="state", says="reached 0.running_var")
def batch_norm_statistics():
    model = nn.Sequential(nn.BatchNorm1d(2))
    fast = compiled(model)
    fast(torch.randn(4, 2))
    fast(torch.randn(4, 2) * 1e30)  # origin, call
    model.eval()(torch.ones(4, 2)).sum().item()


@expect(op="aten::div", reached="state")
def function_of_gradients():
    @compiled
    def direction(gradient):
        product = gradient @ gradient.T @ gradient
        return product / product.norm()  # origin

    weight = torch.zeros(4, 4, requires_grad=True)
    weight.square().sum().backward()
    with torch.no_grad():
        weight -= direction(weight.grad)  # call


@expect(op="aten::log_", fault="log-negative")
def input_that_is_written():
    @compiled
    def head(y, x):
        x -= 9
        return y + x.log_()  # origin

    train_through(lambda y: head(y, torch.ones(4)))  # call


@expect(fault="sqrt-gradient")
def gradient_through_a_written_input():
    @compiled
    def add_to(total, y):
        total += (y - y.detach()).sqrt()  # origin

    def head(y):
        add_to(total := y.clone(), y)  # call
        return total

    train_through(head)


@expect(fault="sqrt-gradient")
def results_that_share_memory():
    @compiled
    def head(y):
        return (y - y.detach()).sqrt().chunk(2)  # origin

    train_through(lambda y: sum(head(y)))  # call


@expect(op="aten::log", step=3)
def dynamic_shapes():
    @torch.compile(backend=BACKEND, dynamic=True)
    def loss(y, floor):
        return (y.exp() - floor).log().sum() / y.shape[0]  # origin

    model, sizes = mlp(), iter(range(4, 99))
    train(model, lambda: loss(model(torch.randn(n := next(sizes), 16)), 9.0 * (n == 7)))  # call


@expect(fault="float16-overflow")
def autocast():
    @compiled
    def head(y):
        large = y * 1e3
        return large @ large.T  # origin

    with torch.autocast("cpu", torch.float16):
        train_through(lambda y: head(y))  # call


class Block(nn.Module):
    def __init__(self, floor):
        super().__init__()
        self.inner, self.root = nn.Linear(16, 16), Root(floor)

    def forward(self, x):
        return self.root(self.inner(x))


class Root(nn.Module):
    def __init__(self, floor):
        super().__init__()
        self.register_buffer("floor", torch.tensor(floor))

    def forward(self, x):
        return (x.exp() - self.floor).sqrt()  # origin root


@expect(mark="root", name="2.root")
def blocks_that_share_a_graph():
    model = nn.Sequential(*(compiled(Block(floor)) for floor in (0.0, 0.0, 9.0, 0.0)))
    train(model, lambda: classify(model))


@expect(mark="root", name="1.root")
def model_inside_a_function():
    model = nn.Sequential(Block(0.0), Block(9.0))
    train(model, compiled(lambda: model(torch.ones(2, 16)).sum()))


@expect(fault="sqrt-gradient")
def checkpoint_inside():
    def block(y):
        return (y - y.detach()).sqrt()  # origin

    head = compiled(lambda y: checkpoint(block, y, use_reentrant=False).sin())
    train_through(lambda y: head(y))  # call


@expect(fault="sqrt-gradient")
def checkpoint_outside():
    @compiled
    def block(y):
        return (y - y.detach()).sqrt()  # origin

    train_through(lambda y: checkpoint(lambda z: block(z.sin()), y, use_reentrant=False))  # call


@expect(op="aten::log")
def custom_function():
    class Logarithm(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.log()  # origin

        @staticmethod
        def backward(context, gradient):
            return gradient * 2

    head = compiled(lambda y: Logarithm.apply(y))
    train_through(lambda y: head(y))  # call


@expect(op="aten::log")
def branch():
    def taken(y):
        return y.log()  # origin

    head = compiled(lambda y: torch.cond(y.abs().sum() > 0, taken, lambda y: y.exp(), (y,)))
    train_through(lambda y: head(y))  # call


@expect(op="aten::log", note=None)
def rare_random_number():
    @compiled
    def head(y):
        dropped, noise = F.dropout(y, 0.5), torch.rand_like(y)
        return dropped + (noise.amin() - 1e-3).log()  # origin

    model = mlp()
    train(model, lambda: head(model(torch.randn(8, 16))).mean(), steps=600)  # call


@expect(op="aten::log", step=2)
def whole_training_step():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    @compiled
    def step(floor):
        optimizer.zero_grad()
        (model(torch.randn(8, 16)).exp() - floor).log().mean().backward()  # origin
        optimizer.step()

    for floor in 0.0, 0.0, 9.0, 0.0:
        step(torch.tensor(floor))  # call


@expect(fault="sqrt-gradient")
def fault_under_a_loss_scaler():
    model = mlp()

    @compiled
    def loss():
        y = model(torch.randn(8, 16))
        return (y - y.detach()).float().sqrt().mean() + y.float().square().mean()  # origin

    train_scaled(model, lambda: loss(), steps=40)  # call


@expect(reached="stall", op="aten::log")
def guard_inside():
    model = mlp()

    @compiled
    def checked_loss():
        loss = (model(torch.randn(8, 16)) - 9).log().mean()  # origin
        return loss, loss.isfinite()

    for _ in range(30):
        loss, is_finite = checked_loss()  # call
        if is_finite:
            loss.backward()


@expect(reached="output")
def decision_inside():
    model = mlp().eval()
    pick = compiled(lambda logits: (logits / 0.7).argmax(-1))
    with torch.no_grad():
        pick(model(torch.full((2, 16), -1.0).sqrt()))  # origin, call


@expect()
def healthy_loss_scaler():
    model = mlp()
    fast = compiled(model)
    train_scaled(model, lambda: classify(fast))


@expect()
def healthy_mask():
    @compiled
    def head(y):
        return y.masked_fill(torch.arange(4) == 0, -INF)

    train_through(lambda y: head(y).softmax(-1).square())
