"""Paired timing. A shared machine's speed drifts by 40% within a minute, so each mode is a live
process, the processes take short bursts in turn, and a figure is a median over rounds."""

import ctypes
import operator
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

CONTROL_TOLERANCE = 0.02
MOST_RERUNS = 3

Times = dict[str, list[float]]


class Worker:
    """A live process that answers each line on its stdin with the seconds of one step. The count of
    steps that it took follows, unless the request was that count."""

    def __init__(self, mode: str, command: Sequence[str | Path], variables: Mapping[str, str]):
        self.mode = mode
        self.process = subprocess.Popen(
            command,
            env={**os.environ, **variables},
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.cpu_clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self.process.pid, ctypes.byref(self.cpu_clock))

    def burst(self, request: str) -> tuple[float, float]:
        """Returns the median step time, and the mean CPU time of a step over all threads."""
        assert self.process.stdin and self.process.stdout
        cpu_before = time.clock_gettime(self.cpu_clock.value)
        print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline().split()
        if not answer:
            sys.exit(f"the {self.mode} process died when asked for {request!r}")
        cpu = time.clock_gettime(self.cpu_clock.value) - cpu_before
        return float(answer[0]), cpu / int(answer[1] if len(answer) > 1 else request)

    def close(self) -> None:
        self.process.communicate()


def agent_variables(agent: Path, folder: str | Path) -> dict[str, str]:
    """The agent with its default settings, less the closing line."""
    return {"LD_PRELOAD": str(agent.resolve()), "TFC_DIR": str(folder), "TFC_MIN_LOG_LEVEL": "1"}


class Samples:
    """Each mode's step time and CPU time in each round."""

    def __init__(self) -> None:
        self.step: Times = defaultdict(list)
        self.cpu: Times = defaultdict(list)

    def take_turns(self, workers: list[Worker], request: str, rounds: int) -> None:
        for turn in range(rounds):
            shift = turn % len(workers)
            for worker in workers[shift:] + workers[:shift]:
                step, cpu = worker.burst(request)
                self.step[worker.mode].append(step)
                self.cpu[worker.mode].append(cpu)

    def is_steady(self) -> bool:
        return (
            "control" not in self.step
            or abs(against_plain(self.step, "control") - 1) <= CONTROL_TOLERANCE
        )


def against_plain(
    times: Times, mode: str, compare: Callable[[float, float], float] = operator.truediv
) -> float:
    """The median over rounds of compare(the mode's time, the plain time)."""
    return statistics.median(map(compare, times[mode], times["plain"]))


def measure(
    launch: Callable[[], list[Worker]], requests: Sequence[str], launches: int, rounds: int
) -> dict[str, Samples]:
    """Pools several launches, since where a process's memory lands moves its speed by a few
    percent. A request whose control is off gets as many again."""
    results = {request: Samples() for request in requests}
    for _ in range(1 + MOST_RERUNS):
        for _ in range(launches):
            workers = launch()
            for request in requests:
                Samples().take_turns(workers, request, 2)
                results[request].take_turns(workers, request, rounds)
            for worker in workers:
                worker.close()
        requests = [request for request in requests if not results[request].is_steady()]
        if not requests:
            return results
        print(f"the control is more than 2% from 1 for: {', '.join(requests)}", file=sys.stderr)
    return results
