"""Fit one Cox model per feature, each with the same covariates, as a batch of Newton iterations.

The estimates equal those of `fit_efron`, which takes milliseconds per call and so is too slow for a view.
"""

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.preprocessing.columns import split_columns
from mdjl_cli.stats.efron import DIVERGENCE_THRESHOLD, RIDGE
from mdjl_cli.stats.risk_sets import RiskSets

CELLS_PER_BLOCK = 200_000
MAX_ITERATIONS = 40
MAX_LOG_HAZARD_STEP = 4.0  # of any patient in one iteration, which keeps outliers from derailing it
CONVERGENCE_TOLERANCE = 1e-6  # of the Newton decrement; the last step is still taken
RANK_TOLERANCE = 1e-5


def estimate_log_hazard_ratios(
    values: np.ndarray, covariates: np.ndarray, outcomes: Outcomes
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the log hazard ratio per unit of each of the (n, p) `values`, given the (n, c) `covariates`.

    Returns:
        The (p,) estimates and their standard errors; NaN where a column has no finite estimate.
    """
    risk_sets, patient_count = RiskSets(outcomes), len(values)
    basis = _compute_orthogonal_basis(covariates.astype(float))
    start = np.zeros(basis.shape[1] + 1)
    if basis.shape[1]:
        start[:-1] = _maximise_likelihoods(basis[:, None], risk_sets, start[:-1])[0][0]
    estimates, errors = np.full((2, values.shape[1]), np.nan)
    for block in split_columns(values.shape[1], patient_count * len(start), CELLS_PER_BLOCK, min_width=1):
        columns = values[:, block].astype(float)
        sds = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), np.inf)
        x = np.empty((*columns.shape, len(start)))
        x[..., :-1], x[..., -1] = basis[:, None], (columns - columns.mean(axis=0)) / sds
        coefficients, block_errors = _maximise_likelihoods(x, risk_sets, start)
        is_finite = np.maximum(block_errors, np.abs(coefficients[:, -1])) < DIVERGENCE_THRESHOLD
        estimates[block] = np.where(is_finite, coefficients[:, -1] / sds, np.nan)
        errors[block] = np.where(is_finite, block_errors / sds, np.nan)
    return estimates, errors


def _compute_orthogonal_basis(covariates: np.ndarray) -> np.ndarray:
    """Compute uncorrelated columns of unit SD that span `covariates`, whose indicators are collinear."""
    vectors, singular_values, _ = np.linalg.svd(covariates - covariates.mean(axis=0), full_matrices=False)
    scale = np.sqrt(len(covariates))
    return scale * vectors[:, singular_values > RANK_TOLERANCE * scale]


def _maximise_likelihoods(
    x: np.ndarray, risk_sets: RiskSets, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the (n, models, d) `x`; return the coefficients and the last one's error, NaN if not converged."""
    coefficients, errors = np.tile(start, (x.shape[1], 1)), np.full(x.shape[1], np.nan)
    active = np.arange(x.shape[1])
    for _ in range(MAX_ITERATIONS):
        gradient, information = _compute_derivatives(x, coefficients[active], risk_sets)
        covariance = np.linalg.inv(information + RIDGE * np.eye(len(start)))
        step = np.einsum("mde,me->md", covariance, gradient)
        largest_change = np.abs(np.einsum("nmd,md->nm", x, step)).max(axis=0)
        coefficients[active] += step / (largest_change[:, None] / MAX_LOG_HAZARD_STEP).clip(min=1)
        converged = np.einsum("md,md->m", gradient, step) < CONVERGENCE_TOLERANCE
        errors[active[converged]] = np.sqrt(np.abs(covariance[converged, -1, -1]))
        if converged.all():
            break
        if converged.any():
            active, x = active[~converged], x[:, ~converged]
    return coefficients, errors


def _compute_derivatives(
    x: np.ndarray, coefficients: np.ndarray, risk_sets: RiskSets
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each model's (d,) gradient and (d, d) information of Efron's partial log-likelihood."""
    event_rows, fractions = risk_sets.event_rows, risk_sets.tie_fractions[:, None]
    risk = np.einsum("nmd,md->nm", x, coefficients)
    weights = np.exp(risk - risk.max(axis=0))
    weighted = weights[..., None] * x
    totals = risk_sets.sum_at_risk(weights) - fractions * risk_sets.sum_tied(weights[event_rows])
    hazards = 1 / totals.clip(min=1e-250)
    sums = risk_sets.sum_at_risk(weighted) - fractions[..., None] * risk_sets.sum_tied(weighted[event_rows])
    means = (sums * hazards[..., None]).transpose(1, 0, 2)
    cumulative = np.column_stack([risk_sets.sum_over_events(hazard) for hazard in hazards.T])
    cumulative[event_rows] -= risk_sets.sum_tied(hazards * fractions)
    second_moments = (weighted * cumulative[..., None]).transpose(1, 2, 0) @ x.transpose(1, 0, 2)
    return x[event_rows].sum(axis=0) - means.sum(axis=1), second_moments - means.transpose(0, 2, 1) @ means
