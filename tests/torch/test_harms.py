"""`stop`, `--check` and the debugger work for each kind of harm."""

import pytest
from support.corpus import BACK_ENDS
from support.running import tfc
from support.torch_cases import cases_in, watch_case

HARMS = {case.name: case for case in cases_in("harms")}
KINDS = [
    "prediction_is_returned",
    "distribution_refuses_a_sample",
    "validation_loss",
    "guard_drops_every_gradient",
    "average_in_a_list",
    "buffer_is_rebound",
    "checkpoint_overflows_as_it_is_exported",
]


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("back_end", ["cpu", pytest.param("late", marks=pytest.mark.slow)])
def test_stop_raises(name, back_end, python):
    watched = watch_case(HARMS[name], python, TFC_CHECK_NUMERICS="stop", **BACK_ENDS[back_end])
    assert watched.returncode == 1 and "FloatingPointError: tfc: " in watched.stderr
    assert watched.finding["source"]["line"] == HARMS[name].line_marked("origin")


@pytest.mark.parametrize("name", KINDS)
def test_check_and_the_debugger(name, python):
    watched = watch_case(HARMS[name], python, TFC_CHECK_NUMERICS="stop")
    checked = tfc("report", "--check", watched.folder)
    assert checked.returncode == 1 and watched.finding["outcome_text"] in checked.stdout
    said = tfc("debug", watched.folder, stdin="ni @origin\n").stdout
    assert f"harms.py:{watched.finding['source']['line']}" in said.split("tfc> ni @origin")[1]
