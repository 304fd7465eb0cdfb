"""Combine the score statistics of overlapping test sets into one test.

Under the null hypothesis each test set's score has mean 0, whatever model its training patients gave. The
scores are summed, and the variance of the sum follows from the patients that the splits share.
"""

import numpy as np
from scipy.special import ndtr

from mdjl_cli.stats.resampling.out_of_fold import get_pool_inflation
from mdjl_cli.stats.resampling.splits import ZERO_TOLERANCE, compute_split_overlaps


def compute_score_correlations(
    tested: np.ndarray, pooled: bool, selects_features: bool = True, attenuation: float = 1.0
) -> np.ndarray:
    """Compute the (test sets, test sets) covariance of standardised scores under the null hypothesis.

    Args:
        tested: (test sets, patients) mask of the test patients.
        pooled: true if the only test set concatenates the out-of-fold predictions of all folds.
        selects_features: false if the model is known to select no features by outcome.
        attenuation: the factor on the correlation that is due to shared training patients.
    """
    if pooled:
        return np.full((1, 1), get_pool_inflation(selects_features))
    overlaps = compute_split_overlaps(tested)
    return np.maximum(overlaps.test, attenuation * overlaps.pairs)


def compute_variance_of_sum(variances: np.ndarray, correlations: np.ndarray) -> float:
    """Compute the variance of the sum of scores that have these `variances` and `correlations`."""
    errors = np.sqrt(variances)
    return float(errors @ correlations @ errors)


def combine_scores(scores: np.ndarray, variances: np.ndarray, correlations: np.ndarray) -> float:
    """Return the z statistic of the sum of `scores`; NaN if all `variances` are 0."""
    variance = compute_variance_of_sum(variances, correlations)
    return float(scores.sum() / np.sqrt(variance)) if variance > 0 else np.nan


def compute_normal_p(z: float, positive_only: bool = False) -> float:
    """Compute the two-sided p-value of `z`. With `positive_only`, a negative `z` has a p-value of 1."""
    return 1.0 if positive_only and z < 0 else float(2 * ndtr(-abs(z)))


def compute_permutation_p(z: np.ndarray, positive_only: bool = False) -> float:
    """Compute the p-value of the observed `z[0]` from its rank among itself and the permuted `z[1:]`.

    It is two-sided. With `positive_only`, a negative statistic counts as 0, and so has a p-value of 1.
    An undefined permuted statistic comes from constant risks, and also counts as 0.
    """
    if np.isnan(z[0]):
        return np.nan
    statistics = np.nan_to_num(np.maximum(z, 0) if positive_only else np.abs(z))
    return float(np.mean(statistics >= statistics[0] - ZERO_TOLERANCE))
