"""Measure how much of a model's risk is training noise, from the patients whom several splits test."""

from collections.abc import Sequence

import numpy as np

MIN_DEGREES_OF_FREEDOM = 10  # with fewer repeated predictions, the instability is not estimated


def standardize_test_risks(
    tests: Sequence[np.ndarray], risks: Sequence[np.ndarray], n_patients: int
) -> np.ndarray:
    """Return (test sets, patients) `risks` as z-scores within each test set, and 0 outside it."""
    standardized = np.zeros((len(tests), n_patients))
    for row, test, risk in zip(standardized, tests, risks, strict=True):
        if np.isfinite(risk).all() and np.ptp(risk):
            row[test] = (risk - risk.mean()) / risk.std()
    return standardized


def compute_instability(risks: np.ndarray, tested: np.ndarray, training_overlap: float) -> float:
    """Estimate the fraction of the variance of `risks` that is due to the choice of training patients.

    Two linear models fitted to noise correlate by `training_overlap`, which gives 1. A fixed score gives 0.
    The result is NaN if the test sets share too few patients.

    Args:
        risks: (test sets, patients), 0 outside the test set.
        tested: (test sets, patients) mask of the test patients.
        training_overlap: the mean fraction of their training patients that two splits share.
    """
    mask = tested.astype(float)
    pairs = np.triu_indices(len(mask), k=1)
    n_shared = mask @ mask.T
    if np.maximum(n_shared[pairs] - 1, 0).sum() < MIN_DEGREES_OF_FREEDOM or training_overlap >= 1:
        return np.nan
    # Element (s, t) of each matrix is a sum over the patients whom both s and t test.
    sums, counts = risks @ mask.T, np.maximum(n_shared, 1)
    products = risks @ risks.T - sums * sums.T / counts
    squares = np.maximum(risks**2 @ mask.T - sums**2 / counts, 0)
    total = np.sqrt(squares * squares.T)[pairs].sum()
    return max(float(1 - products[pairs].sum() / total), 0.0) / (1 - training_overlap) if total else np.nan
