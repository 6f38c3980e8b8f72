"""Watches, filters, hashes and the debugger read tensors off the device."""

import json

import numpy as np
from support.cuda import DATA
from support.debugging import debug, summary
from support.hosts import process_folder
from support.running import TRAIN, tfc


def train(device, *flags):
    return TRAIN, *DATA, "--steps", 4, "--device", device, *flags


def test_diff_tells_rounding_from_a_real_difference(gpu):
    on_cpu, on_gpu = (gpu.watch(*train(device), TFC_HASH=1).folder for device in ("cpu", "cuda"))
    other = gpu.watch(*train("cuda", "--lr", 0.2), TFC_HASH=1).folder
    assert tfc("diff", on_cpu, on_gpu, "--rtol", "1e-2").returncode == 0
    answer = json.loads(tfc("diff", "--json", on_cpu, other, "--rtol", "1e-2").stdout)
    assert (answer["step"], answer["second"]["op"]) == (0, "sgd_update")


def test_watches_and_filters_see_what_they_see_on_the_cpu(gpu):
    settings = {"TFC_WATCH": "op == relu && step == 1", "TFC_FILTER": "op == relu && zeros > 99"}
    runs = [gpu.watch(*train(device), **settings) for device in ("cpu", "cuda")]
    dumps = [sorted((process_folder(run.folder) / "watch").iterdir()) for run in runs]
    assert len(dumps[0]) == 2
    for ours, theirs in zip(*dumps, strict=True):
        np.testing.assert_allclose(np.load(ours), np.load(theirs), atol=1e-3)
    assert [run.findings[0]["name"] for run in runs] == ["dense1", "dense1"]


def test_the_debugger_stops_at_the_birth(gpu):
    commands = "run -f has_inf_or_nan", "pt -s", "pt softmax -s", "exit"
    command = "--", *train("cuda", "--bug", "log0")
    session = debug(command, *commands, cwd=gpu.scratch, **gpu.with_driver({}))
    assert (
        "loss/log:0" in session[1] and summary(session[1])["-inf"] == summary(session[2])["0"] > 0
    )
