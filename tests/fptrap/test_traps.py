"""TFC_TRAP=1, on programs that have no op."""

import platform
import random
from pathlib import Path

import pytest
from support.native import build
from support.running import TRAIN, marked_line, python_with, tfc

SOURCE = Path(__file__).parent / "trapping.c"
FAULTS = [
    ("overflow", marked_line(SOURCE, "/* overflows")),
    ("divide-by-zero", marked_line(SOURCE, "takes a log")),
    ("invalid-operation", marked_line(SOURCE, "is invalid")),
]

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="traps need x86-64")


@pytest.fixture(scope="module", params=["-O1", "-march=native"])
def program(request, tmp_path_factory):
    flags = ["-D_GNU_SOURCE", request.param, "-lopenblas", "-lm", "-pthread"]
    return build(tmp_path_factory.mktemp("traps"), SOURCE, *flags)


def trapped(runner, *command, **variables):
    plain = runner.plain(*command, **variables)
    watched = runner.watch(*command, TFC_TRAP=1, **variables)
    assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout), watched.stderr
    return watched


def places(watched):
    return [(found["fault"], found["source"]["line"]) for found in watched.report["candidates"]]


@pytest.mark.parametrize("mode", ["plain", "blocked", "handlers", "fork"])
def test_each_kind_gets_its_line_and_the_host_is_unchanged(runner, program, mode):
    watched = trapped(runner, program, mode)
    assert places(watched) == FAULTS and watched.findings == []
    assert watched.returncode == (7 if mode == "handlers" else 0)
    assert "candidate: Inf trapped in make_faults" in watched.stderr
    assert "cannot tell harm" in tfc("report", watched.folder).stdout


def test_the_crash_handler_sees_only_real_faults(runner, program):
    watched = trapped(runner, program, "handlers", TFC_SIGNAL_HANDLER=1)
    assert places(watched) == FAULTS and watched.stderr.count("crashed with SIGFPE") == 1


def test_a_host_that_wants_traps_gets_them(runner, program):
    assert trapped(runner, program, "own-traps").returncode == 7


def test_threads_that_began_before_the_agent_are_armed(runner, program):
    watched = trapped(runner, program, "workers", OPENBLAS_NUM_THREADS=2)
    assert watched.report["candidates"][0]["fault"] == "overflow"


def test_a_hot_place_is_mostly_let_pass_and_later_faults_are_still_seen(runner, program):
    watched = trapped(runner, program, "hot")
    assert places(watched) == [("overflow", marked_line(SOURCE, "is hot")), *FAULTS]
    assert 100 < watched.report["candidates"][0]["count"] < 100_000
    assert "some traps" in watched.report["processes"][0]["unwatched"][0]


def test_fasttext_with_a_huge_learning_rate(runner, tmp_path):
    words = random.Random(0)
    lines = [[words.randrange(50) for _ in range(12)] for _ in range(500)]
    text = "".join(f"__label__{w[0] % 3} {' '.join(f'w{x}' for x in w)}\n" for w in lines)
    (tmp_path / "data.txt").write_text(text)
    command = "fasttext supervised -input data.txt -thread 1 -verbose 0 -output".split()
    runner.plain(*command, "plain")
    healthy = runner.watch(*command, "watched", TFC_TRAP=1)
    assert (tmp_path / "plain.bin").read_bytes() == (tmp_path / "watched.bin").read_bytes()
    assert "candidate" not in healthy.stderr
    first = trapped(runner, *command, "bad", "-lr", "1e9").report["candidates"][0]
    assert first["fault"] == "overflow" and "fasttext::" in first["op"]


def test_a_jitted_jax_function_is_named(runner, tmp_path):
    script = tmp_path / "attend.py"
    script.write_text(
        "import faulthandler, jax, jax.numpy as jnp\n"
        "faulthandler.enable()\n"
        "normalise = jax.jit(lambda x: (x / x.sum()).max())\n"
        "print(normalise(jnp.ones(8)))\n"
        "print(normalise(jnp.zeros(8)))\n"
    )
    found = trapped(runner, python_with("numerics"), script).report["candidates"]
    assert found[-1]["kind"] == "nan" and all("fusion" in each["op"] for each in found)


def test_one_instruction_is_told_apart_by_its_python_line(runner):
    script = "import numpy as np\nx = np.zeros(3)\nprint(x / x)\nprint(1 / x)\nprint(x / x)"
    watched = trapped(runner, python_with("numerics"), "-c", script)
    assert [line for _, line in places(watched)] == [3, 4, 5]


def test_findings_are_the_same_with_traps(runner):
    watched = trapped(runner, TRAIN, "--bug", "log0", "--steps", 12)
    assert watched.finding["op"] == "log"


GO = """package main
import "C"
import "fmt"
var zero float64
//export Divide
func Divide() {
  done := make(chan float64)
  go func() { done <- 1 / zero }()
  fmt.Println(<-done, 2/zero)
}
func main() { Divide() }
"""


@pytest.mark.slow
@pytest.mark.parametrize("form", ["program", "library"])
def test_go_is_left_alone(runner, form):
    (runner.scratch / "main.go").write_text(GO)
    mode = "-buildmode=c-shared" if form == "library" else "-buildmode=exe"
    built = runner.plain("go", "build", mode, "-o", "divide", "main.go")
    assert built.returncode == 0, built.stderr
    load = "import ctypes; ctypes.CDLL('./divide').Divide()"
    command = [python_with("tools"), "-c", load] if form == "library" else ["./divide"]
    watched = runner.watch(*command, TFC_TRAP=1)
    assert (watched.returncode, watched.stdout) == (0, "+Inf +Inf\n"), watched.stderr
    assert "Go runs code" in watched.stderr
