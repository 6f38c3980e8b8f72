"""Early warnings. The planted weights grow by 8% a step from step 200, so they double in 9."""

import pytest
from support.loops import HOSTS, loop, loop_source, read_profile
from support.running import ROOT, TRAIN, python_with, tfc
from support.trace_reader import read_ops

FLOAT16 = 1


@pytest.mark.parametrize("host", HOSTS)
def test_a_slow_divergence_is_flagged_before_it_overflows(runner, host):
    later = read_ops(runner.watch(*loop(host, "diverge", 400)).folder)
    overflow = next(
        op["step"]
        for op in later
        for out in op["outputs"]
        if out["dtype"] == FLOAT16 and out["health"] & 0x1C
    )
    watched = runner.watch(*loop(host, "diverge", overflow - 30))
    assert watched.findings == [] and "growing toward overflow" in watched.stderr
    (warning,) = watched.report["warnings"]
    soonest = warning["tensors"][0]
    assert (soonest["dtype"], soonest["limit"]) == ("float16", "float16")
    assert soonest["overflow_step"] == pytest.approx(overflow, abs=3)
    assert warning["began"]["first_step"] == pytest.approx(200, abs=8)
    assert warning["began"]["source"]["file"] == str(loop_source(host))
    assert read_profile(watched.folder)["warnings"] == [warning]
    for verb in "report", "profile":
        assert (
            "doubling every 9 steps; overflows float16 near step"
            in tfc(verb, watched.folder).stdout
        )


def test_a_finding_shows_where_the_growth_began(runner):
    watched = runner.watch(*loop("c", "diverge", 1500))
    began = watched.finding["growth"]["began"]
    assert watched.finding["step"] > 1000 and began["first_step"] == pytest.approx(200, abs=70)
    assert watched.report["warnings"] == []
    assert "growth began near step" in tfc("report", watched.folder).stdout
    assert read_profile(watched.folder)["beyond_float16"][0]["absmax"] > 1e30


def test_a_loss_scale_that_doubles_is_no_warning(runner):
    watched = runner.watch(*loop("torch", "scaled", 90))
    assert watched.report["warnings"] == [] and read_profile(watched.folder)["beyond_float16"]


@pytest.mark.parametrize("steps", [15, 60, 1500])
def test_healthy_training_is_no_warning(runner, steps):
    assert runner.watch(TRAIN, "--steps", steps).report["warnings"] == []


def test_a_sudden_fault_has_no_growth(runner):
    script = ROOT / "examples" / "python" / "log0_torch.py"
    assert "growth" not in runner.watch(python_with("torch"), script).finding
