"""The agent beside other preloads, whichever comes first."""

import sysconfig
from pathlib import Path

import pytest
from support.hosts import AWKWARD, FAULTS, headlines, warnings
from support.native import build
from support.running import AGENT, BUILD, ROOT, TFC, python_with, run

LIBRARIES = Path("/usr/lib") / (sysconfig.get_config_var("MULTIARCH") or "")
JEMALLOC, TCMALLOC = LIBRARIES / "libjemalloc.so.2", LIBRARIES / "libtcmalloc_minimal.so.4"
FAKETIME = LIBRARIES / "faketime" / "libfaketimeMT.so.1"
ASAN = Path(run(["cc", "-print-file-name=libasan.so"]).stdout.strip())
SETTINGS = {"ASAN_OPTIONS": "detect_leaks=0", "FAKETIME": "+0"}


def check(runner, preloads, command):
    (other,) = [library for library in preloads if library != AGENT]
    if not other.exists():
        pytest.skip(f"needs {other.name}")
    plain = runner.plain(*command, LD_PRELOAD=other, **SETTINGS)
    watched = runner.plain(*command, LD_PRELOAD=":".join(map(str, preloads)), **SETTINGS)
    assert (watched.returncode, watched.stdout) == (0, plain.stdout), watched.stderr
    assert len(headlines(watched.stderr)) == 1 and warnings(watched.stderr) == []


def names(preloads):
    return ",".join(library.name.split(".")[0] for library in preloads)


@pytest.mark.parametrize(
    "preloads",
    [(other, AGENT) for other in (JEMALLOC, TCMALLOC, FAKETIME, ASAN)]
    + [(AGENT, other) for other in (JEMALLOC, TCMALLOC, FAKETIME)],
    ids=names,
)
def test_the_runtime_computes_the_same(runner, preloads):
    check(runner, preloads, [FAULTS, "log_zero"])
    check(runner, preloads, [AWKWARD, "threads", 20])


@pytest.mark.parametrize("other", [JEMALLOC, TCMALLOC], ids=lambda other: names([other]))
def test_forks_among_threads_do_not_hang(runner, other):
    check(runner, (AGENT, other), [AWKWARD, "forks", 10])


@pytest.mark.slow
@pytest.mark.parametrize(("framework", "other"), [("torch", JEMALLOC), ("tensorflow", TCMALLOC)])
def test_a_framework_computes_the_same(runner, framework, other):
    script = ROOT / "examples" / "python" / f"log0_{framework}.py"
    check(runner, (other, AGENT), [python_with(framework), script])


SANITIZED = """#include <tfc.h>
int main(void) {
  tfc_pool_begin();
  tfc_tensor *weight = tfc_parameter("w", tfc_zeros(TFC_SHAPE(2)));
  tfc_backward(tfc_sum(tfc_log(weight), 0));
  tfc_pool_end();
  tfc_release(weight);
}
"""
OWN_DEFAULTS = 'const char *__asan_default_options(void) { return "verbosity=0"; }'


@pytest.mark.parametrize("way", ["preloaded", "tfc run"])
def test_a_program_built_with_asan(runner, way):
    source = runner.scratch / "job.c"
    source.write_text(SANITIZED + (OWN_DEFAULTS if way == "tfc run" else ""))
    flags = f"-I{ROOT}/runtime/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltfc"
    job = build(runner.scratch, source, "-fsanitize=address", *flags)
    result = runner.watch(job) if way == "preloaded" else runner.plain(TFC, "run", "--", job)
    assert result.returncode == 0 and "job.c:5 in main" in result.stderr, result.stderr
