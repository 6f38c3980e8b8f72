"""Fixtures that every end-to-end test shares."""

import pytest
from support.running import Runner


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)
