import pytest
from support.cuda import PROGRAMS, CudaRunner


@pytest.fixture
def gpu(tmp_path):
    """A runner whose programs find a CUDA driver."""
    if not (PROGRAMS / "hosts").exists():
        pytest.skip("built without the CUDA toolkit")
    return CudaRunner(tmp_path)
