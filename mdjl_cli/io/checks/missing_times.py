"""Detect follow-up times whose missingness depends on the event status."""

from collections.abc import Collection

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.outcomes.reading import OutcomeTable

MIN_DIFFERENCE = 0.1
MIN_Z_SCORE = 3.0
MIN_ZEROS = 3


def check_missing_time_bias(outcomes: OutcomeTable, patients: Collection[str]) -> None:
    """Raise `MdjlError` if excluding the `patients` without a time would bias the event rate."""
    if outcomes.source.options.missing_times:
        return
    table = outcomes.table[outcomes.table.index.isin(patients)].dropna(subset="event")
    event, time = ((table["event"] == 1) | table["competing"]).to_numpy(), table["time"].to_numpy()
    is_missing, state = np.isnan(time), "missing"
    # Negative times are excluded too. If most censored patients have 0, it is a placeholder.
    is_zero_placeholder = (time[~event] == 0).sum() > max(MIN_ZEROS, (~event).sum() / 2)
    is_placeholder = time <= 0 if is_zero_placeholder else time < 0
    if is_placeholder.any():
        is_missing, state = is_missing | is_placeholder, "missing or at most 0"
    if len(set(event)) < 2 or len(set(is_missing)) < 2:
        return
    difference = is_missing[event].mean() - is_missing[~event].mean()
    is_affected = event if difference > 0 else ~event
    z_score = abs(np.corrcoef(event, is_missing)[0, 1]) * np.sqrt(len(event))
    if (abs(difference) > MIN_DIFFERENCE and z_score > MIN_Z_SCORE) or (
        is_missing[is_affected].all() and is_affected.sum() > 1
    ):
        event_label = f"patients with the {outcomes.endpoint.event}"
        affected_label, unaffected_label = (
            (event_label, "censored") if difference > 0 else ("censored patients", "others")
        )
        raise MdjlError(
            f"{outcomes.source.path}: the time ({format_examples(outcomes.columns[:-1])}) is {state} for "
            f"{is_missing[is_affected].sum()} of {is_affected.sum()} {affected_label} and "
            f"{is_missing[~is_affected].sum()} of {(~is_affected).sum()} {unaffected_label}, so excluding "
            "them would bias every result. Add the follow-up visits as follow_up.tsv, select other columns "
            "with dataset.time_column, or accept the bias with dataset.missing_times=leave_out.",
            setting="dataset.time_column",
        )
