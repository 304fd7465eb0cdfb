"""Test over splits whether held-out risks add to the covariates in a Cox model.

This is the score-test counterpart of the likelihood-ratio test in an external cohort. The covariates'
coefficients come from the whole cohort, because one test set may have too few events to estimate them.
Within each test set the risk is made orthogonal to the covariates (Neyman's C(alpha) test), so the error of
those coefficients has no first-order effect, and neither has a risk that only reweights the covariates.
"""

from collections.abc import Sequence

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.cox import fit_clinical_cox
from mdjl_cli.stats.resampling.score_tests import combine_scores, compute_normal_p, compute_score_correlations
from mdjl_cli.stats.resampling.splits import build_test_mask
from mdjl_cli.stats.risk_sets import RiskSets

# Below this fraction of its information, what the covariates leave of a risk is rounding error.
MIN_RESIDUAL_INFORMATION = 1e-8


def compute_added_value_p(
    outcomes: Outcomes,
    covariates: np.ndarray,
    tests: Sequence[np.ndarray],
    risks: Sequence[np.ndarray],
    pooled: bool = False,
) -> float:
    """Compute the p-value against a coefficient of 0 for the held-out risk, adjusted for `covariates`.

    It is two-sided, and 1 where the adjusted association is negative or the risks depend on `covariates`
    alone.

    Args:
        outcomes: those of the whole cohort.
        covariates: (patients, columns) standardised, without missing values.
        tests: each test set's rows of the cohort.
        risks: per test set, (rows, columns): the model's risk, then any further scores to adjust for.
        pooled: true if the only test set concatenates the out-of-fold predictions of all folds.
    """
    log_hazard = covariates @ fit_clinical_cox(covariates, outcomes)
    statistics = [
        _compute_efficient_score(outcomes.take(test), log_hazard[test], np.hstack([risk, covariates[test]]))
        for test, risk in zip(tests, risks, strict=True)
    ]
    scores, variances = np.array(statistics).T
    correlations = compute_score_correlations(build_test_mask(tests, len(outcomes)), pooled)
    z = combine_scores(scores, variances, correlations)
    return 1.0 if np.isnan(z) else compute_normal_p(z, positive_only=True)


def _compute_efficient_score(
    outcomes: Outcomes, log_hazard: np.ndarray, x: np.ndarray
) -> tuple[float, float]:
    """Return the score of column 0 of `x` given the other columns, and its variance.

    The scale of a risk differs between splits, so both are rescaled to a variance of the event count.
    """
    n_events = int(outcomes.event.sum())
    if not n_events or not np.ptp(x[:, 0]):
        return 0.0, 0.0
    x = (x - x.mean(axis=0)) / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
    risk_sets = RiskSets(outcomes)
    expected, means = risk_sets.expected(log_hazard), risk_sets.compute_means(x, log_hazard)
    score = x.T @ (outcomes.event - expected)
    information = (x.T * expected) @ x - means.T @ means
    slopes = np.linalg.lstsq(information[1:, 1:], information[1:, 0], rcond=MIN_RESIDUAL_INFORMATION)[0]
    variance = information[0, 0] - slopes @ information[1:, 0]
    if variance <= MIN_RESIDUAL_INFORMATION * n_events:
        return 0.0, 0.0
    return float((score[0] - slopes @ score[1:]) * np.sqrt(n_events / variance)), float(n_events)
