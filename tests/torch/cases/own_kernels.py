"""Custom kernels and CUDA graphs. Only copies and the kernels of samples.cu compute anything here,
so these cases give the same findings on the null GPU and on a real one."""

import ctypes
import os
from functools import cache
from pathlib import Path

import torch
from parts import NAN, expect

ADD = "_ZN7samples3addIfEEv8addition"
HUGE = 1e38  # the fourth of these overflows a sum


class Addition(ctypes.Structure):
    _fields_ = ("values", ctypes.c_void_p), ("count", ctypes.c_int64), ("amount", ctypes.c_float)


@cache
def kernel_named(name):
    driver, module, kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    source = Path(os.environ["TEST_SAMPLES"]).read_bytes()
    assert driver.cuModuleLoadData(ctypes.byref(module), source) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, name.encode()) == 0
    return driver.cuLaunchKernel, kernel, source


def launch_of(name, *arguments):
    """The function, and its arguments, for the caller's own line to launch."""
    launch, kernel, _ = kernel_named(name)
    values = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    values.owners = arguments
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    return launch, (kernel, 1, 1, 1, 32, 1, 1, 0, stream, values, None)


def divide(x, y):
    quotient = torch.empty_like(x)
    pointers = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, y, quotient))
    launch, arguments = launch_of("divide", *pointers, ctypes.c_int64(x.numel()))
    launch(*arguments)  # origin divide
    return quotient


def add_to(x, amount):
    launch, arguments = launch_of(ADD, Addition(x.data_ptr(), x.numel(), amount))
    launch(*arguments)  # origin add


def on_gpu(*values):
    return torch.tensor(values).cuda()


def take_as_loss(x):
    x.detach()[-1].requires_grad_().backward()


def stepper():
    weight = on_gpu(1.0).requires_grad_()
    weight.grad = on_gpu(0.0)
    return torch.optim.SGD([weight], 0.1).step


def captured(work):
    graph = torch.cuda.CUDAGraph()
    for name in ADD, "divide":
        kernel_named(name)
    with torch.cuda.graph(graph):
        result = work()
    return graph, result


# ---- Custom kernels ----


@expect(op="divide", fault="kernel", kind="inf", mark="divide")
def born_in_a_kernel():
    take_as_loss(divide(on_gpu(1.0, 1.0), on_gpu(1.0, 0.0)))


@expect(op="divide", mark="divide")
def born_from_the_middle_of_a_tensor():
    table = on_gpu(1.0, 1.0, 1.0, 0.0)
    take_as_loss(divide(table[:2], table[2:]))


@expect(phase="input", says="-> divide ->")
def passed_on_by_a_kernel():
    data = torch.tensor([1, NAN])  # origin
    take_as_loss(divide(data.cuda(), on_gpu(1.0, 1.0)))


@expect(op="samples::add", mark="add")
def born_in_place_through_a_struct():
    total = on_gpu(0.0, 0.0)
    for _ in range(4):
        add_to(total, HUGE)
    take_as_loss(total)


@expect(op="divide", mark="divide")
def not_blamed_on_a_later_reader():
    bad = divide(on_gpu(1.0, 1.0), on_gpu(1.0, 0.0))
    divide(on_gpu(1.0, 1.0), bad)
    add_to(bad, 1)
    take_as_loss(bad)


@expect(op="divide", phase="backward", reached="state", mark="divide")
def born_in_a_custom_backward():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x.clone()

        @staticmethod
        def backward(_, gradient):
            return divide(on_gpu(1.0), on_gpu(0.0))

    weight = on_gpu(1.0).requires_grad_()
    torch.optim.SGD([weight], 0.1).step()
    Scale.apply(weight).backward()
    with torch.no_grad():
        weight.copy_(weight.grad)


@expect()
def kernels_with_a_mask():
    mask = on_gpu(1.0, -float("inf"))
    for _ in range(3):
        take_as_loss(divide(on_gpu(1.0, 1.0), mask))


# ---- Graphs ----


@expect(op="samples::add", step=3, reached="loss", mark="add")
def born_in_the_fourth_replay():
    total, step = on_gpu(0.0, 0.0), stepper()

    def train():
        add_to(total, HUGE)
        take_as_loss(total)
        step()

    graph, _ = captured(train)
    for _ in range(200):
        graph.replay()


@expect(op="divide", step=5, says="Inf born in divide at step 5", mark="divide")
def kernel_in_a_graph_with_the_loss_outside():
    x, y, step = on_gpu(1.0, 1.0), on_gpu(1.0, 1.0), stepper()
    graph, quotient = captured(lambda: divide(x, y).clone())
    for divisor in 1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 1.0:
        y.copy_(torch.tensor([1, divisor]))
        graph.replay()
        take_as_loss(quotient)
        step()


@expect(phase="input", step=2)
def bad_batch_through_a_graph():
    batch, step = torch.zeros(2, device="cuda"), stepper()
    graph, result = captured(lambda: batch.clone().clone())
    for value in 1.0, 1.0, NAN:
        data = torch.tensor([1, value])  # origin
        batch.copy_(data)
        graph.replay()
        take_as_loss(result)
        step()


@expect(op="divide", mark="divide")
def graphs_that_are_made_and_dropped():
    x, y = on_gpu(1.0, 1.0), on_gpu(1.0, 1.0)
    for _ in range(5):
        graph, quotient = captured(lambda: divide(x, y))
        graph.replay()
    y.copy_(torch.zeros(2))
    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        graph.replay()
        take_as_loss(quotient)


@expect()
def whole_training_step_in_a_graph():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.Linear(8, 1))
    optimizer = torch.optim.AdamW(model.cuda().parameters(), capturable=True)
    batch = torch.randn(4, 8).cuda()

    def train():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        train()
    graph, _ = captured(train)
    for _ in range(9):
        graph.replay()


# ---- Scans that are held back ----


@expect(op="divide", mark="divide")
def overwritten_before_its_scan_would_leave():
    bad = divide(on_gpu(1.0, 1.0), on_gpu(1.0, 0.0))
    copy = bad.clone()
    bad.copy_(torch.ones(2))
    take_as_loss(copy)


@expect(op="divide", mark="divide")
def released_before_its_scan_would_leave():
    x, y = on_gpu(1.0, 1.0), on_gpu(1.0, 0.0)
    bad = divide(x, y)
    y.untyped_storage().resize_(0)
    del x
    _ = [on_gpu(NAN, NAN) for _ in range(4)]
    take_as_loss(bad)


@expect()
def views_of_unseen_memory_are_not_scanned():
    unseen = torch._C._dynamo.guards._empty_strided_cuda((2,), (1,), torch.float32)
    add_to(unseen, NAN)
    unseen.record_stream(torch.cuda.Stream())
    unseen.view(1, 2).t()
