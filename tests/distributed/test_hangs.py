"""Jobs that hang, read while they hang and after a kill. Each must wait ten seconds."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.jobs import LOOPBACK, torchrun_flags
from support.running import AGENT, environment, marked_line, python_with, read_report, tfc

pytestmark = pytest.mark.slow
DDP = Path(__file__).with_name("ddp.py")


@contextmanager
def running(folder, *arguments):
    command = [str(word) for word in (python_with("torch"), *arguments)]
    variables = environment(LD_PRELOAD=AGENT, TFC_DIR=folder, **LOOPBACK)
    with subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL) as job:
        try:
            yield
        finally:
            for process in read_report(folder)["processes"]:
                if process["state"] == "running":
                    os.kill(process["pid"], signal.SIGKILL)
            job.kill()


def wait_for(folder, text):
    for _ in range(120):
        if text in (said := tfc("report", folder).stdout):
            return said
        time.sleep(1)
    pytest.fail(said)


def hang_in(folder):
    (hang,) = [each for each in read_report(folder)["warnings"] if each["kind"] == "hang"]
    return hang


def test_the_missing_rank_is_named_while_the_job_hangs_and_after(tmp_path):
    with running(tmp_path, *torchrun_flags(), DDP, "absent"):
        wait_for(tmp_path, "the job hangs")
        live = hang_in(tmp_path)
        assert {each["state"] for each in read_report(tmp_path)["processes"]} == {"running"}
        time.sleep(2)  # a rank notes once a second that it is alive
    for hang in live, hang_in(tmp_path):
        assert (hang["rank"], hang["source"]["line"]) == (1, marked_line(DDP, "# the wait"))
        assert "aten::abs" in hang["explanation"]
        assert f"ddp.py:{marked_line(DDP, '# the last op')}" in hang["explanation"]


def test_different_collectives_are_named(tmp_path):
    with running(tmp_path, *torchrun_flags(), DDP, "mismatch"):
        wait_for(tmp_path, "called different collectives")
        hang = hang_in(tmp_path)
    assert "broadcast" in hang["explanation"] and "allreduce" in hang["explanation"]
    assert hang["source"]["line"] == marked_line(DDP, "# the mismatch")


def test_one_process_says_what_it_last_did(tmp_path):
    with running(tmp_path, "-c", "import time, torch\ntorch.ones(2).exp()\ntime.sleep(600)"):
        assert "no op has ended for" in wait_for(tmp_path, "last op was aten::exp at <string>:2")
