"""Ops on a few rows of a large table, whose other pages are locked so that a scan would crash."""

import ctypes
import mmap
import tempfile
from pathlib import Path

import numpy as np
import torch
from parts import INF, NAN, expect

ROWS, WIDTH = 8192, 32
INDEX = torch.arange(8) * 3


def table(fill=0.0):
    values = np.frombuffer(mmap.mmap(-1, ROWS * WIDTH * 4), "float32").reshape(ROWS, WIDTH)
    values[-1] = values[3] = fill
    return torch.from_numpy(values)  # origin table


def lock(rows):
    """All but the first page."""
    start = ctypes.c_void_p(rows.data_ptr() + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(start, rows.nbytes - mmap.PAGESIZE, 0) == 0
    return rows


def train_on(values):
    (values.nan_to_num(0, INF) * torch.ones(1, requires_grad=True)).sum().backward()


@expect()
def gathers_and_scatters():
    update = torch.ones(len(INDEX), WIDTH)
    sparse = torch.sparse_coo_tensor(INDEX[None], update, (ROWS, WIDTH), check_invariants=False)
    for rows in table(), table(NAN):
        rows[0, 0] = 1
        lock(rows)
        for _ in range(2):
            train_on(rows[INDEX] + rows.index_select(0, INDEX) + torch.embedding(rows, INDEX))
            rows.index_add_(0, INDEX, update, alpha=-0.1).add_(sparse)
            rows.scatter_(0, INDEX[:, None].expand_as(update) + 1, update)
            rows.index_copy_(0, INDEX + 1, update)[INDEX + 2] = update


@expect(phase="input", mark="table")
def gathered_nan_keeps_its_origin():
    rows = table(NAN)
    rows.index_add_(0, INDEX, torch.ones(len(INDEX), WIDTH))
    (lock(rows)[INDEX] * torch.ones(1, requires_grad=True)).sum().backward()


@expect(op="aten::index_add_", kind="inf")
def scatter_that_overflows():
    rows = table(3e38)
    rows.index_add_(0, INDEX, torch.full((len(INDEX), WIDTH), 1e38))  # origin
    train_on(rows[INDEX])


@expect(op="aten::log")
def bad_update_is_scattered():
    rows = table()
    rows[INDEX] = -torch.zeros(len(INDEX), WIDTH).log()  # origin
    train_on(rows[INDEX])


def resident_kilobytes(path):
    mapping = Path("/proc/self/smaps").read_text().partition(path)[2]
    return int(mapping.partition("Rss:")[2].split()[0])


@expect()
def mapped_checkpoint_is_not_read():
    with tempfile.NamedTemporaryFile() as file:
        torch.save({name: torch.ones(ROWS, WIDTH) for name in "abcdefgh"}, file.name)
        state = torch.load(file.name, mmap=True)
        train_on(state["a"].detach().t().t()[INDEX])
        assert resident_kilobytes(file.name) < 4096
