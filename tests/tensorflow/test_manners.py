"""Stopping, steps and scopes, and all that the agent must leave as it is."""

import re
import subprocess

import lz4.frame
import pytest
from support.running import AGENT
from support.tensorflow_cases import CASES, cases_in


@pytest.fixture
def outcome_of(batch):
    def look_up(name):
        outcome = batch("manners.py", TFC_CHECK_NUMERICS="stop")[name]
        assert not outcome.raised, outcome.stderr
        return outcome

    return look_up


@pytest.mark.parametrize(
    "name", ["stop_at_an_eager_loss", "stop_before_an_eager_update", "stop_in_a_function"]
)
def test_stop_raises_each_time_and_spares_the_weights(outcome_of, name):
    outcome = outcome_of(name)
    assert outcome.stdout.split() == ["ran", "stopped", "stopped", "ran"]
    assert outcome.finding["step"] == 1


@pytest.mark.parametrize(
    "case", [case for case in cases_in("manners.py") if "steps" in case.expected], ids=str
)
def test_steps(outcome_of, case):
    assert outcome_of(case.name).report["steps"] == case.expected["steps"]


def test_trace_blocks_become_scopes(outcome_of):
    folder = outcome_of("trace_scopes").folder

    def content(pattern):
        (path,) = folder.glob(f"*/{pattern}")
        with lz4.frame.open(path) as file:
            return file.read()

    number = rb"[\x80-\xff]*[\x00-\x7f]"
    scope_begins_and_ends = rb"\x04" + number * 2 + rb"\x05" + number + rb"\Z"
    assert b"my phase" in content("journal.lz4")
    assert re.search(scope_begins_and_ends, content("ops-*.lz4"))


def test_a_value_that_python_reads_has_escaped(outcome_of):
    harmless = outcome_of("value_that_escapes").report["harmless"]
    assert [(birth["op"], birth["escaped"]) for birth in harmless] == [
        ("Sqrt", True),
        ("Log", False),
    ]


def test_ctrl_c_is_not_lost(outcome_of):
    assert outcome_of("ctrl_c").stdout.split() == ["interrupted"] * 4


def test_threads_may_replace_a_variable_during_its_scan(outcome_of):
    assert outcome_of("threads_that_share_a_variable").findings == []


def test_variables_are_not_kept_alive(outcome_of):
    assert outcome_of("variables_are_freed").report["ops"] > 0


@pytest.mark.slow
def test_errors_and_saved_models_are_unchanged(outcome_of, batch):
    names = "saved_model", "failing_kernels"
    plain = batch("manners.py", *names, watched=False)
    for name in names:
        assert outcome_of(name).stdout == plain[name].stdout != ""
    unfused = batch("manners.py", "saved_model", TFC_UNFUSE=1)
    assert unfused["saved_model"].stdout == plain["saved_model"].stdout


def test_another_device_is_reported_once(outcome_of):
    outcome = outcome_of("other_device")
    assert outcome.stdout == "[2.] [1.]\n"
    assert outcome.stderr.count("not watching TensorFlow kernels on a TPU") == 1
    assert len(outcome.report["processes"][0]["unwatched"]) == 1


def test_an_unknown_layout_switches_the_hook_off(runner, setup):
    """A stand-in for one of TensorFlow's functions makes the self-check fail."""
    library = runner.scratch / "libtensorflow_other_layout.so"
    compile_library = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compile_library, input=b"int TF_NumOutputs(void) { return -1; }", check=True)
    command = setup.python, CASES / "manners.py", "fit_between_predictions", "stop_in_a_function"
    run = runner.watch("env", f"LD_PRELOAD={AGENT}:{library}", *command, **setup.variables)
    assert run.stderr.count("not watching TensorFlow (unknown layout)") == 1
    assert (runner.scratch / "stop_in_a_function.out").read_text().split() == ["ran"] * 4
    assert '"raised": null' in (runner.scratch / "fit_between_predictions.json").read_text()
    assert run.report["ops"] == 0
