"""Findings in the user's own terms: the sample, the checkpoint, the setting and the line."""

import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from parts import NAN, classify, expect, mlp, train
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def fit(x, head=lambda y: y, model=None, **loading):
    model = model or nn.Sequential(nn.Linear(16, 8), nn.Linear(8, 4))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for (batch,) in DataLoader(TensorDataset(x), batch_size=8, **loading):
        optimizer.zero_grad()
        head(model(batch)).square().mean().backward()
        optimizer.step()


def rows(**planted):
    x = torch.rand(64, 16) + 1
    for row, value in planted.items():
        x[int(row[1:]), 3] = value
    return x


class Root(nn.Linear):
    def forward(self, x):
        return super().forward(x.sqrt())  # origin root


@expect(mark="root", sample=41, says="sample 41 of the dataset")
def sample_under_shuffling():
    fit(rows(_41=-1), model=Root(16, 4), shuffle=True)


@expect(mark="root", sample=41)
def sample_from_workers():
    fit(rows(_41=-1), model=Root(16, 4), shuffle=True, num_workers=2)


@expect(mark="root", sample=41)
def sample_under_a_distributed_sampler():
    x = rows(_41=-1)
    samplers = [DistributedSampler(x, 2, rank) for rank in range(2)]
    fit(x, model=Root(16, 4), sampler=next(each for each in samplers if 41 in list(each)))


@expect(sample=17)
def sample_deep_in_the_model():
    layers = [nn.Linear(16, 16, bias=False), nn.Unflatten(1, (4, 4)), nn.Tanh(), nn.Flatten()]
    x = rows()
    x[17] = 0

    def normalise(y):
        return y / y.norm(dim=1, keepdim=True)  # origin

    fit(x, normalise, nn.Sequential(*layers), shuffle=True)


@expect(mark="root", sample=None, batch_row=None)
def two_bad_rows_name_no_sample():
    fit(rows(_1=-1, _2=-1), model=Root(16, 4))


@expect(sample=None)
def reordered_rows_name_no_sample():
    model = nn.Linear(16, 16, bias=False)
    x = rows()
    x[17] = 0
    fit(x, lambda y: y.flip(0).abs().log(), model)  # origin


@expect(fault="bad-checkpoint", says="last.pt holds this value, in 4.weight")
def damaged_checkpoint():
    path, model = Path(tempfile.mkdtemp(), "last.pt"), mlp()
    with torch.no_grad():
        model[4].weight[1, 2] = 12345.0
    torch.save(model.state_dict(), path)
    good, bad = (torch.tensor(value).numpy().tobytes() for value in (12345.0, NAN))
    path.write_bytes(path.read_bytes().replace(good, bad))
    model.load_state_dict(torch.load(path))  # origin
    train(model, lambda: classify(model))


@expect(fault="bad-setting", says="parameter group 1 is NaN, as its scheduler (LambdaLR)")
def learning_rate_of_one_group():
    model = mlp()
    optimizer = torch.optim.SGD([{"params": model[i].parameters()} for i in (0, 4)], 0.1)
    rates = [lambda _: 1, lambda step: NAN if step == 2 else 1]
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, rates)
    for _ in range(4):
        classify(model).backward()
        optimizer.step()  # origin
        scheduler.step()


@expect(fault="no-labels", says="no label was counted")
def summed_loss_over_no_labels():
    model, labels = mlp(), torch.full((8,), -100)
    total = F.cross_entropy(model(torch.randn(8, 16)), labels, reduction="sum")
    (total / (labels != -100).sum()).backward()  # origin


@expect(fault="trig-domain", says="atanh is infinite at -1 and 1")
def atanh_at_its_boundary():
    action = torch.tanh(nn.Parameter(torch.tensor([20.0])))
    action.atanh().sum().backward()  # origin
