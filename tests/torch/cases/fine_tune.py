"""Fine-tunes distilgpt2 with Hugging Face's Trainer.

With --overflow, one layer overflows. With --compile, the model is compiled. With --bad-sample,
one row has a token whose embedding is divided by 0.
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments, set_seed

MODEL = "distilbert/distilgpt2"
SENTENCES = ["The loss went to NaN at night.", "Nobody knew why.", "A mask hid every key."] * 4

set_seed(0)
tokenizer = AutoTokenizer.from_pretrained(MODEL, pad_token="<|endoftext|>")
model = AutoModelForCausalLM.from_pretrained(MODEL)
rows = [tokenizer(text, padding="max_length", max_length=12) for text in SENTENCES]
for row in rows:
    pairs = zip(row["input_ids"], row["attention_mask"], strict=True)
    row["labels"] = [token if kept else -100 for token, kept in pairs]
if "--bad-sample" in sys.argv:
    rows[7]["input_ids"][1] = 1234
    embedding = model.transformer.wte
    embedding.register_forward_hook(lambda _, ids, output: output / (ids[0] != 1234)[..., None])
if "--overflow" in sys.argv:
    with torch.no_grad():
        model.transformer.h[3].mlp.c_fc.weight *= 1.5e4
    model.forward = torch.autocast("cpu", torch.float16)(model.forward)
arguments = TrainingArguments(
    "output",
    max_steps=1 if "--overflow" in sys.argv else 6 if "--bad-sample" in sys.argv else 4,
    per_device_train_batch_size=2,
    logging_steps=1,
    save_strategy="no",
    use_cpu=True,
    torch_compile="--compile" in sys.argv,
    disable_tqdm=True,
)
trainer = Trainer(model, arguments, train_dataset=rows)
trainer.train()  # origin
losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
print(losses, sum(weight.double().sum().item() for weight in model.parameters()).hex())
