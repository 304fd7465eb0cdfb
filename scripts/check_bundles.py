"""Measure the error rates of a bundle's input checks and association tests on real cohorts.

    python scripts/check_bundles.py DATA guards
    python scripts/check_bundles.py DATA panels
    python scripts/check_bundles.py DATA evidence

DATA has the directories cohorts/, independent/ and external/, and reference/hallmark.gmt.
"""

import argparse
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

import mdjl_cli as mdjl
from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.patients import Patients, Study
from mdjl_cli.pipeline.fitting import preprocess_training_set
from mdjl_cli.pipeline.spec import PipelineSpec
from mdjl_cli.prediction.bundle import Ranges
from mdjl_cli.prediction.checks.fingerprints import compute_fingerprints, match_fingerprints
from mdjl_cli.prediction.checks.ranges import compute_training_ranges
from mdjl_cli.prediction.checks.values import check_ranges
from mdjl_cli.prediction.explanation.associations import (
    compute_associations,
    compute_q_values,
    select_discoveries,
)
from mdjl_cli.prediction.explanation.gene_sets import build_gene_set_table
from mdjl_cli.prediction.prediction import Prediction
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.settings.commands.bundles import NewPatientSettings
from mdjl_cli.settings.commands.training import MethodSettings
from mdjl_cli.settings.preprocessing import PreprocessSettings
from mdjl_cli.storage.format_1.bundle import fill_covariate_ranges

COVARIATES = ("age", "sex", "stage")
N_FOLDS, PANEL_SIZE, MAX_SINGLE_PATIENTS = 3, 10, 20
CORRUPTIONS = {
    "unlogged": lambda x: 2 ** x.clip(max=30),
    "all zero": lambda x: 0 * x,
    "ten times": lambda x: 10 * x,
}
GENE_COHORTS = ("cohorts/kirc", "cohorts/lihc", "independent/coad_gse17536", "independent/brca_gse1992")
N_TRUE_EFFECTS, EFFECT_SIZE = 20, 0.5


def _load_study(directory: Path) -> Study:
    clinical = directory / "clinical.tsv"
    header = clinical.read_text().partition("\n")[0].split("\t") if clinical.exists() else []
    return mdjl.load(directory, covariates=[name for name in COVARIATES if name in header]).study


def _count_rejections(
    training: Patients, held_out: Patients, rng: np.random.Generator, counts: Counter
) -> None:
    full_preprocessor = Preprocessor.from_settings(PreprocessSettings(), list(training.views))
    full_preprocessor.fit_transform(training)
    view = list(training.views)[-1]
    panel = full_preprocessor.restrict_features(
        {view: rng.choice(full_preprocessor.features_out_[view], PANEL_SIZE, replace=False)}
    )
    for kind, preprocessor in (("all features", full_preprocessor), (f"{PANEL_SIZE} features", panel)):
        recorded = compute_training_ranges(preprocessor, training, np.zeros(len(training)))
        format_1 = vars(Ranges(recorded.profiles, {}, {}, {}, {}))
        migrated = Ranges(**fill_covariate_ranges(format_1, preprocessor.encoder.columns_))
        for version, ranges in ((2, recorded), (1, migrated)):
            for corruption, corrupt in {"unchanged": lambda x: x, **CORRUPTIONS}.items():
                patients = replace(held_out, views=held_out.views | {view: corrupt(held_out.views[view])})
                reasons = check_ranges(ranges, len(training), preprocessor, patients)
                counts[f"rejected; {kind}; format {version}; {corruption}"] += np.count_nonzero(reasons != "")
    fingerprints = compute_fingerprints([training], full_preprocessor.features_out_)
    counts["false training matches"] += match_fingerprints(fingerprints, held_out, None).in_training.sum()
    counts["training patients missed"] += (
        ~match_fingerprints(fingerprints, training, None).in_training
    ).sum()
    counts["held-out patients"] += len(held_out)


def measure_input_checks(data: Path, seed: int) -> None:
    """Check each held-out fold of every cohort against the ranges and fingerprints of the other folds."""
    rng, counts = np.random.default_rng(seed), Counter()
    for group in ("cohorts", "independent", "external"):
        for directory in sorted(path for path in (data / group).iterdir() if path.is_dir()):
            patients = _load_study(directory).patients
            fold = rng.permutation(len(patients)) % N_FOLDS
            for fold_index in range(N_FOLDS):
                _count_rejections(
                    patients.take(fold != fold_index), patients.take(fold == fold_index), rng, counts
                )
    for name, count in counts.items():
        print(f"{name}: {count}")


