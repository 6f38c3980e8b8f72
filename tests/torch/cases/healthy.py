"""Runs that hold Inf or NaN on purpose, or use unusual tensors, and must raise no alarm."""

import contextlib
import copy

import numpy as np
import torch
import torch.nn.functional as F
from parts import (
    INF,
    NAN,
    classify,
    expect,
    fill_new_memory_with_nan,
    mlp,
    train,
    train_scaled,
    train_through,
)
from torch import nn, optim
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

FUTURE = [[column > row for column in range(6)] for row in range(6)]


@expect()
def optimizers():
    for kind, options in [
        (optim.SGD, {"lr": 0.1, "momentum": 0.9}),
        (optim.Adam, {"foreach": True}),
        (optim.AdamW, {"fused": True}),
        *(
            (kind, {})
            for kind in (
                optim.RMSprop,
                getattr(optim, "Adafactor", optim.Adagrad),
                optim.Adamax,
                optim.Rprop,
            )
        ),
    ]:
        model = mlp()
        train(model, lambda model=model: classify(model), kind(model.parameters(), **options))


@expect()
def lbfgs():
    model, x = mlp().eval(), torch.randn(8, 16)
    optimizer = optim.LBFGS(model.parameters(), line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        return loss

    for _ in range(3):
        optimizer.step(closure)


@expect()
def optimizer_that_masks_its_own_scratch_values():
    class Trusting(optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for weight in self.param_groups[0]["params"]:
                ratio = weight.norm().div_(weight.grad.norm())
                weight.sub_(ratio.nan_to_num_(1, 1) * weight.grad)

    model = nn.Linear(2, 2)
    train(model, lambda: model(torch.zeros(2)).sum(), Trusting(model.parameters(), {}))


@expect()
def gradient_clipping():
    model = mlp()
    for norm in 2.0, INF:
        train(model, lambda: classify(model), clip_norm=norm)


@expect()
def gradients_cleaned_before_the_step():
    weight = torch.zeros(3, requires_grad=True)
    weight.sqrt().sum().backward()
    weight.grad.nan_to_num_(0, 0, 0)
    optim.Adam([weight]).step()


@expect()
def convolution_and_batch_norm():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2, padding=1)
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)).to(memory_format=torch.channels_last)
    train(model, lambda: model(torch.randn(4, 3, 12, 12)).square().mean())
    model.eval()(torch.randn(4, 3, 12, 12)).sum().item()


@expect()
def transformer_with_masks():
    model = nn.Transformer(16, 2, 1, 1, 32, batch_first=True)
    padding = torch.arange(6) >= torch.tensor([[6], [3]])
    masks = {f"{name}_key_padding_mask": padding for name in ("src", "tgt", "memory")}

    def loss():
        x, causal = torch.randn(2, 6, 16), model.generate_square_subsequent_mask(6)
        return model(x, x.flip(0), tgt_mask=causal, **masks).square().mean()

    train(model, loss)
    model.eval()
    with torch.no_grad():
        loss().item()


@expect()
def attention_weights():
    model, x = nn.MultiheadAttention(16, 2, batch_first=True), torch.randn(2, 6, 16)
    train(model, lambda: model(x, x, x, attn_mask=torch.tensor(FUTURE))[0].square().mean())


@expect()
def fused_attention_with_an_empty_row():
    model, allowed = nn.Linear(8, 8), ~torch.tensor(FUTURE)
    allowed[2] = torch.__version__ < "2.5"  # until then an empty row truly gives NaN
    variants = {"is_causal": True}, {"attn_mask": allowed}, {"attn_mask": allowed, "dropout_p": 0.1}

    def loss():
        q = model(torch.randn(2, 2, 6, 8))
        return sum(F.scaled_dot_product_attention(q, q, q, **each) for each in variants).mean()

    train(model, loss)


@expect()
def hand_written_masks():
    model, future = nn.Linear(8, 8), torch.tensor(FUTURE)

    def loss():
        q = model(torch.randn(6, 8))
        scores = q @ q.T
        masked = (
            scores.masked_fill(future, -INF),
            scores + torch.zeros(6, 6).masked_fill_(future, -INF),
            torch.where(future, -INF, scores),
            scores + (~future).float().log(),
            scores + torch.from_numpy(np.where(FUTURE, -np.inf, 0)).float(),
        )
        return sum(each.softmax(-1) for each in masked).square().mean()

    train(model, loss)


