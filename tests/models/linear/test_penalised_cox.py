from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from mdjl_cli.models.linear.lasso import create_lasso_solver
from mdjl_cli.models.linear.penalty_path import InnerFolds, create_ridge_solver, evaluate_penalty_path
from mdjl_cli.stats.risk_sets import RiskSets
from tests.models.helpers import create_model, fit_model, simulate_training_set, with_outcomes


def compute_reference_loss(risk, training):
    at_risk = training.outcomes.time >= training.outcomes.time[training.outcomes.event, None]
    return np.log(at_risk @ np.exp(risk)).sum() - risk[training.outcomes.event].sum()


@pytest.mark.parametrize("n_patients", [30, 90])
def test_ridge_matches_scipy_minimize_in_primal_and_dual_form(n_patients):
    training = simulate_training_set(n_patients, {"a": 40, "b": 20})
    ridge = fit_model(create_model("ridge_cox"), training)
    x = np.hstack([training.inputs.covariates, *training.inputs.views.values()], dtype=float)
    penalty = np.r_[np.ones(3), np.full(60, ridge.penalty_)]
    result = minimize(lambda b: compute_reference_loss(x @ b, training) + penalty @ b**2 / 2, np.zeros(63))
    np.testing.assert_allclose(ridge.predict(training.inputs), x @ result.x, atol=1e-3)


def test_the_lasso_meets_its_optimality_conditions():
    training = simulate_training_set(60, {"a": 300})
    x = training.inputs.views["a"].astype(float)
    beta = create_lasso_solver(0)(x, RiskSets(training.outcomes), 0.1, None)
    slope = approx_fprime(beta, lambda b: compute_reference_loss(x @ b, training) / 60)
    assert 0 < np.count_nonzero(beta) < 60
    np.testing.assert_allclose(slope[beta != 0], -0.1 * np.sign(beta[beta != 0]), atol=1e-3)
    assert np.abs(slope[beta == 0]).max() < 0.101


def test_lasso_requires_only_selected_features_and_reports_effects_for_all():
    training = simulate_training_set(120)
    inputs = training.inputs
    lasso = fit_model(create_model("lasso_cox"), training)
    assert 0 < sum(map(len, lasso.features_.values())) < 40
    risk = lasso.predict(inputs.select(lasso.features_, lasso.covariate_names_))
    effects = lasso.compute_outputs(inputs, np.arange(120)).effects
    by_view = [values @ effects.views[view] for view, values in inputs.views.items()]
    np.testing.assert_allclose(sum(by_view) + inputs.covariates @ effects.covariates, risk, atol=1e-10)


def test_inner_folds_do_not_split_groups():
    groups = np.arange(60) % 3
    inner_folds = InnerFolds(replace(simulate_training_set(60), groups=groups), 5)
    assert sorted(np.unique(groups[~fold.train]).tolist() for fold in inner_folds.folds) == [[0], [1], [2]]


def test_a_penalty_that_overflows_is_dropped_and_recorded():
    time, notes = np.arange(1.0, 31), []
    inner_folds = InnerFolds(with_outcomes(simulate_training_set(30), time=time, event=np.ones(30, bool)), 3)
    separating = np.c_[-time, -time]
    assert list(
        evaluate_penalty_path(separating, inner_folds, [1e3, 0.0, 1e2], create_ridge_solver(0), notes)
    ) == [1e3, 1e2]
    assert "dropped" in notes[0]
