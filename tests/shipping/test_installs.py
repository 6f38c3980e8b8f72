"""Each way of installing gives a tfc that works away from the checkout."""

import os
import re
import shutil
import sys
import tarfile

import pytest
from support.hosts import headlines
from support.running import BUILD, ROOT, run

PROGRAM = """#include <tfc.h>
int main(void) {
  tfc_pool_begin();
  tfc_tensor *y = tfc_log(tfc_parameter("w", tfc_zeros(TFC_SHAPE(2))));
  tfc_backward(tfc_sum(y, 0));
  tfc_pool_end();
  return 0;
}
"""
FROM_THE_SYSTEM = {"libc", "libm", "libdl", "libpthread", "librt"}
LINKED_TO_BUILD = f"-I{ROOT}/runtime/include -L{BUILD} -ltfc -Wl,-rpath,{BUILD}"


def succeed(*command, **settings):
    result = run(command, MAKEFLAGS="", **settings)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def make(*arguments):
    return succeed("make", "-s", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments)


def check_it_names_a_line(prefix, folder, flags="$(pkg-config --cflags --libs tfc)"):
    """Returns what the loader said while the agent was preloaded by hand."""
    (folder / "fit.c").write_text(PROGRAM)
    settings = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}

    def shell(script):
        return succeed("sh", "-c", script, cwd=folder, **settings)

    shell(f"cc -g fit.c {flags} -o fit")
    assert shell("tfc --agent").stdout == f"{prefix}/lib/libtfcagent.so\n"
    watched = shell("tfc run -- ./fit").stderr
    assert len(headlines(watched)) == 1 and "fit.c:4 in main" in watched
    assert "next: tfc report" in watched
    assert "fit.c:4" in shell("tfc report").stdout
    assert "fault" not in shell("tfc doctor -- ./fit").stdout.split()
    return shell("LD_DEBUG=libs LD_PRELOAD=$(tfc --agent) ./fit").stderr


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    stage = tmp_path_factory.mktemp("a stage")
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/tfc")
    return shutil.move(stage / "opt" / "tfc", tmp_path_factory.mktemp("moved") / "tfc")


def test_make_install_serves_a_program_through_pkg_config(installed, tmp_path):
    check_it_names_a_line(installed, tmp_path)


def test_the_manual_has_every_verb_and_option(installed):
    page = succeed(
        "man", "--warnings", "-M", installed / "share/man", "tfc", MANWIDTH=200, LC_ALL="C"
    )
    assert page.stderr == ""
    tfc = installed / "bin" / "tfc"
    verbs = re.findall(r"^  (\w+)", succeed(tfc, "--help").stdout, re.MULTILINE)
    assert "doctor" in verbs
    for verb in verbs:
        words = re.findall(r"--[a-z-]+|TFC_\w+", succeed(tfc, verb, "--help").stdout)
        assert [word for word in [f"tfc {verb}", *words] if word not in page.stdout] == []


def complete(installed, *words):
    script = (
        """. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tfc "$1"; echo "${COMPREPLY[@]}" """
    )
    file = installed / "share/bash-completion/completions/tfc"
    return succeed("bash", "-c", script, file, installed / "bin" / "tfc", *words).stdout.split()


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["d"], ["debug", "diff", "doctor"]),
        (["--a"], ["--agent"]),
        (["run", "--ch"], ["--check-numerics"]),
        (["run", "--check-numerics", "=", "st"], ["stop", "strict"]),
        (["debug", "--ha"], ["--hash"]),
        (["export", "--o"], ["--output"]),
        (["run", "--", "train", "--"], []),
    ],
    ids=" ".join,
)
def test_bash_completes(installed, words, offered):
    assert complete(installed, *words) == offered


@pytest.mark.parametrize("verb", ["export", "convert"])
def test_bash_offers_the_formats_that_the_help_lists(installed, verb):
    (line,) = re.findall(r"--to FORMAT  (.*)", succeed(installed / "bin/tfc", verb, "-h").stdout)
    listed = set(re.findall(r"\w+", re.sub(r"\(.*?\)", "", line))) - {"or"}
    assert set(complete(installed, verb, "--to", "")) == listed


def test_uninstall_leaves_no_file(tmp_path):
    make("install", f"PREFIX={tmp_path}")
    assert (tmp_path / "include" / "tfc.h").exists()
    make("uninstall", f"PREFIX={tmp_path}")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.mark.slow
def test_the_tarball_brings_its_libraries_wherever_it_is_unpacked(tmp_path):
    make("dist", f"DIST_FOLDER={tmp_path}/made")
    (tarball,) = (tmp_path / "made").iterdir()
    with tarfile.open(tarball) as archive:
        archive.extractall(tmp_path / "home")
    (prefix,) = (tmp_path / "home").iterdir()
    loaded = re.findall(r"calling init: (\S+)", check_it_names_a_line(prefix, tmp_path))
    loaded += re.findall(r"=> (\S+)", succeed("ldd", prefix / "bin" / "tfc").stdout)
    assert any("libunwind" in path for path in loaded) and any("libdw" in path for path in loaded)
    outside = {path.split("/")[-1].split(".")[0] for path in loaded if str(prefix) not in path}
    assert {name for name in outside if not name.startswith("ld-")} <= FROM_THE_SYSTEM


@pytest.mark.slow
@pytest.mark.parametrize("source", ["folder", "git"])
def test_pip_puts_tfc_on_the_path(tmp_path, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    venv = tmp_path / "venv"
    succeed(sys.executable, "-m", "venv", venv)
    wanted = f"git+file://{ROOT}" if source == "git" else "."
    succeed(venv / "bin/pip", "install", wanted, cwd=ROOT, CFLAGS="-O0")
    check_it_names_a_line(venv, tmp_path, LINKED_TO_BUILD)
    assert (venv / "share/man/man1/tfc.1").exists()
    succeed(venv / "bin/pip", "uninstall", "-y", "tfc")
    assert [path for path in venv.rglob("*tfc*") if path.is_file()] == []


def test_installing_without_a_library_names_its_package(tmp_path):
    (tmp_path / "lz4frame.h").write_text("#error missing")
    command = ["make", "-C", ROOT, f"BUILD={tmp_path}/build", f"CPPFLAGS=-I{tmp_path}", "install"]
    result = run([*command, f"PREFIX={tmp_path}/prefix"], MAKEFLAGS="")
    assert (
        result.returncode == 2
        and "without liblz4: run `apt-get install liblz4-dev`" in result.stderr
    )
    assert not (tmp_path / "prefix").exists()
