"""Read lists of feature names, and match users' names to a cohort's features."""

from collections import Counter
from dataclasses import replace

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.tables import read_frame
from mdjl_cli.io.tables.lists import drop_row_numbers, read_space_separated_lines
from mdjl_cli.matching.feature_map import FeatureMap, MatchStep
from mdjl_cli.matching.features import FeatureMatch, Names, match_features
from mdjl_cli.models.feature_tables.table import NAME_HEADERS, find_column, unescape_name


def read_names(path: str) -> list[str]:
    """Read feature names from a list (one per line, or all on one line) or from a table.

    A table's feature column is identified by its header, and defaults to the first column.
    """
    lines = read_space_separated_lines(path) or []
    is_table = len(lines) < 2 or find_column(lines[0].split(), NAME_HEADERS)
    raw_table = read_frame(path) if is_table else pd.DataFrame()
    table = drop_row_numbers(raw_table)
    if column := find_column(table.columns, NAME_HEADERS):
        cells = list(table[column])
    elif len(lines) > 1:  # a name may contain spaces, such as Cyclin B1
        cells = lines
    elif table.empty:
        cells = list(table.columns)
    elif table.shape[1] < raw_table.shape[1]:
        cells = list(table.iloc[:, 0])
    else:
        cells = [table.columns[0], *table.iloc[:, 0]]
    if not any(cells):
        raise MdjlError(f"{path} lists no feature. Write one feature name per line.")
    return list(dict.fromkeys(map(unescape_name, filter(None, cells))))


def match_features_ignoring_case(
    requested: Names, available: Names, feature_map: FeatureMap | None = None
) -> FeatureMatch:
    """Apply `match_features`, then match the remaining names that equal one unused name up to case."""
    match = match_features(requested, available, feature_map)
    used = {index for indices in match.sources for index in indices}
    counts = Counter(name.casefold() for name in available)
    unused = {name.casefold(): index for index, name in enumerate(available) if index not in used}
    sources, steps = list(match.sources), list(match.steps)
    for position, name in enumerate(name.casefold() for name in requested):
        if not sources[position] and name in unused and counts[name] == 1:
            sources[position], steps[position] = [unused[name]], MatchStep.NORMALIZED_SYMBOL
    return replace(match, sources=sources, steps=steps)
