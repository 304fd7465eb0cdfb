"""Per-patient summary statistics that reveal a different scale, a different unit or a failed sample."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdjl_cli.matching.carriers import count_carriers
from mdjl_cli.patients import Patients
from mdjl_cli.prediction.bundle import Ranges
from mdjl_cli.prediction.rounding import round_outwards
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.preprocessing.ties import ZERO_TOLERANCE, compute_tolerance, snap_to_integers
from mdjl_cli.preprocessing.views import ViewScaler

CELLS_PER_BLOCK = 2_000_000
MIN_SPREAD = 0.01  # training SDs; added before taking logs
RESOLUTION = 0.05  # stored ranges are rounded outwards to this, so that they disclose no patient's value
MIN_LIMIT_FACTOR = 3  # times the largest training value
MIN_DISTINCT_VALUES, MIN_CONTINUOUS_VALUES = 8, 3  # copy numbers have five distinct values
SAMPLED_FEATURES = 200
MAX_PANEL_FEATURES = 30
RISK_MARGIN_FRACTION = 0.75  # of the range of the training risks
COVARIATE_TAILS = 3  # the accepted margin, as a multiple of the training tail length
NARROW_RANGE_RATIO = 10  # below this ratio of maximum to minimum, a covariate is bounded away from 0


class Profiles(NamedTuple):
    """Summary statistics of one view for n patients. All but `observed` are NaN if no value is observed.

    Attributes:
        observed: the number of observed values.
        level: the median z-score.
        log_spread: the log of the mean absolute deviation of the z-scores from their median.
        lowest: the minimum value, after any log transform.
        highest: the maximum value, after any log transform.
        negative: the fraction of negative values.
    """

    observed: np.ndarray
    level: np.ndarray
    log_spread: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    negative: np.ndarray

    @property
    def largest(self) -> np.ndarray:
        """The maximum absolute value."""
        return np.maximum(-self.lowest, self.highest)


def compute_profiles(scaler: ViewScaler, values: np.ndarray, n_training: int) -> Profiles:
    """Compute the profiles of (n, p) `values`, over the model's features that varied in training.

    A training z-score cannot exceed the square root of `n_training`. New z-scores are clipped to that bound,
    so that they are comparable and a single outlier cannot dominate a profile.
    """
    columns = np.full((len(Profiles._fields), len(values)), np.nan)
    columns[0] = 0
    cap = np.sqrt(n_training)
    for rows in _iterate_row_blocks(values):
        scaled = scaler.convert_to_scale(values[rows])[:, scaler.varies_]
        observed = np.count_nonzero(~np.isnan(scaled), axis=1)
        rows, scaled, observed = rows[observed > 0], scaled[observed > 0], observed[observed > 0]
        if not len(rows):
            continue
        scores = scaler.compute_observed_scores(values[rows])[:, scaler.varies_].clip(-cap, cap)
        level = np.nanmedian(scores, axis=1)
        columns[:, rows] = Profiles(
            observed=observed,
            level=level,
            log_spread=np.log(np.nanmean(np.abs(scores - level[:, None]), axis=1) + MIN_SPREAD),
            lowest=snap_to_integers(np.nanmin(scaled, axis=1)),
            highest=snap_to_integers(np.nanmax(scaled, axis=1)),
            negative=np.count_nonzero(scaled < -ZERO_TOLERANCE, axis=1) / observed,
        )
    return Profiles(*columns)


def compute_training_ranges(preprocessor: Preprocessor, patients: Patients, risk: np.ndarray) -> Ranges:
    """Compute the ranges of the `patients` on which `preprocessor` was fitted, and of their `risk`."""
    ranges = Ranges({}, {}, {}, {}, {})
    for view, scaler in preprocessor.scalers.items():
        values = preprocessor.align_view(patients, view)
        all_profiles = compute_profiles(scaler, values, len(patients))
        if not (present := all_profiles.observed > 0).any():
            continue
        observed_profiles = Profiles(*(column[present] for column in all_profiles))
        steps = np.column_stack([observed_profiles.level, observed_profiles.log_spread]) / RESOLUTION
        ranges.profiles[view] = RESOLUTION * np.stack([np.floor(steps.min(0)), np.ceil(steps.max(0))])
        ranges.negative[view] = float(RESOLUTION * np.floor(observed_profiles.negative.min() / RESOLUTION))
        if not scaler.rank and (median_largest := np.median(observed_profiles.largest)):
            heavy_tail = observed_profiles.largest.max() / median_largest
            ranges.largest[view] = round_outwards(
                0, MIN_LIMIT_FACTOR * heavy_tail * observed_profiles.largest.max()
            )[1]
        sampled = scaler.kept_[scaler.varies_][:SAMPLED_FEATURES]
        ranges.continuous[view] = _is_continuous(values[:, sampled])
        ranges.ties[view] = _count_tied_tenths(
            values if len(scaler.kept_) == values.shape[1] else values[:, scaler.kept_]
        )
    for name, column in patients.clinical.select_dtypes("number").items():
        if column.nunique() > 1:
            ranges.covariates[str(name)] = _compute_covariate_limits(column.dropna().to_numpy(float))
        if 1 < column.nunique() < MIN_DISTINCT_VALUES and not (column.dropna() % 1).any():
            ranges.codes[str(name)] = [int(column.min()), int(column.max())]
    feature_count = sum(len(scaler.kept_) for scaler in preprocessor.scalers.values())
    if 0 < feature_count <= MAX_PANEL_FEATURES and all(ranges.continuous.values()) and np.ptp(risk):
        margin = RISK_MARGIN_FRACTION * np.ptp(risk)
        # Rounding is relative to the mean, which can be far from 0 for a published score.
        limits = round_outwards(risk.min() - margin - risk.mean(), risk.max() + margin - risk.mean())
        return replace(ranges, risk=[limit + float(risk.mean()) for limit in limits])
    return ranges


def _count_tied_tenths(values: np.ndarray) -> np.ndarray:
    """Count the tenths of each column's observed values, rounded up, that equal its median or its minimum."""
    observed_counts = len(values) - np.isnan(values).sum(axis=0)
    at_minimum = (values == np.fmin.reduce(values)).sum(axis=0)
    tied = np.maximum(observed_counts - count_carriers(values), at_minimum)
    return np.ceil(10 * tied / observed_counts.clip(1)).astype(np.uint8)


