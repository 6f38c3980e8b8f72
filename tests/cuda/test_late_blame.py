"""Faults on a GPU give the findings that they give on the CPU, without waiting for each op."""

import json

import numpy as np
import pytest
from support import trace_reader
from support.cuda import DATA, PROGRAMS, needs_double
from support.hosts import headlines
from support.running import ROOT, TRAIN, marked_line, tfc

DEVICES = PROGRAMS / "hosts" / "devices"
ORIGIN = marked_line(ROOT / "tests" / "cuda" / "hosts" / "devices.c", "/* origin */")
SAME = "kind op forward_op phase step name fault origin reached reached_name source stack".split()


def train(gpu, bug, device="cuda", steps=8, **variables):
    return gpu.watch(TRAIN, *DATA, "--bug", bug, "--steps", steps, "--device", device, **variables)


@pytest.mark.parametrize("bug", ["log0", "sqrt0", "input"])
def test_same_finding_as_on_the_cpu(gpu, bug):
    on_cpu, on_gpu = train(gpu, bug, "cpu"), train(gpu, bug)
    expected, found = on_cpu.finding, on_gpu.finding
    for field in [*SAME, "explanation"]:
        assert found[field] == expected[field], field
    assert [hop["op"] for hop in found["path"]] == [hop["op"] for hop in expected["path"]]
    assert headlines(on_gpu.stderr) == headlines(on_cpu.stderr)
    for ours, theirs in zip(
        [*found["inputs"], found["output"]], [*expected["inputs"], expected["output"]], strict=True
    ):
        saved = np.load(on_gpu.folder / ours["file"]), np.load(on_cpu.folder / theirs["file"])
        assert np.array_equal(*map(np.isfinite, saved))
        assert np.array_equal(*(values == 0 for values in saved))


@needs_double
def test_no_synchronisation_per_op(gpu):
    """The program itself waits once a step, to read its loss."""
    counts = gpu.scratch / "counts.json"
    command = TRAIN, *DATA, "--bug", "log0", "--steps", 20, "--overfit", "--device", "cuda"
    variables = {"CUDA_DOUBLE_COUNTS": counts, "CUDA_DOUBLE_QUIET_MS": 200}
    gpu.plain(*command, **variables)
    plain = json.loads(counts.read_text())
    run = gpu.watch(*command, **variables)
    watched = json.loads(counts.read_text())
    assert run.report["ops"] > 700
    assert plain["launches"] + 500 < watched["launches"] < plain["launches"] + run.report["ops"]
    assert watched["waits"] <= plain["waits"] + 5


@pytest.mark.parametrize("mode", ["stop", "strict"])
def test_stopping(gpu, mode):
    run = train(gpu, "log0", TFC_CHECK_NUMERICS=mode)
    assert run.returncode == 1
    assert run.finding["op"] == "log"
    assert run.report["steps"] == run.finding["step"]


def test_scanning_only_sinks_or_nothing(gpu):
    assert train(gpu, "log0", TFC_SCAN="sinks").finding["origin"] == "unknown"
    assert train(gpu, "log0", TFC_CHECK_NUMERICS="off").findings == []


def test_the_trace_gets_late_maxima_and_losses(gpu):
    on_cpu, on_gpu = train(gpu, "none", "cpu", 3), train(gpu, "none", steps=3)
    expected, found = (trace_reader.read_ops(run.folder) for run in (on_cpu, on_gpu))
    assert [op["op"] for op in found] == [op["op"] for op in expected]
    pairs = [
        (ours["outputs"][0]["absmax"], theirs["outputs"][0]["absmax"])
        for ours, theirs in zip(found, expected, strict=True)
        if theirs["outputs"][0]["health"] & 3 == 3
    ]
    assert len(pairs) > 80
    assert [ours for ours, _ in pairs] == pytest.approx([theirs for _, theirs in pairs], rel=1e-2)
    expected, found = (trace_reader.read_steps(run.folder) for run in (on_cpu, on_gpu))
    assert [s["loss"] for s in found] == pytest.approx([s["loss"] for s in expected], rel=1e-4)
    report = json.loads(tfc("report", "--json", "--ops", 1, on_gpu.folder).stdout)
    assert report["processes"][0]["last_ops"][0]["outputs"][0]["known"] == "measured"


@pytest.mark.parametrize(
    "case", ["upload", "download", "across", "threads", "crowd", "ahead", "exit", "fork"]
)
def test_the_origin_survives(gpu, case):
    if case == "across" and gpu.plain(DEVICES, "count").stdout == "1\n":
        pytest.skip("needs two GPUs")
    run = gpu.watch(DEVICES, case)
    assert run.returncode == 0, run.stderr
    assert run.stdout == gpu.plain(DEVICES, case).stdout
    assert (run.finding["fault"], run.finding["source"]["line"]) == ("log-zero", ORIGIN)
    assert run.report["complete"]
    assert [p["unwatched"] for p in run.report["processes"] if p["unwatched"]] == []
    if case == "fork":
        assert "does not work in a forked child" in run.stdout
        assert run.stdout.endswith("8\ninf\n")


@needs_double
@pytest.mark.parametrize(
    ("case", "gap"), [("fail-and-read", "a kernel has failed"), ("fail-and-exit", "did not finish")]
)
def test_what_went_into_a_failed_kernel_has_escaped(gpu, case, gap):
    run = gpu.watch(DEVICES, case, CUDA_DOUBLE_ASSERT_IN="tfc_tanh")
    (origin,) = run.report["harmless"]
    assert (origin["escaped"], origin["source"]["line"]) == (True, ORIGIN)
    (unwatched,) = run.report["processes"][0]["unwatched"]
    assert gap in unwatched


@needs_double
@pytest.mark.parametrize("error", [226, 702, 721, 810, 911])
def test_a_lasting_error_counts_as_a_failed_kernel(gpu, error):
    variables = {"CUDA_DOUBLE_ASSERT_IN": "tfc_tanh", "CUDA_DOUBLE_ERROR": error}
    run = gpu.watch(DEVICES, "fail-and-read", **variables)
    assert "a kernel has failed" in run.stderr
    assert "compute capability" not in run.stderr
