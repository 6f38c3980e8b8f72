"""The time and memory that the tfc command takes on ten million ops, and on 1,024 ranks."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from paired import agent_variables

ROUNDS = 5


def measure(command: list[str | Path], stdin: str) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
    assert process.stdin
    process.stdin.write(stdin)
    process.stdin.close()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def compare(folder: Path, cases: dict[str, tuple[list[str | Path], str]]) -> None:
    """Each case takes turns with `lz4 -t` on the same files, the least that a reader does."""
    control: list[str | Path] = ["lz4", "-qtm", *folder.glob("*/*.lz4")]
    print("| Command | Seconds | Times `lz4 -t` | Peak MB |\n|---|---|---|---|")
    for name, (command, stdin) in cases.items():
        rounds = [(measure(command, stdin), measure(control, "")[0]) for _ in range(ROUNDS)]
        seconds = statistics.median(ours[0] for ours, _ in rounds)
        ratio = statistics.median(ours[0] / plain for ours, plain in rounds)
        print(
            f"| {name} | {seconds:.2f} | {ratio:.1f} | {max(o[1] for o, _ in rounds):.0f} |",
            flush=True,
        )


def long_trace(build: Path, scratch: Path, ops: int) -> None:
    folder, tfc = scratch / "long", build / "tfc"
    subprocess.run(
        [build / "tests" / "bench" / "tiny_ops"],
        input=f"{ops}\n",
        text=True,
        env={**os.environ, **agent_variables(build / "libtfcagent.so", folder)},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    compare(
        folder,
        {
            "`debug`, to the prompt": ([tfc, "debug", folder], ""),
            "`debug`, `run -f` to the end": ([tfc, "debug", folder], "run -f has_inf_or_nan\n"),
            "`diff` with itself": ([tfc, "diff", folder, folder], ""),
            "`report`": ([tfc, "report", folder], ""),
            "`profile`": ([tfc, "profile", folder], ""),
            "`report --html`": ([tfc, "report", folder, "--html", scratch / "page.html"], ""),
        },
    )
    print(f"The page has {(scratch / 'page.html').stat().st_size / 1e6:.2f} MB.")


def many_ranks(build: Path, scratch: Path, ranks: int) -> None:
    """Each rank makes its own launch id, the slowest case to merge. Every eighth has a fault."""
    folder, tfc = scratch / "ranks", build / "tfc"
    for rank in range(ranks):
        job = {"RANK": str(rank), "WORLD_SIZE": str(ranks)}
        own = scratch / "machines" / str(rank)
        healthy = [str(build / "tests" / "bench" / "tiny_ops")]
        faulty = [str(build / "tests" / "hosts" / "faults"), "log_zero"]
        subprocess.run(
            faulty if rank % 8 == 5 else healthy,
            input=b"10000\n",
            env={**os.environ, **agent_variables(build / "libtfcagent.so", own), **job},
            capture_output=True,
            check=False,
        )
        shutil.copytree(own, folder, dirs_exist_ok=True)
    report = json.loads(subprocess.check_output([tfc, "report", "--json", folder]))
    print(f"{len(report['processes'])} ranks were merged, with {report['ops']:,} ops.")
    compare(
        folder,
        {"`report`": ([tfc, "report", folder], ""), "`profile`": ([tfc, "profile", folder], "")},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--ops", type=int, default=10_000_000)
    parser.add_argument("--ranks", type=int, default=1024)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        long_trace(arguments.build, Path(scratch), arguments.ops)
        many_ranks(arguments.build, Path(scratch), arguments.ranks)


if __name__ == "__main__":
    main()
