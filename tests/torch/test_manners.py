"""The program behaves as it does without the agent, and what is not watched is said."""

from pathlib import Path

import pytest
from support.native import build_library
from support.running import marked_line, tfc
from support.torch_cases import CASES, cases_in, check_case, make_unknown_pytorch, watch_case


def test_workers_profiler_threads_mutex_and_ctrl_c_in_dev_mode(runner, python):
    extension = build_library(CASES / "locking_extension.c", runner.scratch / "extension.so")
    command = python, "-B", "-X", "dev", CASES / "company.py", extension
    plain, watched = runner.plain(*command), runner.watch(*command)
    assert plain.returncode == watched.returncode == 0, plain.stderr + watched.stderr
    assert watched.stdout == plain.stdout
    assert "overflowed: 1\ninterrupts caught: 50\n[True, True, True]\n" in watched.stdout
    assert watched.findings == []
    assert watched.report["complete"]
    births = {(birth["op"], birth["source"]["line"]) for birth in watched.report["harmless"]}
    assert ("aten::log", marked_line(CASES / "company.py", "model(torch.ones(16)).log()")) in births
    assert "aten::mm" in dict(births)


@pytest.mark.parametrize("case", cases_in("stopping"), ids=str)
def test_stop_raises_before_the_weights_are_written(case, python):
    watched = watch_case(case, python, TFC_CHECK_NUMERICS="stop")
    check_case(case, watched)
    (caught,) = watched.stdout.splitlines()
    assert caught.startswith("1 tfc: ")
    assert f"stopping.py:{case.line_marked('origin')}" in caught


def test_strict_raises_at_the_first_non_finite_output(runner, python):
    script = "import torch\nx = torch.zeros(2)\ny = x.log()\nprint('went on')"
    watched = runner.watch(python, "-c", script, TFC_CHECK_NUMERICS="strict")
    assert (watched.returncode, watched.stdout) == (1, "")
    assert watched.stderr.count('File "<string>", line 3') == 1
    assert "\nFloatingPointError: tfc: " in watched.stderr
    assert watched.finding["source"]["line"] == 3


def test_what_cannot_be_scanned_is_reported_once(runner, python):
    script = """
import torch
for _ in range(3):
    torch.ones(3).to_mkldnn().relu()
    torch.ones([1] * 17).log()
"""
    watched = runner.watch(python, "-c", script)
    (process,) = watched.report["processes"]
    assert len(process["unwatched"]) == watched.stderr.count("not watching") == 2
    assert "mkldnn" in watched.stderr


def test_unknown_pytorch_switches_the_hook_off(runner):
    make_unknown_pytorch(runner.scratch)
    watched = runner.watch("python3", "-c", "import torch; print('ran')")
    assert (watched.returncode, watched.stdout) == (0, "ran\n")
    assert watched.stderr.count("not watching PyTorch (it lacks _ZN") == 1
    assert watched.report["processes"][0]["unwatched"]


@pytest.mark.parametrize(("packages", "file"), [("", "train.py"), ("our-lab", "losses.py")])
def test_birth_in_an_installed_package(packages, file, runner, python):
    installed = runner.scratch / "site-packages"
    (installed / "our_lab").mkdir(parents=True)
    (installed / "our_lab" / "losses.py").write_text("def entropy(p):\n    return p.log().sum()\n")
    (runner.scratch / "train.py").write_text(
        "import torch, our_lab.losses\n"
        "our_lab.losses.entropy(torch.zeros(2, requires_grad=True)).backward()\n"
    )
    watched = runner.watch(python, "train.py", PYTHONPATH=installed, TFC_USER_PACKAGES=packages)
    source = watched.finding["source"]
    assert (Path(source["file"]).name, source["line"]) == (file, 2)
    assert "losses.py:2" in watched.stderr


def test_a_team_of_threads_finds_one_bad_element_and_a_fork_stays_safe(runner, python):
    script = """
import os, numpy, torch
torch.set_num_threads(3)
x = torch.from_numpy(numpy.ones(1 << 20, "float32"))
if not os.fork():
    os._exit(int(x.log().sum()))  # would hang, had the scan of x started a team
assert os.wait()[1] == 0
x[-5] = 0
x.requires_grad_().log().sum().backward()
"""
    watched = runner.watch(python, "-c", script, TFC_VMODULE="torch=1")
    assert watched.returncode == 0 and "inner ops are hidden" in watched.stderr
    assert (watched.finding["op"], watched.finding["source"]["line"]) == ("aten::log", 9)
    assert "[1048571]" in watched.stderr


@pytest.mark.parametrize(
    ("harm", "op"), [("w.grad[7] = 1e30", "aten::addcmul_"), ("group['eps'] = 0", "aten::addcdiv_")]
)
def test_bounds_in_a_large_optimizer_hide_no_birth(runner, python, harm, op):
    script = f"""
import torch
w = torch.ones(50_000, requires_grad=True)
optimizer = torch.optim.Adam([w])
(group,) = optimizer.param_groups
for step in range(9):
    optimizer.zero_grad()
    (w[1:] * 0.01).sum().backward()
    if step == 6: {harm}
    optimizer.step()
"""
    watched = runner.watch(python, "-c", script)
    assert (watched.finding["op"], watched.finding["step"]) == (op, 6)
    assert "absmax<=" in tfc("report", "--ops", 80, watched.folder).stdout
