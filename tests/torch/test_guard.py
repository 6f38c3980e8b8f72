"""TFC_SCAN=guard finds what a full watch finds, sees far fewer ops, and changes nothing."""

import pytest
from support import corpus
from support.torch_cases import cases_in, check_case, watch_case

SAME = "op forward_op phase step name fault reached reached_name source stack explanation".split()
GUARD = {"TFC_SCAN": "guard"}


def essentials(watched):
    return [[finding[field] for field in SAME] for finding in watched.findings]


@pytest.mark.parametrize("back_end", corpus.BACK_ENDS)
@pytest.mark.parametrize("case", cases_in("guarded"), ids=str)
def test_the_same_as_by_default(case, back_end, python):
    expected = watch_case(case, python)
    guarded = watch_case(case, python, **GUARD, **corpus.BACK_ENDS[back_end])
    assert guarded.returncode == 0, guarded.stderr
    assert len(expected.findings) == bool(case.expected)
    assert essentials(guarded) == essentials(expected), guarded.stderr
    assert guarded.stdout == expected.stdout
    if not case.name.startswith(("in_running", "in_the_optimizer")):  # these lie in PyTorch
        check_case(case, guarded)
    reason = case.name.partition("unsafe_as_")[2].replace("_", " ")
    assert f"as {reason}" in guarded.stderr if reason else "TFC_SCAN" not in guarded.stderr


def test_healthy_steps_go_unobserved(python):
    (case,) = [case for case in cases_in("guarded") if not case.expected]
    full, guarded = (watch_case(case, python, **mode).report for mode in ({}, GUARD))
    assert guarded["steps"] == full["steps"] == 8
    assert guarded["ops"] < 0.6 * full["ops"]
    assert guarded["processes"][0]["scan"] == "guard"


def test_ctrl_c_is_not_lost(python):
    (case,) = cases_in("guarded_interrupt")
    watched = watch_case(case, python, **GUARD)
    assert (watched.returncode, watched.stdout) == (0, "interrupted at step 5\n"), watched.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    cases_in(*"faulty_ops faulty_state faulty_recipes faulty_loops harms".split())
    + cases_in("healthy", "healthy_recipes", "harmless"),
    ids=str,
)
def test_every_other_case(case, python):
    check_case(case, watch_case(case, python, **GUARD))


@pytest.mark.slow
@pytest.mark.parametrize("case", corpus.corpus_cases("torch", "blame"), ids=str)
def test_corpus(case, runner, python):
    corpus.check_case(case, runner, python, **GUARD)
