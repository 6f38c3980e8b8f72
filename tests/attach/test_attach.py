"""tfc attach, on children that the tests start."""

import os
import platform
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.native import build, build_library
from support.running import AGENT, TFC, TRAIN, environment, marked_line, python_with, read_report
from support.running import run as run_command
from support.running import tfc as run_tfc

HERE = Path(__file__).parent
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
MAY_TRACE = not YAMA.exists() or int(YAMA.read_text()) < (3 if os.getuid() == 0 else 1)

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="attaching needs x86-64"),
    pytest.mark.skipif(not MAY_TRACE, reason="Yama lets a process trace only its descendants"),
]


KILLER = r"""#include <errno.h>
#include <signal.h>
#include <stdio.h>
__attribute__((constructor)) static void kill_tracer(void) {
  char line[256];
  int tracer = 0, saved = errno;
  FILE *status = fopen("/proc/thread-self/status", "r");
  while (fgets(line, sizeof line, status))
    sscanf(line, "TracerPid: %d", &tracer);
  if (tracer)
    kill(tracer, SIGKILL);
  errno = saved;
}
"""


@contextmanager
def running(*command, first_input="", **variables):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=environment(**variables), text=True, **pipes) as child:
        try:
            print(first_input, end="", file=child.stdin, flush=True)
            child.stdout.readline()
            yield child
        finally:
            child.kill()


def succeed(*arguments, **variables):
    result = run_tfc("attach", *arguments, **variables)
    assert result.returncode == 0, result.stderr
    return result


def finish(child, last_input=""):
    output, _ = child.communicate(last_input, timeout=120)
    assert child.returncode == 0
    return output


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    return build(tmp_path_factory.mktemp("busy"), HERE / "busy.c", "-pthread")


def test_a_later_nan_in_the_c_example(tmp_path):
    with running(TRAIN, "--bug", "log0", "--bench", first_input="1\n") as child:
        succeed(child.pid, TFC_DIR=tmp_path)
        finish(child, "50\n")
    report = read_report(tmp_path)
    assert [(f["op"], f["source"]["function"]) for f in report["findings"]] == [
        ("log", "cross_entropy")
    ]
    assert report["complete"] and report["processes"][0]["hooks"] == ["runtime"]


@pytest.mark.parametrize("flags", [[], ["-fno-plt", "-Wl,-z,now"]])
def test_a_later_overflow_in_a_program_that_calls_blas(tmp_path, flags):
    source = HERE.parent / "blas" / "power.c"
    with running(build(tmp_path, source, "-lopenblas", *flags), "wait") as child:
        succeed(child.pid, TFC_DIR="first", cwd=tmp_path)
        succeed("--stop", child.pid)
        stopped = read_report(tmp_path / "first")
        succeed("--dir", tmp_path / "second", child.pid)
        assert finish(child).endswith("inf\n")
    assert stopped["complete"] and read_report(tmp_path / "first") == stopped
    (finding,) = read_report(tmp_path / "second")["findings"]
    assert finding["source"]["line"] == marked_line(source, "the product")


def test_a_later_nan_in_pytorch_after_a_stop_and_a_new_start(tmp_path):
    with running(python_with("torch"), HERE / "later.py") as child:
        succeed(child.pid, TFC_DIR=tmp_path / "first")
        time.sleep(0.2)
        succeed("--stop", child.pid)
        succeed(child.pid, TFC_DIR=tmp_path / "second")
        finish(child)
    first, second = read_report(tmp_path / "first"), read_report(tmp_path / "second")
    assert first["complete"] and first["ops"] > 0 and first["findings"] == []
    (finding,) = second["findings"]
    assert (finding["op"], finding["reached"]) == ("aten::log", "loss")
    assert finding["source"]["line"] == marked_line(HERE / "later.py", "the fault")
    assert [report["processes"][0]["unwatched"] for report in (first, second)] == [[], []]


@pytest.mark.parametrize("mode", ["no_grad()", "inference_mode()", "autocast('cpu')"])
def test_pytorch_is_found_in_any_mode(tmp_path, mode):
    script = (
        f"import sys, torch\nwith torch.{mode}: print(flush=True); sys.stdin.read(); len(str(1))\n"
        "torch.zeros(1, requires_grad=True).log().backward()"
    )
    with running(python_with("torch"), "-c", script) as child:
        succeed(child.pid, TFC_DIR=tmp_path)
        finish(child)
    assert read_report(tmp_path)["findings"][0]["op"] == "aten::log"


