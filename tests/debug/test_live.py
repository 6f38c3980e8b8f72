"""The debugger and a running program."""

import os
import re
import signal
import stat
import subprocess
import time

import numpy as np
from support.debugging import debug, summary
from support.hosts import process_folder
from support.running import TFC, TRAIN, environment, python_with, read_report, run

HEALTHY = TRAIN, "--steps", 6


def losses(text):
    return re.findall(r"^step \d+ loss .*", text, re.MULTILINE)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_pausing_changes_no_result(tmp_path):
    commands = (
        "step 5",
        "run",
        "run -t 2",
        "pt dense1/relu -s",
        "run -n",
        "pt dense1/relu",
        "run -p",
    )
    session = debug(["--", *HEALTHY], *commands, cwd=tmp_path)
    assert losses(session.text) == losses(run(HEALTHY).stdout) != []
    steps = [re.search(r"paused after step (\d)", session[i])[1] for i in (1, 2, 4, 6)]
    assert steps == ["0", "2", "3", "4"]
    assert summary(session[3])["total"] == 128 * 256 and "not kept" in session[5]
    assert "time (us)" in session[6] and session.returncode == 0


def test_live_values_are_those_that_a_watch_saves(tmp_path):
    arguments = ["--dir", "run", "--watch", "name == dense2/weight && step == 1", "--", *HEALTHY]
    commands = "run -t 2", "pt dense2/weight -w before.npy", "pt sgd_update_2:0 -w after.npy"
    debug(arguments, *commands, cwd=tmp_path)
    saved = sorted(
        (process_folder(tmp_path / "run") / "watch").iterdir(), key=lambda p: "in" not in p.name
    )
    before, after = np.load(tmp_path / "before.npy"), np.load(tmp_path / "after.npy")
    assert [np.array_equal(np.load(p), v) for p, v in zip(saved, (before, after), strict=True)] == [
        1,
        1,
    ]
    assert not np.array_equal(before, after)


def test_run_keeps_only_what_is_asked_for_and_what_fits(tmp_path):
    commands = ["run --op_type_filter relu", "pt dense1/relu -s", "pt output/matmul"]
    commands += [
        "config set keep_size 100KB",
        "run",
        "pt dense1/matmul",
        "run -f absmax > 1e30 -t 2",
    ]
    session = debug(["--", *HEALTHY], *commands, "exit", cwd=tmp_path)
    assert summary(session[1]) and "not kept" in session[2]
    assert "did not fit" in session[5] and "keep_size" in session[5]
    assert "paused after step 3" in session[6] and "no tensor passed" in session[6]


def test_exit_ends_the_program_and_its_launcher(tmp_path):
    script = f"{TRAIN} --steps 5000; touch finished"
    session = debug(
        ["--dir", "run", "--", "sh", "-c", f"{script}; sleep 600"], "run", "exit", cwd=tmp_path
    )
    report = read_report(tmp_path / "run")
    assert (report["steps"], report["complete"], session.returncode) == (1, True, 0)


def test_the_end_of_a_script_waits_and_gives_the_programs_status(tmp_path):
    command = "--check-numerics", "stop", "--", TRAIN, "--bug", "log0"
    session = debug(command, "run -F", "pt -s", "run", "run", "goto 1", cwd=tmp_path)
    assert "born in log at step 3" in session[0] and summary(session[1])["-inf"]
    assert "ended with status 1" in session[2] and "the program has ended" in session[3]
    assert "at step 1" in session[4] and session.returncode == 1


def test_a_command_with_no_op_or_no_file_is_refused(tmp_path):
    assert debug(["--", "true"], "run", cwd=tmp_path).returncode == 2
    missing = debug(["--", "./missing"], cwd=tmp_path)
    assert missing.returncode == 127 and "cannot run ./missing" in missing.text


def test_a_later_process_can_be_picked(tmp_path):
    script = f"{TRAIN} --steps 1; {TRAIN} --steps 9 --bug log0"
    session = debug(["--process", 1, "--", "sh", "-c", script], "run -F", "ri", cwd=tmp_path)
    assert "born in log" in session[0] and "--bug log0" in session[1]


def test_the_socket_is_private_and_the_program_outlives_the_debugger(tmp_path):
    sockets = tmp_path / "s"
    sockets.mkdir()
    with open(tmp_path / "out", "w") as out:
        debugger = subprocess.Popen(
            [TFC, "debug", "--dir", "run", "--", TRAIN, "--steps", "40"],
            cwd=tmp_path, env=environment(XDG_RUNTIME_DIR=os.path.realpath(sockets)),
            stdin=subprocess.PIPE, stdout=out, stderr=out, text=True,
        )  # fmt: skip
    print("run -t 2", file=debugger.stdin, flush=True)
    wait_until(lambda: "paused after step 1" in (tmp_path / "out").read_text())
    pid = re.search(r"of process (\d+)", (tmp_path / "out").read_text())[1]
    with open(f"/proc/{pid}/environ") as variables:
        socket = re.search("TFC_DEBUG_SOCKET=([^\0]*)", variables.read())[1]
    assert stat.S_IMODE(os.stat(os.path.dirname(socket)).st_mode) == 0o700
    debugger.send_signal(signal.SIGKILL)
    debugger.wait()
    debugger.stdin.close()
    wait_until(lambda: "no finding in 40 steps" in (tmp_path / "out").read_text())
    assert "the debugger has gone" in (tmp_path / "out").read_text()


def test_views_in_place_ops_odd_types_and_workers_in_pytorch(tmp_path):
    script = """if True:
        import torch
        x = torch.arange(6.0).reshape(2, 3)
        y = x.t().to(torch.bfloat16)
        x.mul_(2)
        z = torch.complex(x, -x)
        list(torch.utils.data.DataLoader(torch.ones(4, 2), num_workers=2))
    """
    names = {"t": "t", "to": "to", "old": "mul_:in0", "new": "mul_", "z": "complex"}
    commands = [f"pt {name} -w {file}.npy" for file, name in names.items()]
    session = debug(["--", python_with("torch"), "-c", script], "run", *commands, cwd=tmp_path)
    x = np.arange(6.0).reshape(2, 3)
    expected = {"t": x.T, "to": x.T, "old": x, "new": 2 * x, "z": np.stack([2 * x, -2 * x], -1)}
    for file, values in expected.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{file}.npy"), values, session.text)
