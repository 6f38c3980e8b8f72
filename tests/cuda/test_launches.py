"""Launches by every route, CUPTI's timings, NVTX, and cuBLAS in programs with no op hook."""

import re
import sys

import numpy as np
import pytest
from support import trace_reader
from support.cuda import DATA, PROGRAMS, needs_double, needs_gpu
from support.hosts import FAULTS, warnings
from support.running import AGENT, ROOT, TRAIN, marked_line, read_report, tfc

SOURCES = ROOT / "tests" / "cuda"
ROUTES, PRODUCTS = PROGRAMS / "hosts" / "routes", PROGRAMS / "hosts" / "products"
KERNEL = "void samples::add<float>(addition)"
LAUNCHES = {"plain": 8, "configured": 2, "cooperative": 2, "captured": 1}


def line_of(mark):
    return marked_line(SOURCES / "hosts" / "routes.c", f"/* {mark} */")


def kernels(report, field):
    places = report["processes"][0]["gpu"]["places"]
    return {
        (place["name"], place["source"]["line"]): place[field]
        for place in places
        if place["kind"] == "kernel" and place[field]
    }


def check_launches(report):
    assert kernels(report, "calls") == {(KERNEL, line_of(m)): n for m, n in LAUNCHES.items()}
    assert report["processes"][0]["gpu"]["graph"]["calls"] == 3


def check_timings(report):
    """A captured launch does not run. Its graph's replays do."""
    runs = {mark: n for mark, n in LAUNCHES.items() if mark != "captured"} | {"replayed": 3}
    assert kernels(report, "timed") == {(KERNEL, line_of(mark)): n for mark, n in runs.items()}
    assert len(kernels(report, "device_ns")) == len(runs)


def test_every_route_is_seen_once(gpu):
    run = gpu.watch(ROUTES)
    assert run.stdout == gpu.plain(ROUTES).stdout == "15\n", run.stderr
    check_launches(run.report)
    totals = run.report["processes"][0]["gpu"]
    assert [totals[kind]["calls"] for kind in ("copy", "allocation", "release")] == [2, 1, 1]
    assert totals["copy"]["bytes"] == 8
    launches = [e for e in trace_reader.read_events(run.folder) if e["event"] == "kernel"]
    assert {(*e["grid"], *e["block"]) for e in launches} == {(2, 1, 1, 32, 1, 1)}
    per_thread = 2
    assert [e["stream"] == per_thread for e in launches].count(True) == 5
    assert f"8 x {KERNEL} at " in tfc("report", run.folder).stdout


@pytest.mark.parametrize("order", [1, -1], ids=["agent first", "agent last"])
def test_rtld_next_is_unchanged_for_another_preload(gpu, order):
    preload = " ".join(map(str, [AGENT, PROGRAMS / "plugins" / "neighbour.so"][::order]))
    result = gpu.plain(ROUTES, LD_PRELOAD=preload, TFC_DIR="run")
    assert result.stdout == "15\n", result.stderr
    assert "the neighbour found the driver" in result.stderr
    check_launches(read_report(gpu.scratch / "run"))


def test_cupti_times_are_joined_to_their_launches(gpu):
    run = gpu.watch(ROUTES, TFC_CUPTI=1)
    assert warnings(run.stderr) == []
    check_launches(run.report)
    check_timings(run.report)
    assert run.report["processes"][0]["gpu"]["copy"]["timed"] == 2
    events = list(trace_reader.read_events(run.folder))
    called = {
        e["correlation"]: e["ns"] for e in events if e["event"] in ("kernel", "graph", "copy")
    }
    for timing in (e for e in events if e["event"] == "timing"):
        assert abs(timing["ns"] - called[timing["correlation"]]) < 30e9  # on one clock


def test_cupti_times_are_joined_to_ops(gpu):
    run = gpu.watch(TRAIN, *DATA, "--device", "cuda", "--overfit", "--steps", 3, TFC_CUPTI=1)
    totals = run.report["processes"][0]["gpu"]
    assert totals["kernel"]["calls"] == totals["kernel"]["timed"] > 50
    assert totals["scan"]["timed"] > 50
    (update,) = [place for place in totals["places"] if place["name"] == "tfc_sgd_update"]
    assert (update["op"], update["calls"], update["timed"]) == ("sgd_update", 18, 18)
    ops = {op["id"]: op["op"] for op in trace_reader.read_ops(run.folder)}
    events = trace_reader.read_events(run.folder)
    assert {ops[e["op_id"]] for e in events if e.get("kernel") == "tfc_relu"} == {"relu"}


