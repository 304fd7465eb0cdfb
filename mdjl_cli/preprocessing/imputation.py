"""Imputation of missing values from the k nearest training patients.

The result is that of scikit-learn's `KNNImputer`, which loops over features and so is slow on wide views.
"""

import numpy as np

from mdjl_cli.preprocessing.columns import has_missing_values
from mdjl_cli.preprocessing.ties import RELATIVE_TOLERANCE, argsort_with_ties

PATIENT_BLOCK_SIZE = 2048
FEATURE_BLOCK_SIZE = 1024
PRODUCT_TOLERANCE = 1e-10  # the float64 rounding error of a distance, which varies with the batch


def impute_missing_values(
    scores: np.ndarray,
    donors: np.ndarray | None,
    neighbours: int,
    tolerance: np.ndarray | float = RELATIVE_TOLERANCE,
) -> np.ndarray:
    """Impute missing z-scores. Return `scores` itself if none is missing, otherwise a copy.

    Args:
        scores: (n, p) with NaN for missing values.
        donors: (m, p) the training patients' z-scores, with NaN for missing values.
        neighbours: the number of nearest donors with the feature whose mean is imputed. The training mean,
            0, is imputed if there is no such donor or the patient has no observed value.
        tolerance: the rounding error of each feature's z-scores. Donors whose distances differ by no more
            than the resulting error are ordered by index.
    """
    if not has_missing_values(scores):
        return scores
    is_missing = np.isnan(scores)
    result = np.where(is_missing, np.float32(0), scores)
    if donors is None:
        return result
    error = np.sqrt(np.mean(np.square(tolerance)))
    receivers = np.flatnonzero(is_missing.any(1) & ~is_missing.all(1))
    for start in range(0, len(receivers), PATIENT_BLOCK_SIZE):
        rows = receivers[start : start + PATIENT_BLOCK_SIZE]
        for row, distances in zip(rows, _compute_distances(scores, rows, donors), strict=True):
            # The errors of the features are independent, so they average out in a mean over many.
            margin = 4 * error * np.sqrt(distances / scores.shape[1]) + error**2 + PRODUCT_TOLERANCE
            nearest_first = argsort_with_ties(distances, margin)[: np.isfinite(distances).sum()]
            columns = np.flatnonzero(is_missing[row])
            result[row, columns] = _average_nearest_donors(donors, nearest_first, columns, neighbours)
    return result


def _compute_distances(scores: np.ndarray, rows: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Compute (rows, donors) mean squared differences over jointly observed features; inf if none."""
    total, shared_counts = np.zeros((2, len(rows), len(donors)))
    for start in range(0, scores.shape[1], FEATURE_BLOCK_SIZE):
        block = slice(start, start + FEATURE_BLOCK_SIZE)
        a, a_observed = _mask_missing(scores[rows, block])
        b, b_observed = _mask_missing(donors[:, block])
        total += np.square(a) @ b_observed.T + a_observed @ np.square(b).T - 2 * (a @ b.T)
        shared_counts += a_observed @ b_observed.T
    mean = np.divide(total, shared_counts, out=np.full_like(total, np.inf), where=shared_counts > 0)
    return mean.clip(0)


def _mask_missing(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` in float64 with 0 for NaN, and an indicator of the observed values."""
    is_observed = ~np.isnan(values)
    return np.where(is_observed, values, 0).astype(float), is_observed.astype(np.float32)


def _average_nearest_donors(
    donors: np.ndarray, order: np.ndarray, columns: np.ndarray, count: int
) -> np.ndarray:
    """Average the first `count` observed values of `donors` in `order`, per column; 0 if none."""
    total, donor_counts = np.zeros((2, len(columns)))
    start, stop = 0, 2 * count
    while start < len(order) and len(incomplete := np.flatnonzero(donor_counts < count)):
        values = donors[order[start:stop, None], columns[incomplete]]
        is_observed = ~np.isnan(values)
        used = is_observed & (donor_counts[incomplete] + is_observed.cumsum(0) <= count)
        total[incomplete] += values.sum(0, dtype=float, where=used)
        donor_counts[incomplete] += used.sum(0)
        start, stop = stop, 4 * stop
    return total / np.maximum(donor_counts, 1)
