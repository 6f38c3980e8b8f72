"""TFC_FILTER and TFC_WATCH, with no debugger."""

import re

import numpy as np
import pytest
from support.debugging import debug
from support.hosts import folder_size, process_folder, warnings
from support.running import BUILD, ROOT, TRAIN, marked_line, python_with, tfc
from support.trace_reader import read_ops

BUGGY = TRAIN, "--bug", "log0", "--steps", 6
DEAD_UNITS = BUILD / "examples" / "filters" / "dead_units.so"


def dumped(watched):
    ops = {op["id"]: op for op in read_ops(watched.folder)}
    files = (process_folder(watched.folder) / "watch").glob("*.npy")
    return {
        (ops[int(f.stem.split("-")[0])]["op"], ops[int(f.stem.split("-")[0])]["step"])
        for f in files
    }


def test_a_filter_makes_one_finding_for_a_cause_and_hides_no_other(runner):
    watched = runner.watch(
        *BUGGY, TFC_FILTER='absmax > 20 && op ~ "matmul|add" && phase == forward'
    )
    first, last = watched.findings[0], watched.findings[-1]
    ops = read_ops(watched.folder)
    expected = next(op for op in ops if op["op"] == "matmul" and op["outputs"][0]["absmax"] > 20)
    assert (first["op"], first["step"], first["name"]) == (
        "matmul",
        expected["step"],
        expected["name"],
    )
    assert (first["kind"], first["origin"], first["reached"]) == ("filter",) * 3
    assert "tfc_matmul" in first["source"]["text"] and "passes TFC_FILTER" in watched.stderr
    assert (
        np.abs(np.load(watched.folder / first["output"]["file"])).max() == first["output"]["absmax"]
    )
    assert "add" not in [finding["op"] for finding in watched.findings]
    assert last["fault"] == "log-zero" and watched.report["harmless"] == []


def test_a_filter_can_stop_python(runner):
    script = ROOT / "examples" / "python" / "log0_torch.py"
    watched = runner.watch(
        python_with("torch"), script, "--fixed",
        TFC_FILTER="op == log_softmax && min < -30", TFC_CHECK_NUMERICS="stop",
    )  # fmt: skip
    assert watched.returncode == 1 and "Traceback" in watched.stderr
    assert watched.finding["source"]["line"] == marked_line(script, "torch.log_softmax")


def test_a_plug_in_decides_in_the_agent_and_in_the_debugger(runner):
    dead = f'op == relu && plugin("{DEAD_UNITS}")'
    watched = runner.watch(*BUGGY, TFC_FILTER=dead, TFC_WATCH="op == relu")
    passing = []
    for op in read_ops(watched.folder):
        if op["op"] == "relu":
            values = np.load(process_folder(watched.folder) / "watch" / f"{op['id']}-0.npy")
            passing += [op] * bool((values == 0).all(axis=0).mean() > 0.5)
    assert (watched.findings[0]["name"], watched.findings[0]["step"]) == (
        passing[0]["name"],
        passing[0]["step"],
    )
    for arguments in [watched.folder], ["--", *BUGGY]:
        session = debug(arguments, f"run -f {dead}", "exit", cwd=runner.scratch)
        assert f"the filter in step {passing[0]['step']}:" in session[0]


LOG_LINE = marked_line(ROOT / "examples" / "train.c", "logp = tfc_log(probs)")


@pytest.mark.parametrize(
    "watch, expected",
    [
        ("loss/softmax$", {("softmax", step) for step in range(6)}),
        ("op=one_hot, step=2-3", {("one_hot", 2), ("one_hot", 3)}),
        ("'name == probs and step == 1'\r", {("log", 1)}),
        (f"file == train.c && line == {LOG_LINE} && step < 1", {("log", 0), ("div", 0)}),
        ("DTYPE = Int32 && step = 4", {("import", 4)}),
        ("has_neg_inf && function == cross_entropy && phase != backward", {("log", 3), ("mul", 3)}),
    ],
)
def test_a_watch_picks_by_name_op_file_dtype_and_step(runner, watch, expected):
    watched = runner.watch(*BUGGY, TFC_WATCH=watch)
    assert dumped(watched) == expected and not warnings(watched.stderr)


def test_a_watch_stays_under_the_cap_and_says_so(runner):
    watched = runner.watch(*BUGGY, TFC_WATCH="all", TFC_MAX_SIZE="2MB")
    assert folder_size(watched.folder) < 2_000_000 and watched.finding["output"]["kept"] == "saved"
    assert "TFC_WATCH" in watched.report["processes"][0]["unwatched"][0]


@pytest.mark.parametrize(
    "variable, value, phrase",
    [
        ("TFC_FILTER", "absmux > 1", "did you mean absmax"),
        ("TFC_FILTER", 'plugin("missing.so")', "cannot load the plug-in"),
        ("TFC_FILTER", f'plugin("{DEAD_UNITS}", other)', "no function other"),
        ("TFC_WATCH", "step ==", "at the end"),
        ("TFC_WATCH", "no_such_name", "picked no tensor"),
    ],
)
def test_a_bad_filter_costs_one_warning(runner, variable, value, phrase):
    watched = runner.watch(TRAIN, "--steps", 1, **{variable: value})
    (warning,) = warnings(watched.stderr)
    assert phrase in warning and watched.returncode == 0


def test_tfc_run_refuses_a_bad_filter_before_it_starts(tmp_path):
    result = tfc("run", "--filter", "absmax >> 1", "--", "touch", "started", cwd=tmp_path)
    assert result.returncode == 2 and re.search("--filter .* at '> 1'", result.stderr)
    assert not (tmp_path / "started").exists()


def test_a_filter_can_be_a_python_function(runner):
    (runner.scratch / "mine.py").write_text(
        "def confident(datum, tensor):\n"
        "    return datum.node_name == 'loss/softmax' and datum.step == 2 and tensor.max() > 0.1\n"
    )
    path = f"{python_with('tools').parent}:/usr/bin:/bin"
    condition = 'plugin("mine.py", "confident")'
    first = runner.watch(*BUGGY, TFC_FILTER=condition, PATH=path).findings[0]
    assert (first["op"], first["step"], first["kind"]) == ("softmax", 2, "filter")
    said = debug(["--", *BUGGY], f"run -f {condition}", cwd=runner.scratch, PATH=path)
    assert "1 tensor passes the filter in step 2" in said[0]
    assert (
        "KeyError('x')"
        in runner.watch(*BUGGY, TFC_FILTER='plugin("mine.py", "x")', PATH=path).stderr
    )
