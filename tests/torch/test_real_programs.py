"""A model that others wrote, and every supported Python. These download gigabytes."""

import json
from pathlib import Path

import pytest
from support.corpus import BACK_ENDS
from support.interpreters import VERSIONS, interpreter
from support.running import marked_line, python_with, tfc
from support.torch_cases import CASES, cases_in, check_case, watch_case

pytestmark = pytest.mark.slow
FINE_TUNE = CASES / "fine_tune.py"
USE_MODELS = CASES / "use_models.py"


def test_fine_tuning_is_silent_and_unchanged(runner):
    command = python_with("torch-transformers"), FINE_TUNE
    plain, watched = runner.plain(*command), runner.watch(*command)
    assert plain.returncode == watched.returncode == 0, plain.stderr + watched.stderr
    assert watched.stdout.splitlines()[-1] == plain.stdout.splitlines()[-1]
    assert watched.findings == []
    assert watched.report["steps"] == 4


@pytest.mark.parametrize("flags", [[], ["--compile"]], ids=["eager", "compiled"])
def test_float16_overflow_names_the_module_and_both_lines(runner, flags):
    watched = runner.watch(python_with("torch-transformers"), FINE_TUNE, "--overflow", *flags)
    assert any(hop["op"] == "torch.compile" for hop in watched.finding["path"]) == bool(flags)
    assert watched.finding["name"] == "transformer.h.3.mlp.c_fc"
    assert watched.finding["source"]["line"] == marked_line(FINE_TUNE, "# origin")
    assert "transformers/pytorch_utils.py:" in watched.stderr


@pytest.mark.parametrize("use", ["generate", "lightning", "stable_baselines"])
def test_healthy_use_is_silent_and_unchanged(runner, use):
    command = python_with("torch-transformers"), USE_MODELS, use
    plain, watched = runner.plain(*command), runner.watch(*command)
    assert plain.returncode == watched.returncode == 0, plain.stderr + watched.stderr
    assert watched.stdout == plain.stdout != ""
    assert watched.findings == watched.report["warnings"] == [], watched.stderr
    assert watched.report["ops"] > 100 and watched.report["doubt"] is None


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_flan_t5_overflows_in_float16(runner, back_end):
    command = python_with("torch-transformers"), USE_MODELS, "flan_in_float16"
    finding = runner.watch(*command, **BACK_ENDS[back_end]).finding
    assert finding["name"].endswith("block.6.layer.1.DenseReluDense.wo")
    assert (finding["reached"], finding["fault"]) == ("output", "float16-overflow")
    assert finding["source"]["line"] == marked_line(USE_MODELS, "# origin")


def test_safetensors_is_a_checkpoint(runner):
    watched = runner.watch(python_with("torch-transformers"), USE_MODELS, "save_with_safetensors")
    assert watched.finding["reached_name"] == "head.weight in a checkpoint"


@pytest.fixture(params=VERSIONS)
def any_python(request):
    requirements = "torch-old" if request.param in ("3.10", "3.13t") else "torch"
    return python_with(requirements, interpreter(request.param))


def test_lines_modules_and_stopping_on_each_python(any_python):
    for case in cases_in("faulty_ops", "faulty_state", "compiled"):
        check_case(case, watch_case(case, any_python))
    for case in cases_in("stopping"):
        check_case(case, watch_case(case, any_python, TFC_CHECK_NUMERICS="stop"))


def test_guard_on_each_python(any_python):
    for case in cases_in("guarded")[:4]:
        watched = watch_case(case, any_python, TFC_SCAN="guard")
        check_case(case, watched)
        assert "TFC_SCAN" not in watched.stderr


THREADS = """import sys, threading, numpy, torch
def train(number):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1))
    for step in range(300):
        x = torch.from_numpy(numpy.exp(numpy.zeros((2, 4), "f")))
        mask = numpy.log(numpy.zeros(3))
        scale = torch.full([1], 0.0 if (number, step) == (3, 250) else 1.0)
        (model(x).sum() / scale).backward()
threads = [threading.Thread(target=train, args=[number]) for number in range(8)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(sys._is_gil_enabled())
"""


def test_eight_threads_without_the_gil(runner):
    (runner.scratch / "job.py").write_text(THREADS)
    watched = runner.watch(python_with("torch", interpreter("3.14t")), "job.py", PYTHON_GIL=0)
    assert (watched.returncode, watched.stdout) == (0, "False\n"), watched.stderr
    assert (watched.finding["op"], watched.finding["source"]["line"]) == ("aten::div", 8)


def test_path_that_is_not_ascii_in_dev_mode(any_python, runner):
    script = runner.scratch / "données 模型" / "entraîné.py"
    script.parent.mkdir()
    script.write_text(
        "import torch\n"
        "def größe(x):\n"
        "    return x.log()\n"
        "größe(torch.zeros(1, requires_grad=True)).backward()\n"
    )
    watched = runner.watch(any_python, "-X", "dev", script)
    source = watched.finding["source"]
    assert watched.returncode == 0
    assert (runner.scratch / Path(source["file"]), source["line"]) == (script, 3)
    assert source["function"] == "größe"


def test_the_trainer_gets_a_sample_and_a_profile_of_library_lines(runner):
    watched = runner.watch(python_with("torch-transformers"), FINE_TUNE, "--bad-sample")
    assert watched.finding["sample"] == 7
    lines = json.loads(tfc("profile", "--json", watched.folder).stdout)["lines"]
    assert len({json.dumps(line["source"]) for line in lines}) > 5


def test_a_notebook_names_the_cell_each_time_that_it_runs(runner):
    result = runner.watch(python_with("torch-transformers"), CASES / "notebook.py")
    places = [(each["source"]["file"], each["source"]["line"]) for each in result.findings]
    assert places == [("<cell 2>", 2), ("<cell 3>", 2)], result.stdout + result.stderr
    assert result.stdout.count("| loss = weight.log().sum()") == 2
