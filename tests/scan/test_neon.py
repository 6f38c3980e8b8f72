"""The NEON kernels, cross-compiled and run under QEMU."""

import pytest
from support.running import ROOT, run

MAIN = """
#include "tests/scan/trials.h"
#include <stdio.h>
int main(void) {
  int failures = 0;
  for (enum dtype dtype = DTYPE_F16; dtype <= DTYPE_F8_E4M3FNUZ; dtype++)
    failures += scan_trials(scan_kernel_sets, dtype, 200);
  printf("%s: %d failures", scan_kernel_sets->name, failures);
}
"""


@pytest.mark.slow
def test_neon_agrees_with_the_reference(tmp_path):
    (tmp_path / "main.c").write_text(MAIN)
    sources = [
        *(ROOT / f"agent/tensor/{name}.c" for name in ("digest", "kernels", "scan", "view")),
        ROOT / "common/base/kinds.c",
        ROOT / "tests/scan/trials.c",
    ]
    command = ["aarch64-linux-gnu-gcc", "-O3", "-static", f"-I{ROOT}", "main.c", *sources, "-lm"]
    built = run(command, cwd=tmp_path)
    assert built.returncode == 0, built.stderr
    assert run(["qemu-aarch64", "a.out"], cwd=tmp_path).stdout == "neon: 0 failures"
