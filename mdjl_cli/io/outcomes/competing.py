"""Find competing deaths: patients who are censored for the endpoint because they died without it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.checks.event_flag import parse_death_indicator
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.outcomes.endpoint_inference import GENERIC_EVENT_NAME
from mdjl_cli.io.outcomes.endpoints import DISEASE_SPECIFIC_SURVIVAL, OVERALL_SURVIVAL, match_endpoint
from mdjl_cli.io.outcomes.names import strip_legend
from mdjl_cli.io.outcomes.reading import OutcomeTable, read_outcomes
from mdjl_cli.io.remedies import format_setting
from mdjl_cli.io.tables.sheet import Sheet
from mdjl_cli.patients import DAYS_PER_UNIT

OUTCOME_OPTIONS = ("time_column", "event_column", "event_value", "endpoint", "time_unit")
RELATIVE_TOLERANCE = 1e-3
MIN_OMITTED_COUNT, MIN_OMITTED_FRACTION = 3, 0.1


def add_competing_deaths(outcomes: OutcomeTable, sheets: Sequence[Sheet]) -> OutcomeTable:
    """Mark the censored patients whose follow-up ends in death, by the vital status in `sheets`.

    Applies if the endpoint is not overall survival and `dataset.competing_value` is unset.

    Raises:
        MdjlError: a column such as `event` was assumed to be overall survival, but omits many deaths.
    """
    table, options = outcomes.table, outcomes.source.options
    is_overall = outcomes.endpoint == OVERALL_SURVIVAL
    is_assumed = not options.endpoint and GENERIC_EVENT_NAME.fullmatch(strip_legend(outcomes.columns[-1]))
    if options.competing_value is not None or table["competing"].any() or (is_overall and not is_assumed):
        return outcomes
    name, has_died = next(_iter_death_columns(outcomes, sheets), ("", pd.Series(False, table.index)))
    competing = has_died & (table["event"] == 0)
    if is_overall:
        # Follow-up that is truncated at a fixed horizon also censors deaths, all at the maximum time.
        omitted_count = int((competing & (table["time"] < table["time"].max())).sum())
        if omitted_count >= max(MIN_OMITTED_COUNT, MIN_OMITTED_FRACTION * has_died.sum()):
            raise _build_omitted_deaths_error(outcomes, name, omitted_count)
        return outcomes
    if not competing.any():
        return outcomes
    return replace(
        outcomes,
        table=table.assign(competing=competing),
        coding=f"{outcomes.coding} A death in {name!r} without the event is a competing event, unless "
        "dataset.competing_value=[].",
    )


def _build_omitted_deaths_error(outcomes: OutcomeTable, name: str, omitted_count: int) -> MdjlError:
    event = outcomes.columns[-1]
    return MdjlError(
        f"{outcomes.source.path}: {event!r} censors {omitted_count} patients who are dead in {name!r}, so "
        "it may not be overall survival. If those are competing deaths, set "
        f"{format_setting('dataset.event_column', event)} and name the endpoint, as in dataset.endpoint=dss; "
        "otherwise set dataset.endpoint=os.",
        setting="dataset.endpoint",
    )


def _iter_death_columns(outcomes: OutcomeTable, sheets: Sequence[Sheet]) -> Iterator[tuple[str, pd.Series]]:
    """Yield the name of a vital status column, and whose follow-up in `outcomes` ends in death."""
    table = outcomes.table
    for sheet in sheets:
        overall = _read_overall_survival(sheet)
        if overall is not None and overall.columns[-1] != outcomes.columns[-1]:
            deaths = overall.usable.reindex(table.index)
            difference, tolerance = deaths["time"] - table["time"], RELATIVE_TOLERANCE * table["time"]
            if overall.unit and outcomes.unit and overall.unit != outcomes.unit:
                factor = DAYS_PER_UNIT[overall.unit] / DAYS_PER_UNIT[outcomes.unit]
                difference = deaths["time"] * factor - table["time"]
                tolerance += max(factor, 1) / 2  # the time in the larger unit may be rounded
            yield overall.columns[-1], (deaths["event"] == 1) & (difference.abs() <= tolerance)
    # Without a time of death, a vital status applies only if the event is itself a death.
    for sheet in sheets:
        for column, name in enumerate(sheet.header):
            if name in outcomes.columns or match_endpoint(name) not in (None, OVERALL_SURVIVAL):
                continue
            if (dead := parse_death_indicator(sheet, column)) is not None:
                has_died = dead.reindex(table.index) == 1
                if outcomes.endpoint == DISEASE_SPECIFIC_SURVIVAL or np.all(has_died[table["event"] == 1]):
                    yield name, has_died


def _read_overall_survival(sheet: Sheet) -> OutcomeTable | None:
    """Read overall survival from `sheet` by its default column names; None if that fails."""
    defaults = dict.fromkeys(OUTCOME_OPTIONS) | {"outcome_conflicts": "leave_out"}
    source = replace(sheet.source, options=sheet.source.options.model_copy(update=defaults))
    with suppress(MdjlError):
        overall = read_outcomes(replace(sheet, source=source), None, [], LoadLog())
        if overall.endpoint == OVERALL_SURVIVAL:
            return overall
    return None
