"""Runs the functions of tests/torch/cases under the agent, and judges what it found.

A case with no expectations is healthy. In any other, the line to blame ends in "# origin", and the
arguments of @expect are fields of the finding, but for these:
  says     text that the printed finding must hold
  escaped  the value reaches no sink, so it is listed first among the harmless ones
  warning  there is no finding, but one warning of this kind
  status   its exit status, if that is not 0
  mark     the line lies outside the function, and ends in "# origin MARK"
"""

import ast
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from support.native import build_library
from support.running import ROOT, Runner, Watched, marked_line

CASES = ROOT / "tests" / "torch" / "cases"


@dataclass(frozen=True, eq=False)
class Case:
    path: Path
    name: str
    lines: range
    expected: dict

    def __str__(self):
        return self.name

    def lines_marked(self, word):
        source = self.path.read_text().splitlines()
        return [n for n in self.lines if re.search(rf"# .*\b{word}\b", source[n - 1])]

    def line_marked(self, word):
        if "mark" in self.expected:
            return marked_line(self.path, f"# {word} {self.expected['mark']}")
        (line,) = self.lines_marked(word)
        return line


def cases_in(*modules, folder=CASES):
    return [
        Case(
            path,
            function.name,
            range(function.lineno, function.end_lineno + 1),
            {field.arg: ast.literal_eval(field.value) for field in mark.keywords},
        )
        for path in (folder / f"{module}.py" for module in modules)
        for function in ast.parse(path.read_text()).body
        for mark in getattr(function, "decorator_list", [])
        if isinstance(mark, ast.Call) and ast.unparse(mark.func) == "expect"
    ]


@cache
def run_module(python, module, **variables):
    scratch = TemporaryDirectory()
    command = python, "-B", CASES / "parts.py", "results", module
    driver = Runner(Path(scratch.name)).watch(*command, **variables)
    assert driver.returncode == 0, driver.stderr
    return scratch


def watch_case(case, python, **variables):
    """The first call runs the case's whole module, which shares one import of PyTorch."""
    folder = Path(run_module(python, case.path.stem, **variables).name, "results", case.name)
    status, stdout, stderr = ((folder / n).read_text() for n in ("status", "stdout", "stderr"))
    return Watched(int(status), stdout, stderr, folder / "run")


def blamed(case, watched):
    """The finding of a faulty case, or the harmless birth that stands for it."""
    if "warning" in case.expected:
        kinds = [warning["kind"] for warning in watched.warnings]
        assert (watched.findings, kinds) == ([], [case.expected["warning"]]), watched.stderr
        return watched.warnings[0]
    if not case.expected.get("escaped"):
        return watched.finding
    assert watched.findings == [], watched.stderr
    assert watched.report["warnings"][0]["source"] == watched.report["harmless"][0]["source"]
    assert watched.report["harmless"][0]["escaped"]
    return watched.report["harmless"][0]


def check_line(case, watched, mark):
    assert watched.returncode == case.expected.get("status", 0), watched.stderr
    assert watched.report["ops"] > 0
    assert [p["unwatched"] for p in watched.report["processes"] if p["unwatched"]] == []
    if not case.expected:
        assert watched.findings == watched.warnings == [], watched.stderr
        return
    source = blamed(case, watched)["source"]
    place = Path(source["file"]).name, source["line"]
    assert place == (case.path.name, case.line_marked(mark)), watched.stderr


def check_case(case, watched):
    check_line(case, watched, "origin")
    assert case.expected.get("says", "") in watched.stderr
    for field in case.expected.keys() - {"says", "mark", "status", "warning"}:
        assert blamed(case, watched)[field] == case.expected[field], watched.stderr


def make_unknown_pytorch(folder):
    """A package that looks like PyTorch, and whose libraries have none of its symbols."""
    package = folder / "torch"
    package.mkdir()
    for name in "cpu", "python":
        build_library("/dev/null", package / f"libtorch_{name}.so", "-xc")
    (package / "_C.py").write_text("TensorBase = object")
    (package / "nn.py").touch()
    (package / "__init__.py").write_text(
        "import ctypes, unittest.mock\n"
        "for name in 'cpu', 'python': ctypes.CDLL(f'torch/libtorch_{name}.so')\n"
        "import torch._C, torch.nn\n"
        "zeros, cuda, __version__ = unittest.mock.Mock(), unittest.mock.Mock(), '9.0'\n"
    )
