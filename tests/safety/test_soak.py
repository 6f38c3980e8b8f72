"""A long run on many threads, with forks, stays within its memory and its disk."""

import subprocess

import pytest
from support.hosts import folder_size, warnings
from support.running import AGENT, BUILD, environment, read_report, run
from support.trace_reader import read_events

SOAK = BUILD / "tests" / "hosts" / "soak"
CAP = 4_000_000


@pytest.mark.parametrize(
    ("steps", "least_ops"),
    [(50_000, 500_000), pytest.param(900_000, 10_000_000, marks=pytest.mark.slow)],
)
def test_memory_is_flat_the_cap_holds_and_every_op_is_counted(tmp_path, steps, least_ops):
    folder, errors = tmp_path / "run", tmp_path / "stderr"
    sums, resident, sizes = [], [], []
    with (
        errors.open("w") as stderr,
        subprocess.Popen(
            [SOAK, str(steps)],
            env=environment(LD_PRELOAD=AGENT, TFC_DIR=folder, TFC_MAX_SIZE=CAP),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as host,
    ):
        for line in host.stdout:
            (own,) = folder.glob(f"*-{host.pid}")
            sums.append(line.split()[0])
            resident.append(int(line.split()[1]))
            sizes.append(folder_size(own))
            print(file=host.stdin, flush=True)
    assert host.returncode == 0 and warnings(errors.read_text()) == []
    assert sums == run([SOAK, steps]).stdout.split()[::2]
    assert max(resident) - resident[2] < 1500, resident
    assert max(*sizes, folder_size(own)) <= CAP

    report = read_report(folder)
    assert report["complete"] and report["findings"] == [] and len(report["processes"]) == 31
    assert report["ops"] == report["ops_seen"] >= least_ops
    kept = sum(event["event"] == "op" for event in read_events(folder))
    assert 0 < report["dropped"] == report["ops"] - kept
