"""The right line for each fault, and silence for each healthy run."""

import pytest
from support import corpus
from support.torch_cases import cases_in, check_case, check_line, watch_case

FAULTY = cases_in("faulty_ops", "faulty_state", "faulty_recipes", "faulty_loops", "harms")
HEALTHY = cases_in("healthy", "healthy_recipes", "harmless")


@pytest.mark.parametrize("case", FAULTY + HEALTHY, ids=str)
@pytest.mark.parametrize("back_end", corpus.BACK_ENDS)
def test_case(case, back_end, python):
    check_case(case, watch_case(case, python, **corpus.BACK_ENDS[back_end]))


@pytest.mark.parametrize("case", HEALTHY, ids=str)
def test_stop_leaves_a_healthy_run_alone(case, python):
    check_case(case, watch_case(case, python, TFC_CHECK_NUMERICS="stop"))


@pytest.mark.parametrize("case", cases_in("compiled"), ids=str)
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compiled_region(case, backend, python):
    check_case(case, watch_case(case, python, COMPILE_BACKEND=backend))


@pytest.mark.parametrize("case", cases_in("compiled"), ids=str)
def test_unfusing_gives_the_exact_line(case, python):
    check_line(case, watch_case(case, python, COMPILE_BACKEND="inductor", TFC_UNFUSE=1), "unfused")


@pytest.mark.parametrize("case", corpus.corpus_cases("torch", "blame"), ids=str)
def test_corpus(case, runner, python):
    corpus.check_case(case, runner, python)


@pytest.mark.slow
@pytest.mark.parametrize("case", corpus.corpus_cases("torch"), ids=str)
def test_corpus_on_both_back_ends(case, runner, python):
    corpus.check_late_back_end(case, runner, python, corpus.check_case(case, runner, python))


@pytest.mark.slow
def test_line_is_a_guess_where_regions_with_no_gradient_take_turns(runner, python):
    script = """
import torch
broken, sound = torch.compile(lambda x: x.log()), torch.compile(lambda x: x.exp())
first = broken(torch.zeros(4))
second = sound(torch.zeros(4))
(first + second).sum().item()
"""
    escaped = runner.watch(python, "-c", script).report["harmless"][0]
    assert escaped["source"]["guessed"]
    assert "TFC_UNFUSE=1" in escaped["hint"]