@expect()
def weights_that_hold_a_mask():
    transitions = nn.Parameter(torch.randn(4, 4))
    optimizer = optim.Adam([transitions])
    for _ in range(3):
        optimizer.zero_grad()
        transitions.logsumexp(1).sum().backward()
        optimizer.step()
        transitions.data[:, 0] = -INF
        transitions.data[torch.tensor([1]), 1] = -INF
        transitions.data.masked_fill_(torch.eye(4) > 0, -INF)


@expect()
def buffers_that_start_or_are_reset_at_infinity():
    class Peak(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("peak", torch.full((2,), -INF))

        def forward(self, x):
            self.peak.copy_(torch.maximum(self.peak, x))

    peak = Peak()
    first = copy.deepcopy(peak.state_dict())
    for reset in (
        lambda: peak.peak.fill_(-INF),
        lambda: peak.peak.copy_(torch.full((2,), -INF)),
        lambda: peak.load_state_dict(first),
    ):
        peak(torch.randn(2))
        reset()


@expect()
def quantisation_observer():
    observer = torch.ao.quantization.MinMaxObserver()
    observer.min_val.item()
    observer(torch.randn(9))
    observer.calculate_qparams()
    observer.reset_min_max_vals()


@expect()
def bfloat16_autocast():
    model = mlp()
    train(model, torch.autocast("cpu", torch.bfloat16)(lambda: classify(model)))


@expect()
def loss_scaler():
    model = mlp()
    assert train_scaled(model, lambda: classify(model)) < 2**22


@expect()
def loss_scaler_with_fused_adam():
    model = mlp()
    assert train_scaled(model, lambda: classify(model), fused=True) < 2**22


@expect()
def loss_scaler_with_a_float16_loss():
    model = mlp()
    train_scaled(model, lambda: (model(torch.randn(8, 16)) * 3).abs().mean(), scale=65536.0)


@expect()
def hand_written_loss_scaler():
    model, scale = mlp().half(), 2.0**20
    optimizer = optim.SGD(model.parameters(), 1e-9)
    for _ in range(12):
        optimizer.zero_grad()
        (model(torch.randn(8, 16).half()).square().mean() * scale).backward()
        if all(weight.grad.isfinite().all() for weight in model.parameters()):
            optimizer.step()
        else:
            scale /= 2
    assert scale < 2**16


@expect()
def cache_in_an_unwritten_buffer():
    class Cached(nn.Linear):
        def forward(self, x, position):
            self.keys[:, position] = x
            return (super().forward(x)[:, None] * self.keys[:, : position + 1]).sum()

    fill_new_memory_with_nan()
    model, positions = Cached(4, 4), iter(range(4))
    model.register_buffer("keys", torch.empty(2, 8, 4))
    train(model, lambda: model(torch.randn(2, 4), next(positions)))


@expect()
def lazy_and_parametrised_modules():
    fill_new_memory_with_nan()
    normalised = nn.utils.parametrizations.spectral_norm(nn.Linear(8, 4))
    model = nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), normalised)
    classify(model)
    train(model, lambda: classify(model))
    with torch.device("meta"):
        late = mlp()
    late.to_empty(device="cpu").load_state_dict(mlp().state_dict())
    train(late, lambda: classify(late))


@expect()
def partly_written_memory():
    fill_new_memory_with_nan()
    buffer = torch.empty(64)
    buffer.view(2, -1).t()[0].fill_(1)
    buffer[torch.tensor([1, 2, 3])] = 2.0
    train_through(lambda y: y * buffer[:4])
    torch.ones(2).resize_(64).normal_().sum().item()
    torch.exp(torch.ones(64), out=torch.empty(64)).sum().item()


@expect()
def guarded_singularities():
    model, x = nn.Linear(4, 4), torch.tensor([[1, NAN, 0, 2.0]])

    def loss():
        y = model(x.nan_to_num())
        zero = y * 0
        terms = zero.abs().pow(y.abs() + 1), torch.where(x > 0, x.log(), 0), y.clamp(max=INF)
        return zero.norm() + zero.std() + (sum(terms) + torch.xlogy(zero.detach(), y.abs())).sum()

    train(model, loss)


