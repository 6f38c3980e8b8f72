import pytest
from support.running import python_with


@pytest.fixture(params=["torch", pytest.param("torch-old", marks=pytest.mark.slow)])
def python(request):
    """An interpreter with the newest PyTorch, and in long runs one with an old release too."""
    return python_with(request.param)
