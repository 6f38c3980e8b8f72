"""Paired timing. A shared machine's speed drifts by 40% within a minute, so each mode is a live
process, the processes take short bursts in turn, and a figure is a median over rounds."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path


class Worker:
    """A live process that answers each line on its stdin with a time in seconds."""

    def __init__(self, mode: str, command: Sequence[str | Path], variables: Mapping[str, str]):
        self.mode = mode
        self.process = subprocess.Popen(
            command,
            env={**os.environ, **variables},
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def burst(self, request: str) -> float:
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"the {self.mode} process died when asked for {request!r}")
        return float(answer)

    def close(self) -> None:
        self.process.communicate()


def agent_variables(agent: Path, folder: str | Path) -> dict[str, str]:
    """The agent with its default settings, less the closing line."""
    return {"LD_PRELOAD": str(agent.resolve()), "TFC_DIR": str(folder), "TFC_MIN_LOG_LEVEL": "1"}


def take_turns(workers: list[Worker], request: str, rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {worker.mode: [] for worker in workers}
    for turn in range(rounds):
        shift = turn % len(workers)
        for worker in workers[shift:] + workers[:shift]:
            times[worker.mode].append(worker.burst(request))
    return times


def against_plain(
    times: dict[str, list[float]], mode: str, compare: Callable[[float, float], float]
) -> float:
    """The median over rounds of compare(the mode's time, the plain time)."""
    return statistics.median(map(compare, times[mode], times["plain"]))
