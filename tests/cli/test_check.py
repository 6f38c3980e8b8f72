"""`tfc report --check` passes only a run that can vouch for having no finding."""

import shutil
import sys

import pytest
from support.interpreters import interpreter
from support.native import build, build_library
from support.running import AGENT, TFC, TRAIN, python_with, read_report, run, tfc
from support.torch_cases import make_unknown_pytorch

BLAS_CALL = "import numpy; numpy.ones((4, 4)) @ numpy.ones((4, 4))"


def assert_doubts(watched, reason):
    result = tfc("report", "--check", watched.folder)
    assert result.returncode == 2
    assert reason in result.stdout.splitlines()[0] and reason in result.stderr
    assert reason in read_report(watched.folder)["doubt"]


def test_a_whole_run_passes(runner):
    watched = runner.watch(TRAIN, "--steps", 1)
    assert tfc("report", "--check", watched.folder).returncode == 0
    assert watched.report["doubt"] is None


def test_checking_that_was_off(runner):
    assert_doubts(runner.watch(TRAIN, "--steps", 1, TFC_CHECK_NUMERICS="off"), "was off")


def test_a_missing_rank(runner):
    assert_doubts(runner.watch(TRAIN, "--steps", 1, RANK=0, WORLD_SIZE=2), "1 of 2 ranks")


def test_a_missing_child(runner):
    watched = runner.watch("sh", "-c", f"{TRAIN} --steps 1 & {TRAIN} --bug log0 --steps 9; wait")
    (guilty,) = [folder for folder in watched.folder.glob("*@*") if (folder / "finding-1").exists()]
    shutil.rmtree(guilty)
    assert_doubts(watched, guilty.name)


def test_an_unknown_pytorch_beside_a_blas_call(runner):
    make_unknown_pytorch(runner.scratch)
    watched = runner.watch(sys.executable, "-c", f"import torch; {BLAS_CALL}")
    assert "not watching PyTorch" in watched.stderr and watched.report["ops"] == 1
    assert_doubts(watched, "PyTorch")


def test_pytorch_with_no_python(runner):
    library = build_library("/dev/null", runner.scratch / "libtorch_cpu.so", "-xc")
    (runner.scratch / "job.c").write_text("int main(void) { return 0; }")
    job = build(runner.scratch, runner.scratch / "job.c", "-Wl,--no-as-needed", library)
    assert_doubts(runner.watch(job), "PyTorch")


@pytest.mark.slow
def test_pytorch_on_python_3_8(runner):
    make_unknown_pytorch(runner.scratch)
    script = "import torch, sys; print('running', file=sys.stderr)"
    watched = runner.watch(interpreter("3.8"), "-c", script)
    assert watched.stderr.index("not watching PyTorch") < watched.stderr.index("running")
    assert_doubts(watched, "this Python is too old")


def test_a_process_that_died_of_an_exception(runner):
    (runner.scratch / "job.py").write_text(f"{BLAS_CALL}\nimport json\njson.loads('')\n")
    watched = runner.watch(sys.executable, "job.py")
    exception = watched.report["processes"][0]["exception"]
    assert (exception["type"], exception["source"]["line"]) == ("JSONDecodeError", 3)
    assert "died of JSONDecodeError at job.py:3" in watched.stderr.splitlines()[-1]
    assert not runner.watch(sys.executable, "-c", "1 / 0").folder.exists()


@pytest.mark.parametrize("failure", ["assert not x.isnan().any()", "x.isnan(); {}[0]"])
def test_an_assertion_on_a_value_is_a_finding_before_its_traceback(runner, failure):
    script = f"import torch\nx = torch.ones(2).neg().log()\n{failure}"
    watched = runner.watch(python_with("torch"), "-c", script)
    if "assert" not in failure:
        assert watched.findings == []
        return
    assert (watched.finding["reached"], watched.finding["source"]["line"]) == ("error", 2)
    assert watched.stderr.index("(AssertionError)") < watched.stderr.index("Traceback")


COMMANDS = f"""
{TRAIN} --bug log0 --steps 9; {TFC} report --check >&2; echo $?
{TRAIN} --steps 1; {TFC} report --check >&2; echo $?
"""


@pytest.mark.parametrize(
    "shell", ["bash", "bash --norc -i", "sh", f"{TFC} run -- bash -s"], ids=range(4)
)
@pytest.mark.parametrize("variables", [{}, {"TFC_DIR": "runs"}], ids=["default", "named"])
def test_each_command_typed_in_a_shell_is_a_launch(tmp_path, shell, variables):
    result = run(shell.split(), tmp_path, COMMANDS, LD_PRELOAD=AGENT, **variables)
    assert [line for line in result.stdout.splitlines() if line.isdigit()] == ["1", "0"]


def test_a_script_is_one_launch_but_each_tfc_run_in_it_is_its_own(tmp_path):
    for commands, statuses in (
        (COMMANDS, "11"),
        (COMMANDS.replace(f"\n{TRAIN}", f"\n{TFC} run -- {TRAIN}"), "10"),
    ):
        result = run(["sh", "-c", commands], tmp_path, LD_PRELOAD=AGENT)
        assert "".join(filter(str.isdigit, result.stdout.splitlines())) == statuses
