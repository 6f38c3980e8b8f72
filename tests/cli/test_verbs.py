"""The tfc command as people type it."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from support.hosts import AWKWARD, FAULTS, headlines, warnings
from support.running import AGENT, TFC, environment, read_report, run, tfc


def test_a_run_ends_with_a_command_that_works(tmp_path):
    result = tfc("run", "--dir", "it's a run", "--", FAULTS, "log_zero", cwd=tmp_path)
    assert result.returncode == 0 and result.stderr.count("next: ") == 1
    command = result.stderr.splitlines()[-1].split("next: ")[1]
    report = run(["sh", "-c", command], cwd=tmp_path)
    finding = result.stderr[: result.stderr.index("  next ")]
    stated = "".join(
        line for line in report.stdout.splitlines(True) if not line.startswith("  state")
    )
    assert report.returncode == 0 and finding in stated


def test_flags_set_the_options(tmp_path):
    flags = "--check-numerics=stop", "--log-device-placement", "--steps", "1-2"
    result = tfc("run", *flags, FAULTS, "log_zero", cwd=tmp_path)
    assert result.returncode == 1 and "Executing op" in result.stderr
    report = json.loads(tfc("report", "--json", cwd=tmp_path).stdout)
    assert report["ops"] < report["ops_seen"]


@pytest.mark.parametrize(
    ("command", "status"),
    [([AWKWARD, "exits_at_once"], 7), ([AWKWARD, "aborts"], 134), ([AWKWARD, "execs"], 0)],
)
def test_run_returns_the_status_and_finishes_the_folder(tmp_path, command, status):
    result = tfc("run", "--dir", tmp_path / "run", "--", *command)
    assert result.returncode == status and result.stderr.count("next: ") == 1
    assert (tmp_path / "run" / "report.json.lz4").exists()
    assert list(tmp_path.glob("run/*/symbols.lz4"))


def test_run_passes_a_signal_on(tmp_path):
    command = [TFC, "run", "--dir", tmp_path, AWKWARD, "endless"]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.terminate()
        job.communicate(timeout=60)
    assert job.returncode == 128 + signal.SIGTERM
    assert read_report(tmp_path)["processes"][0]["state"] == "killed"


def test_run_says_when_nothing_was_watched(tmp_path):
    result = tfc("run", "true", cwd=tmp_path)
    assert result.returncode == 0 and "nothing was recorded" in warnings(result.stderr)[0]


def test_run_adds_no_second_warning_for_an_unwritable_folder():
    result = tfc("run", "--dir", "/dev/null/run", FAULTS, "log_zero")
    assert result.returncode == 0 and len(warnings(result.stderr)) == 1


def test_run_works_from_an_installed_layout_with_spaces(tmp_path):
    for folder, file in ("bin", TFC), ("lib", AGENT):
        (tmp_path / "my tools" / folder).mkdir(parents=True)
        shutil.copy(file, tmp_path / "my tools" / folder)
    result = run([tmp_path / "my tools/bin/tfc", "run", FAULTS, "log_zero"], cwd=tmp_path)
    assert "faults.c:" in result.stderr and warnings(result.stderr) == []


@pytest.mark.parametrize("arguments", ["--agent", "run true", "debug -- true"])
def test_a_missing_agent_is_named_once(tmp_path, arguments):
    result = run([shutil.copy(TFC, tmp_path), *arguments.split()], cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "tfc: cannot find libtfcagent.so; keep it beside tfc, or in ../lib\n"


@pytest.mark.parametrize(("case", "status"), [("log_zero", 1), ("healthy_discarded", 0)])
def test_check_sets_the_status(runner, case, status):
    folder = runner.watch(FAULTS, case).folder
    assert tfc("report", "--check", folder).returncode == status
    assert tfc("report", folder, "--json", "--check").returncode == status
    assert tfc("report", folder).returncode == 0


def test_without_a_folder_the_newest_run_is_read(tmp_path):
    for name, case in ("b", "log_zero"), ("a", "masked_row"):
        tfc("run", "--run-id", name, FAULTS, case, cwd=tmp_path)
    assert "born in softmax" in tfc("report", cwd=tmp_path).stdout
    assert "born in softmax" in tfc("report", cwd=tmp_path, LD_PRELOAD=AGENT).stdout
    assert "born in log" in tfc("report", cwd=tmp_path, TFC_DIR="tfc-runs/b").stdout


def test_a_reused_folder_keeps_every_launch(tmp_path):
    for name, case in ("b", "log_zero"), ("a", "healthy_mask"):
        tfc("run", "--dir", tmp_path, "--run-id", name, FAULTS, case)
    newest = tfc("report", tmp_path).stdout
    assert headlines(newest) == [] and newest.endswith("--run-id)\n  b\n")
    assert len(headlines(tfc("report", "--run-id", "b", tmp_path).stdout)) == 1
    assert "it has a, b" in tfc("report", "--run-id=c", tmp_path).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "usage: tfc VERB"),
        ("reprot", 2, "did you mean report?"),
        ("report --jsn", 2, "did you mean --json?"),
        ("report", 2, "make one with `tfc run"),
        ("report .", 2, "holds no trace"),
        ("report /dev/null", 2, "Not a directory"),
        ("report a b", 2, "one argument too many"),
        ("report --ops many", 2, "--ops needs a number"),
        ("run", 2, "needs a command"),
        ("run --max-size", 2, "needs a value"),
        ("run --max-size 3 -- true", 2, "64KB or more"),
        ("run --check=stop true", 2, "did you mean --check-numerics?"),
        ("run -- ./absent", 127, "cannot run ./absent"),
    ],
)
def test_a_mistake_gets_its_cause(tmp_path, arguments, status, message):
    result = tfc(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def on_a_terminal(command, **variables):
    ours, theirs = pty.openpty()
    variables = environment(**{"TERM": "xterm", "NO_COLOR": "", **variables})
    subprocess.run(command, stdout=theirs, stderr=theirs, env=variables, check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as screen:
        return screen.read(1 << 16).decode().replace("\r\n", "\n")


def test_colour_is_for_terminals_that_want_it(tmp_path):
    train = [TFC, "run", "--dir", tmp_path, FAULTS, "log_zero"]
    assert "\033[" in on_a_terminal(train)
    assert "\033[" not in on_a_terminal(train, NO_COLOR=1)
    coloured, piped = on_a_terminal([TFC, "report", tmp_path]), tfc("report", tmp_path).stdout
    assert coloured != piped == re.sub(r"\033\[[\d;]*m", "", coloured)
    assert on_a_terminal([TFC, "report", tmp_path], NO_COLOR=1) == piped
    assert on_a_terminal([TFC, "report", tmp_path], TERM="dumb") == piped
