#!/usr/bin/env python3
"""What the agent adds to the host's time for a step of GPT-2 small, on the null GPU.

    null_gpu.py [--build DIR] [--scans all guard]

Run it with PyPI's CUDA build of PyTorch. It prints a line of JSON for each value of TFC_SCAN.
`host_time` is the median over rounds of CPU time over plain, and `control` is that of a second
plain process. Counts are the median for one step, and `queries` those that the agent adds.
"""

import argparse
import ctypes
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from paired import Worker, against_plain, agent_variables, measure

COUNTS = ["kernels", "queries", "scans", "scanned_tensors", "scanned_bytes"]
WARM_UP_STEPS = 20
BURST_STEPS = "3"


def serve(counts_file: Path) -> None:
    import torch
    from workloads_cuda import gpt2

    driver = ctypes.CDLL("libcuda.so.1")
    counts = (ctypes.c_uint64 * len(COUNTS)).in_dll(driver, "null_gpu_counts")
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_cudnn_sdp(False)
    with torch.device("cuda"):
        step = gpt2(8)
    samples = []
    for _ in range(WARM_UP_STEPS):
        before = list(counts)
        step()
        samples.append([now - then for now, then in zip(counts, before, strict=True)])
    medians = map(statistics.median_low, zip(*samples, strict=True))
    counts_file.write_text(json.dumps(dict(zip(COUNTS, medians, strict=True))))
    for line in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(line)):
            step()
        print((time.perf_counter() - start) / int(line), flush=True)
    time.sleep(0.2)  # PyTorch can abort if Python exits while its autograd thread is tidying up


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--scans", nargs="+", default=["all", "guard", "sinks"])
    parser.add_argument("--launches", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=40, help="for each launch")
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.serve)
    null = (args.build / "null-gpu").resolve()
    plain = {"LD_PRELOAD": f"{null}/libnullcudart.so", "LD_LIBRARY_PATH": str(null)}
    with tempfile.TemporaryDirectory() as scratch:
        watched = plain | agent_variables(args.build / "libtfcagent.so", scratch)
        watched["LD_PRELOAD"] += f":{plain['LD_PRELOAD']}"
        modes = {scan: watched | {"TFC_SCAN": scan} for scan in args.scans}

        def launch() -> list[Worker]:
            return [
                Worker(mode, [sys.executable, __file__, "--serve", f"{scratch}/{mode}"], variables)
                for mode, variables in {"plain": plain, "control": plain, **modes}.items()
            ]

        cpu = measure(launch, [BURST_STEPS], args.launches, args.rounds)[BURST_STEPS].cpu
        for mode in modes:
            row = {
                "scan": mode,
                "host_time": round(against_plain(cpu, mode), 3),
                "control": round(against_plain(cpu, "control"), 3),
                "plain_ms": round(1e3 * statistics.median(cpu["plain"]), 1),
            }
            counts = json.loads(Path(scratch, mode).read_text())
            counts["queries"] -= json.loads(Path(scratch, "plain").read_text())["queries"]
            print(json.dumps(row | counts), flush=True)


if __name__ == "__main__":
    main()
