"""Runs programs with and without the agent, and reads what it found."""

import json
import os
import subprocess
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("TEST_BUILD_DIR", "build")).resolve()
AGENT = BUILD / "libtfcagent.so"
TFC = BUILD / "tfc"
TRAIN = BUILD / "examples" / "train"
TRANSFORMER = BUILD / "examples" / "transformer"
TIME_LIMIT = 600


def environment(**extra):
    """The caller's environment without its TFC_* settings, plus `extra`."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("TFC_") and k != "LD_PRELOAD"}
    kept["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin, which starves parallel tests
    return {**kept, **{name: str(value) for name, value in extra.items()}}


def run(command, cwd=None, stdin="", **variables):
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=environment(**variables),
        input=stdin,
        capture_output=True,
        text=True,
        errors="backslashreplace",
        timeout=TIME_LIMIT,
    )


def tfc(*arguments, **settings):
    return run([TFC, *arguments], **settings)


def read_report(folder):
    result = tfc("report", "--json", folder)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@cache
def python_with(requirements, interpreter="python3"):
    """The Python of a cached environment that holds tests/requirements/REQUIREMENTS.txt."""
    command = [ROOT / "scripts" / "venv", requirements, interpreter]
    return Path(subprocess.check_output(command, text=True).strip()) / "bin" / "python"


def marked_line(path, mark):
    """The number of the one line of a source file that holds `mark`."""
    lines = Path(path).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if mark in line]
    return number


@dataclass
class Watched:
    """A finished run under the agent."""

    returncode: int
    stdout: str
    stderr: str
    folder: Path

    @cached_property
    def report(self):
        return read_report(self.folder)

    @property
    def findings(self):
        return self.report["findings"]

    @property
    def warnings(self):
        """Those of spikes, frozen weights and hangs."""
        kinds = "spike", "frozen", "hang"
        return [each for each in self.report["warnings"] or [] if each["kind"] in kinds]

    @property
    def finding(self):
        """The only finding."""
        assert len(self.findings) == 1, self.stderr
        return self.findings[0]


class Runner:
    """Runs commands in one scratch folder, with a new run folder for each."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.count = 0

    def plain(self, *command, **variables):
        return run(command, cwd=self.scratch, **variables)

    def watch(self, *command, **variables):
        self.count += 1
        folder = Path(variables.pop("TFC_DIR", self.scratch / f"run-{self.count}"))
        preloads = f"{AGENT} {variables.pop('LD_PRELOAD', '')}".strip()
        result = run(command, cwd=self.scratch, LD_PRELOAD=preloads, TFC_DIR=folder, **variables)
        return Watched(result.returncode, result.stdout, result.stderr, folder)
