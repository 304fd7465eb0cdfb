import pytest

import mdjl_cli as mdjl
from tests.prediction.cohorts import TRAINING, build_cohort


@pytest.fixture(scope="session")
def ridge():
    return mdjl.fit(build_cohort(TRAINING), "ridge_cox", workers=1)
