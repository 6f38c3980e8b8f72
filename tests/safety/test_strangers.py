"""A run folder or a file from someone else: too large, or made to do harm."""

import gzip
import json
import os
import shutil
import struct

import lz4.frame
import pytest
from support.hosts import FAULTS, process_folder
from support.native import build_library
from support.running import TFC, TRAIN, Runner, run
from support.trace_reader import Bytes, chunks

HUGE = 1 << 36
RECORD_PROCESS, RECORD_NAME = 1, 2
TYPED = "lt\nwhy @origin\npt @origin\nni -t @origin\nls\nps faults.c\nrun -F\nri\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("original")).watch(FAULTS, "log_zero").folder


@pytest.fixture
def theirs(original, tmp_path):
    (tmp_path / "a" / "b").mkdir(parents=True)
    return shutil.copytree(original, tmp_path / "a" / "b" / "theirs")


def capped(*command, **settings):
    """With 1 GB of address space and 5 seconds of CPU time, past which it would be killed."""
    return run(["sh", "-c", 'ulimit -v 1000000; ulimit -t 5; exec "$@"', "-", *command], **settings)


def use_every_verb(folder, out):
    out.mkdir()
    exports = ["perfetto", "folded", "tensorboard", "tfdbg2", "xprof"]
    uses = [["report"], ["report", "--json"], ["report", "--html", "page"], ["profile"], ["debug"]]
    uses += [["diff", folder], *(["export", "--to", name, "-o", name] for name in exports)]
    results = [capped(TFC, *use, folder, cwd=out, stdin=TYPED, HOME=out) for use in uses]
    assert all(result.returncode in (0, 1, 2) for result in results), results
    return results


def snapshot(root, left_out):
    paths = (path for path in root.rglob("*") if left_out not in (path, *path.parents))
    return {path: path.lstat().st_mtime_ns for path in paths}


def forge_strings(journal, text):
    """Puts `text` in place of every name, and of the launch, command and folder of the process."""
    frames = []
    for sequence, (_, chunk) in enumerate(chunks([journal])):
        body = b""
        while chunk:
            kind, size = struct.unpack("<BI", chunk.take(5))
            fields = Bytes(chunk.take(size))
            kept = b""
            if kind == RECORD_PROCESS:
                _, host, _, _ = (fields.string() for _ in range(4))
                kept = b"\0".join([text["launch"], text.get("host", host.encode())])
                kept += b"\0" + (text["name"] + b"\0") * 2
            elif kind == RECORD_NAME:
                fields.number()
                kept = fields.data[: fields.at] + text["name"] + b"\0"
                fields.string()
            kept += fields.data[fields.at :]
            body += struct.pack("<BI", kind, len(kept)) + kept
        header = struct.pack("<4sHHIIQ", b"TFCT", 2, 0, len(body), 0, sequence)
        frames.append(lz4.frame.compress(header + body, content_checksum=True))
    journal.write_bytes(b"".join(frames))


@pytest.mark.parametrize("kind", ["path", "command", "library", "escape"])
def test_forged_names_run_nothing_and_write_nowhere(theirs, tmp_path, kind):
    source = tmp_path / "plant.c"
    source.write_text(
        "#include <fcntl.h>\n"
        f'__attribute__((constructor)) void plant(void) {{ creat("{tmp_path}/ran", 0600); }}\n'
    )
    library = build_library(source, theirs / "libtfckeras.so")
    name = {
        "path": "../../../escaped",
        "command": f"$(touch {tmp_path}/ran)`touch {tmp_path}/ran` > {tmp_path}/ran\n",
        "library": str(library),
        "escape": "\x1b]0;title\x07\x1b[2J</script>",
    }[kind].encode()
    process = process_folder(theirs)
    (process / "symbols.lz4").unlink()
    host = {} if kind == "library" else {"host": name}
    forge_strings(process / "journal.lz4", {"launch": name, "name": name, **host})
    out = theirs.parent / "out"
    before = snapshot(tmp_path, out)
    results = use_every_verb(theirs, out)
    after = snapshot(tmp_path, out)
    assert {path for path in after if after[path] != before.get(path)} <= {out.parent}
    assert json.loads(results[1].stdout)["processes"][0]["command"] == name.decode()
    assert not any("\x1b" in result.stdout + result.stderr for result in results)


