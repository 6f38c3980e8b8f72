"""The edges of replaying: no ordinary birth, unusual back ends, and what is kept."""

import gc

import torch
import torch.nn.functional as F
from parts import expect, mlp, train, train_through
from torch.multiprocessing.reductions import StorageWeakRef


@expect(fault="compiled-only", op="torch.compile", says="born only in compiled code")
def fused_code_rounds_less():
    @torch.compile
    def head(y, large, small):
        return y + (large - (large + small)).sqrt()

    large, small = torch.full((4,), 2048.0).half(), torch.full((4,), 0.5).half()
    train_through(lambda y: head(y, large, small))  # origin


@expect(op="aten::sqrt", reached="error", status=1)
def compiled_code_dies_of_a_nan():
    @torch.compile
    def head(y):
        root = (y - 9).sqrt()  # origin
        return F.binary_cross_entropy(root, torch.zeros_like(y))

    train_through(lambda y: head(y))


@expect(fault="fused", says="as it calls counted, which may have effects")
def custom_op():
    calls = []

    @torch.library.custom_op("cases::counted", mutates_args=())
    def counted(x: torch.Tensor) -> torch.Tensor:
        calls.append(1)
        return x.clone()

    counted.register_fake(torch.empty_like)

    @torch.compile
    def direction(gradient):
        product = counted(gradient) @ gradient
        return product / product.norm()

    weight = torch.zeros(4, 4, requires_grad=True)
    weight.square().sum().backward()
    with torch.no_grad():
        weight -= direction(weight.grad)  # origin
    assert len(calls) == 1


@expect(op="aten::log")
def back_end_that_compiles_nothing():
    @torch.compile(backend="eager")
    def head(y):
        return y.log()  # origin

    train_through(head)


@expect(op="aten::log", step=2)
def results_that_own_no_memory():
    """As under mode="reduce-overhead", each run returns the same tensor."""
    result = torch.frombuffer(bytearray(16), dtype=torch.float32)

    def back_end(graph, _):
        return lambda *inputs: (result.copy_(*graph(*inputs)),)

    head = torch.compile(lambda x: x.log(), backend=back_end)  # origin
    model, signs = mlp(), iter([1.0, 1.0, -1.0, 1.0])
    train(model, lambda: (model(torch.ones(16)) * head(torch.full((4,), next(signs)))).sum())


@expect()
def inputs_are_let_go():
    model = mlp()
    fast = torch.compile(lambda x: model(x.clamp_(-1, 1) + 1).sum(), backend="aot_eager")
    for runs_backward in True, True, False:
        x = torch.randn(8, 16)
        memory, loss = StorageWeakRef(x.untyped_storage()), fast(x)
        del x
        loss = loss.backward() if runs_backward else None
        gc.collect()
        assert memory.expired()


@expect()
def compiled_autograd():
    model = mlp()
    fast = torch.compile(model, backend="aot_eager")
    compiler = torch.compile(backend="aot_eager", fullgraph=True)
    with torch._dynamo.compiled_autograd._enable(compiler):
        train(model, lambda: fast(torch.randn(8, 16)).sum())
