"""Build Table 1: patient characteristics and follow-up."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from mdjl_cli.patients import Outcomes
from mdjl_cli.report.page import Section
from mdjl_cli.report.presentation import get_label
from mdjl_cli.report.tables import clear_repeated_labels, write_table
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.stats.competing_risks import estimate_curve
from mdjl_cli.stats.kaplan_meier import compute_median_follow_up

PatientGroup = tuple[pd.DataFrame, Outcomes]  # clinical columns and outcomes of the same patients
Row = tuple[str, ...]
TITLE = "Table 1. Patient characteristics"
MAX_INTEGER_LEVELS = 6  # integer columns with at most this many values, such as stage, are categorical
CAPTION = (
    "Median times are Kaplan-Meier estimates (reverse Kaplan-Meier for follow-up). Percentages are of all "
    "patients in the column."
)
COMPETING_CAPTION = (
    " With competing events, the median time to the event is where its Aalen-Johansen cumulative incidence "
    "reaches 50%."
)
NOT_RECORDED = "not recorded"


def build_table_one(columns: Mapping[str, PatientGroup]) -> pd.DataFrame:
    """Build the string-valued table: `Characteristic`, `Level` and one column per patient group.

    The groups in `columns` must be non-empty. They may differ in clinical columns and time unit.
    """
    groups = list(columns.values())
    rows = list(_iter_outcome_rows([outcomes for _, outcomes in groups]))
    for name in dict.fromkeys(name for clinical, _ in groups for name in clinical):
        rows += _iter_variable_rows(str(name), [clinical.get(name) for clinical, _ in groups])
    return pd.DataFrame(rows, columns=["Characteristic", "Level", *map(get_label, columns)])


def write_table_one_section(
    columns: Mapping[str, PatientGroup], output_directory: Path, watermark: str = ""
) -> Section:
    """Write `tables/table1` under `output_directory` and return its section."""
    table = build_table_one(columns)
    text = write_table(
        table, output_directory, "table1", "Patient characteristics", watermark, clear_repeated_labels(table)
    )
    has_competing_events = any(outcomes.competing is not None for _, outcomes in columns.values())
    return Section(TITLE, CAPTION + COMPETING_CAPTION * has_competing_events, tables=[text])


def _iter_outcome_rows(groups: list[Outcomes]) -> Iterator[Row]:
    endpoints = {outcomes.endpoint for outcomes in groups}
    endpoint = endpoints.pop() if len(endpoints) == 1 else None
    events = f"{endpoint.event.capitalize()}s" if endpoint else "Events"
    yield "Patients", "", *(str(len(outcomes)) for outcomes in groups)
    yield (
        events,
        "",
        *(_format_frequency(outcomes.event.sum(), len(outcomes)) for outcomes in groups),
    )
    if any(outcomes.competing is not None for outcomes in groups):
        yield (
            "Competing events",
            "",
            *(
                NOT_RECORDED
                if outcomes.competing is None
                else _format_frequency(outcomes.competing.sum(), len(outcomes))
                for outcomes in groups
            ),
        )
    if any(outcomes.entry is not None for outcomes in groups):
        yield (
            "Entry time",
            "median",
            *(
                NOT_RECORDED
                if outcomes.entry is None
                else _format_median_time(float(np.median(outcomes.entry)), outcomes.unit)
                for outcomes in groups
            ),
        )
    follow_up = [
        _format_median_time(compute_median_follow_up(outcomes), outcomes.unit) for outcomes in groups
    ]
    yield "Follow-up", "median", *follow_up
    event_times = [
        _format_median_time(estimate_curve(outcomes).find_median(), outcomes.unit) for outcomes in groups
    ]
    yield f"Time to {endpoint.event if endpoint else 'event'}", "median", *event_times


def _iter_variable_rows(name: str, groups: list[pd.Series | None]) -> Iterator[Row]:
    recorded = [values for values in groups if values is not None]
    observed = pd.Series([value for values in recorded for value in values.dropna()])
    is_numeric = pd.api.types.is_numeric_dtype(observed) and len(observed) > 0
    if is_numeric and (observed.nunique() > MAX_INTEGER_LEVELS or (observed % 1 != 0).any()):
        yield (
            name,
            "median (quartiles)",
            *(NOT_RECORDED if values is None else _format_quartiles(values) for values in groups),
        )
    else:
        labels = [None if values is None else values.dropna().map(_format_level) for values in groups]
        levels = np.unique(observed) if is_numeric else sorted(observed.map(_format_level))
        for level in dict.fromkeys(map(_format_level, levels)):
            cells = [
                NOT_RECORDED
                if values is None or group_labels is None
                else _format_frequency((group_labels == level).sum(), len(values))
                for values, group_labels in zip(groups, labels, strict=True)
            ]
            yield name, level, *cells
    if any(values.isna().any() for values in recorded):
        yield (
            name,
            "missing",
            *(
                NOT_RECORDED if values is None else _format_frequency(values.isna().sum(), len(values))
                for values in groups
            ),
        )


def _format_level(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _format_frequency(count: int, total: int) -> str:
    percent = "<1%" if 0 < count < total / 200 else f"{count / total:.0%}"
    return f"{count} ({percent})"


def _format_quartiles(values: pd.Series) -> str:
    if values.isna().all():
        return NOT_RECORDED
    low, median, high = (_format_rounded(value) for value in values.astype(float).quantile([0.25, 0.5, 0.75]))
    return f"{median} ({low} to {high})"


def _format_rounded(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"


def _format_median_time(time: float, unit: str | None) -> str:
    if np.isnan(time):
        return "not reached"
    return TimeAxis(unit).format_time(time) if unit else _format_rounded(time)
