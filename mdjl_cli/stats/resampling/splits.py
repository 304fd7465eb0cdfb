"""Combine per-split scores into estimates, intervals and p-values. NaN marks an undefined split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from mdjl_cli.stats.intervals import compute_two_sided_p, compute_wald_interval
from mdjl_cli.stats.score import ALPHA

ZERO_TOLERANCE = 1e-12
# Feature selection adds a cohort-level variance that is common to all splits. It is estimated as this
# fraction of the between-split variance; scripts/bench_intervals.py measures the resulting coverage.
COHORT_VARIANCE_FRACTION = 0.2


class Estimate(NamedTuple):
    """A mean over `n` splits with their SD, its interval, and the two-sided p-value against no effect."""

    n: int
    mean: float
    sd: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan


def build_test_mask(tests: Sequence[np.ndarray], n_patients: int) -> np.ndarray:
    """Build the (splits, patients) mask of test patients from `tests`, each split's test rows."""
    tested = np.zeros((len(tests), n_patients), dtype=bool)
    for row, test in zip(tested, tests, strict=True):
        row[test] = True
    return tested


class SplitOverlaps(NamedTuple):
    """The (splits, splits) fractions that two splits have in common.

    Attributes:
        test, training: of their test patients, and of their training patients.
        pairs: of their pairs of a training patient and a test patient, in either role.
    """

    test: np.ndarray
    training: np.ndarray
    pairs: np.ndarray


def compute_split_overlaps(tested: np.ndarray) -> SplitOverlaps:
    """Compute the overlaps from the (splits, patients) test mask. All others are training patients.

    On noise, a score is a sum over the pairs of a training patient and a test patient, so two splits
    correlate by their overlap in `pairs`. That is 0.42 for random 70/30 splits, and 1/(K - 1) for K folds.
    The scores of a model that needs no training correlate by the overlap in `test`.
    """
    tested = tested.astype(float)
    n_test = tested.sum(axis=1)
    n_train = tested.shape[1] - n_test
    test_both = tested @ tested.T
    test_only = n_test[:, None] - test_both
    train_both = n_train[:, None] - test_only.T
    shared_pairs = test_both * train_both + test_only * test_only.T
    counts = [(test_both, n_test), (train_both, n_train), (shared_pairs, n_test * n_train)]
    return SplitOverlaps(*(shared / np.sqrt(np.outer(sizes, sizes)) for shared, sizes in counts))


def average_over_pairs(matrix: np.ndarray) -> float:
    """Average the symmetric (splits, splits) `matrix` over the pairs of distinct splits."""
    return float(matrix[np.triu_indices(len(matrix), k=1)].mean())


def compute_split_correlation(tested: np.ndarray) -> float:
    """Compute the mean correlation of two splits' scores: the larger of the `pairs` and `test` overlaps."""
    overlaps = compute_split_overlaps(tested)
    return max(average_over_pairs(overlaps.pairs), average_over_pairs(overlaps.test))


def compute_variance_of_mean(values: np.ndarray, correlation: float, selects_features: bool) -> float:
    """Compute Nadeau and Bengio's (2003) variance of the mean of correlated `values`.

    With `selects_features`, the cohort-level variance of feature selection is added.
    """
    return float(values.var(ddof=1)) * (
        1 / len(values) + correlation / (1 - correlation) + COHORT_VARIANCE_FRACTION * selects_features
    )


def compute_student_estimate(
    values: np.ndarray, error: float, degrees_of_freedom: float, bounds: tuple[float, float], alpha: float
) -> Estimate:
    """Return the mean of `values` with Student's interval, clipped to `bounds`, and its p-value against 0."""
    mean = float(values.mean())
    margin = error * stdtrit(degrees_of_freedom, 1 - alpha / 2)
    low, high = np.clip([mean - margin, mean + margin], *bounds).tolist()
    p = compute_two_sided_p(
        mean * (abs(mean) > ZERO_TOLERANCE), error * (error > ZERO_TOLERANCE), degrees_of_freedom
    )
    return Estimate(len(values), mean, compute_sample_sd(values), low, high, p)


def estimate_corrected_mean(
    values: np.ndarray,
    tested: np.ndarray,
    bounds: tuple[float, float],
    alpha: float = ALPHA,
    selects_features: bool = True,
) -> Estimate:
    """Estimate the mean of a score over splits, with an interval and test corrected for their overlap.

    There is no interval for one split, or for two halves, whose correlation is 1. Harrell's C uses
    `ResampledConcordance`, whose interval is narrower with few splits.

    Args:
        values: (splits,) the scores, or two runs' differences for a paired test.
        tested: (splits, patients) mask of the test patients.
        bounds: the range of `values`. From 0 to 1, the interval is found on the logit scale.
        alpha: one minus the confidence level.
        selects_features: false if the model is known to select no features by outcome.
    """
    defined = ~np.isnan(values)
    values = values[defined]
    correlation = compute_split_correlation(tested[defined]) if len(values) > 1 else 1.0
    if correlation > 1 - ZERO_TOLERANCE:
        return Estimate(
            len(values), float(values.mean()) if len(values) else np.nan, compute_sample_sd(values)
        )
    error = np.sqrt(compute_variance_of_mean(values, correlation, selects_features))
    estimate = compute_student_estimate(values, error, len(values) - 1, bounds, alpha)
    if bounds == (0, 1) and 0 < estimate.mean < 1:
        interval = compute_wald_interval(estimate.mean, error, "proportion", len(values) - 1, alpha)
        return estimate._replace(low=interval.low, high=interval.high)
    return estimate


def compute_sample_sd(values: np.ndarray) -> float:
    """Compute the sample standard deviation of `values`; NaN for fewer than two."""
    return float(values.std(ddof=1)) if len(values) > 1 else np.nan


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's adjustment to the `p_values` that are not NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def compute_defined_median(values: np.ndarray) -> float:
    """Compute the median of the `values` that are not NaN; NaN if there is none."""
    defined = values[~np.isnan(values)]
    return float(np.median(defined)) if len(defined) else np.nan
