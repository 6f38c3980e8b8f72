"""Kills, damage and full disks cost as little as they can, and are never passed over."""

import json
import os
import random
import shutil
import subprocess
import time

import lz4.frame
import pytest
from support.hosts import AWKWARD, headlines, process_folder, warnings
from support.running import AGENT, TRAIN, Runner, environment, read_report, run, tfc
from support.trace_reader import chunks, read_ops


def start_endless(folder, **variables):
    return subprocess.Popen(
        [AWKWARD, "endless"],
        env=environment(LD_PRELOAD=AGENT, TFC_DIR=folder, **variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def kill_at_random(folder, seed):
    """Returns the steps that the host said it had done, and its stderr."""
    chance = random.Random(seed)
    host = start_endless(folder, TFC_MAX_SIZE=chance.choice(["256MB", "200KB"]))
    for _ in range(chance.randint(1, 30)):
        done = int(host.stdout.readline())
    time.sleep(chance.random() * 0.01)
    host.kill()
    return done, host.communicate()[1]


@pytest.mark.parametrize(
    "seed", [*range(15), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(15, 200))]
)
def test_a_killed_run_keeps_its_findings_and_last_ops(tmp_path, seed):
    done, printed = kill_at_random(tmp_path, seed)
    report, text = read_report(tmp_path), tfc("report", tmp_path).stdout
    assert set(headlines(printed)) <= set(headlines(text))
    (process,) = report["processes"]
    assert (report["complete"], process["state"]) == (False, "killed")
    assert report["steps"] >= done
    assert process["last_ops"][-1]["id"] >= report["ops_seen"] - 1
    assert all(op["source"]["file"].endswith("awkward.c") for op in process["last_ops"])
    assert "last ops:" in text
    assert not [note for note in process["damage"] if "cut short" not in note]


def test_a_running_job_can_be_read(tmp_path):
    host = start_endless(tmp_path, TFC_MAX_SIZE="1MB")
    try:
        while int(host.stdout.readline()) < 2000:
            pass
        report = read_report(tmp_path)
    finally:
        host.kill()
        host.communicate()
    assert report["processes"][0]["state"] == "running"
    assert len(report["findings"]) == 4


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return Runner(tmp_path_factory.mktemp("whole")).watch(AWKWARD, "long_run", 3000)


@pytest.fixture
def copy(whole, tmp_path):
    return process_folder(shutil.copytree(whole.folder, tmp_path / "copy"))


def cut(data):
    return data[: len(data) * 2 // 3]


def flip(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def intact_frames(data, damaged):
    start = 0
    while start < len(data):
        end = start + lz4.frame.decompress(data[start:], return_bytes_read=True)[1]
        if damaged[start:end] == data[start:end]:
            yield data[start:end]
        start = end


@pytest.mark.parametrize(("harm", "word"), [(cut, "cut short"), (flip, "corrupt")])
def test_damaged_ops_are_counted_and_the_rest_is_read(whole, copy, harm, word):
    file = copy / "ops-000000.lz4"
    data = file.read_bytes()
    file.write_bytes(b"".join(intact_frames(data, harm(data))))
    intact_ops = len(read_ops(copy.parent))
    file.write_bytes(harm(data))
    report = read_report(copy.parent)
    assert report["findings"] == whole.findings and not report["complete"]
    assert 0 < report["dropped"] == report["ops"] - intact_ops < report["ops"]
    text = tfc("report", copy.parent).stdout
    assert f"ops-000000.lz4 is {word}" in text
    assert f"{report['dropped']} of {report['ops']} ops are lost" in text


def test_a_missing_ops_file_is_noticed(whole, copy):
    (copy / "ops-000000.lz4").unlink()
    assert read_report(copy.parent)["dropped"] == whole.report["ops"]


def test_no_cut_of_the_journal_passes_for_health(copy):
    file = copy / "journal.lz4"
    data = file.read_bytes()
    frame_starts = [at for at in range(len(data)) if data.startswith(b"\x04\x22\x4d\x18", at)]
    statuses = set()
    for size in {*range(0, len(data), 97), *frame_starts}:
        file.write_bytes(data[:size])
        result = tfc("report", "--check", copy.parent)
        assert "damaged:" in result.stdout
        statuses.add(result.returncode)
    assert statuses == {1, 2}


@pytest.mark.parametrize(
    "name", ["journal.lz4", "ops-000000.lz4", "steps-000000.lz4", "symbols.lz4"]
)
def test_forged_records_with_good_checksums_do_no_harm(copy, name):
    chance, file = random.Random(name), copy / name
    header = lz4.frame.decompress(file.read_bytes())[:24]
    bodies = [chunk.data for _, chunk in chunks([file])][:4]
    for _ in range(25):
        frames = []
        for body in map(bytearray, bodies):
            for _ in range(chance.randint(0, 6)):
                body[chance.randrange(len(body))] = chance.choice([0, 0xFF, chance.randrange(256)])
            content = header[:8] + len(body).to_bytes(4, "little") + header[12:] + body
            frames.append(lz4.frame.compress(content, content_checksum=True))
        file.write_bytes(b"".join(frames))
        assert json.loads(tfc("report", "--json", "--ops", 9, copy.parent).stdout)["schema"] == 1
        assert tfc("report", "--ops", 9, copy.parent).returncode == 0


def assert_trained_on_with_one_warning(result, cause):
    assert (result.returncode, result.stdout) == (0, "done\n")
    (warning,) = warnings(result.stderr)
    assert cause in warning and "TFC_DIR" in warning
    assert len(headlines(result.stderr)) == 1 and "awkward.c:" in result.stderr


def test_an_unwritable_folder_costs_one_warning(runner, tmp_path):
    (tmp_path / "file").touch()
    result = runner.watch(AWKWARD, "long_run", 3000, TFC_DIR=tmp_path / "file" / "run")
    assert_trained_on_with_one_warning(result, "Not a directory")


def test_a_folder_that_goes_away_costs_one_warning(runner):
    assert_trained_on_with_one_warning(
        runner.watch(AWKWARD, "loses_its_folder", 3000), "No such file"
    )


@pytest.mark.parametrize("blocks", [0, 100, 300])
def test_a_file_size_limit_costs_one_warning(runner, blocks):
    script = f"ulimit -f {blocks}; exec '{AWKWARD}' long_run 10000"
    assert_trained_on_with_one_warning(runner.watch("bash", "-c", script), "File too large")


@pytest.mark.parametrize("size", ["4k", "100k", "400k"])
def test_a_full_disk_costs_one_warning(runner, tmp_path, size):
    (tmp_path / "disk").mkdir()
    mount = ["unshare", "-rm", "sh", "-ec"], f"mount -t tmpfs -o size={size} none disk"
    if run([*mount[0], mount[1]], cwd=tmp_path).returncode:
        pytest.skip("this user cannot mount a small tmpfs in a namespace")
    train = f"LD_PRELOAD='{AGENT}' TFC_DIR=disk/run '{AWKWARD}' long_run 10000"
    result = runner.plain(*mount[0], f"{mount[1]}; {train}; cp -r disk/run kept")
    assert_trained_on_with_one_warning(result, "No space left")
    report = read_report(tmp_path / "kept")
    assert not report["complete"]
    if size == "400k":
        assert len(report["findings"]) == 1 and 0 < report["dropped"] < report["ops"]


@pytest.mark.parametrize("size", [0, 4096, 200_000])
def test_the_host_survives_a_truncated_live_file(tmp_path, size):
    """It is cut while the host waits after its first step. The fault comes two steps later."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    variables = environment(LD_PRELOAD=AGENT, TFC_DIR=tmp_path)
    host = subprocess.Popen([TRAIN, "--bug", "log0", "--bench"], env=variables, text=True, **pipes)
    print(1, file=host.stdin, flush=True)
    host.stdout.readline()
    os.truncate(process_folder(tmp_path) / "live", size)
    _, printed = host.communicate("99\n")
    assert host.returncode == 0 and "the live file was truncated" in printed
    report = json.loads(tfc("report", "--json", "--ops", 1, tmp_path).stdout)
    assert [(each["op"], each["step"]) for each in report["findings"]] == [("log", 3)]
    (process,) = report["processes"]
    assert (report["steps"], process["hooks"], process["state"]) == (100, ["runtime"], "ended")
    assert report["dropped"] > 0 and process["last_ops"][0]["op"]