def test_numpy_that_is_imported_afterwards_and_the_settings_of_the_command(tmp_path):
    script = (
        "import os, sys; print(flush=True); sys.stdin.read()\n"
        "import numpy as np; a = np.full((3, 3), 1e200)\n"
        "try: a @ a; len(str(a)); print('went on')\n"
        "except FloatingPointError: print('stopped', 'TFC_DIR' in os.environ)"
    )
    with running(python_with("numerics"), "-W", "ignore", "-c", script) as child:
        succeed(child.pid, TFC_DIR=tmp_path, TFC_CHECK_NUMERICS="stop")
        assert finish(child) == "stopped False\n"
    assert read_report(tmp_path)["findings"][0]["source"]["line"] == 3


@pytest.mark.slow
def test_200_attaches_never_harm_a_threaded_allocating_child(busy, tmp_path):
    for attempt in range(100):
        with running(busy, MALLOC_ARENA_MAX=1 + attempt % 2 * 7) as child:
            succeed(child.pid, TFC_DIR=tmp_path / str(attempt))
            succeed("--stop", child.pid)
            succeed(child.pid, TFC_DIR=tmp_path / str(attempt))
            finish(child)


@pytest.mark.parametrize("call", ["epoll", "sleep", "read", "poll"])
def test_a_wait_is_not_interrupted(busy, tmp_path, call):
    with running(busy, call) as child:
        assert "no library that tfc can watch" in succeed(child.pid, TFC_DIR=tmp_path).stderr
        succeed("--stop", child.pid)
        finish(child)


def refusal(*arguments, **variables):
    result = run_tfc("attach", *arguments, **variables)
    assert result.returncode == 2
    return result.stderr


def test_it_refuses_and_says_why(busy, tmp_path):
    assert "needs the number" in refusal() and "needs the number" in refusal("train")
    assert "no process" in refusal(2**22 + 1)
    with running(busy, "unsafe") as child:
        assert "left alone" in refusal("--timeout", 1, child.pid)
        assert "libtfcagent" not in Path(f"/proc/{child.pid}/maps").read_text()
        finish(child)
    with running(busy, "poll") as child:
        assert "not being recorded" in refusal("--stop", child.pid)
        assert "from a job's start" in refusal(child.pid, TFC_TRAP=1)
        succeed(child.pid, TFC_DIR=tmp_path)
        assert "is being recorded" in refusal(child.pid)
        child.send_signal(signal.SIGSTOP)
        os.waitpid(child.pid, os.WUNTRACED)
        assert "kill -CONT" in refusal("--stop", child.pid)
    with running(busy, "poll", LD_PRELOAD=AGENT) as child:
        assert "started with the agent" in refusal(child.pid)
    with running(build(tmp_path, HERE / "busy.c", "-static", "-pthread"), "poll") as child:
        assert "linked statically" in refusal(child.pid)


def test_a_lack_of_rights_gets_the_remedy():
    undumpable = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); print(flush=True); input()"
    drop = ["setpriv", "--bounding-set", "-sys_ptrace"] if os.getuid() == 0 else []
    with running("python3", "-c", undumpable) as child:
        result = run_command([*drop, TFC, "attach", child.pid])
    assert result.returncode == 2 and "no right to ptrace" in result.stderr
    assert "SYS_PTRACE" in result.stderr or "ptrace_scope" in result.stderr


@pytest.mark.parametrize("mode", [[], ["read"], ["poll"]], ids=["busy", "read", "poll"])
def test_the_job_survives_a_kill_of_tfc_in_the_middle_of_a_call(busy, tmp_path, mode):
    """The job is made to load, in the agent's place, a library that kills tfc."""
    (tmp_path / "killer.c").write_text(KILLER)
    build_library(tmp_path / "killer.c", tmp_path / AGENT.name)
    shutil.copy(TFC, tmp_path)
    with running(busy, *mode) as child:
        assert run_command([tmp_path / "tfc", "attach", child.pid]).returncode == -signal.SIGKILL
        finish(child)