def _is_continuous(values: np.ndarray) -> bool:
    """Test whether each row with at least `MIN_CONTINUOUS_VALUES` values has many distinct values."""
    observed = np.count_nonzero(~np.isnan(values), axis=1)
    ordered = np.sort(values, axis=1)
    n_distinct = 1 + np.count_nonzero(np.diff(ordered, axis=1) > compute_tolerance(ordered[:, 1:]), axis=1)
    has_enough = n_distinct >= np.minimum(observed - 1, MIN_DISTINCT_VALUES)
    evaluated = observed >= MIN_CONTINUOUS_VALUES
    return bool(evaluated.any() and has_enough[evaluated].all() and (n_distinct[evaluated] > 1).all())


def _compute_covariate_limits(values: np.ndarray) -> list[float]:
    lowest, median, highest = np.quantile(values, [0, 0.5, 1])
    half_range = (highest - lowest) / 2
    low = lowest - COVARIATE_TAILS * max(median - lowest, half_range)
    high = highest + COVARIATE_TAILS * max(highest - median, half_range)
    is_discrete = len(np.unique(values)) < MIN_DISTINCT_VALUES
    if (
        highest < NARROW_RANGE_RATIO * lowest and not is_discrete
    ):  # such as age: a far smaller value implies another unit
        low = max(low, lowest * (lowest / highest) ** COVARIATE_TAILS)
    elif lowest >= 0 and (is_discrete or np.mean(values < values.std()) > 0.25):  # a count or an amount
        low = 0
    return round_outwards(low, high)


def _iterate_row_blocks(values: np.ndarray) -> Iterator[np.ndarray]:
    size = max(CELLS_PER_BLOCK // max(values.shape[1], 1), 1)
    return (np.arange(start, min(start + size, len(values))) for start in range(0, len(values), size))