@needs_double
def test_cupti_held_by_another_tool(gpu):
    run = gpu.watch(ROUTES, TFC_CUPTI=1, CUDA_DOUBLE_CUPTI_TAKEN=1)
    (warning,) = warnings(run.stderr)
    assert "another tool holds CUPTI" in warning
    check_launches(run.report)


def test_loading_through_the_drivers_injection(gpu):
    result = gpu.plain(ROUTES, CUDA_INJECTION64_PATH=AGENT, TFC_DIR="run")
    assert result.stdout == "15\n", result.stderr
    (warning,) = warnings(result.stderr)
    assert "use LD_PRELOAD" in warning
    report = read_report(gpu.scratch / "run")
    check_launches(report)
    check_timings(report)
    both = gpu.watch(ROUTES, CUDA_INJECTION64_PATH=AGENT)
    assert warnings(both.stderr) == []
    check_launches(both.report)


@needs_gpu
@pytest.mark.parametrize("runtime", ["static", "shared"])
def test_chevrons_on_the_cuda_runtime(gpu, runtime):
    run = gpu.watch(PROGRAMS / f"chevrons-{runtime}", TFC_CUPTI=1)
    assert run.stdout == "320\n", run.stderr
    expected = {("count(int*)", marked_line(SOURCES / "kit" / "chevrons.cu", "/* launch */")): 5}
    assert kernels(run.report, "calls") == kernels(run.report, "timed") == expected


def test_nvtx_marks_ops_and_steps(gpu):
    tool = {"NVTX_INJECTION64_PATH": PROGRAMS / "plugins" / "nvtx_tool.so"}
    assert "nvtx" not in gpu.watch(FAULTS, "log_zero", **tool).stderr
    run = gpu.watch(TRAIN, *DATA, "--overfit", "--steps", 2, TFC_NVTX=1, **tool)
    marks = re.findall(r"^nvtx (.*)", run.stderr, re.MULTILINE)
    ops = [mark for mark in marks if mark.startswith("p")]
    assert ops[::2] == [f"push {op['op']}" for op in trace_reader.read_ops(run.folder)]
    assert ops[1::2] == ["pop"] * run.report["ops"]
    steps = [mark for mark in marks if not mark.startswith("p")]
    assert steps[:4] == ["start step 0", "end", "start step 1", "end"]


WAYS = {
    "sgemm": "cublasSgemm_v2",
    "dlsym": "cublasSgemm_v2",
    "batched": "cublasSgemmStridedBatched",
    "ex": "cublasGemmEx",
    "lt": "cublasLtMatmul",
}


@pytest.mark.parametrize("way", WAYS)
def test_products(gpu, way):
    healthy = gpu.watch(PRODUCTS, way, "healthy")
    assert healthy.stdout == "4 1e+30\n", healthy.stderr
    assert (healthy.findings, healthy.report["harmless"], healthy.report["ops"]) == ([], [], 3)
    run = gpu.watch(PRODUCTS, way, "overflow")
    finding = run.finding
    assert (finding["op"], finding["fault"], finding["reached"]) == (
        WAYS[way],
        "overflow",
        "result",
    )
    assert finding["source"]["file"].endswith("products.c")
    assert finding["output"]["index"] == ([1, 1, 0] if way == "batched" else [1, 2])
    assert np.load(run.folder / finding["inputs"][0]["file"]).max() == np.float32(1e30)
    for fault in "bad-input", "bad-sum":
        assert gpu.watch(PRODUCTS, way, fault).finding["origin"] == "entered"


def test_products_that_a_framework_switches_off_are_listed(gpu):
    (process,) = gpu.watch(PRODUCTS, "sgemm", "beside-runtime").report["processes"]
    assert [gap.split()[:2] for gap in process["unwatched"]] == [["cuBLAS", "calls"]]


def test_a_product_can_stop_the_program(gpu):
    run = gpu.watch(PRODUCTS, "sgemm", "overflow", TFC_CHECK_NUMERICS="stop")
    assert (run.returncode, run.stdout, run.report["ops"]) == (1, "", 1)


def test_a_capture_is_left_whole(gpu):
    run = gpu.watch(PRODUCTS, "graph", "healthy")
    assert run.stdout == "4 1e+30\n", run.stderr
    assert run.report["processes"][0]["unwatched"] == ["cuBLAS products inside CUDA graphs"]


def test_cublas_that_a_python_module_loaded_privately(gpu):
    module = PROGRAMS / "plugins" / "private_blas.so"
    (gpu.scratch / "job.py").write_text(
        f"import ctypes\nexit(ctypes.CDLL('{module}').overflow())\n"
    )
    run = gpu.watch(sys.executable, "job.py")
    assert run.returncode == 0, run.stderr
    assert (run.finding["fault"], run.finding["source"]["line"]) == ("overflow", 2)