def measure_panel_checks(data: Path, seed: int) -> None:
    """Score held-out patients' signature panels, singly and as a cohort, on their own and on wrong scales."""
    rng, scored, totals = np.random.default_rng(seed), Counter(), Counter()
    for path in sorted([*data.glob("cohorts/*/mrna.*"), *data.glob("independent/*/mrna.*")]):
        study = mdjl.load(path.parent, views=["mrna"], covariates=[]).study
        held_out = rng.permutation(len(study.patients)) % N_FOLDS == 0
        model = mdjl.fit(mdjl.Cohort.from_study(study.take(~held_out)), "signature", workers=1)
        scaler, names = model.bundle.pipeline.preprocessor.scalers["mrna"], np.array(model.features["mrna"])
        new = replace(study.take(held_out), outcomes=None)
        panel = scaler.convert_to_scale(model.bundle.pipeline.preprocessor.align_view(new.patients, "mrna"))
        if scaler.scale_ == "log":
            panel = np.exp2(panel) - 1
        for name, corrupt in {"unchanged": lambda x: x, **CORRUPTIONS}.items():
            patients = replace(new.patients, views={"mrna": corrupt(panel)}, features={"mrna": names})
            batches = {"singly": np.arange(MAX_SINGLE_PATIENTS)[:, None], "together": [np.arange(len(panel))]}
            for kind, selections in batches.items():
                for rows in selections:
                    totals[name, kind] += len(rows)
                    with suppress(mdjl.MdjlError):
                        batch = replace(new, patients=patients.take(rows))
                        prediction = Prediction.from_study(model.bundle, batch, NewPatientSettings())
                        scored[name, kind] += len(prediction.table)
    for key, total in totals.items():
        print(f"{', '.join(key)}: {scored[key]} of {total} scored")


def measure_association_tests(data: Path, seed: int, n_permutations: int) -> None:
    """Select features and gene sets under permuted outcomes, and with effects added to real genes."""
    rng, gmt = np.random.default_rng(seed), data / "reference" / "hallmark.gmt"
    for name in GENE_COHORTS:
        cohort = mdjl.load(data / name, views=["mrna"])
        model = mdjl.fit(cohort, "ridge_cox", workers=1)
        real = model.explain(gene_sets=gmt)
        selected_sets = list(real.gene_sets.gene_set[real.gene_sets.selected])
        print(f"{name}: {real.format_counts()} Gene sets: {selected_sets}")
        method = PipelineSpec.from_settings(MethodSettings.from_values({"model": "ridge_cox"}), cohort)
        training = preprocess_training_set(method, cohort.patients, cohort.outcomes, 0).training
        results, is_withheld = [], model.bundle.explanation.is_withheld
        for _ in range(n_permutations):
            order = rng.permutation(len(cohort))
            noise = replace(training, outcomes=training.outcomes.take(order))
            tests = compute_associations(noise, is_withheld)
            bundle = replace(model.bundle, explanation=replace(model.bundle.explanation, associations=tests))
            sets = build_gene_set_table(bundle, gmt, FeatureMap())

            values = training.inputs.views["mrna"].copy()
            has_effect = np.isin(
                np.arange(values.shape[1]), rng.choice(values.shape[1], N_TRUE_EFFECTS, replace=False)
            )
            values[:, has_effect] += (
                EFFECT_SIZE * (noise.outcomes.event / noise.outcomes.event.std())[:, None]
            )
            is_selected = select_discoveries(
                compute_q_values(
                    compute_associations(
                        replace(noise, inputs=replace(noise.inputs, views={"mrna": values})), is_withheld
                    ).p
                )
            )
            results.append(
                {
                    "noise runs with a feature": select_discoveries(compute_q_values(tests.p)).any(),
                    "noise runs with a gene set": sets.selected.any(),
                    "gene sets with p < 0.05": (sets.p < 0.05).mean(),
                    "power": is_selected[has_effect].mean(),
                    "false discovery rate": is_selected[~has_effect].sum() / max(is_selected.sum(), 1),
                }
            )
        print("  " + "; ".join(f"{key}: {np.mean([row[key] for row in results]):.3f}" for key in results[0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("check", choices=["guards", "panels", "evidence"])
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--shuffles", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.check == "guards":
        measure_input_checks(arguments.data, arguments.seed)
    elif arguments.check == "panels":
        measure_panel_checks(arguments.data, arguments.seed)
    else:
        measure_association_tests(arguments.data, arguments.seed, arguments.shuffles)
