#!/usr/bin/env python3
"""What the agent adds to building the training graph of a keras.applications model.

    graph_building.py --agent build/libtfcagent.so [--models MobileNetV2] [--rounds 5]

Run it with a Python that has TensorFlow. Each round makes a new model and times its first step,
which traces the graph, optimizes it and makes its kernels. Figures are as in overhead.py.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from paired import Samples, Worker, against_plain, agent_variables


def serve() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import keras

    images, labels = keras.ops.ones((2, 32, 32, 3)), keras.ops.arange(2)
    for line in sys.stdin:
        keras.backend.clear_session()
        make_model = getattr(keras.applications, line.strip())
        model = make_model(weights=None, input_shape=(32, 32, 3), classes=10)
        model.compile("adam", "sparse_categorical_crossentropy")
        start = time.perf_counter()
        model.train_on_batch(images, labels)
        print(time.perf_counter() - start, 1, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--agent", type=Path, default=Path("build/libtfcagent.so"))
    parser.add_argument("--models", nargs="+", default=["MobileNetV2", "ResNet50"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve()
    if not args.agent.is_file():
        parser.error(f"no agent at {args.agent}")
    command = [sys.executable, __file__, "--serve"]
    with tempfile.TemporaryDirectory() as scratch:
        modes = {"plain": {}, "control": {}, "agent": agent_variables(args.agent, scratch)}
        workers = [Worker(mode, command, variables) for mode, variables in modes.items()]
        for model in args.models:
            samples = Samples()
            samples.take_turns(workers, model, args.rounds)
            times = samples.step
            row = {"model": model, "plain_s": round(statistics.median(times["plain"]), 2)}
            for mode in "control", "agent":
                row[mode] = round(against_plain(times, mode), 3)
            print(json.dumps(row), flush=True)
        for worker in workers:
            worker.close()


if __name__ == "__main__":
    main()
