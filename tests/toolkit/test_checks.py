"""Checks, messages, the profiler and summaries, with and without the agent."""

import json
import re

from support.consumers import consume
from support.hosts import TOOLKIT, TOOLKIT_SOURCE
from support.running import TRAIN, marked_line, tfc

FIRST = marked_line(TOOLKIT_SOURCE, "the first check")
FAILURES = [
    "rows: tfc_dim(x, 0) == 3 is false",
    "the condition[1, 1] is false, as are 2 of 6 elements",
    "same: x[1, 0] is 3 and y is 0; 3 of 6 elements differ",
    "axis 0 of y [3] is 3, but axis 0 of x [2, 3] fixed batch at 2",
    "axis 1 of x [2, 3] is 3, not 4",
    'tensor 1 [1] has rank 1, which does not fit ""',
    "after \033[31m log: logs[0, 0] is -Inf; 0 NaN and 1 Inf in 6 elements",
    "the tensor[0, 0] is -Inf; 0 NaN and 1 Inf in 6 elements",
    "code 7",
]


def without_stamps(text):
    return re.sub(r"^[-\d]+ [\d:.]+: (.) \S+:\d+\] ", r"\1 ", text, flags=re.MULTILINE)


def test_each_failure_names_its_line_and_what_it_saw(runner):
    result = runner.plain(TOOLKIT, "checks", "")
    *failures, misuse = result.stdout.splitlines()
    found = [re.fullmatch(r"6 \S+toolkit.c:(\d+): tfc_\w+: (.*)", line) for line in failures]
    assert [(int(m[1]), m[2]) for m in found] == list(enumerate(FAILURES, FIRST))
    assert misuse.startswith("3 ") and 'cannot read "a;b" at character 2' in misuse
    assert len(result.stderr.splitlines()) == len(FAILURES) and "\033" not in result.stderr


def test_the_agent_lists_them_and_blames_the_birth(runner):
    watched = runner.watch(TOOLKIT, "checks", "")
    listed = [(c["source"]["line"], c["text"]) for c in watched.report["failed_checks"]]
    assert listed == list(enumerate(FAILURES, FIRST))
    assert (watched.finding["op"], watched.finding["reached"]) == ("log", "check")
    assert watched.finding["source"]["line"] == marked_line(TOOLKIT_SOURCE, "the birth")
    report = tfc("report", "--check", watched.folder)
    assert report.returncode == 1 and FAILURES[3] in report.stdout and "\033" not in report.stdout


def test_checks_that_hold_are_silent_and_printing_is_as_asked(runner):
    result = runner.plain(TOOLKIT, "healthy", "")
    assert result.returncode == 0, result.stdout
    assert without_stamps(result.stderr).splitlines() == [
        *["I w float32[2, 3]", "[[0 1 2]", " [3 4 5]]"],
        "I nan int32[5] [0 1 0 0 0]",
        "I inf int32[5] [0 0 1 1 0]",
        "I finite int32[5] [1 0 0 0 0]",
        *["I cut float32[5, 10]", "[[0 1 ... 8 9]", " [10 11 ... 18 19]", " ..."],
        *[" [30 31 ... 38 39]", " [40 41 ... 48 49]]"],
        *["I info", "W warn", "E error"],
    ]
    assert "] debug" in runner.plain(TOOLKIT, "healthy", "", TFC_MAX_VLOG_LEVEL=1).stderr
    assert "] info" not in runner.plain(TOOLKIT, "healthy", "", TFC_MIN_LOG_LEVEL=1).stderr
    report = runner.watch(TOOLKIT, "healthy", "").report
    assert report["findings"] == report["failed_checks"] == []


def test_the_profiler_takes_the_ops_between_start_and_stop(runner, tmp_path):
    assert runner.plain(TOOLKIT, "profile", "ops.json").returncode == 0
    events = json.loads((tmp_path / "ops.json").read_text())["traceEvents"]
    source = f"tests/hosts/toolkit.c:{marked_line(TOOLKIT_SOURCE, 'the profiled')}"
    assert [event["name"] for event in events] == ["sqrt", "tanh"]
    assert events[0]["args"] == {"scope": 'a "scope"', "source": source}
    assert events[0]["ts"] + events[0]["dur"] <= events[1]["ts"]
    assert runner.watch(TOOLKIT, "profile", "ops.json", TFC_STEPS="none").report["ops"] == 2
    assert "cannot write no/where" in runner.plain(TOOLKIT, "profile", "no/where").stdout


def test_tensorboard_returns_every_kind_of_summary(runner, tmp_path):
    healthy, bad_text, bad_image = runner.plain(TOOLKIT, "summaries", "a/b").stdout.splitlines()
    assert healthy == "0 " and "not UTF-8" in bad_text and "[height, width" in bad_image
    found = consume("summaries", tmp_path / "a" / "b")
    plugin, step, buckets = found.pop("spread")
    assert (plugin, step, buckets[0][0], buckets[-1][1]) == ("histograms", 4, 0, 99)
    assert sum(count for *_, count in buckets) == 100
    pixels = [[[12 * row + 3 * x + c for c in range(3)] for x in range(4)] for row in range(2)]
    assert found == {
        "größe": ["scalars", 3, 1.5],
        "colour": ["images", 5, pixels],
        "grey/0": ["images", 5, [[[0], [0]]]],
        "grey/1": ["images", 5, [[[255], [255]]]],
        "sound": ["audio", 6, [8000, [[0, 8192], [16384, 24575], [32767, 32767]]]],
        "notes": ["text", 7, "**bold** é"],
        "graph": {
            "block/add": ["block/relu_1", "block/relu"],
            "block/relu_1": ["block/relu"],
            "block/relu": ["block/matmul"],
            "block/matmul": ["x", "w"],
            "x": [],
            "w": [],
        },
        "plain": [[[0], [1]], []],
        'words "é"': [[[0, 1], [2, 3], [4, 5]], ["a", "b c", "(blank)"]],
    }


def test_the_example_logs_every_kind_and_trains_the_same(runner, tmp_path):
    logged = runner.plain(TRAIN, "--steps", 5, "--logdir", "logs")
    assert logged.stdout == runner.plain(TRAIN, "--steps", 5).stdout
    found = consume("summaries", tmp_path / "logs")
    assert f"step 4 loss {found['loss'][2]:.9g}" in logged.stdout
    assert "dense1/matmul" in found.pop("graph") and len(found.pop("logits")[1]) == 500
    assert {kind for kind, *_ in found.values()} == set(
        "scalars histograms images audio text".split()
    )
