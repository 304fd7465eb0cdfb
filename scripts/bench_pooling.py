"""Compare ways to learn from several cohorts, by the C-index in a cohort that is held out whole.

python scripts/bench_pooling.py --repeats 20          # simulated cohorts
python scripts/bench_pooling.py --cohorts A B C D     # leave-one-cohort-out on real cohorts
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

import mdjl_cli as mdjl
from mdjl_cli.api.arguments import parse_call_settings
from mdjl_cli.pipeline.fitting import fit_pipelines, preprocess_training_set
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.settings.commands.training import MethodSettings
from mdjl_cli.stats.ranking import c_index

N_GENES, N_FACTORS, N_PROGNOSTIC = 1500, 30, 4
COHORT_SIZES = (90, 130, 180, 400)  # the last is held out
MEASURED_FRACTIONS = (1.0, 0.7, 0.35)


def simulate_cohorts(seed: int, measured_fraction: float) -> list[mdjl.Cohort]:
    """Simulate cohorts that differ in their genes, scales, noise, baseline hazards and effects."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(N_FACTORS, N_GENES)) * (rng.random((N_FACTORS, N_GENES)) < 0.06)
    effects = np.r_[np.full(N_PROGNOSTIC, 0.35), np.zeros(N_FACTORS - N_PROGNOSTIC)]
    cohorts = []
    for index, n_patients in enumerate(COHORT_SIZES):
        factors = rng.normal(size=(n_patients, N_FACTORS))
        values = factors @ loadings + rng.uniform(1, 2) * rng.normal(size=(n_patients, N_GENES))
        values = values * rng.lognormal(0, 0.4, N_GENES) + rng.normal(0, 3, N_GENES)
        log_hazard = factors @ (effects + rng.normal(0, 0.04, N_FACTORS)) + rng.normal(0, 0.5)
        event_time = rng.exponential(1000, n_patients) * np.exp(-log_hazard)
        censoring_time = rng.uniform(200, 2500, n_patients)
        ids = [f"c{index}_{row}" for row in range(n_patients)]
        mrna = pd.DataFrame(values, ids, [f"g{gene}" for gene in range(N_GENES)])
        cohorts.append(
            mdjl.Cohort(
                {"mrna": mrna.loc[:, rng.random(N_GENES) < measured_fraction]},
                pd.Series(np.minimum(event_time, censoring_time), ids),
                pd.Series(event_time <= censoring_time, ids),
                name=f"c{index}",
                time_unit="days",
            )
        )
    return cohorts


def predict_held_out(
    pooled: mdjl.Cohort, model: str, training_names: list[str], test_name: str, min_cohorts: int = 1
) -> np.ndarray:
    """Train on the features that `min_cohorts` of `training_names` measure; return z-scored risks."""
    patients, labels = pooled.patients, pooled.patients.metadata["cohort"].to_numpy()
    masks = {
        view: np.sum([~np.isnan(values[labels == name]).all(0) for name in training_names], 0) >= min_cohorts
        for view, values in patients.views.items()
    }
    method = PipelineSpec.from_settings(parse_call_settings(MethodSettings, model, {}), pooled)
    method = replace(method, preprocessor=replace(method.preprocessor, candidate_masks=masks))
    rows = np.isin(labels, training_names)
    prepared = preprocess_training_set(method, patients.take(rows), pooled.outcomes.take(rows), seed=0)
    (fit,) = fit_pipelines(method, [prepared], calibrate=False)
    risk = fit.pipeline.predict_risk(patients.take(labels == test_name))
    return (risk - risk.mean()) / (risk.std() or 1)


def compare_designs(pooled: mdjl.Cohort, model: str, test_name: str) -> dict[str, float]:
    """Return the C-index in the cohort `test_name` of each way to use the other cohorts."""
    labels = pooled.patients.metadata["cohort"].to_numpy()
    others = sorted(set(labels) - {test_name})
    outcomes = pooled.outcomes.take(labels == test_name)
    singles = [predict_held_out(pooled, model, [name], test_name) for name in others]
    event_counts = [pooled.outcomes.event[labels == name].sum() for name in others]
    risks = {
        "average of models": np.average(singles, axis=0, weights=event_counts),
        "pooled, common features": predict_held_out(pooled, model, others, test_name, len(others)),
        "pooled, all features": predict_held_out(pooled, model, others, test_name),
    }
    scores = {design: c_index(outcomes, risk).value for design, risk in risks.items()}
    return {"one cohort": float(np.mean([c_index(outcomes, risk).value for risk in singles])), **scores}


def main() -> None:
    """Print the mean C-index of each design, and the standard error of its difference from the last."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cohorts", nargs="+", help="directories of real cohorts; default: simulate")
    parser.add_argument("--models", default="ensemble,ridge_cox")
    parser.add_argument("--repeats", type=int, default=20)
    arguments = parser.parse_args()
    rows = {}
    for model in arguments.models.split(","):
        if arguments.cohorts:
            pooled = mdjl.load(arguments.cohorts)
            for name in sorted(set(pooled.patients.metadata["cohort"])):
                rows[model, "real", name] = compare_designs(pooled, model, name)
            continue
        for fraction in MEASURED_FRACTIONS:
            for seed in range(arguments.repeats):
                cohorts = simulate_cohorts(seed, fraction)
                key = model, f"{fraction:.0%} measured", str(seed)
                rows[key] = compare_designs(mdjl.load(cohorts), model, cohorts[-1].name)
    table = pd.DataFrame(rows).T
    if arguments.cohorts:
        print(table.round(3).to_string(), end="\n\n")
    print(table.groupby(level=[0, 1], sort=False).mean().round(3).to_string(), end="\n\n")
    differences = table.sub(table.iloc[:, -1], axis=0).iloc[:, :-1]
    print(differences.groupby(level=[0, 1], sort=False).sem().round(3).to_string())


if __name__ == "__main__":
    main()
