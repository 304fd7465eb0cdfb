"""Detection and sequencing depth normalisation of counts and other unlogged abundances."""

from typing import Literal

import numpy as np

from mdjl_cli.preprocessing.columns import compute_moments, has_missing_values, split_columns
from mdjl_cli.preprocessing.ties import RELATIVE_TOLERANCE, ZERO_TOLERANCE, snap_to_integers

Scale = Literal["as_given", "log", "log_cpm"]
SCALE_NAMES: dict[Scale, str] = {"as_given": "as given", "log": "log2(1 + value)", "log_cpm": "log2(1 + CPM)"}

MILLION = 1e6
MAX_LOG_CPM = 20.0  # log2(1 + MILLION), rounded up
MAX_LOG_VALUE = 45.0  # log2 intensities of mass spectrometry reach about 40
MAX_NEGATIVE_FRACTION = 0.02  # batch correction leaves a few abundances below 0
MIN_MEDIAN_COUNT = 6  # copy numbers and mutations per gene are typically lower
MIN_TAIL_RATIO = 3.0  # the 99th percentile over the median
MIN_SKEW_RATIO = 1.15  # a feature's mean over its median
MIN_COUNT_FEATURES, MIN_CONTINUOUS_FEATURES = 20, 50  # for a total that represents depth or loading
MAX_VARIANCE_RATIO = 1.5
MIN_LIBRARY_FRACTION = (
    0.5  # the expected fraction of the library that a patient's observed features must cover
)
MIN_DETECTION_FRACTION = 0.1
SAMPLED_CELLS, MIN_SAMPLED_PATIENTS = 500_000, 16


def detect_scale(values: np.ndarray) -> Scale:
    """Detect the scale on which to model a view from its (n, p) `values`, with NaN for missing values.

    Returns:
        `log_cpm` for counts and other unlogged abundances; `log` for skewed positive measurements whose
        total is not a sample-wide scale factor; otherwise `as_given`.
    """
    sample = snap_to_integers(_subsample_values(values))
    observed = sample[~np.isnan(sample)]
    if not (observed > 0).any() or np.mean(observed < 0) > MAX_NEGATIVE_FRACTION:
        return "as_given"
    positive = observed[observed > 0]
    median, upper_quantile = np.quantile(positive, [0.5, 0.99])
    if upper_quantile > MAX_LOG_VALUE and positive.max() <= 100:  # percentages, such as of methylation
        return "as_given"
    is_count = np.array_equal(positive, positive.round()) and (
        median >= MIN_MEDIAN_COUNT or upper_quantile > MAX_LOG_VALUE
    )
    if is_count and sample.shape[1] >= MIN_COUNT_FEATURES:
        return "log_cpm"
    if upper_quantile <= MAX_LOG_VALUE or upper_quantile < MIN_TAIL_RATIO * median:
        return "as_given"
    if sample.shape[1] >= MIN_CONTINUOUS_FEATURES and _is_total_a_scale_factor(sample):
        return "log_cpm"
    return "log" if _has_skewed_features(sample) else "as_given"


def compute_feature_fractions(values: np.ndarray) -> np.ndarray:
    """Compute each feature's (p,) fraction of the total, pooled over the patients in `values`."""
    means = compute_moments(values)[0].clip(0)
    return means / (means.sum() or 1)


def find_low_count_features(values: np.ndarray, min_reads: int) -> np.ndarray:
    """Return a (p,) mask of the features with `min_reads` in fewer than a tenth of the patients.

    Detection of such a feature depends on sequencing depth, regardless of normalisation.
    """
    detection_counts = np.count_nonzero(values >= min_reads * (1 - RELATIVE_TOLERANCE), axis=0)
    return detection_counts < MIN_DETECTION_FRACTION * np.count_nonzero(~np.isnan(values), axis=0)


