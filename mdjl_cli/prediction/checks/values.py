"""Check each new patient for missing and out-of-distribution values, independently of the batch.

The public functions return an (n,) array of rejection reasons, with "" for a patient who passes. A reason is
a predicate whose subject is the patient.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mdjl_cli.formatting import truncate_list
from mdjl_cli.patients import Patients
from mdjl_cli.prediction.bundle import Ranges
from mdjl_cli.prediction.checks.ranges import MIN_CONTINUOUS_VALUES, Profiles, compute_profiles
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.preprocessing.ties import compute_tolerance
from mdjl_cli.preprocessing.views import ViewScaler

MAX_MISSING_FRACTION = 0.2
# The margins around the training profiles: a fraction of their range, with an absolute minimum.
LEVEL_MARGIN_FRACTION, MIN_LEVEL_MARGIN = 0.6, 0.5  # training SDs
SPREAD_MARGIN_FRACTION, MIN_SPREAD_MARGIN = 0.4, 0.6  # logs
PROFILE_TOLERANCE = 1e-3
REFERENCE_COHORT_SIZE = 100  # a smaller cohort underestimates the range, so it gets wider margins
MIN_PROFILE_FEATURES = 10  # the spread of fewer features can be near 0 by chance
MIN_EXPECTED_NEGATIVES = 3  # required for the absence of negative values to be evidence
MIN_CENTRED_FRACTION = 0.2  # of the features with a negative training mean
MAX_LISTED_LEVELS = 8

Violation = tuple[np.ndarray, str]


def check_completeness(
    preprocessor: Preprocessor,
    patients: Patients,
    matched_masks: Mapping[str, np.ndarray],
    allowed_missing: int,
) -> np.ndarray:
    """Reject patients with over `MAX_MISSING_FRACTION` of a view missing, or with no observed feature.

    Args:
        preprocessor: fitted on the training patients.
        patients: before preprocessing.
        matched_masks: per view, an optional mask of the `features_` present in the files. Other features are
            ignored.
        allowed_missing: the number of missing values per view that always passes, since even one is a large
            fraction of a signature.
    """
    reasons = _initialize_reasons(len(patients))
    has_value = np.zeros(len(patients), dtype=bool)
    for view, scaler in preprocessor.scalers.items():
        columns = scaler.kept_[matched_masks[view][scaler.kept_]] if view in matched_masks else scaler.kept_
        n_missing = np.isnan(preprocessor.align_view(patients, view))[:, columns].sum(axis=1)
        too_many = n_missing > max(MAX_MISSING_FRACTION * len(columns), allowed_missing)
        _add_reason(
            reasons, too_many, f"lacks over {MAX_MISSING_FRACTION:.0%} of the model's {view} features"
        )
        has_value |= n_missing < len(columns)
    if preprocessor.scalers:
        _add_reason(reasons, ~has_value, "has none of the model's features")
    for column in preprocessor.metadata_columns:
        _add_reason(reasons, patients.metadata[column].isna().to_numpy(), f"has no {column}")
    return reasons


def check_ranges(
    ranges: Ranges, n_training: int, preprocessor: Preprocessor, patients: Patients
) -> np.ndarray:
    """Reject patients whose values are outside the training `ranges`, e.g. in scale, unit or category."""
    reasons = _initialize_reasons(len(patients))
    for view, scaler in preprocessor.scalers.items():
        values = preprocessor.align_view(patients, view)
        reasons = np.where(reasons == "", scaler.find_scale_errors(values), reasons)
        if view in ranges.profiles:
            patient_profiles = compute_profiles(scaler, values, n_training)
            for mask, reason in _check_view(ranges, scaler, patient_profiles, n_training):
                _add_reason(reasons, mask, reason)
    for name, fitted in preprocessor.encoder.columns_.items():
        column = patients.clinical[name]
        violations = (
            _check_categorical(column, fitted)
            if "levels" in fitted
            else _check_numeric(column, fitted, ranges)
        )
        for mask, reason in violations:
            _add_reason(reasons, mask, reason)
    return reasons


def _check_view(
    ranges: Ranges, scaler: ViewScaler, patient_profiles: Profiles, n_training: int
) -> Iterator[Violation]:
    view = scaler.name
    (lowest_level, lowest_spread), (highest_level, highest_spread) = ranges.profiles[view]
    scale_mismatch = f"{view} is on another scale than in training"
    yield (
        _is_failed_sample(ranges, view, patient_profiles),
        f"has the same value for every {view} feature, as a failed sample does",
    )

    widening = max(REFERENCE_COHORT_SIZE / n_training, 1) ** 0.25
    margin = widening * max(LEVEL_MARGIN_FRACTION * (highest_level - lowest_level), MIN_LEVEL_MARGIN)
    margin = margin * (1 + 1 / patient_profiles.observed.clip(1))  # the median of a few values has long tails
    yield patient_profiles.level < lowest_level - margin, f"has far lower values: {scale_mismatch}"
    yield patient_profiles.level > highest_level + margin, f"has far higher values: {scale_mismatch}"

    # Valid patients have from zero to thousands of mutations or copy number alterations.
    is_continuous = (
        (patient_profiles.lowest % 1 > 0)
        | (patient_profiles.highest % 1 > 0)
        | (ranges.continuous.get(view) is True)
    )
    margin = widening * max(SPREAD_MARGIN_FRACTION * (highest_spread - lowest_spread), MIN_SPREAD_MARGIN)
    narrower = (patient_profiles.log_spread < lowest_spread - margin) & (
        patient_profiles.observed >= MIN_PROFILE_FEATURES
    )
    yield is_continuous & narrower, f"has values that vary far less: {scale_mismatch}"
    yield (
        is_continuous & (patient_profiles.log_spread > highest_spread + margin),
        f"has values that vary far more: {scale_mismatch}",
    )

    expects_negative = ranges.negative.get(view, 0) * patient_profiles.observed >= MIN_EXPECTED_NEGATIVES
    if not scaler.rank and np.mean(scaler.mean_ < 0) > MIN_CENTRED_FRACTION:
        expects_negative |= (
            (patient_profiles.level > highest_level)
            & (patient_profiles.observed >= 2 * MIN_PROFILE_FEATURES)
            & (patient_profiles.lowest > 0)
        )
    yield (
        is_continuous & expects_negative & (patient_profiles.negative == 0),
        f"has no negative value: {scale_mismatch}",
    )
    if limit := ranges.largest.get(view):
        yield (
            patient_profiles.largest - compute_tolerance(patient_profiles.largest) > limit,
            f"has a value of a size above {limit:g}: it is a code, or {scale_mismatch}",
        )


def _is_failed_sample(ranges: Ranges, view: str, patient_profiles: Profiles) -> np.ndarray:
    constant = (
        patient_profiles.highest - patient_profiles.lowest <= compute_tolerance(patient_profiles.largest)
    ) & (patient_profiles.observed >= MIN_CONTINUOUS_VALUES)
    if view in ranges.continuous:
        return constant & ranges.continuous[view]
    # If continuity is unknown, accept a constant only if its profile is within the training range.
    lowest, highest = ranges.profiles[view]
    profile = np.column_stack([patient_profiles.level, patient_profiles.log_spread])
    is_outside = (profile < lowest - PROFILE_TOLERANCE) | (profile > highest + PROFILE_TOLERANCE)
    return constant & is_outside.any(axis=1) & (patient_profiles.observed >= MIN_PROFILE_FEATURES)


def _check_categorical(column: pd.Series, fitted: dict[str, Any]) -> Iterator[Violation]:
    levels = list(fitted["levels"])
    training_levels = truncate_list(levels, MAX_LISTED_LEVELS)
    for value in sorted(set(column.dropna()) - set(levels)):
        reason = (
            f"has {column.name} {value!r}, but the model knows {training_levels}. Spell it as in training"
        )
        yield (column == value).to_numpy(), reason


def _check_numeric(column: pd.Series, fitted: dict[str, Any], ranges: Ranges) -> Iterator[Violation]:
    if not fitted["sd"]:
        return
    mean, (low, high) = fitted["mean"], ranges.covariates[str(column.name)]
    values = column.to_numpy(float)
    tolerance = compute_tolerance(values)
    if (codes := ranges.codes.get(str(column.name))) and codes[1] - codes[0] == 1:
        yield (
            (values + tolerance < codes[0]) | (values - tolerance > codes[1]),
            f"has a {column.name} other than {codes[0]} or {codes[1]}, its codes in training. Use the same "
            "codes, and leave missing values empty",
        )
    yield (
        (values + tolerance < low) | (values - tolerance > high),
        f"has {column.name} outside {low:.4g} to {high:.4g}; its training mean was {mean:.4g}. Use the "
        "same unit as in training, and leave missing values empty",
    )


def _initialize_reasons(n_patients: int) -> np.ndarray:
    return np.full(n_patients, "", dtype=object)


def _add_reason(reasons: np.ndarray, mask: np.ndarray, reason: str) -> None:
    """Set `reason` for the patients in `mask` who have no reason yet."""
    reasons[mask & (reasons == "")] = reason
