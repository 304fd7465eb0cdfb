"""Measure the type I error rate of the risk's row in a report's Cox table, when the omics are noise.

Age and stage have true effects, and the features correlate with age but have no independent effect.
Usage: python scripts/bench_cox_table.py [--cohorts N] [MODEL ...]
"""

import argparse

import numpy as np
import pandas as pd

import mdjl_cli as mdjl
from mdjl_cli.report.run_report.held_out import compute_held_out_risk, fit_run_cox, get_covariate_frame
from mdjl_cli.stats.validation import fit_cox_table

N_PATIENTS, N_FEATURES = 120, 200
LOG_HAZARD_PER_YEAR = 0.05
PROTOCOLS = {"10 splits of 70/30": {"n": 10}, "10 pooled folds": {"kind": "pooled", "n": 10}}


def simulate_null_cohort(seed: int, with_covariates: bool) -> mdjl.Cohort:
    """Simulate a cohort whose hazard depends only on its covariates, or is constant."""
    rng = np.random.default_rng(seed)
    patients = [f"P{row}" for row in range(N_PATIENTS)]
    age, late = rng.normal(60, 10, N_PATIENTS), rng.random(N_PATIENTS) < 0.4
    log_hazard = with_covariates * (LOG_HAZARD_PER_YEAR * (age - 60) + 0.7 * late)
    death, dropout = rng.exponential(900 * np.exp(-log_hazard)), rng.uniform(0, 3000, N_PATIENTS)
    values = rng.standard_normal((N_PATIENTS, N_FEATURES)) + 0.02 * (age[:, None] - 60)
    clinical = pd.DataFrame({"age": age, "stage": np.where(late, "late", "early")}, patients)
    return mdjl.Cohort(
        views={"mrna": pd.DataFrame(values, patients).add_prefix("g")},
        time=pd.Series(np.minimum(death, dropout), patients),
        event=pd.Series(death <= dropout, patients),
        clinical=clinical if with_covariates else None,
    )


def detect_type_one_errors(model: str, splits: dict, with_covariates: bool, seed: int) -> dict[str, float]:
    """Return whether each test rejects a true null hypothesis at the 5% level, for one cohort."""
    run = mdjl.evaluate(
        simulate_null_cohort(seed, with_covariates), model, splits=splits, calibrate=False, workers=1
    )
    table = fit_run_cox(run, with_risk=True, is_learned=True).table
    risk, first = table.iloc[-1], table.iloc[0]
    variables = get_covariate_frame(run).assign(risk=compute_held_out_risk(run))
    uncorrected = fit_cox_table(variables, run.record.outcomes).table.iloc[-1]
    age_missed = not first["low"] <= np.exp(LOG_HAZARD_PER_YEAR) <= first["high"]
    return {
        "uncorrected Cox p": uncorrected["p"] < 0.05,
        "table's p": risk["p"] < 0.05,
        "table's interval": risk["low"] > 1 or risk["high"] < 1,
        "PH p": risk["ph_p"] < 0.05,
        "age's interval": age_missed if with_covariates else np.nan,
    }


def main() -> None:
    """Print each test's type I error rate."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["ridge_cox", "ensemble", "signature"])
    parser.add_argument("--cohorts", type=int, default=100)
    arguments = parser.parse_args()
    for model in arguments.models:
        rows = {}
        for protocol, splits in PROTOCOLS.items():
            for with_covariates in (False, True):
                errors = [
                    detect_type_one_errors(model, splits, with_covariates, seed)
                    for seed in range(arguments.cohorts)
                ]
                rows[model, protocol, "covariates" * with_covariates] = pd.DataFrame(errors).mean()
        print(pd.DataFrame(rows).T.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
