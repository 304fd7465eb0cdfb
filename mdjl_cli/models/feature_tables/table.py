"""Read a table with one row per feature, from a file or a DataFrame, with the checks that views get."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.checks.missing_codes import reject_sentinel_values
from mdjl_cli.io.identifiers.columns import ROW_NUMBER_COLUMN, is_label_name
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables import parse_numeric_columns, read_frame
from mdjl_cli.io.tables.cells import (
    is_missing_value,
    is_number,
    is_row_number_sequence,
    is_text,
    normalize_name,
)
from mdjl_cli.io.tables.numbers import NumberParser
from mdjl_cli.io.tables.sheet import convert_frame_to_rows
from mdjl_cli.io.tables.summaries import find_summary_rows
from mdjl_cli.io.views.features import DATE

# Headers are compared in lower case and without punctuation, and may be plural.
NAME_HEADERS = (
    *("feature", "gene", "symbol", "genesymbol", "hugosymbol", "hgncsymbol", "genename", "geneid"),
    *("entrez", "entrezid", "entrezgeneid", "name"),
)
MIN_CODE_MAGNITUDE = 50  # smaller codes, such as -1 and -9, are plausible weights and z-scores
ESCAPE_PREFIX = re.compile(r"^'(?=\s*[=+\-@])")  # keeps a spreadsheet from evaluating the text

type TableSource = str | Path | pd.DataFrame


@dataclass(frozen=True)
class FeatureTable:
    """A table without its row numbers, summary rows and footnotes.

    Attributes:
        name: the path or a display name, for messages.
        features: the feature name of each row.
        cells: the other columns, as strings.
        notices: the rows that were excluded, and suspicious names.
    """

    name: str
    features: pd.Series
    cells: pd.DataFrame
    notices: list[str]

    def parse_numbers(self, columns: list[str]) -> pd.DataFrame:
        """Parse `columns` as floats with NaN for missing values, and reject missing-value codes."""
        numbers = parse_numeric_columns(self.cells[columns], self.name)
        for column, values in numbers.loc[:, numbers.abs().max() >= MIN_CODE_MAGNITUDE].items():
            try:
                reject_sentinel_values(Source(Path(self.name)), str(column), values.to_numpy())
            except MdjlError as error:  # its remedy is a dataset setting, which does not apply here
                raise MdjlError(
                    f"{self.name}: column {column} has an extreme value that looks like a missing-value code "
                    f"(the range is {values.min():g} to {values.max():g}). Leave those cells empty."
                ) from error
        return numbers


def unescape_name(name: str) -> str:
    """Remove the apostrophe that mdjl's CSV files put before text that starts like a formula."""
    return ESCAPE_PREFIX.sub("", name)


def find_column(columns: Collection[str], names: tuple[str, ...]) -> str | None:
    """Return the column that matches the earliest of `names`, ignoring case, punctuation and plurals."""
    headers = {normalize_name(header).removesuffix("s"): header for header in reversed(list(columns))}
    return next((headers[name] for name in names if name in headers), None)


def read_cells(source: TableSource) -> pd.DataFrame:
    """Return the strings of a file or of a DataFrame, whose index becomes the first column."""
    if not isinstance(source, pd.DataFrame):
        return read_frame(source)
    frame = source.reset_index() if source.index.nlevels > 1 else source
    header, *rows = convert_frame_to_rows(frame)
    return pd.DataFrame(rows, columns=header, dtype=object)


