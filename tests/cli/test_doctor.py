"""tfc doctor says what will be watched, and is right about it."""

import re
import shutil

import pytest
from support.cuda import DOUBLE
from support.native import build
from support.running import AGENT, TFC, TRAIN, python_with, run
from support.torch_cases import make_unknown_pytorch


def doctor(folder, *command, tfc=TFC, **variables):
    """The exit status, and each part's health and text."""
    (folder / "tmp").mkdir()
    words = [tfc, "doctor", *(["--", *command] if command else [])]
    result = run(words, cwd=folder, TMPDIR=folder / "tmp", **variables)
    assert list((folder / "tmp").iterdir()) == [] and not (folder / "tfc-runs").exists()
    rows = re.findall(r"^(ok|limit|fault) +(.{12}) (.*(?:\n +->.*)?)", result.stdout, re.MULTILINE)
    return result.returncode, {part.strip(): (health, text) for health, part, text in rows}


def test_a_healthy_machine(tmp_path):
    status, parts = doctor(tmp_path, TRAIN)
    assert status == 0 and parts["agent"] == ("ok", f"LD_PRELOAD={AGENT}")
    assert "every op is watched" in parts["program"][1] and "lines" not in parts


@pytest.mark.parametrize(
    ("variables", "part", "words"),
    [
        ({"TFC_DIR": "/dev/null/run"}, "run folder", "set TFC_DIR"),
        ({"TFC_MAX_SIZ": "1GB"}, "options", "did you mean TFC_MAX_SIZE?"),
        ({"TFC_FILTER": "absmax >"}, "options", "TFC_FILTER is not valid"),
    ],
)
def test_a_bad_setting_is_a_fault(tmp_path, variables, part, words):
    status, parts = doctor(tmp_path, **variables)
    assert status == 1 and parts[part][0] == "fault" and words in parts[part][1]


@pytest.mark.parametrize("agent", [None, "not a library"])
def test_an_agent_that_is_missing_or_broken(tmp_path, agent):
    if agent:
        (tmp_path / AGENT.name).write_text(agent)
    status, parts = doctor(tmp_path, tfc=shutil.copy(TFC, tmp_path))
    assert status == 1 and parts["agent"][0] == "fault"
    assert ("does not load" if agent else "is missing") in parts["agent"][1]


@pytest.mark.parametrize(
    ("flags", "part", "health", "words"),
    [
        (["-static"], "program", "fault", "linked statically"),
        (["-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1"], "program", "fault", "uses musl"),
        (["-Wl,--no-as-needed", "-lopenblas"], "program", "ok", "matrix products watched"),
        ([], "program", "limit", "--trap"),
        (["-s"], "lines", "limit", "build it with -g"),
    ],
)
def test_a_native_program_is_read_and_not_run(tmp_path, flags, part, health, words):
    source = tmp_path / "job.c"
    source.write_text('#include <stdio.h>\nint main(void) { return !fopen("ran", "w"); }\n')
    status, parts = doctor(tmp_path, build(tmp_path, source, *flags))
    assert (status, parts[part][0]) == (health == "fault", health) and words in parts[part][1]
    assert not (tmp_path / "ran").exists()


def test_a_missing_command(tmp_path):
    status, parts = doctor(tmp_path, "no-such-trainer")
    assert status == 1 and "cannot find" in parts["program"][1]


@pytest.mark.parametrize(
    ("requirements", "present", "absent"),
    [("torch", "PyTorch", "TensorFlow"), ("tensorflow", "TensorFlow", "PyTorch")],
)
def test_a_real_framework_is_tried(tmp_path, requirements, present, absent):
    script = tmp_path / "train"
    script.write_text(f"#!{python_with(requirements)}\nopen('ran', 'w')\n")
    script.chmod(0o755)
    command = [script] if requirements == "torch" else [python_with(requirements), script]
    status, parts = doctor(tmp_path, *command, TFC_CHECK_NUMERICS="off")
    assert status == 0 and not (tmp_path / "ran").exists()
    assert parts[present][0] == "ok" and "named, with its line" in parts[present][1]
    assert parts[absent] == ("ok", "not installed") and parts["options"][0] == "limit"


def test_a_framework_that_the_hook_cannot_use_is_a_fault(tmp_path):
    make_unknown_pytorch(tmp_path)
    status, parts = doctor(tmp_path, "python3", PYTHONPATH=tmp_path)
    assert status == 1 and "it lacks _ZN" in parts["PyTorch"][1]


def test_gpus_are_counted(tmp_path):
    if not DOUBLE.exists():
        pytest.skip("this build has no CUDA")
    assert doctor(tmp_path, LD_LIBRARY_PATH=DOUBLE)[1]["GPU"][1].startswith("2 devices")
