"""Common recipes that hold Inf or NaN on the way, and must raise no alarm."""

import copy
import io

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
from torch import distributions, nn, optim
from torch.nn.utils import prune, rnn


@expect()
def packed_sequences_padded_with_nan():
    model = nn.LSTM(4, 4, 2, bidirectional=True)
    padded = rnn.pad_sequence([torch.randn(5, 4), torch.randn(2, 4)], padding_value=NAN)

    def loss():
        states = model(rnn.pack_padded_sequence(padded, [5, 2]))[0]
        return rnn.pad_packed_sequence(states, padding_value=-INF)[0].max(0).values.mean()

    train(model, loss)


@expect()
def invalid_actions():
    def loss(y):
        policy = distributions.Categorical(logits=y.masked_fill(torch.arange(4) == 0, -INF))
        return policy.log_prob(policy.sample()) + policy.entropy()

    train_through(loss)


@expect()
def beam_search_between_steps():
    model = mlp()
    for _ in range(2):
        train(model, lambda: classify(model))
        with torch.no_grad():
            scores = torch.tensor([0, -INF, -INF])
            for _ in range(3):
                next_scores = scores[:, None] + model(torch.randn(3, 16)).log_softmax(-1)
                scores = next_scores.flatten().topk(3).values
            scores.tolist()


@expect()
def graph_with_an_isolated_node():
    adjacency = torch.ones(8, 8)
    adjacency[3] = adjacency[:, 3] = 0
    scale = adjacency.sum(1).pow(-0.5)
    scale[scale.isinf()] = 0
    groups = torch.tensor([0, 0, 1, 1, 3, 3, 3, 3])[:, None].expand(8, 4)

    def pool(y):
        mixed = scale[:, None] * adjacency * scale @ y
        peaks = torch.full((4, 4), -INF).scatter_reduce(0, groups, mixed, "amax")
        return peaks.masked_fill(peaks.isinf(), 0)

    train_through(pool)


@expect()
def metric_kept_in_a_buffer():
    class Scored(nn.Linear):
        def __init__(self):
            super().__init__(16, 4)
            self.register_buffer("best", torch.tensor(INF))
            self.register_buffer("history", torch.full((4,), NAN))

    model = Scored()
    for epoch in range(4):
        train(model, lambda: classify(model))
        with torch.no_grad():
            loss = classify(model)
            model.history[epoch] = loss
            model.best = torch.minimum(model.best, loss)
            hits = torch.tensor([1.0, 0, 2])
            (hits / hits).nanmean().item()


@expect()
def mask_that_grows_in_a_buffer():
    class Causal(nn.Linear):
        def __init__(self):
            super().__init__(4, 4)
            self.register_buffer("mask", torch.zeros(0, 0))

        def forward(self, x):
            if len(self.mask) < len(x):
                self.mask = torch.ones(len(x), len(x)).tril().log()
            return (super().forward(x) @ x.T + self.mask).softmax(-1)

    model, lengths = Causal(), iter(range(2, 9))
    train(model, lambda: model(torch.randn(next(lengths), 4)).square().mean())


@expect()
def mask_buffer_that_is_added_to():
    class Blocking(nn.Linear):
        def __init__(self):
            super().__init__(16, 4)
            self.register_buffer("blocked", torch.zeros(4))

        def forward(self, x):
            return (super().forward(x) + self.blocked).softmax(-1)

    model = Blocking()
    for action in range(3):
        train(model, lambda: model(torch.ones(16)).square().sum())
        model.blocked[action] -= INF


@expect()
def step_skipped_when_the_gradient_norm_is_not_finite():
    model = mlp()
    optimizer = optim.Adam(model.parameters())
    for step in range(4):
        optimizer.zero_grad(set_to_none=False)
        (model(torch.randn(8, 16)).square() * (step != 2)).sum().sqrt().backward()
        if nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
            optimizer.step()


@expect()
def gradients_cleaned_by_a_hook():
    model = mlp()
    for weight in model.parameters():
        weight.register_hook(lambda gradient: gradient.nan_to_num(0, 0, 0))
    train(model, lambda: (model(torch.ones(16)) * 0).sqrt().sum())


@expect()
def infinite_gradient_clipped_by_value():
    weight = torch.zeros(3, requires_grad=True)
    weight.sqrt().sum().backward()
    nn.utils.clip_grad_value_([weight], 1.0)
    optim.SGD([weight]).step()


