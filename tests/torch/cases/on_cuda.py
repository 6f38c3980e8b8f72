"""What is particular to a GPU. `python on_cuda.py NAME` runs one of the plain functions."""

import contextlib
import sys

import numpy as np
import torch
import torch.nn.functional as F
from parts import INF, NAN, expect, mlp, train
from torch import nn, optim


def batch():
    return torch.randn(8, 16).cuda()


def train_through(head, **options):
    model = mlp().cuda()
    train(model, lambda: head(model(batch())).mean(), optim.AdamW(model.parameters(), **options))


def train_scaled(loss_of, steps, **options):
    model, scaler = mlp().cuda(), torch.amp.GradScaler("cuda", 2.0**24)
    optimizer = optim.Adam(model.parameters(), **options)
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.float16):
            loss = loss_of(model(batch()))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return scaler.get_scale()


@expect(phase="input", says="tensor[1] is NaN")
def bad_data_copied_to_the_gpu():
    def scale(y):
        factors = torch.from_numpy(np.float32([1, NAN, 1, 1]))  # origin
        return y * factors.pin_memory().to("cuda", non_blocking=True)

    train_through(scale)


@expect(op="aten::log", says="log(0): input[0, 0] is 0, as are 32 of 32 elements")
def loss_taken_on_the_cpu():
    train_through(lambda y: (y * 0).log().cpu())  # origin


@expect(op="aten::sqrt", escaped=True)
def inference_read_through_numpy():
    with torch.inference_mode():
        scores = (batch() - 9).sqrt()  # origin
        scores.half().cpu().numpy()


@expect(op="aten::exp")
def born_on_a_side_stream():
    side = torch.cuda.Stream()

    def detour(y):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(10_000_000)
            large = (y + 99).exp()  # origin
        torch.cuda.current_stream().wait_stream(side)
        return large

    train_through(detour)


@expect(forward_op="SqrtBackward0", reached="state", fault="sqrt-gradient")
def gradient_into_a_fused_optimizer():
    train_through(lambda y: (y * 0).sqrt(), fused=True)  # origin


@expect(forward_op="SqrtBackward0", reached="loss_scale")
def loss_scale_that_collapses():
    train_scaled(lambda y: (y.float() * 0).sqrt().sum(), 30)  # origin


@expect(op="aten::log")
def born_in_a_triton_kernel():
    compiled = torch.compile(lambda y: (y * 0).log() * 2)  # origin
    train_through(compiled)


@expect(op="aten::log")
def born_in_a_cuda_graph():
    compiled = torch.compile(lambda y: (y * 0).log() * 2, mode="reduce-overhead")  # origin
    train_through(compiled)


@expect(fault="sqrt-gradient")
def born_in_a_compiled_backward_pass():
    compiled = torch.compile(lambda y: (y - y.detach()).sqrt())  # origin
    train_through(compiled)


@expect(op="aten::log", step=6)
def born_in_a_replay_of_a_whole_step():
    model, x, graph = mlp().cuda(), batch().abs(), torch.cuda.CUDAGraph()
    optimizer = optim.AdamW(model.parameters(), capturable=True)

    def step():
        optimizer.zero_grad()
        model(x.log()).mean().backward()  # origin
        optimizer.step()

    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        step()
    with torch.cuda.graph(graph):
        step()
    for replay in range(9):
        x.mul_(replay != 5)
        graph.replay()


@expect(op="reciprocal_of", fault="kernel")
def born_in_a_handwritten_triton_kernel():
    from triton_kernels import reciprocal_of

    def invert(y):
        inverse = torch.empty_like(y)
        reciprocal_of[(1,)](y * 0, inverse, y.numel())  # origin
        return y * inverse

    train_through(invert)


@expect(op="aten::mul_", kind="inf")
def in_a_strided_part_of_a_large_tensor():
    weight = torch.ones(4096, 4096, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    large = weight * 1
    large[4000, 77] = 1e38
    large[:, 1::2] *= 1e3  # origin
    large.sum().backward()


@expect()
def scaled_training_with_each_optimizer():
    for options in {"foreach": False}, {"foreach": True}, {"fused": True}:
        assert train_scaled(lambda y: y.square().mean(), 16, **options) < 2**22


@expect()
def masks_and_discarded_values():
    hidden = torch.ones(8, 8, device="cuda").triu(1).bool()

    def attend(y):
        weights = (y @ y.T).masked_fill(hidden, -INF).softmax(-1)
        bias = torch.zeros(8, 8, device="cuda").masked_fill_(hidden, -INF)
        mixed = F.scaled_dot_product_attention(*[y[None, None]] * 3, bias)[0, 0]
        return weights @ mixed + (y.detach() * 0).log().nan_to_num(neginf=0)

    train_through(attend)


@expect()
def varied_model():
    layer = nn.TransformerEncoderLayer(64, 4, batch_first=True)
    images = nn.Sequential(nn.Conv2d(3, 64, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.Flatten(2))
    model = nn.ModuleList([images, layer, nn.LSTM(64, 8, batch_first=True)]).cuda()

    def loss():
        with torch.autocast("cuda", torch.bfloat16):
            tokens = layer(images(torch.randn(4, 3, 10, 10).cuda()).mT)
        return model[2](tokens.float())[0].square().mean()

    train(model, loss, clip_norm=2.0)


def profiled():
    with torch.profiler.profile() as profile:
        train_through(torch.tanh)
    print(sum(event.device_type.name == "CUDA" for event in profile.events()))


def stopped():
    model = mlp().cuda()
    try:
        train(model, lambda: (model(batch()) * 0).sqrt().sum())
    except FloatingPointError:
        print(all(weight.cpu().isfinite().all() for weight in model.parameters()))


def asserted():
    logits = batch() / 0.0  # asserted
    with contextlib.suppress(RuntimeError):
        torch.multinomial(logits.softmax(-1), 1).sum().item()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
