"""A GPU's streams and launches in the profile and the exports."""

import pytest
from support.browser import chromium
from support.cuda import DATA, PROGRAMS, CudaRunner
from support.loops import read_profile
from support.running import TRAIN
from support.viewers import export, import_in_chromium, read_back, xprof_rows


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    if not (PROGRAMS / "hosts").exists():
        pytest.skip("built without the CUDA toolkit")
    command = TRAIN, *DATA, "--device", "cuda", "--overfit", "--steps", 4
    return CudaRunner(tmp_path_factory.mktemp("gpu")).watch(*command, TFC_CUPTI=1, TFC_STEPS="0-4")


def test_launches_have_arrows_to_their_kernels(watched):
    with chromium() as browser:
        found = import_in_chromium(browser, export(watched.folder, "perfetto"))
    updates = [each for each in found["slices"] if each["name"] == "tfc_sgd_update"]
    assert len(updates) == 24 and {each["process"] for each in updates} == {"rank 0: GPU 0"}
    assert found["arrows"].count(["kernel: tfc_sgd_update", "tfc_sgd_update"]) == 24


def test_xprof_knows_each_kernels_op(watched):
    table = read_back("xprof", export(watched.folder, "xprof"))["kernel_stats"]
    rows = [row for row in xprof_rows(table) if row["kernel_name"] == "tfc_sgd_update"]
    assert sum(row["occurrences"] for row in rows) == 24
    assert {row["op_name"] for row in rows} == {"sgd_update"}


def test_the_profile_has_the_gpus_time_and_memory(watched):
    profile = read_profile(watched.folder)
    assert 0 < profile["gpu_busy"] <= 1
    assert [memory["device"] for memory in profile["memory"]] == ["GPU:0"]