@expect()
def scaler_with_accumulation_two_optimizers_and_an_average():
    model = mlp()
    average = copy.deepcopy(model)
    optimizers = optim.SGD(model[0].parameters(), 0.1, 0.9), optim.AdamW(model[3:].parameters())
    scaler = torch.amp.GradScaler("cpu", 2.0**24)
    for batch in range(24):
        with torch.autocast("cpu", torch.float16):
            losses = classify(model) / 2, model(torch.randn(8, 16)).square().mean()
        torch.autograd.backward(scaler.scale(losses))
        if batch % 2:
            for optimizer in optimizers:
                scaler.step(optimizer)
                optimizer.zero_grad()
            scaler.update()
            torch._foreach_lerp_(
                [w.data for w in average.parameters()], [w.data for w in model.parameters()], 0.1
            )
    assert scaler.get_scale() < 2**22


@expect()
def scaled_gradient_penalty():
    model = mlp()
    optimizer, scaler = optim.Adam(model.parameters()), torch.amp.GradScaler("cpu", 2.0**20)
    for _ in range(12):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = classify(model)
        scaled = torch.autograd.grad(scaler.scale(loss), model.parameters(), create_graph=True)
        penalty = sum((each / scaler.get_scale()).square().sum() for each in scaled).sqrt()
        scaler.scale(loss + penalty).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() < 2**20


@expect()
def hand_written_scaler_with_master_weights():
    model = mlp().half()
    masters = [weight.detach().float().requires_grad_() for weight in model.parameters()]
    optimizer, scale = optim.Adam(masters), torch.tensor(3e5)
    for _ in range(12):
        model.zero_grad()
        (scale * model(torch.randn(8, 16).half()).square().mean()).backward()
        for master, weight in zip(masters, model.parameters(), strict=True):
            master.grad = weight.grad.float() / scale
        if not all(master.grad.isfinite().all() for master in masters):
            scale /= 2
            continue
        optimizer.step()
        for master, weight in zip(masters, model.parameters(), strict=True):
            weight.data.copy_(master)
    assert scale < 1e5


@expect()
def crf_with_forbidden_transitions():
    transitions = nn.Parameter(torch.randn(4, 4))
    with torch.no_grad():
        transitions[0, 1] = -INF
    for kind in optim.AdamW, optim.SGD, optim.RMSprop:
        train(None, lambda: transitions.logsumexp(1).sum(), kind([transitions]))
    average = transitions.detach().clone()
    average.mul_(0.9).add_(transitions.detach(), alpha=0.1)


@expect()
def pruned_quantised_and_resumed():
    fill_new_memory_with_nan()
    model, file = mlp(), io.BytesIO()
    prune.l1_unstructured(model[0], "weight", 0.5)
    model.append(torch.ao.quantization.FakeQuantize())
    optimizer = optim.NAdam(model.parameters())
    plateau = optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    train(model, lambda: classify(model), optimizer)
    torch.save([model.state_dict(), optimizer.state_dict(), torch.tensor(INF)], file)
    file.seek(0)
    weights, state, _ = torch.load(file)
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)
    train(model, lambda: classify(model), optimizer)
    plateau.step(classify(model).item())


@expect()
def hardest_negatives():
    def triplet(y):
        distances = torch.cdist(y, y)
        nearest = (distances + torch.full((8,), INF).diag()).min(1).values
        return F.relu(distances.amax(1) - nearest + 1)

    train_through(triplet)


@expect()
def mixture_of_experts():
    def route(y):
        best, chosen = y.topk(2)
        gates = torch.full_like(y, -INF).scatter(1, chosen, best).softmax(1)
        return gates * y + torch.special.entr(gates.detach())

    train_through(route)


@expect()
def observations_with_gaps():
    series = torch.from_numpy(np.where(np.eye(8, 4), NAN, 1).astype(np.float32))
    filled = torch.where(series.isnan(), series.nanmean(0), series)
    train_through(lambda y: (y - filled).square() * series.isfinite())
    train_through(lambda y: (y - series).masked_select(series.isfinite()).square())


@expect()
def input_that_takes_gradients_and_is_refilled():
    model, x = mlp(), torch.zeros(16, requires_grad=True)
    for value in 1.0, NAN:
        with torch.no_grad():
            x.copy_(torch.full((16,), value))
            x.nan_to_num_()
        model(x).sum().backward()


@expect()
def saliency_of_masked_logits():
    x = torch.randn(16, requires_grad=True)
    logits = mlp()(x).masked_fill(torch.arange(4) == 0, -INF)
    for index in range(4):
        torch.autograd.grad(logits, x, torch.eye(4)[index], retain_graph=True)


@expect()
def batch_norm_under_a_scaler():
    model = nn.Sequential(nn.Linear(16, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 4))
    assert train_scaled(model, lambda: classify(model)) < 2**22
