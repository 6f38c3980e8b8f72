"""What surrounds the blame in JAX and NumPy: stops, the other verbs, ranks, and hosts unchanged."""

import json
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.running import marked_line, python_with, read_report, tfc

CASES = Path(__file__).with_name("cases")
pytestmark = pytest.mark.slow


@pytest.fixture
def python():
    return python_with("jax")


@pytest.mark.parametrize("case", ["transforms.py jitted", "numpy_alone.py printed"])
def test_stop_raises_at_the_guilty_call(runner, python, case):
    file, name = case.split()
    watched = runner.watch(python, "-B", CASES / file, name, TFC_CHECK_NUMERICS="stop")
    assert (watched.returncode, watched.stdout) == (1, "")
    assert "FloatingPointError: tfc: NaN born in sqrt" in watched.stderr


def test_steps_losses_and_the_other_verbs(runner, python):
    watched = runner.watch(python, "-B", CASES / "transforms.py", "donated")
    assert watched.report["steps"] == 72
    assert watched.report["processes"][0]["last_loss"] == "nan"
    assert json.loads(tfc("profile", "--json", watched.folder).stdout)["ops"][0]["name"] == "step"
    assert tfc("report", "--html", runner.scratch / "page.html", watched.folder).returncode == 0
    assert "transforms.py" in (runner.scratch / "page.html").read_text()
    assert "sqrt" in tfc("debug", watched.folder, stdin="why\n").stdout


def test_the_profile_shows_recompilations(runner, python):
    script = (
        "import jax, numpy as np\n"
        "w, step = np.ones(2), jax.jit(lambda w, x: w - jax.grad(lambda w: (x * w).sum())(w))\n"
        "for rows in range(1, 20): w = step(w, np.ones((rows, 2)))\n"
    )
    profile = tfc("profile", "--json", runner.watch(python, "-c", script).folder).stdout
    assert json.loads(profile)["ops"][0]["name"] == "jax.compile"


def test_unfusing_gives_the_line_beside_a_callback(runner, python):
    script = CASES / "transforms.py"
    watched = runner.watch(python, "-B", script, "callback_is_not_run_twice", TFC_UNFUSE=1)
    assert watched.finding["source"]["line"] == marked_line(script, "# origin root")


def test_two_processes_name_the_guilty_rank(runner, python):
    script, folder = CASES / "two_processes.py", runner.scratch / "job"
    with socket.create_server(("localhost", 0)) as free:
        port = free.getsockname()[1]

    def rank(number):
        return runner.watch(python, script, number, port, TFC_DIR=folder, TFC_RUN_ID="job")

    with ThreadPoolExecutor() as pool:
        ranks = list(pool.map(rank, range(2)))
    assert [each.returncode for each in ranks] == [0, 0], ranks[0].stderr
    (finding,) = read_report(folder)["findings"]
    assert (finding["rank"], finding["op"], finding["received_by"]) == (1, "sqrt", [0])
    assert finding["source"]["line"] == marked_line(script, "# origin")


def test_a_missing_private_name_is_a_notice(runner, python):
    installed = next(python.parents[1].glob("lib/*/site-packages/jax"))
    shutil.copytree(installed, runner.scratch / "jax", ignore=shutil.ignore_patterns("*.pyc"))
    api = runner.scratch / "jax" / "_src" / "api.py"
    api.write_text(api.read_text().replace("_check_scalar", "_check_loss"))
    assert not runner.watch(python, "-c", "import jax").folder.exists()
    watched = runner.watch(python, "-c", "import jax; print(jax.grad(jax.numpy.log)(2.0))")
    assert (watched.stdout, watched.report["doubt"]) == ("0.5\n", "not watched: JAX")
    assert "_check_scalar" in watched.stderr


def test_doctor_knows_both(python):
    said = tfc("doctor", "--", python).stdout
    assert len(re.findall(r"(JAX|NumPy) .*was named, with its line", said)) == 2, said


SUITES = {
    "numpy": "_core.tests.test_umath _core.tests.test_ufunc _core.tests.test_scalarmath "
    "_core.tests.test_indexing _core.tests.test_numeric _core.tests.test_arrayprint "
    "_core.tests.test_einsum _core.tests.test_errstate _core.tests.test_overrides "
    "_core.tests.test_scalarprint _core.tests.test_multiarray ma lib.tests.test_nanfunctions "
    "lib.tests.test_io lib.tests.test_function_base",
    "scipy": "special.tests.test_basic stats.tests.test_stats linalg.tests.test_basic",
}


@pytest.mark.parametrize("package", SUITES)
def test_upstream_tests_give_the_same_results(runner, package):
    modules = [f"{package}.{module}" for module in SUITES[package].split()]
    options = "-q", "-rfE", "--tb=no", "-p", "no:cacheprovider", "-m", "not slow and not xslow"
    command = python_with("numerics"), "-m", "pytest", *options, "--pyargs", *modules

    def results(output):
        lines = re.sub(r" in [\d.]+s.*", "", output).splitlines()
        return [line.split(" - ")[0] for line in lines if re.match(r"FAILED|ERROR|\d+ \w+ed", line)]

    plain = results(runner.plain(*command).stdout)
    assert re.search(r"\d{4} passed", plain[-1])
    assert results(runner.watch(*command).stdout) == plain
