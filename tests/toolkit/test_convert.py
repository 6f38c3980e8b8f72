"""tfc convert, against the programs that serve each format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.consumers import consume
from support.hosts import TOOLKIT
from support.running import TFC, TRAIN, TRANSFORMER, python_with, run, tfc

FORMATS = ["savedmodel", "tflite", "tfjs", "keras"]


def convert_to_all(path):
    for format in FORMATS:
        result = tfc("convert", path, "--to", format, "-o", f"{path}.{format}")
        assert result.returncode == 0, result.stderr
    tfc("convert", path, "--to", "tflite", "--quantize", "int8", "-o", f"{path}.int8")


@pytest.fixture(scope="module")
def conv(tmp_path_factory):
    """The trained example, and what it printed."""
    path = tmp_path_factory.mktemp("conv") / "model"
    result = run([TRAIN, "--model", "conv", "--save", path, "--logdir", f"{path}.logs"])
    convert_to_all(path)
    return path, result.stdout


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A model with every kind of layer, and the runtime's outputs."""
    path = tmp_path_factory.mktemp("small") / "model"
    outputs = run([TOOLKIT, "save", path]).stdout.split()[:9]
    convert_to_all(path)
    return path, np.array(outputs, float).reshape(3, 3)


@pytest.mark.slow
def test_the_conv_example_gives_the_same_outputs_everywhere(conv):
    path, printed = conv
    (logits,) = path.parent.glob("model.logs/embedding-*.bytes")
    expected, served = np.fromfile(logits, "<f4").reshape(500, 10), consume("served", path, "test")
    assert served["names"] == ["images", "logits", [None, 28, 28, 1]]
    for format in "savedmodel", "tflite", "keras":
        assert np.abs(served["outputs"][format] - expected).max() < 1e-4, format
    accuracy = served["accuracy"]
    assert f"test accuracy: {accuracy['tflite']:.2f}" in printed and accuracy["tflite"] > 0.8
    assert accuracy["int8"] >= accuracy["tflite"] - 0.01
    sizes = [path.with_suffix(f".{kind}").stat().st_size for kind in ("int8", "tflite")]
    assert sizes[0] < sizes[1] / 3


def test_every_kind_of_layer_gives_the_same_outputs_everywhere(small):
    path, expected = small
    for format, outputs in consume("served", path, "probe")["outputs"].items():
        assert np.abs(outputs - expected).max() < 1e-5, format


def test_tfjs_lists_exactly_the_bytes_that_it_has(conv):
    folder = conv[0].with_suffix(".tfjs")
    (group,) = json.loads((folder / "model.json").read_text())["weightsManifest"]
    size = sum(4 * np.prod(weights["shape"]) for weights in group["weights"])
    assert len(group["weights"]) == 6 and size == (folder / group["paths"][0]).stat().st_size


@pytest.mark.slow
def test_the_tensorflowjs_package_reads_it_back(conv, small):
    stored = consume("checkpoint", conv[0])
    names = [
        f"{layer}/{part}" for layer in ("conv1", "conv2", "output") for part in ("weight", "bias")
    ]
    assert consume("tfjs", f"{conv[0]}.tfjs")["weights"] == [stored[name] for name in names]
    assert np.abs(consume("tfjs", f"{small[0]}.tfjs")["outputs"] - small[1]).max() < 1e-5


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """A model with attention, and the runtime's outputs."""
    path = tmp_path_factory.mktemp("graph") / "model"
    outputs = run([TOOLKIT, "graph", path]).stdout.split()
    convert_to_all(path)
    return path, np.array(outputs, float).reshape(3, 2, 2, 24)


def test_a_model_with_branches_gives_the_same_outputs_everywhere(graph):
    path, expected = graph
    served = consume("served", path, np.arange(24).reshape(3, 8).tolist())["outputs"]
    assert served.keys() == {*FORMATS, "int8"}
    for format, outputs in served.items():
        assert np.abs(outputs - expected).max() < 1e-5, format


@pytest.mark.slow
def test_an_old_keras_and_the_tensorflowjs_package_read_it_too(graph):
    path, expected = graph
    script = (
        f"import keras; model = keras.models.load_model('{path}.keras');"
        "print(model(keras.ops.reshape(keras.ops.arange(24), (3, 8))).numpy().tolist())"
    )
    result = run([python_with("tensorflow-old"), "-c", script])
    assert result.returncode == 0, result.stderr
    assert np.abs(json.loads(result.stdout) - expected).max() < 1e-5
    assert consume("checkpoint", path)["p0"] in consume("tfjs_weights", f"{path}.tfjs")


