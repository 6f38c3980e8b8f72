"""`tfc repro` writes a program that shows the fault, away from the run and with no agent."""

import shutil

import numpy as np
import pytest
from support import corpus
from support.hosts import FAULTS
from support.native import build
from support.running import BUILD, ROOT, python_with, run, tfc

REQUIREMENTS = {"torch": "torch", "tf": "tensorflow", "jax": "jax", "numpy": "jax"}
# The finding names a region, a process that saved no operands, or a number that no op made.
NOT_REPEATED = {
    "tf_jit_label_out_of_range": "names a whole region",
    "torch_nan_lr": "as a number",
}


def write_repro(watched, folder):
    written = tfc("repro", watched.folder, "-o", folder)
    assert written.returncode == 0, written.stderr
    shutil.rmtree(watched.folder)
    return folder


def run_c(folder):
    flags = f"-I{ROOT}/runtime/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltfc", "-lm"
    return run([build(folder, folder / "repro.c", *flags)], cwd=folder)


def test_the_runtime_gets_a_c_file(runner, tmp_path):
    folder = write_repro(runner.watch(FAULTS, "log_zero"), tmp_path / "away")
    assert "of the output is -inf" in run_c(folder).stdout
    np.save(folder / "input0.npy", np.ones_like(np.load(folder / "input0.npy")))
    finite = run_c(folder)
    assert finite.returncode == 1 and "race or the hardware" in finite.stdout


def test_names_stay_data_and_a_gradient_goes_through_its_forward_op(runner, tmp_path):
    script = runner.scratch / '"""\'\\\nraise SystemExit(9)#.py'
    script.write_text(
        "import torch\n"
        "weight = torch.nn.Parameter(torch.zeros(3))\n"
        "weight.sqrt().sum().backward()\n"
        "weight.data -= weight.grad\n"
    )
    folder = write_repro(runner.watch(python_with("torch"), script), tmp_path / "away")
    shown = run([python_with("torch"), folder / "repro.py"], cwd="/")
    assert shown.returncode == 0 and "The gradient through SqrtBackward0[0] is inf" in shown.stdout


def test_without_operands_it_names_the_option(runner, tmp_path):
    watched = runner.watch(FAULTS, "log_zero", TFC_SAVE_SIZE=0)
    refused = tfc("repro", watched.folder, "-o", tmp_path / "away")
    assert refused.returncode == 2 and "TFC_SAVE_SIZE" in refused.stderr
    assert not (tmp_path / "away").exists()


def faulty_cases():
    for framework in REQUIREMENTS:
        for case in corpus.corpus_cases(framework):
            why = NOT_REPEATED.get(str(case))
            marks = [pytest.mark.xfail(reason=why, strict=True)] if why else []
            if case.verdict == "faulty":
                yield pytest.param(case, marks=marks, id=str(case))


@pytest.mark.slow
@pytest.mark.parametrize("case", list(faulty_cases()))
def test_the_corpus(case, runner, tmp_path):
    python = python_with(REQUIREMENTS[case.file.split("_")[0]])
    case.install(runner.scratch)
    folder = write_repro(runner.watch(python, corpus.SCRIPT, **case.variables), tmp_path / "away")
    shown = run([python, "repro.py"], cwd=folder)
    assert shown.returncode == 0 and "are not finite" in shown.stdout, shown.stdout + shown.stderr
