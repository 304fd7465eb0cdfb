"""Decide which endpoint the selected outcome columns hold."""

import re

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.identifiers.columns import normalize_header
from mdjl_cli.io.outcomes import names
from mdjl_cli.io.outcomes.columns import OutcomeColumns, find_endpoint_label_columns, is_vital_status_name
from mdjl_cli.io.outcomes.endpoints import (
    DISEASE_SPECIFIC_SURVIVAL,
    OVERALL_SURVIVAL,
    match_endpoint,
    parse_endpoint,
)
from mdjl_cli.io.outcomes.events import (
    DEAD,
    Events,
    Status,
    is_disease_death,
)
from mdjl_cli.io.tables.sheet import Sheet
from mdjl_cli.patients import Endpoint

GENERIC_EVENT_NAME = re.compile(names.EVENT_WORD)


def is_disease_specific(sheet: Sheet, event: int) -> bool:
    """Return whether `dataset.endpoint`, or else the name of `event`, denotes disease-specific survival."""
    return parse_endpoint(sheet.source.options.endpoint or sheet.header[event]) == DISEASE_SPECIFIC_SURVIVAL


def find_endpoint(sheet: Sheet, columns: OutcomeColumns, events: Events) -> Endpoint:
    """Return `dataset.endpoint` if the columns are named or evidence it; without it, infer the endpoint."""
    options, inferred = sheet.source.options, _infer_endpoint(sheet, columns, events)
    if options.endpoint is None:
        return inferred
    configured = parse_endpoint(options.endpoint)
    assert columns.event is not None
    # No column name can evidence a custom endpoint, so generic columns suffice for one.
    is_custom = match_endpoint(options.endpoint) is None and not events.has_vital_labels
    is_generic = GENERIC_EVENT_NAME.fullmatch(names.strip_legend(sheet.header[columns.event])) and not any(
        match_endpoint(sheet.header[column]) for column in columns.times
    )
    if inferred != configured and not options.event_column and not (is_custom and is_generic):
        used = [sheet.header[column] for column in (*columns.times, columns.event) if column is not None]
        raise MdjlError(
            f"{sheet.source.path} has columns of {inferred.name} ({format_examples(used)}), but none "
            f"recognized as {configured.name}. Name its columns with dataset.time_column and "
            "dataset.event_column.",
            setting="dataset.time_column",
        )
    return configured


def _infer_endpoint(sheet: Sheet, columns: OutcomeColumns, events: Events) -> Endpoint:
    """Infer the endpoint from the event labels, the column names or an endpoint column."""
    assert columns.event is not None
    event = sheet.header[columns.event]
    event_codes, competing_codes, censored_codes = (events.codes[status] for status in Status)
    labels = [event, *(sheet.header[column] for column in columns.times)]
    for column in find_endpoint_label_columns(sheet):
        if len(values := set(sheet.cells[:, column])) == 1:
            labels += values
            if labels[-1] == sheet.source.options.endpoint:
                return parse_endpoint(labels[-1])
    # `death` is a generic name for any event column, so more specific names take precedence.
    named = [match_endpoint(name) for name in labels if normalize_header(name) != "death"]
    if specific := next((name for name in named if name not in (None, OVERALL_SURVIVAL)), None):
        return specific
    is_death = bool(event_codes) and all(map(DEAD.match, event_codes))
    omits_deaths = any(map(DEAD.match, [*competing_codes, *censored_codes]))
    if omits_deaths and event_codes and all(map(is_disease_death, event_codes)):
        return DISEASE_SPECIFIC_SURVIVAL
    has_third_status = competing_codes or sum(code.isdigit() for code in censored_codes) > 1
    if omits_deaths or (has_third_status and not is_death):
        return Endpoint(f"{event} = {' or '.join(event_codes)}", "event")
    is_overall = OVERALL_SURVIVAL in named or is_vital_status_name(event) or events.has_vital_labels
    return OVERALL_SURVIVAL if is_overall else Endpoint(event, "event")
