"""The agent and the PyTorch hook on aarch64, under QEMU."""

import os

import pytest
from support.arm64 import arm64_root
from support.running import BUILD, ROOT, run
from support.torch_cases import cases_in, check_case, watch_case

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """A script that runs the emulated Python with an agent that is built for it."""
    root, build = arm64_root(), BUILD / "arm64"
    headers = f"-idirafter {root}/usr/include -idirafter {root}/usr/include/aarch64-linux-gnu"
    settings = "CC=aarch64-linux-gnu-gcc", f"CPPFLAGS={headers}", f"BUILD={build}", "WERROR=1"
    libraries = f"STATIC_LZ4={root}/usr/lib/aarch64-linux-gnu/liblz4.a"
    command = "make", "-s", f"-j{os.cpu_count()}", *settings, libraries, build / "libtfcagent.so"
    built = run(command, ROOT, MAKEFLAGS="")
    assert built.returncode == 0, built.stderr
    script = tmp_path_factory.mktemp("arm64") / "python"
    script.write_text(
        "#!/bin/sh\nunset LD_PRELOAD\n"
        f"exec qemu-aarch64 -cpu neoverse-n1 -L {root} -E LD_PRELOAD={build}/libtfcagent.so"
        f' -E PYTHONHOME={root}/usr {root}/usr/bin/python3 "$@"\n'
    )
    script.chmod(0o755)
    return script


def watch(case, python, **variables):
    """QEMU lacks the kind of clone() by which the agent starts tfc, so there is that one notice."""
    watched = watch_case(case, python, **variables)
    for process in watched.report["processes"]:
        notices = process["unwatched"]
        notices[:] = [each for each in notices if "source lines during the run" not in each]
    return watched


@pytest.mark.parametrize("case", cases_in("faulty_ops", "faulty_state", "words"), ids=str)
def test_case(case, python):
    check_case(case, watch(case, python))


@pytest.mark.parametrize("case", cases_in("guarded")[:4], ids=str)
def test_guard(case, python):
    check_case(case, watch(case, python, TFC_SCAN="guard"))
