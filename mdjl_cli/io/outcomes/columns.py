"""Find the time and event columns of a sheet."""

import re
from dataclasses import dataclass, replace

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.identifiers.columns import normalize_header
from mdjl_cli.io.outcomes import names
from mdjl_cli.io.outcomes.endpoints import (
    DISEASE_SPECIFIC_SURVIVAL,
    OVERALL_SURVIVAL,
    match_endpoint,
    parse_endpoint,
)
from mdjl_cli.io.outcomes.events import (
    has_causes_of_death,
    is_vital_status,
    parse_event_code,
)
from mdjl_cli.io.tables.sheet import Sheet, match_columns
from mdjl_cli.patients import DAYS_PER_UNIT


class NoOutcomesError(MdjlError):
    """The table has no recognizable outcome column."""


@dataclass(frozen=True)
class OutcomeColumns:
    """Column indices of the outcome in a sheet.

    Attributes:
        event: the event status; None only in a table of follow-up visits.
        time: the event time, and also the censoring time if `last` is None.
        last: the time of last contact.
    """

    event: int | None
    time: int | None
    last: int | None = None

    @property
    def times(self) -> list[int]:
        """The indices of the time columns that are present."""
        return [column for column in (self.time, self.last) if column is not None]


def select_endpoint_rows(sheet: Sheet) -> Sheet:
    """Filter a long-format `sheet` to the rows of `dataset.endpoint` (default: overall survival)."""
    requested = parse_endpoint(sheet.source.options.endpoint or OVERALL_SURVIVAL.name)
    for column in find_endpoint_label_columns(sheet):
        cells = sheet.cells[:, column]
        if len(set(cells)) > 1 and len(set(sheet.patients)) < len(cells):
            rows = [row for row, cell in enumerate(cells) if parse_endpoint(cell) == requested]
            if not rows:
                raise MdjlError(
                    f"{sheet.source.path} has rows for the endpoints "
                    f"{format_examples(sorted(set(cells)), 8)}. Select one with dataset.endpoint.",
                    setting="dataset.endpoint",
                )
            return replace(sheet, cells=sheet.cells[rows], samples=[sheet.samples[row] for row in rows])
    return sheet


def find_endpoint_label_columns(sheet: Sheet) -> list[int]:
    """Find the columns that name each row's endpoint, as in a CDISC ADTTE table."""
    return match_columns(sheet.header, "PARAMCD") + match_columns(sheet.header, "endpoint")


def find_columns(sheet: Sheet) -> OutcomeColumns:
    """Find the configured columns, else those of `dataset.endpoint`, else those of overall survival."""
    options = sheet.source.options
    columns = None if options.event_column else _find_endpoint_columns(sheet)
    if columns and not options.time_column:
        return columns
    event = columns.event if columns and columns.event is not None else _find_event_column(sheet)
    if options.time_column:
        times = [sheet.find_column(name, "dataset.time_column") for name in options.time_column]
        if event in times:
            raise MdjlError(
                "dataset.time_column and dataset.event_column must name different columns.",
                setting="dataset.time_column",
            )
        return OutcomeColumns(event, *times)
    name = sheet.header[event]
    if options.event_column and names.is_leaking_name(name) and not is_vital_status_name(name):
        raise MdjlError(
            f"The event column {name!r} may not be overall survival. Also set dataset.time_column.",
            setting="dataset.time_column",
        )
    return _find_time_columns(sheet, event)


def has_requested_columns(sheet: Sheet) -> bool:
    """Return whether `sheet` has `dataset.event_column`, or else the columns of `dataset.endpoint`."""
    if name := sheet.source.options.event_column:
        return bool(match_columns(sheet.header, name))
    return _find_endpoint_columns(sheet) is not None


def find_visit_columns(sheet: Sheet) -> OutcomeColumns:
    """Find the vital status, time of death and time of contact in a table of follow-up visits."""
    events = [column for column, name in enumerate(sheet.header) if normalize_header(name) == "vitalstatus"]
    death = _find_time(sheet, None, names.DEATH_TIME)
    return OutcomeColumns(next(iter(events), None), death, _find_time(sheet, None, *names.LAST_CONTACT))


def is_vital_status_name(name: str) -> bool:
    """Return whether the column `name` suggests a vital status."""
    return (
        names.is_event_name(name)
        or re.search("alive|death|dead|vital|survived", normalize_header(name)) is not None
    )


def _find_endpoint_columns(sheet: Sheet) -> OutcomeColumns | None:
    """Find the columns of `dataset.endpoint`; None if it is overall survival or has none."""
    endpoint = parse_endpoint(sheet.source.options.endpoint or OVERALL_SURVIVAL.name)
    if endpoint == OVERALL_SURVIVAL:
        return None
    matches = [column for column, name in enumerate(sheet.header) if match_endpoint(name) == endpoint]
    times = [column for column in matches if _is_time_column(sheet, column)]
    events = [column for column in matches if column not in times]
    if endpoint == DISEASE_SPECIFIC_SURVIVAL:  # its event may be a cause of death, at the time of any death
        events = events or [
            column for column in range(len(sheet.header)) if has_causes_of_death(sheet.get_levels(column))
        ]
        if events and not times and not sheet.source.options.time_column:
            return _find_time_columns(sheet, _select_event_column(sheet, events))
    if not events or not (times or sheet.source.options.time_column):
        return None
    return OutcomeColumns(
        _select_event_column(sheet, events), _select_time_column(sheet, times) if times else None
    )


