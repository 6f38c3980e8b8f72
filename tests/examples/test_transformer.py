"""The transformer example, with no agent."""

import gzip
import re

import pytest
from support.running import BUILD, run

TRANSFORMER = BUILD / "examples" / "transformer"
TEXT = "the café is open\n".encode() * 8


def train(*options):
    result = run([TRANSFORMER, *options])
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_loss_falls_and_a_sample_follows():
    report, sample = train("--steps", 60).split("sample:\n")
    first, *_, last = map(float, re.findall(r"loss (.*)", report))
    assert last < 0.7 * first
    assert sample.startswith("The keeper") and len(sample) > 200


@pytest.mark.parametrize(
    "saved",
    [gzip.compress(TEXT), b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n")],
    ids=["gzip", "windows"],
)
def test_a_text_gives_one_result_however_it_was_saved(tmp_path, saved):
    (tmp_path / "plain").write_bytes(TEXT)
    (tmp_path / "saved").write_bytes(saved)
    expected = train("--steps", 2, "--text", tmp_path / "plain")
    assert train("--steps", 2, "--text", tmp_path / "saved") == expected
    assert "sample:\nthe café is open\n" in expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot open"),
        (b"too short", "has 9 bytes; give one of at least 33"),
        (TEXT.decode().encode("utf-16"), "save it as UTF-8"),
        (gzip.compress(TEXT)[:-5], "unexpected end of file"),
    ],
    ids=["missing", "short", "utf-16", "truncated"],
)
def test_says_what_is_wrong_with_a_text(tmp_path, content, message):
    if content:
        (tmp_path / "text").write_bytes(content)
    result = run([TRANSFORMER, "--text", tmp_path / "text"])
    assert result.returncode == 2 and message in result.stderr
