"""Read patient tables (outcomes, clinical data, splits) as strings, with patients in rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.identifiers import columns as id_columns
from mdjl_cli.io.identifiers.linking import link_samples
from mdjl_cli.io.identifiers.registry import Registry, Sample, is_barcode
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import as_text, is_missing_value, is_text, normalize_level, normalize_name
from mdjl_cli.io.tables.files import STRING_BYTES_PER_CELL, check_memory, check_shape
from mdjl_cli.io.tables.numbers import NumberParser
from mdjl_cli.io.tables.rows import TableFile
from mdjl_cli.io.tables.summaries import find_summary_label, find_summary_rows
from mdjl_cli.io.tables.table import NamePredicate, Table

MAX_SHEET_CELLS = 50_000_000
SECOND_HEADER = re.compile(r"|cat|con|bin|ord|value|string|number|boolean|text|id|units?|(day|month|year)s?")


@dataclass(frozen=True)
class Sheet:
    """A table of patient attributes.

    Attributes:
        cells: (rows, columns) strings.
        samples: the sample that each row describes.
        separator: the file's separator, which helps to infer the decimal mark.
        summary_rows: the labels of the excluded rows of totals and averages.
    """

    source: Source
    header: list[str]
    cells: np.ndarray
    samples: list[Sample]
    id_column: int
    transposed: bool
    separator: str
    summary_rows: tuple[str, ...] = ()

    @property
    def patients(self) -> list[str]:
        """The patient of each row."""
        return [sample.patient for sample in self.samples]

    def describe(self) -> str:
        """Describe the table's orientation, size and ID column."""
        axis = "columns" if self.transposed else "rows"
        ids = f"IDs in {self.header[self.id_column] or 'the unnamed column'!r}"
        return f"patients in {axis}, {len(self.cells)} entries of {len(self.header) - 1} fields, {ids}"

    def resolve_ids(self, registry: Registry) -> Self:
        """Return a copy with IDs resolved again, since a later table may link samples to patients."""
        return replace(self, samples=[registry.register_id(name) for name in self.cells[:, self.id_column]])

    def find_column(self, name: str, setting: str) -> int:
        """Return the index of the one column that matches `name`, the value of `setting`."""
        return _find_unique_column(self.source, self.header, name, setting)

    def get_levels(self, column: int) -> list[str | None]:
        """Return the normalized category labels of `column`, with None for missing values."""
        return [None if is_missing_value(cell) else normalize_level(cell) for cell in self.cells[:, column]]

    def parse_numbers(self, column: int, cells: Sequence[str] | None = None) -> np.ndarray:
        """Parse `column`, or `cells` if provided, as floats with NaN for missing values."""

        def describe_cell(row: int) -> str:
            return f"{self.source.path}, {self.header[column]!r} of {self.cells[row, self.id_column]}"

        parser = NumberParser(self.source.options.decimal, self.separator)
        return parser.parse(self.cells[:, column] if cells is None else cells, describe_cell)


def match_columns(header: list[str], name: str) -> list[int]:
    """Find the columns called exactly `name`, or else those that differ in case, punctuation or prefix."""
    for normalize in (str, normalize_name, id_columns.normalize_header):
        if matches := [
            column for column, column_name in enumerate(header) if normalize(column_name) == normalize(name)
        ]:
            return matches
    return []


def format_column_suggestions(name: str, header: list[str]) -> str:
    """Format the columns of `header` as alternatives to `name`, the most similar first."""
    similar = [
        column_name for column_name in header if normalize_name(name) in normalize_name(column_name)
    ] + get_close_matches(name, header)
    candidates = dict.fromkeys([*similar, *filter(None, header)])
    return f"Choose from {format_examples(candidates, 12)}"


def read_file_rows(file: TableFile, expected: NamePredicate) -> list[list[str]]:
    """Read the header and the data rows of `file`, without extra headers."""
    table = Table(file, expected)
    check_shape(table.path, file.n_rows, len(table.header), MAX_SHEET_CELLS)
    check_memory(table.path, STRING_BYTES_PER_CELL * file.n_rows * len(table.header))
    rows = [row.cells for row in table.iter_body()]
    while len(rows) > 1 and _is_extra_header(table.header, rows[0]):
        del rows[0]
    return [table.header, *rows]


def convert_frame_to_rows(frame: pd.DataFrame) -> list[list[str]]:
    """Convert `frame` to a header and data rows of strings, with the index as the first column."""
    header = list(map(as_text, [frame.index.name, *frame.columns]))
    return [header, *(list(map(as_text, row)) for row in frame.itertuples(name=None))]


