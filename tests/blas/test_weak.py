"""A program that tests a weak reference gets the answer that it would get without the agent."""

import pytest
from support.native import build, build_library

ASKS = """#include <stdio.h>
void cblas_sgemm() __attribute__((weak));
static void (*volatile table[])() = {cblas_sgemm};
int main(void) { return printf("%d %d", cblas_sgemm != 0, table[0] != 0) < 0; }
"""
LOADS = """#include <dlfcn.h>
int main(void) { return ((int (*)(void))dlsym(dlopen("./asks.so", RTLD_NOW), "main"))(); }
"""


@pytest.mark.parametrize("form", ["program", "plug-in"])
@pytest.mark.parametrize("blas", [[], ["-Wl,--no-as-needed", "-lopenblas"]], ids=["none", "linked"])
def test_a_weak_reference(runner, form, blas):
    folder = runner.scratch
    (folder / "asks.c").write_text(ASKS)
    (folder / "loads.c").write_text(LOADS)
    build_library(folder / "asks.c", folder / "asks.so", *blas)
    program = build(folder, folder / "asks.c", *blas) if form == "program" else None
    watched = runner.watch(program or build(folder, folder / "loads.c"))
    assert watched.stdout == ("1 1" if blas else "0 0")
