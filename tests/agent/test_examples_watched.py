"""The examples under the agent, on the real data."""

import numpy as np
import pytest
from support.hosts import headlines
from support.running import BUILD, ROOT, TRAIN, marked_line

TRAIN_SOURCE = ROOT / "examples" / "train.c"


@pytest.mark.parametrize(("model", "steps", "least"), [("mlp", 1500, 0.83), ("conv", 600, 0.80)])
def test_a_healthy_model_learns_silently_and_identically(runner, model, steps, least):
    command = TRAIN, "--model", model, "--steps", steps
    run = runner.watch(*command)
    assert run.stdout == runner.plain(*command).stdout
    assert float(run.stdout.splitlines()[-1].removeprefix("test accuracy: ")) >= least
    assert run.findings == run.report["harmless"] == []
    assert (run.report["steps"], run.report["dropped"], run.report["complete"]) == (steps, 0, True)


def test_the_causal_mask_is_silent(runner):
    command = BUILD / "examples" / "transformer", "--steps", 30
    run = runner.watch(*command)
    assert run.findings == run.report["harmless"] == []
    assert run.stdout == runner.plain(*command).stdout
    assert runner.watch(*command, TFC_CHECK_NUMERICS="strict").finding["origin"] == "constant"


def test_log0_reads_like_a_compiler_error(runner):
    run = runner.watch(TRAIN, "--bug", "log0", "--steps", 50)
    finding, line = run.finding, marked_line(TRAIN_SOURCE, "tfc_log(probs)")
    assert headlines(run.stderr) == [
        f"tfc: -Inf born in log at step {finding['step']} reached the loss"
    ]
    assert f"examples/train.c:{line} in cross_entropy (loss/log)\n" in run.stderr
    assert f"{line} |   tfc_tensor *logp = tfc_log(probs);\n" in run.stderr
    assert "path   log -> mul (NaN: 0 * -Inf) -> sum" in run.stderr
    probs = np.load(run.folder / finding["inputs"][0]["file"])
    zeros = np.argwhere(probs == 0)
    assert finding["output"]["index"] == zeros[0].tolist()
    assert f"probs{zeros[0].tolist()} is 0, as are {len(zeros)} of 1,280 elements" in run.stderr
    assert [frame["function"] for frame in finding["stack"][:3]] == [
        "cross_entropy",
        "compute_loss",
        "train_step",
    ]


@pytest.mark.parametrize("model", ["mlp", "conv"])
@pytest.mark.parametrize(
    ("bug", "phase", "text"),
    [
        ("log0", "forward", ["tfc_log("]),
        ("sqrt0", "backward", ["tfc_sqrt("]),
        ("lr", "forward", ["tfc_matmul(", "tfc_conv2d("]),
        ("input", "input", ["tfc_import(examples->pixels"]),
    ],
)
def test_each_planted_bug_is_one_finding(runner, model, bug, phase, text):
    finding = runner.watch(TRAIN, "--model", model, "--bug", bug, "--steps", 20).finding
    assert finding["phase"] == phase
    assert any(call in finding["source"]["text"] for call in text)