def make_sheet(
    source: Source, rows: list[list[str]], separator: str, expected: NamePredicate, registry: Registry
) -> Sheet:
    """Build a sheet from `rows`, transposing them if the `expected` field names are in the first column."""
    grid = np.array(rows, dtype=object)
    transposed = source.frame is None and _is_transposed(grid, expected, registry)
    if transposed:
        grid = grid.T
    header, cells = list(grid[0]), grid[1:]
    cells = cells[[not all(map(is_missing_value, row)) for row in cells]]
    protected = {*source.options.trust, *registry.list_patients()}
    summary_indices = find_summary_rows(cells, NumberParser(source.options.decimal, separator), protected)
    summary_rows = tuple(find_summary_label(cells[row]) for row in summary_indices)
    if summary_indices:
        cells = np.delete(cells, summary_indices, axis=0)
    if not cells.size:
        raise MdjlError(f"{source.path} has no entries. Download or save it again.")
    id_column_name = source.options.id_column
    if source.frame is not None:
        id_column = 0
    elif id_column_name and match_columns(header, id_column_name):
        id_column = _find_unique_column(source, header, id_column_name, "dataset.id_column")
    else:
        id_column = id_columns.find_id_column(source.path, header, cells, expected)
    for row in cells:
        if not row[id_column]:
            raise MdjlError(
                f"{source.path}: the entry {format_examples(row, 5)} has no ID. Add it or delete the entry."
            )
    _clear_missing_values(source, header, cells, id_column)
    link_samples(source, header, cells, id_column, registry)
    samples = [registry.register_id(name) for name in cells[:, id_column]]
    return Sheet(source, header, cells, samples, id_column, transposed, separator, summary_rows)


def concatenate_sheets(sheets: list[Sheet]) -> Sheet:
    """Append the rows of `sheets`, which must have the same columns in any order, to the first."""
    first, *others = sheets
    for sheet in others:
        if (sorted(sheet.header), sheet.separator == ";") != (sorted(first.header), first.separator == ";"):
            raise MdjlError(
                f"{sheet.source.path} and {first.source.path} have the same role, but differ in their "
                "columns or separator. Save them alike, or as one table."
            )
    cells = [sheet.cells[:, list(map(sheet.header.index, first.header))] for sheet in others]
    samples = [sample for sheet in sheets for sample in sheet.samples]
    return replace(first, cells=np.vstack([first.cells, *cells]), samples=samples)


def _clear_missing_values(source: Source, header: list[str], cells: np.ndarray, id_column: int) -> None:
    for column, name in enumerate(header):
        codes = set(map(normalize_level, source.get_missing_codes(name) or ()))
        if codes and column != id_column:
            cells[[normalize_level(cell) in codes for cell in cells[:, column]], column] = ""


def _is_extra_header(header: list[str], row: list[str]) -> bool:
    """Return whether `row` holds the types, units, aliases or dictionary codes of the columns."""
    first, *others = map(normalize_name, row)
    repeats_header = is_text(first) and first == normalize_name(
        header[0]
    )  # readr calls its row numbers `...1`
    if repeats_header or all(cell.startswith("CDE_ID:") for cell in row):
        return True
    has_header_label = (
        SECOND_HEADER.fullmatch(first) or id_columns.is_label_name(first) or first.endswith("type")
    )
    return bool(has_header_label) and all(map(SECOND_HEADER.fullmatch, others))


def _is_transposed(grid: np.ndarray, expected: NamePredicate, registry: Registry) -> bool:
    def count_patients(names: np.ndarray) -> int:
        return sum(registry.is_resolvable(name) or is_barcode(name) for name in names)

    if any(map(expected, grid[0])):
        return False
    if any(map(expected, grid[1:, 0])):
        return True
    return count_patients(grid[0]) > count_patients(grid[:, 0])


def _find_unique_column(source: Source, header: list[str], name: str, setting: str) -> int:
    matches = match_columns(header, name)
    if len(matches) > 1:
        formatted_names = format_examples([header[column] for column in matches])
        raise MdjlError(
            f"{source.path} has {len(matches)} columns named like {name!r} ({formatted_names}). Use one "
            "exact name, or rename the others."
        )
    if not matches:
        dataset_setting = setting if setting.startswith("dataset.") else None
        raise MdjlError(
            f"{source.path} has no column {name!r} ({setting}). {format_column_suggestions(name, header)}.",
            setting=dataset_setting,
        )
    return matches[0]
