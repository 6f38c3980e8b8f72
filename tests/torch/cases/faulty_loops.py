"""Faults as people report them, in data, hooks and training loops."""

import copy
import math

import numpy as np
import torch
import torch.nn.functional as F
from parts import NAN, classify, expect, mlp, train, train_scaled, train_through
from torch import nn, optim
from torch.utils.data import DataLoader


@expect(phase="input")
def missing_labels_masked_too_late():
    labels = torch.tensor(np.float32([1, NAN, 2, 3]))  # origin
    train_through(lambda y: (y - labels).square().nanmean())


@expect(op="aten::reciprocal")
def class_that_is_absent():
    model, labels = mlp(), torch.tensor([0, 1, 2, 0, 1, 2, 0, 1])
    weights = len(labels) / torch.bincount(labels, minlength=4)  # origin
    criterion = nn.CrossEntropyLoss(weights, label_smoothing=0.1)
    train(model, lambda: criterion(model(torch.randn(8, 16)), labels))


@expect(op="aten::div")
def constant_column():
    table = torch.randn(32, 16)
    table[:, 3] = 1
    table = (table - table.mean(0)) / table.std(0)  # origin
    model = mlp()
    for batch in DataLoader(table, 8, shuffle=True):
        train(model, lambda x=batch: model(x).mean(), steps=1)


@expect(phase="input")
def pretrained_vectors_with_a_hole():
    vectors = np.ones((9, 16), np.float32)
    vectors[7] = NAN
    table = nn.Embedding(9, 16)
    table.weight.data.copy_(torch.from_numpy(vectors))  # origin
    model = nn.Sequential(table, mlp())
    optimizer = optim.Adam(model.parameters())
    for token in range(9):
        train(model, lambda token=token: model(torch.tensor([token])).sum(), optimizer, steps=1)


@expect(phase="input")
def legacy_constructor():
    rewards = torch.FloatTensor([1, NAN, 1, 1])  # origin
    train_through(lambda y: y * rewards)


@expect(phase="input")
def legacy_constructor_from_an_array():
    rewards = torch.Tensor(np.array([1, NAN, 1, 1]))  # origin
    train_through(lambda y: y * rewards)


@expect(fault="cast-overflow")
def array_of_doubles_cast_on_entry():
    rewards = torch.tensor(np.array([1, 1e300, 1, 1]), dtype=torch.float32)  # origin
    train_through(lambda y: y * rewards)


@expect(op="aten::div")
def through_a_python_number():
    def weigh(y):
        share = (y > 99).sum() / (y > 99).sum()  # origin
        return y * share.item()

    train_through(weigh)


