"""The right line for each kind of fault, and silence where there is none."""

import pytest
from support.corpus import (
    check_case,
    check_late_back_end,
    corpus_cases,
    expect_late_difference,
    sample_of_corpus,
)
from support.tensorflow_cases import cases_in, check_finding


@pytest.mark.parametrize(
    "case", sample_of_corpus("tf", "fit_fp16_overflow", "v1_session_log0"), ids=str
)
def test_corpus(case, runner, setup):
    check_case(case, runner, setup.python, **setup.variables)


@pytest.mark.slow
@pytest.mark.parametrize("case", corpus_cases("tf"), ids=str)
def test_corpus_on_both_back_ends(case, runner, setup, request):
    watched = check_case(case, runner, setup.python, **setup.variables)
    expect_late_difference(case, request)
    check_late_back_end(case, runner, setup.python, watched, **setup.variables)


@pytest.mark.parametrize("case", cases_in("births.py"), ids=str)
def test_strict_raises_at_the_line_of_a_birth(case, batch):
    outcome = batch(case.file, TFC_CHECK_NUMERICS="strict")[case.name]
    check_finding(outcome, case)
    # TensorFlow gives whatever a py_function raises another class.
    wrapped = case.name == "python_function_in_a_graph"
    assert outcome.raised == ("UnknownError" if wrapped else "InvalidArgumentError")
    assert f"{case.file}:{case.marks['origin']}" in outcome.message


@pytest.mark.parametrize("case", cases_in("faults.py"), ids=str)
def test_a_fault_is_followed_to_its_sink(case, batch):
    outcome = batch(case.file)[case.name]
    assert not outcome.raised, outcome.stderr
    check_finding(outcome, case)


@pytest.mark.parametrize("case", cases_in("healthy.py"), ids=str)
def test_a_healthy_program_is_silent(case, batch):
    outcome = batch(case.file)[case.name]
    assert not outcome.raised, outcome.stderr
    assert outcome.findings == outcome.warnings == [], outcome.stderr
    assert outcome.report["ops"] > 0
    assert outcome.report["processes"][0]["unwatched"] == []
    assert outcome.report["steps"] == case.expected.get("steps", outcome.report["steps"])


@pytest.mark.parametrize("case", cases_in("recipes.py") + cases_in("harms.py"), ids=str)
def test_recipe(case, batch):
    outcome = batch(case.file)[case.name]
    assert not outcome.raised, outcome.stderr
    if case.expected:
        check_finding(outcome, case)
    else:
        assert outcome.report["ops"] > 0
        assert outcome.findings == outcome.warnings == [], outcome.stderr


@pytest.mark.parametrize("case", cases_in("words.py"), ids=str)
def test_a_finding_is_in_the_users_terms(case, batch, setup):
    if case.name == "layer_of_tf_keras" and setup.requirements != "tensorflow":
        pytest.skip("tf_keras is installed only beside the newest TensorFlow")
    check_finding(batch(case.file)[case.name], case)


@pytest.mark.parametrize("case", cases_in("finite.py"), ids=str)
def test_a_run_that_stays_finite_gets_a_warning(case, batch):
    outcome = batch(case.file)[case.name]
    (warning,) = outcome.warnings
    assert outcome.findings == [] and warning["source"]["line"] == case.marks["origin"]
    assert {key: warning[key] for key in case.expected} == case.expected


STOPPED = "model_is_called", "class_is_decided", "checkpoint_is_saved", "guard_drops_every_gradient"


@pytest.mark.parametrize("name", STOPPED)
def test_stop_raises_for_each_kind_of_harm(name, batch):
    outcome = batch("harms.py", *STOPPED, TFC_CHECK_NUMERICS="stop")[name]
    assert outcome.raised and outcome.finding["headline"] in outcome.message, outcome.stderr


@pytest.mark.slow
@pytest.mark.parametrize("case", cases_in("healthy.py"), ids=str)
def test_a_healthy_program_computes_the_same_bits(case, batch):
    plain = batch(case.file, watched=False)[case.name]
    assert batch(case.file)[case.name].stdout == plain.stdout != ""


@pytest.mark.parametrize("case", cases_in("births.py"), ids=str)
@pytest.mark.slow
def test_unfusing_leaves_no_doubt_about_fused_kernels(case, batch):
    outcome = batch(case.file, TFC_CHECK_NUMERICS="strict", TFC_UNFUSE=1)[case.name]
    doubtful = case.name in ("asynchronous_eager_mode", "saved_and_loaded_model")
    check_finding(outcome, case, guessed=doubtful)
