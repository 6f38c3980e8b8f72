"""What the cases share. `python MODULE.py NAME` runs one."""

import os
import sys

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ["KERAS_BACKEND"] = "jax"


def expect(**_):
    return lambda function: function


def main(cases):
    cases[sys.argv[1]]()