def read_feature_table(source: TableSource, name: str, prefers_first_column: bool = False) -> FeatureTable:
    """Read `source`, and identify its column of feature names.

    Args:
        source: a path or a DataFrame.
        name: its name in messages.
        prefers_first_column: use the first column of names even if a later one is called gene or feature.

    Raises:
        MdjlError: the table has no feature names, or a duplicate header.
    """
    cells = read_cells(source)
    if not isinstance(source, pd.DataFrame):
        cells = _restore_first_row(cells)
    if cells.empty:
        raise MdjlError(f"{name} has no values. Expected one row per feature, with its name and numbers.")
    cells, notices = _drop_summary_rows(cells, name)
    cells = cells.loc[:, (cells != "").any().to_numpy() | (cells.columns != "")]
    cells = _drop_row_numbers(cells, name)
    if cells.columns.has_duplicates:
        duplicate = cells.columns[cells.columns.duplicated()][0]
        raise MdjlError(f"{name} has two columns {duplicate or 'without a name'}. Use unique column names.")
    label_columns = [column for column in cells.columns if _has_labels(cells[column])]
    named_column = find_column(label_columns, NAME_HEADERS)
    if not label_columns:
        raise MdjlError(f"{name} has numbers, but no features. Add a column named feature.")
    text_columns = [column for column in label_columns if cells[column].map(is_text).any()]
    if prefers_first_column and label_columns[0] in (cells.columns[0], *text_columns):
        column = label_columns[0]
    else:
        column = (text_columns or label_columns)[0] if named_column is None else named_column
    features = cells[column].map(unescape_name)
    if dates := list(filter(DATE.fullmatch, features)):
        notices.append(
            f"{name}: a spreadsheet has converted {format_count(len(dates), 'feature name')} into dates "
            f"({format_examples(dates)}). They will not match the cohort's names."
        )
    return FeatureTable(name, features, cells.drop(columns=column), notices)


def _has_labels(cells: pd.Series) -> bool:
    """Return whether `cells` can name features: they are text or unsigned integers, not measurements."""
    filled = [cell for cell in cells if not is_missing_value(cell)]
    return 2 * sum(cell.isdigit() or is_text(cell) for cell in filled) > len(filled) and (
        any(map(is_text, filled)) or all(map(str.isdigit, filled))
    )


def _restore_first_row(cells: pd.DataFrame) -> pd.DataFrame:
    """Add a header if the parsed one is a data row, as in GSEA's ranked lists."""
    header = list(cells.columns)
    numbers = list(filter(is_number, header[1:]))
    is_data = (
        bool(numbers)
        and bool(header[0])
        and all(is_number(name) or is_missing_value(name) for name in header[1:])
        and not find_column(header[:1], NAME_HEADERS)
        and (len(header) == 2 or not all(map(str.isdigit, numbers)))
    )
    if not is_data:
        return cells
    names = ["feature", *(f"source {number}" for number in range(1, len(header)))]
    return pd.DataFrame([header, *cells.to_numpy().tolist()], columns=names)


def _drop_summary_rows(cells: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    """Drop totals, repeated headers and trailing footnotes, and return a notice that lists them."""
    rows = cells.to_numpy()
    is_excluded = pd.Series((rows == cells.columns.to_numpy()).all(axis=1))
    is_excluded.iloc[find_summary_rows(rows, NumberParser(None, "\t", missing_values=None), ())] = True
    for row in reversed(range(1, len(rows))):
        if any(rows[row, 1:]) or " " not in rows[row, 0]:
            break
        is_excluded[row] = True
    if not is_excluded.any():
        return cells, []
    excluded = [next(filter(is_text, row), "") for row in rows[is_excluded]]
    notice = f"{name}: excluded {format_count(len(excluded), 'summary row')} ({format_examples(excluded)})."
    return cells[~is_excluded.to_numpy()].reset_index(drop=True), [notice]


def _drop_row_numbers(cells: pd.DataFrame, name: str) -> pd.DataFrame:
    """Drop the leading columns of row numbers that R and pandas write, even after sorting or filtering."""
    while (
        cells.shape[1]
        and ROW_NUMBER_COLUMN.fullmatch(normalize_name(cells.columns[0]))
        and all(map(str.isdigit, cells.iloc[:, 0]))
    ):
        others = cells.iloc[:, 1:]
        has_names = any(_has_feature_names(str(column), values) for column, values in others.items())
        if not has_names:
            if is_row_number_sequence(sorted(cells.iloc[:, 0], key=int)):
                raise MdjlError(f"{name} has row numbers, but no features. Add a column named feature.")
            break  # Entrez IDs as row names
        cells = others
    return cells


def _has_feature_names(header: str, cells: pd.Series) -> bool:
    """Return whether a column is named as features or IDs, or holds mostly unique single words."""
    if find_column([header], NAME_HEADERS) or (is_label_name(header) and all(map(str.isdigit, cells))):
        return _has_labels(cells)
    names = cells[cells.map(is_text)]
    return 2 * names.nunique() > len(cells) and 2 * names.str.contains(" ").sum() <= len(names)
