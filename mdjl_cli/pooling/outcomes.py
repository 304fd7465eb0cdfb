"""Concatenate the outcomes of several cohorts in one time unit, stratified by cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.patients import DAYS_PER_UNIT, Outcomes, Study

DAYS_INFERENCE_THRESHOLD = 1000  # no follow-up lasts that many months
BEFORE_TIME_ZERO = -1e-9  # the entry of a cohort without delayed entry, whose patients are at risk at time 0


def infer_time_unit(study: Study) -> Study:
    """Set an unspecified time unit to days, with a notice, if a time exceeds `DAYS_INFERENCE_THRESHOLD`."""
    outcomes, check = study.outcomes, study.data_check
    if (
        outcomes is None
        or outcomes.unit
        or (max_time := np.nanmax(outcomes.time)) <= DAYS_INFERENCE_THRESHOLD
    ):
        return study
    notice = (
        f"The times of {study.name} have no stated unit. They reach {max_time:g}, so they are taken as days."
    )
    check = replace(check, notices=[*check.notices, notice])
    return replace(study, outcomes=replace(outcomes, unit="days"), data_check=check)


def concatenate_outcomes(studies: Sequence[Study]) -> tuple[Outcomes, list[str]]:
    """Stack the outcomes of `studies` in the time unit of the first, with a notice per converted cohort.

    Raises:
        MdjlError: the endpoints differ, only some cohorts record competing events, or a time unit is unknown.
    """
    by_name = {study.name: study.outcomes for study in studies if study.outcomes is not None}
    _require_one_endpoint(by_name)
    _require_time_units(by_name)
    first = next(iter(by_name.values()))
    notices = []
    for name, outcomes in by_name.items():
        if outcomes.unit != first.unit:
            factor = DAYS_PER_UNIT[str(outcomes.unit)] / DAYS_PER_UNIT[str(first.unit)]
            entry = None if outcomes.entry is None else outcomes.entry * factor
            by_name[name] = replace(outcomes, time=outcomes.time * factor, entry=entry, unit=first.unit)
            notices.append(f"The times of {name} were converted from {outcomes.unit} to {first.unit}.")
    return stack_outcomes(by_name), notices


def stack_outcomes(by_name: Mapping[str, Outcomes]) -> Outcomes:
    """Concatenate outcomes unchanged. The stratum is the key of `by_name`, followed by any own stratum."""
    members = list(by_name.values())
    strata: list[str] = []
    for name, outcomes in by_name.items():
        if outcomes.stratum is None:
            strata += [name] * len(outcomes)
        else:
            strata += [f"{name}/{stratum}" for stratum in outcomes.stratum]

    def concatenate_field(field: str, default: float | bool) -> np.ndarray | None:
        arrays = [getattr(outcomes, field) for outcomes in members]
        if all(values is None for values in arrays):
            return None
        pairs = zip(members, arrays, strict=True)
        return np.concatenate(
            [np.full(len(outcomes), default) if values is None else values for outcomes, values in pairs]
        )

    return replace(
        members[0],
        time=np.concatenate([outcomes.time for outcomes in members]),
        event=np.concatenate([outcomes.event for outcomes in members]),
        entry=concatenate_field("entry", BEFORE_TIME_ZERO),
        competing=concatenate_field("competing", False),
        stratum=np.array(strata),
    )


def _require_one_endpoint(by_name: dict[str, Outcomes]) -> None:
    (first_name, first), *others = by_name.items()
    for name, outcomes in others:
        if outcomes.endpoint.name.casefold() != first.endpoint.name.casefold():
            raise MdjlError(
                f"Cannot pool different endpoints: {first_name} has {first.endpoint.name}, and {name} has "
                f"{outcomes.endpoint.name}. Select one that all cohorts have with dataset.endpoint, or "
                "remove a cohort from dataset.path.",
                setting="dataset.endpoint",
            )
        if (outcomes.competing is None) != (first.competing is None):
            recorded, unrecorded = (first_name, name) if outcomes.competing is None else (name, first_name)
            raise MdjlError(
                f"{recorded} records competing events and {unrecorded} does not, so their cumulative "
                "incidence cannot be pooled. Censor them in all cohorts with 'dataset.competing_value=[]'.",
                setting="dataset.competing_value",
            )


def _require_time_units(by_name: dict[str, Outcomes]) -> None:
    for name, outcomes in by_name.items():
        if outcomes.unit is None:
            raise MdjlError(
                f"Cannot pool {name}: its times, which reach {np.nanmax(outcomes.time):g}, have no stated "
                "unit. Set dataset.time_unit if all cohorts have the same one, or time_unit in a dataset "
                f"YAML for {name}.",
                setting="dataset.time_unit",
            )
