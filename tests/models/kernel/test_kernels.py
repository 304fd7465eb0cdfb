from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.kernel.kernels import compute_median_distance, compute_squared_distances
from tests.models.helpers import create_model, fit_model, simulate_training_set


def test_squared_distances_match_scipy():
    a, b = np.random.default_rng(0).normal(size=(2, 7, 3))
    np.testing.assert_allclose(compute_squared_distances(a, b), cdist(a, b, "sqeuclidean"))


def test_median_distance_uses_the_lower_median():
    points = np.array([[0.0], [1], [3], [7]])  # 1, 2, 3, 4, 6 and 7 apart
    assert compute_median_distance(compute_squared_distances(points, points)) == 3


@pytest.mark.parametrize("name", ["svm", "lapsvm", "mkl_cox"])
def test_effects_match_the_directional_derivative(name):
    training = simulate_training_set(60, {"a": 12, "b": 7})
    inputs = training.inputs
    kernel_model = fit_model(create_model(name, features=10), training)
    effects = kernel_model.effects(inputs)
    directions = {view: np.random.default_rng(0).normal(size=x.shape[1]) for view, x in inputs.views.items()}

    def compute_mean_risk(step):
        views = {view: x + step * directions[view] for view, x in inputs.views.items()}
        covariates = inputs.covariates.astype(float) + step
        return kernel_model.predict(replace(inputs, views=views, covariates=covariates)).mean()

    slope = sum(effects.views[view] @ directions[view] for view in directions) + effects.covariates.sum()
    assert slope == pytest.approx((compute_mean_risk(1e-5) - compute_mean_risk(-1e-5)) / 2e-5, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("mkl_cox", {"penalty": 0}, "model.penalty must be a number above 0"),
        ("svm", {"ambient": [1, 0]}, "model.ambient must be a list of numbers above 0"),
        ("svm", {"intrinsic": []}, "model.intrinsic must hold at least one"),
    ],
)
def test_invalid_penalties_are_rejected(name, parameters, message):
    with pytest.raises(MdjlError, match=message):
        create_model(name, **parameters)
