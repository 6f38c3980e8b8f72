"""Runs the files in tests/tensorflow/cases, and compares what was found with what they expect."""

import ast
import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.running import ROOT, Runner, Watched, python_with

CASES = ROOT / "tests" / "tensorflow" / "cases"
QUIET = {"TF_CPP_MIN_LOG_LEVEL": 3, "CUDA_VISIBLE_DEVICES": -1, "PYTHONDONTWRITEBYTECODE": 1}


@dataclass(frozen=True)
class Setup:
    requirements: str
    onednn: int

    def __str__(self):
        return f"{self.requirements}-onednn{self.onednn}"

    @property
    def python(self):
        return python_with(self.requirements)

    @property
    def variables(self):
        return {**QUIET, "TF_ENABLE_ONEDNN_OPTS": self.onednn}


USUAL = Setup("tensorflow", 1)
OTHERS = [Setup("tensorflow", 0), Setup("tensorflow-old", 1), Setup("tensorflow-old", 0)]
SETUPS = [USUAL, *(pytest.param(setup, marks=pytest.mark.slow) for setup in OTHERS)]


@dataclass(frozen=True)
class Case:
    file: str
    name: str
    expected: dict
    marks: dict  # from the text of a comment to its line

    def __str__(self):
        return self.name


def cases_in(file):
    source = (CASES / file).read_text()
    lines = source.splitlines()
    cases = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            keywords = node.decorator_list[0].keywords
            expected = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
            numbers = range(node.lineno, node.end_lineno + 1)
            marks = {lines[number - 1].partition("  # ")[2]: number for number in numbers}
            cases.append(Case(file, node.name, expected, marks))
    return cases


@dataclass
class Outcome(Watched):
    raised: str | None = None
    message: str = ""


class Batch:
    """One run of a file of cases. Indexing it gives each case as if it had run alone."""

    def __init__(self, scratch, setup, file, *names, watched=True, **variables):
        self.scratch = scratch
        runner = Runner(scratch)
        start = runner.watch if watched else runner.plain
        self.run = start(setup.python, CASES / file, *names, **setup.variables, **variables)
        assert self.run.returncode == 0, self.run.stderr

    def __getitem__(self, name):
        stdout, stderr = ((self.scratch / f"{name}.{end}").read_text() for end in ("out", "err"))
        result = self.scratch / f"{name}.json"
        assert result.exists(), f"{name} crashed: {stderr}"
        outcome = json.loads(result.read_text())
        folder = self.scratch / f"{name}.run"
        folder.mkdir(exist_ok=True)
        for process in self.scratch.glob(f"run-*/*-{outcome.pop('pid')}"):
            process.rename(folder / process.name)
        return Outcome(0, stdout, stderr, folder, **outcome)


def check_finding(outcome, case, mark="origin", **expected):
    """Strings are patterns for a whole field, except for `note`, of which they match a part."""
    finding = outcome.finding
    source = finding["source"]
    assert source, outcome.stderr
    assert (Path(source["file"]).name, source["line"]) == (case.file, case.marks[mark]), (
        outcome.stderr
    )
    expected = {"guessed": False, **(expected or case.expected)}
    facts = {**finding, "guessed": source.get("guessed", False)}
    facts["index"] = finding["output"].get("index")
    for field, value in expected.items():
        if isinstance(value, str):
            match = re.search if field == "note" else re.fullmatch
            assert match(value, facts[field] or ""), outcome.stderr
        else:
            assert facts[field] == value, outcome.stderr
