"""Each export is opened with its real reader, and compared with the trace."""

import math
from collections import Counter

import numpy as np
import pytest
from support.browser import chromium
from support.hosts import process_folder
from support.running import ROOT, TRAIN, Runner, python_with, tfc
from support.trace_reader import read_ops, read_steps
from support.viewers import export, import_in_chromium, query_perfetto, read_back, xprof_rows


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    runner = Runner(tmp_path_factory.mktemp("export"))
    return runner.watch(
        TRAIN, "--bug", "log0", "--steps", 6, TFC_WATCH="name == output/add && step < 3"
    )


@pytest.fixture(scope="module")
def ops(watched):
    return read_ops(watched.folder)


def test_tensorboard(watched, ops):
    found = read_back("tensorboard", export(watched.folder, "tensorboard"))
    tags, steps = found["tags"], read_steps(watched.folder)
    np.testing.assert_allclose(
        list(tags["loss"]["values"].values()), [s["loss"] for s in steps], 1e-6
    )
    assert tags["time/step_ms"]["values"]["2"] == pytest.approx(steps[2]["duration_ns"] / 1e6)
    layer = [op for op in ops if (op["name"], op["step"], op["phase"]) == ("dense1", 1, 1)]
    absmax = tags["absmax_forward/dense1"]["values"]
    assert absmax["1"] == max(op["outputs"][0]["absmax"] for op in layer) and math.isnan(
        absmax["4"]
    )

    logits = np.load(
        min((process_folder(watched.folder) / "watch").iterdir(), key=lambda p: int(p.stem[:-2]))
    )
    buckets = np.array(tags["output/add:0"]["values"]["0"])
    assert tags["output/add:0"]["plugin"] == "histograms" and buckets[:, 2].sum() == logits.size
    assert (buckets[0, 0], buckets[-1, 1]) == pytest.approx((logits.min(), logits.max()))
    assert buckets[:, 2] @ buckets[:, :2].mean(1) / logits.size == pytest.approx(
        logits.mean(), abs=0.02
    )
    assert "born in log" in tags["findings/1"]["values"]["3"]

    assert found["nodes"]["loss/log"] == {
        "op": "log",
        "inputs": ["loss/softmax"],
        "shape": [128, 10],
    }
    assert len(found["nodes"]) == steps[1]["ops"]


def test_debugger_v2(watched, ops):
    found = read_back("tfdbg2", export(watched.folder, "tfdbg2", "--steps", "2-3"))
    wanted = [op for op in ops if op["step"] in (2, 3)]
    assert found["ops"] == [op["op"] for op in wanted] and found["linked"]
    assert found["alerts"] == sum(
        bool(out["health"] & 0x1C) for op in wanted for out in op["outputs"]
    )
    assert found["first"] == ["log", 1280, watched.finding["output"]["counts"]["-inf"], 0]
    assert found["frame"] == ["cross_entropy", "  tfc_tensor *logp = tfc_log(probs);"]


def test_xprof(watched, ops):
    found = read_back("xprof", export(watched.folder, "xprof"))
    slices = [event for event in found["trace_viewer"]["traceEvents"] if event.get("ph") == "X"]
    assert len(slices) == len(ops) + 6
    rows = {row["operation"]: row for row in xprof_rows(found["framework_op_stats"][0])}
    matmuls = [op for op in ops if (op["name"], op["op"], op["phase"]) == ("dense1", "matmul", 1)]
    assert rows["dense1/matmul"]["occurrences"] == len(matmuls)
    assert rows["dense1/matmul"]["total_time"] == pytest.approx(
        sum(op["duration_ns"] for op in matmuls) / 1e3, 1e-3
    )


def test_chromes_trace_format(watched, ops, runner):
    script = ROOT / "examples" / "python" / "log0_tensorflow.py"
    threaded = runner.watch(python_with("tensorflow"), script).folder
    with chromium() as browser:
        found = import_in_chromium(browser, export(watched.folder, "perfetto"))
        assert import_in_chromium(browser, export(threaded, "perfetto"))["warnings"] == []
    assert found["warnings"] == []
    by_id = {each["args"]["id"]: each for each in found["slices"] if "id" in each["args"]}
    assert [by_id[op["id"]]["name"] for op in ops] == [op["op"] for op in ops]
    assert [by_id[op["id"]]["ms"] for op in ops] == pytest.approx(
        [op["duration_ns"] / 1e6 for op in ops]
    )
    log = by_id[next(op["id"] for op in ops if op["op"] == "log")]
    assert (log["parent"], log["thread"], log["category"]) == ("forward", "main thread", "forward")
    assert Counter(each["category"] for each in found["slices"])["step"] == 6


@pytest.mark.slow
def test_perfettos_own_trace_processor(watched, ops):
    slices = "select name, dur from slice where extract_arg(arg_set_id, 'args.id') order by ts"
    errors = "select name from stats where severity in ('error', 'data_loss') and value"
    with chromium() as browser:
        found = query_perfetto(browser, export(watched.folder, "perfetto"), slices, errors)
    assert found == [[[op["op"], str(op["duration_ns"])] for op in ops], []]


def test_folded_stacks(watched, ops):
    lines = export(watched.folder, "folded", "--steps", 5).read_text().splitlines()
    times = {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}
    total = sum(op["duration_ns"] for op in ops if op["step"] == 5) / 1e3
    assert total <= sum(times.values()) <= total + len(lines)
    assert any(stack.startswith("backward;") and stack.endswith(";matmul") for stack in times)


def test_odd_names_reach_every_reader(runner):
    script = """if True:
        import torch
        weight = torch.zeros(2, requires_grad=True)
        with torch.profiler.record_function('a;b:c "d"\\n\\x1b é'):
            weight.exp().sub(1).log().sum().backward()
    """
    folder = runner.watch(python_with("torch"), "-c", script).folder
    assert (
        'a;b.c "d"\\x0a\\x1b é/log'
        in read_back("tensorboard", export(folder, "tensorboard"))["nodes"]
    )
    assert read_back("tfdbg2", export(folder, "tfdbg2"))["first"][0] == "aten::log"
    assert read_back("xprof", export(folder, "xprof"))["trace_viewer"]["traceEvents"]
    assert (
        "\x1b" not in export(folder, "perfetto").read_text() + export(folder, "folded").read_text()
    )


@pytest.mark.parametrize(
    "flags, phrase",
    [
        ("--to perfeto -o x", "did you mean perfetto"),
        ("--to perfetto", "needs a format and a path"),
        ("--to perfetto -o no/x", "cannot write no/x"),
        ("--to perfetto -o /dev/full", "No space left"),
        ("--to tfdbg2 -o file", "Not a directory"),
        ("--to xprof -o x --steps 99", "none in that window"),
    ],
)
def test_a_mistake_leaves_nothing_behind(watched, tmp_path, flags, phrase):
    (tmp_path / "file").write_text("kept")
    result = tfc("export", watched.folder, *flags.split(), cwd=tmp_path)
    assert result.returncode == 2 and phrase in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.slow
def test_the_viewers_see_the_graph_ops_of_fit(runner):
    script = ROOT / "tests" / "corpus" / "tf_functional_op.py"
    folder = runner.watch(python_with("tensorflow"), script).folder
    found = read_back("tfdbg2_graphs", export(folder, "tfdbg2"))
    assert "Log" in found["ops"] and "Log" in found["alerts"]
    overview = read_back("xprof", export(folder, "xprof"))["overview_page"]
    assert float(overview[1]["p"]["host_compute_time_ms_avg"]) > 0
