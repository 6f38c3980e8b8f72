"""Each command, on a run of the C example whose values were all kept."""

import random
import re
import shlex

import numpy as np
import pytest
from support.debugging import debug, summary
from support.hosts import process_folder
from support.running import ROOT, TRAIN, Runner
from support.trace_reader import read_ops

BUGGY = TRAIN, "--bug", "log0", "--steps", 8


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("debug")).watch(*BUGGY, TFC_WATCH="step == 3")


@pytest.fixture(scope="module")
def dump(watched):
    ops = read_ops(watched.folder)

    def load(name):
        op = next(op for op in ops if op["step"] == 3 and f"{op['name']}/{op['op']}" == name)
        return np.load(process_folder(watched.folder) / "watch" / f"{op['id']}-0.npy")

    return load


def names_in(listing):
    return re.findall(r" (\S+:(?:in)?\d+) ", listing)


def test_lt_selects_and_sorts(watched):
    commands = ["lt", "lt -t ^matmul$ -n ^dense", "lt -f has_neg_inf -fenn grad|mul -r"]
    commands += ["lt -s dump_size -r", 'lt -f zeros > size / 2 && op == "one_hot"']
    session = debug([watched.folder], *commands)
    outputs = sum(len(op["outputs"]) for op in read_ops(watched.folder) if op["step"] == 3)
    assert len(set(names_in(session[0]))) == outputs
    assert names_in(session[1]) == ["dense1/matmul:0", "dense2/matmul:0"]
    assert names_in(session[2]) == ["loss/log:0"]
    assert "float32[784, 256]" in session[3].splitlines()[2]
    assert names_in(session[4]) == ["loss/one_hot:0"]


def test_slices_are_numpys(watched, dump, tmp_path):
    chooser = random.Random(6)

    def part(length):
        if chooser.random() < 0.25:
            return str(chooser.randrange(-length, length))
        ends = [chooser.choice(["", chooser.randint(-length - 3, length + 3)]) for _ in "ab"]
        return f"{ends[0]}:{ends[1]}:{chooser.choice(['', 1, 2, -1, -3, 500])}"

    slices = [f"{part(128)}, {part(10)}" for _ in range(80)] + ["..., 3", "None, 2", "5,", "-1"]
    commands = [f"pt softmax[{text}] -w {number}.npy" for number, text in enumerate(slices)]
    assert "error" not in debug([watched.folder], *commands, cwd=tmp_path).text
    for number, text in enumerate(slices):
        expected = eval(f"probs[{text}]", {"probs": dump("loss/softmax")})
        np.testing.assert_array_equal(
            np.load(tmp_path / f"{number}.npy"), expected, text, strict=True
        )


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_eval_agrees_with_numpy(watched, dump, tmp_path):
    expressions = [
        "np.sum(P == 0, axis=1)", "P.T @ L", "-L ** 2 / 3 + 1e-3 * P", "2 ** -1 ** 2",
        "np.log(P).min(axis=-1, keepdims=True)", "np.argwhere(P == 0)", "L.argmax(1)",
        "np.where((P > 0.5) & ~(L < 0), L, -np.inf)", "np.linalg.norm(L[3])", "L.std()",
        "np.nanmax(np.log(L), axis=1)", "np.isinf(np.log(P)).any()",
        "L - L.mean(axis=0)", "np.dot(L, P[0])", "P.shape", "np.clip(L, -1, 1).flatten()[::7]",
    ]  # fmt: skip
    commands = [
        f"eval {text.replace('P', '`softmax`').replace('L', '`output/add:0`')} -w {number}.npy"
        for number, text in enumerate(expressions)
    ]
    assert "error" not in debug([watched.folder], *commands, cwd=tmp_path).text
    scope = {
        "np": np,
        "P": dump("loss/softmax").astype(float),
        "L": dump("output/add").astype(float),
    }
    for number, text in enumerate(expressions):
        with np.errstate(all="ignore"):
            expected = np.asarray(eval(text, scope))
        actual = np.load(tmp_path / f"{number}.npy")
        assert actual.shape == expected.shape, text
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12, err_msg=text)


