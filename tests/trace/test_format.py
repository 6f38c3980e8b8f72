"""The files are what docs/trace-format.md says, and old ones stay readable."""

import json
import math
import struct
from pathlib import Path

import lz4.frame
import pytest
from support.hosts import FAULTS, process_folder
from support.running import TRAIN, read_report, run, tfc
from support.trace_reader import read_events, read_ops, read_steps

FIXTURES = Path(__file__).parent / "fixtures"


def test_the_lz4_tool_opens_every_file_and_the_stored_report(runner):
    watched = runner.watch(FAULTS, "log_zero")
    files = sorted(watched.folder.rglob("*.lz4"))
    names = ["journal", "ops-000000", "report.json", "steps-000000", "symbols"]
    assert sorted(file.stem for file in files) == names
    assert all(run(["lz4", "-t", file]).returncode == 0 for file in files)
    stored = run(["lz4", "-dc", watched.folder / "report.json.lz4"]).stdout
    assert json.loads(stored) == watched.report


def test_both_readers_see_the_same_ops(runner):
    watched = runner.watch(TRAIN, "--steps", 3)
    ours = read_ops(watched.folder)
    report = json.loads(tfc("report", "--json", "--ops", 100000, watched.folder).stdout)
    theirs = report["processes"][0]["last_ops"]
    assert len(ours) == len(theirs) == report["ops"]
    for a, b in zip(ours, theirs, strict=True):
        assert all(
            a[key] == b[key] for key in ("id", "op", "step", "name", "start_ns", "duration_ns")
        )
        for side, key in ("inputs", "producer"), ("outputs", "absmax"):
            assert [(t["shape"], t.get(key)) for t in a[side]] == [
                (t["shape"], t.get(key)) for t in b[side]
            ]
    matmul = next(op for op in theirs if op["op"] == "matmul")
    assert [tensor["shape"] for tensor in matmul["inputs"]] == [[128, 784], [784, 256]]
    images = theirs[matmul["inputs"][0]["producer"] - 1]
    assert (images["op"], images["outputs"][0]["absmax"]) == ("import", 1)
    assert "tfc_matmul" in matmul["source"]["text"]


def test_step_summaries_add_up(runner):
    watched = runner.watch(FAULTS, "log_zero")
    steps, ops = read_steps(watched.folder), read_ops(watched.folder)
    assert [step["step"] for step in steps] == list(range(8))
    for step in steps:
        own = [op for op in ops if op["step"] == step["step"]]
        assert step["ops"] == len(own)
        assert step["phase_ns"] == [
            sum(op["duration_ns"] for op in own if op["phase"] == phase) for phase in range(4)
        ]
        assert (step["bad_outputs"] > 0) == (step["step"] >= 3) == (not math.isfinite(step["loss"]))
    assert steps[0]["loss"] == 2


def test_allocations_and_scopes_balance(runner):
    events = list(read_events(runner.watch(TRAIN, "--steps", 2).folder))
    allocated, freed = (
        sorted(event["bytes"] for event in events if event["event"] == kind)
        for kind in ("allocate", "free")
    )
    assert 784 * 256 * 4 in allocated and allocated == freed
    scopes = [event["name"] for event in events if event["event"] == "scope"]
    assert scopes[-6:] == ["backward", None, "update", None, "evaluate", None]


def contains(actual, expected):
    """Whether `actual` has all that `expected` has: later releases may add keys."""
    if isinstance(expected, dict):
        return all(
            key in actual and contains(actual[key], value) for key, value in expected.items()
        )
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(contains, actual, expected))
    return actual == expected


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.iterdir()))
def test_a_released_format_still_opens_whole(name):
    expected = json.loads(lz4.frame.decompress((FIXTURES / name / "report.json.lz4").read_bytes()))
    report = read_report(FIXTURES / name)
    assert expected["findings"] and report["processes"][0]["damage"] == []
    assert contains(report, expected)


def test_a_newer_format_asks_for_an_upgrade(runner):
    folder = runner.watch(FAULTS, "log_zero").folder
    future = lz4.frame.compress(
        struct.pack("<4sHHIIQ", b"TFCT", 99, 0, 0, 0, 0), content_checksum=True
    )
    (process_folder(folder) / "journal.lz4").write_bytes(future)
    result = tfc("report", folder)
    assert result.returncode == 2 and "format 99" in result.stderr and "upgrade" in result.stderr
