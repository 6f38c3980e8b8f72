"""Scores tfc and each framework's own checker on tests/corpus, and prints a table.

tfc is held to the whole test in support/corpus.py. A checker is right if it stops the script and
prints a marked line anywhere, even in the middle of a traceback. Run it with tests/ on PYTHONPATH.
"""

import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import corpus
from support.running import Runner, python_with

# The scripts' prefix: the requirements, the checker's name, and the code that turns it on.
CHECKERS = {
    "torch": ("torch", "anomaly mode", "import torch; torch.autograd.set_detect_anomaly(True)"),
    "tf": (
        "tensorflow",
        "enable_check_numerics",
        "import tensorflow as tf; tf.debugging.enable_check_numerics()",
    ),
    "jax": (
        "jax",
        "jax_debug_nans and jax_debug_infs",
        "import jax; [jax.config.update(f'jax_debug_{kind}', True) for kind in ('nans', 'infs')]",
    ),
    "numpy": ("jax", "seterr", "import numpy; numpy.seterr(all='raise', under='ignore')"),
}


def tfc_is_right(case: corpus.Case, runner: Runner, python: Path) -> bool:
    try:
        corpus.check_case(case, runner, python)
    except (AssertionError, IndexError):
        return False
    return True


def checker_is_right(case: corpus.Case, runner: Runner, python: Path, switch: str) -> bool:
    origins = case.install(runner.scratch, lambda text: f"{switch}; {text}")
    result = runner.plain(python, corpus.SCRIPT)
    if case.verdict == "healthy":
        return bool(result.returncode == 0)
    lines = re.findall(rf'{corpus.SCRIPT}"?(?:, line |:| \(L)(\d+)', result.stderr)
    return bool(result.returncode and origins & set(map(int, lines)))


def score(case: corpus.Case) -> tuple[bool, bool]:
    requirements, _, switch = CHECKERS[case.file.split("_")[0]]
    python = python_with(requirements)
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(Path(folder))
        scores = tfc_is_right(case, runner, python), checker_is_right(case, runner, python, switch)
    print(case, *("right" if each else "wrong" for each in scores), file=sys.stderr)
    return scores


def main() -> None:
    print("| Scripts | Checker | Faults: tfc | Checker | Healthy: tfc | Checker |")
    print("|---|---|---|---|---|---|")
    for prefix, (_, name, _) in CHECKERS.items():
        cases = corpus.corpus_cases(prefix)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            scores = dict(zip(cases, pool.map(score, cases), strict=True))
        cells = []
        for is_healthy in False, True:
            group = [scores[case] for case in cases if (case.verdict == "healthy") == is_healthy]
            cells += [f"{sum(row[side] for row in group)} of {len(group)}" for side in (0, 1)]
        print(f"| {prefix} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
