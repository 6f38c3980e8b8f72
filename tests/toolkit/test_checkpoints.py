"""Saving, resuming, and files that are not what they should be."""

import json
import random
import subprocess
import time
import zlib
from pathlib import Path

import pytest
from support.consumers import consume
from support.hosts import TOOLKIT
from support.running import TRAIN, environment, run, tfc

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1.safetensors"
FIXTURE = FORMAT_1.with_name("format-2.safetensors")
each_format = pytest.mark.parametrize("fixture", [FORMAT_1, FIXTURE], ids=lambda path: path.stem)


def split(path):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), data[end:]


def joined(header, data):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return len(text).to_bytes(8, "little") + text + data


@pytest.mark.parametrize(
    "flags", [[], ["--model", "conv", "--lr", 0.01], ["--overfit", "--seed", 7]]
)
def test_a_resumed_run_goes_on_bit_for_bit(runner, tmp_path, flags):
    runner.plain(TRAIN, *flags, "--steps", 24, "--save", "whole")
    runner.plain(TRAIN, *flags, "--steps", 11, "--save", "parts")
    resumed = runner.plain(TRAIN, "--resume", "parts", "--steps", 24, "--save", "parts")
    assert resumed.stdout.splitlines()[1].startswith("step 11 ")
    assert (tmp_path / "parts").read_bytes() == (tmp_path / "whole").read_bytes()


@each_format
def test_adam_resumes_too_and_each_format_still_opens(runner, fixture):
    saved = runner.plain(TOOLKIT, "save", "file")
    assert saved.returncode == 0 and runner.plain(TOOLKIT, "load", "file").stdout == saved.stdout
    old = runner.plain(TOOLKIT, "load", fixture).stdout.split()
    assert list(map(float, old)) == pytest.approx(list(map(float, saved.stdout.split())), abs=1e-3)


@each_format
def test_pythons_safetensors_opens_it(fixture):
    found = consume("checkpoint", fixture)
    assert found["adam/adamw"] == [0.01, 0.1, 0.9, 0.99, 1e-8] and found["adam/p0/updates"] == [2]
    assert len(found["p4"]) == len(found["adam/p4/second_moment"]) == 12
    assert json.loads(found["metadata"]["tfc_architecture"])["input_shape"] == [9, 8, 2]


@each_format
def test_it_still_loads_after_pythons_safetensors_rewrites_it(runner, tmp_path, fixture):
    consume("rewritten", fixture, tmp_path / "again")
    assert split(tmp_path / "again")[1] != split(fixture)[1]
    loaded = runner.plain(TOOLKIT, "load", "again")
    assert (loaded.returncode, loaded.stdout) == (0, runner.plain(TOOLKIT, "load", fixture).stdout)
    assert tfc("convert", tmp_path / "again", "--to", "tflite", "-o", "/dev/null").returncode == 0


def test_the_checksum_is_as_documented(runner, tmp_path):
    runner.plain(TOOLKIT, "save", "file")
    header, data = split(tmp_path / "file")
    metadata = header.pop("__metadata__")
    in_order = b"".join(data[slice(*header[name]["data_offsets"])] for name in sorted(header))
    assert metadata["tfc_version"] == "2"
    assert metadata["tfc_checksum"] == f"{zlib.crc32(in_order):08x}"


def test_a_flipped_bit_in_any_tensor_is_refused_and_changes_nothing(runner, tmp_path):
    (header, data), path, draw = split(FIXTURE), tmp_path / "flipped", random.Random(0)
    undisturbed = runner.plain(TOOLKIT, "save", "/dev/null").stdout
    for name in sorted(header.keys() - {"__metadata__"}):
        flipped = bytearray(data)
        flipped[draw.randrange(*header[name]["data_offsets"])] ^= 1 << draw.randrange(8)
        path.write_bytes(joined(header, flipped))
        converted = tfc("convert", path, "--to", "tflite", "-o", tmp_path / "out")
        error, training = runner.plain(TOOLKIT, "try-load", path).stdout.split("\n", 1)
        for message in converted.stderr, error:
            assert f"{path} is damaged: its tensors have checksum " in message
            assert "; copy it again, or use an earlier one" in message
        assert converted.returncode == 2 and not (tmp_path / "out").exists()
        assert not error.startswith("0 ") and training == undisturbed


