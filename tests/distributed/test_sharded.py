"""Sharded training, run for real over gloo."""

from pathlib import Path

import pytest
from support.corpus import BACK_ENDS
from support.jobs import LOOPBACK, torchrun_flags
from support.running import marked_line, python_with, tfc
from support.trace_reader import read_events

SCRIPT = Path(__file__).parent / "sharded.py"
WEIGHT_NAMES = {
    "fsdp1": "0._flat_param",
    "fsdp1-own-names": "0.weight",
    "fsdp2": "0.weight",
    "hsdp": "0.weight",
    "tensor-parallel": "0.weight",
    "zero": "module.0.weight",
    "functional": "0.weight",
    "functional-autograd": "0.weight",
    "all-gather": "0.weight",
    "compiled-ddp": "module.0.weight",
    "compiled-fsdp2": "0.0.weight",
}
QUICK = ["fsdp1-own-names", "tensor-parallel", "zero"]
CPU_ONLY = {"DS_ACCELERATOR": "cpu", "RAY_USAGE_STATS_ENABLED": 0}


def train(runner, way, trouble, requirements="torch", **variables):
    python = python_with(requirements)
    watched = runner.watch(python, SCRIPT, way, trouble, OMP_NUM_THREADS=1, **variables)
    assert watched.returncode == 0, watched.stderr
    ranks = [process["rank"] for process in watched.report["processes"]]
    assert ranks == list(range(4 if way == "hsdp" else 2))
    assert watched.report["steps"] == 6
    assert watched.report["harmless"] == []
    return watched


def check_blame(watched, way, trouble):
    finding = watched.finding
    assert (finding["rank"], finding["step"]) == (1, 3)
    assert finding["source"]["line"] == marked_line(SCRIPT, f"# the {trouble} fault")
    assert finding["received_by"] == ([0, 2, 3] if way == "hsdp" else [0])
    weight = (finding["reached_name"] or "").removesuffix(" (exp_avg)")
    assert weight == (WEIGHT_NAMES[way] if trouble == "gradient" else "")


@pytest.mark.parametrize("way", QUICK)
def test_a_nan_gradient_is_one_finding_on_the_guilty_rank(runner, way):
    check_blame(train(runner, way, "gradient"), way, "gradient")


def test_a_rank_whose_own_shard_stays_clean_is_still_blamed(runner):
    watched = train(runner, "fsdp2", "gradient", TFC_LATE_CPU=1)
    check_blame(watched, "fsdp2", "gradient")
    assert "to another rank" in tfc("report", watched.folder).stdout
    said = tfc("debug", watched.folder, stdin="ni @origin\n").stdout
    assert "this is rank 1" in said and "aten::div (backward of SqrtBackward0), backward" in said


@pytest.mark.slow
def test_ranks_number_their_collectives_alike(runner, tmp_path):
    watched = train(runner, "hsdp", "none")
    assert watched.findings == []
    calls = {}
    for process in watched.folder.glob("[!.]*@*"):
        alone = tmp_path / f"only-{process.name}"
        alone.mkdir()
        (alone / process.name).symlink_to(process)
        for op in read_events(alone):
            if "collective" in op:
                calls.setdefault((op["group"], op["sequence"]), []).append(op["op"])
    assert len({group for group, _ in calls}) == 5  # the world, and two along each axis
    assert all(len(ops) in (2, 4) and len(set(ops)) == 1 for ops in calls.values())


@pytest.mark.slow
@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("trouble", ["gradient", "forward", "none"])
@pytest.mark.parametrize("way", WEIGHT_NAMES)
def test_every_way_on_both_back_ends(runner, way, trouble, back_end):
    watched = train(runner, way, trouble, **BACK_ENDS[back_end])
    if trouble == "none":
        assert watched.findings == []
    else:
        check_blame(watched, way, trouble)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["compiled-ddp", "compiled-fsdp2"])
def test_around_inductor(runner, way):
    check_blame(train(runner, way, "gradient", COMPILE_BACKEND="inductor"), way, "gradient")


@pytest.mark.slow
@pytest.mark.parametrize("way", WEIGHT_NAMES)
def test_an_older_pytorch(runner, way):
    check_blame(train(runner, way, "gradient", "torch-old"), way, "gradient")


@pytest.mark.slow
@pytest.mark.parametrize(
    "trainer", ["accelerate", "deepspeed 1", "deepspeed 2", "deepspeed 3", "lightning", "ray"]
)
def test_a_trainer(runner, trainer):
    python, script = python_with("torch-transformers"), SCRIPT.with_name("trainers.py")
    launcher = [] if trainer in ("lightning", "ray") else torchrun_flags()
    watched = runner.watch(python, *launcher, script, *trainer.split(), **LOOPBACK, **CPU_ONLY)
    assert watched.returncode == 0, watched.stderr
    finding = watched.finding
    assert (finding["rank"], finding["step"]) == (1, 3)
    assert finding["source"]["line"] == marked_line(script, "# the fault")
    is_dropped = trainer.startswith("deepspeed")
    assert (watched.report["steps"], finding["received_by"]) == (
        (5, []) if is_dropped else (6, [0])
    )