@expect()
def ctc_with_impossible_targets():
    model, targets = nn.LSTM(4, 5), torch.ones(2, 5, dtype=torch.long)

    def loss():
        scores = model(torch.randn(6, 2, 4))[0].log_softmax(-1)
        return F.ctc_loss(scores, targets, [6, 6], [2, 5], zero_infinity=True)

    train(model, loss)


@expect()
def sampling():
    logits = torch.randn(2, 9)
    logits[logits < logits.topk(3)[0][:, -1:]] = -INF
    distribution = torch.distributions.Categorical(logits=logits)
    distribution.entropy().sum().item()
    distribution.sample()


@expect()
def metrics_that_are_not_finite():
    (torch.zeros(()) / 0).item()
    torch.tensor(100.0).exp().item()
    torch.tensor(INF).item()


@expect()
def bad_batch_is_skipped():
    loss = mlp()(torch.ones(16)).log().sum()
    torch.ones_like(loss)
    assert not loss.isfinite()


@expect()
def missing_labels():
    model, y = mlp(), torch.tensor([1, NAN, 2, 3.0])
    train(model, lambda: F.mse_loss(model(torch.ones(16))[~y.isnan()], y[~y.isnan()]))


@expect()
def targets_with_zero_probability():
    target = torch.tensor([1.0, 0, 0, 0])
    train_through(lambda y: F.kl_div(y.log_softmax(-1), target.expand(8, 4), reduction="sum"))
    train_through(lambda y: (y + target.log()).logsumexp(1))


@expect()
def gradient_penalty():
    model = mlp()

    def loss():
        x = torch.randn(8, 16, requires_grad=True)
        (gradient,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return gradient.norm(dim=1).sub(1).square().mean()

    train(model, loss)


@expect()
def checkpointed_mask():
    def block(y):
        return y.masked_fill(torch.arange(4) == 0, -INF).softmax(-1).square()

    for reentrant in False, True:
        train_through(lambda y, reentrant=reentrant: checkpoint(block, y, use_reentrant=reentrant))


@expect()
def sparse_tensors():
    table = nn.Embedding(9, 4, sparse=True)
    train(table, lambda: table(torch.tensor([1, 2])).sum(), optim.SparseAdam(table.parameters()))
    (torch.eye(3).to_sparse_csr() @ torch.ones(3, 3)).sum().item()
    torch.eye(3).to_sparse().add_(torch.ones(3, 3).to_sparse()).zero_()


@expect()
def tensors_with_no_values():
    torch.zeros(3, device="meta").log()
    with torch._subclasses.FakeTensorMode():
        (torch.zeros(3) / 0).sum()
    torch._efficientzerotensor(3) + 1
    freed = torch.ones(99999)
    freed.untyped_storage().resize_(0)
    freed.detach()
    torch.ones(0, 3).log().sum().item()


@expect()
def wrapped_tensors():
    torch.vmap(torch.func.grad(lambda x: x.sin().sum()))(torch.ones(2, 3))
    torch.func.functionalize(lambda x: x.add_(1))(torch.ones(2))
    for layout in torch.strided, torch.jagged:
        torch.nested.nested_tensor([torch.ones(2, 3), torch.ones(1, 3)], layout=layout).relu()
    torch.ones(2, dtype=torch.cfloat).conj() * 2
    torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8).dequantize()
    with FlopCounterMode(display=False):
        train_through(torch.tanh)


@expect()
def copy_on_write_stays_lazy():
    lazy = torch.ones(4)._lazy_clone()
    lazy + 1
    assert torch._C._is_cow_tensor(lazy)


@expect()
def ops_that_throw_or_resize_their_input():
    with contextlib.suppress(RuntimeError):
        torch.ones(2) @ torch.ones(3)

    torch.library.define("cases::consume", "(Tensor(a!) x, Tensor y) -> Tensor")

    @torch.library.impl("cases::consume", "cpu")
    def consume(x, y):
        y.untyped_storage().resize_(0)
        x.resize_(1 << 20).zero_()
        return torch.zeros(1).log()

    torch.ops.cases.consume(torch.ones(1 << 18), torch.ones(1 << 24))


@expect()
def torchscript():
    traced = mlp().eval()
    if hasattr(torch.jit, "trace"):  # newer releases have dropped it
        traced = torch.jit.trace(traced, torch.ones(1, 16))
    train(traced, lambda: traced(torch.ones(1, 16)).sum())
