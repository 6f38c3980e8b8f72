"""Faults as people report them, in losses and models."""

import contextlib

import torch
import torch.nn.functional as F
from parts import INF, expect, mlp, train, train_through
from torch import distributions, nn, optim


@expect(op="aten::ctc_loss", kind="inf")
def ctc_target_longer_than_its_input():
    model, criterion = nn.LSTM(4, 5), nn.CTCLoss()

    def loss():
        scores = model(torch.randn(6, 2, 4))[0].log_softmax(-1)
        return criterion(scores, torch.ones(2, 5, dtype=torch.long), [6, 6], [2, 5])  # origin

    train(model, loss)


@expect(phase="forward")
def relu_rnn_explodes():
    model = nn.RNN(4, 16, nonlinearity="relu")
    nn.init.constant_(model.weight_hh_l0, 1)
    train(model, lambda: model(torch.randn(60, 2, 4))[0][-1].mean())  # origin


@expect(phase="backward")
def gradient_explodes_through_time():
    cell = nn.RNNCell(4, 16, bias=False)
    nn.init.constant_(cell.weight_hh, 1)

    def loss():
        hidden = torch.zeros(2, 16)
        for x in torch.zeros(60, 2, 4):
            hidden = cell(x, hidden)  # origin
        return hidden.sum()

    train(cell, loss, clip_norm=2.0)


@expect(op="aten::div")
def mean_pooling_of_an_empty_sequence():
    model = nn.ModuleList([nn.Embedding(9, 4, padding_idx=0), nn.GRU(4, 4, batch_first=True)])
    tokens = torch.tensor([[1, 2, 0], [0, 0, 0]])

    def loss():
        kept = (tokens > 0).unsqueeze(-1)
        states = model[1](model[0](tokens))[0] * kept
        pooled = states.sum(1) / kept.sum(1)  # origin
        return pooled.square().mean()

    train(model, loss)


@expect(op="aten::std")
def advantages_of_a_last_batch_of_one():
    policy = nn.Linear(4, 3)
    for rows in 4, 1:
        advantages = torch.randn(rows)
        spread = advantages.std()  # origin
        advantages = (advantages - advantages.mean()) / (spread + 1e-8)

        def loss(rows=rows, advantages=advantages):
            chosen = distributions.Categorical(logits=policy(torch.randn(rows, 4)))
            return -(chosen.log_prob(chosen.sample()) * advantages).mean()

        train(policy, loss, steps=1)


@expect(op="aten::log")
def squashed_gaussian_policy():
    policy = nn.Linear(4, 2)

    def loss():
        normal = distributions.Normal(policy(torch.randn(8, 4) * 40), 1.0, validate_args=False)
        sample = normal.rsample()
        correction = torch.log(1 - sample.tanh() ** 2)  # origin
        return (normal.log_prob(sample) - correction).mean()

    train(policy, loss)


@expect(op="aten::exp", reached="state")
def clipped_ratio_hides_an_overflow():
    def surrogate(y):
        ratio = (y + 200).exp()  # origin
        return -torch.min(ratio, ratio.clamp(0.8, 1.2))

    train_through(surrogate)


@expect(op="aten::atanh")
def action_on_the_boundary():
    policy = nn.Linear(4, 2)

    def loss():
        normal = distributions.Normal(policy(torch.randn(8, 4)), 1.0, validate_args=False)
        squashed = distributions.TransformedDistribution(normal, distributions.TanhTransform())
        return -squashed.log_prob(torch.ones(8, 2)).mean()  # origin

    train(policy, loss)


@expect(op="aten::sqrt", reached="error")
def distribution_refuses_its_parameter():
    with contextlib.suppress(ValueError):
        scale = (mlp()(torch.ones(16)) - 9).sqrt()  # origin
        distributions.Normal(0.0, scale)


@expect(op="aten::div", reached="error")
def sampling_at_a_temperature_of_zero():
    with contextlib.suppress(RuntimeError), torch.no_grad():
        logits = mlp()(torch.ones(16)) / 0.0  # origin
        torch.multinomial(logits.softmax(-1), 1)


@expect(op="aten::log", reached="error")
def binary_cross_entropy_refuses_its_input():
    with contextlib.suppress(RuntimeError):
        scores = mlp()(torch.ones(16)).log()  # origin
        F.binary_cross_entropy(scores.sigmoid(), torch.ones(4))


