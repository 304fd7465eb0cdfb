"""Detect target leakage: features and covariates that duplicate the outcome.

A column is reported only if it is a near-exact copy and the match is significant after correction for the
number of columns. Association with the outcome alone never selects or drops a column.
"""

import math
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.checks.replicates import compute_poisson_tail_bound
from mdjl_cli.io.outcomes.names import is_leaking_name
from mdjl_cli.io.tables.cells import normalize_name
from mdjl_cli.patients import Outcomes

# Minimum correlations of a copy. Time uses Spearman's, which is invariant to units and log transforms.
MIN_TIME_CORRELATION, MIN_EVENT_CORRELATION, MIN_BINARY_EVENT_CORRELATION = 0.98, 0.97, 0.9
MAX_P_VALUE = 1e-4
MIN_PATIENTS = 6
MAX_PAIRS = 64
MIN_AGREEMENT = 0.7
MIN_MONOTONE_PAIRS = 6
# The times of two endpoints are equal for all patients who had neither event.
MIN_EQUAL_FRACTION, MIN_EQUAL_TIMES = 0.25, 8
MIN_EQUAL_EXCESS = 4  # ratio of equal values to their expected count under independence
RELATIVE_TOLERANCE = 0.005
MAX_SAMPLE_ROWS = 32


def reject_outcome_names(
    setting: str, names: Collection[str], outcome_columns: Collection[str] = (), trusted: Collection[str] = ()
) -> None:
    """Raise `MdjlError` if `setting` lists `names` of outcome columns.

    Args:
        outcome_columns: the columns in use as time and event, which are always rejected.
        trusted: the names to accept although they resemble an outcome's name.
    """
    for name in names:
        if normalize_name(name) in map(normalize_name, outcome_columns):
            raise MdjlError(f"{name!r} is an outcome. Remove it from {setting}.")
        if is_leaking_name(name) and normalize_name(name) not in map(normalize_name, trusted):
            raise MdjlError(
                f"{name!r} is an outcome or is known only after follow-up, which would leak the outcome. "
                f"Remove it from {setting}; if it is known at diagnosis, list it in dataset.trust.",
                setting="dataset.trust",
            )


def find_outcome_copies(values: np.ndarray, outcomes: Outcomes) -> Iterator[tuple[int, str]]:
    """Yield (index, "time" or "event") for each column of (n, p) `values` that copies `outcomes`."""
    time, event = outcomes.time, outcomes.event
    all_rows = np.arange(len(time))
    # A time of death may be 0 or missing for censored patients, so also test the events separately.
    for role, rows, target in (
        ("time", all_rows, time),
        ("time", all_rows[event], time),
        *(("event", all_rows, indicator) for indicator in _list_event_indicators(outcomes)),
    ):
        for column in _find_candidate_columns(values, rows[np.argsort(target[rows], kind="stable")], target):
            if _is_copy(values[rows, column], target[rows], role, test_count=values.shape[1]):
                yield int(column), role
    for rows in (all_rows, all_rows[~outcomes.has_any_event]):
        for column in _find_partial_time_copies(values, time, rows):
            yield column, "time"


