"""tfc.h as a user meets it."""

import re
import shutil

import pytest
from support.running import BUILD, ROOT, run

INCLUDE = ROOT / "runtime" / "include"
HEADER = (INCLUDE / "tfc.h").read_text()
LIBRARY = BUILD / "libtfc.so"


@pytest.mark.parametrize(("compiler", "standard"), [("cc", "c11"), ("c++", "c++11")])
def test_the_tutorial_runs(tmp_path, compiler, standard):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    if re.search(rb"__[at]san_init", LIBRARY.read_bytes()):
        pytest.skip("needs a build without sanitizers")
    body = "\n".join(re.findall(r"^ \*   (.*)", HEADER, re.MULTILINE))
    source = f"#include <stdio.h>\n#include <tfc.h>\nint main(void) {{\n{body}\n}}\n"
    flags = [f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{INCLUDE}"]
    link = [f"-L{BUILD}", "-ltfc", f"-Wl,-rpath,{BUILD}", "-o", tmp_path / "fit"]
    built = run([compiler, *flags, "-x", standard[:-2], "-", *link], stdin=source)
    assert built.returncode == 0, built.stderr
    assert run([tmp_path / "fit"]).stdout == "w = 2.000\n"


def test_the_library_exports_just_what_its_headers_declare():
    headers = "".join(path.read_text() for path in INCLUDE.glob("*.h"))
    declared = set(re.findall(r"^TFC_API [^;]*?(tfc_\w+)\(", headers, re.MULTILINE))
    symbols = run(["nm", "--dynamic", "--defined-only", LIBRARY]).stdout
    assert set(re.findall(r" [TiDB] ([^_]\S*)", symbols)) == declared


def test_each_function_with_a_site_has_its_macro():
    functions = re.findall(r"(tfc_\w+)_at\(const tfc_site", HEADER)
    macros = re.findall(r"#define (tfc_\w+)\(\.\.\.\) \1_at\(TFC_HERE, __VA_ARGS__\)", HEADER)
    macros += re.findall(r"#define (tfc_\w+)\(\) \1_at\(TFC_HERE\)", HEADER)
    assert sorted(functions) == sorted(macros)
