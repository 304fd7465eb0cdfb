"""Parse columns of durations or dates into durations."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples, format_list
from mdjl_cli.io.checks.missing_codes import reject_sentinel_values
from mdjl_cli.io.identifiers.columns import normalize_header
from mdjl_cli.io.outcomes import names
from mdjl_cli.io.outcomes.dates import (
    DATE_NAME,
    MIN_SERIAL,
    check_date_epochs,
    find_start_column,
    is_date,
    parse_serial_dates,
)
from mdjl_cli.io.tables.cells import is_missing_value, normalize_name
from mdjl_cli.io.tables.sheet import Sheet, match_columns
from mdjl_cli.patients import DAYS_PER_UNIT

# A trailing plus sign marks a censored time, as R prints a `Surv` object.
DURATION = re.compile(
    r"(?P<number>-?\d[\d.,]*) ?(?P<mark>\+?) ?(?P<unit>d|days?|m|mos?|mths?|months?|y|yrs?|years?)?\.? ?"
    r"(?P<final_mark>\+?)",
    re.I,
)
UNIT_BY_INITIAL = {unit[0]: unit for unit in DAYS_PER_UNIT}
CALENDAR_YEARS = (1950, 2100)
MIN_CALENDAR_YEAR_COUNT = 6


def read_times(sheet: Sheet, columns: list[int]) -> tuple[list[np.ndarray], str | None, int | None]:
    """Return `columns` as durations, their unit (or None), and the start date column's index (or None)."""
    options = sheet.source.options
    if options.start_column or any(_is_date_column(sheet, column) for column in columns):
        start = find_start_column(sheet, columns)
        start_days, *end_days = parse_serial_dates(sheet, [start, *columns])
        # A table of visits may have the start date in only one row per patient.
        start_days = pd.Series(start_days).groupby(np.array(sheet.patients)).transform("min").to_numpy()
        if options.time_unit not in (None, "days"):
            raise MdjlError(
                f"{sheet.source.path} has dates, so times are in days, not {options.time_unit}. Remove "
                "dataset.time_unit.",
                setting="dataset.time_unit",
            )
        durations = [end - start_days for end in end_days]
        check_date_epochs(sheet, start, durations)
        return durations, "days", start
    declared_unit = _infer_time_unit(sheet, [sheet.header[column] for column in columns])
    times, unit = _parse_durations(sheet, columns, declared_unit)
    for column, values in zip(columns, times, strict=True):  # negative times are excluded later
        reject_sentinel_values(sheet.source, sheet.header[column], values[values >= 0])
        _reject_calendar_years(sheet, column, values[values > 0])
    return times, unit, None


def read_entry_times(sheet: Sheet, column: int, unit: str | None) -> np.ndarray:
    """Return the durations or dates in `column` as times since the start of follow-up, in `unit`."""
    name = sheet.header[column]
    if any(map(is_date, sheet.cells[:, column])) or DATE_NAME.search(normalize_header(name)):
        start_days, days = parse_serial_dates(sheet, [find_start_column(sheet, [column]), column])
        return (days - start_days) / DAYS_PER_UNIT[unit or "days"]
    (values,), column_unit = _parse_durations(sheet, [column], names.parse_time_unit(name))
    return values * (DAYS_PER_UNIT[column_unit] / DAYS_PER_UNIT[unit]) if column_unit and unit else values


def add_event_column(sheet: Sheet) -> Sheet:
    """Derive the event from times such as `705+` (censored), if `sheet` has no event column."""
    options = sheet.source.options
    configured = match_columns(sheet.header, options.time_column[0]) if options.time_column else None
    for column, name in enumerate(sheet.header):
        is_time = (
            column in configured
            if configured
            else any(names.is_time_name(name, pattern) for pattern in names.TIME_NAMES)
        )
        if not is_time or options.event_column or not (marks := _find_censoring_marks(sheet, column)).any():
            continue
        if not any(names.is_event_name(other) for other in sheet.header if other != name):
            is_missing = list(map(is_missing_value, sheet.cells[:, column]))
            status = np.where(is_missing, "", np.where(marks, "censored", "event")).astype(object)
            source = replace(sheet.source, options=options.model_copy(update={"event_column": "event"}))
            return replace(
                sheet, source=source, header=[*sheet.header, "event"], cells=np.c_[sheet.cells, status]
            )
    return sheet


