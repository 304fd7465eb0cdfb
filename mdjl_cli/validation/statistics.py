"""The metrics of an external validation, per cohort and pooled over cohorts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from mdjl_cli.patients import Outcomes
from mdjl_cli.pooling.outcomes import stack_outcomes
from mdjl_cli.prediction.added_value import estimate_added_value
from mdjl_cli.prediction.scored_cohort import ScoredCohort
from mdjl_cli.stats import validation as stats
from mdjl_cli.stats.intervals import Kind
from mdjl_cli.stats.score import NAN, Interval
from mdjl_cli.validation.reading import POOLED

COLUMNS = ["cohort", "metric", "time", "estimate", "low", "high", "p", "n_cohorts", "tau", "i_squared"]
OMICS_RATIO = "omics_hazard_ratio_per_sd"


class Statistic(NamedTuple):
    """The label, pooling scale and display format of a metric.

    Attributes:
        reference: its value for an uninformative model; for a calibration metric, for a perfect model.
        spec: its format specifier.
    """

    title: str
    kind: Kind
    reference: float
    spec: str = ".3f"


STATISTICS = {
    "c_index": Statistic("Harrell's C", "proportion", 0.5),
    "clinical_c_index": Statistic("Harrell's C of the covariates alone", "proportion", 0.5),
    "c_index_gain": Statistic("Gain in C over the covariates alone", "difference", 0, "+.3f"),
    "hazard_ratio_per_sd": Statistic("Hazard ratio per SD", "ratio", 1, ".2f"),
    OMICS_RATIO: Statistic("Hazard ratio per SD of omics risk, adjusted", "ratio", 1, ".2f"),
    "hazard_ratio": Statistic("Hazard ratio, high against low risk", "ratio", 1, ".2f"),
    "logrank_p": Statistic("Log-rank test of all risk groups", "number", NAN),
    "gray_p": Statistic("Gray's test of the risk groups", "number", NAN),
    "interaction_p": Statistic("Interaction of treatment and risk", "number", NAN),
    "calibration_slope": Statistic("Calibration slope", "number", 1, ".2f"),
    "auc": Statistic("AUC", "proportion", 0.5),
    "clinical_auc": Statistic("AUC of the covariates alone", "proportion", 0.5),
    "observed_to_expected": Statistic("Observed over expected", "ratio", 1, ".2f"),
    "brier": Statistic("Integrated Brier score", "proportion", NAN),
    "brier_km": Statistic("Integrated Brier score of Kaplan-Meier", "proportion", NAN),
}
TESTS = ("logrank_p", "gray_p", "interaction_p")  # they have only a p-value
NOT_POOLED = ("brier", "brier_km", *TESTS)  # the Brier scores' time range differs between cohorts
SUMMARY_METRICS = list(STATISTICS)[:5]
# By column of the summary, the metric whose p-value it holds.
SUMMARY_TESTS = {"omics_lr_p": OMICS_RATIO, "gray_p": "gray_p", "interaction_p": "interaction_p"}

MetricKey = tuple[str, float | None]  # a statistic, and its time if it has one


class CohortRisks(NamedTuple):
    """The inputs of the `SUMMARY_METRICS` of one cohort; see `Performance`."""

    outcomes: Outcomes
    risk: np.ndarray
    clinical_risk: np.ndarray | None
    omics_risk: np.ndarray | None
    clinical: pd.DataFrame

    @classmethod
    def from_cohort(cls, cohort: ScoredCohort) -> Self:
        """Extract the risks of `cohort`. It has an `omics_risk` only if it has covariates too."""
        performance = cohort.performance
        omics_risk = performance.omics_risk if performance.has_omics_and_covariates else None
        return cls(cohort.outcomes, performance.risk, performance.clinical_risk, omics_risk, cohort.clinical)

    def compute_metrics(self) -> dict[MetricKey, Interval]:
        """Compute those of the `SUMMARY_METRICS` that apply."""
        outcomes, risk = self.outcomes, self.risk
        metrics = {"c_index": stats.estimate_c_index(outcomes, risk)}
        if self.clinical_risk is not None:
            metrics["clinical_c_index"] = stats.estimate_c_index(outcomes, self.clinical_risk)
            metrics["c_index_gain"] = stats.estimate_c_index_gain(outcomes, risk, self.clinical_risk)
        metrics["hazard_ratio_per_sd"] = stats.estimate_hazard_ratio_per_sd(outcomes, risk)
        if self.omics_risk is not None:
            metrics[OMICS_RATIO] = estimate_added_value(outcomes, self.omics_risk, self.clinical)
        return {(metric, None): estimate for metric, estimate in metrics.items()}


def build_metrics_table(cohorts: Sequence[ScoredCohort], times: np.ndarray) -> pd.DataFrame:
    """Tabulate each metric per cohort and time, followed by the pooled rows; see `COLUMNS`.

    `low` and `high` are a 95% interval. Only pooled rows have the last three columns.
    """
    risks = {cohort.name: CohortRisks.from_cohort(cohort) for cohort in cohorts}
    by_cohort = {
        cohort.name: risks[cohort.name].compute_metrics() | _compute_calibrated_metrics(cohort, times)
        for cohort in cohorts
    }
    return _tabulate_metrics(by_cohort, risks)


def summarize_risks(risks: Mapping[str, CohortRisks]) -> pd.DataFrame:
    """Build the table of `build_summary_table` from the risks of each cohort alone."""
    metrics = _tabulate_metrics({name: cohort.compute_metrics() for name, cohort in risks.items()}, risks)
    return build_summary_table({name: cohort.outcomes for name, cohort in risks.items()}, metrics, {})


def _tabulate_metrics(
    by_cohort: Mapping[str, dict[MetricKey, Interval]], risks: Mapping[str, CohortRisks]
) -> pd.DataFrame:
    rows: list[tuple[object, ...]] = [
        (name, metric, time, estimate.value, estimate.low, estimate.high, estimate.p, None, NAN, NAN)
        for name, cohort_metrics in by_cohort.items()
        for (metric, time), estimate in cohort_metrics.items()
    ]
    for key in dict.fromkeys(key for cohort_metrics in by_cohort.values() for key in cohort_metrics):
        metric, time = key
        if metric in NOT_POOLED:
            continue
        estimates = [cohort_metrics[key] for cohort_metrics in by_cohort.values() if key in cohort_metrics]
        mean, *heterogeneity = stats.pool(estimates, STATISTICS[metric].kind)
        p = _compute_pooled_lr_p(list(risks.values())) if metric == OMICS_RATIO else mean.p
        rows.append((POOLED, metric, time, mean.value, mean.low, mean.high, p, *heterogeneity))
    numbers = dict.fromkeys(COLUMNS[2:], "float64") | {"n_cohorts": "Int64"}
    return pd.DataFrame(rows, columns=COLUMNS).astype(numbers)


def _compute_pooled_lr_p(cohorts: Sequence[CohortRisks]) -> float:
    """Test one omics coefficient in a Cox model with each cohort's own baseline and covariate effects."""
    scores, blocks, members = [], [], []
    for index, (outcomes, _, _, omics_risk, clinical) in enumerate(cohorts):
        if omics_risk is None or not np.ptp(omics_risk):
            continue
        is_complete = clinical.notna().all(axis=1).to_numpy()
        scores.append(((omics_risk - omics_risk.mean()) / omics_risk.std(ddof=1))[is_complete])
        blocks.append(pd.get_dummies(clinical[is_complete]).astype(float).add_prefix(f"{index}/"))
        members.append((str(index), outcomes.take(is_complete)))
    if not members:
        return NAN
    covariates = pd.concat(blocks, ignore_index=True).fillna(0)
    return estimate_added_value(stack_outcomes(dict(members)), np.concatenate(scores), covariates).p


