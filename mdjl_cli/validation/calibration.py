"""The calibration and decision curves of an external validation, and the test for miscalibration."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mdjl_cli.prediction.scored_cohort import ScoredCohort
from mdjl_cli.stats import validation as stats
from mdjl_cli.stats.competing_risks import estimate_curve
from mdjl_cli.stats.curves import PredictedCurves
from mdjl_cli.stats.resampling import apply_holm_correction
from mdjl_cli.stats.score import ALPHA, NORMAL_QUANTILE
from mdjl_cli.validation.reading import POOLED

PATIENTS_PER_GROUP, GROUP_COUNT_RANGE = 40, (3, 10)  # of a calibration plot: minimum and maximum


def find_miscalibration(metrics: pd.DataFrame) -> pd.DataFrame:
    """Select the cohorts' calibration slopes and observed/expected ratios that differ significantly from 1.

    The tests are adjusted by Holm's method over all cohorts, times and both statistics, in `p_holm`.
    """
    rows = metrics[metrics["metric"].isin(["calibration_slope", "observed_to_expected"])]
    rows = rows[(rows["cohort"] != POOLED) & (rows["high"] > rows["low"])]
    errors = (rows["high"] - rows["low"]) / (2 * NORMAL_QUANTILE)
    slope_p = 2 * ndtr(-(rows["estimate"] - 1).abs() / errors)
    p_values = rows["p"].where(rows["metric"] != "calibration_slope", slope_p)
    rows = rows.assign(p_holm=apply_holm_correction(p_values.to_numpy(float)))
    return rows[rows["p_holm"] < ALPHA]


def build_calibration_table(cohorts: Sequence[ScoredCohort], times: np.ndarray) -> pd.DataFrame:
    """Tabulate the points of the calibration plots, with the `cohort` and `time` of each risk group."""

    def build_points(cohort: ScoredCohort, horizon: float) -> pd.DataFrame:
        survival = cohort.performance.predict_event_free(np.array([horizon]))[:, 0]
        n_groups = int(np.clip(len(survival) // PATIENTS_PER_GROUP, *GROUP_COUNT_RANGE))
        return stats.compute_calibration_groups(cohort.outcomes, survival, horizon, n_groups)

    return _concatenate_by_cohort_and_time(build_points, cohorts, times)


def build_net_benefit_table(cohorts: Sequence[ScoredCohort], times: np.ndarray) -> pd.DataFrame:
    """Tabulate decision curves: `cohort`, `time`, `threshold`, and the net benefit of each strategy."""

    def build_curves(cohort: ScoredCohort, horizon: float) -> pd.DataFrame:
        def compute_net_benefit(curves: PredictedCurves) -> pd.DataFrame:
            survival = curves.compute_incidence_complement(np.array([horizon]))[:, 0]
            return stats.compute_net_benefit(cohort.outcomes, survival, horizon)

        table = compute_net_benefit(cohort.performance.curves)
        if (clinical_curves := cohort.performance.clinical_curves) is not None:
            table["covariates_alone"] = compute_net_benefit(clinical_curves)["model"]
        return table

    return _concatenate_by_cohort_and_time(build_curves, cohorts, times)


def _concatenate_by_cohort_and_time(
    build_table: Callable[[ScoredCohort, float], pd.DataFrame],
    cohorts: Sequence[ScoredCohort],
    times: np.ndarray,
) -> pd.DataFrame:
    """Concatenate the results of `build_table` over `cohorts` and the `times` within their follow-up.

    Beyond the follow-up, only groups whose survival reached 0 would have an estimate, so all are omitted.
    """
    tables = {
        (cohort.name, time): build_table(cohort, time)
        for cohort in cohorts
        if cohort.performance.same_unit
        for time in times[estimate_curve(cohort.outcomes).is_identified(times)]
    }
    non_empty = {key: rows for key, rows in tables.items() if len(rows)}
    if not non_empty:
        return pd.DataFrame(columns=["cohort", "time"])
    return pd.concat(non_empty, names=["cohort", "time", "row"]).droplevel("row").reset_index()