def check_censoring_marks(sheet: Sheet, columns: list[int], event: np.ndarray) -> None:
    """Raise `MdjlError` if a time in `columns` is marked as censored in a row where `event` is 1."""
    column = columns[0]
    if (is_contradictory := _find_censoring_marks(sheet, column) & (event == 1)).any():
        row = int(is_contradictory.argmax())
        raise MdjlError(
            f"{sheet.source.path}: the time {sheet.cells[row, column]!r} of {sheet.patients[row]} is "
            "marked as censored, but the patient has the event. Correct the file, or set "
            "dataset.event_value to the value that denotes the event.",
            setting="dataset.event_value",
        )


def _find_censoring_marks(sheet: Sheet, column: int) -> np.ndarray:
    return np.array(["+" in cell and DURATION.fullmatch(cell) is not None for cell in sheet.cells[:, column]])


def _parse_durations(
    sheet: Sheet, columns: list[int], unit: str | None
) -> tuple[list[np.ndarray], str | None]:
    """Parse cells such as `267`, `267 days` and `705+` in `unit`, or else in their own smallest unit."""
    times, cell_units = [], []
    for column in columns:
        cells = sheet.cells[:, column]
        matches = [DURATION.fullmatch(cell) for cell in cells]
        numbers = [match["number"] if match else cell for match, cell in zip(matches, cells, strict=True)]
        times.append(sheet.parse_numbers(column, numbers))
        cell_units.append(
            [
                UNIT_BY_INITIAL[match["unit"][0].lower()] if match and match["unit"] else ""
                for match in matches
            ]
        )
    units = np.array(cell_units)
    declared_units = [name for name in DAYS_PER_UNIT if name in units]
    if not declared_units:
        return times, unit
    values = np.array(times)
    if unit is None and len(declared_units) > 1 and (values[units == ""] > 0).any():
        raise MdjlError(
            f"{sheet.source.path}: {sheet.header[columns[0]]!r} has times in {format_list(declared_units)}, "
            "and times without a unit. Set dataset.time_unit to the unit of those.",
            setting="dataset.time_unit",
        )
    unit = unit or declared_units[0]
    for stated_unit in declared_units:
        values[units == stated_unit] *= DAYS_PER_UNIT[stated_unit] / DAYS_PER_UNIT[unit]
    return list(values), unit


def _reject_calendar_years(sheet: Sheet, column: int, values: np.ndarray) -> None:
    first, last = CALENDAR_YEARS
    if sheet.source.options.time_unit or values.size < MIN_CALENDAR_YEAR_COUNT:
        return
    if first <= values.min() < values.max() <= last:
        raise MdjlError(
            f"{sheet.source.path}: {sheet.header[column]!r} ranges from {values.min():g} to "
            f"{values.max():g}, which suggests calendar years. Set dataset.time_column to a column of "
            "durations or full dates; if the values are durations, set dataset.time_unit.",
            setting="dataset.time_column",
        )


def _is_date_column(sheet: Sheet, column: int) -> bool:
    cells = [cell for cell in sheet.cells[:, column] if not is_missing_value(cell)]
    if sum(map(is_date, cells)) > len(cells) / 2:
        return True
    if sheet.source.options.time_unit or not cells:
        return False
    if DATE_NAME.search(normalize_header(sheet.header[column])):
        return True
    (values,), _ = _parse_durations(sheet, [column], "days")
    values = values[values > 0]
    return values.size > 1 and values.min() > max(MIN_SERIAL, values.max() / 3)


def _infer_time_unit(sheet: Sheet, time_names: list[str]) -> str | None:
    """Infer the time unit from `time_names`, a column such as `OS.unit`, or `dataset.time_unit`."""
    units = {sheet.source.options.time_unit, *map(names.parse_time_unit, time_names)}
    first = normalize_name(time_names[0])
    for name in (f"{first} unit", f"{first.removesuffix('time')} unit", f"{first}U"):
        for column in match_columns(sheet.header, name):
            units |= set(map(names.parse_time_unit, sheet.cells[:, column]))
    distinct_units = sorted(unit for unit in units if unit)
    if len(distinct_units) > 1:
        hint = (
            "Remove dataset.time_unit, which declares the unit and does not convert"
            if sheet.source.options.time_unit
            else "Use one unit in the file"
        )
        raise MdjlError(
            f"{sheet.source.path}: the time ({format_examples(time_names)}) is in both "
            f"{format_list(distinct_units)}. {hint}.",
            setting="dataset.time_unit",
        )
    return distinct_units[0] if distinct_units else None
