"""The right line for each fault, and silence for each healthy run."""

import pytest
from support import corpus
from support.torch_cases import cases_in, check_case, watch_case

FAULTY = cases_in("faulty_ops", "faulty_state", "faulty_recipes", "faulty_loops", "harms", "words")
HEALTHY = cases_in("healthy", "healthy_recipes", "harmless")


@pytest.mark.parametrize("case", FAULTY + HEALTHY, ids=str)
def test_case(case, python):
    check_case(case, watch_case(case, python))


@pytest.mark.parametrize("case", cases_in("tables"), ids=str)
def test_cost_follows_what_an_op_touches(case, python):
    check_case(case, watch_case(case, python))


def slow_unless_in(*modules):
    return [
        pytest.param(case, marks=[] if case.path.stem in modules else pytest.mark.slow)
        for case in FAULTY + HEALTHY
    ]


@pytest.mark.parametrize("case", slow_unless_in("faulty_state", "harms"), ids=str)
def test_case_on_the_late_back_end(case, python):
    check_case(case, watch_case(case, python, **corpus.BACK_ENDS["late"]))


@pytest.mark.slow
@pytest.mark.parametrize("case", HEALTHY, ids=str)
def test_stop_leaves_a_healthy_run_alone(case, python):
    check_case(case, watch_case(case, python, TFC_CHECK_NUMERICS="stop"))


@pytest.mark.parametrize(
    "case", corpus.sample_of_corpus("torch", "adam_fp16", "ok_grad_scaler"), ids=str
)
def test_corpus(case, runner, python):
    corpus.check_case(case, runner, python)


@pytest.mark.slow
@pytest.mark.parametrize("case", corpus.corpus_cases("torch"), ids=str)
def test_corpus_on_both_back_ends(case, runner, python, request):
    watched = corpus.check_case(case, runner, python)
    corpus.expect_late_difference(case, request)
    corpus.check_late_back_end(case, runner, python, watched)
