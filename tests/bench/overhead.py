#!/usr/bin/env python3
"""Step-time overhead of the agent and of its peers, measured in pairs.

    overhead.py torch --agent build/libtfcagent.so [--modes agent anomaly] [--workloads mlp]

Run it with a Python that has the framework. A figure is the median over rounds of (mode / plain),
of the step time and, as MODE_cpu, of the CPU time of all threads. `control` is a second plain
process: its distance from 1.00 is the noise floor. `sinks` and `guard` set TFC_SCAN.

workloads_FRAMEWORK.py supplies WORKLOADS, which maps a name to a function that builds a training
step, and peer(mode), a context manager that switches a peer on.
"""

import argparse
import importlib
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from paired import Samples, Worker, against_plain, agent_variables, measure

BURST_SECONDS = 0.06
WARM_UP_STEPS = 5
MEMORY_BURSTS = 40
PEERS = {
    "torch": ["guard", "anomaly", "dispatch"],
    "tf": ["check_numerics", "tfdbg2"],
    "cuda": ["guard", "sinks", "anomaly"],
    "jax": ["debug_nans"],
    "numpy": [],
}
COMPILED_WAYS = {
    "torch": ["compiled", "mask", "scaled", "whole"],
    "tf": ["compiled", "mask", "scaled"],
}
USUAL_WORKLOADS = ["tiny", "mlp", "conv", "transformer"]
WORKLOADS = {
    "cuda": ["gpt2-16k-tokens", "gpt2-8k-tokens"],
    "jax": [name + suffix for suffix in ("", "-donated") for name in USUAL_WORKLOADS],
    "numpy": ["10", "1000", "100000"],
}


def time_burst(step: Callable[[], object]) -> tuple[float, int]:
    times: list[float] = []
    while sum(times) < BURST_SECONDS:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times), len(times)


def serve(framework: str, mode: str) -> None:
    """Answers each workload name on stdin with its median step time and count of steps."""
    module = importlib.import_module(f"workloads_{framework}")
    steps: dict[str, Callable[[], object]] = {}
    with module.peer(mode):
        for line in sys.stdin:
            name = line.strip()
            if name not in steps:
                steps[name] = module.WORKLOADS[name]()
                for _ in range(WARM_UP_STEPS):
                    steps[name]()
            print(*time_burst(steps[name]), flush=True)


def row_of(workload: str, samples: Samples) -> dict[str, str | float]:
    row: dict[str, str | float] = {"workload": workload}
    row["plain_ms"] = round(1e3 * statistics.median(samples.step["plain"]), 2)
    for mode in samples.step:
        if mode != "plain":
            row[mode] = round(against_plain(samples.step, mode), 3)
            row[f"{mode}_cpu"] = round(against_plain(samples.cpu, mode), 3)
    return row


def print_memory(launch: Callable[[], list[Worker]], workload: str) -> None:
    """Each mode's peak resident size, after the same number of bursts in a fresh process."""
    row: dict[str, str | int] = {"workload": workload}
    for worker in launch():
        for _ in range(MEMORY_BURSTS):
            worker.burst(workload)
        status = Path(f"/proc/{worker.process.pid}/status").read_text()
        row[f"{worker.mode}_peak_mb"] = int(status.split("VmHWM:")[1].split()[0]) >> 10
        worker.close()
    print(json.dumps(row), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("framework", choices=PEERS)
    parser.add_argument("--agent", type=Path, default=Path("build/libtfcagent.so"))
    parser.add_argument("--baseline", type=Path, help="an earlier agent, as one more mode")
    parser.add_argument("--modes", nargs="+", help="default: all that the framework has")
    parser.add_argument("--workloads", nargs="+")
    parser.add_argument("--compiled", action="store_true", help="the compiled workloads, no peers")
    parser.add_argument("--memory", action="store_true", help="peak memory in place of time")
    parser.add_argument("--launches", type=int, default=7)
    parser.add_argument("--rounds", type=int, default=8, help="for each launch")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.framework, args.serve.replace("baseline", "agent"))
    if args.compiled:
        ways = COMPILED_WAYS[args.framework]
        args.workloads = args.workloads or [
            f"{name}-{way}" for way in ways for name in USUAL_WORKLOADS[1:]
        ]
    modes = args.modes or ["control", "agent", *([] if args.compiled else PEERS[args.framework])]
    if "agent" in modes and not args.agent.is_file():
        parser.error(f"no agent at {args.agent}")
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, __file__, args.framework, "--serve"]
        variables = {"agent": agent_variables(args.agent, scratch)}
        for scan in "sinks", "guard":
            variables[scan] = variables["agent"] | {"TFC_SCAN": scan}
        if args.baseline:
            modes.append("baseline")
            variables["baseline"] = agent_variables(args.baseline, scratch)
        workloads = args.workloads or WORKLOADS.get(args.framework, USUAL_WORKLOADS)

        def launch() -> list[Worker]:
            return [Worker(m, [*command, m], variables.get(m, {})) for m in ["plain", *modes]]

        if args.memory:
            for workload in workloads:
                print_memory(launch, workload)
            return
        for workload, samples in measure(launch, workloads, args.launches, args.rounds).items():
            print(json.dumps(row_of(workload, samples)), flush=True)


if __name__ == "__main__":
    main()
