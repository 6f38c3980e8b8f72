"""JAX and NumPy: the right line for each fault, silence for each healthy run, the same output."""

from pathlib import Path

import pytest
from support import corpus
from support.running import python_with
from support.torch_cases import cases_in, check_case

CASES = Path(__file__).with_name("cases")
JAX = cases_in("transforms", "libraries", folder=CASES)
NUMPY = cases_in("numpy_alone", folder=CASES)
QUICK = "donated in_scan in_shard_map linen printed missing_values_and_masks".split()
# These need what JAX has added or rewritten since.
NOT_IN_OLD_JAX = "in_pmap explicit_mesh nnx keras_fit healthy_keras_fit".split()


def check(case, runner, requirements="jax", **variables):
    command = python_with(requirements), "-B", case.path, case.name
    watched = runner.watch(*command, **variables)
    check_case(case, watched)
    return command, watched


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, marks=[] if c.name in QUICK else pytest.mark.slow) for c in JAX + NUMPY],
    ids=str,
)
def test_case(case, runner):
    command, watched = check(case, runner)
    assert watched.stdout == runner.plain(*command).stdout


@pytest.mark.slow
@pytest.mark.parametrize("case", JAX, ids=str)
def test_case_with_the_queued_check_of_an_accelerator(case, runner):
    check(case, runner, TFC_JAX_QUEUE=1)


@pytest.mark.slow
@pytest.mark.parametrize("case", [c for c in JAX if c.name not in NOT_IN_OLD_JAX], ids=str)
def test_case_on_an_old_release(case, runner):
    check(case, runner, "jax-old")


@pytest.mark.slow
@pytest.mark.parametrize("case", corpus.corpus_cases("jax") + corpus.corpus_cases("numpy"), ids=str)
def test_corpus(case, runner):
    corpus.check_case(case, runner, python_with("jax"))


@pytest.mark.slow
@pytest.mark.parametrize("case", cases_in("into_pytorch", folder=CASES), ids=str)
def test_between_numpy_and_pytorch(case, runner):
    check(case, runner, "torch")


@pytest.mark.slow
def test_from_numpy_into_keras_on_tensorflow(runner):
    (runner.scratch / "job.py").write_text(
        "import keras, numpy as np\n"
        "x = np.sqrt(np.linspace(-0.1, 9, 160).reshape(40, 4))\n"
        "model = keras.Sequential([keras.layers.Dense(1)])\n"
        "model.compile('sgd', 'mse')\n"
        "model.fit(x, np.ones(40), batch_size=8, verbose=0)\n"
    )
    finding = runner.watch(python_with("tensorflow"), "job.py").finding
    assert (finding["op"], finding["source"]["line"]) == ("sqrt", 2)
