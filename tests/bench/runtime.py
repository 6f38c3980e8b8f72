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
from functools import partial
from pathlib import Path

from paired import Samples, Worker, against_plain, agent_variables, measure

LAUNCHES = 6
STEPS_PER_BURST = {"mlp": "20", "conv": "5"}


def show(label: str, figure: str, target: str, met: bool) -> None:
    print(f"{label:<38} {figure:<56} {'meets' if met else 'MISSES'} {target}", flush=True)


def describe(samples: Samples, mode: str) -> str:
    return (
        f"{against_plain(samples.step, mode):.3f}x"
        f" of {1e3 * statistics.median(samples.step['plain']):.2f} ms,"
        f" CPU {against_plain(samples.cpu, mode):.3f}x"
        f" (control {against_plain(samples.step, 'control'):.3f}x)"
    )


def launch_each(commands: dict[str, list[str]]) -> list[Worker]:
    return [Worker(mode, command, {}) for mode, command in commands.items()]


class Bench:
    def __init__(self, build: Path, scratch: Path, rounds: int, torch_python: str) -> None:
        self.torch_python = torch_python
        self.build, self.scratch, self.rounds = build, scratch, rounds
        self.folders = 0

    def agent(self) -> dict[str, str]:
        self.folders += 1
        return agent_variables(self.build / "libtfcagent.so", self.scratch / str(self.folders))

    def paired(self, command: Sequence[str | Path], request: str) -> Samples:
        def launch() -> list[Worker]:
            modes = {"plain": {}, "control": {}, "agent": self.agent()}
            return [Worker(mode, command, variables) for mode, variables in modes.items()]

        return measure(launch, [request], LAUNCHES, self.rounds)[request]

    def trainer(self, model: str) -> list[str]:
        return [str(self.build / "examples/train"), "--model", model, "--bench"]

    def step_time(self) -> None:
        for model, steps in STEPS_PER_BURST.items():
            samples = self.paired(self.trainer(model), steps)
            agent = against_plain(samples.step, "agent")
            show(f"step time, {model}", describe(samples, "agent"), "1.03x", agent <= 1.03)

    def against_pytorch(self) -> None:
        for model, steps in STEPS_PER_BURST.items():
            twin = [self.torch_python, str(Path(__file__).with_name("train_twin.py")), model]
            commands = {"plain": self.trainer(model), "control": self.trainer(model), "torch": twin}
            samples = measure(partial(launch_each, commands), [steps], 3, self.rounds)[steps]
            is_met = against_plain(samples.step, "torch") >= 1
            show(f"PyTorch over the runtime, {model}", describe(samples, "torch"), "1x", is_met)

    def op_cost(self) -> None:
        times = self.paired([self.build / "tests/bench/tiny_ops"], "50000").step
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
    parts = ["step_time", "against_pytorch", "op_cost", "scan_speed", "disk", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=15, help="for each of several launches")
    parser.add_argument("--torch-python", default="python3", help="a Python that has PyTorch")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.build.resolve(), Path(scratch), args.rounds, args.torch_python)
        for part in args.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
