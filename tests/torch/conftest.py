import pytest
from support.running import python_with

OLD = [pytest.param(name, marks=pytest.mark.slow) for name in ("torch-old", "torch-oldest")]


@pytest.fixture(params=["torch", *OLD])
def python(request):
    """An interpreter with the newest PyTorch, and in long runs others with old releases."""
    return python_with(request.param)
