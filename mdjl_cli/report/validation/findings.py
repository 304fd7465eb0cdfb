"""The conclusions of an external validation, as sentences. Imports no plotting library."""

import numpy as np
import pandas as pd

from mdjl_cli.formatting import format_count, format_number, format_p_value
from mdjl_cli.prediction import added_value
from mdjl_cli.report.formatting import format_estimate
from mdjl_cli.report.presentation import format_labels, get_label
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.stats.score import ALPHA, Interval
from mdjl_cli.validation.reading import POOLED
from mdjl_cli.validation.result import MIN_POOLED_COHORTS, Validation
from mdjl_cli.validation.statistics import OMICS_RATIO, STATISTICS, select_metric_rows


def get_time_axis(result: Validation) -> TimeAxis:
    """Return the axis of the training time unit, with the endpoint and design of the reported cohorts."""
    outcomes = [cohort.outcomes for cohort in result.reported_cohorts]
    has_competing = any(cohort.competing is not None for cohort in outcomes)
    return TimeAxis(result.bundle.training.time_unit, outcomes[0].endpoint, has_competing)


def format_covariates(result: Validation) -> str:
    """Return the covariate names as a phrase; empty if the bundle has no covariate-only model."""
    bundle = result.bundle
    return format_labels(bundle.pipeline.preprocessor.encoder.columns_) if bundle.clinical else ""


def describe_findings(result: Validation) -> list[str]:
    """Describe each cohort and the pooled estimate, which leads with more than `MIN_POOLED_COHORTS`."""
    names = [cohort.name for cohort in result.reported_cohorts]
    if len(names) > 1:
        names = [POOLED, *names] if len(names) > MIN_POOLED_COHORTS else [*names, POOLED]
    findings = [
        f"{_describe_c_index(result, name)} {describe_added_value(result, name)}".strip() for name in names
    ]
    if not format_covariates(result):
        findings.append(
            "No covariates were given, so this does not show that the model adds to clinical data."
        )
    return [findings[0], *describe_miscalibration(result), *findings[1:]]


def describe_added_value(result: Validation, name: str) -> str:
    """Describe the likelihood-ratio test in the cohort or pooled row `name`; empty if it has none."""
    rows = select_metric_rows(result.metrics, OMICS_RATIO)
    if name not in rows.index:
        return ""
    row = rows.loc[name]
    conclusion = added_value.describe_added_value(Interval(row["estimate"], p=row["p"]))
    if np.isnan(row["p"]):
        return f"{conclusion.capitalize()}."
    sentence = (
        f"{conclusion.capitalize()} (likelihood-ratio p = {format_p_value(row['p'])}): their adjusted hazard "
        f"ratio per SD is {_format_metric(result, OMICS_RATIO, name)}, and the gain in C is "
        f"{_format_metric(result, 'c_index_gain', name)}."
    )
    if row["p"] >= ALPHA:
        return sentence
    if name == POOLED and row["low"] <= 1 <= row["high"]:
        return f"{sentence} The test is for these cohorts; the intervals also allow for other cohorts."
    if row["estimate"] > 1 and not select_metric_rows(result.metrics, "c_index_gain").loc[name, "low"] > 0:
        return f"{sentence} The gain gives the size of the effect, and is too insensitive to test it."
    return sentence


def describe_miscalibration(result: Validation) -> list[str]:
    """Describe the most significant statistic of each kind, for every cohort that is miscalibrated."""
    findings = []
    for name, rows in result.miscalibration.groupby("cohort", sort=False):
        worst = rows.sort_values("p_holm", kind="stable").drop_duplicates("metric")
        clauses = [_describe_deviation(row, get_time_axis(result)) for _, row in worst.iterrows()]
        findings.append(
            f"The model is miscalibrated in {get_label(str(name))}: {'; '.join(clauses)}. Its predicted "
            "probabilities need recalibration there."
        )
    return findings


def _describe_deviation(row: pd.Series, axis: TimeAxis) -> str:
    estimate = format_estimate(row["estimate"], row["low"], row["high"], ".2f")
    if row["metric"] == "calibration_slope":
        fault = "extreme" if row["estimate"] < 1 else "similar"
        return f"the calibration slope is {estimate}, so the risks are too {fault}"
    return f"by {axis.format_time(row['time'])} there were {estimate} times the predicted {axis.event_plural}"


def _describe_c_index(result: Validation, name: str) -> str:
    summary = result.summary.set_index("cohort").loc[name]
    scope = (
        f"Pooled over {len(result.reported_cohorts)} cohorts" if name == POOLED else f"In {get_label(name)}"
    )
    events = format_count(summary["n_events"], get_time_axis(result).endpoint.event)
    sizes = f"{summary['n_patients']:,} patients, {events}"
    is_stratified = any(
        cohort.outcomes.stratum is not None
        for cohort in result.reported_cohorts
        if name in (POOLED, cohort.name)
    )
    metric = "Harrell's C within strata" if is_stratified else "Harrell's C"
    finding = f"{scope} ({sizes}), {metric} is {_format_metric(result, 'c_index', name)}."
    if not (covariates := format_covariates(result)):
        return finding
    baseline = format_number(summary["clinical_c_index"])
    return f"{finding} On the same patients, {covariates} alone reach {baseline}."


def _format_metric(result: Validation, metric: str, name: str) -> str:
    row = select_metric_rows(result.metrics, metric).loc[name]
    return format_estimate(row["estimate"], row["low"], row["high"], STATISTICS[metric].spec)