@pytest.mark.slow
def test_the_transformer_example_continues_its_text_in_every_format(tmp_path):
    path, text = tmp_path / "model", "the quick brown fox jumps over a lazy dog. " * 30
    (tmp_path / "text").write_text(text)
    assert run([TRANSFORMER, "--text", tmp_path / "text", "--save", path]).returncode == 0
    convert_to_all(path)
    tokens = [list(dict.fromkeys(text)).index(letter) for letter in text]
    served = consume("served", path, [tokens[:32], tokens[5:37]])
    assert served["names"] == ["tokens", "logits", [None, 32]]
    for format, logits in served["outputs"].items():
        assert np.argmax(logits, -1)[:, 8:].tolist() == [tokens[9:33], tokens[14:38]], format
        error = np.abs(np.subtract(logits, served["outputs"]["savedmodel"])).max()
        assert error < (0.5 if format == "int8" else 1e-4), format


@pytest.mark.slow
@pytest.mark.parametrize("source", ["savedmodel", "keras"])
@pytest.mark.parametrize("format", FORMATS)
def test_the_command_that_is_advised_does_the_job(small, tmp_path, source, format):
    # tensorflowjs_converter splits its own arguments at spaces.
    given, out = tmp_path / f"it's.{source}", tmp_path / f"$model.{format}"
    (shutil.copy if source == "keras" else shutil.copytree)(f"{small[0]}.{source}", given)
    refused = tfc("convert", given, "--to", format, "-o", out)
    assert refused.returncode == 2 and not out.exists()
    folder = python_with("tfjs" if format == "tfjs" else "tensorflow").parent
    result = run(["sh", "-c", refused.stderr.split("; run: ")[1]], PATH=f"{folder}:/usr/bin:/bin")
    assert result.returncode == 0 and out.exists(), result.stderr


def test_a_model_of_tensorflows_own_gets_its_command(small):
    for source, said in [
        ("keras", "a Keras file"),
        ("savedmodel/saved_model.pb", f"tflite_convert --saved_model_dir={small[0]}.savedmodel "),
    ]:
        result = tfc("convert", f"{small[0]}.{source}", "--to", "tflite", "-o", "/dev/null")
        assert result.returncode == 2 and said in result.stderr


@pytest.mark.parametrize(
    ("oddity", "named"),
    [
        ("exp", "exp in head/<1>"),
        ("noise", "normal in head/<1>"),
        ("mixing", "the batch must stay the first axis"),
        ("mask", "less in head/<1>"),
    ],
)
def test_a_layer_that_cannot_be_held_is_named_and_nothing_is_written(tmp_path, oddity, named):
    assert run([TOOLKIT, oddity, tmp_path / "model"]).returncode == 0
    for format in FORMATS:
        result = tfc("convert", "model", "--to", format, "-o", "out/1", cwd=tmp_path)
        assert result.returncode == 2 and named in result.stderr and format in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_bad_usage_and_a_missing_library(small, tmp_path):
    path, out = small[0], tmp_path / "out.keras"
    for arguments, cause in [
        (["--to", "tflight", "-o", out], "did you mean"),
        (["--to", "keras", "--quantize", "int8", "-o", out], "only with --to tflite"),
        (["--to", "tflite", "-o", path], "the checkpoint itself"),
        (["--to", "tflite", "-o", tmp_path / "no" / "where"], "cannot write"),
        (["--to", "tflite"], "needs a checkpoint, a format and a path"),
    ]:
        result = tfc("convert", path, *arguments)
        assert result.returncode == 2 and cause in result.stderr
    alone = shutil.copy(TFC, tmp_path)
    assert "libhdf5-dev" in run([alone, "convert", path, "--to", "keras", "-o", out]).stderr
    assert [file.name for file in tmp_path.iterdir()] == ["tfc"]


def test_a_released_checkpoint_converts_as_a_new_one_does(graph, tmp_path):
    fixtures = Path(__file__).with_name("fixtures")
    for path in fixtures.iterdir():
        assert tfc("convert", path, "--to", "tflite", "-o", tmp_path / path.stem).returncode == 0
    new = graph[0].with_suffix(".tflite")
    assert (tmp_path / "format-2-graph").stat().st_size == new.stat().st_size
