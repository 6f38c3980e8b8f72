"""The agent never crashes, hangs or changes its host."""

import os
import re
import shutil
import signal
import stat
import subprocess

import pytest
from support.hosts import AWKWARD, AWKWARD_SOURCE, FAULTS, headlines, warnings
from support.running import AGENT, environment, marked_line, run, tfc


def test_a_process_that_runs_no_op_leaves_no_trace(tmp_path):
    result = run(["bash", "-c", "ls; exec true"], cwd=tmp_path, LD_PRELOAD=AGENT, TFC_TYPO=1)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_the_agent_links_only_libc_and_hides_its_insides():
    needed = re.findall(r"NEEDED.*\[(.*)]", run(["readelf", "-d", AGENT]).stdout)
    assert all(re.match(r"lib(c|dl|pthread)\.so|ld-linux", name) for name in needed)
    exported = run(["nm", "-D", "--defined-only", "-j", AGENT]).stdout.split()
    assert "tfc_dispatch" in exported
    assert not [name for name in exported if re.match(r"LZ4|XXH|agent_|_Unwind|wire_", name)]


def test_run_folders_are_private(runner):
    folder = runner.watch(FAULTS, "log_zero").folder
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]} == {
        0o700,
        0o600,
    }


def test_eighty_threads_give_one_finding_and_lose_no_op(runner):
    one = runner.watch(AWKWARD, "long_run", 200).report["ops"]
    many = runner.watch(AWKWARD, "threads", 200)
    assert len(headlines(many.stderr)) == 1
    assert many.finding["count"] == 80
    assert (many.report["ops"], many.report["dropped"], many.report["complete"]) == (
        80 * one,
        0,
        True,
    )


def test_children_of_a_threaded_host_have_traces_of_their_own(runner):
    forked = runner.watch(AWKWARD, "forks", 30)
    assert (forked.returncode, forked.stdout) == (0, "0\n" * 30)
    processes = forked.report["processes"]
    assert len({process["pid"] for process in processes}) == 31
    assert forked.report["complete"] and forked.report["dropped"] == 0
    assert forked.finding["pid"] == processes[2]["pid"]
    assert forked.finding["source"]["line"] == marked_line(AWKWARD_SOURCE, "first fault")
    assert forked.stderr.count("1 finding in") == 1


@pytest.mark.parametrize(
    ("host", "count"),
    [
        ("exits_at_once", 0),
        ("execs", 0),
        ("counts_descriptors", 0),
        ("exits_from_a_thread", 0),
        ("ends_with_last_thread", 10),
        ("reuses_descriptors", 3000),
        ("watches_children", 0),
        ("watches_children", 1),
    ],
)
def test_an_awkward_host_behaves_as_it_does_alone(runner, host, count):
    plain, watched = runner.plain(AWKWARD, host, count), runner.watch(AWKWARD, host, count)
    assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout)
    assert f"awkward.c:{marked_line(AWKWARD_SOURCE, 'first fault')} " in watched.stderr
    assert watched.report["complete"] and watched.finding and warnings(watched.stderr) == []
    assert all(file.stat().st_size == 0 for file in runner.scratch.glob("own-file"))


@pytest.mark.parametrize("keeps_stdin", [0, 1])
def test_a_data_file_that_takes_the_number_of_stderr_is_left_alone(runner, keeps_stdin):
    watched = runner.watch(AWKWARD, "closes_every_descriptor", keeps_stdin)
    assert watched.returncode == 0 and (runner.scratch / "own-file").read_text() == ""
    assert watched.report["complete"] and watched.report["dropped"] == 0
    assert watched.finding["source"]["line"] == marked_line(AWKWARD_SOURCE, "first fault")


def test_findings_follow_a_redirected_stderr(runner):
    assert runner.watch(AWKWARD, "redirects_stderr").stderr == ""
    assert len(headlines((runner.scratch / "log").read_text())) == 1


def test_a_failed_exec_is_no_clean_end(runner):
    assert not runner.watch(AWKWARD, "dies_after_failed_exec").report["complete"]


def test_a_closed_stderr_does_not_kill_the_host(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    variables = environment(LD_PRELOAD=AGENT, TFC_DIR=tmp_path)
    result = subprocess.run(
        [FAULTS, "log_zero"], env=variables, stderr=writer, stdout=subprocess.PIPE
    )
    os.close(writer)
    assert result.returncode == 0


def test_without_the_tfc_command_a_finding_still_has_its_address(runner, tmp_path):
    alone = shutil.copy(AGENT, tmp_path)
    result = runner.plain(FAULTS, "log_zero", LD_PRELOAD=alone, TFC_DIR="run")
    assert re.search(r"--> faults\+0x[0-9a-f]+", result.stderr)
    assert "keep the tfc command beside" in warnings(result.stderr)[0]
    assert "faults.c:" in tfc("report", tmp_path / "run").stdout


@pytest.mark.parametrize("has_handler", [0, 1])
def test_a_crash_shows_the_op_and_then_goes_to_the_host(runner, has_handler):
    plain = runner.plain(AWKWARD, "crashes_in_op", has_handler)
    crashed = runner.watch(AWKWARD, "crashes_in_op", has_handler, TFC_SIGNAL_HANDLER=1)
    assert (crashed.returncode, crashed.stdout) == (-signal.SIGSEGV, plain.stdout)
    line = marked_line(AWKWARD_SOURCE, "crashes here")
    assert crashed.stderr.count("tfc: crashed with SIGSEGV at step 3 in the op import") == 1
    assert re.search(rf"#\d+ +\S*awkward.c:{line} in crashes_in_op", crashed.stderr)
    assert crashed.stderr.endswith("the host's handler\n") == has_handler
    (process,) = crashed.report["processes"]
    assert (process["state"], process["signal"]) == ("crashed", signal.SIGSEGV)
    assert [op["source"]["line"] for op in process["in_flight"]] == [line]


@pytest.mark.parametrize(
    ("host", "number", "function"),
    [("aborts", signal.SIGABRT, "aborts"), ("overflows_stack", signal.SIGSEGV, "recurse")],
)
def test_other_crashes_get_a_backtrace(runner, host, number, function):
    crashed = runner.watch(AWKWARD, host, TFC_SIGNAL_HANDLER=1)
    assert crashed.returncode == -number
    assert "no op in flight" in crashed.stderr
    assert re.search(rf"awkward.c:\d+ in {function}", crashed.stderr)


def test_by_default_no_handler_is_installed(runner):
    crashed = runner.watch(AWKWARD, "crashes_in_op")
    assert (crashed.returncode, crashed.stderr) == (-signal.SIGSEGV, "")
    assert not crashed.report["complete"]
    assert "in flight: import" in tfc("report", crashed.folder).stdout
