"""Scores the agent on tests/corpus: training scripts whose faults are model-labelled.

A faulty script passes when its one finding names a line marked "# origin" and an op that matches
cases.tsv, and its fields match `also`. A healthy one passes when ops were seen and nothing was
found. Both must exit and print as they do without the agent.
"""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.running import ROOT

CORPUS = ROOT / "tests" / "corpus"
MARK = "  # origin"
SCRIPT = "job.py"
BACK_ENDS = {"cpu": {}, "late": {"TFC_LATE_CPU": 1}}


@dataclass(frozen=True)
class Case:
    file: str
    topic: str
    verdict: str
    op: str
    env: str
    also: str

    def __str__(self):
        return self.file.removesuffix(".py")

    @property
    def variables(self):
        return dict(pair.split("=") for pair in self.env.split() if pair != "-")

    def install(self, folder, rewrite=str):
        """Copies the script without its name and marks. Returns the lines that were marked."""
        lines = rewrite((CORPUS / self.file).read_text()).splitlines()
        (folder / SCRIPT).write_text("".join(line.removesuffix(MARK) + "\n" for line in lines))
        return {number for number, line in enumerate(lines, 1) if line.endswith(MARK)}


def corpus_cases(framework, topic=""):
    """For `pytest.mark.parametrize("case", corpus_cases("torch"), ids=str)`."""
    with open(CORPUS / "cases.tsv", newline="") as table:
        cases = [Case(**row) for row in csv.DictReader(table, delimiter="\t")]
    return [case for case in cases if case.file.startswith(f"{framework}_") and topic in case.topic]


def sample_of_corpus(framework, *names):
    """A few for the quick tests. The long ones run them all."""
    cases = {str(case): case for case in corpus_cases(framework)}
    return [cases[f"{framework}_{name}"] for name in names]


def check_case(case, runner, python, rewrite=str, launcher=(), **variables):
    """Asserts that the case passes, with `variables` set in both runs. Returns the watched run."""
    origins = case.install(runner.scratch, rewrite)
    plain = runner.plain(python, *launcher, SCRIPT, **variables)
    assert plain.returncode == 0, plain.stderr
    watched = runner.watch(python, *launcher, SCRIPT, **case.variables, **variables)
    assert watched.returncode == 0, watched.stderr
    assert watched.stdout == plain.stdout
    assert watched.report["ops"] > 0, watched.stderr
    if case.verdict == "healthy":
        warnings = [each for each in watched.report["warnings"] if each["kind"] != "escaped"]
        assert watched.findings == warnings == [], watched.stderr
        return watched
    if case.verdict == "warning":
        assert watched.findings == [], watched.stderr
    finding = watched.report["warnings"][0] if case.verdict == "warning" else watched.finding
    source = finding["source"]
    assert source and Path(source["file"]).name == SCRIPT, watched.stderr
    assert source["line"] in origins, watched.stderr
    names = f"{finding['op']} {finding.get('forward_op') or ''} {finding.get('phase')}"
    assert re.search(case.op, names, re.IGNORECASE), watched.stderr
    words = " ".join(finding.get(key) or "" for key in ("headline", "explanation", "hint", "note"))
    for key, negated, pattern in re.findall(r"(\w+)(!?)=([^;]*)", case.also):
        value = words if key == "text" else str(finding[key])
        assert bool(re.search(pattern, value, re.IGNORECASE)) != bool(negated), watched.stderr
    return watched


# Where the path of a GPU does not yet give what the CPU gives.
LATE_DIFFERENCES = {
    "torch_fp16_generate": "an operand has another name",
    "torch_value_via_numpy": "the link through NumPy is only a guess",
    "tf_fit_inf_input": "the entry into TensorFlow is named, and not the birth in NumPy",
}


def expect_late_difference(case, request):
    if reason := LATE_DIFFERENCES.get(str(case)):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))


def check_late_back_end(case, runner, python, watched, **variables):
    """After check_case: asserts that the path of a GPU gives the findings that the CPU gave."""
    late = runner.watch(python, SCRIPT, **case.variables, **variables, **BACK_ENDS["late"])
    assert (late.returncode, late.stdout) == (0, watched.stdout), late.stderr
    keys = (
        "headline rank name source library_source fault explanation hint count received_by outcome"
    )

    def fields(finding):
        values = {key: finding[key] for key in keys.split()}
        if case.file.startswith("tf_") and finding["reached"] in ("loss", "state"):
            # A graph computes its loss and its updates in any order, which changes between runs.
            values["headline"] = values["headline"].partition(" reached ")[0]
        return re.sub(r"/tmp\w{8}/", "/", str(values))  # a script's own temporary folder

    expected, found = ([*map(fields, run.findings)] for run in (watched, late))
    assert found == expected, f"{found}\n{expected}"
