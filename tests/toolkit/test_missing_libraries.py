"""A build that lacks an optional library loses only what needs it."""

import pytest
from support.running import ROOT, run

pytestmark = pytest.mark.slow


def test_each_library_switches_off_only_its_own_formats(tmp_path):
    def build_without(*names):
        settings = [f"{name}_LACKS=x" for name in names]
        make = ["make", "-j2", "WERROR=1", "NVCC=", "CFLAGS=-O0", f"BUILD={tmp_path}", *settings]
        result = run(make, cwd=ROOT)
        assert result.returncode == 0, result.stderr

    def train(*flags):
        return run([tmp_path / "examples" / "train", "--steps", 1, *flags], cwd=tmp_path)

    def convert(format):
        return run([tmp_path / "tfc", "convert", "m", "--to", format, "-o", format], cwd=tmp_path)

    build_without("PROTOBUF", "KERAS", "EDIT")
    assert train("--save", "m").returncode == convert("tflite").returncode == 0
    assert "libprotobuf-c-dev" in convert("savedmodel").stderr
    assert "libprotobuf-c-dev" in train("--logdir", "logs").stderr
    assert "libhdf5-dev" in convert("keras").stderr

    build_without("JANSSON", "PNG", "KERAS")
    logged = train("--logdir", "logs")
    assert logged.returncode == 0 and "libpng-dev" in logged.stderr
    assert "libjansson-dev" in train("--save", "m").stderr
    assert "libjansson-dev" in convert("tflite").stderr
