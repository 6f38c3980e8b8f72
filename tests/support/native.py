"""Builds programs that know nothing of tfc."""

from support.running import run


def build(folder, source, *flags, compiler="gcc"):
    program = folder / source.stem
    result = run([compiler, "-g", "-O1", source, "-o", program, *flags], cwd=folder)
    assert result.returncode == 0, result.stderr
    return program


def build_library(source, library, *flags):
    compiled = run(["cc", "-shared", "-fPIC", *flags, source, "-ldl", "-o", library])
    assert compiled.returncode == 0, compiled.stderr
    return library
