"""Convert new patients' outcomes to the model's time unit, and choose the prediction horizons."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdjl_cli.errors import MdjlError, SettingNotice
from mdjl_cli.patients import DAYS_PER_UNIT, Outcomes
from mdjl_cli.prediction.bundle import Bundle

DEFAULT_YEARS = (1, 3, 5)


class ConvertedOutcomes(NamedTuple):
    """Outcomes to validate a model against.

    Attributes:
        outcomes: in the training cohort's unit if both units are known; otherwise unchanged.
        same_unit: whether they are in that unit, and so can be compared with predicted survival.
        notices: the checks that were not possible, or that a setting overrode.
    """

    outcomes: Outcomes
    same_unit: bool
    notices: list[str]


def convert_outcomes(
    bundle: Bundle, outcomes: Outcomes, cohort_name: str, allow_other_endpoint: bool
) -> ConvertedOutcomes:
    """Convert `outcomes` to the model's time unit.

    Raises:
        MdjlError: their endpoint differs from the model's, and `allow_other_endpoint` is false.
    """
    training_endpoint, cohort_endpoint = bundle.training.endpoint, outcomes.endpoint
    notices = []
    if training_endpoint is None:
        notices.append(
            f"The bundle does not record its endpoint. Check that it was {cohort_endpoint.name}, as here."
        )
    elif training_endpoint.name.casefold() != cohort_endpoint.name.casefold():
        difference = (
            f"The model predicts {training_endpoint.name}, but the outcome of {cohort_name} is "
            f"{cohort_endpoint.name}"
        )
        if not allow_other_endpoint:
            raise MdjlError(
                f"{difference}. Select the columns with dataset.time_column and dataset.event_column, or "
                "add allow_other_endpoint=true to validate against this one.",
                setting="dataset.time_column",
            )
        notices.append(f"{difference}; it is validated against that, as allow_other_endpoint asks.")

    notices += _describe_competing_mismatch(bundle, outcomes, cohort_name)
    unit = bundle.training.time_unit
    if unit is None or outcomes.unit is None:
        unitless_cohort = "the training cohort" if unit is None else cohort_name
        message = (
            f"No Brier score or calibration: the time unit of {unitless_cohort} is not known, so the times "
            f"of {cohort_name} are left as they are. State it with dataset.time_unit."
        )
        # The setting applies to this cohort only if the training cohort has a unit.
        notices.append(message if unit is None else SettingNotice(message, "dataset.time_unit"))
        return ConvertedOutcomes(outcomes, False, notices)
    factor = DAYS_PER_UNIT[outcomes.unit] / DAYS_PER_UNIT[unit]
    entry = None if outcomes.entry is None else outcomes.entry * factor
    converted = replace(outcomes, time=outcomes.time * factor, entry=entry, unit=unit)
    return ConvertedOutcomes(converted, True, notices)


def _describe_competing_mismatch(bundle: Bundle, outcomes: Outcomes, cohort_name: str) -> list[str]:
    if bundle.calibration.has_competing_events == (outcomes.competing is not None):
        return []
    if outcomes.competing is None:
        message = (
            f"The model predicts cumulative incidence with competing events, and {cohort_name} records none. "
            "If they are coded as censored, its observed risks are too high. Name their code with "
            "dataset.competing_value."
        )
    else:
        message = (
            f"The model was fitted without competing events, so it overestimates the cumulative incidence in "
            f"{cohort_name}, which has them. To censor them as in training, set 'dataset.competing_value=[]'."
        )
    return [SettingNotice(message, "dataset.competing_value")]


def validate_horizons(times: Sequence[float], max_time: float, unit: str | None) -> None:
    """Raise `MdjlError` if any of `times` is after `max_time`, the end of the training follow-up."""
    if any(time > max_time for time in times):
        raise MdjlError(
            f"times must be numbers from 0 to {max_time:g}, the longest follow-up in training, in "
            f"{unit or 'its unit'}. Received {max(times):g}."
        )


def resolve_horizons(bundle: Bundle, times: Sequence[float]) -> np.ndarray:
    """Return `times` sorted; if empty, the fit's `times`, or else the default horizons."""
    times = times or bundle.settings["times"]
    max_time, unit = bundle.training.longest_follow_up, bundle.training.time_unit
    validate_horizons(times, max_time, unit)
    if times:
        return np.unique(np.array(times, dtype=float))
    return select_default_horizons(unit, max_time, bundle.calibration.time)


def select_default_horizons(unit: str | None, max_time: float, event_times: np.ndarray) -> np.ndarray:
    """Return those of 1, 3 and 5 years that are within `max_time`, or else the quartiles of `event_times`."""
    if unit:
        years = np.round(np.array(DEFAULT_YEARS) * DAYS_PER_UNIT["years"] / DAYS_PER_UNIT[unit])
        if years[0] <= max_time:
            return years[years <= max_time]
    return np.unique(np.quantile(event_times, [0.25, 0.5, 0.75], method="lower")).astype(float)