def _compute_calibrated_metrics(cohort: ScoredCohort, times: np.ndarray) -> dict[MetricKey, Interval]:
    """Compute the metrics that need the model's cut-offs or calibration."""
    performance, outcomes = cohort.performance, cohort.outcomes
    risk, clinical_risk = performance.risk, performance.clinical_risk
    metrics: dict[MetricKey, Interval] = {("hazard_ratio", None): performance.hazard_ratio}
    if len(performance.group_names) > 2:
        metrics["logrank_p", None] = Interval(p=performance.logrank_p.value)
    if performance.gray_p is not None:
        metrics["gray_p", None] = Interval(p=performance.gray_p.value)
    if performance.treatment_effects is not None:
        metrics["interaction_p", None] = Interval(p=performance.treatment_effects.interaction_p)
    metrics["calibration_slope", None] = stats.estimate_calibration_slope(
        outcomes, performance.bundle.calibration.predict_log_hazard(risk)
    )
    if not performance.same_unit:
        return metrics

    for horizon, survival in zip(times.tolist(), performance.predict_event_free(times).T, strict=True):
        metrics["auc", horizon] = stats.estimate_auc(outcomes, risk, horizon)
        if clinical_risk is not None:
            metrics["clinical_auc", horizon] = stats.estimate_auc(outcomes, clinical_risk, horizon)
        metrics["observed_to_expected", horizon] = stats.estimate_observed_to_expected(
            outcomes, survival, horizon
        )
    metrics["brier", None], metrics["brier_km", None], _ = performance.brier_scores
    return metrics


def select_metric_rows(metrics: pd.DataFrame, metric: str, time: float | None = None) -> pd.DataFrame:
    """Select the rows of `metrics` for `metric` and, if not None, `time`; index them by cohort."""
    rows = metrics[metrics["metric"] == metric]
    return (rows if time is None else rows[rows["time"] == time]).set_index("cohort")


def build_summary_table(
    outcomes: Mapping[str, Outcomes], metrics: pd.DataFrame, withheld: Mapping[str, str]
) -> pd.DataFrame:
    """Tabulate the `SUMMARY_METRICS` and their intervals, with a row per cohort and a pooled row.

    Args:
        outcomes: by cohort name.
        metrics: from `build_metrics_table`.
        withheld: by cohort name, the reason why it has no result.
    """
    sizes = [(name, len(cohort), int(cohort.event.sum())) for name, cohort in outcomes.items()]
    summary = pd.DataFrame(sizes, columns=["cohort", "n_patients", "n_events"])
    reported = summary[[name not in withheld for name in outcomes]]
    summary.loc[len(summary)] = [POOLED, reported["n_patients"].sum(), reported["n_events"].sum()]
    for metric in SUMMARY_METRICS:
        rows = select_metric_rows(metrics, metric)
        if metric == "c_index" or len(rows):
            columns = [metric, f"{metric}_low", f"{metric}_high"]
            summary[columns] = rows[["estimate", "low", "high"]].reindex(summary["cohort"]).to_numpy()
    for column, metric in SUMMARY_TESTS.items():
        if len(rows := select_metric_rows(metrics, metric)):
            summary[column] = rows["p"].reindex(summary["cohort"]).to_numpy()
    summary["notes"] = [withheld.get(name, "") for name in summary["cohort"]]
    return summary
