"""Lines come out right however the program was built, or are said to be missing."""

import os
import re
import shutil
import time

import pytest
from support.hosts import FAULTS_SOURCE
from support.running import BUILD, ROOT, marked_line, run, tfc

LINE = marked_line(FAULTS_SOURCE, "origin: log-zero")


def build(folder, *flags, compiler="cc", name="faults.c"):
    source, program = folder / name, folder / "job"
    shutil.copy(FAULTS_SOURCE, source)
    library = f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltfc"
    includes = f"-I{ROOT}", f"-I{ROOT}/runtime/include"
    result = run([compiler, *flags, *includes, name, "-o", program, *library], cwd=folder)
    assert result.returncode == 0, result.stderr
    return program


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("cc", "-O0 -g"),
        ("cc", "-O3 -g -flto"),
        ("cc", "-O2 -gdwarf-4 -no-pie -gz"),
        ("cc", "-O2 -g -gsplit-dwarf"),
        ("clang", "-O2 -g"),
    ],
)
def test_the_line_is_right(runner, tmp_path, compiler, flags):
    program = build(tmp_path, *flags.split(), compiler=compiler)
    source = runner.watch(program, "log_zero").finding["source"]
    assert (source["file"], source["line"]) == (str(tmp_path / "faults.c"), LINE)
    assert source["function"].startswith("log_zero")


def test_a_stripped_program_gets_an_offset_that_addr2line_takes(runner, tmp_path):
    program = build(tmp_path, "-O2", "-g")
    run(["strip", program, "-o", tmp_path / "bare"])
    stripped = runner.watch(tmp_path / "bare", "log_zero")
    source = stripped.finding["source"]
    assert (source["file"], source["module"]) == (None, str(tmp_path / "bare"))
    assert f"--> bare+{source['offset']}" in stripped.stderr
    assert "build it with -g" in stripped.stderr
    assert f"faults.c:{LINE}" in run(["addr2line", "-e", program, source["offset"]]).stdout


def test_separate_debug_information_is_found(runner, tmp_path):
    program = build(tmp_path, "-O2", "-g")
    run(["objcopy", "--only-keep-debug", program, "job.debug"], cwd=tmp_path)
    run(["objcopy", "--strip-all", "--add-gnu-debuglink=job.debug", program], cwd=tmp_path)
    assert runner.watch(program, "log_zero").finding["source"]["line"] == LINE


def test_a_finished_folder_needs_neither_program_nor_source(runner, tmp_path):
    program = build(tmp_path, "-O2", "-g")
    folder = runner.watch(program, "healthy_discarded").folder
    before = tfc("report", "--json", "--ops", 5, folder).stdout
    program.unlink()
    (tmp_path / "faults.c").unlink()
    assert tfc("report", "--json", "--ops", 5, folder.rename(tmp_path / "copy")).stdout == before
    assert "tfc_reciprocal(row(2, 0)); /* harmless */" in before


def test_a_rebuilt_program_gives_no_wrong_line(runner, tmp_path):
    program = build(tmp_path, "-O2", "-g", "-Wl,--build-id")
    folder = runner.watch(program, "healthy_discarded").folder
    next(folder.glob("*/symbols.lz4")).unlink()
    build(tmp_path, "-O0", "-g", "-Wl,--build-id")
    assert re.search(r"born in reciprocal at step 3, job\+0x", tfc("report", folder).stdout)


def test_source_that_changed_during_the_run_is_not_quoted(runner, tmp_path):
    program = build(tmp_path, "-O2", "-g")
    os.utime(tmp_path / "faults.c", (time.time() + 3600,) * 2)
    source = runner.watch(program, "log_zero").finding["source"]
    assert (source["line"], source["text"]) == (LINE, None)


def test_odd_names_stay_text(runner, tmp_path):
    name, scope = 'caf\u00e9 "x".c', 'a"b\\\033[2J\n</script>'
    odd = runner.watch(build(tmp_path, "-g", name=name), "log_zero", scope)
    assert (odd.finding["source"]["file"], odd.finding["name"]) == (str(tmp_path / name), scope)
    for text in odd.stderr, tfc("report", odd.folder).stdout:
        assert "\033" not in text and "\\x1b[2J\\x0a" in text
