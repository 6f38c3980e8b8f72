"""PyPI's CUDA builds of PyTorch and TensorFlow. Without a GPU they run on the null GPU's runtime,
over the double or, to count launches, over the null driver."""

import importlib.util
import json
import sys

import pytest
from support import cuda
from support.running import ROOT, marked_line, python_with
from support.torch_cases import CASES, cases_in, check_case, watch_case

FOR_KERNELS = cuda.FOR_PYTORCH | {"TEST_SAMPLES": cuda.PROGRAMS / "samples.ptx"}
OWN_KERNELS = {str(case): case for case in cases_in("own_kernels")}
TENSORFLOW_CASES = ROOT / "tests" / "cuda" / "tensorflow_cases.py"
TENSORFLOW_LOADS = "cudart.so.12 cublas.so.12 cublasLt.so.12 cufft.so.11 cusolver.so.11 \
    cusparse.so.12 cudnn.so.9 nvidia-ml.so.1"


def python_for(framework):
    if cuda.IS_REAL and not importlib.util.find_spec(framework):
        pytest.skip(f"this host's Python has no {framework}")
    return sys.executable if cuda.IS_REAL else python_with(framework)


def test_own_kernels_and_graphs(gpu):
    """One test, as the cases share one import of PyTorch."""
    failures = []
    for case in OWN_KERNELS.values():
        try:
            check_case(case, watch_case(case, python_for("torch"), **FOR_KERNELS))
        except AssertionError as failure:
            failures.append(f"{case}: {failure}")
    assert not failures, "\n".join(failures)

    def report_of(name):
        return watch_case(OWN_KERNELS[name], python_for("torch"), **FOR_KERNELS).report

    assert report_of("whole_training_step_in_a_graph")["steps"] == 10
    assert report_of("views_of_unseen_memory_are_not_scanned")["harmless"] == []


@cuda.needs_double
@pytest.mark.parametrize(("scan", "most_scans"), [("all", 377), ("guard", 20)])
def test_launches_for_a_step_of_gpt2(gpu, scan, most_scans):
    """The runtime comes after the agent, whose cublasLtMatmul must not go past it."""
    command = python_for("torch"), ROOT / "tests" / "bench" / "null_gpu.py", "--serve", "counts"
    run = gpu.watch(
        *command, LD_PRELOAD=cuda.NULL_RUNTIME, LD_LIBRARY_PATH=cuda.NULL_GPU, TFC_SCAN=scan
    )
    assert run.returncode == 0, run.stderr
    counts = json.loads((gpu.scratch / "counts").read_text())
    assert counts["kernels"] > 600
    assert 5 < counts["scans"] <= most_scans
    assert (run.report["steps"], run.report["processes"][0]["unwatched"]) == (20, [])


@cuda.needs_double
@pytest.mark.parametrize("scan", ["all", "guard"])
def test_exit_while_the_autograd_thread_lags(gpu, scan):
    run = gpu.watch(
        python_for("torch"),
        CASES / "late_thread.py",
        LD_PRELOAD=cuda.NULL_RUNTIME,
        LD_LIBRARY_PATH=cuda.NULL_GPU,
        TFC_SCAN=scan,
    )
    assert run.returncode == 0, run.stderr
    assert run.report["steps"] == 5 and "TFC_SCAN" not in run.stderr


def watch_tensorflow(gpu):
    variables = {}
    if not cuda.IS_REAL:
        for name in TENSORFLOW_LOADS.split():
            (gpu.scratch / f"lib{name}").symlink_to(cuda.NULL_RUNTIME)
        variables["LD_LIBRARY_PATH"] = f"{gpu.scratch}:{cuda.DOUBLE}"
    python = python_for("tensorflow")
    run = gpu.watch(python, TENSORFLOW_CASES, TF_MIN_GPU_MULTIPROCESSOR_COUNT=1, **variables)
    assert run.returncode == 0, run.stderr
    assert "GPU:0" in run.stdout
    return run


def test_tensorflow(gpu):
    run = watch_tensorflow(gpu)
    assert run.report["processes"][0]["unwatched"] == []
    found = [(each["op"], each["source"]["line"], each["reached"]) for each in run.findings]
    assert found == [
        (op, marked_line(TENSORFLOW_CASES, f"# {mark}"), reached)
        for op, mark, reached in [
            ("Log", "eager", "loss"),
            ("XlaLaunch", "compiled", "loss"),
            ("Sqrt", "graph", "state"),
        ]
    ]
    assert "replayed only on the CPU" in run.findings[1]["note"]
