"""The train example on small made-up data, with no agent."""

import contextlib
import gzip
import math
import os
import pty
import random
import re
import struct
import subprocess
import termios

import pytest
from support.running import TRAIN, environment, run

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
TEST_IMAGES, TEST_LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
TYPE_CODES = {"B": 0x08, "b": 0x09, "h": 0x0B, "i": 0x0C, "f": 0x0D, "d": 0x0E}


def idx(shape, values=(), kind="B"):
    header = struct.pack(f">HBB{len(shape)}I", 0, TYPE_CODES[kind], len(shape), *shape)
    return header + struct.pack(f">{len(values)}{kind}", *values)


def write_data(folder, shape=(6, 5), kind="B"):
    """Three classes, each of which lights every third pixel."""
    rng = random.Random(0)
    for images, labels, count in (IMAGES, LABELS, 90), (TEST_IMAGES, TEST_LABELS, 30):
        classes = [i % 3 for i in range(count)]
        positions = range(math.prod(shape))
        pixels = [rng.randrange(30) + 90 * (i % 3 == c) for c in classes for i in positions]
        (folder / images).write_bytes(idx((count, *shape), pixels, kind))
        (folder / labels).write_bytes(idx((count,), classes, kind))


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "données 1"
    folder.mkdir()
    write_data(folder)
    return folder


def train(folder, *options, **settings):
    result = run([TRAIN, "--data", folder, "--steps", 39, "--batch", 16, *options], **settings)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def refusal(*options, **settings):
    result = run([TRAIN, *options], **settings)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("train: ") and result.stderr.count("\n") == 1
    return result.stderr


def losses(output):
    return [float(loss) for loss in re.findall(r"^step \d+ loss (.*)$", output, re.MULTILINE)]


@pytest.mark.parametrize("model", ["mlp", "conv"])
@pytest.mark.parametrize("shape", [(6, 5), (4, 4, 3), (7,), (3, 3)])
def test_learns_images_of_any_shape(data, model, shape):
    write_data(data, shape)
    output = train(data, "--model", model, "--steps", 150)
    assert "3 classes" in output
    assert output.endswith("\ntest accuracy: 1.00\n")


@pytest.mark.parametrize("kind", "bhifd")
def test_reads_every_element_type(data, kind):
    write_data(data, kind="f")
    expected = train(data)
    write_data(data, kind=kind)
    assert train(data) == expected
    assert expected.endswith("test accuracy: 1.00\n")


def test_output_depends_only_on_the_seed(data):
    assert train(data) == train(data, "--seed=1") != train(data, "--seed", 2)


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: name,
        lambda name: name + ".gz",
        lambda name: name.replace("-idx", ".idx"),
        lambda name: "emnist-digits-" + name.replace("t10k", "test").upper(),
    ],
)
def test_finds_gzipped_files_under_their_usual_names(data, rename):
    expected = train(data)
    for path in list(data.iterdir()):
        content = gzip.compress(path.read_bytes())
        path.unlink()
        path.with_name(rename(path.name)).write_bytes(content)
    assert train(data) == expected


def test_ignores_what_unpacking_leaves_behind(data):
    expected = train(data)
    (data / f"{IMAGES}.gz").write_bytes(gzip.compress((data / IMAGES).read_bytes()))
    (data / f"._{IMAGES}").write_bytes(b"macOS metadata")
    (data / f"{IMAGES}.gz.md5").write_text("a checksum")
    (data / "train-labels.idx1-ubyte").mkdir()
    assert train(data) == expected


def test_overfits_one_batch(data):
    output = train(data, "--overfit", "--steps", 200)
    assert losses(output)[-1] < 0.01
    assert "batch accuracy: 1.00\n" in output


@pytest.mark.parametrize("model", ["mlp", "conv"])
@pytest.mark.parametrize("bug", ["log0", "sqrt0", "lr", "input"])
def test_a_planted_bug_ruins_the_run_after_a_finite_start(model, bug):
    if not os.path.isdir("/usr/share/datasets/fashion-mnist"):
        pytest.skip("needs `apt-get install dataset-fashion-mnist`")
    result = run([TRAIN, "--model", model, "--bug", bug, "--steps", 8])
    assert (result.returncode, result.stderr) == (0, "")
    first, *_, last = losses(result.stdout)
    assert math.isfinite(first) and math.isnan(last)
    assert re.search(r"\ntest accuracy: 0\.\d\d\n\Z", result.stdout)