def estimate_library_sizes(values: np.ndarray, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimate each patient's library size, and the fraction of it that was observed.

    A missing value is assumed to hold its (p,) expected fraction of the total, so absent features do not
    inflate the others. The library size is NaN for a patient without a positive value.
    """
    total, missing_fraction = np.zeros((2, len(values)))
    for block in split_columns(values.shape[1]):
        part = values[:, block]
        total += part.sum(1, dtype=float, where=part > 0)
        if has_missing_values(part):
            missing_fraction += np.einsum("np,p->n", np.isnan(part), fractions[block])
    observed = (1 - missing_fraction).clip(1e-9)
    return np.where(total > ZERO_TOLERANCE, total / observed, np.nan), observed


def log_transform(values: np.ndarray, totals: np.ndarray | None = None) -> np.ndarray:
    """Return log2(1 + x), where x is per million of the (n,) `totals` if set. Negative values count as 0."""
    result = np.maximum(values, np.float32(0))
    if totals is not None:
        result *= (MILLION / totals).astype(np.float32)[:, None]
    result += 1
    return np.log2(result, out=result)


def find_log_cpm_rows(values: np.ndarray, observed_fraction: np.ndarray) -> np.ndarray:
    """Return an (n,) mask of the patients whose `values` are already log2(1 + CPM).

    Such values are in that range, and either sum to a million or are a panel too small to normalise.
    """
    in_range = snap_to_integers(np.fmax.reduce(values, axis=1)) <= MAX_LOG_CPM
    per_million = np.nansum(np.exp2(values[in_range]) - 1, axis=1, dtype=float)
    fraction = observed_fraction[in_range]
    in_range[in_range] = (fraction < MIN_LIBRARY_FRACTION) | (
        np.abs(per_million / (fraction * MILLION) - 1) < 0.02
    )
    return in_range


def find_count_rows(values: np.ndarray) -> np.ndarray:
    """Return an (n,) mask of the patients whose `values` are all integers, at least three positive."""
    is_count = np.count_nonzero(values > ZERO_TOLERANCE, axis=1) >= 3
    is_count[is_count] = ~(snap_to_integers(values[is_count]) % 1 > 0).any(1)
    return is_count


def find_log_scale_rows(values: np.ndarray) -> np.ndarray:
    """Return an (n,) mask of the patients whose `values` are in log range and not all integers."""
    is_log_range = snap_to_integers(np.fmax.reduce(values, axis=1)) <= MAX_LOG_CPM
    is_log_range[is_log_range] = (snap_to_integers(values[is_log_range]) % 1 > 0).any(1)
    return is_log_range


def _subsample_values(values: np.ndarray) -> np.ndarray:
    """Select evenly spaced patients that have the view, and the features observed in any of them."""
    present = np.flatnonzero(~np.isnan(np.fmax.reduce(values, axis=1, initial=np.nan)))
    size = max(SAMPLED_CELLS // max(values.shape[1], 1), MIN_SAMPLED_PATIENTS)
    sample = values[present[:: max(len(present) // size, 1)]]
    return sample[:, ~np.isnan(sample).all(0)] if has_missing_values(sample) else sample


def _is_total_a_scale_factor(sample: np.ndarray) -> bool:
    """Return false if dividing by the total adds variance, as when one feature dominates the total."""
    totals = estimate_library_sizes(sample, compute_feature_fractions(sample))[0]
    if np.isnan(totals).all():
        return False
    unnormalised_sd = compute_moments(log_transform(sample))[1]
    normalised_sd = compute_moments(log_transform(sample, MILLION * totals / np.nanmedian(totals)))[1]
    varies = unnormalised_sd > 0
    return not varies.any() or bool(
        np.median(normalised_sd[varies] / unnormalised_sd[varies]) ** 2 < MAX_VARIANCE_RATIO
    )


def _has_skewed_features(sample: np.ndarray) -> bool:
    skewed = np.nanmean(sample, axis=0) > MIN_SKEW_RATIO * np.nanmedian(sample, axis=0)
    return bool(skewed.mean() > 0.5)
