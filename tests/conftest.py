import os
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="session")
def real_data():
    directory = os.environ.get("MDJL_TEST_DATA")
    if not directory:
        pytest.skip("needs real data: set MDJL_TEST_DATA to the directory with snf/, cohorts/ and expected/")
    return Path(directory).resolve()


@pytest.fixture
def float64():
    import torch

    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture(scope="session", autouse=True)
def limit_blas_threads():
    """The tests run in one process per core, where BLAS threads would only contend."""
    import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that it is limited too

    with threadpool_limits(1):
        yield
