"""Values that pass between NumPy and PyTorch. See support/torch_cases.py."""

import io

from common import expect, main  # isort: skip

import numpy as np
import torch

RAW = np.random.default_rng(0).uniform(1, 2, (16, 4))
RAW[9, 2] = -1


def train(batches):
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for x in batches:
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    print(model.bias.item())


@expect(op="log", reached="loss", says="log -> astype -> aten::lift_fresh")
def shared_memory():
    features = np.log(RAW).astype("float32")  # origin
    train(torch.from_numpy(features).split(4))


@expect(op="sqrt", reached="loss", says="a guess")
def through_a_list():
    rows = np.sqrt(RAW).tolist()  # origin
    train(torch.tensor(rows[start : start + 4]) for start in range(0, 16, 4))


@expect(op="log", reached="loss", says="DataLoader worker")
def in_a_worker():
    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 16

        def __getitem__(self, index):
            return np.log(RAW[index]).astype("float32")  # origin

    train(torch.utils.data.DataLoader(Rows(), 4, num_workers=1))


@expect(op="aten::sqrt", reached="loss", says="assign")
def through_a_rollout_buffer():
    buffer = np.zeros((16, 4), "float32")
    for step, row in enumerate(torch.tensor(RAW)):
        buffer[step] = row.sqrt().numpy()  # origin
    train(torch.tensor((buffer - buffer.min())[order]) for order in ([3, 9], [1, 2]))


@expect(origin="entered", reached="loss")
def a_cleaned_birth_is_not_blamed_for_a_missing_value():
    with np.errstate(all="ignore"):
        shares = np.nan_to_num((RAW - RAW) / (RAW - RAW))
    table = np.loadtxt(io.StringIO("1 2 nan 4")) + shares
    train([torch.tensor(table, dtype=torch.float32)])  # origin


main(globals())
