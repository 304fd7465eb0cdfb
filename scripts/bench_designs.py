"""Measure the figures of docs/designs.md. Usage: python scripts/bench_designs.py PART [REPLICATES].

PART is metabric (reads MDJL_TEST_DATA), entry, batch or treatment.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import mdjl_cli as mdjl
from mdjl_cli.stats.competing_risks import estimate_curve

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.designs import samples

FOLDS = {"kind": "folds", "n": 5, "validation_size": 0}


def evaluate(cohort: mdjl.Cohort, model: str = "ridge_cox", **settings: object) -> mdjl.Run:
    return mdjl.evaluate(cohort, model, workers=1, **settings)


def measure_metabric(_: int) -> None:
    """Print the held-out predicted and the Aalen-Johansen 15-year incidence per age group."""
    root = Path(os.environ["MDJL_TEST_DATA"])
    clinical = pd.read_csv(
        root / "native/metabric/brca_metabric_clinical_data.tsv.gz", sep="\t", index_col="Patient ID"
    )
    genes = pd.read_csv(root / "external/brca_metabric/mrna.tsv.gz", sep="\t", index_col=0)
    genes = genes if genes.index.isin(clinical.index).any() else genes.T
    status = (
        clinical["Patient's Vital Status"]
        .map({"Living": 0, "Died of Disease": 1, "Died of Other Causes": 2})
        .dropna()
    )
    age = clinical["Age at Diagnosis"]
    for competing_value, covariates in [([2], ["age"]), ([2], []), ([], ["age"])]:
        cohort = mdjl.Cohort(
            {"mrna": genes},
            clinical["Overall Survival (Months)"][status.index],
            status.astype(int),
            age.to_frame("age"),
            covariates=covariates,
            time_unit="months",
            event_value=1,
            competing_value=competing_value,
        )
        run = evaluate(cohort, splits=FOLDS, preprocess={"max_features": 200})
        if competing_value:
            outcomes = cohort.outcomes
        rows = np.concatenate([result.test for result in run.results])
        predicted = run.cumulative_incidence(np.array([180.0]))[:, 0]
        groups = np.digitize(age[cohort.patients.ids[rows]], [50, 60, 70], right=True)
        print(f"competing_value={competing_value} covariates={covariates}")
        for group, name in enumerate(["up to 50", "50 to 60", "60 to 70", "over 70"]):
            members = groups == group
            observed = estimate_curve(outcomes.take(rows[members])).get_incidence(180.0)
            print(
                f"  {name}: n={members.sum()}, predicted {predicted[members].mean():.3f}, "
                f"observed {observed:.3f}"
            )


def measure_entry(replicates: int) -> None:
    """Print the held-out 8-year event probability with and without the entry column, and its true value."""
    rows = []
    for seed in range(replicates):
        cohort = samples.simulate_design_cohort(seed, 1000, entry=True)
        outcomes = cohort.outcomes
        ignoring = samples.build_cohort(cohort.patients.views["mrna"], outcomes.time, outcomes.event, {})
        runs = [evaluate(item, splits=FOLDS, times=[8]) for item in (cohort, ignoring)]
        rows.append([run.scores_at_times["predicted"][0] for run in runs])
    true_value = np.mean(1 - np.exp(-0.8 * np.exp(np.random.default_rng(0).normal(size=10**6))))
    print(f"true {true_value:.3f}; with entry, and ignoring it: {np.mean(rows, axis=0).round(3)}")


def measure_batch(replicates: int) -> None:
    """Print the C-index of noise, and how often a within-batch C-index is reported."""
    for settings in [{}, {"strata": "seq_batch"}, {"confounded": False}]:
        cohorts = (samples.simulate_batch_cohort(seed, **settings) for seed in range(replicates))
        runs = [evaluate(cohort, splits=FOLDS, calibrate=False) for cohort in cohorts]
        rows = [
            {
                "c_index": run.row["c_index_mean"],
                "significant": run.row["c_index_low"] > 0.5,
                "within_batch": run.batches["c_index"].mean(),
                "reported": "within_batch_column" in run.row,
            }
            for run in runs
        ]
        print(settings, pd.DataFrame(rows).astype(float).mean().round(3).to_dict())


def measure_treatment(replicates: int) -> None:
    """Print the rejection rate of `interaction_p` at 5%, over ten overlapping 70/30 splits."""
    for prognostic, interaction, confounding in [
        (0, 0, 0),
        (0, 0, 2),
        (0.7, 0, 0),
        (0.7, 0, 2),
        (0.7, -0.5, 0),
    ]:
        parameters = {"prognostic": prognostic, "interaction": interaction, "confounding": confounding}
        p_values = [samples.simulate_interaction_p(seed, **parameters) for seed in range(replicates)]
        print(
            f"{prognostic=} {interaction=} {confounding=}: {np.mean(np.less(p_values, 0.05)):.3f}", flush=True
        )


if __name__ == "__main__":
    parts = {
        "metabric": measure_metabric,
        "entry": measure_entry,
        "batch": measure_batch,
        "treatment": measure_treatment,
    }
    parts[sys.argv[1]](int(sys.argv[2]) if len(sys.argv) > 2 else 100)
