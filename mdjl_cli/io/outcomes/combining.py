"""Combine the outcome columns of all patient tables into the outcomes of a study."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.outcomes.columns import NoOutcomesError, has_requested_columns
from mdjl_cli.io.outcomes.competing import add_competing_deaths
from mdjl_cli.io.outcomes.entry import add_entry_times
from mdjl_cli.io.outcomes.names import has_outcome_names
from mdjl_cli.io.outcomes.reading import OutcomeTable, read_outcomes
from mdjl_cli.io.sources.portals.geo import is_series_file
from mdjl_cli.io.tables.sheet import Sheet
from mdjl_cli.patients import DAYS_PER_UNIT


def read_study_outcomes(
    sheets: Sequence[Sheet], follow_up: Sheet | None, survival_count: int, log: LoadLog
) -> OutcomeTable | None:
    """Read the outcomes, with entry times and competing events; None if no table has any.

    Args:
        sheets: the patient tables. The first that has outcomes takes precedence, and the others of its role
            add the patients whom it lacks.
        survival_count: the number of leading `sheets` that have the survival role and must have outcomes.
    """
    reference_sheets = [*sheets, *filter(None, [follow_up])]
    candidates = _list_candidates(sheets, reference_sheets, survival_count)
    outcomes: OutcomeTable | None = None
    for sheet in candidates:
        is_survival_table = any(sheet is other for other in sheets[:survival_count])
        if outcomes and not is_survival_table and (sheet is follow_up or not _is_next_part(sheet, outcomes)):
            continue
        try:
            part = read_outcomes(sheet, None if sheet is follow_up else follow_up, reference_sheets, log)
        except NoOutcomesError:
            if survival_count:
                raise
            continue
        part = add_competing_deaths(part, [sheet, *(other for other in sheets if other is not sheet)])
        outcomes = part if outcomes is None else _append_outcomes(outcomes, part, log)
    return outcomes and add_entry_times(outcomes, sheets, log)


def _list_candidates(
    sheets: Sequence[Sheet], reference_sheets: Sequence[Sheet], survival_count: int
) -> Sequence[Sheet]:
    """List the tables to read: those with the requested columns, else the survival role, else any."""
    survival = sheets[:survival_count]
    if any(map(has_requested_columns, survival)):
        return survival
    if requested := list(filter(has_requested_columns, sheets)):
        return requested
    return survival or [
        sheet for index, sheet in enumerate(reference_sheets) if not index or has_outcome_names(sheet.header)
    ]


def _is_next_part(sheet: Sheet, outcomes: OutcomeTable) -> bool:
    """Return whether `sheet` lists further patients, and is not the source of a curated `outcomes` table."""
    known, listed = set(outcomes.table.index), set(sheet.patients)
    is_series = [is_series_file(source.path) for source in (sheet.source, outcomes.source)]
    return is_series[0] == is_series[1] and len(known & listed) <= len(known) / 2 and not listed <= known


def _append_outcomes(first: OutcomeTable, second: OutcomeTable, log: LoadLog) -> OutcomeTable:
    """Append the patients of `second` to `first`, in the time unit of `first`."""
    paths = f"{first.source.path} and {second.source.path.name}"
    if first.endpoint != second.endpoint:
        raise MdjlError(
            f"{paths} have different endpoints: {first.endpoint.name} and {second.endpoint.name}. Remove one "
            "file, or set endpoint, time_column and event_column for each in a dataset YAML."
        )
    table = second.table
    if first.unit and second.unit:
        table = table.assign(time=table["time"] * (DAYS_PER_UNIT[second.unit] / DAYS_PER_UNIT[first.unit]))
    elif unit := first.unit or second.unit:
        raise MdjlError(
            f"Only one of {paths} states its time unit. If both are in {unit}, set dataset.time_unit={unit}; "
            "otherwise set time_unit for that file in a dataset YAML.",
            setting="dataset.time_unit",
        )
    shared = first.usable.index.intersection(second.usable.index)
    fields = ["time", "event", "competing"]
    is_equal = np.isclose(
        first.table.loc[shared, fields].astype(float), table.loc[shared, fields].astype(float)
    )
    conflicts = shared[~is_equal.all(axis=1)]
    if len(conflicts) and first.source.options.outcome_conflicts != "leave_out":
        raise MdjlError(
            f"{paths} have different outcomes for {format_count(len(conflicts), 'patient')} "
            f"({format_examples(conflicts)}). Keep the correct ones, or set "
            "dataset.outcome_conflicts=leave_out.",
            setting="dataset.outcome_conflicts",
        )
    combined = pd.concat([first.usable, table.loc[second.usable.index], first.table, table])
    combined = combined[~combined.index.duplicated()].sort_index()
    combined.loc[conflicts, "conflict"] = True
    added = second.usable.index.difference(shared)
    log.record_change(second.source.path.name, "patient", "added to the outcomes", added)
    return replace(
        first,
        table=combined,
        coding=first.coding
        if second.coding in first.coding
        else f"{first.coding} {second.source.path.name}: {second.coding}",
        columns=[
            *first.columns[:-1],
            *(name for name in second.columns if name not in first.columns),
            first.columns[-1],
        ],
    )
