"""Reduce tables with a row per patient or per visit to one time and event per patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.checks.event_flag import check_event_coding
from mdjl_cli.io.identifiers.columns import normalize_header
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.outcomes import names
from mdjl_cli.io.outcomes.columns import (
    OutcomeColumns,
    find_columns,
    find_visit_columns,
    select_endpoint_rows,
)
from mdjl_cli.io.outcomes.endpoint_inference import find_endpoint, is_disease_specific
from mdjl_cli.io.outcomes.events import read_events, resolve_missing_events
from mdjl_cli.io.outcomes.times import add_event_column, check_censoring_marks, read_times
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.sheet import Sheet
from mdjl_cli.patients import DAYS_PER_UNIT, Endpoint, Outcomes


@dataclass(frozen=True)
class OutcomeTable:
    """The parsed outcomes of a study.

    Attributes:
        table: `time`, `event` (1 or 0), `competing`, `conflict` and optionally `entry`, by patient ID.
            `time`, `event` and `entry` may be NaN.
        coding: a description of how the columns were interpreted, for the data check.
        columns: the names of the time columns, then of the event column.
    """

    source: Source
    table: pd.DataFrame
    unit: str | None
    endpoint: Endpoint
    coding: str
    columns: list[str]

    @property
    def unusable(self) -> dict[str, pd.Index]:
        """The IDs of patients without a usable outcome, by exclusion reason."""
        table = self.table
        masks = {
            "with outcomes that contradict each other": table["conflict"],
            "whose time or event is missing": table["time"].isna() | table["event"].isna(),
            "whose time is negative": table["time"] < 0,
        }
        if "entry" in table:
            masks["whose entry time is missing"] = table["entry"].isna()
            masks["whose follow-up does not extend past entry"] = table["entry"] >= table["time"]
        return {reason: table.index[mask] for reason, mask in masks.items()}

    @property
    def usable(self) -> pd.DataFrame:
        """The rows of the patients who are not in `unusable`."""
        return self.table.drop([patient for patients in self.unusable.values() for patient in patients])

    def align(self, ids: np.ndarray) -> Outcomes:
        """Return the outcomes of the patients `ids`; the time is NaN for those without a usable outcome."""
        table = self.usable.reindex(ids)
        competing = table["competing"].eq(True).to_numpy()
        return Outcomes(
            table["time"].to_numpy(),
            table["event"].to_numpy() == 1,
            self.unit,
            self.endpoint,
            entry=table["entry"].fillna(0).to_numpy() if "entry" in table else None,
            competing=competing if competing.any() else None,
        )


def read_outcomes(
    sheet: Sheet, follow_up: Sheet | None, reference_sheets: Sequence[Sheet], log: LoadLog
) -> OutcomeTable:
    """Read the outcomes in `sheet`, updated with the visits in `follow_up`.

    Args:
        reference_sheets: all clinical tables; their vital-status columns validate the event coding.

    Raises:
        NoOutcomesError: if `sheet` has no recognizable outcome column.
    """
    sheet = add_event_column(select_endpoint_rows(sheet))
    columns = find_columns(sheet)
    assert columns.event is not None
    events = read_events(sheet, columns.event, is_disease_specific(sheet, columns.event))
    endpoint = find_endpoint(sheet, columns, events)
    if events.from_flags:
        check_event_coding(sheet, columns.event, events.values, endpoint, reference_sheets)
    times, unit, start = read_times(sheet, columns.times)
    events = resolve_missing_events(sheet, columns.event, events, has_time=np.isfinite(np.fmax.reduce(times)))
    check_censoring_marks(sheet, columns.times, events.values)
    visits = _build_visits(sheet, columns, events.values, events.competing, times)

    time_names = [sheet.header[column] for column in columns.times]
    time_coding = f" for {endpoint.event}s, else ".join(map(repr, time_names))
    if start is not None:
        time_coding += f", counted from {sheet.header[start]!r}"
    if len(time_names) == 1 and _is_last_contact(time_names[0]):
        log.notices.append(
            f"{sheet.source.path.name} has no time of death, so {time_names[0]!r} is also used as the event "
            "time. This is correct only if follow-up ends at death."
        )
    if follow_up is not None:
        later_visits = (
            _read_follow_up_visits(follow_up, unit)
            if _is_death_time(time_names[0]) and start is None
            else None
        )
        if later_visits is None:
            log.notices.append(
                f"{follow_up.source.path.name} adds no follow-up: it must have times of last contact, and "
                f"{sheet.source.path.name} times of death, as durations with a stated unit."
            )
        else:
            visits = pd.concat([visits, later_visits[later_visits["patient"].isin(visits["patient"])]])
            time_coding += f", or a later visit in {follow_up.source.path.name}"
    coding = f"Time is {time_coding}. In {sheet.header[columns.event]!r}, {events.describe_codes()}."
    table = _aggregate_visits(sheet.source, visits, log)
    return OutcomeTable(
        sheet.source, table, unit, endpoint, coding, [*time_names, sheet.header[columns.event]]
    )


def _is_death_time(name: str) -> bool:
    return "death" in normalize_header(name) or names.DEATH_DATE.fullmatch(normalize_header(name)) is not None


def _is_event_only_time(name: str, is_paired: bool, censored_times: np.ndarray) -> bool:
    """Infer from `name` and `censored_times` whether a time column applies only to events."""
    is_mostly_empty = np.isfinite(censored_times).sum() <= len(censored_times) / 2
    if _is_death_time(name):
        return bool(is_paired or is_mostly_empty)
    is_general = any(names.is_time_name(name, pattern) for pattern in names.TIME_NAMES)
    return bool(is_paired and is_mostly_empty and not is_general)


def _is_last_contact(name: str) -> bool:
    return "last" in normalize_header(name) and "death" not in normalize_header(name)


def _build_visits(
    sheet: Sheet, columns: OutcomeColumns, event: np.ndarray, competing: np.ndarray, times: list[np.ndarray]
) -> pd.DataFrame:
    """Build a frame with a row per visit.

    Its columns are `patient`, `event` (of any cause), `event_time`, `competing` (NaN without an event),
    `contact` (the time of a contact without an event) and `conflicting_death_time` (a time of death in a row
    whose status is alive).
    """
    event = np.where(competing, 1.0, event)
    all_missing = np.full(len(event), np.nan)
    first = all_missing if columns.time is None else times[0]
    last = all_missing if columns.last is None else times[-1]
    is_paired = columns.last is not None
    if columns.time is None or _is_event_only_time(sheet.header[columns.time], is_paired, first[event == 0]):
        contact, conflicting_death_time = last, np.where((event == 0) & (first > 0), first, np.nan)
    else:
        contact, conflicting_death_time = np.fmax(np.where(event == 0, first, np.nan), last), all_missing
    return pd.DataFrame(
        {
            "patient": sheet.patients,
            "event": event,
            "event_time": np.where(event == 1, first, np.nan),
            "competing": np.where(event == 1, competing, np.nan),
            "contact": np.where(event == 1, np.nan, contact),
            "conflicting_death_time": conflicting_death_time,
        }
    )


def _read_follow_up_visits(sheet: Sheet, unit: str | None) -> pd.DataFrame | None:
    columns = find_visit_columns(sheet)
    if columns.last is None:
        return None
    times, visit_unit, _ = read_times(sheet, columns.times)
    if visit_unit and unit:
        times = [values * (DAYS_PER_UNIT[visit_unit] / DAYS_PER_UNIT[unit]) for values in times]
    elif visit_unit != unit:
        return None
    if columns.event is None:
        row_count = len(sheet.cells)
        return _build_visits(sheet, columns, np.full(row_count, np.nan), np.zeros(row_count, bool), times)
    events = read_events(sheet, columns.event)
    return _build_visits(sheet, columns, events.values, events.competing, times)


def _aggregate_visits(source: Source, visits: pd.DataFrame, log: LoadLog) -> pd.DataFrame:
    """Reduce `visits` to each patient's event, else last contact; apply `dataset.outcome_conflicts`."""
    visits = visits.assign(alive=visits["contact"].where(visits["event"] == 0))
    grouped = visits.groupby("patient")
    latest, first_event_time = grouped.max(), grouped["event_time"].min()
    event = latest["event"]
    time = latest["event_time"].where(event == 1, latest["contact"])
    has_two_causes = grouped["competing"].min() < latest["competing"]
    has_two_event_times = (first_event_time < latest["event_time"]) | has_two_causes
    is_alive_after_event = latest["alive"] > latest["event_time"]
    is_censored_with_death_time = (event == 0) & latest["conflicting_death_time"].notna()

    policy = source.options.outcome_conflicts
    conflict = has_two_event_times | is_alive_after_event | is_censored_with_death_time
    if policy == "dead":
        event, time = (
            event.mask(is_censored_with_death_time, 1),
            time.mask(is_censored_with_death_time, latest["conflicting_death_time"]),
        )
    elif policy == "alive":
        event, time = event.mask(is_alive_after_event, 0), time.mask(is_alive_after_event, latest["alive"])
    if policy in ("dead", "alive"):
        resolved_ids = latest.index[conflict & ~has_two_event_times]
        log.record_change(
            source.path.name, "patient", f"both alive and dead, taken as {policy}", resolved_ids
        )
        conflict = has_two_event_times
    if policy != "leave_out" and conflict.any():
        if has_two_event_times.any():
            raise _build_duplicate_event_error(
                source, latest["event_time"][has_two_event_times], first_event_time
            )
        raise _build_status_conflict_error(source, latest[conflict])
    repeated_ids = latest.index[grouped.size() > 1]
    log.record_change(source.path.name, "patient", "listed more than once, merged", repeated_ids)
    competing = (event == 1) & (latest["competing"] == 1)
    return pd.DataFrame(
        {"time": time, "event": event.mask(competing, 0), "competing": competing, "conflict": conflict}
    )


def _build_duplicate_event_error(source: Source, last: pd.Series, first: pd.Series) -> MdjlError:
    patient = last.index[0]
    return MdjlError(
        f"{source.path}: patient {patient} has different outcomes: events at {first[patient]:g} and at "
        f"{last[patient]:g}. Keep the correct one, or exclude the "
        f"{format_count(len(last), 'affected patient')} with dataset.outcome_conflicts=leave_out.",
        setting="dataset.outcome_conflicts",
    )


def _build_status_conflict_error(source: Source, latest: pd.DataFrame) -> MdjlError:
    death = np.fmax(latest["event_time"].iloc[0], latest["conflicting_death_time"].iloc[0])
    return MdjlError(
        f"{source.path} lists {format_count(len(latest), 'patient')} as alive despite a time of death "
        f"({format_examples(latest.index)}; the first died at {death:g}). Check dataset.event_value, or "
        "resolve the conflict with dataset.outcome_conflicts=dead, alive or leave_out.",
        setting="dataset.event_value",
    )
