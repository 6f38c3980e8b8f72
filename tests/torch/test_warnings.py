"""Spikes and frozen weights get the right line, and healthy runs get nothing."""

import pytest
from support.running import BUILD, ROOT, TRAIN, Watched, marked_line, python_with, tfc
from support.torch_cases import cases_in, check_case, check_line, watch_case
from support.trace_reader import read_ops

SPIKES = {case.name: case for case in cases_in("spikes")}
MISSED = {"finite_mask_leaks": "masked_fill is not scanned, so its number counts in every step"}
MISSED_LATE = MISSED | {"sum_in_place_of_a_mean": "a new op reads a view, whose size is not known"}


def with_marks(cases, missed=MISSED):
    def marks(name):
        return [pytest.mark.xfail(reason=missed[name], strict=True)] if name in missed else []

    return [pytest.param(case, marks=marks(case.name)) for case in cases]


@pytest.mark.parametrize("case", with_marks(cases_in("spikes", "frozen")), ids=str)
def test_case(case, python):
    check_case(case, watch_case(case, python))


@pytest.mark.slow
@pytest.mark.parametrize("case", with_marks(SPIKES.values(), MISSED_LATE), ids=str)
def test_a_spike_on_the_path_of_a_gpu(case):
    check_line(case, watch_case(case, python_with("torch"), TFC_LATE_CPU=1), "origin")


def test_a_warning_is_printed_once_and_fails_no_check():
    watched = watch_case(SPIKES["tiny_divisor"], python_with("torch"))
    assert watched.stderr.count("the loss spiked at step 60") == 1
    checked = tfc("report", "--check", watched.folder)
    assert checked.returncode == 0 and "recovered at step 61" in checked.stdout


def test_a_spike_on_the_runtime(runner):
    (warning,) = runner.watch(BUILD / "tests/hosts/spike").warnings
    line = marked_line(ROOT / "tests/hosts/spike.c", "/* origin */")
    assert (warning["op"], warning["source"]["line"], warning["step"]) == ("div", line, 60)


def test_a_new_model_on_the_runtime_is_no_spike(runner):
    watched = runner.watch(BUILD / "tests/hosts/folds")
    assert (watched.report["steps"], watched.warnings) == (300, [])


SPIKE_IN_A_MODEL = """import sys, torch
class Model(torch.nn.Linear):
    def forward(self, x, scale):
        hidden = super().forward(x)
        return hidden / scale
torch.manual_seed(0)
model = Model(16, 1)
call = torch.compile(model, backend="aot_eager") if "compile" in sys.argv else model
optimizer = torch.optim.Adam(model.parameters())
for step in range(int(sys.argv[1])):
    x = torch.randn(32, 16)
    optimizer.zero_grad()
    scale = torch.full((32, 1), 1e-5 if step == 60 else 1.0)
    (call(x, scale) - x[:, :1]).square().mean().backward()
    optimizer.step()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("way", "scan"), [("compile", "all"), ("eager", "guard")])
def test_a_spike_is_a_reason_to_replay(runner, way, scan):
    (runner.scratch / "job.py").write_text(SPIKE_IN_A_MODEL)
    (warning,) = runner.watch(python_with("torch"), "job.py", 90, way, TFC_SCAN=scan).warnings
    assert (warning["op"], warning["source"]["line"], warning["step"]) == ("aten::div", 5, 60)


@pytest.mark.slow
def test_the_step_of_a_spike_outlasts_the_cap(runner):
    (runner.scratch / "job.py").write_text(SPIKE_IN_A_MODEL)
    watched = runner.watch(python_with("torch"), "job.py", 4000, TFC_MAX_SIZE="600KB")
    steps = {op["step"] for op in read_ops(watched.folder)}
    assert 60 in steps and 3999 in steps and 1000 not in steps


@pytest.mark.slow
@pytest.mark.parametrize("case", cases_in("long_runs"), ids=str)
def test_a_long_healthy_run_gets_no_false_warning(case, runner):
    command = python_with("torch-transformers"), "-B", case.path.with_name("parts.py")
    assert runner.watch(*command, "results", "long_runs", case.name).returncode == 0
    results = runner.scratch / "results" / case.name
    watched = Watched(int((results / "status").read_text()), "", "", results / "run")
    assert (watched.returncode, watched.findings) == (0, []), (results / "stderr").read_text()
    assert watched.report["steps"] >= 1000
    assert not any(process["unwatched"] for process in watched.report["processes"])
    largest_gradients = list(map(float, (results / "stdout").read_text().split()))
    for warning in watched.warnings:
        step = warning["step"]
        assert warning["kind"] == "spike" and len(largest_gradients) > step, warning
        assert largest_gradients[step] > 30 * max(largest_gradients[:step]), warning


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [[TRAIN], [TRAIN, "--model", "conv"], [TRAIN, "--overfit"], [BUILD / "examples/transformer"]],
    ids=["mlp", "conv", "overfit", "transformer"],
)
def test_the_examples_get_no_warning(runner, command):
    watched = runner.watch(*command, "--steps", 1500)
    assert (watched.report["steps"], watched.findings, watched.warnings) == (1500, [], [])
