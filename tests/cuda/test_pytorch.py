"""PyTorch on a real GPU, with the Python that runs these tests."""

import sys

import pytest
from support import corpus
from support.cuda import needs_gpu
from support.hosts import warnings
from support.running import marked_line
from support.torch_cases import CASES, cases_in, check_case, watch_case

pytestmark = needs_gpu


def on_cuda(source):
    """Moves a script of the corpus to the GPU, and keeps its line numbers."""
    source = source.replace("import torch\n", 'import torch; torch.set_default_device("cuda")\n')
    source = source.replace('"cpu"', '"cuda"')
    return source.replace("from_numpy(table)", "from_numpy(table).cuda()")


@pytest.mark.parametrize("case", corpus.corpus_cases("torch", "blame"), ids=str)
def test_corpus(case, gpu):
    run = corpus.check_case(case, gpu, sys.executable, rewrite=on_cuda)
    assert run.report["processes"][0]["gpu"]["kernel"]["calls"] > 20
    assert run.report["processes"][0]["unwatched"] == []


def test_cases(gpu):
    """One test, as the cases share one import of PyTorch."""
    failures = []
    for case in cases_in("on_cuda"):
        try:
            check_case(case, watch_case(case, sys.executable))
        except AssertionError as failure:
            failures.append(f"{case}: {failure}")
    assert not failures, "\n".join(failures)


def run_program(gpu, name, **variables):
    run = gpu.watch(sys.executable, "-B", CASES / "on_cuda.py", name, **variables)
    assert run.returncode == 0, run.stderr
    return run


def test_every_kernel_that_cupti_sees_was_seen_launching(gpu):
    run = run_program(gpu, "varied_model", TFC_CUPTI=1)
    assert warnings(run.stderr) == []
    totals = run.report["processes"][0]["gpu"]
    print(
        "launches seen, and timed by CUPTI:", totals["kernel"]["calls"], totals["kernel"]["timed"]
    )
    kernels = [place for place in totals["places"] if place["kind"] == "kernel"]
    assert [place for place in kernels if place["calls"] != place["timed"]] == []
    assert totals["kernel"]["calls"] > 300
    assert any("at::native" in place["name"] and place["op"] == "aten::relu" for place in kernels)


def test_the_profiler_still_works(gpu):
    assert int(run_program(gpu, "profiled").stdout) > 0


def test_stop_spares_the_weights(gpu):
    assert run_program(gpu, "stopped", TFC_CHECK_NUMERICS="stop").stdout == "True\n"


@pytest.mark.parametrize("case", corpus.corpus_cases("torch", "blame"), ids=str)
def test_corpus_under_guard(case, gpu):
    corpus.check_case(case, gpu, sys.executable, rewrite=on_cuda, TFC_SCAN="guard")


def test_a_device_side_assertion_is_traced_to_its_birth(gpu):
    first = run_program(gpu, "asserted").report["harmless"][0]
    assert first["escaped"]
    assert first["source"]["line"] == marked_line(CASES / "on_cuda.py", "# asserted")
