"""The wheel, in an environment that has nothing else, and `import tfc`."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.running import BUILD, ROOT, python_with, read_report, run
from support.torch_cases import CASES

pytestmark = pytest.mark.slow
EXAMPLE = ROOT / "examples" / "python" / "log0_torch.py"


def succeed(*command, **settings):
    result = run(command, **settings)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def packages_of(requirements):
    (folder,) = python_with(requirements).parents[1].glob("lib/*/site-packages")
    return folder


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    settings = f"BUILD={os.path.relpath(BUILD, ROOT)}", f"WHEEL_FOLDER={folder}"
    succeed("make", "-s", "-C", ROOT, "wheel", *settings, MAKEFLAGS="")
    (made,) = folder.iterdir()
    return made


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    """PATH is empty while it installs, so there is no compiler."""
    folder = tmp_path_factory.mktemp("bare") / "venv"
    succeed(sys.executable, "-m", "venv", folder)
    succeed(folder / "bin/pip", "install", "--no-index", wheel, PATH="")
    return folder


def test_auditwheel_agrees_with_the_tag(wheel):
    said = succeed(python_with("packaging"), "-m", "auditwheel", "show", "--json", wheel).stdout
    tag = json.loads(said)["overall_tag"]
    assert "-manylinux_2_28_" in wheel.name
    assert tag.startswith("manylinux_2_") and int(tag.split("_")[2]) <= 28, said


def test_it_has_the_gpu_scan_and_a_licence_for_each_library(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name.split("/data/")[-1]: name for name in archive.namelist()}
        notice = archive.read(names["share/doc/tfc/licences/NOTICE"]).decode()
        agent = archive.read(names["lib/libtfcagent.so"])
    assert (b".target sm_75" in agent) == bool(shutil.which("nvcc"))
    for package in "elfutils", "libunwind", "lz4-c", "libedit":
        assert package in notice and any(f"licences/{package}/" in name for name in names)


def test_it_finds_a_pytorch_fault(venv, tmp_path):
    command = "tfc", "run", "--", "python", EXAMPLE
    said = succeed(*command, cwd=tmp_path, PATH=venv / "bin", PYTHONPATH=packages_of("torch"))
    assert "born in aten::log" in said.stderr and "log0_torch.py:" in said.stderr


def test_the_same_on_glibc_2_28_itself(venv, tmp_path):
    root = Path(subprocess.check_output([ROOT / "scripts" / "sysroot"], text=True).strip())
    (loader,) = root.glob("*/sysroot/lib64/ld-linux-*")
    tree = shutil.copytree(venv, tmp_path / "tree", symlinks=True)
    python = Path(shutil.copy(root / "bin" / "python", tmp_path))
    for program in python, tree / "bin" / "tfc":
        succeed(root / "bin/patchelf", "--set-interpreter", loader, program)
    (tmp_path / "job.py").write_text(
        f"import os, runpy; print(os.confstr('CS_GNU_LIBC_VERSION')); runpy.run_path('{EXAMPLE}')"
    )
    variables = {"PYTHONHOME": root, "PYTHONPATH": packages_of("torch"), "cwd": tmp_path}
    variables["LD_LIBRARY_PATH"] = f"{loader.parent}:{root}/lib"
    said = succeed(tree / "bin/tfc", "run", "--", python, "job.py", **variables)
    assert said.stdout.startswith("glibc 2.28") and "born in aten::log" in said.stderr
    assert ".log(" in succeed(tree / "bin/tfc", "report", **variables).stdout


def test_watch_in_a_running_interpreter(venv, tmp_path):
    script = (
        "import tfc, torch\n"
        "weight = torch.zeros(1, requires_grad=True)\n"
        "print(tfc.watch(dir='here', check_numerics='stop'))\n"
        "weight.log().sum().backward()\n"
    )
    result = run([venv / "bin/python", "-c", script], tmp_path, PYTHONPATH=packages_of("torch"))
    assert result.stdout == f"{tmp_path}/here\n" and "FloatingPointError: tfc" in result.stderr
    assert read_report(tmp_path / "here")["findings"][0]["source"]["line"] == 4


def test_the_extension_in_a_real_kernel(venv, tmp_path):
    command = venv / "bin/python", CASES / "notebook.py", "%load_ext tfc"
    said = succeed(*command, cwd=tmp_path, PYTHONPATH=packages_of("torch-transformers")).stdout
    assert "tfc is watching" in said and "<cell 3>:2" in said and "<cell 4>:2" in said, said


def test_the_example_notebook(venv, tmp_path):
    notebook = json.loads((ROOT / "examples/python/notebook.ipynb").read_text())
    cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    variables = {"PYTHONPATH": packages_of("torch-transformers"), "PATH": f"{venv}/bin:/usr/bin"}
    said = succeed(venv / "bin/python", CASES / "notebook.py", *cells, cwd=tmp_path, **variables)
    assert "sample 41 of the dataset" in said.stdout and "1 finding in" in said.stdout


TESTS = """import pytest, torch
@pytest.mark.parametrize("value", [1.0, 0.0, 2.0, 0.0])
def test_loss(value):
    torch.full([1], value, requires_grad=True).log().sum().backward()
def test_mask():
    weight = torch.ones(2, requires_grad=True)
    weight.masked_fill(torch.tensor([True, False]), -torch.inf).softmax(0)[1].backward()
"""


def test_pytest_fails_each_test_that_has_a_finding(venv, tmp_path):
    (tmp_path / "test_model.py").write_text(TESTS)
    command = [venv / "bin/python", "-m", "pytest", "-q"]
    path = f"{packages_of('torch')}:{packages_of('tools')}"
    assert run(command, tmp_path, PYTHONPATH=path).stdout.startswith(".....")
    result = run([*command, "--tfc"], tmp_path, PYTHONPATH=path)
    assert result.returncode == 1 and result.stdout.startswith(".F.F."), result.stdout
    assert "born in aten::log" in result.stdout and "test_model.py:4" in result.stdout
