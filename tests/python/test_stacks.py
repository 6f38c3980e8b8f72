"""hooks/kit on its own, with no framework."""

import sys
from pathlib import Path

import pytest
from support.interpreters import VERSIONS, interpreter
from support.running import ROOT, run

HERE = Path(__file__).parent
SOURCES = [
    HERE / "stack_printer.c",
    *(ROOT / "hooks" / "kit" / f"{name}.c" for name in ("api", "frames", "roles", "sites")),
    *(ROOT / "common" / "base" / f"{name}.c" for name in ("log", "memo", "system", "text")),
    *(ROOT / "common" / "settings" / f"{name}.c" for name in ("options", "option_values")),
    ROOT / "common" / "linking" / "binding.c",
]
OWN_VERSION = "{}.{}".format(*sys.version_info)
EVERY_VERSION = [
    pytest.param(version, marks=[] if version == OWN_VERSION else pytest.mark.slow)
    for version in VERSIONS
]


@pytest.fixture(scope="module")
def printer(tmp_path_factory):
    library = tmp_path_factory.mktemp("stacks") / "stack_printer.so"
    flags = "-std=c11", "-D_GNU_SOURCE", f"-I{ROOT}", "-O1", "-shared", "-fPIC"
    compiled = run(["cc", *flags, "-fvisibility=hidden", *SOURCES, "-ldl", "-o", library])
    assert compiled.returncode == 0, compiled.stderr
    return library


def evaluate(python, printer, folder, expression, **variables):
    script = folder / "script.py"
    script.write_text(f"import own_stack\nprint(own_stack.{expression})\n")
    command = [python, "-B", "-X", "dev", script]
    result = run(command, STACK_PRINTER=printer, PYTHONPATH=HERE, **variables)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize("version", EVERY_VERSION)
@pytest.mark.parametrize(
    "check",
    [
        "kinds_of_frame",
        "file_names",
        "cells_at_one_address",
        "sites_are_reused",
        "generated_code_is_not_the_users",
    ],
)
def test_stack_matches_pythons_own(check, version, printer, tmp_path):
    assert evaluate(interpreter(version), printer, tmp_path, f"check_{check}()") == "None"


@pytest.mark.parametrize(
    ("file", "role"),
    [
        ("/home/me/train.py", "user"),
        ("/home/me/lib/python3.12-notes/train.py", "user"),
        ("<ipython-input-3-abc>", "user"),
        ("/env/lib/python3.12/site-packages/transformers/trainer.py", "library"),
        ("/env/lib/python3.12/site-packages/torchvision/ops.py", "library"),
        ("/env/lib/python3.12/site-packages/my_lab_tools/net.py", "library"),
        ("/env/lib/python3.12/site-packages/my_lab/net.py", "user"),
        ("/env/lib/python3.12/site-packages/single.py", "user"),
        ("/env/lib/python3.12/site-packages/space/inner/net.py", "user"),
        ("/env/lib/python3.12/site-packages/space/other/net.py", "library"),
        ("/usr/lib/python3/dist-packages/torch/nn/functional.py", "system"),
        ("/env/lib/python3.12/site-packages/keras/src/layer.py", "system"),
        ("/usr/lib64/python3.12/threading.py", "system"),
        ("<frozen runpy>", "system"),
        ("<eval_with_key>.3", "system"),
    ],
)
def test_role(file, role, printer, tmp_path):
    packages = "My-Lab, single,space.inner"
    asked = f"role_of({file!r})"
    assert evaluate(sys.executable, printer, tmp_path, asked, TFC_USER_PACKAGES=packages) == role


@pytest.mark.parametrize("version", EVERY_VERSION)
def test_python_that_runs_no_op_is_left_alone(version, runner):
    watched = runner.watch(interpreter(version), "-X", "dev", "-c", "import json; print(1)")
    assert (watched.returncode, watched.stdout, watched.stderr) == (0, "1\n", "")
    assert not watched.folder.exists()
