"""JAX on a real GPU: the check is queued behind each call, and the replay gives the line."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.cuda import IS_REAL
from support.torch_cases import cases_in, check_case

pytestmark = pytest.mark.skipif(
    not (IS_REAL and find_spec("jax")), reason="needs a GPU, and JAX with its CUDA plug-in"
)
NEED_FOUR_DEVICES = "sharded explicit_mesh in_shard_map in_pmap".split()
CASES = cases_in("transforms", folder=Path(__file__).parents[1] / "jax" / "cases")


@pytest.mark.parametrize("case", [c for c in CASES if c.name not in NEED_FOUR_DEVICES], ids=str)
def test_case(case, runner):
    variables = {"JAX_PLATFORMS": "cuda,cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    check_case(case, runner.watch(sys.executable, "-B", case.path, case.name, **variables))
