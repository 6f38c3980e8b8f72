"""Faults that are born in an op, forward or backward."""

import threading
from collections import OrderedDict

import torch
import torch.nn.functional as F
from parts import INF, classify, expect, mlp, train, train_scaled, train_through
from torch import nn
from torch.utils.checkpoint import checkpoint


@expect(op="aten::log", kind="-inf", phase="forward", step=0, reached="loss")
def log_of_zero():
    train_through(lambda y: y.relu().log())  # origin


@expect(op="aten::max_pool1d", kind="-inf")
def pooling_window_of_padding_alone():
    def pool(y):
        return F.max_pool1d(y[:, None, :1], 2, padding=1, dilation=2)  # origin

    train_through(pool)


@expect(op="aten::div", kind="nan")
def zero_over_zero():
    train_through(lambda y: y.relu() / y.relu())  # origin


@expect(op="aten::exp", kind="inf")
def exp_overflow():
    train_through(lambda y: (y * 500).exp() / (y * 500).exp().sum())  # origin


@expect(forward_op="SqrtBackward0", phase="backward", reached="state")
def sqrt_gradient():
    train_through(lambda y: (y - y.detach()).abs().sqrt())  # origin


@expect(forward_op="SqrtBackward0")
def sqrt_gradient_into_foreach_adam():
    train_through(lambda y: (y * 0).sqrt(), foreach=True)  # origin


@expect(forward_op="SqrtBackward0")
def sqrt_gradient_into_fused_adam():
    train_through(lambda y: (y * 0).sqrt(), fused=True)  # origin


@expect(op="aten::sqrt", reached="state")
def gradient_of_discarded_branch():
    train_through(lambda y: torch.where(y > 0, y.sqrt(), 0))  # origin


@expect(op="aten::log_")
def in_place_on_a_strided_view():
    train_through(lambda y: y.clone().t()[::2].log_())  # origin


@expect(op="aten::log")
def out_argument():
    train_through(lambda y: y + torch.log(y.detach(), out=torch.empty(0)))  # origin


@expect(op="aten::log")
def boxed_call():
    train_through(lambda y: torch.ops.aten.log.default(y * 1))  # origin


@expect(op="aten::_foreach_log")
def foreach_op():
    train_through(lambda y: torch._foreach_log([y.exp(), y])[1])  # origin


@expect(op="aten::to")
def cast_to_float16():
    train_through(lambda y: (y * 1e6).half().float())  # origin


@expect(op="aten::to", kind="inf")
def cast_of_integers_to_float16():
    train_through(lambda y: y * (torch.arange(4) * 30000).half())  # origin


@expect(op="aten::to", kind="nan")
def cast_to_float8():
    def quantise(y):
        small = (y.detach() * 1e4).to(torch.float8_e4m3fnuz)  # origin
        return y * small.float()

    train_through(quantise)


@expect(op="aten::sqrt")
def bfloat16():
    train_through(lambda y: y.bfloat16().sqrt())  # origin


@expect(op="aten::acosh")
def float64():
    train_through(lambda y: y.double().acosh())  # origin


@expect(op="aten::div")
def complex_phase():
    def phase(y):
        spectrum = torch.fft.rfft(y * 0)
        unit = spectrum / spectrum.abs()  # origin
        return torch.fft.irfft(unit)

    train_through(phase)


@expect(op="aten::div")
def sparse_values():
    model = mlp()
    adjacency = torch.eye(4).to_sparse() / 0  # origin
    train(model, lambda: (adjacency @ model(torch.ones(4, 16))).sum())


@expect(op="aten::sqrt")
def compressed_sparse_values():
    model = mlp()
    adjacency = (-torch.eye(4)).to_sparse_csr().sqrt()  # origin
    train(model, lambda: (adjacency @ model(torch.ones(4, 16))).sum())


@expect(op="aten::log")
def under_vmap():
    train_through(lambda y: torch.vmap(torch.log)(y))  # origin


@expect(op="aten::log", reached="loss")
def under_a_default_device():
    with torch.device("cpu"):
        train_through(lambda y: y.log())  # origin


