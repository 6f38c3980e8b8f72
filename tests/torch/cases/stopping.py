"""Under TFC_CHECK_NUMERICS=stop. Each case asserts what it needs, and prints the exception."""

from concurrent.futures import ThreadPoolExecutor

import torch
from parts import expect, mlp


def train_until_stopped(head, kind=torch.optim.SGD, **options):
    model = mlp()
    optimizer = kind(model.parameters(), **options)
    for step in range(3):
        before = [weight.detach().clone() for weight in model.parameters()]
        try:
            optimizer.zero_grad()
            head(model(torch.randn(8, 16)).abs() * (step != 1)).mean().backward()
            optimizer.step()
        except FloatingPointError as error:
            print(step, error)
            assert all(map(torch.equal, before, model.parameters()))
    assert all(weight.isfinite().all() for weight in model.parameters())


@expect(op="aten::log", step=1)
def at_the_loss():
    train_until_stopped(lambda y: y.log())  # origin


@expect(forward_op="SqrtBackward0", step=1)
def before_sgd_writes():
    train_until_stopped(lambda y: y.sqrt())  # origin


@expect(forward_op="SqrtBackward0", step=1)
def before_fused_adam_writes():
    train_until_stopped(lambda y: y.sqrt(), torch.optim.Adam, fused=True)  # origin


@expect(op="aten::log", step=1)
def in_the_thread_that_trains():
    with ThreadPoolExecutor() as pool:
        pool.submit(train_until_stopped, lambda y: y.log()).result()  # origin
