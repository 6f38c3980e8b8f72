"""What the cases share, and the program that runs them.

    python parts.py RESULTS MODULE [CASE...]

imports PyTorch once, then runs each case of MODULE in a forked child and files its run folder and
output under RESULTS/CASE. A case is a function marked with @expect, whose arguments are read by
the tests.
"""

import importlib
import os
import sys
import traceback
import warnings
from pathlib import Path

import torch
import torch._dynamo  # an optimizer imports it, which takes seconds in each child otherwise
import torch.nn.functional as F
from torch import nn

INF, NAN = float("inf"), float("nan")


def expect(**_fields):
    def mark(function):
        function.is_case = True
        return function

    return mark


def mlp():
    return nn.Sequential(
        nn.Linear(16, 32), nn.GELU(), nn.Dropout(0.1), nn.LayerNorm(32), nn.Linear(32, 4)
    )


def classify(model):
    return F.cross_entropy(model(torch.randn(8, 16)), torch.randint(4, (8,)))


def train(model, loss_of, optimizer=None, steps=4, clip_norm=None):
    optimizer = optimizer or torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        if clip_norm:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, norm_type=clip_norm).item()
        optimizer.step()
        loss.item()


def train_through(head, **adam_options):
    """Trains a network whose output, of shape [8, 4], passes through `head`."""
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters(), **adam_options)
    train(model, lambda: head(model(torch.randn(8, 16))).mean(), optimizer)


def train_scaled(model, loss_of, steps=25, scale=2.0**24, **adam_options):
    """Trains in float16 with a loss scaler, and returns the last scale."""
    optimizer = torch.optim.Adam(model.parameters(), **adam_options)
    scaler = torch.amp.GradScaler("cpu", init_scale=scale, growth_interval=3)
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = loss_of()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()
        scaler.step(optimizer)
        scaler.update()
    return scaler.get_scale()


def fill_new_memory_with_nan():
    torch.use_deterministic_algorithms(True)


def run_in_child(case, folder):
    folder.mkdir(parents=True)
    child = os.fork()
    if child:
        (folder / "status").write_text(str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
        return
    for descriptor, name in (1, "stdout"), (2, "stderr"):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT), descriptor)
    status = 0
    try:
        torch.manual_seed(0)
        case()
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    os._exit(status)


def main(results, module, *names):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    run_folder = Path(os.environ["TFC_DIR"])
    for name, case in vars(importlib.import_module(module)).items():
        if getattr(case, "is_case", False) and (not names or name in names):
            run_in_child(case, Path(results, name))
            if run_folder.exists():
                run_folder.rename(Path(results, name, "run"))


if __name__ == "__main__":
    main(*sys.argv[1:])