@expect(forward_op="AcosBackward0")
def angle_between_equal_vectors():
    train_through(lambda y: (y / y.detach()).acos())  # origin


@expect(op="aten::var", says="fewer than two elements")
def variance_of_one_sample():
    train_through(lambda y: y / y[:1].var(0))  # origin


@expect(op="aten::log")
def seven_dimensions():
    train_through(lambda y: y.view(2, 2, 2, 1, 2, 1, 2).transpose(0, 6).log())  # origin


@expect(op="aten::softmax", kind="nan")
def fully_masked_row():
    hidden = torch.zeros(8, 4, dtype=torch.bool)
    hidden[3] = True

    def attend(y):
        y = y.masked_fill(hidden, -INF)
        return y.softmax(-1)  # origin

    train_through(attend)


@expect(op="aten::softmax")
def fully_masked_row_by_a_tensor_constant():
    def attend(y):
        y = torch.where(y > 9, y, torch.tensor(-INF))
        return y.softmax(-1)  # origin

    train_through(attend)


@expect(op="aten::masked_fill", reached="loss")
def label_on_a_masked_class():
    model = mlp()

    def loss():
        logits = model(torch.randn(8, 16)).masked_fill(torch.arange(4) == 0, -INF)  # origin
        return F.cross_entropy(logits, torch.zeros(8, dtype=torch.long))

    train(model, loss)


@expect(op="aten::softmax", name="encoder.layers.3.attn")
def module_path():
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            layers = (nn.ModuleDict({"attn": nn.MultiheadAttention(8, 2)}) for _ in range(4))
            self.layers = nn.ModuleList(layers)

        def forward(self, x):
            for index, layer in enumerate(self.layers):
                padding = torch.full((2, 5), index == 3)
                x = layer["attn"](x, x, x, key_padding_mask=padding)[0]  # origin
            return x

    model = nn.Sequential(OrderedDict(encoder=Encoder()))
    train(model, lambda: model(torch.randn(5, 2, 8)).sum())