def damaged_files():
    header, data = split(FIXTURE)
    whole, metadata = FIXTURE.read_bytes(), header["__metadata__"]

    def changed(name, **fields):
        return joined({**header, name: {**header[name], **fields}}, data)

    yield "cut short", b""
    yield "cut short inside its header", whole[:100]
    yield "cut short", whole[:-1]
    yield "too long, by 3 bytes", whole + b"abc"
    yield "limit is 16 MB", (2**60).to_bytes(8, "little") + whole[8:]
    yield "not a safetensors file", b"PK\x03\x04" + bytes(100)
    yield (
        "not a checkpoint of tfc",
        joined({k: v for k, v in header.items() if v != metadata}, data),
    )
    yield "upgrade tfc", changed("__metadata__", tfc_version="3")
    yield "lost its checksum", changed("__metadata__", tfc_checksum=None)
    yield "but were saved with 0;", changed("__metadata__", tfc_checksum="0")
    yield "damaged architecture", changed("__metadata__", tfc_architecture="[")
    yield "damaged header", joined('{"a":' + "[" * 100_000, b"")
    yield "no valid type, shape or place", changed("p0", shape=[2**62, 2**62])
    yield "does not fit", changed("p0", shape=[2**40])
    yield "cut short", changed("p0", shape=[2**38], data_offsets=[0, 2**40])
    yield "gap or an overlap", changed("p6", data_offsets=[0, 12])


def test_each_kind_of_bad_file_gets_its_own_error(runner, tmp_path):
    path = tmp_path / "bad"
    for cause, content in damaged_files():
        path.write_bytes(content)
        converted = tfc("convert", path, "--to", "tflite", "-o", tmp_path / "out")
        resumed = runner.plain(TRAIN, "--resume", path)
        assert (converted.returncode, resumed.returncode) == (2, 2)
        assert cause in converted.stderr and cause in resumed.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["bad"]


def test_random_damage_never_crashes_a_reader(tmp_path):
    draw, whole, path = random.Random(0), FIXTURE.read_bytes(), tmp_path / "bad"
    digits = [
        at for at in range(8, len(whole) - len(split(FIXTURE)[1])) if chr(whole[at]).isdigit()
    ]
    for _ in range(150):
        content = bytearray(whole)
        content[draw.choice(digits)] = draw.choice(b"0123456789")
        path.write_bytes(content)
        format = draw.choice(["tflite", "savedmodel", "tfjs"])
        assert tfc("convert", path, "--to", format, "-o", tmp_path / format).returncode in (0, 2)
        assert run([TOOLKIT, "load", path]).returncode in (0, 1)


def test_a_checkpoint_of_something_else_or_a_bad_place_is_refused(runner):
    runner.plain(TRAIN, "--steps", 1, "--save", "mlp")
    assert "has no conv1/weight" in runner.plain(TRAIN, "--resume", "mlp", "--model", "conv").stderr
    assert "has no train/settings" in runner.plain(TRAIN, "--resume", FIXTURE).stderr
    refused = runner.plain(TRAIN, "--save", "no/where")
    assert (refused.returncode, refused.stdout) == (2, "") and "cannot write" in refused.stderr


def test_a_kill_while_saving_leaves_a_whole_file(runner, tmp_path):
    path, draw = tmp_path / "model", random.Random(0)
    runner.plain(TRAIN, "--steps", 1, "--save", path)
    command = [TRAIN, "--resume", path, "--save", path, "--save-every", "1", "--steps", "99999"]
    # A kill in the midst of writing leaves the draft behind, which shows that it was one.
    for _ in range(60):
        with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL) as child:
            while not list(tmp_path.glob(f".new-{child.pid}-*")):
                assert child.poll() is None
            time.sleep(draw.uniform(0, 0.001))
            child.kill()
        assert tfc("convert", path, "--to", "tflite", "-o", "/dev/null").returncode == 0
        if len(list(tmp_path.glob(".new-*"))) == 5:
            return
    pytest.fail("too few kills came while a file was being written")
