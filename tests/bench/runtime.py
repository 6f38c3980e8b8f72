#!/usr/bin/env python3
"""What the agent costs on the bundled runtime, beside the targets. `make bench` runs this.

`control` is a second plain process: its distance from the plain one is the noise.
"""

import argparse
import json
import operator
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from paired import Worker, against_plain, agent_variables, take_turns

# Where a process's memory lands moves its speed by a percent or two, so each figure pools several.
LAUNCHES = 6


def show(label: str, figure: str, target: str, met: bool) -> None:
    print(f"{label:<38} {figure:<56} {'meets' if met else 'MISSES'} {target}", flush=True)


class Bench:
    def __init__(self, build: Path, scratch: Path, rounds: int) -> None:
        self.build, self.scratch, self.rounds = build, scratch, rounds
        self.folders = 0

    def agent(self) -> dict[str, str]:
        self.folders += 1
        return agent_variables(self.build / "libtfcagent.so", self.scratch / str(self.folders))

    def paired(self, command: Sequence[str | Path], request: str) -> dict[str, list[float]]:
        times: dict[str, list[float]] = {"plain": [], "control": [], "agent": []}
        for _ in range(LAUNCHES):
            workers = [Worker(m, command, self.agent() if m == "agent" else {}) for m in times]
            take_turns(workers, request, 2)
            for mode, own in take_turns(workers, request, self.rounds).items():
                times[mode] += own
            for worker in workers:
                worker.close()
        return times

    def step_time(self) -> None:
        for model, steps in ("mlp", "20"), ("conv", "5"):
            command = [str(self.build / "examples/train"), "--model", model, "--bench"]
            times = self.paired(command, steps)
            agent, control = (
                against_plain(times, m, operator.truediv) for m in ("agent", "control")
            )
            plain_ms = 1e3 * statistics.median(times["plain"])
            figure = f"{agent:.3f}x of {plain_ms:.2f} ms (control {control:.3f}x)"
            show(f"step time, {model}", figure, "1.05x", agent <= 1.05)

    def op_cost(self) -> None:
        times = self.paired([self.build / "tests/bench/tiny_ops"], "50000")
        agent, control = (1e9 * against_plain(times, m, operator.sub) for m in ("agent", "control"))
        figure = f"{agent:.0f} ns (control {control:+.0f} ns)"
        show("added per op, with allocate and free", figure, "250 ns", agent <= 250)

    def scan_speed(self) -> None:
        output = subprocess.check_output([self.build / "tests/bench/scan_speed"], text=True)
        for row in map(json.loads, output.splitlines()):
            shares = row["share"]
            figure = ", ".join(f"{name} {share:.0%}" for name, share in shares.items())
            figure += f" of {row['read_gb_s']:.0f} GB/s"
            label = f"scan ({row['kernels']}), {row['kib']:,} KiB"
            show(label, figure, "90%", min(shares.values()) >= 0.9)

    def disk(self) -> None:
        for name, *arguments in ("train",), ("train", "--model=conv"), ("transformer",):
            variables = self.agent()
            command = [str(self.build / "examples" / name), *arguments, "--steps", "300"]
            subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
            folder = Path(variables["TFC_DIR"])
            report = subprocess.check_output([self.build / "tfc", "report", "--json", folder])
            size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
            per_op = size / json.loads(report)["ops"]
            label = f"disk, {' '.join([name, *arguments])}"
            show(label, f"{per_op:.1f} bytes per op, all files counted", "32", per_op <= 32)

    def memory(self) -> None:
        for label, arguments in ("finite", []), ("a birth in each step", ["births"]):
            command = [str(self.build / "tests/bench/tiny_ops"), *arguments]
            plain, agent = Worker("plain", command, {}), Worker("agent", command, self.agent())
            added = []
            for ops in "100000", "900000", "1000000":
                for worker in plain, agent:
                    worker.burst(ops)
                added.append(peak_megabytes(agent) - peak_megabytes(plain))
            plain.close()
            agent.close()
            figure = "{:.1f} MB at 0.1M ops, {:.1f} at 1M, {:.1f} at 2M".format(*added)
            is_flat = added[-1] < 64 and added[-1] - added[0] < 1
            show(f"memory, {label}", figure, "64 MB, flat", is_flat)


def peak_megabytes(worker: Worker) -> float:
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def main() -> None:
    parts = ["step_time", "op_cost", "scan_speed", "disk", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=15, help="for each of several launches")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.build.resolve(), Path(scratch), args.rounds)
        for part in args.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
