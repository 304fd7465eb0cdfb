"""Read delayed entry (left truncation) times, and detect an entry column that no setting accounts for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.checks.missing_codes import reject_sentinel_values
from mdjl_cli.io.identifiers.columns import normalize_header
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.outcomes import names
from mdjl_cli.io.outcomes.reading import OutcomeTable
from mdjl_cli.io.outcomes.times import read_entry_times
from mdjl_cli.io.remedies import format_setting
from mdjl_cli.io.tables.sheet import Sheet, match_columns

MAX_LATE_FRACTION = 0.5


def add_entry_times(outcomes: OutcomeTable, sheets: Sequence[Sheet], log: LoadLog) -> OutcomeTable:
    """Add the times of `dataset.entry_column`, which any of `sheets` may have, to `outcomes`.

    Raises:
        MdjlError: the setting is unset, and a column outside `dataset.ignore` is evidently an entry time.
    """
    name = outcomes.source.options.entry_column
    if name is None:
        _reject_unused_entry_column(outcomes, sheets)
        return outcomes
    if match_columns(outcomes.columns, name):
        raise MdjlError(
            f"dataset.entry_column: {name!r} is the time or event column. Select another column.",
            setting="dataset.entry_column",
        )
    entry = pd.Series(np.nan, outcomes.table.index)
    for sheet in [sheet for sheet in sheets if match_columns(sheet.header, name)] or sheets[:1]:
        column = sheet.find_column(name, "dataset.entry_column")
        sheet_entry = _read_entry(sheet, column, outcomes)
        reject_sentinel_values(sheet.source, sheet.header[column], sheet_entry.to_numpy())
        entry = entry.fillna(sheet_entry)
    time = outcomes.usable["time"]
    invalid_count = len(time) - int((entry[time.index] < time).sum())
    if invalid_count > MAX_LATE_FRACTION * len(time):
        raise MdjlError(
            f"{outcomes.source.path}: {name!r} is missing or not before the end of follow-up for "
            f"{invalid_count} of {len(time)} patients. Set dataset.entry_column to a column with the origin "
            f"and the unit of {outcomes.columns[0]!r}, and 0 for entry at the origin.",
            setting="dataset.entry_column",
        )
    log.record_change(name, "patient", "entered before time 0, at risk from 0", entry.index[entry < 0])
    return replace(
        outcomes,
        table=outcomes.table.assign(entry=entry.clip(lower=0)),
        coding=f"{outcomes.coding} Patients are at risk after {name!r}.",
    )


def _read_entry(sheet: Sheet, column: int, outcomes: OutcomeTable) -> pd.Series:
    """Return each patient's earliest value of `column`, in the unit of `outcomes`."""
    values = read_entry_times(sheet, column, outcomes.unit)
    return pd.Series(values).groupby(np.array(sheet.patients)).min()


def _reject_unused_entry_column(outcomes: OutcomeTable, sheets: Sequence[Sheet]) -> None:
    is_age_scale = normalize_header(outcomes.columns[0]).startswith("age")
    for sheet in sheets:
        options = sheet.source.options
        accounted_names = [
            *options.ignore,
            *outcomes.source.options.ignore,
            *outcomes.columns,
            options.start_column or "",
        ]
        for column, name in enumerate(sheet.header):
            if column == sheet.id_column or not names.is_entry_name(name, is_age_scale):
                continue
            entry = pd.Series(dtype=float)
            with suppress(MdjlError):  # the values are not times
                entry = _read_entry(sheet, column, outcomes)
            if not match_columns(accounted_names, name) and _is_truncating(entry, outcomes.usable["time"]):
                raise MdjlError(
                    f"{sheet.source.path}: {name!r} looks like the time at which patients entered the study: "
                    "it precedes the end of their follow-up. Ignoring delayed entry overestimates survival. "
                    f"Set {format_setting('dataset.entry_column', name)}; if all patients are at risk from "
                    f"time 0, set {format_setting('dataset.ignore', [*options.ignore, name])}.",
                    setting="dataset.entry_column",
                )


def _is_truncating(entry: pd.Series, time: pd.Series) -> bool:
    """Return whether `entry` exceeds `time` under half as often as it would if they were independent."""
    entries, times = pd.DataFrame({"entry": entry, "time": time}).dropna().to_numpy().T
    if len(times) < len(time) / 2 or not len(times):
        return False
    expected_count = np.searchsorted(np.sort(times), entries).sum() / len(times)
    return bool((entries > times).sum() < expected_count / 2)
