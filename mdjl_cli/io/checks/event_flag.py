"""Detect an event indicator whose coding is inverted."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.identifiers.columns import normalize_header
from mdjl_cli.io.outcomes.endpoints import OVERALL_SURVIVAL
from mdjl_cli.io.outcomes.events import DEAD, is_vital_status, parse_event_code
from mdjl_cli.io.remedies import format_setting
from mdjl_cli.io.tables.cells import is_text
from mdjl_cli.io.tables.sheet import Sheet
from mdjl_cli.patients import Endpoint

DEATH_FLAG = re.compile(
    "vitalstatus|(is)?(dead|died|deceased)|death(status|flag|event|observed)?|mortality|exitus"
    "|(dss|css)(status|event)?|(cancer|disease)(specific|related)?death"  # disease-specific deaths
)
DEATH_DETAIL = re.compile(
    "(to|of|at)death|death(cause|date|dt|time|year|days?to|reason)|^([cd]od|dth(dt|caus))$"
    "|^(todes|sterbe)|d[e\xe9]c[e\xe8]s$"
)
MIN_Z_SCORE = 3.3  # two-sided p of 0.001
# Other endpoints may be weakly anticorrelated with death, which is a competing risk for relapse.
MIN_CORRELATION_OF_OTHER_ENDPOINTS = 0.3
MAX_EVENT_RATE_AMONG_DEATHS = 0.3


def check_event_coding(
    sheet: Sheet, column: int, events: np.ndarray, endpoint: Endpoint, reference_sheets: Sequence[Sheet]
) -> None:
    """Raise `MdjlError` if `events`, parsed from `column`, contradict a vital-status column.

    Args:
        reference_sheets: the tables to search for columns that indicate death.
    """
    event = pd.Series(events).groupby(np.array(sheet.patients)).max()
    for reference in reference_sheets:
        for reference_column, name in enumerate(reference.header):
            is_event_column = reference.source is sheet.source and reference_column == column
            if is_event_column or (dead := parse_death_indicator(reference, reference_column)) is None:
                continue
            pairs = pd.DataFrame({"event": event, "dead": dead}).dropna()
            if _is_inverted(pairs["event"].to_numpy(), pairs["dead"].to_numpy(), endpoint):
                mismatch_count = int((pairs["event"] != pairs["dead"]).sum())
                suggested_value = sheet.cells[np.argmax(events == 0), column]
                raise MdjlError(
                    f"{sheet.source.path}: {sheet.header[column]!r} seems inverted. With the conventional "
                    f"coding, it contradicts {name!r} for {mismatch_count} of {len(pairs)} patients. Set "
                    "the value that denotes the event, probably "
                    f"{format_setting('dataset.event_value', suggested_value)}.",
                    setting="dataset.event_value",
                )


def parse_death_indicator(sheet: Sheet, column: int) -> pd.Series | None:
    """Return 1 (dead), 0 or NaN per patient from `column`; None if it does not indicate death."""
    name, cells = normalize_header(sheet.header[column]), sheet.cells[:, column]
    has_death_name = DEATH_FLAG.fullmatch(name) or DEATH_DETAIL.search(name)
    if not has_death_name and not any(map(is_text, cells[:50])):
        return None
    codes = sheet.get_levels(column)
    observed_codes = [code for code in codes if code is not None]
    dead: list[bool | None]
    if sum(map(is_vital_status, observed_codes)) > len(observed_codes) / 2:
        # In a column that lists only causes of death, a missing value denotes a living patient.
        missing_status = False if all(map(DEAD.match, observed_codes)) else None
        dead = [
            bool(DEAD.match(code)) if code and is_vital_status(code) else missing_status for code in codes
        ]
    elif DEATH_FLAG.fullmatch(name):
        dead = [parse_event_code(code) if code else None for code in codes]
    elif has_death_name:
        dead = [
            code not in (None, "0", "none") and parse_event_code(str(code)) is not False for code in codes
        ]
    else:
        return None
    return pd.Series(dead, dtype=float).groupby(np.array(sheet.patients)).max()


def _is_inverted(event: np.ndarray, dead: np.ndarray, endpoint: Endpoint) -> bool:
    if len(set(event)) < 2 or len(set(dead)) < 2:
        return False
    negated_correlation = -np.corrcoef(event, dead)[0, 1]
    is_significant = negated_correlation * np.sqrt(len(event)) > MIN_Z_SCORE
    if endpoint == OVERALL_SURVIVAL:
        return bool(is_significant or (event != dead).all())
    is_rare_among_deaths = event[dead == 1].mean() < MAX_EVENT_RATE_AMONG_DEATHS
    return bool(
        is_significant and is_rare_among_deaths and negated_correlation > MIN_CORRELATION_OF_OTHER_ENDPOINTS
    )