@expect(op="aten::div")
def unused_code_in_a_codebook():
    class Quantiser(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("codes", torch.eye(4) * torch.tensor([1, 1, 1, 99]))

        def forward(self, x):
            chosen = F.one_hot(torch.cdist(x, self.codes).argmin(1), 4).float()
            quantised = chosen @ self.codes
            self.codes.data = chosen.T @ x.detach() / chosen.sum(0)[:, None]  # origin
            return x + (quantised - x).detach()

    train_through(Quantiser())


@expect(op="aten::_weight_norm")
def weight_norm_of_zeros():
    layer = nn.Linear(16, 4)
    nn.init.zeros_(layer.weight)
    model = nn.utils.parametrizations.weight_norm(layer)
    train(model, lambda: model(torch.ones(16)).sum())  # origin


@expect(op="aten::div", phase="backward")
def custom_backward_in_a_module():
    class Root(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            result = x.sqrt()
            context.save_for_backward(result)
            return result

        @staticmethod
        def backward(context, gradient):
            return gradient / (2 * context.saved_tensors[0])  # origin

    train_through(lambda y: Root.apply(y.relu()) + Root.apply(y * 0))


@expect(op="aten::log")
def custom_forward():
    class Log(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.log()  # origin

        @staticmethod
        def backward(context, gradient):
            return gradient

    train_through(lambda y: Log.apply(y))


@expect(op="aten::div")
def hook_on_a_parameter():
    def normalise(gradient):
        return gradient / gradient.norm()  # origin

    model = nn.Linear(2, 2)
    model.weight.register_hook(normalise)
    train(model, lambda: model(torch.zeros(2)).sum())


@expect(op="aten::div")
def backward_hook_on_a_module():
    def normalise(module, inputs, outputs):
        return (inputs[0] / (inputs[0] * 0).norm(),)  # origin

    model = mlp()
    model[4].register_full_backward_hook(normalise)
    train(model, lambda: model(torch.randn(8, 16)).mean())


@expect(forward_op="SqrtBackward0")
def per_sample_gradients():
    model = nn.Linear(4, 1, bias=False)

    def loss(weights, x):
        return torch.func.functional_call(model, weights, x).square().sum().sqrt()  # origin

    weights = {name: each.detach() for name, each in model.named_parameters()}
    gradients = torch.vmap(torch.func.grad(loss), (None, 0))(weights, torch.eye(5, 4))
    model.weight.grad = gradients["weight"].mean(0)
    optim.SGD(model.parameters()).step()


@expect(forward_op="SqrtBackward0")
def functional_training_loop():
    def loss(weight, scale):
        return (weight * scale).square().sum().sqrt()  # origin

    weight = torch.ones(3)
    for step in range(5):
        weight = weight - 0.1 * torch.func.grad(loss)(weight, step != 2)


@expect(forward_op="SqrtBackward0", step=2)
def loop_with_autograd_grad():
    weight = torch.ones(3, requires_grad=True)
    for step in range(3):
        loss = (weight * (step != 2)).square().sum().sqrt()  # origin
        (gradient,) = torch.autograd.grad(loss, weight)
        with torch.no_grad():
            weight -= 0.1 * gradient


@expect(op="aten::div", reached="state")
def sharpness_aware_step():
    model = nn.Linear(2, 2, bias=False)
    optimizer = optim.SGD(model.parameters())
    for _ in range(2):
        model(torch.zeros(2)).sum().backward()
        with torch.no_grad():
            nudge = model.weight.grad / model.weight.grad.norm()  # origin
            model.weight.add_(nudge)
        model(torch.zeros(2)).sum().backward()
        with torch.no_grad():
            model.weight.sub_(nudge)
        optimizer.step()


@expect(fault="overflow")
def learning_rate_too_high_for_a_deep_network():
    model = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 32), nn.Linear(32, 1))
    x, optimizer = torch.randn(64, 4) * 50, optim.SGD(model.parameters(), 0.5, 0.9)
    train(model, lambda: F.mse_loss(model(x), x[:, :1]), optimizer, steps=20)  # origin


@expect(op="aten::exp", reached="loss")
def variational_autoencoder_under_a_scaler():
    model, batches = mlp(), iter(range(99))

    def loss():
        mean, log_variance = (model(torch.randn(8, 16)) * (60 if next(batches) > 9 else 1)).chunk(
            2, 1
        )
        spread = log_variance.exp()  # origin
        return (mean + spread * torch.randn_like(mean)).float().square().mean()

    train_scaled(model, loss, steps=14)


@expect(op="aten::log", step=0)
def one_fault_in_several_layers():
    class Block(nn.Linear):
        def forward(self, x):
            return super().forward(x).relu().log()  # origin

    model = nn.ModuleList(Block(16, 4) for _ in range(3))
    train(model, lambda: sum(block(torch.randn(8, 16)).mean() for block in model))


@expect(op="aten::sqrt")
def real_fault_beside_a_computed_mask():
    def attend(y):
        bias = torch.ones(8, 4).tril().log()
        scores = (y - 0.5).sqrt()  # origin
        return (scores + bias).softmax(-1).square()

    train_through(attend)


@expect(op="aten::log")
def real_fault_beside_missing_labels():
    labels, shifts = torch.tensor([NAN, 1, 2, 3]), iter([9, 9, 0, 0])

    def loss(y):
        predicted = (y + next(shifts)).log()  # origin
        return (predicted - labels)[:, ~labels.isnan()].abs()

    train_through(loss)


@expect(op="aten::sqrt")
def target_network():
    online = nn.Linear(4, 2)
    target, optimizer = copy.deepcopy(online), optim.RMSprop(online.parameters())
    replay = torch.zeros(16, 5)
    for step in range(12):
        replay[step] = torch.cat([torch.randn(4), torch.tensor([6.0 - step]).sqrt()])  # origin
        batch = replay[: step + 1]
        with torch.no_grad():
            wanted = batch[:, 4] + 0.9 * target(batch[:, :4]).max(1).values
        optimizer.zero_grad()
        F.smooth_l1_loss(online(batch[:, :4])[:, 0], wanted).backward()
        optimizer.step()
        target.load_state_dict(online.state_dict())


@expect(op="aten::div")
def diffusion_schedule_that_ends_at_zero():
    kept = torch.cos(torch.linspace(0, 1, 4) * math.pi / 2).clamp(min=0) ** 2
    weights = torch.ones(4) / (1 - kept)  # origin
    steps = iter([1, 2, 0, 3])
    train_through(lambda y: y.square() * weights[next(steps)])


@expect(op="aten::pow")
def isolated_node_in_a_graph():
    adjacency = torch.ones(8, 8)
    adjacency[3] = adjacency[:, 3] = 0
    scale = adjacency.sum(1).pow(-0.5)  # origin
    normalised = scale[:, None] * adjacency * scale
    train_through(lambda y: normalised @ y)


@expect(op="aten::log")
def fault_that_comes_and_goes_while_steps_are_skipped():
    model, batches = mlp(), iter(range(99))
    train_scaled(model, lambda: (classify(model) * (next(batches) % 5 != 4)).log())  # origin
