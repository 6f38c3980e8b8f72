"""Runs tests/toolkit/consumers.py where its readers are installed."""

import json

from support.running import ROOT, python_with, run


def consume(task, *arguments):
    python = python_with("tfjs" if task.startswith("tfjs") else "viewers")
    result = run([python, ROOT / "tests" / "toolkit" / "consumers.py", task, *map(str, arguments)])
    assert result.returncode == 0, result.stderr[-3000:]
    return json.loads(result.stdout.splitlines()[-1])
