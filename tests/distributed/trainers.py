"""Two ranks under the trainer that the argument names. Rank 1 has a NaN gradient at step 3."""

import os
import sys

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, hazard=torch.sqrt):
        super().__init__()
        self.hazard = hazard
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False))

    def forward(self, step):
        x = torch.randn(5, 4)
        if step == 3 and torch.distributed.get_rank() == 1:
            x[2] = 0
        return self.hazard(self.layers(x).square().sum(-1)).mean()  # the fault


def with_accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True), Model()
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters()))
    for step in range(6):
        optimizer.zero_grad()
        accelerator.backward(model(step))
        optimizer.step()


def with_deepspeed(stage):
    import deepspeed

    deepspeed.init_distributed("gloo")
    model = Model(torch.log)  # DeepSpeed drops a NaN gradient, so this spoils the loss too
    config = {"train_micro_batch_size_per_gpu": 5, "zero_optimization": {"stage": int(stage)}}
    optimizer = torch.optim.AdamW(model.parameters())
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    for step in range(6):
        engine.backward(engine(step))
        engine.step()


def with_lightning():
    import lightning

    class Wrapped(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch, step):
            return self.model(step)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, **quiet)
    trainer.fit(Wrapped(), torch.utils.data.DataLoader(range(12)))


def with_ray():
    import ray
    import ray.train.torch

    def train():
        model = ray.train.torch.prepare_model(Model())
        optimizer = torch.optim.AdamW(model.parameters())
        for step in range(6):
            optimizer.zero_grad()
            model(step).backward()
            optimizer.step()

    ray.init(num_cpus=3, include_dashboard=False, _node_ip_address="127.0.0.1")
    ray.train.torch.TorchTrainer(
        train,
        scaling_config=ray.train.ScalingConfig(num_workers=2),
        run_config=ray.train.RunConfig(storage_path=os.getcwd()),
    ).fit()


if __name__ == "__main__":
    globals()[f"with_{sys.argv[1]}"](*sys.argv[2:])
