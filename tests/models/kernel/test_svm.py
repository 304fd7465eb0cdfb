import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.svm import LinearSVC

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.kernel.hinge import compute_laplacian, fit_grid
from mdjl_cli.models.kernel.kernels import compute_eigenfeatures
from tests.models.helpers import (
    create_model,
    fit_model,
    has_equal_risks,
    simulate_training_set,
    with_outcomes,
)


@pytest.mark.parametrize(("ambient", "intrinsic"), [(1, 0), (0.01, 1), (0.1, 100), (100, 0.1)])
def test_lapsvm_objective_matches_scipy_minimize(ambient, intrinsic):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 5))
    y = np.sign(x[:, 0] + rng.normal(0, 0.5, 40)) * (np.arange(40) < 25)
    squared = cdist(x, x, "sqeuclidean")
    kernel, graph = np.exp(-squared / 4), compute_laplacian(squared, 5)

    def compute_objective(parameters):
        f = kernel @ parameters[:-1]
        hinge = ((1 - y * (f + parameters[-1])).clip(0) ** 2)[y != 0].sum()
        return (hinge + ambient * parameters[:-1] @ f + intrinsic * f @ graph @ f) / 2

    alpha, bias = next(fit_grid(compute_eigenfeatures(kernel), graph, y, [(ambient, intrinsic)]))
    assert compute_objective(np.r_[alpha, bias]) == pytest.approx(
        minimize(compute_objective, np.zeros(41)).fun, rel=1e-5
    )


def test_linear_svm_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 4))
    y = np.sign(x[:, 0] + rng.normal(0.3, 1, 60))
    alpha, bias = next(fit_grid(compute_eigenfeatures(x @ x.T), None, y, [(2, 0)]))
    expected = LinearSVC(C=1 / 4, intercept_scaling=1000, tol=1e-10).fit(x, y).decision_function(x)
    np.testing.assert_allclose(x @ x.T @ alpha + bias, expected, atol=1e-4)


def test_only_the_graph_separates_two_moons_from_a_few_labels():
    x, moon = make_moons(200, noise=0.05, random_state=0)
    y = np.zeros(200)
    y[np.flatnonzero(moon == 0)[:2]], y[np.flatnonzero(moon == 1)[:2]] = -1, 1
    squared = cdist(x, x, "sqeuclidean")

    def compute_accuracy(kernel, graph, intrinsic):
        alpha, bias = next(fit_grid(compute_eigenfeatures(kernel), graph, y, [(0.01, intrinsic)]))
        return np.mean((kernel @ alpha + bias > 0) == moon)

    assert compute_accuracy(np.exp(-squared / 0.25), compute_laplacian(squared, 6), 10) == 1
    assert max(compute_accuracy(np.exp(-squared / 0.25), None, 0), compute_accuracy(x @ x.T, None, 0)) < 0.92


@pytest.mark.parametrize("name", ["svm", "lapsvm"])
def test_undersized_class_is_rejected_with_the_class_counts(name):
    training = with_outcomes(simulate_training_set(20), time=np.arange(1.0, 21), event=np.arange(20) != 0)
    with pytest.raises(MdjlError, match="2 training patients had the event, 17 did not and 1 are unlabelled"):
        fit_model(create_model(name, horizon=3.5), training)


def test_defaults_set_the_feature_counts_and_the_horizon():
    training = simulate_training_set(60, {"mrna": 80, "miRNA": 80})
    svm = fit_model(create_model("svm"), training)
    assert {view: len(columns) for view, columns in svm.selected_.items()} == {"mrna": 50, "miRNA": 20}
    assert svm.horizon_ == np.median(training.outcomes.time[training.outcomes.event])


@pytest.mark.parametrize(("name", "learns"), [("svm", False), ("lapsvm", True)])
def test_only_the_laplacian_svm_learns_from_unlabelled_patients(name, learns):
    training, changed = simulate_training_set(80), simulate_training_set(80)
    before = fit_model(create_model(name, intrinsic=[1]), training)
    changed.inputs.views["mrna"][~training.outcomes.event & (training.outcomes.time < before.horizon_)] *= -1
    after = fit_model(create_model(name, intrinsic=[1]), changed)
    assert has_equal_risks(before, after, training.inputs) != learns
    assert bool(before.patient_values()) == learns
