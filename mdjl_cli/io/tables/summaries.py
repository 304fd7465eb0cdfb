"""Recognize the totals and averages that spreadsheets add to a table."""

import re
import warnings
from collections.abc import Collection

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.tables.cells import is_number, is_text
from mdjl_cli.io.tables.numbers import NumberParser

SUMMARY_NAME = re.compile(
    r"(grand|sub|col(umn)?|row)?[\W_]?(totals?|sums?)\W*|(mean|average|median)\W*", re.I
)
RELATIVE_TOLERANCE = 1e-3
SPREAD_TOLERANCE = 0.05  # allows for rounding, in standard deviations of the summarized values
MIN_MATCH_FRACTION = 0.9
MAX_COMPARED_VALUES = 200
LABEL_SEARCH_LIMIT = 12


def is_summary_name(name: str) -> bool:
    """Return whether `name` is a word such as Total or Mean, which may also be an ID or a feature."""
    return SUMMARY_NAME.fullmatch(name) is not None


def _is_total_name(name: str) -> bool:
    return not name.lower().startswith(("mean", "average", "median"))


def _match_statistic(
    name: str, candidate: np.ndarray, others: np.ndarray, tolerance: np.ndarray
) -> np.ndarray:
    """Mark the entries of `candidate` that equal the statistic `name` of their column of `others`."""
    if _is_total_name(name):
        statistic = np.nansum(others, axis=0)
    else:
        statistic = np.nanmedian(others, axis=0) if "median" in name.lower() else np.nanmean(others, axis=0)
    errors = np.abs(statistic - candidate)
    return errors <= tolerance + RELATIVE_TOLERANCE * np.abs(statistic)


def find_summary_vectors(names: list[str], values: np.ndarray, protected: Collection[str]) -> list[int]:
    """Find the rows of `values` that are named like a summary and whose values summarize the other rows.

    A total of non-negative rows may exceed their sum, because tables are often filtered afterwards.
    """
    named = [row for row, name in enumerate(names) if is_summary_name(name) and name not in protected]
    if not named or len(named) == len(names):
        return []
    columns = values[:, :: max(1, values.shape[1] // MAX_COMPARED_VALUES)].astype(float)
    others = np.delete(columns, named, axis=0)
    summaries = []
    with warnings.catch_warnings(action="ignore"):  # all-NaN columns
        tolerance = SPREAD_TOLERANCE * np.nanstd(others, axis=0)
        for row in named:
            candidate = columns[row]
            matches = _match_statistic(names[row], candidate, others, tolerance)
            if _is_total_name(names[row]) and len(others) > 2 and np.nanmin(others) >= 0:
                matches |= candidate >= np.nansum(others, axis=0)
            is_observed = ~np.isnan(candidate)
            if matches[is_observed].sum() >= MIN_MATCH_FRACTION * is_observed.sum():
                summaries.append(row)
    return summaries


def find_summary_label(row: np.ndarray) -> str:
    """Return the first summary name among the outermost cells of `row`, or ""."""
    return next(filter(is_summary_name, [*row[:LABEL_SEARCH_LIMIT], *row[-LABEL_SEARCH_LIMIT:]]), "")


def find_summary_rows(cells: np.ndarray, parser: NumberParser, protected: Collection[str]) -> list[int]:
    """Find the rows of the (rows, columns) strings `cells` that summarize other rows.

    Such a row has a summary name and none of the other rows' categories. Each of its numbers
    is the named statistic of all other rows, or of those since the previous summary. A row without numbers
    must lack a value that all other rows have.
    """
    labels = list(map(find_summary_label, cells))
    named = [row for row, label in enumerate(labels) if label and label not in protected]
    if not named:
        return []
    others, summaries, start = np.delete(cells, named, axis=0), [], 0
    for row in named:
        numeric = [column for column, cell in enumerate(cells[row]) if is_number(cell)]
        groups = [group for group in (others, cells[start:row]) if len(group) > 1]
        if any(is_text(cell) and cell in column for cell, column in zip(cells[row], others.T, strict=True)):
            continue
        if numeric:
            is_summary = any(
                all(
                    _is_statistic(labels[row], cells[row, column], group[:, column], parser)
                    for column in numeric
                )
                for group in groups
            )
        else:
            is_summary = any(
                not cell and all(column) for cell, column in zip(cells[row], others.T, strict=True)
            )
        if is_summary:
            summaries.append(row)
            start = row + 1
    return summaries


def _is_statistic(name: str, cell: str, column: np.ndarray, parser: NumberParser) -> bool:
    """Return whether `cell` is the rounded statistic `name` of `column`. A total may be a count."""
    numbers = list(filter(is_number, column))
    if not numbers:  # a number below a text column counts one of its categories
        return any(map(is_text, column))
    try:
        values = parser.parse([*numbers, cell], str)
    except MdjlError:  # the reader of the column reports it
        return False
    decimals = re.search(r"[.,](\d+)$", cell)
    rounding = np.array([0.5 * 10.0 ** -len(decimals[1] if decimals else "")])
    value, others = values[-1], values[:-1]
    # A total that was not updated after an edit is still nearer to the sum than to any one value.
    is_near_sum = others.min() >= 0 and 2 * value > others.sum() + others.max() > 3 * others.max()
    if _is_total_name(name) and (is_near_sum or value in (len(numbers), len(column))):
        return True
    return bool(_match_statistic(name, values[-1:], others[:, None], rounding)[0])