def _find_partial_time_copies(values: np.ndarray, time: np.ndarray, rows: np.ndarray) -> Iterator[int]:
    """Yield the columns that equal `time`, in any unit, for many of `rows` and far beyond chance."""
    rows = rows[time[rows] > 0]
    if len(set(time[rows])) < MIN_EQUAL_TIMES:
        return
    sample_rows = rows[np.unique(np.linspace(0, len(rows) - 1, MAX_SAMPLE_ROWS).astype(int))]
    sample, sample_time = values[sample_rows], time[sample_rows, None].astype(values.dtype)
    # An earlier endpoint never exceeds `time`, so the ratio of the units is among the largest ratios.
    ratios = np.sort(np.nan_to_num(sample / sample_time), axis=0)
    rounding = np.where((sample % 1 > 0).any(axis=0), 0, 0.5).astype(values.dtype)
    for scale in (np.ones_like(ratios[0]), ratios[len(ratios) * 3 // 4]):
        target = scale * sample_time
        tolerance = RELATIVE_TOLERANCE * target + rounding * (scale != 1)
        equal_count, shifted_count = (
            np.count_nonzero(np.abs(candidate - target) <= tolerance, axis=0)
            for candidate in (sample, np.roll(sample, len(sample) // 2, axis=0))
        )
        is_candidate = (scale > 0) & (equal_count - shifted_count >= MIN_EQUAL_FRACTION / 2 * len(sample))
        for column in np.flatnonzero(is_candidate):
            margin = rounding[column] * (scale[column] != 1)
            if _is_partial_copy(values[rows, column], scale[column] * time[rows], margin, values.shape[1]):
                yield int(column)


def _is_partial_copy(values: np.ndarray, target: np.ndarray, margin: float, test_count: int) -> bool:
    low, high = target * (1 - RELATIVE_TOLERANCE) - margin, target * (1 + RELATIVE_TOLERANCE) + margin
    is_equal, ordered = (low <= values) & (values <= high), np.sort(values)
    expected_count = np.mean(np.searchsorted(ordered, high, "right") - np.searchsorted(ordered, low))
    equal_count = int(is_equal.sum())
    return bool(
        equal_count >= max(MIN_EQUAL_FRACTION * len(values), MIN_EQUAL_EXCESS * expected_count)
        and len(set(values[is_equal])) >= MIN_EQUAL_TIMES
        and test_count * compute_poisson_tail_bound(equal_count, expected_count) < MAX_P_VALUE
    )


def detect_outcome_copy(column: pd.Series, outcomes: Outcomes) -> str | None:
    """Return "time" or "event" if the numeric or categorical `column` copies it, else None."""
    if column.dtype != object:
        return next((role for _, role in find_outcome_copies(column.to_numpy()[:, None], outcomes)), None)
    levels, names = pd.factorize(column, use_na_sentinel=False)
    if len(names) > min(20, len(column) / 4):
        return None
    for event in _list_event_indicators(outcomes):
        event_rates = np.bincount(levels, event) / np.bincount(levels)
        if _is_copy((event_rates > 0.5)[levels].astype(float), event, "event", test_count=2 ** len(names)):
            return "event"
    return None


def _list_event_indicators(outcomes: Outcomes) -> list[np.ndarray]:
    """List the indicator of the event and, with competing events, those of each other cause and of any."""
    others = [] if outcomes.competing is None else [outcomes.competing, outcomes.has_any_event]
    return [indicator.astype(float) for indicator in (outcomes.event, *others)]


def _find_candidate_columns(values: np.ndarray, sorted_rows: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Prescreen for columns that order distant pairs of `sorted_rows` consistently with `target`."""
    half = len(sorted_rows) // 2
    if len(set(target[sorted_rows])) == 2:
        half = min(int((target[sorted_rows] == value).sum()) for value in set(target[sorted_rows]))
    if len(sorted_rows) < MIN_PATIENTS:
        return np.array([], int)
    pair_indices = np.unique(np.linspace(0, half - 1, MAX_PAIRS).astype(int))
    low_rows, high_rows = sorted_rows[pair_indices], sorted_rows[len(sorted_rows) - half + pair_indices]
    is_untied = target[low_rows] < target[high_rows]
    low, high = values[low_rows[is_untied]], values[high_rows[is_untied]]
    concordant, discordant = (high > low).sum(axis=0), (high < low).sum(axis=0)
    pair_count = is_untied.sum() - (np.isnan(high) | np.isnan(low)).sum(axis=0)
    net_agreement = np.abs(concordant - discordant)
    is_monotone = (np.minimum(concordant, discordant) == 0) & (net_agreement >= MIN_MONOTONE_PAIRS)
    return np.flatnonzero(((net_agreement >= MIN_AGREEMENT * pair_count) & (net_agreement > 1)) | is_monotone)


def _is_copy(values: np.ndarray, target: np.ndarray, role: str, test_count: int) -> bool:
    is_observed = ~np.isnan(values)
    values, target = values[is_observed], target[is_observed]
    if len(values) < MIN_PATIENTS or np.ptp(values) == 0 or np.ptp(target) == 0:
        return False
    if role == "time" and _is_binned_time(values, target):
        return (
            test_count * max(_compute_sorted_probability(values), _compute_sorted_probability(target))
            < MAX_P_VALUE
        )
    if role == "time":
        values, target = pd.DataFrame({"values": values, "target": target}).rank().to_numpy().T
        min_correlation = MIN_TIME_CORRELATION
    else:
        min_correlation = (
            MIN_BINARY_EVENT_CORRELATION if len(np.unique(values)) == 2 else MIN_EVENT_CORRELATION
        )
    correlation = abs(np.corrcoef(values, target)[0, 1])
    return bool(
        correlation >= min_correlation and test_count * _estimate_p_value(correlation, target) < MAX_P_VALUE
    )


def _is_binned_time(values: np.ndarray, time: np.ndarray) -> bool:
    """Return whether `values` are a monotone binning of `time`, such as years or "over five years"."""
    order = np.argsort(time)
    steps = np.diff(values[order])
    is_function = not steps[np.diff(time[order]) == 0].any()
    return bool(is_function and ((steps >= 0).all() or (steps <= 0).all()))


def _estimate_p_value(correlation: float, target: np.ndarray) -> float:
    """Approximate the p-value of `correlation`, bounded below by the probability of identical order."""
    return max(_compute_sorted_probability(target), max(0.0, 1 - correlation**2) ** ((len(target) - 2) / 2))


def _compute_sorted_probability(values: np.ndarray) -> float:
    """Return the probability that a random permutation of `values` is sorted in either direction."""
    ties = np.unique(values, return_counts=True)[1]
    return 2 * math.exp(sum(math.lgamma(count + 1) for count in ties) - math.lgamma(len(values) + 1))
