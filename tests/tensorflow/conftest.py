import pytest
from support.tensorflow_cases import SETUPS, Batch


@pytest.fixture(scope="session", params=SETUPS, ids=str)
def setup(request):
    """The newest TensorFlow with oneDNN, and in long runs without it and an old release too."""
    return request.param


@pytest.fixture(scope="session")
def batch(setup, tmp_path_factory):
    """Runs a file of cases, once for all the tests that ask in the same way."""
    done = {}

    def run(file, *names, **settings):
        key = (file, names, tuple(settings.items()))
        if key not in done:
            done[key] = Batch(tmp_path_factory.mktemp("cases"), setup, file, *names, **settings)
        return done[key]

    return run
