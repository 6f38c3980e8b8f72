"""The tutorial in docs/debugger.md is true, on every host, live and offline."""

import re
import shutil

import pytest
from support.debugging import debug, summary
from support.running import ROOT, TRAIN, Runner, marked_line, python_with

PAGE = (ROOT / "docs" / "debugger.md").read_text()
TUTORIAL = PAGE[PAGE.index("## Tutorial") : PAGE.index("## Commands")]
COMMANDS = re.findall(r"^tfc> (.*)", TUTORIAL, re.MULTILINE)
SCRIPTS = ROOT / "examples" / "python"


def program(host, fixed=False):
    if host == "c":
        command = [TRAIN, "--steps", 20, *([] if fixed else ["--bug", "log0"])]
        return command, ROOT / "examples" / "train.c", "logp = tfc_log(probs)"
    framework, _, flag = host.partition(" ")
    script = SCRIPTS / f"log0_{framework}.py"
    flags = flag.split() + ["--fixed"] * fixed
    return [python_with(framework), script, *flags], script, ".log(probs)"


def check_story(session, source, mark):
    assert "pass the filter" in session["run -f has_inf_or_nan"]
    counts = summary(session["pt -s"])
    assert counts["-inf"] > 0 and counts["nan"] == 0
    assert re.search(r"1 input:\n.*\[(aten::)?softmax\]", session["ni"], re.IGNORECASE)
    assert "0.0000e+00" in session["pt softmax"]
    assert f"\n{counts['-inf']} match" in "\n" + session[r"/0\.000"]
    assert f"{source.name}:{marked_line(source, mark)} in " in session["ni -t"]
    assert mark in session["ni -t"]
    assert "error:" not in session.text.replace("CUDA error:", "") and session.returncode == 0


@pytest.mark.parametrize("host", ["c", "torch", "tensorflow", "tensorflow --eager"])
def test_the_story_live_and_from_a_copied_folder(host, tmp_path):
    command, source, mark = program(host)
    check_story(debug(["--dir", tmp_path / "run", "--", *command], *COMMANDS), source, mark)
    shutil.move(tmp_path / "run", tmp_path / "copy")
    check_story(debug([tmp_path / "copy"], *COMMANDS), source, mark)


@pytest.mark.parametrize("host", ["c", "torch", "tensorflow"])
def test_after_the_fix_no_tensor_passes(host, tmp_path):
    command, *_ = program(host, fixed=True)
    live = debug(["--dir", tmp_path, "--", *command], COMMANDS[0])
    assert "paused as the program ends" in live[0] and live.returncode == 0
    for session in live, debug([tmp_path], COMMANDS[0]):
        assert "no tensor passed has_inf_or_nan" in session[0]
        assert "could not be tested" not in session[0]


def test_the_page_shows_what_is_printed(tmp_path):
    def outline(text):
        """Times and counts depend on the machine."""
        return re.sub(r" +", " ", re.sub(r"\d+", "0", text)).strip()

    command, *_ = program("c")
    session = debug(["--dir", tmp_path, "--", *command], *COMMANDS, cwd=ROOT)
    printed = {outline(line) for line in session.text.splitlines()}
    blocks = re.findall(r"```\n(.*?)```", TUTORIAL, re.DOTALL)
    shown = [outline(line) for block in blocks for line in block.splitlines() if line[0] != "$"]
    assert [line for line in shown if line not in printed] == []


def test_a_plain_run_tells_the_story_from_its_finding_alone(tmp_path):
    command, source, mark = program("c")
    watched = Runner(tmp_path).watch(*command)
    assert re.search(r"next +\S*tfc debug run-1", watched.stderr)
    check_story(debug([watched.folder], *COMMANDS), source, mark)
