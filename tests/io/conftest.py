import pytest

from tests.io.studies import SyntheticTrial


@pytest.fixture
def trial(tmp_path):
    return SyntheticTrial(tmp_path)
