"""Detect duplicate patients in two cohorts from their omics profiles.

Different patients of one subtype are similar along the leading principal components. After regularized
whitening, the remaining profile is patient-specific, and is robust to rescaling and usually to remeasurement.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mdjl_cli.preprocessing.columns import compute_moments
from mdjl_cli.preprocessing.ranks import fit_normal_scores
from mdjl_cli.preprocessing.ties import compute_tolerance

MAX_FEATURES = 1000  # of a view, the most variable
FULL_WEIGHT_FEATURES = 200  # a view with fewer features has a lower weight
MIN_FEATURES = 30  # below this, different patients correlate as highly as rescaled duplicates
MIN_EQUAL_VALUES = 5
MIN_PATIENTS_FOR_SEPARATE_RANKS = 10  # a smaller cohort is ranked together with the other
# In public cohorts of 80 to 1,900 patients, different patients correlate at up to 0.6 and exceed the
# third-best match by up to 0.36. A rescaled duplicate correlates at 0.84 or more, and one with added noise
# of half an SD usually exceeds it by more than 0.4.
DUPLICATE_CORRELATION, MIN_CORRELATION_MARGIN = 0.82, 0.4
MIN_SDS = 7  # of Fisher's z among all pairs; this threshold dominates when there are few features

Pairs = set[tuple[int, int]]


def find_duplicate_profiles(views: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> tuple[Pairs, bool]:
    """Find the pairs of rows in two cohorts that belong to the same patient.

    Args:
        views: per view, the (n, p) and (m, p) values of the two cohorts and the (p,) feature names. A feature
            with an empty name is ignored.

    Returns:
        The row index pairs, and whether there were enough continuous features to detect inexact duplicates.
    """
    pairs: Pairs = set()
    usable = []
    for first, second, names in views:
        features = _select_informative_features(first, second, names)
        if len(features) >= MIN_EQUAL_VALUES:
            usable.append((first[:, features], second[:, features]))
            pairs |= _find_equal_rows(*usable[-1])
    n_features = sum(first.shape[1] for first, _ in usable)
    if n_features < MIN_FEATURES:
        return pairs, False
    return pairs | _select_duplicate_pairs(_compute_similarity(usable), n_features), True


def _select_informative_features(first: np.ndarray, second: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Select the most variable continuous features. Different patients can share all discrete values."""
    measured = (names != "") & (np.isnan(first).mean(0) <= 0.5) & (np.isnan(second).mean(0) <= 0.5)
    candidates = np.flatnonzero(measured)
    candidates = candidates[np.argsort(names[candidates])]
    variability = sum(pd.Series(compute_moments(values)[1][candidates]).rank() for values in (first, second))
    candidates = candidates[np.argsort(-np.asarray(variability), kind="stable")][: 2 * MAX_FEATURES]

    larger = first if len(first) >= len(second) else second
    ordered = np.sort(larger[:, candidates], axis=0)
    n_distinct = 1 + (np.diff(ordered, axis=0) > compute_tolerance(ordered[1:])).sum(0)
    return candidates[n_distinct > min(10, len(larger) / 2)][:MAX_FEATURES]


def _find_equal_rows(first: np.ndarray, second: np.ndarray) -> Pairs:
    rows_by_values: dict[bytes, list[int]] = {}
    for row, values in enumerate(first):
        if len(np.unique(values[~np.isnan(values)])) >= MIN_EQUAL_VALUES:
            rows_by_values.setdefault(values.tobytes(), []).append(row)
    return {(i, j) for j, values in enumerate(second) for i in rows_by_values.get(values.tobytes(), [])}


def _compute_similarity(views: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Compute the (n, m) correlations of whitened profiles, averaged over the views of both patients."""
    n, m = len(views[0][0]), len(views[0][1])
    total, total_weight = np.zeros((2, n, m), dtype=np.float32)
    for first, second in views:
        profiles = _whiten_profiles(first, second)
        weight = np.where(profiles.any(1), min(first.shape[1], FULL_WEIGHT_FEATURES) ** 0.5, 0).astype(
            np.float32
        )
        profiles *= weight[:, None]
        total += profiles[:n] @ profiles[n:].T
        total_weight += np.outer(weight[:n], weight[n:])
    return total / total_weight.clip(1)


def _whiten_profiles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whiten both cohorts' profiles to unit-length rows; a row with mostly missing values becomes zero."""
    combined = np.vstack([first, second])
    cohorts = (
        [first, second] if min(len(first), len(second)) >= MIN_PATIENTS_FOR_SEPARATE_RANKS else [combined]
    )
    scores = np.nan_to_num(np.vstack([fit_normal_scores(values)[0] for values in cohorts]))
    scores -= scores.mean(1, keepdims=True)
    scores[np.isnan(combined).mean(1) > 0.5] = 0
    scores = _normalize_rows(scores)

    if len(scores) < scores.shape[1]:
        variances, components = np.linalg.eigh(scores @ scores.T)
        coordinates = components * np.sqrt(variances.clip(0))
        coordinates[~scores.any(1)] = 0
    else:
        variances, components = np.linalg.eigh(scores.T @ scores)
        coordinates = scores @ components
    return _normalize_rows(coordinates / np.sqrt(variances.clip(0) + variances.mean() + 1e-12))


def _normalize_rows(values: np.ndarray) -> np.ndarray:
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-12)


def _select_duplicate_pairs(similarity: np.ndarray, n_features: int) -> Pairs:
    """Select the pairs whose `similarity` is significant, and near 1 or far above that of other matches."""
    sample = similarity[:: 1 + len(similarity) // 500]
    fisher_z = np.arctanh(sample.clip(-0.999, 0.999))
    robust_sd = 1.4826 * np.median(np.abs(fisher_z - np.median(fisher_z))) if sample.size >= 100 else 0
    significance_threshold = np.tanh(MIN_SDS * max(robust_sd, (n_features - 3) ** -0.5))

    # Compare with the third-best match, since a cohort may contain two samples of a patient.
    third_best = np.maximum.outer(_find_third_largest(similarity), _find_third_largest(similarity.T))
    threshold = (
        (third_best.clip(0) + MIN_CORRELATION_MARGIN)
        .clip(max=DUPLICATE_CORRELATION)
        .clip(significance_threshold)
    )
    return {(int(i), int(j)) for i, j in np.argwhere(similarity > threshold)}


def _find_third_largest(values: np.ndarray) -> np.ndarray:
    if values.shape[1] < 3:
        return np.zeros(len(values), dtype=values.dtype)
    return np.partition(values, -3, axis=1)[:, -3]