def flip_a_checksum_bit(content):
    packed = bytearray(gzip.compress(content))
    packed[-6] ^= 1
    return packed


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (IMAGES, lambda content: b"", "is truncated in its header; download"),
        (IMAGES, lambda content: content[:-1], "has 2699 of 2700 bytes"),
        (IMAGES, lambda content: content + b"\0", "has more than the 2700 bytes"),
        (IMAGES, lambda content: gzip.compress(content)[:-99], "gzip stream ends early"),
        (IMAGES, lambda content: gzip.compress(content)[:-3], "gzip stream ends early"),
        (IMAGES, flip_a_checksum_bit, "is corrupt"),
        (IMAGES, lambda content: gzip.compress(gzip.compress(content)), "gzipped twice"),
        (IMAGES, lambda content: b"<html>Not Found</html>", "is not an IDX file"),
        (IMAGES, lambda content: idx((2**32 - 1,) * 3), "is too large"),
        (IMAGES, lambda content: idx((2**20, 64, 64)), "has 0 of 4294967296 bytes"),
        (IMAGES, lambda content: idx((0, 6, 5)), "is empty"),
        (IMAGES, lambda content: idx((1,) * 5, [0]), "has 5 dimensions"),
        (IMAGES, lambda content: idx((90,), [0] * 90), "holds no images"),
        (LABELS, lambda content: idx((89,), [0] * 89), "has 90 images, but"),
        (LABELS, lambda content: idx((90, 2), [0] * 180), "several values per example"),
        (LABELS, lambda content: idx((90,), [-1] * 90, "b"), "the label -1 at position 0"),
        (LABELS, lambda content: idx((90,), [math.nan] * 90, "f"), "the label nan"),
        (TEST_IMAGES, lambda content: idx((30, 5, 6), [0] * 900), "test images are 5x6x1"),
    ],
)
def test_says_what_is_wrong_with_a_file(data, name, damage, message):
    (data / name).write_bytes(damage((data / name).read_bytes()))
    said = refusal("--data", data)
    assert message in said and str(data) in said


def test_says_which_file_is_missing_or_ambiguous(data):
    assert "No such file or directory; --data takes a folder" in refusal("--data", data / "none")
    assert "Not a directory" in refusal("--data", data / IMAGES)
    (data / TEST_LABELS).rename(data / f"other-{LABELS}")
    assert "keep one data set in a folder" in refusal("--data", data)
    (data / f"other-{LABELS}").unlink()
    assert "has no IDX file of t10k labels" in refusal("--data", data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--step", "5"], "unknown argument '--step'; --help"),
        (["conv"], "unknown argument 'conv'"),
        (["--steps"], "--steps needs a value"),
        (["--steps", "1,500"], "a whole number of at least 0, not '1,500'"),
        (["--batch=0"], "at least 1"),
        (["--batch", "1000000"], "at most 65536"),
        (["--lr", "0,1"], "a positive number"),
        (["--lr", "nan"], "a positive number"),
        (["--model", "convnet"], "one of mlp|conv, not 'convnet'"),
        (["--overfit=no"], "takes no value"),
    ],
)
def test_refuses_bad_usage(options, message):
    assert message in refusal(*options)


def test_values_ignore_case_and_spaces(data):
    assert train(data, "--model", " Conv\r", "--seed", " 1\r") == train(data, "--model", "conv")


def test_help_lists_the_options():
    result = run([TRAIN, "--help"])
    assert result.returncode == 0
    for option in "data", "model", "steps", "seed", "batch", "lr", "overfit", "bug", "bench":
        assert f"--{option}" in result.stdout


def test_bench_answers_each_line_at_once(data):
    command = [TRAIN, "--data", data, "--bench"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(), bufsize=0, **pipes) as process:
        for request in b"3\n", b"\n4\r\n":
            process.stdin.write(request)
            assert 0 < float(process.stdout.readline()) < 10
    assert process.returncode == 0
    assert "not 'many'" in refusal("--data", data, "--bench", stdin="many\n")


def test_the_status_line_fills_the_terminal_and_is_erased(data):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 70))
    command = [TRAIN, "--data", data, "--steps", "5"]
    subprocess.run(command, env=environment(TERM="xterm"), stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # how a terminal says that it has nothing more
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert re.fullmatch(rb"(\r\[[^\r]{69}\r\x1b\[K)+", shown)
    assert b"4/5  loss" in shown
