"""Format estimates and watermarks for reports."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from mdjl_cli.formatting import format_interval, format_number

if TYPE_CHECKING:
    from mdjl_cli.evaluation.results import Run

INTERVAL_CAPTION = "The 95% confidence intervals and the tests are corrected for the overlap between splits."


def format_estimate(value: float, low: float, high: float, spec: str = ".3f") -> str:
    """Format `value` with `spec`, followed by its 95% confidence interval unless `low` is NaN."""
    return format_number(value, spec) + (
        "" if np.isnan(low) else f" (95% interval {format_interval(low, high, spec)})"
    )


def format_metric(row: Mapping[str, Any], metric: str, spec: str = ".3f") -> str:
    """Format the mean and confidence interval of `metric` from a run's summary `row`."""
    return format_estimate(row[f"{metric}_mean"], row[f"{metric}_low"], row[f"{metric}_high"], spec)


def get_strata_column(run: Run) -> str:
    """Return the column that defines the strata of a stratified `run`; pooled cohorts need no setting."""
    return run.record.settings.get("strata") or "cohort"


def get_simulation_watermark(simulated: Iterable[bool]) -> str:
    """Return the watermark for cohorts with these `simulated` flags; empty if none is simulated."""
    flags = set(simulated)
    return "Simulated data" if flags == {True} else "Partly simulated data" if True in flags else ""
