"""Known faults on the real runtime get the right op, line and explanation."""

import numpy as np
import pytest
from support.hosts import FAULTS, FAULTS_SOURCE, headlines
from support.running import marked_line, tfc

CASES = [
    ("log-zero", "log", "loss", "log(0): x[1] is 0 (from mul, faults.c:"),
    ("log-negative", "log", "loss", "and 2 of 2 elements are negative (from neg"),
    ("sqrt-negative", "sqrt", "loss", "sqrt of a negative number: input[0] is -0.99"),
    ("zero-over-zero", "div", "loss", "0/0: input1[1] is 0"),
    ("divide-by-zero", "div_scalar", "loss", "a scalar argument is 0"),
    ("exp-overflow", "exp", "state", "exp overflows: input[1] is 198"),
    ("cast-overflow", "cast", "loss", "float16 overflows past 65504: input[1] is 99"),
    ("eps-lost", "div", "loss", "lost in float16: input1[1] is 0 (from cast"),
    ("pow-negative", "pow_scalar", "loss", "a negative number to a fractional power"),
    ("sqrt-gradient", "div", "state", "sqrt'(0) is infinite"),
    ("masked-row", "softmax", "loss", "is -Inf in 2 of 2 elements (from masked_fill"),
    ("zero-times-inf", "mul", "loss", "0 * Inf: input1[1] is -Inf"),
    ("inf-minus-inf", "sub", "loss", "Inf - Inf"),
    ("overflow", "matmul", "loss", "float32 overflows past 3.4028e+38: input0 reaches 9.9"),
    ("empty-reduction", "mean", "loss", "no elements"),
    ("constant", "masked_fill", "loss", "never masked out"),
    ("bad-input", "import", "loss", "came in with the data: tensor[1] is NaN"),
]


@pytest.mark.parametrize(("fault", "op", "reached", "explanation"), CASES)
def test_a_fault_is_one_finding_at_its_line(runner, fault, op, reached, explanation):
    run = runner.watch(FAULTS, fault.replace("-", "_"))
    finding = run.finding
    assert (finding["fault"], finding["op"], finding["reached"]) == (fault, op, reached)
    assert finding["source"]["line"] == marked_line(FAULTS_SOURCE, f"origin: {fault} ")
    assert (finding["step"], finding["name"]) == (3, "term")
    assert explanation in finding["explanation"]
    assert len(headlines(run.stderr)) == 1
    assert finding["hint"] in run.stderr
    assert run.report["harmless"] == []
    assert (run.returncode, run.stdout) == (0, runner.plain(FAULTS, fault.replace("-", "_")).stdout)


@pytest.mark.parametrize(
    ("case", "harmless"),
    [("mask", []), ("missing_label", ["import"]), ("discarded", ["reciprocal"])],
)
def test_healthy_uses_of_inf_are_silent(runner, case, harmless):
    run = runner.watch(FAULTS, f"healthy_{case}")
    assert run.findings == []
    assert [(h["op"], h["count"]) for h in run.report["harmless"]] == [(op, 5) for op in harmless]
    assert run.stderr.startswith("tfc: no finding in 8 steps") and run.stderr.count("\n") == 1


def test_a_birth_that_the_program_reads_comes_first(runner):
    run = runner.watch(FAULTS, "healthy_metric")
    escaped, unread = run.report["harmless"]
    assert (escaped["escaped"], unread["escaped"]) == (True, False)
    assert escaped["source"]["line"] == marked_line(FAULTS_SOURCE, "/* escapes */")
    text = tfc("report", run.folder).stdout
    assert 0 < text.index("NaN born in div") < text.index("Inf born in reciprocal")


def test_a_backward_op_names_its_forward_op(runner):
    finding = runner.watch(FAULTS, "sqrt_gradient").finding
    assert (finding["phase"], finding["forward_op"]) == ("backward", "sqrt")
    assert finding["reached_name"] == "w"
    assert finding["path"][-1]["op"] == "sgd_update"


def test_the_stack_leads_to_main(runner):
    inner, outer = runner.watch(FAULTS, "log_zero").finding["stack"][:2]
    assert (inner["function"], outer["function"]) == ("log_zero", "main")
    assert outer["line"] == marked_line(FAULTS_SOURCE, "calls the term")


def test_numpy_opens_the_saved_operands(runner):
    run = runner.watch(FAULTS, "cast_overflow")
    before = np.load(run.folder / run.finding["inputs"][0]["file"])
    after = np.load(run.folder / run.finding["output"]["file"])
    assert (before.dtype, after.dtype) == (np.float32, np.float16)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(before.astype(np.float16), after)
    assert np.isinf(after).tolist() == [False, True]


def test_strided_operands_are_saved_in_their_own_order(runner):
    run = runner.watch(FAULTS, "overflow")
    left, right = (np.load(run.folder / operand["file"]) for operand in run.finding["inputs"])
    assert left.shape == (1, 2)
    np.testing.assert_array_equal(left.T, right)


def test_tensors_over_the_cap_are_said_to_be_missing(runner):
    run = runner.watch(FAULTS, "log_zero", TFC_SAVE_SIZE="10")
    assert (run.finding["inputs"][0]["kept"], run.finding["output"]["kept"]) == (
        "saved",
        "not kept",
    )
    assert "not all tensors were kept" in run.stderr
    assert [file.name for file in run.folder.rglob("*.npy")] == ["input0.npy"]