def _is_time_column(sheet: Sheet, column: int) -> bool:
    """Return whether `column` has times, by its name or values: `OS` may be the event or the time."""
    if names.parse_time_unit(sheet.header[column]):
        return True
    return any(
        code and code != "2" and parse_event_code(code) is None and not is_vital_status(code)
        for code in sheet.get_levels(column)
    )


def _require_unambiguous_column(
    sheet: Sheet, columns: list[int], role: str, parsed_columns: list[object]
) -> int:
    if any(parsed != parsed_columns[0] for parsed in parsed_columns):
        formatted_names = format_examples([sheet.header[column] for column in columns], 6)
        raise MdjlError(
            f"{sheet.source.path}: the {role} column is ambiguous, because {formatted_names} have different "
            f"values. Select one with dataset.{role}_column.",
            setting=f"dataset.{role}_column",
        )
    return columns[0]


def _select_event_column(sheet: Sheet, columns: list[int]) -> int:
    parsed_columns: list[object] = [
        [code and parse_event_code(code) for code in sheet.get_levels(column)] for column in columns
    ]
    return _require_unambiguous_column(sheet, columns, "event", parsed_columns)


def _select_time_column(sheet: Sheet, columns: list[int]) -> int:
    units = {column: names.parse_time_unit(sheet.header[column]) for column in columns}
    stems = {names.strip_time_unit(sheet.header[column]) for column in columns}
    if len(stems) == 1 and len(set(units.values()) - {None}) == len(columns):  # one time in several units
        return min(columns, key=lambda column: DAYS_PER_UNIT[str(units[column])])
    return _require_unambiguous_column(
        sheet, columns, "time", [sheet.get_levels(column) for column in columns]
    )


def _build_missing_column_error(sheet: Sheet, role: str) -> MdjlError:
    suggested_names = sorted(filter(None, sheet.header), key=lambda name: not names.is_leaking_name(name))
    error_type = MdjlError if any(map(names.is_outcome_name, sheet.header)) else NoOutcomesError
    return error_type(
        f"{sheet.source.path}: no column is recognized as the {role} of overall survival. Set "
        f"dataset.time_column and dataset.event_column. The file has {format_examples(suggested_names, 12)}.",
        setting="dataset.time_column",
    )


def _find_event_column(sheet: Sheet) -> int:
    options = sheet.source.options
    if options.event_column:
        return sheet.find_column(options.event_column, "dataset.event_column")
    for time_name in options.time_column or []:
        name = sheet.header[sheet.find_column(time_name, "dataset.time_column")]
        if names.ENDPOINT.fullmatch(names.strip_time_unit(name)) and not names.is_time_name(
            name, names.TIME_NAMES[0]
        ):
            raise MdjlError(
                f"The time column {name!r} is not overall survival. Also set dataset.event_column.",
                setting="dataset.event_column",
            )
    for pattern in names.EVENT_NAMES:
        matches = [
            column
            for column, name in enumerate(sheet.header)
            if pattern.fullmatch(names.strip_legend(name))
            and not (re.fullmatch(names.OS, normalize_header(name)) and _is_time_column(sheet, column))
        ]
        if candidates := [column for column in matches if any(sheet.get_levels(column))] or matches:
            return _select_event_column(sheet, candidates)
    raise _build_missing_column_error(sheet, "event")


def _find_time(sheet: Sheet, event: int | None, *patterns: re.Pattern[str]) -> int | None:
    """Find the column, other than `event`, that matches the earliest of `patterns` with any match."""
    for pattern in patterns:
        matches = [column for column, name in enumerate(sheet.header) if names.is_time_name(name, pattern)]
        if candidates := [column for column in matches if column != event]:
            return _select_time_column(sheet, candidates)
    return None


def _find_time_columns(sheet: Sheet, event: int) -> OutcomeColumns:
    if (specific := _find_time(sheet, event, names.TIME_NAMES[0])) is not None:
        return OutcomeColumns(event, specific)
    death, last = _find_time(sheet, event, names.DEATH_TIME), _find_time(sheet, event, *names.LAST_CONTACT)
    if death is not None and last is not None:
        return OutcomeColumns(event, death, last)
    if (general := _find_time(sheet, event, names.TIME_NAMES[1])) is not None:
        has_missing_times = None in sheet.get_levels(general)
        uses_last_contact = (
            last not in (None, general) and has_missing_times and _has_same_unit(sheet, general, last)
        )
        return OutcomeColumns(event, general, last if uses_last_contact else None)
    if death is None and last is None:
        death, last = _find_time(sheet, event, names.DEATH_DATE), _find_time(sheet, event, names.LAST_DATE)
    if death is None and last is None:
        raise _build_missing_column_error(sheet, "time")
    return OutcomeColumns(event, last) if death is None else OutcomeColumns(event, death, last)


def _has_same_unit(sheet: Sheet, first: int, second: int | None) -> bool:
    return second is not None and names.parse_time_unit(sheet.header[first]) == names.parse_time_unit(
        sheet.header[second]
    )
