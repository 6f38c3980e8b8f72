"""Real models and trainers. The argument names what to run."""

import sys

import torch


def load(name, kind):
    import transformers

    model = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(name)
    return model, transformers.AutoTokenizer.from_pretrained(name)


def generate():
    for name, kind in ("distilbert/distilgpt2", "CausalLM"), ("google-t5/t5-small", "Seq2SeqLM"):
        model, tokenizer = load(name, kind)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        texts = ["translate English to German: The house is small.", "Hello"]
        batch = tokenizer(texts, return_tensors="pt", padding=True, padding_side="left")
        sampled = {"do_sample": True, "top_k": 20, "top_p": 0.9}
        beams = {"num_beams": 3, "no_repeat_ngram_size": 2, "min_new_tokens": 4}
        for way in sampled, beams, beams | sampled:
            torch.manual_seed(0)
            print(model.generate(**batch, max_new_tokens=8, **way).tolist())


def flan_in_float16():
    model, tokenizer = load("google/flan-t5-small", "Seq2SeqLM")
    batch = tokenizer("translate English to German: How old are you?", return_tensors="pt")
    print(model.half().generate(**batch, max_new_tokens=8).tolist())  # origin


def lightning():
    import lightning
    import torchmetrics

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 3)
            self.f1 = torchmetrics.F1Score("multiclass", num_classes=3, average="macro")

        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self.layer(batch[0]), batch[1])

        def validation_step(self, batch):
            self.f1(self.layer(batch[0]), batch[1])
            self.log_dict({"f1": self.f1, "loss": self.training_step(batch)})

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    torch.manual_seed(0)
    data = torch.utils.data.TensorDataset(torch.randn(32, 4), torch.arange(32) % 2)
    loader = torch.utils.data.DataLoader(data, 8)
    kinds = lightning.pytorch.callbacks
    callbacks = [
        kinds.EarlyStopping("loss"),
        kinds.ModelCheckpoint(monitor="loss"),
        kinds.WeightAveraging(),
    ]
    trainer = lightning.Trainer(
        max_epochs=3, callbacks=callbacks, enable_progress_bar=False, enable_model_summary=False
    )
    trainer.fit(Classifier(), loader, loader)
    print(trainer.callback_metrics)


def stable_baselines():
    from stable_baselines3 import DQN, PPO, SAC

    for agent in (
        PPO("MlpPolicy", "CartPole-v1", n_steps=64, seed=0),
        DQN("MlpPolicy", "CartPole-v1", learning_starts=20, target_update_interval=20, seed=0),
        SAC("MlpPolicy", "Pendulum-v1", learning_starts=100, seed=0),
    ):
        agent.learn(128).save("agent")
        print(sum(weight.sum().item() for weight in agent.policy.parameters()))


def save_with_safetensors():
    from safetensors.torch import save_file

    save_file({"head.weight": torch.full((2,), 1e6).half()}, "model.safetensors")


globals()[sys.argv[1]]()
