"""Format a text summary of a cohort."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mdjl_cli.formatting import format_count, truncate_list
from mdjl_cli.patients import Outcomes, Study
from mdjl_cli.stats.kaplan_meier import compute_median_follow_up

MAX_LISTED_STRATA = 6


def format_study_summary(study: Study) -> list[str]:
    """Format lines with the patient and event counts, follow-up, views and covariates of `study`."""
    patients, outcomes = study.patients, study.outcomes
    heading = f"{study.name}: {format_count(len(patients), 'patient')}"
    if outcomes is None:
        lines = [f"{heading}, no outcomes"]
    else:
        outcomes = outcomes.take(~np.isnan(outcomes.time))
        if len(outcomes) < len(patients):
            heading += f", {len(outcomes)} with an outcome"
        event_count = int(outcomes.event.sum())
        competing_count = 0 if outcomes.competing is None else int(outcomes.competing.sum())
        heading += f", {format_count(event_count, outcomes.endpoint.event)}"
        if competing_count:
            heading += f", {format_count(competing_count, 'competing event')}"
        lines = [
            f"{heading}, {len(outcomes) - event_count - competing_count} censored",
            f"Endpoint: {outcomes.endpoint.name}",
            *([_format_follow_up(outcomes), *_format_design(outcomes)] if len(outcomes) else []),
        ]
    views = [_format_view(view, values) for view, values in patients.views.items()]
    lines.append(f"Views: {', '.join(views) or 'none'}")
    if covariates := [_format_covariate(column) for _, column in patients.clinical.items()]:
        lines.append(f"Covariates: {', '.join(covariates)}")
    return lines


def _format_follow_up(outcomes: Outcomes) -> str:
    median = compute_median_follow_up(outcomes)
    formatted_median = "not reached" if np.isnan(median) else f"{round(median, 2):g}"
    formatted_range = f"{round(outcomes.time.min(), 2):g} to {round(outcomes.time.max(), 2):g}"
    return (
        f"Follow-up in {outcomes.unit or 'an unstated unit'}: median {formatted_median} (reverse "
        f"Kaplan-Meier), {formatted_range}"
    )


def _format_design(outcomes: Outcomes) -> Iterator[str]:
    """Yield a line each for delayed entry and strata, if `outcomes` has them."""
    if outcomes.entry is not None:
        delayed = outcomes.entry[outcomes.entry > 0]
        quantiles = f", median {np.median(delayed):.4g}, latest {delayed.max():.4g}" if delayed.size else ""
        yield f"Delayed entry: {format_count(delayed.size, 'patient')}{quantiles}"
    if outcomes.stratum is not None:
        counts = pd.Series(outcomes.event).groupby(outcomes.stratum).agg(["size", "sum"])
        strata = [
            f"{level or 'missing'} ({format_count(size, 'patient')}, "
            f"{format_count(event_count, outcomes.endpoint.event)})"
            for level, size, event_count in counts.itertuples()
        ]
        yield f"Strata: {len(strata)}; {truncate_list(strata, MAX_LISTED_STRATA)}"


def _format_view(name: str, values: np.ndarray) -> str:
    missing_count = int(np.isnan(np.fmax.reduce(values, axis=1)).sum())
    missing_suffix = f"; absent for {format_count(missing_count, 'patient')}" if missing_count else ""
    return f"{name} ({format_count(values.shape[1], 'feature')}{missing_suffix})"


def _format_covariate(column: pd.Series) -> str:
    kind = format_count(column.nunique(), "level") if column.dtype == object else "numeric"
    missing_suffix = f"; {column.isna().sum()} missing" if column.isna().any() else ""
    return f"{column.name} ({kind}{missing_suffix})"
