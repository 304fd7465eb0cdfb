"""Select, name and deduplicate the features of a view."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import compress

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.identifiers.columns import is_row_number_column
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.outcomes.names import is_outcome_name
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import is_missing_value, is_number, normalize_name
from mdjl_cli.io.views.bookkeeping import find_bookkeeping_features
from mdjl_cli.io.views.matrix import Matrix

UNNAMED = "unnamed"
DIGIT = re.compile(r"\d")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
DATE = re.compile(
    rf"\d\d?[-. ]+{MONTH}(-\d+)?|{MONTH}-\d\d|\d{{4}}-\d\d-\d\d( 00:00:00)?|\d\d?/\d\d?/\d+", re.I
)


def build_row_names(matrix: Matrix, numbered: bool) -> list[str]:
    """Name each row by the first text column; the next column replaces missing names and disambiguates."""
    # Row numbers would make a name depend on the file's order.
    labels = [
        label for label in matrix.labels if numbered or not is_row_number_column(*label)
    ] or matrix.labels
    first, *others = sorted((cells for _, cells in labels), key=lambda cells: all(map(is_number, cells)))
    if not others:
        return [name or UNNAMED for name in first]
    counts = Counter(first)
    names = []
    for name, second in zip(first, others[0], strict=True):
        if is_missing_value(name):
            names.append(second or UNNAMED)
        else:
            names.append(f"{name}|{second}" if counts[name] > 1 and second else name)
    return names


def select_measurements(
    view: str,
    source: Source,
    features: list[str],
    values: np.ndarray,
    model_features: Collection[str],
    log: LoadLog,
) -> tuple[list[str], np.ndarray]:
    """Drop bookkeeping and `dataset.ignore` from `features` and their (samples, features) `values`."""
    protected = {*model_features, *source.options.trust}
    excluded = set(source.options.ignore).intersection(features)
    log.record_change(view, "feature", "excluded by dataset.ignore", sorted(excluded))
    features, values = _drop_features(features, values, excluded)
    for kind, names in find_bookkeeping_features(features, values).items():
        action = f"of {kind}, excluded (dataset.trust restores them)"
        log.record_change(view, "row", action, sorted(names - protected))
        features, values = _drop_features(features, values, names - protected)
    if not features:
        raise MdjlError(
            f"{source.path} has no feature. If it is not a view, exclude it with dataset.ignore.",
            setting="dataset.ignore",
        )
    if dates := list(filter(DATE.fullmatch, features)):
        log.notices.append(
            f"{source.path.name}: a spreadsheet has converted {format_count(len(dates), 'feature name')} "
            f"into dates ({format_examples(dates)}). The values are used, but these names will not match "
            "other files."
        )
    return features, values


def _drop_features(features: list[str], values: np.ndarray, names: set[str]) -> tuple[list[str], np.ndarray]:
    if not names:
        return features, values
    is_retained = [name not in names for name in features]
    return list(compress(features, is_retained)), values[:, is_retained]


def reject_outcome_features(source: Source, features: list[str], outcome_columns: Collection[str]) -> None:
    """Raise if any of `features` has the name of an outcome, which would be leakage."""
    normalized_outcomes = set(map(normalize_name, outcome_columns))
    # Common outcome names contain no digit, so most features can be skipped.
    candidates = [name for name in features if name in outcome_columns or not DIGIT.search(name)]
    leaking_features = [
        name for name in candidates if is_outcome_name(name) or normalize_name(name) in normalized_outcomes
    ]
    if leaking_features := [name for name in leaking_features if name not in source.options.trust]:
        if not outcome_columns:
            raise MdjlError(
                f"{source.path} holds outcomes ({format_examples(leaking_features)}), but no time and event "
                "columns were recognized. Name them with dataset.time_column and dataset.event_column. For "
                "new patients whose outcomes are not needed, list them in dataset.ignore.",
                setting="dataset.time_column",
            )
        raise MdjlError(
            f"{source.path} holds outcomes ({format_examples(leaking_features)}), which would cause "
            "leakage. List them or the file in dataset.ignore; if they are measurements, list them in "
            "dataset.trust.",
            setting="dataset.ignore",
        )


def average_duplicate_features(
    view: str, features: list[str], values: np.ndarray, log: LoadLog
) -> tuple[list[str], np.ndarray]:
    """Average the features that share a name, within each sample and independently of their order."""
    if len(set(features)) == len(features):
        return features, values
    columns = defaultdict(list)
    for column, name in enumerate(features):
        columns[name].append(column)
    unnamed = [
        name for name in columns if len(columns[name]) > 1 and (is_missing_value(name) or name == UNNAMED)
    ]
    if len(unnamed) < len(columns):
        for name in unnamed:
            log.record_change(view, "feature", "without a name, excluded", [name] * len(columns.pop(name)))
    averaged = values[:, [indices[0] for indices in columns.values()]]
    for position, indices in enumerate(columns.values()):
        if len(indices) > 1:
            averaged[:, position] = compute_nan_mean(values[:, indices], axis=1)
    repeated = [name for name, indices in columns.items() if len(indices) > 1]
    log.record_change(view, "name", "of several features, which are averaged", repeated)
    return list(columns), averaged


def compute_nan_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Average over `axis`, ignoring NaN; all-NaN gives NaN. Sorting makes the result order-independent."""
    observed_count = (~np.isnan(values)).sum(axis=axis)
    total = np.nansum(np.sort(values, axis=axis), axis=axis, dtype=float)
    return total / np.where(observed_count, observed_count, np.nan)


def number_duplicate_features(view: str, features: list[str], log: LoadLog) -> list[str]:
    """Append `#2`, `#3` and so on to each of `features` that repeats an earlier name."""
    existing_names, last_suffix = set(features), Counter[str]()
    names, renamed = list(features), []
    for index, name in enumerate(features):
        last_suffix[name] += 1
        if last_suffix[name] > 1:
            while f"{name}#{last_suffix[name]}" in existing_names:
                last_suffix[name] += 1
            names[index] = f"{name}#{last_suffix[name]}"
            renamed.append(names[index])
    log.record_change(view, "feature", "with a repeated name, kept and numbered", renamed)
    if renamed:
        log.notices.append(
            f"{view}: features with the same name are distinguished by order ({format_examples(renamed)}). "
            "They match those of another file only if both files have the same order."
        )
    return names
