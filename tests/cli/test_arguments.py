"""How flags, operands and commands are told apart."""

import json
import shutil

import pytest
from support.hosts import FAULTS
from support.running import tfc

# Prints the two variables that the tests set, and then its own arguments.
SHOW = "sh", "-c", 'echo "${TFC_HASH-unset}" "${TFC_STEPS-unset}" "$@"', "sh"


@pytest.fixture(params=[{}, {"POSIXLY_CORRECT": 1}], ids=["gnu", "posix"])
def typed(request, tmp_path):
    """Runs tfc on the words of a line, and then on any further arguments."""
    return lambda line, *more: tfc(*line.split(), *more, cwd=tmp_path, **request.param)


@pytest.fixture
def folder(runner):
    return runner.watch(FAULTS, "log_zero").folder


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("", "unset unset"),
        ("--", "unset unset"),
        ("--hash", "1 unset"),
        ("--hash=0 --", "0 unset"),
        ("--steps 1-2", "unset 1-2"),
        ("--hash --steps=1-2", "1 1-2"),
        ("--steps 1 --steps 2", "unset 2"),
        ("--steps=", "unset "),
    ],
)
def test_run_takes_flags_up_to_the_command_and_none_after(typed, flags, shown):
    result = typed(f"run {flags}", *SHOW, "--hash", "--", "-h")
    assert (result.returncode, result.stdout) == (0, f"{shown} --hash -- -h\n")


@pytest.mark.parametrize("line", ["--json --ops 2 {}", "{} --ops=2 --json", "--ops 2 {} --json --"])
def test_flags_stand_before_or_after_an_operand(typed, folder, line):
    report = json.loads(typed("report " + line.format(folder.name)).stdout)
    assert len(report["processes"][0]["last_ops"]) == 2


def test_two_dashes_end_the_flags(typed, folder):
    shutil.move(folder, folder.with_name("--json"))
    assert "born in log" in typed("report -- --json").stdout


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("-o a", "a"),
        ("-o --a", "--a"),
        ("--output a", "a"),
        ("--output -a", "-a"),
        ("--output=--a=b", "--a=b"),
    ],
)
def test_a_value_is_taken_in_each_spelling(typed, folder, tmp_path, flag, name):
    assert typed(f"export {folder.name} {flag} --to perfetto").returncode == 0
    assert (tmp_path / name).stat().st_size


@pytest.mark.parametrize(
    "verb", ["run", "report", "profile", "debug", "diff", "export", "convert", "attach", "doctor"]
)
def test_help_has_three_spellings(typed, verb):
    results = [typed(line) for line in (f"{verb} --help", f"{verb} -h --absent", f"help {verb}")]
    assert {(result.returncode, result.stdout) for result in results} == {(0, results[0].stdout)}
    assert results[0].stdout.startswith(f"usage: tfc {verb} ")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report --jso", "unknown flag '--jso'; did you mean --json?"),
        ("report --htm", "unknown flag '--htm'; did you mean --html?"),
        ("report --htm=a", "unknown flag '--htm=a'; did you mean --html?"),
        ("report --hel", "unknown flag '--hel'; did you mean --help?"),
        ("run --max-si 1MB true", "unknown flag '--max-si'; did you mean --max-size?"),
        ("run --max true", "unknown flag '--max'; did you mean --max-size?"),
        ("attach --has", "unknown flag '--has'; did you mean --hash?"),
        ("report --json=1", "unknown flag '--json=1'; did you mean --json?"),
        ("report -json", "unknown flag '-json'; did you mean --json?"),
        ("export -output a", "unknown flag '-output'; did you mean --output?"),
        ("report -hx", "unknown flag '-hx'"),
        ("report -x", "unknown flag '-x'; `tfc report --help` lists them"),
        ("report -:", "unknown flag '-:'"),
        ("doctor --=", "unknown flag '--='"),
        ("run - true", "unknown flag '-'"),
        ("report --hash", "unknown flag '--hash'"),
        ("report --html", "--html needs a value"),
        ("report --html --json", "--html needs a value"),
        ("export -o", "--output needs a value"),
        ("run --dir --hash true", "--dir needs a value"),
        ("run --dir -- true", "--dir needs a value"),
        ("attach --steps", "--steps needs a value"),
        ("run --hash=maybe true", "--hash cannot be 'maybe'"),
        ("run --hash --", "run needs a command"),
        ("report a -- b", "'b' is one argument too many"),
        ("report - -", "'-' is one argument too many"),
        ("debug --hash", "the flags of `tfc run` need a command"),
        ("debug --", "debug takes a run folder, or else a command"),
    ],
)
def test_a_mistake_gets_one_line_with_its_cause(typed, line, message):
    result = typed(line)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"tfc: {message}") and result.stderr.count("\n") == 1
