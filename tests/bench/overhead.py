#!/usr/bin/env python3
"""Step-time overhead of the agent and of its peers, measured in pairs.

    overhead.py torch --agent build/libtfcagent.so [--modes agent anomaly] [--workloads mlp]

Run it with a Python that has the framework. Timings on a shared machine drift by 40% within
a minute, so each mode is a live process, the processes take short bursts in turn, and the
figure is the median over rounds of (mode / plain). `control` is a second plain process: its
distance from 1.00 is the noise floor. The agent runs with its default settings.

workloads_FRAMEWORK.py supplies WORKLOADS, which maps a name to a function that builds a training
step, and peer(mode), a context manager that switches a peer on.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

BURST_SECONDS = 0.06
WARM_UP_STEPS = 5
PEERS = {"torch": ["anomaly", "dispatch"], "tf": ["check_numerics", "tfdbg2"]}


def time_burst(step: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < BURST_SECONDS:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def serve(framework: str, mode: str) -> None:
    """Answers each workload name on stdin with its median step time."""
    module = importlib.import_module(f"workloads_{framework}")
    steps: dict[str, Callable[[], object]] = {}
    with module.peer(mode):
        for line in sys.stdin:
            name = line.strip()
            if name not in steps:
                steps[name] = module.WORKLOADS[name]()
                for _ in range(WARM_UP_STEPS):
                    steps[name]()
            print(time_burst(steps[name]), flush=True)


class Worker:
    """A live process that runs workloads in one mode."""

    def __init__(self, framework: str, mode: str, agent: Path, scratch: str) -> None:
        self.mode = mode
        variables = dict(os.environ)
        if mode == "agent":
            variables["LD_PRELOAD"] = str(agent.resolve())
            variables.setdefault("TFC_DIR", scratch)
        self.process = subprocess.Popen(
            [sys.executable, __file__, framework, "--serve", mode],
            env=variables,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def burst(self, workload: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(workload, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"the {self.mode} process died in the {workload} workload")
        return float(answer)


def measure(workers: list[Worker], workload: str, rounds: int) -> dict[str, str | float]:
    times: dict[str, list[float]] = {worker.mode: [] for worker in workers}
    for turn in range(rounds):
        shift = turn % len(workers)
        for worker in workers[shift:] + workers[:shift]:
            times[worker.mode].append(worker.burst(workload))
    plain = times.pop("plain")
    row: dict[str, str | float] = {"workload": workload}
    row["plain_ms"] = round(1e3 * statistics.median(plain), 2)
    for mode, own in times.items():
        row[mode] = round(statistics.median(t / p for t, p in zip(own, plain, strict=True)), 3)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("framework", choices=PEERS)
    parser.add_argument("--agent", type=Path, default=Path("build/libtfcagent.so"))
    parser.add_argument("--modes", nargs="+", help="default: control, agent and both peers")
    parser.add_argument("--workloads", nargs="+", default=["tiny", "mlp", "conv", "transformer"])
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.framework, args.serve)
    modes = args.modes or ["control", "agent", *PEERS[args.framework]]
    if "agent" in modes and not args.agent.is_file():
        parser.error(f"no agent at {args.agent}")
    with tempfile.TemporaryDirectory() as scratch:
        workers = [Worker(args.framework, mode, args.agent, scratch) for mode in ["plain", *modes]]
        for workload in args.workloads:
            print(json.dumps(measure(workers, workload, args.rounds)), flush=True)
        for worker in workers:
            worker.process.communicate()


if __name__ == "__main__":
    main()
