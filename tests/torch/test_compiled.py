"""The op and the line inside torch.compile, from a replay that leaves the program as it was."""

import dataclasses

import pytest
from support import corpus
from support.running import marked_line, tfc
from support.torch_cases import CASES, cases_in, check_case, check_line, watch_case

slow = pytest.mark.slow
COMPILED = cases_in("compiled")
COMPILERS = ["aot_eager", pytest.param("inductor", marks=slow)]
LOGARITHM = """
import torch
{prelude}
@torch.compile(backend="aot_eager")
def head(x):
    return (x * weight).log()
weight = torch.ones(1 << 20, requires_grad=True)
head(torch.zeros(1 << 20)).sum().backward()
"""


def watch_logarithm(runner, python, prelude="", **variables):
    (runner.scratch / "job.py").write_text(LOGARITHM.format(prelude=prelude))
    return runner.watch(python, "job.py", **variables)


@pytest.mark.parametrize("case", COMPILED, ids=str)
@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("back_end", ["cpu", pytest.param("late", marks=slow)])
def test_case(case, compiler, back_end, python):
    variables = corpus.BACK_ENDS[back_end]
    check_case(case, watch_case(case, python, COMPILE_BACKEND=compiler, **variables))


@slow
@pytest.mark.parametrize("case", cases_in("compiled_limits"), ids=str)
def test_edge(case, python):
    check_case(case, watch_case(case, python))


@slow
@pytest.mark.parametrize("case", COMPILED, ids=str)
def test_unfusing_gives_the_same_line(case, python, request):
    if case.name == "branch":
        reason = "PyTorch cannot differentiate torch.cond while its compiler is off"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    check_line(case, watch_case(case, python, COMPILE_BACKEND="inductor", TFC_UNFUSE=1), "origin")


@slow
@pytest.mark.parametrize("case", [case for case in COMPILED if case.lines_marked("call")], ids=str)
def test_with_replays_off_the_call_is_named(case, python):
    check_line(case, watch_case(case, python, TFC_REPLAY_SIZE=0), "call")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", COMPILERS)
def test_replays_change_no_bit(runner, python, compiler):
    command = python, CASES / "replayed_aside.py"
    plain = runner.plain(*command, COMPILE_BACKEND=compiler)
    watched = runner.watch(*command, COMPILE_BACKEND=compiler)
    assert plain.returncode == watched.returncode == 0, plain.stderr + watched.stderr
    assert watched.stdout == plain.stdout
    assert watched.stderr.count("Warning") == plain.stderr.count("Warning")
    births = {(birth["op"], birth["phase"]) for birth in watched.report["harmless"]}
    assert {("aten::log", "forward"), ("aten::div", "backward")} <= births
    assert watched.findings == []


def test_unfusing_needs_no_replay(runner, python):
    watched = watch_logarithm(runner, python, TFC_UNFUSE=1, TFC_REPLAY_SIZE=0)
    assert (watched.finding["op"], watched.finding["source"]["line"]) == ("aten::log", 6)


def test_a_model_that_returns_only_decisions_is_not_vouched_for(runner, python):
    script = """
import torch
model = torch.nn.Linear(2, 2)
with torch.no_grad():
    torch.compile(lambda x: model(x.log()).argmax(), backend="aot_eager")(-torch.ones(2))
"""
    watched = runner.watch(python, "-c", script)
    assert "returns only its decisions" in watched.stderr
    assert tfc("report", "--check", watched.folder).returncode == 2


def test_stop_raises_and_the_debugger_finds_the_replayed_op(runner, python):
    watched = watch_logarithm(runner, python, TFC_CHECK_NUMERICS="stop")
    assert "FloatingPointError: tfc: -Inf born in aten::log" in watched.stderr
    said = tfc("debug", watched.folder, stdin="ni -a @origin\n").stdout
    assert "aten::log" in said and "part of a replay" in said


def test_a_replay_stays_within_its_memory(runner, python):
    watched = watch_logarithm(runner, python, TFC_REPLAY_SIZE="5MB")
    assert watched.finding["source"]["line"] == 8
    assert "more memory than TFC_REPLAY_SIZE" in watched.finding["note"]
    assert "TFC_UNFUSE=1" in watched.finding["hint"]


def test_a_missing_hook_point_falls_back_with_a_notice(runner, python):
    prelude = (
        "import torch._dynamo.repro.after_dynamo as after; "
        "after.wrap_backend_debug = lambda compiler, *_, **__: compiler"
    )
    watched = watch_logarithm(runner, python, prelude)
    assert watched.findings[0]["source"]["line"] == 8
    assert watched.findings[0]["fault"] == "fused"
    assert "the inside of torch.compile regions" in watched.stderr


@slow
def test_a_warm_cache_gives_the_line_of_the_edited_file(runner, python):
    script, cache = runner.scratch / "job.py", {"TORCHINDUCTOR_CACHE_DIR": runner.scratch / "cache"}
    source = LOGARITHM.format(prelude="").replace("aot_eager", "inductor")
    source += "print(torch._dynamo.utils.counters['inductor']['fxgraph_cache_hit'] > 0)\n"
    script.write_text(source)
    assert runner.plain(python, script, **cache).stdout == "False\n"
    script.write_text("\n\n\n" + source)
    watched = runner.watch(python, script, **cache)
    assert watched.stdout == "True\n"
    assert watched.finding["source"]["line"] == marked_line(script, ".log()")


@slow
@pytest.mark.parametrize(
    "case", corpus.corpus_cases("torch", "blame") + corpus.corpus_cases("torch", "harm"), ids=str
)
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_the_eager_corpus_gives_the_same_lines_compiled(case, compiler, runner, python):
    launcher, rewrite = [CASES / "compile_loops.py"], str
    if str(case) == "torch_adam_fp16":  # the compiled update is in float32, and keeps its eps
        case = dataclasses.replace(case, verdict="healthy")
    if str(case) == "torch_normal_validate_crash":  # its NumPy is traced, and its check dropped
        case = dataclasses.replace(case, op="", also="-")
        rewrite = lambda text: text.replace("np.nan", "np.nan  # origin")  # noqa: E731
    corpus.check_case(case, runner, python, rewrite, launcher, COMPILE_BACKEND=compiler)
