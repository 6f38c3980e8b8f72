"""The BLAS hook, on programs and libraries that know nothing of tfc."""

import platform
from pathlib import Path

import pytest
from support.native import build
from support.running import BUILD, ROOT, TRAIN, marked_line, python_with

HERE = Path(__file__).parent
DRIVER = HERE / "every_routine.py"


def in_environment(requirements, pattern):
    return next(python_with(requirements).parents[1].glob(pattern))


def arguments_for(library):
    if library == "wheel":
        path = in_environment("numerics", "lib/*/site-packages/numpy.libs/libscipy_openblas64_*")
        return path, 64, "scipy_cblas_*64_", "scipy_*_64_"
    if library.startswith("mkl"):
        names = ("cblas_*_64", "*_64_") if library == "mkl-named-64" else ("cblas_*", "*_")
        return in_environment("mkl", "lib/libmkl_rt.so*"), 32 if library == "mkl" else 64, *names
    return f"lib{library}.so.0", 64 if "64" in library else 32, "cblas_*", "*_"


NEEDS_X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="MKL needs x86-64")
MKL = [
    pytest.param(name, marks=[NEEDS_X86, pytest.mark.slow])
    for name in ("mkl", "mkl-64", "mkl-named-64")
]


@pytest.mark.parametrize("library", ["openblas", "openblas64", "wheel", *MKL])
def test_every_routine_is_traced_unchanged_and_blamed(runner, library):
    command = [python_with("numerics"), DRIVER, *arguments_for(library)]
    layer = {"MKL_INTERFACE_LAYER": "ILP64" if library == "mkl-64" else "LP64"}
    layer["MKL_THREADING_LAYER"] = "SEQUENTIAL"
    plain, healthy = runner.plain(*command, **layer), runner.watch(*command, **layer)
    calls = [line.split() for line in plain.stdout.splitlines()]
    assert plain.returncode == 0 and len(calls) >= 72, plain.stderr
    assert healthy.stdout == plain.stdout
    assert healthy.report["ops"] == len(calls) + 1  # NumPy's hook reports its first call
    assert healthy.findings == healthy.report["harmless"] == []
    for number in range(0, len(calls), 5):
        name, *shape, _ = calls[number]
        finding = runner.watch(*command, number, **layer).finding
        assert (finding["op"], finding["origin"]) == (name, "birth")
        assert finding["output"]["shape"] == [int(size) for size in shape]
        assert finding["output"]["index"] == [int(size) - 1 for size in shape]
        assert finding["source"]["line"] == marked_line(DRIVER, "# the call")


@pytest.mark.parametrize("flags", [[], ["-fno-plt", "-Wl,-z,now"], ["-no-pie"]])
def test_a_c_program_gets_its_line_and_its_caller(runner, tmp_path, flags):
    source = HERE / "power.c"
    program = build(tmp_path, source, "-lopenblas", *flags)
    watched = runner.watch(program)
    assert watched.stdout == runner.plain(program).stdout
    lines = [frame["line"] for frame in watched.finding["stack"] if frame["role"] == "user"]
    assert lines[:2] == [marked_line(source, "the product"), marked_line(source, "the caller")]
    assert (watched.finding["kind"], watched.finding["reached"]) == ("inf", "result")
    assert watched.report["harmless"] == []
    stopped = runner.watch(program, TFC_CHECK_NUMERICS="stop")
    assert (stopped.returncode, stopped.stdout) == (1, "ready\n")


def test_a_fortran_program_gets_its_line(runner, tmp_path):
    source = HERE / "growth.f90"
    program = build(tmp_path, source, "-lopenblas", compiler="gfortran")
    finding = runner.watch(program).finding
    assert (finding["op"], finding["source"]["line"]) == ("dgemv", marked_line(source, "product"))


def run_numpy(runner, body, **variables):
    script = runner.scratch / "script.py"
    script.write_text(f"import numpy as np\na = np.full((6, 4), 1e30, np.float32)\n{body}\n")
    command = [python_with("numerics"), "-W", "ignore", script]
    return runner.plain(*command), runner.watch(*command, **variables)


@pytest.mark.parametrize(
    ("body", "op"),
    [
        ("print(a @ a.T.copy())", "cblas_sgemm"),
        ("print(a @ a.T)", "cblas_ssyrk"),
        ("print(a @ a[0])", "cblas_sgemv"),
        ("print(np.dot(a[::2, :3].astype(float) ** 6, np.ones((3, 3)) * 1e200))", "cblas_dgemm"),
        ("from scipy.linalg import blas; print(blas.sgemm(1, a, a.T))", "sgemm"),
    ],
)
def test_numpy_from_pypi_gets_its_python_line(runner, body, op):
    plain, watched = run_numpy(runner, body)
    assert watched.stdout == plain.stdout != ""
    assert (watched.finding["op"], watched.finding["source"]["line"]) == (op, 3)


def test_a_nan_that_only_passes_through_is_listed_and_is_no_finding(runner):
    _, watched = run_numpy(runner, "a[2, 1] = np.nan; a @ np.ones((4, 3), np.float32)")
    assert watched.findings == []
    assert [(o["origin"], o["escaped"]) for o in watched.report["harmless"]] == [("entered", True)]


def test_stop_raises_in_python(runner):
    body = "print('before'); print(a @ a.T)"
    _, watched = run_numpy(runner, body, TFC_CHECK_NUMERICS="stop")
    assert watched.stdout == "before\n" and "FloatingPointError: tfc: Inf born" in watched.stderr


def test_lapack_gives_the_same_results_and_no_finding(runner):
    plain, watched = run_numpy(
        runner,
        "import scipy.linalg as s; m = np.random.default_rng(0).random((200, 200))\n"
        "print(np.linalg.svd(m)[1].sum(), s.expm(m / 99).sum(), s.eigh(m @ m.T)[0].sum())",
    )
    assert watched.stdout == plain.stdout != "" and watched.findings == []


def test_a_program_without_blas_does_not_find_one(runner):
    script = "import ctypes; print(hasattr(ctypes.CDLL(None), 'cblas_sgemm'))"
    assert runner.watch("python3", "-c", script).stdout == "False\n"


def test_calls_inside_an_op_are_not_reported_twice(runner):
    (process,) = runner.watch(TRAIN, "--steps", 3).report["processes"]
    assert process["hooks"] == ["runtime"]
    script = "import torch; a = torch.ones(300, 300); a @ a; torch.linalg.inv(a + torch.eye(300))"
    (process,) = runner.watch(python_with("torch"), "-c", script).report["processes"]
    assert process["hooks"] == ["torch"]


def test_calls_that_a_framework_switches_off_are_listed(runner):
    source = runner.scratch / "side.c"
    source.write_text("""
        #include <cblas.h>
        #include <pthread.h>
        #include <tfc.h>
        static void *multiply(void *x) {
          cblas_sgemv(CblasRowMajor, CblasNoTrans, 1, 1, 1, x, 1, x, 1, 0, (float *)x + 1, 1);
          return NULL;
        }
        int main(void) {
          pthread_t thread;
          tfc_release(tfc_zeros(TFC_SHAPE(1)));
          pthread_create(&thread, NULL, multiply, (float[]){1e30f, 0});
          return pthread_join(thread, NULL);
        }""")
    flags = f"-I{ROOT}/runtime/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltfc", "-lopenblas"
    (process,) = runner.watch(build(runner.scratch, source, *flags)).report["processes"]
    assert [gap.split()[:2] for gap in process["unwatched"]] == [["BLAS", "calls"]]
