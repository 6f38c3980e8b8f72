import pytest
from support.tensorflow_cases import CASES


@pytest.mark.slow
@pytest.mark.parametrize("model", ["MobileNetV2", "ResNet50"])
def test_keras_applications_are_silent_and_bit_identical(runner, setup, model):
    command = setup.python, CASES / "applications.py", model
    plain = runner.plain(*command, **setup.variables)
    watched = runner.watch(*command, **setup.variables)
    assert plain.returncode == watched.returncode == 0, watched.stderr
    assert watched.stdout == plain.stdout
    assert watched.findings == []
    assert watched.report["steps"] == 3
    assert watched.report["processes"][0]["unwatched"] == []