def test_pt_summarises_elides_marks_and_searches(watched, dump):
    commands = ["pt dense1/relu -s", "pt dense1/relu", "/^\\[100, 0\\]", "@[100, 3]"]
    commands += ["pt dense1/relu -a", "pt softmax -r [[-inf, 0], [0.5, inf]]", "prev", "next"]
    session = debug([watched.folder], *commands)
    relu, probs = dump("dense1/relu"), dump("loss/softmax")
    assert summary(session[0])["0"] == np.sum(relu == 0) and f"max {relu.max():.7g}" in session[0]
    assert "[100, 0]" not in session[1] and "..." in session[1]
    assert "1 match in 1 line" in session[2]
    assert float(re.search(r"\*(.*)\*", session[3])[1]) == pytest.approx(relu[100, 3], 1e-4, 1e-4)
    assert sum(len(line.split("]")[1].split()) for line in session[4].splitlines()[1:]) == relu.size
    assert session[5].count("*") == 2 * np.sum((probs <= 0) | (probs >= 0.5))
    assert (session["prev"], session["next"]) == (session[4], session[5])


def test_nodes_neighbours_and_why(watched):
    commands = [
        "li -r -t log",
        "lo softmax",
        "ni -a -d gradients/loss/log/div",
        "pt sgd_update -n 2 -s",
    ]
    commands += ["goto 7", "why loss/div_scalar", "why dense1/matmul:in0", "ni @origin"]
    session = debug([watched.folder], *commands)
    assert re.search(r"^ {6}output/matmul:0 \[matmul\]", session[0], re.MULTILINE)
    assert "loss/log at" in session[1] and "softmax_backward" in session[1]
    assert "backward of log" in session[2] and "kept by TFC_WATCH" in session[2]
    assert session[3].startswith("sgd_update_2:0")
    hops = re.findall(r"\[(\w+)\] at .*step (\d)", session[5])
    assert hops[0] == ("div_scalar", "7") and hops[-1][1] == "3"
    assert "-Inf born in log at step 3" in session[5] and "is finite" in session[6]
    assert "now at step 3" in session[7] and "loss/log: log" in session[7]


def test_source_profile_and_redirection(watched, tmp_path):
    commands = ["ls", "ps train.c -b 100 -t", "lp -t matmul -s node", "lp -e >1000s", "ri"]
    commands += ["pf dense1/weight[0, :2]", "lt>'a b.txt'", "version >> 'a b.txt'"]
    session = debug([watched.folder], *commands, cwd=tmp_path)
    assert "examples/train.c" in session[0]
    assert re.search(r"tfc_log\(probs\);\n +: +loss/log:0 .* has -Inf", session[1])
    assert "   99 |" not in session[1] and "  100 |" in session[1]
    assert re.findall(r"% +(\S+)", session[2])[:2] == ["dense1/matmul", "dense2/matmul"]
    assert "0 ops" in session[3] and "loss NaN" in session[4] and "import:0" in session[4]
    written = (tmp_path / "a b.txt").read_text()
    assert "loss/log:0" in written and written.splitlines()[-1].startswith("tfc ")


def test_a_replay_steps_by_op_and_by_step(watched):
    commands = [
        "step",
        "step 3",
        "lt",
        "run",
        "run -t 2",
        "run -F",
        "goto start",
        "run -t 99",
        "run",
    ]
    session = debug([watched.folder], *commands)
    assert read_ops(watched.folder)[3]["op"] in session[1] and "4 tensors in step 0" in session[2]
    assert [re.match(r"at step (\d)", session[i])[1] for i in (3, 4, 5)] == ["0", "2", "3"]
    assert "end of the trace" in session[7] and "end of the trace" in session[8]


@pytest.mark.parametrize(
    "name", ["dense2/relu", "gradients/output/matmul/matmul_1", "dense2/add:in1"]
)
def test_pt_gives_the_setting_that_keeps_the_values(name, runner):
    session = debug([runner.watch(*BUGGY).folder], f"pt {name}")
    assert re.search("not kept; the trace says: (absmax|has NaN)", session[0])
    (setting,) = shlex.split(re.search("TFC_WATCH=(.*)", session[0])[1])
    again = debug([runner.watch(*BUGGY, TFC_WATCH=setting).folder], f"pt {name} -s")
    assert summary(again[0])["total"] > 0


def test_origin_works_when_the_trace_lacks_its_op(runner):
    folder = runner.watch(*BUGGY, TFC_STEPS="6-7").folder
    session = debug([folder], "pt @origin -s", "pt @origin:in0 -s", "ni @origin -t", "why @origin")
    assert summary(session[0])["-inf"] == summary(session[1])["0"] > 0
    assert "[softmax]" in session[2] and "tfc_log(probs)" in session[2]
    assert "born in log" in session[3]


