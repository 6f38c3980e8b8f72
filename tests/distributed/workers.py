"""A dataset with a harmless birth in every item, and a harmful one in the ninth."""

import sys

import torch


class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, index):
        cleaned = torch.nan_to_num(torch.zeros(4) / 0)
        x = torch.arange(4.0) * (index != 9) + cleaned
        return (x - x.mean()) / x.std()  # the fault


if __name__ == "__main__":
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for x in torch.utils.data.DataLoader(
        Data(), 2, num_workers=2, multiprocessing_context=sys.argv[1]
    ):
        model(x).mean().backward()
        optimizer.step()
