"""Compare the ensemble's closed forms with direct reference implementations."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from mdjl_cli.models.ensemble.design import Design
from mdjl_cli.models.ensemble.likelihood import BASELINE_VARIANCE, QuadraticLikelihood, fit_pilot_risk
from mdjl_cli.models.ensemble.members import Members, draw_members
from mdjl_cli.models.ensemble.terms import PSEUDO_FEATURES, ViewTerms
from mdjl_cli.models.ensemble.weights import compute_member_weights, resample_members
from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.cox import fit_cox
from mdjl_cli.stats.risk_sets import RiskSets

PATIENT_COUNT, FEATURE_COUNT = 30, 7


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def scores(rng):
    values = rng.standard_normal((PATIENT_COUNT, FEATURE_COUNT), np.float32) + rng.standard_normal(
        (PATIENT_COUNT, 1), np.float32
    )
    values[:3] = 0  # the view is missing for these patients
    return values


def compute_reference_terms(scores):
    size = FEATURE_COUNT + PSEUDO_FEATURES

    def scale_rows(x):
        return x / np.sqrt(((x**2).sum(1, keepdims=True) + PSEUDO_FEATURES) / size)

    level = scores.sum(1, keepdims=True) / size
    return {
        "profile": scale_rows(scores - level),
        "extremes": abs(scale_rows(scores)),
        "level": level,
        "linear": scores,
    }


def compute_reference_risk(scores, coefficients):
    return sum(
        values @ coefficients[term] for term, values in compute_reference_terms(scores.astype(float)).items()
    )


def test_risk_and_gradient_match_the_reference(rng, scores):
    coefficients = {
        term: rng.standard_normal(x.shape[1]) for term, x in compute_reference_terms(scores).items()
    }
    view = ViewTerms.from_scores(scores)
    np.testing.assert_allclose(
        view.compute_risk(coefficients), compute_reference_risk(scores, coefficients), atol=1e-12
    )
    differences = [
        compute_reference_risk(scores + step, coefficients)
        - compute_reference_risk(scores - step, coefficients)
        for step in 1e-6 * np.eye(FEATURE_COUNT)
    ]
    slopes = np.sum(np.array(differences)[:, 3:], axis=1) / 2e-6 / PATIENT_COUNT
    np.testing.assert_allclose(view.compute_mean_gradient(coefficients), slopes, atol=1e-7)


def test_kernels_and_dual_conversion_match_the_reference(rng, scores):
    view, duals = ViewTerms.from_scores(scores), rng.standard_normal((2, PATIENT_COUNT))
    for term, dual in zip(("profile", "extremes"), duals, strict=True):
        values = compute_reference_terms(scores)[term]
        values[3:] -= values[3:].mean(0)
        np.testing.assert_allclose(view.compute_kernel(term), values @ values.T, atol=1e-4)
        np.testing.assert_allclose(view.convert_duals(*duals)[term], dual @ values, atol=1e-4)


def test_pilot_risk_matches_ridge_cox(rng):
    x = rng.standard_normal((80, 5))
    x[0, 0] = 9  # the z-score of a rare category
    risk_sets = RiskSets(Outcomes(rng.exponential(np.exp(-x[:, 0] - x[:, 1])), rng.random(80) < 0.7))
    pilot, exact = fit_pilot_risk(x @ x.T / 4, risk_sets), x @ fit_cox(x, risk_sets, 4.0)
    assert (pilot - exact).std() < 0.02 * exact.std()


def test_weights_are_marginal_likelihoods(rng, scores):
    design = Design.from_views([ViewTerms.from_scores(scores)], rng.standard_normal((PATIENT_COUNT, 2)))
    variances = draw_members(design, [FEATURE_COUNT], 20, rng).variances
    members = Members(variances, rng.standard_normal((20, 3)) / 5)
    rows, sqrt_weights = np.arange(5, PATIENT_COUNT), rng.uniform(0.2, 1.5, PATIENT_COUNT - 5)
    quadratic = QuadraticLikelihood(sqrt_weights, rng.standard_normal(PATIENT_COUNT - 5))
    densities = [
        multivariate_normal.pdf(
            quadratic.response,
            sqrt_weights * (design.columns[rows] @ means),
            np.eye(len(rows))
            + np.outer(sqrt_weights, sqrt_weights)
            * (design.compute_covariance(variance, rows) + BASELINE_VARIANCE),
        )
        for variance, means in zip(*members, strict=True)
    ]
    weights = compute_member_weights(design, members, rows, quadratic, rng)
    np.testing.assert_allclose(weights, densities / np.sum(densities), rtol=1e-3)


def test_resampling_preserves_member_weights():
    weights = np.array([0.25, 0, 0.5, 1e-9, 0.25 - 1e-9])
    for n_patients in (50, 10_000):
        assert resample_members(weights, np.array([4, 2, 3, 0, 1]), n_patients) == {0: 0.25, 2: 0.5, 4: 0.25}
