"""Parse clinical columns into covariates and metadata."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.identifiers.sample_types import Rank
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.outcomes.names import is_leaking_name
from mdjl_cli.io.remedies import format_setting
from mdjl_cli.io.tables.cells import is_missing_value, is_number, is_text, normalize_level, normalize_name
from mdjl_cli.io.tables.sheet import Sheet, format_column_suggestions, match_columns

# Stages 1, 2, 3, 4 and 4S are categorical; a column of ages with one "old" is numeric with an invalid cell.
MAX_NUMBERED_LEVELS = 10
TOP_CODED_VALUE = re.compile(
    r"(?:[<>]=?|[\u2264\u2265]) ?([-\d.,]+)|([\d.,]+) ?(?:\+|(?:or|and) (?:older|more|over|above))", re.I
)
# A model's categorical covariates: their names, or a mapping from name to levels.
Categories = Collection[str] | Mapping[str, Collection[str]]


@dataclass(frozen=True)
class Column:
    """A clinical column: floats or lower-case levels, indexed by patient ID, without missing values.

    Attributes:
        position: the column index in the sheet's header.
    """

    sheet: Sheet
    position: int
    values: pd.Series

    def with_display_levels(self) -> Self:
        """Return a copy with each level in its most frequent spelling; ties are broken in sort order."""
        if self.values.dtype != object:
            return self
        counts = Counter(" ".join(cell.split()) for cell in self.sheet.cells[:, self.position])
        spellings: dict[str, str] = {}
        for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
            spellings.setdefault(normalize_level(cell), normalize_level(cell) if is_number(cell) else cell)
        return replace(self, values=self.values.map(spellings).astype(object))

    def get_values(self, ids: np.ndarray) -> np.ndarray:
        """Return the values of the patients `ids`, with NaN or None for missing values."""
        values = self.values.reindex(ids)
        return (values.where(values.notna(), None) if values.dtype == object else values).to_numpy()


def build_clinical_frame(columns: Mapping[str, np.ndarray], row_count: int) -> pd.DataFrame:
    """Build a frame in the format of `Patients.clinical`, preserving the dtypes of `columns`.

    Without an explicit dtype, pandas 3 infers `str` for an object array and replaces None with NaN.
    """
    series = {name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()}
    return pd.DataFrame(series, index=range(row_count))


def read_column(
    name: str, setting: str, sheets: Sequence[Sheet], categories: Categories | None, log: LoadLog
) -> Column:
    """Read the column `name`, configured in `setting`, from the first of `sheets` that lists each patient.

    Args:
        categories: the categorical covariates of a fitted model; None during training.
    """
    sheet = next((sheet for sheet in sheets if match_columns(sheet.header, name)), None)
    if sheet is None:
        files = " or ".join(str(sheet.source.path) for sheet in sheets) or "a clinical table"
        columns = [header for sheet in sheets for header in sheet.header if not is_leaking_name(header)]
        hint = (
            format_column_suggestions(name, columns)
            if sheets
            else "Add clinical.tsv to the dataset directory"
        )
        noun = "covariate" if setting == "covariates" else f"{setting} column"
        raise MdjlError(f"The {noun} {name!r} is not in {files}. {hint}.")
    column = sheet.find_column(name, setting)
    if column == sheet.id_column and setting == "covariates":
        raise MdjlError(f"{name!r} is the ID column of {sheet.source.path}. Remove it from covariates.")
    sheet, column = _stack_column(sheet, column, _find_extending_sheets(sheet, sheets))
    try:
        values = _parse_values(sheet, column, name, categories)
    except MdjlError as error:
        remedy = format_setting("dataset.categorical", [*sheet.source.options.categorical, name])
        raise MdjlError(
            f"{error} If these are categories, set {remedy}.",
            setting=error.setting or "dataset.categorical",
        ) from error
    if values.dtype != object and (bounds := list(filter(TOP_CODED_VALUE.fullmatch, sheet.cells[:, column]))):
        formatted_bounds = format_examples(sorted(set(bounds)))
        log.notices.append(
            f"{name!r} has only a bound for {format_count(len(bounds), 'patient')} ({formatted_bounds}), "
            "which is used as the value."
        )
    by_patient, conflicts = _select_patient_values(sheet, _sort_rows_by_priority(sheet), values)
    if conflicts:
        raise MdjlError(
            f"{sheet.source.path}: patient {conflicts[0]} has two values of {name!r}. Keep the correct one, "
            f"or remove the column from {setting}."
        )
    return Column(sheet, column, by_patient)


def read_metadata(sheets: Sequence[Sheet], excluded_names: Collection[str]) -> dict[str, Column]:
    """Read all columns except IDs, untrusted outcome-like columns and `excluded_names`.

    Invalid data do not raise: conflicting values become missing, and a column with an invalid number is text.
    """
    columns: dict[str, Column] = {}
    seen = set(map(normalize_name, ["", *excluded_names]))
    for sheet in sheets:
        sheet_rows, extensions = _sort_rows_by_priority(sheet), _find_extending_sheets(sheet, sheets)
        for column, name in enumerate(sheet.header):
            if column == sheet.id_column or normalize_name(name) in seen:
                continue
            if is_leaking_name(name) and not match_columns(sheet.source.options.trust, name):
                continue
            if all(map(is_missing_value, sheet.cells[:, column])):
                continue
            seen.add(normalize_name(name))
            stacked, position = _stack_column(sheet, column, extensions)
            rows = sheet_rows if stacked is sheet else _sort_rows_by_priority(stacked)
            values = _parse_levels(stacked.cells[:, position], None)
            with suppress(MdjlError):
                values = _parse_values(stacked, position, name, None)
            columns[name] = Column(stacked, position, _select_patient_values(stacked, rows, values)[0])
    return columns


def _find_extending_sheets(sheet: Sheet, sheets: Sequence[Sheet]) -> list[Sheet]:
    """List those of `sheets` that have patients whom `sheet` lacks."""
    patients = set(sheet.patients)
    return [other for other in sheets if not patients.issuperset(other.patients)]


def _stack_column(sheet: Sheet, column: int, extensions: Sequence[Sheet]) -> tuple[Sheet, int]:
    """Extend `column` of `sheet` with the other patients' cells of that name in `extensions`.

    Returns:
        `sheet` or a sheet of only the IDs and that column, and the column's index in it.
    """
    for other in extensions:
        if matches := match_columns(other.header, sheet.header[column]):
            patients = set(sheet.patients)
            rows = [row for row, patient in enumerate(other.patients) if patient not in patients]
            blocks = [
                sheet.cells[:, [sheet.id_column, column]],
                other.cells[rows][:, [other.id_column, matches[0]]],
            ]
            header = [sheet.header[sheet.id_column], sheet.header[column]]
            samples = [*sheet.samples, *(other.samples[row] for row in rows)]
            sheet, column = (
                replace(sheet, header=header, cells=np.vstack(blocks), samples=samples, id_column=0),
                1,
            )
    return sheet, column


def _parse_values(sheet: Sheet, column: int, name: str, categories: Categories | None) -> np.ndarray:
    """Parse `column` into a float per row if it is numeric, else into a level per row."""
    cells = sheet.cells[:, column]
    distinct = set(cells)
    words = set(filter(is_text, distinct)) | (distinct & {"+"})
    n_numbers = sum(map(is_number, distinct))
    bounds = {word: str(bound[1] or bound[2]) for word in words if (bound := TOP_CODED_VALUE.fullmatch(word))}
    # Top-coded ages such as ">89" are numeric, whereas scores from "1+" to "3+" are categorical.
    if len(bounds) == len(words) and (categories is not None or n_numbers > 2 * len(bounds) + 2):
        words = set()
    categorical_names = [*(categories or ()), *sheet.source.options.categorical]
    if normalize_name(name) in map(normalize_name, categorical_names) or (
        words and n_numbers <= MAX_NUMBERED_LEVELS
    ):
        return _parse_levels(cells, categories.get(name) if isinstance(categories, Mapping) else None)
    return sheet.parse_numbers(column, [bounds.get(cell, cell) for cell in map(str, cells)])


def _parse_levels(cells: np.ndarray, training_levels: Collection[str] | None) -> np.ndarray:
    """Convert `cells` to lower-case levels or None. If "+" is a level, "-" is a level and not missing."""
    levels = {cell: None if is_missing_value(cell) else normalize_level(cell) for cell in set(cells)}
    if "-" in training_levels if training_levels is not None else "+" in levels:
        levels["-"] = "-"
    return np.array([levels[cell] for cell in cells], dtype=object)


def _sort_rows_by_priority(sheet: Sheet) -> list[int]:
    """Sort row indices by sample priority, omitting normal tissue of patients with a tumour sample."""
    with_tumour = {sample.patient for sample in sheet.samples if sample.rank < Rank.NORMAL}
    rows = sorted(range(len(sheet.samples)), key=sheet.samples.__getitem__)
    return [
        row
        for row in rows
        if sheet.samples[row].rank < Rank.NORMAL or sheet.samples[row].patient not in with_tumour
    ]


def _select_patient_values(sheet: Sheet, rows: list[int], values: np.ndarray) -> tuple[pd.Series, list[str]]:
    """Return each patient's first value in `rows`, and the IDs of patients with conflicting values."""
    first_rows: dict[str, int] = {}
    conflicts = {}
    is_observed = ~pd.isna(values)
    for row in rows:
        if is_observed[row]:
            sample = sheet.samples[row]
            first_row = first_rows.setdefault(sample.patient, row)
            if sheet.samples[first_row].key == sample.key and values[first_row] != values[row]:
                conflicts[sample.patient] = row
    selected_rows = {patient: row for patient, row in first_rows.items() if patient not in conflicts}
    return pd.Series(values[list(selected_rows.values())], list(selected_rows), dtype=values.dtype), list(
        conflicts
    )