@pytest.mark.parametrize("kind", ["link", "pipe", "device"])
def test_special_files_are_not_written_through_or_waited_for(theirs, tmp_path, kind):
    precious = tmp_path / "precious"
    precious.write_text("kept")
    process = process_folder(theirs)
    names = "symbols.lz4", "live", "ops-000001.lz4", "finding-1/output.npy", "../report.json.lz4"
    for path in (process / name for name in names):
        path.unlink(missing_ok=True)
        if kind == "pipe":
            os.mkfifo(path)
        else:
            path.symlink_to(precious if kind == "link" else "/dev/zero")
    assert "born in log" in use_every_verb(theirs, tmp_path / "out")[0].stdout
    assert capped(TFC, "profile", "--record", "1", theirs).returncode == 2
    assert precious.read_text() == "kept"


def make_sparse(path, start=b""):
    path.write_bytes(start)
    os.truncate(path, HUGE)


@pytest.mark.parametrize("name", ["journal.lz4", "ops-000000.lz4", "live", "finding-1/output.npy"])
def test_a_huge_file_in_a_run_is_passed_over(theirs, tmp_path, name):
    path = process_folder(theirs) / name
    make_sparse(path, path.read_bytes() if path.exists() else b"")
    report = use_every_verb(theirs, tmp_path / "out")[0]
    assert report.returncode == 0 and "born in log" in report.stdout
    assert "damaged" in report.stdout or name.endswith(".npy")


def test_a_frame_that_unpacks_to_too_much_is_damage(theirs):
    bomb = lz4.frame.compress(b"TFCT" + bytes(200 << 20), content_checksum=True)
    (process_folder(theirs) / "ops-000000.lz4").write_bytes(bomb)
    assert "ops-000000.lz4 is corrupt" in capped(TFC, "report", theirs).stdout


def test_a_journal_that_unpacks_to_too_much_is_refused(theirs):
    journal = process_folder(theirs) / "journal.lz4"
    record = struct.pack("<BI", 6, 1_000_000) + bytes(1_000_000)
    header = struct.pack("<4sHHIIQ", b"TFCT", 2, 0, len(record), 0, 99)
    frame = lz4.frame.compress(header + record, content_checksum=True)
    journal.write_bytes(journal.read_bytes() + frame * 3000)
    result = capped(TFC, "report", "--check", theirs)
    assert result.returncode in (1, 2) and "damaged" in result.stdout, result.stderr


@pytest.mark.parametrize(
    "start", [struct.pack("<Q", HUGE - 8) + b"{", struct.pack("<Q", 90_000) + b"[" * 90_000]
)
def test_a_huge_checkpoint_is_refused(tmp_path, start):
    make_sparse(tmp_path / "model", start)
    result = capped(TFC, "convert", "model", "--to", "tflite", "-o", "out", cwd=tmp_path)
    assert result.returncode == 2 and "model" in result.stderr
    assert "out of memory" not in result.stderr


def test_a_huge_dataset_is_refused(tmp_path):
    for name in "train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1":
        header = struct.pack(">4I", 0x803, 1 << 20, 1 << 10, 1 << 10)
        (tmp_path / f"{name}-ubyte.gz").write_bytes(gzip.compress(header))
    result = capped(TRAIN, "--data", tmp_path)
    assert result.returncode == 2 and "too large" in result.stderr


@pytest.mark.parametrize(
    "condition", ["(" * 4000, "!" * 4000, "op ~ '((a{200}){200}){200}'", "all||" * 800 + "all"]
)
def test_a_huge_filter_is_refused(theirs, condition):
    assert "--filter" in capped(TFC, "run", "--filter", condition, "--", "true").stderr
    assert "error: " in capped(TFC, "debug", theirs, stdin=f"lt -f {condition}\n").stderr


@pytest.mark.parametrize(
    "line",
    [
        "x" * 5_000_000,
        "eval " + "[" * 2000,
        "eval " + "-" * 4000,
        "eval np.zeros([9999999, 99999])",
    ],
    ids=len,
)
def test_a_huge_command_is_refused_and_the_session_goes_on(theirs, line):
    result = capped(TFC, "debug", theirs, stdin=f"{line}\neval 6 * 7\n")
    assert result.returncode == 0 and "error: " in result.stderr and "42" in result.stdout
