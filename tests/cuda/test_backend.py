"""The runtime's CUDA backend, and the C tests that run on a device."""

import os
import re
import shutil
import subprocess

import pytest
from support.cuda import DATA, IS_REAL, PROGRAMS, needs_double
from support.images import write_first_images
from support.running import BUILD, ROOT, TRAIN, marked_line

C_TESTS = [
    *(f"runtime/{name}_test" for name in ("ops", "numerics", "dispatch")),
    *(
        f"cuda/{name}_test"
        for name in ("scan", "findings", "origins", "hidden", "replaced", "threads")
    ),
]


def losses(output):
    return [float(loss) for loss in re.findall(r"^step \d+ loss (\S+)", output, re.MULTILINE)]


@pytest.mark.parametrize("program", C_TESTS)
def test_c_tests_pass_on_the_device(gpu, program):
    result = gpu.plain(BUILD / "tests" / program, TEST_DEVICE="cuda")
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr
    assert "[  PASSED  ]" in result.stdout + result.stderr


@pytest.mark.parametrize(
    "command",
    [
        [TRAIN, "--data", "few"],
        [TRAIN, "--data", "few", "--model", "conv", "--batch", 16],
        [BUILD / "examples" / "transformer"],
    ],
    ids=["mlp", "conv", "transformer"],
)
def test_first_steps_match_the_cpu_and_the_agent_changes_nothing(gpu, command):
    write_first_images(gpu.scratch / "few", 512, 16)
    on_cpu = gpu.plain(*command, "--steps", 3)
    on_gpu = gpu.plain(*command, "--steps", 3, "--device", "cuda")
    assert len(losses(on_gpu.stdout)) >= 2, on_gpu.stderr
    assert losses(on_gpu.stdout) == pytest.approx(losses(on_cpu.stdout), rel=1e-4)
    watched = gpu.watch(*command, "--steps", 3, "--device", "cuda")
    assert watched.stdout == on_gpu.stdout
    assert watched.findings == watched.report["processes"][0]["unwatched"] == []


@pytest.mark.parametrize("model", ["mlp", "conv"] if IS_REAL else ["mlp"])
def test_train_learns(gpu, model):
    steps = 600 if IS_REAL else 200
    run = gpu.watch(TRAIN, *DATA, "--model", model, "--steps", steps, "--device", "cuda")
    assert float(run.stdout.splitlines()[-1].removeprefix("test accuracy: ")) >= 0.78
    assert run.findings == run.report["harmless"] == []


def test_a_bad_index_fails_a_later_call_with_its_own_line(gpu):
    source = ROOT / "tests" / "cuda" / "hosts" / "devices.c"
    message, loss = gpu.plain(PROGRAMS / "hosts" / "devices", "index").stdout.splitlines()
    line = marked_line(source, "/* index */")
    assert f"devices.c:{line}, index 3 at position 3 is outside the 3 classes" in message
    assert loss == "4"


@pytest.mark.parametrize(
    ("device", "variables", "text"),
    [
        ("cuda", {"CUDA_VISIBLE_DEVICES": ""}, "finds no GPU (CUDA_ERROR_NO_DEVICE)"),
        ("cuda:99", {}, "there is no device cuda:99"),
        ("gpu", {}, "--device takes cpu, cuda or cuda:N"),
    ],
)
def test_a_device_that_is_not_there(gpu, device, variables, text):
    result = gpu.plain(TRAIN, "--device", device, **variables)
    assert result.returncode != 0
    assert text in result.stderr


@needs_double
def test_no_driver(gpu):
    if "libcuda.so.1" in subprocess.getoutput("/sbin/ldconfig -p"):
        pytest.skip("this machine has a driver")
    result = gpu.plain(TRAIN, "--device", "cuda", LD_LIBRARY_PATH="")
    assert result.returncode == 1
    assert "no usable CUDA driver" in result.stderr
    assert "install NVIDIA's driver, or use the CPU" in result.stderr


@pytest.mark.skipif(not (BUILD / "obj").exists(), reason="needs the build folder's PTX")
@pytest.mark.parametrize("architecture", [75, 80, 86, 89, 90, 100, 120])
def test_kernels_compile_for(gpu, architecture):
    ptxas = shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas"
    if f"sm_{architecture}" not in gpu.plain(ptxas, "--help").stdout:
        pytest.skip("this toolkit is older than that architecture")
    modules = [*BUILD.glob("obj/agent/device/cuda/*.ptx"), *BUILD.glob("obj/runtime/cuda/*.ptx")]
    assert len(modules) == 4
    for module in modules:
        assert "\n.version 6.3\n" in module.read_text()
        result = gpu.plain(ptxas, f"-arch=sm_{architecture}", module, "-o", os.devnull)
        assert result.returncode == 0, result.stderr