MISTAKES = {
    "^ptt x": "did you mean pt",
    "lt ^--revers": "did you mean --reverse",
    "lt ^-n": "needs REGEX",
    "lt ^extra": "takes no argument",
    "lt -s ^colour": "expected one of timestamp",
    "lt -n a^(b": "never closed",
    "lt -f absmax > ^": "expected a number",
    "lt -f ^has_inf_or_nann": "did you mean has_inf_or_nan",
    'run -f op ~ "^*mul"': "nothing to repeat",
    "lt -f dtype == ^half": "float16",
    "run -t 1^x": "whole number",
    "pt ^sofmax": "did you mean softmax",
    "pt ^matmul": "could be dense1/matmul",
    "pt softmax:^3": "has 1 output",
    "pt softmax[^200]": "outside axis 0",
    "pt softmax[1, 2, ^3]": "too many indices",
    "pt softmax[^::0]": "cannot be 0",
    "pt softmax^[1": "never closed",
    "pt softmax[^a]": "expected an index",
    "pt softmax -r [[1,^x]]": "expected ranges",
    "pt softmax -w ^/no/such/x.npy": "cannot write",
    "eval `softmax` ^+ `dense1/relu`": "cannot broadcast",
    "eval np.^summ(`softmax`)": "did you mean sum",
    "eval ^softmax": "backticks",
    "eval 1 + ^(2": "never closed",
    "eval `^nope`": "has no 'nope'",
    "/a^{9999}": "at most",
    "/^[a": "never closed",
    "goto ^99": "steps 0 to",
    "ps ^other.c": "`ls` lists them",
    "lp -e ^5ms": "expected an interval",
    "config set ^mouse 1": "expected graph_recursion_depth",
}


def test_a_mistake_is_pointed_at_and_the_session_goes_on(watched):
    session = debug([watched.folder], *(line.replace("^", "") for line in MISTAKES), "ver")
    for (line, phrase), output in zip(MISTAKES.items(), session.outputs, strict=False):
        message, _, caret = output.splitlines()[-3:]
        assert message.startswith("error: ") and phrase in message, line
        assert caret.index("^") - 2 == len(
            line[: line.index("^")].rstrip() if line[-1] == "^" else line[: line.index("^")]
        ), line
    assert session["ver"].startswith("tfc ") and session.returncode == 0


def test_no_line_ends_the_session(watched, tmp_path):
    chooser = random.Random(1)
    pieces = re.findall(r"\w+|\W", " ".join(MISTAKES).replace("/no", "")) + [
        "@origin",
        "\x1b",
        "é",
        "#",
    ]
    heads = "pt|eval|lt -f|ni|li -r|why|ps|lp -e|goto|/|@[|run -f|pt softmax[|eval `log`".split("|")
    lines = [
        f"{chooser.choice(heads)} {''.join(chooser.choices(pieces, k=chooser.randrange(8)))}"
        for _ in range(1500)
    ]
    lines = [line for line in lines if "/" not in line[1:]]  # which could name a file elsewhere
    lines += ["eval " + "(" * 4000, "lt -f " + "!" * 4000, "pt " + "x" * 9000, "\ufeffver\r"]
    session = debug([watched.folder], *lines, cwd=tmp_path)
    assert session.outputs[-1].startswith("tfc ") and session.returncode == 0
    assert "\x1b" not in session.text


def test_the_docs_list_every_command(watched):
    page = (ROOT / "docs" / "debugger.md").read_text()
    commands = re.findall(r"^  ([a-z]+) {2}", debug([watched.folder], "help")[0], re.MULTILINE)
    assert len(commands) > 20
    assert [name for name in commands if f"`{name}" not in page] == ["version"]


@pytest.mark.parametrize(
    "fixture", sorted((ROOT / "tests/trace/fixtures").iterdir()), ids=lambda p: p.name
)
def test_folders_of_every_format_from_another_machine(fixture):
    session = debug([fixture], "lt", "ps", "run", "step", "ri")
    assert "error:" not in session.text and "float32" in session["lt"] and " | " in session["ps"]


@pytest.mark.parametrize("end", ["\r", "\r\n"], ids=["cr", "crlf"])
def test_a_script_has_any_line_ends(runner, end):
    folder = runner.watch(TRAIN, "--steps", 2).folder
    said = debug([folder], f"goto 1{end}ri{end}lt{end}".removesuffix("\n"))
    assert said.text == debug([folder], "goto 1", "ri", "lt").text and len(said.outputs) == 3
