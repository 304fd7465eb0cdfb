"""Parse columns of dates."""

import re
import warnings

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.identifiers.columns import normalize_header
from mdjl_cli.io.outcomes import names
from mdjl_cli.io.tables.sheet import Sheet, match_columns

MONTH_NAME = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
AMBIGUOUS_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d\d|\d{4})( .*)?")
UNAMBIGUOUS_DATE = re.compile(
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?([ T].*)?|(19|20)\d\d[01]\d[0-3]\d"
    rf"|\d\d?\W*{MONTH_NAME}\W*\d{{2,4}}|{MONTH_NAME}\W+\d\d?\W+\d{{4}}",
    re.I,
)
DATE_NAME = re.compile("^date|date$")
SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30", tz="UTC")
# 20 years in days: above any cohort's minimum follow-up, and below serial dates in any common epoch.
MIN_SERIAL = 7300
MAX_SERIAL = 200_000  # the SPSS epoch, 1582, gives the largest serial dates
# (minimum timestamp, ticks per day) for milliseconds (JSON, Stata) and seconds (Unix, SPSS).
TIMESTAMP_RESOLUTIONS = ((1e11, 86_400_000), (1e8, 86_400))
MAX_DAYS = 44_000  # 120 years
MAX_MONTH = 12


def check_date_epochs(sheet: Sheet, start: int, durations: list[np.ndarray]) -> None:
    """Raise `MdjlError` if `durations` since the column `start` exceed a lifetime."""
    too_long = (np.abs(durations) > MAX_DAYS).any(axis=0)
    if too_long.any():
        raise MdjlError(
            f"{sheet.source.path}: follow-up of {sheet.patients[int(too_long.argmax())]} ends over 120 "
            f"years from {sheet.header[start]!r}. Use one date format; if a date denotes a missing value, "
            "list it in dataset.missing_values.",
            setting="dataset.missing_values",
        )


def is_date(cell: str) -> bool:
    """Return whether `cell` is a date in text form."""
    return bool(AMBIGUOUS_DATE.fullmatch(cell) or UNAMBIGUOUS_DATE.fullmatch(cell))


def find_start_column(sheet: Sheet, columns: list[int]) -> int:
    """Find the date from which the dates in `columns` are counted."""
    if configured_name := sheet.source.options.start_column:
        return sheet.find_column(configured_name, "dataset.start_column")
    candidates = [
        column
        for column, name in enumerate(sheet.header)
        if names.START_DATE.fullmatch(normalize_header(name))
        and not match_columns([name], sheet.source.options.entry_column or "")
    ]
    if len({tuple(sheet.cells[:, column]) for column in candidates}) == 1:
        return candidates[0]
    formatted_names = format_examples([sheet.header[column] for column in candidates])
    problem = f"each of {formatted_names} could be" if candidates else "no column is recognized as"
    raise MdjlError(
        f"{sheet.source.path}: the times in {format_examples([sheet.header[column] for column in columns])} "
        f"are dates, and {problem} the start date of follow-up. Set dataset.start_column"
        f"{_format_duration_hint(sheet, columns)}.",
        setting="dataset.start_column",
    )


def _format_duration_hint(sheet: Sheet, columns: list[int]) -> str:
    """Format the remedy for durations that were inferred to be dates; "" if `columns` have text dates."""
    if any(map(is_date, sheet.cells[:, columns].ravel())):
        return ""
    hint = "remove dataset.start_column" if sheet.source.options.start_column else "set dataset.time_unit"
    return f"; if the values are durations, {hint}"


def parse_serial_dates(sheet: Sheet, columns: list[int]) -> list[np.ndarray]:
    """Parse `columns` into spreadsheet serial dates. Numeric dates are assumed to share one epoch."""
    day_first = _is_day_first(sheet, columns)
    days = []
    for column in columns:
        cells = sheet.cells[:, column]
        is_text_date = np.array([is_date(cell) for cell in cells])
        values = sheet.parse_numbers(column, np.where(is_text_date, "", cells).tolist()).copy()
        for min_timestamp, ticks_per_day in TIMESTAMP_RESOLUTIONS:
            values[values >= min_timestamp] //= ticks_per_day
        for row in np.flatnonzero(is_text_date):
            try:
                with warnings.catch_warnings(action="ignore"):  # about the day/month order, validated above
                    is_order_ambiguous = AMBIGUOUS_DATE.fullmatch(cells[row]) is not None
                    date = pd.to_datetime(cells[row], dayfirst=day_first and is_order_ambiguous, utc=True)
                values[row] = (date - SPREADSHEET_EPOCH).days
            except (ValueError, OverflowError) as error:
                raise MdjlError(
                    f"{sheet.source.path}, {sheet.header[column]!r} of {sheet.patients[row]}: "
                    f"{cells[row]!r} is not a date. Correct it; if it denotes a missing value, list it in "
                    "dataset.missing_values.",
                    setting="dataset.missing_values",
                ) from error
        is_invalid = (values < MIN_SERIAL) | (values > MAX_SERIAL)
        if is_invalid.any():
            invalid_cell = cells[is_invalid.argmax()]
            raise MdjlError(
                f"{sheet.source.path}: {sheet.header[column]!r} holds {invalid_cell!r} among dates. If it "
                "denotes a missing value, list it in dataset.missing_values"
                f"{_format_duration_hint(sheet, columns[1:])}.",
                setting="dataset.missing_values",
            )
        days.append(values)
    return days


def _is_day_first(sheet: Sheet, columns: list[int]) -> bool:
    dates = list(filter(None, map(AMBIGUOUS_DATE.fullmatch, sheet.cells[:, columns].ravel())))
    valid_orders = {
        order
        for order, month in (("dmy", 2), ("mdy", 1))
        if all(int(date[month]) <= MAX_MONTH for date in dates)
    }
    if configured_order := sheet.source.options.date_order:
        valid_orders &= {configured_order}
    if dates and len(valid_orders) != 1:
        problem = "fit both orders" if valid_orders else "do not all fit one order"
        raise MdjlError(
            f"{sheet.source.path}: the dates ({format_examples([date[0] for date in dates])}) {problem} of "
            "day and month. Set dataset.date_order=dmy or dataset.date_order=mdy, or use the format "
            "2020-01-31.",
            setting="dataset.date_order",
        )
    return valid_orders == {"dmy"}
