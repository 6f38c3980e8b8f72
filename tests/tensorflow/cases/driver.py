"""Runs the cases of one file, each in a process of its own.

Importing TensorFlow takes longer than most cases, so the processes are forked after that, and
before any op has started a thread. Each case leaves NAME.out, NAME.err and NAME.json.
"""

import ctypes
import json
import os
import sys
import traceback
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

CASES = {}


def case(**expected):
    """The tests read `expected` from the source, and compare it with the finding."""

    def register(function):
        CASES[function.__name__] = function
        return function

    return register


def floats(*values):
    return tf.constant(values, tf.float32)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


def run_in_child(name):
    for descriptor, suffix in (1, "out"), (2, "err"):
        os.dup2(os.open(f"{name}.{suffix}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    outcome = {"pid": os.getpid(), "raised": None}
    try:
        keras.utils.set_random_seed(0)
        CASES[name]()
    except Exception as error:
        traceback.print_exc()
        outcome.update(raised=type(error).__name__, message=str(error))
    Path(f"{name}.json").write_text(json.dumps(outcome))
    sys.stdout.flush()
    ctypes.CDLL(None).exit(0)


def main():
    for name in sys.argv[1:] or CASES:
        if os.fork() == 0:
            run_in_child(name)
        os.wait()
