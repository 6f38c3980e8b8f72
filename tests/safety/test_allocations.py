"""Each of the agent's allocations fails in turn. The host is unharmed, and nothing goes unsaid."""

import itertools
from pathlib import Path

import pytest
from support.hosts import FAULTS, headlines, warnings
from support.native import build_library
from support.running import AGENT, ROOT, python_with

HERE = Path(__file__).parent
EXAMPLES = ROOT / "examples" / "python"
WATCHING = {"TFC_WATCH": 'op ~ "l.g"', "TFC_FILTER": "std > 1e9", "TFC_SIGNAL_HANDLER": 1}


@pytest.fixture(scope="module")
def preload(tmp_path_factory):
    library = tmp_path_factory.mktemp("allocator") / "failing.so"
    return f"{build_library(HERE / 'failing_allocator.c', library, '-D_GNU_SOURCE')} {AGENT}"


def refuse_each(runner, preload, mode, command, **options):
    """Returns how many there were to refuse."""
    plain = runner.plain(*command)
    for number in itertools.count(1):
        variables = {mode: number, "LD_PRELOAD": preload, "TFC_DIR": f"run-{number}", **options}
        result = runner.plain(*command, **variables)
        said = f"{mode}={number}\n{result.stderr}"
        assert (result.returncode, result.stdout) == (plain.returncode, plain.stdout), said
        assert headlines(result.stderr) or warnings(result.stderr), said
        if "refused\n" not in result.stderr:
            return number - 1


@pytest.mark.parametrize(
    ("mode", "options"), [("FAIL_NTH", {}), ("FAIL_FROM", {}), ("FAIL_SITE", WATCHING)]
)
def test_on_the_runtime(runner, preload, mode, options):
    assert refuse_each(runner, preload, mode, [FAULTS, "log_zero"], **options) > 10


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["torch", "tensorflow"])
def test_on_a_framework(runner, preload, framework):
    command = python_with(framework), EXAMPLES / f"log0_{framework}.py"
    assert refuse_each(runner, preload, "FAIL_SITE", command) > 10
