"""tfc diff."""

import json
import math

import numpy as np
import pytest
from support.hosts import process_folder
from support.running import ROOT, TRAIN, marked_line, python_with, tfc
from support.trace_reader import read_events

SCRIPT = """
import sys, torch
change = sys.argv[1]
torch.manual_seed(0)
weight = torch.randn(16, 16, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.01)
for step in range(4):
    late = step == 2
    x = torch.randn(9 if late and change == "shape" else 8, 16)  # shape
    x = x * (1 + 2e-7 if late and change == "bits" else 1.0)  # bits
    x = torch.roll(x, 2 if late and change == "places" else 1, 0)  # places
    y = torch.tanh(x @ weight) if late and change == "order" else torch.relu(x @ weight)  # order
    y.sum().backward()
    optimizer.step()
"""


def diff(*arguments):
    result = tfc("diff", "--json", *arguments)
    assert result.returncode in (0, 1), result.stderr
    answer = json.loads(result.stdout)
    assert answer["agree"] == (result.returncode == 0)
    return answer


@pytest.mark.slow
def test_each_kind_of_difference_is_found_at_its_line(runner):
    script = runner.scratch / "train.py"
    script.write_text(SCRIPT)
    changes = "none", "again", "shape", "bits", "places", "order"
    runs = {c: runner.watch(python_with("torch"), script, c, TFC_HASH=1).folder for c in changes}
    assert diff(runs["none"], runs["again"])["compared"]["hash"] > 20
    kinds = {"shape": "shape", "bits": "values", "places": "values", "order": "order"}
    for change, kind in kinds.items():
        answer = diff(runs["none"], runs[change])
        assert (answer["difference"], answer["step"]) == (kind, 2)
        assert answer["second"]["source"]["line"] == marked_line(script, f"# {change}")
    assert diff(runs["none"], runs["bits"], "--rtol", "1e-4")["agree"]
    assert diff(runs["none"], runs["places"], "--rtol", "1e-4")["first"]["op"] == "aten::roll"
    assert diff(runs["none"], runs["order"], "--only", "op == randn")["agree"]
    text = tfc("diff", runs["none"], runs["bits"]).stdout
    assert "inputs were the same, bit for bit" in text and "# bits" in text


def test_plain_traces_are_compared_by_maxima_and_dumps_by_elements(runner):
    def folder(rate, **variables):
        return runner.watch(TRAIN, "--steps", 3, "--lr", rate, **variables).folder

    same = tfc("diff", folder(0.05), folder(0.05))
    assert same.returncode == 0 and "TFC_HASH=1" in same.stdout
    answer = diff(folder(0.05), folder(0.1))
    assert (answer["first"]["op"], answer["step"]) == ("sgd_update", 0) and "absmax" in answer[
        "explanation"
    ]
    watch = {"TFC_WATCH": "phase == optimizer"}
    assert "elements differ" in diff(folder(0.05, **watch), folder(0.1, **watch))["explanation"]
    window = {"TFC_STEPS": "2"}
    answer = diff(folder(0.05, **window), folder(0.1, **window))
    assert (answer["difference"], answer["step"]) == ("loss", 1)


@pytest.mark.slow
def test_a_graph_on_several_threads_agrees_with_itself(runner):
    command = python_with("tensorflow"), ROOT / "examples" / "python" / "log0_tensorflow.py"
    first, second = (runner.watch(*command, "--fixed", TFC_HASH=1).folder for _ in "ab")
    assert diff(first, second)["ops"] > 200
    assert diff(first, runner.watch(*command, TFC_HASH=1).folder)["step"] == 0


def test_what_cannot_be_compared_is_not_called_equal(runner):
    first, second = (runner.watch(TRAIN, "--steps", 3, TFC_STEPS=step).folder for step in (0, 1))
    for arguments, phrase in {
        (first, second): "no ops in common",
        (first,): "two run folders",
        (first, "missing"): "cannot read",
        (first, first, "--rtol", "x"): "needs a number",
        (first, first, "--rank", 3): "0 processes of rank 3",
    }.items():
        result = tfc("diff", *arguments)
        assert result.returncode == 2 and phrase in result.stderr


def test_the_fingerprint_is_as_the_format_says(runner):
    def mix(hash, word):
        mixed = (hash ^ word) * 0x9E3779B97F4A7C15 % 2**64
        return mixed ^ mixed >> 29

    folder = runner.watch(TRAIN, "--steps", 1, TFC_HASH=1, TFC_WATCH="name == output/add").folder
    event = next(e for e in read_events(folder) if e["event"] == "values" and e["is_dumped"])
    values = np.load(process_folder(folder) / "watch" / f"{event['op_id']}-0.npy").ravel()
    hash = values.nbytes
    for word in [*values.view("<u8").tolist(), 0]:
        hash = mix(hash, word)
    signs = [
        1 - 2 * (mix(mix(1, i // 64 * 64), i // 64 * 64) >> i % 64 & 1) for i in range(values.size)
    ]
    assert event["hash"] == hash
    assert event["rms"] == pytest.approx(math.sqrt(np.mean(values.astype(float) ** 2)))
    assert event["projection"] == pytest.approx(
        values.astype(float) @ signs / math.sqrt(values.size)
    )
