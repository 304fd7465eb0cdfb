"""Compute each patient's held-out risk score and fit a Cox model to it.

Each patient's outcome is in the training data behind the other patients' scores, so standard tests of these
scores are anti-conservative. They get the same variance correction as pooled out-of-fold predictions, which
have the same dependence.
"""

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.results import Run
from mdjl_cli.report.study.cox import fit_report_cox_table
from mdjl_cli.stats.groups import HazardRatio
from mdjl_cli.stats.resampling import pooled_hazard_ratio, pooled_p
from mdjl_cli.stats.validation import CoxTable

TERTILES = ("High", "Intermediate", "Low")
VARIANCE_CORRECTION_NOTE = "held out; interval and p widened"
RATIO_COLUMNS = ["hazard_ratio", "low", "high"]
RISK, RESIDUAL_RISK = "Risk", "Risk beyond the covariates"
RESIDUAL_TOLERANCE = 1e-4  # relative residual SD that is attributed to float32 rounding


def get_covariate_frame(run: Run) -> pd.DataFrame:
    """Return the covariates with one row per patient; without columns if the run stored none."""
    return pd.DataFrame(run.record.clinical, index=range(len(run.record.patients)))


def compute_held_out_risk(run: Run, covariates: pd.DataFrame | None = None) -> np.ndarray:
    """Compute each patient's mean risk over the test sets that contain them; NaN if there is none.

    Risks are standardized within each test set, because the splits' models differ in scale.

    Args:
        run: a finished run.
        covariates: one row per patient. If given, risks are residualized on them by linear regression
            within each test set; a patient with a missing value gets NaN.
    """
    n_patients = len(run.record.patients)
    design, is_complete = np.ones((n_patients, 1)), np.ones(n_patients, dtype=bool)
    if covariates is not None and len(covariates.columns):
        design = np.column_stack([design, pd.get_dummies(covariates).to_numpy(float)])
        is_complete = covariates.notna().all(axis=1).to_numpy()
    totals, counts = np.zeros(n_patients), np.zeros(n_patients)
    for test_set in run.estimates.test_sets:
        is_usable = is_complete[test_set.rows] & np.isfinite(test_set.risk)
        rows = test_set.rows[is_usable]
        if len(rows) < 2:
            continue
        test_design = design[rows]
        if covariates is not None and test_set.pooled and test_set.has_field("clinical_risk"):
            # Each fold's covariate coefficients are anti-correlated with its held-out outcomes. The
            # covariate-only held-out risk varies in the same way, so regressing on it removes the effect.
            test_design = np.column_stack(
                [test_design, test_set.concatenate_field("clinical_risk")[is_usable]]
            )
        totals[rows] += _compute_standardized_residuals(test_set.risk[is_usable], test_design)
        counts[rows] += 1
    return np.divide(totals, counts, out=np.full(n_patients, np.nan), where=counts > 0)


def split_tertiles(risk: np.ndarray) -> dict[str, np.ndarray]:
    """Return a mask per non-empty tertile of `risk`. Ties share a tertile, and NaN belongs to none."""
    is_present = ~np.isnan(risk)
    if not is_present.any():
        return {}
    rank = pd.Series(risk).rank().to_numpy()
    fraction_above = 1 - (rank - 0.5) / is_present.sum()
    masks = {
        name: np.floor(3 * fraction_above) == tertile_index for tertile_index, name in enumerate(TERTILES)
    }
    return {name: mask for name, mask in masks.items() if mask.any()}


def fit_run_cox(run: Run, with_risk: bool, is_learned: bool) -> CoxTable:
    """Fit a Cox model of the covariates and, in the last row, the held-out risk per SD.

    Args:
        run: a finished run.
        with_risk: false for a covariate-only model, whose risk is collinear with the covariates.
        is_learned: false for a fixed score, which is neither residualized nor variance-corrected.
    """
    variables = get_covariate_frame(run)
    level_counts = {
        str(name): values.value_counts().to_dict()
        for name, values in variables.select_dtypes(exclude="number").items()
    }
    if not with_risk:
        return fit_report_cox_table(variables, run.record.outcomes, level_counts)
    risk = compute_held_out_risk(run, variables) if is_learned else _collect_fixed_score(run)
    name = RESIDUAL_RISK if is_learned and len(variables.columns) else RISK
    name += " (model)" * (name in variables)
    variables[name] = risk / (pd.Series(risk).std() or 1.0)
    fit = fit_report_cox_table(variables, run.record.outcomes, level_counts)
    table, row = fit.table.copy(), fit.table.index[-1]
    table.loc[row, "level"] = "per SD"
    if is_learned:
        ratio = HazardRatio(*table.loc[row, RATIO_COLUMNS])
        table.loc[row, RATIO_COLUMNS] = list(pooled_hazard_ratio(ratio))
        table.loc[row, "p"] = pooled_p(table.loc[row, "p"], ratio.value)
        table.loc[row, "note"] = table.loc[row, "note"] or VARIANCE_CORRECTION_NOTE
    return fit._replace(table=table)


def _compute_standardized_residuals(risk: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Regress `risk` on `design` and return the residuals, scaled to unit SD."""
    residuals = risk - design @ np.linalg.lstsq(design, risk, rcond=None)[0]
    if not np.ptp(risk) or residuals.std() <= RESIDUAL_TOLERANCE * risk.std():
        return np.zeros(len(risk))
    return residuals / residuals.std()


def _collect_fixed_score(run: Run) -> np.ndarray:
    """Collect a fixed score from the test sets, unstandardized because it is identical in every split."""
    risk = np.full(len(run.record.patients), np.nan)
    for result in run.results:
        risk[result.test] = result.risk
    return risk