@expect(op="aten::log", escaped=True)
def printed():
    print(torch.zeros(3).log())  # origin


@expect(op="aten::log", step=2)
def saturated_discriminator():
    generator, critic = nn.Linear(2, 2), nn.Linear(2, 1)
    optimizers = [optim.Adam(each.parameters()) for each in (critic, generator)]
    for step in range(4):
        fake = generator(torch.randn(8, 2)) * (1e4 if step >= 1 else 1)
        fooled = torch.log(1 - critic(fake.detach()).sigmoid())  # origin
        optimizers[0].zero_grad()
        (-fooled.mean() - critic(torch.randn(8, 2)).sigmoid().log().mean()).backward()
        optimizers[0].step()
        optimizers[1].zero_grad()
        (-critic(fake).sigmoid().log().mean()).backward()
        optimizers[1].step()


@expect(forward_op="SqrtBackward0")
def gradient_penalty_of_a_dead_critic():
    critic = nn.Sequential(nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, 1))
    nn.init.constant_(critic[0].bias, -99)

    def loss():
        x = torch.randn(8, 2, requires_grad=True)
        y = critic(x)
        (slope,) = torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)
        length = slope.square().sum(1).sqrt()  # origin
        return (length - 1).square().mean()

    train(critic, loss)


@expect(forward_op="SqrtBackward0", step=1)
def accumulated_clipped_and_averaged():
    model = mlp()
    average = optim.swa_utils.AveragedModel(
        model, multi_avg_fn=optim.swa_utils.get_ema_multi_avg_fn(0.9)
    )
    optimizer = optim.AdamW(model.parameters())
    schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=9)
    for batch in range(12):
        error = model(torch.randn(8, 16)) * (batch != 4)
        loss = error.square().mean().sqrt()  # origin
        (loss / 3).backward()
        if batch % 3 == 2:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            average.update_parameters(model)
    average(torch.ones(16)).sum().item()


@expect(forward_op="Atan2Backward0")
def phase_of_a_tiny_number():
    train_through(lambda y: torch.atan2(y * 1e-22, y * 1e-22))  # origin


@expect(forward_op="LinalgEighBackward0")
def repeated_eigenvalues():
    def whiten(y):
        return torch.linalg.eigh(torch.eye(4) + 0 * y.T @ y)[1] * y[:4]  # origin

    with contextlib.suppress(torch.linalg.LinAlgError):
        train_through(whiten)


@expect(op="aten::logdet")
def determinant_that_is_negative():
    train_through(lambda y: torch.logdet(-y[:, :3].T @ y[:, :3]))  # origin


@expect(op="aten::kl_div")
def divergence_from_log_probabilities():
    train_through(lambda y: F.kl_div(y.log_softmax(1), y.detach().log_softmax(1)))  # origin


@expect(op="aten::logit")
def inverse_sigmoid():
    train_through(lambda y: (y * 99).sigmoid().logit())  # origin


@expect(forward_op="PowBackward0")
def focal_loss_with_a_small_gamma():
    def focal(y):
        entropy = F.cross_entropy(y * 999, y.argmax(1), reduction="none")
        return (1 - (-entropy).exp()) ** 0.5 * entropy  # origin

    train_through(focal)


@expect(op="aten::mse_loss")
def no_positive_anchors():
    train_through(lambda y: F.mse_loss(y[y > 99], y[y > 99].detach()))  # origin


@expect(op="aten::div")
def normalising_a_zero_vector_in_float16():
    train_through(lambda y: F.normalize((y * 0).half(), dim=1).float())  # origin


@expect(op="aten::mul")
def mask_made_by_multiplying():
    def attend(y):
        bias = (1 - torch.ones(8, 4).tril()) * -INF  # origin
        return F.scaled_dot_product_attention(y[None], y[None, :4], y[None, :4], bias)

    train_through(attend)


@expect(op="aten::mul")
def contrastive_loss_times_its_mask():
    def contrast(y):
        itself = torch.eye(8, dtype=torch.bool)
        log_probabilities = (y @ y.T).masked_fill(itself, -INF).log_softmax(1)
        return -(log_probabilities * ~itself).sum(1)  # origin

    train_through(contrast)
