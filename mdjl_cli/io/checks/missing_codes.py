"""Detect sentinel values, such as -999, that encode missing data."""

import re

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count
from mdjl_cli.io.remedies import format_missing_values, format_setting
from mdjl_cli.io.study import Source

MIN_OUTLIER_RATIO = 3  # ratio of a sentinel's magnitude to the most extreme regular value in its direction
MIN_POSITIVE_RATIO = 10  # the same, for a positive value without `REPEATED_DIGITS`: data are often skewed
MIN_REGULAR_LEVELS = 10
MAX_CODES = 3
MIN_MAGNITUDE = 7  # smaller negative values are also copy numbers and log ratios
MIN_POSITIVE_QUANTITY = 3  # if no other value is smaller, as with ages, a negative integer is a sentinel
SAMPLE_ROWS = 8
REPEATED_DIGITS = re.compile(r"-9|-?([789])\1+\d?(\.\d+)?")


def reject_sentinel_values(source: Source, name: str, values: np.ndarray) -> None:
    """Raise `MdjlError` if the column or view `name` has sentinels and no missing-value codes of its own."""
    configured = source.options.missing_values
    shared_codes = configured if isinstance(configured, list) else []
    if (source.get_missing_codes(name) is not None and not shared_codes) or not values.size:
        return
    codes: list[np.floating] = []
    regular_values = values
    while found := _find_sentinels(regular_values, -1) or _find_sentinels(regular_values, 1):
        codes += found
        regular_values = regular_values[~np.isin(regular_values, found)]
    if codes:
        formatted_codes = list(map(_format_code, codes))
        as_missing = (
            format_setting("dataset.missing_values", [*shared_codes, *formatted_codes])
            if shared_codes
            else format_missing_values(source, name, formatted_codes)
        )
        raise MdjlError(
            f"{source.path}: {name!r} has {', '.join(formatted_codes)} in "
            f"{format_count(values.size - regular_values.size, 'cell')}, while its other values range from "
            f"{np.nanmin(regular_values):g} to {np.nanmax(regular_values):g}. If it denotes a missing value, "
            f"set {as_missing}; if it is a measurement, set "
            f"{format_missing_values(source, name, shared_codes)}.",
            setting="dataset.missing_values",
        )


def _format_code(code: np.floating) -> str:
    return np.format_float_positional(code, trim="-")


def _is_round(code: np.floating) -> bool:
    """Return whether `code` has at most two decimals, unlike a floor such as log2(0.001)."""
    return len(_format_code(code).partition(".")[2]) <= 2


def _find_sentinels(values: np.ndarray, sign: int) -> list[np.floating]:
    """Return the few round values of `sign` that a wide gap separates from all other `values`."""
    extreme = (np.fmax if sign > 0 else np.fmin).reduce(values, axis=None)
    if not sign * extreme >= 1 or not _is_round(extreme):
        return []
    is_beyond = np.greater if sign > 0 else np.less
    threshold, head = extreme / MIN_OUTLIER_RATIO, values[:SAMPLE_ROWS]
    if len(np.unique(head[is_beyond(head, threshold)])) > MAX_CODES:  # avoids a pass over most views
        return []
    in_tail = is_beyond(values, threshold)
    codes, counts = np.unique(values[in_tail], return_counts=True)
    if len(codes) > MAX_CODES or not all(map(_is_round, codes)):
        return []
    low = np.fmin.reduce(values, axis=None, where=~in_tail, initial=np.inf)
    high = np.fmax.reduce(values, axis=None, where=~in_tail, initial=-np.inf)
    if not low < high:
        return []
    magnitude, regular_magnitude = np.abs(codes).min(), high if sign > 0 else -low
    if magnitude <= MIN_OUTLIER_RATIO * regular_magnitude:
        return []
    if all(REPEATED_DIGITS.fullmatch(_format_code(code)) for code in codes):
        return list(codes)
    if sign < 0:
        is_sentinel = (low >= MIN_POSITIVE_QUANTITY and magnitude % 1 == 0) or (
            magnitude >= MIN_MAGNITUDE and (low >= 0 or counts.min() > 1)
        )
    else:
        is_sentinel = (
            counts.min() > 2
            and magnitude > MIN_POSITIVE_RATIO * max(high, -low)
            and len(np.unique(values[~in_tail])) >= MIN_REGULAR_LEVELS
        )
    return list(codes) if is_sentinel else []