class Root(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return (x.abs() * self.factor).sqrt()  # origin of Root


@expect(forward_op="SqrtBackward0", name="blocks.2", mark="of Root")
def module_path_of_a_backward_op():
    blocks = nn.Sequential(Root(1), Root(1), Root(0), nn.Identity())
    model = nn.Sequential(OrderedDict(stem=mlp(), blocks=blocks))
    train(model, lambda: model(torch.randn(8, 16)).sum())


@expect(op="aten::sqrt", name="second", mark="of Root")
def module_path_after_other_models_have_died():
    for _ in range(20):
        nn.Sequential(OrderedDict(a=Root(1), b=Root(1), c=nn.Identity()))(torch.ones(1))
    model = nn.Sequential(OrderedDict(first=mlp(), second=Root(-1)))
    train(model, lambda: model(torch.randn(8, 16)).sum())


@expect(op="aten::log", name="embedding")
def module_path_of_the_very_first_op():
    class Log(nn.Module):
        def forward(self, x):
            return x.log()  # origin

    model = nn.Sequential(OrderedDict(embedding=Log(), rest=mlp()))
    train(model, lambda: model(torch.randn(8, 16)).sum())


@expect(op="aten::log", name="regulariser")
def record_function_scope():
    def regularise(y):
        with torch.profiler.record_function("regulariser"):
            return y.log()  # origin

    train_through(regularise)


@expect(op="aten::sqrt")
def after_a_harmless_birth():
    def head(y):
        y = y + torch.zeros(4).log().exp()
        return (y - 9).sqrt()  # origin

    train_through(head)


@expect(op="aten::div", reached="state")
def ignored_rows_that_poison_the_gradient():
    model = mlp()
    labels = torch.tensor([0, 1, 2, 3, -100, -100, -100, -100])

    def loss():
        logits = model(torch.randn(8, 16)) + torch.zeros(8, 1) / (labels >= 0)[:, None]  # origin
        return F.cross_entropy(logits, labels)

    train(model, loss)


@expect(forward_op="SqrtBackward0")
def checkpointed():
    train_through(lambda y: checkpoint(lambda v: (v * 0).sqrt(), y, use_reentrant=False))  # origin


@expect(forward_op="SqrtBackward0")
def checkpointed_with_reentry():
    def block(v):
        return (v * 0).sqrt()  # origin

    train_through(lambda y: checkpoint(block, y, use_reentrant=True))


@expect(op="aten::sqrt", phase="forward")
def checkpointed_and_born_again():
    def block(v):
        return v.sqrt() * v  # origin

    train_through(lambda y: checkpoint(block, y, use_reentrant=False))


@expect(forward_op="BrokenBackward")
def custom_function():
    class Broken(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 1

        @staticmethod
        def backward(context, gradient):
            return gradient / 0  # origin

    train_through(lambda y: Broken.apply(y))


@expect(op="aten::div", phase="backward")
def gradient_hook():
    def hooked(y):
        y.register_hook(lambda gradient: gradient / gradient.std())  # origin
        return y

    train_through(hooked)


@expect(phase="backward")
def second_derivative():
    model = mlp()

    def penalty():
        x = torch.randn(8, 16, requires_grad=True)
        y = (model(x) * 0).pow(1.5)  # origin
        return torch.autograd.grad(y.sum(), x, create_graph=True)[0].sum()

    train(model, penalty)


@expect(forward_op="SqrtBackward0")
def whole_loop_on_another_thread():
    thread = threading.Thread(target=train_through, args=[lambda y: (y * 0).sqrt()])  # origin
    thread.start()
    thread.join()


@expect(forward_op="SqrtBackward0")
def backward_on_another_thread():
    model = mlp()
    loss = (model(torch.ones(16)) * 0).sqrt().sum()  # origin
    thread = threading.Thread(target=loss.backward)
    thread.start()
    thread.join()
    torch.optim.SGD(model.parameters()).step()


@expect(forward_op="SqrtBackward0", phase="backward")
def hidden_by_a_loss_scaler():
    model = mlp()

    def loss():
        return (model(torch.randn(8, 16)).float() * 0).sqrt().mean()  # origin

    train_scaled(model, loss, scale=65536.0)


@expect(op="aten::exp", reached="loss")
def forward_overflow_under_a_loss_scaler():
    model = mlp()
    train_scaled(model, lambda: (classify(model) + 99).exp(), steps=3)  # origin


@expect(op="aten::log")
def loss_of_shape_one():
    torch.zeros(1, requires_grad=True).log().backward()  # origin


@expect(op="aten::log")
def functional_gradient():
    torch.func.grad(lambda x: x.log().sum())(torch.zeros(3))  # origin


@expect(forward_op="LogBackward0")
def explicit_gradient():
    weight = torch.zeros(3, requires_grad=True)
    weight.log().backward(torch.ones(3))  # origin
    torch.optim.SGD([weight]).step()


@expect(op="aten::square")
def divergence():
    model, x = nn.Linear(4, 1), torch.randn(8, 4) * 9
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    train(model, lambda: model(x).square().mean(), optimizer, steps=60)  # origin


@expect(op="aten::log", escaped=True)
def inference_to_item():
    with torch.inference_mode():
        torch.zeros(3).log().mean().item()  # origin


@expect(op="aten::log", escaped=True)
def inference_to_numpy():
    torch.zeros(3).log().numpy()  # origin


@expect(op="aten::sqrt", escaped=True)
def inference_to_list():
    with torch.no_grad():
        mlp()(torch.ones(16)).sub(9).sqrt().tolist()  # origin


@expect(op="cases::log", escaped=True)
def custom_operator():
    torch.library.define("cases::log", "(Tensor x) -> Tensor")
    torch.library.impl("cases::log", "cpu", torch.log)
    torch.ops.cases.log(torch.zeros(2)).sum().item()  # origin


@expect(op="aten::batch_norm", reached="output")
def negative_running_variance():
    norm = nn.BatchNorm1d(2).eval()
    norm.running_var = -torch.ones(2)
    norm(torch.ones(3, 2)).sum().item()  # origin
