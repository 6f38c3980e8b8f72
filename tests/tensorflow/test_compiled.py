"""The op and the line inside XLA, from a replay that leaves the program as it was."""

import pytest
from support.corpus import BACK_ENDS
from support.tensorflow_cases import CASES, cases_in, check_finding

COMPILED = cases_in("compiled.py")


@pytest.mark.parametrize("case", COMPILED + cases_in("compiled_limits.py"), ids=str)
@pytest.mark.parametrize("back_end", ["cpu", pytest.param("late", marks=pytest.mark.slow)])
def test_case(case, back_end, batch):
    outcome = batch(case.file, **BACK_ENDS[back_end])[case.name]
    assert not outcome.raised, outcome.stderr
    if "origin" not in case.marks:
        assert outcome.findings == [] and outcome.report["ops"] > 0, outcome.stderr
        return
    check_finding(outcome, case)
    if case in COMPILED:
        check_finding(outcome, case, op="Log", fault="log-negative", note=None)


@pytest.mark.slow
@pytest.mark.parametrize("case", COMPILED, ids=str)
def test_with_replays_off_the_call_is_named(case, batch):
    outcome = batch(case.file, TFC_REPLAY_SIZE=0)[case.name]
    check_finding(outcome, case, "call", op="XlaLaunch|_XlaRun", hint=".*TFC_UNFUSE=1.*")


def test_state_that_does_not_fit_is_not_kept(batch):
    (case,) = [case for case in COMPILED if case.name == "rolls_large_state_forward"]
    outcome = batch(case.file, case.name, TFC_REPLAY_SIZE="1MB")[case.name]
    check_finding(outcome, case, "call", note="did not fit in TFC_REPLAY_SIZE")


@pytest.mark.slow
@pytest.mark.parametrize("case", COMPILED, ids=str)
def test_unfusing_gives_the_same_line(case, batch):
    check_finding(batch(case.file, TFC_UNFUSE=1)[case.name], case, op="Log")


@pytest.mark.slow
def test_replays_change_no_bit(runner, setup):
    command = setup.python, CASES / "replayed_aside.py"
    plain = runner.plain(*command, **setup.variables)
    watched = runner.watch(*command, **setup.variables)
    assert plain.returncode == watched.returncode == 0, plain.stderr + watched.stderr
    assert watched.stdout == plain.stdout
    assert [birth["op"] for birth in watched.report["harmless"]] == ["Log"]
    assert watched.findings == []
