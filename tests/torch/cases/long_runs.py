"""Real healthy jobs of 1,000 steps or more, which must get no finding and no warning."""

import gzip
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from parts import expect
from torch import nn
from torch.optim import lr_scheduler

STEPS = 1000


def fashion():
    folder = Path("/usr/share/datasets/fashion-mnist")
    images, labels = (
        np.frombuffer(gzip.decompress((folder / f"train-{name}-ubyte.gz").read_bytes()), "uint8")
        for name in ("images-idx3", "labels-idx1")
    )
    return torch.tensor(images[16:]).view(-1, 1, 28, 28) / 255, torch.tensor(labels[8:]).long()


def fit(model, loss_of, optimizer, scheduler=None, clip=None):
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss_of().backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
        if scheduler:
            scheduler.step()


def prose():
    from pydoc_data.topics import topics

    return " ".join(" ".join(topics.values()).split())


def language_model(name, rate, schedule, dtype=None, **sizes):
    import transformers

    config = transformers.AutoConfig.for_model(name, vocab_size=256, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    text = torch.tensor(list(prose().encode())).unfold(0, 32, 32)

    def loss_of():
        tokens = text[torch.randint(len(text), (8,))]
        with torch.autocast("cpu", dtype, enabled=bool(dtype)):
            return model(tokens, labels=tokens).loss

    optimizer = torch.optim.AdamW(model.parameters(), rate)
    fit(model, loss_of, optimizer, schedule(optimizer), clip=1.0)


@expect()
def gpt2_with_warm_up():
    def warm_up(optimizer):
        return lr_scheduler.OneCycleLR(optimizer, 5e-3, STEPS, pct_start=0.1)

    language_model("gpt2", 5e-3, warm_up, n_embd=48, n_layer=2, n_head=2)


@expect()
def llama_with_restarts_in_bfloat16():
    def restarts(optimizer):
        return lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 200)

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    language_model("llama", 5e-3, restarts, torch.bfloat16, num_hidden_layers=2, **sizes)


@expect()
def mixture_of_experts():
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    language_model("mixtral", 3e-3, lambda _: None, **sizes, **heads)


@expect()
def lora_on_distilgpt2():
    import peft
    import transformers

    name = "distilbert/distilgpt2"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(prose()[:40000]).input_ids
    text = torch.tensor(tokens).unfold(0, 8, 8)
    base = transformers.AutoModelForCausalLM.from_pretrained(name)
    model = peft.get_peft_model(base, peft.LoraConfig(r=4, fan_in_fan_out=True)).train()

    def loss_of():
        batch = text[torch.randint(len(text), (1,))]
        return model(batch, labels=batch).loss

    fit(model, loss_of, torch.optim.AdamW(model.parameters(), 5e-4))


@expect()
def gan():
    images = fashion()[0].flatten(1) * 2 - 1
    maker = nn.Sequential(nn.Linear(32, 128), nn.ReLU(), nn.Linear(128, 784), nn.Tanh())
    critic = nn.Sequential(nn.Linear(784, 128), nn.LeakyReLU(0.2), nn.Linear(128, 1))
    optimizers = [
        torch.optim.Adam(each.parameters(), 2e-4, (0.5, 0.999)) for each in (critic, maker)
    ]
    for _ in range(STEPS):
        fake, real = maker(torch.randn(64, 32)), images[torch.randint(len(images), (64,))]
        optimizers[0].zero_grad()
        (F.softplus(-critic(real)) + F.softplus(critic(fake.detach()))).mean().backward()
        optimizers[0].step()
        optimizers[1].zero_grad()
        F.softplus(-critic(fake)).mean().backward()
        optimizers[1].step()


@expect()
def variational_autoencoder():
    images = fashion()[0].flatten(1)
    model = nn.ModuleList(
        nn.Sequential(nn.Linear(a, 128), nn.ReLU(), nn.Linear(128, b))
        for a, b in ((784, 16), (8, 784))
    )

    def loss_of():
        x = images[torch.randint(len(images), (32,))]
        mean, log_variance = model[0](x).chunk(2, 1)
        logits = model[1](mean + torch.randn_like(mean) * (log_variance / 2).exp())
        divergence = (log_variance.exp() + mean**2 - 1 - log_variance).sum() / 2
        return F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + divergence

    fit(model, loss_of, torch.optim.Adam(model.parameters()))


@expect()
def ppo():
    from stable_baselines3 import PPO

    PPO("MlpPolicy", "CartPole-v1", n_steps=512, seed=0).learn(512 * 14)


@expect()
def resnet():
    import transformers

    images, labels = fashion()
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [2, 2], "layer_type": "basic"}
    config = transformers.ResNetConfig(num_channels=1, num_labels=10, **sizes)
    model = transformers.ResNetForImageClassification(config)

    def loss_of():
        rows = torch.randint(len(images), (16,))
        return model(images[rows], labels=labels[rows]).loss

    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)
    fit(model, loss_of, optimizer, lr_scheduler.StepLR(optimizer, 400))


@expect()
def lstm_with_one_sequence_a_step():
    text = torch.tensor(list(prose().encode())).unfold(0, 24, 24)
    model = nn.ModuleList([nn.Embedding(256, 32), nn.LSTM(32, 64), nn.Linear(64, 256)])

    def loss_of():
        row = text[torch.randint(len(text), ())]
        return F.cross_entropy(model[2](model[1](model[0](row[:-1]))[0]), row[1:])

    # Unclipped, its gradients do explode now and then. The test checks each warning against these.
    model[0].weight.register_post_accumulate_grad_hook(
        lambda weight: print(np.abs(weight.grad.numpy()).max())
    )
    fit(model, loss_of, torch.optim.RMSprop(model.parameters(), 3e-3))
