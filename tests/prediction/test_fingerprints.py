import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.io.sources.simulation import simulate
from mdjl_cli.prediction.checks.fingerprints import compute_fingerprints, match_fingerprints
from tests.cli.commands import write_cohort
from tests.prediction.cohorts import (
    NEW,
    STUDY,
    TRAINING,
    build_cohort,
    build_mutation_study,
    replace_patients,
)


def test_training_patients_are_excluded_from_validation(ridge):
    renamed = replace_patients(STUDY, ids=np.array([f"P{number:03d}" for number in range(260)]))
    mixed = ridge.assess(build_cohort(renamed))
    np.testing.assert_array_equal(mixed.table.in_training, np.arange(260) < 160)
    pd.testing.assert_frame_equal(mixed.validation, ridge.assess(build_cohort(NEW)).validation)
    assert "unchecked" not in " ".join(mixed.notices)
    assert ridge.assess(build_cohort(TRAINING)).validation is None


def test_source_cohort_patients_are_excluded_from_validation(tmp_path):
    write_cohort(NEW, tmp_path)
    fitted = mdjl.fit(build_cohort(TRAINING), "ensemble", borrow=[tmp_path], workers=1)
    assert list(fitted.sources.n_features) == [110]
    assert fitted.assess(build_cohort(NEW)).validation is None


def _add_missing_values(values):
    return np.where(np.random.default_rng(0).random(values.shape) < 0.03, np.nan, values)


@pytest.mark.parametrize(
    "transform", [lambda values: values.round(2), _add_missing_values], ids=["rounded", "missing values"]
)
def test_training_patients_are_detected_despite_rounding_or_missing_values(ridge, transform):
    views = {view: transform(values)[:, ::-1] for view, values in TRAINING.patients.views.items()}
    features = {view: names[::-1] for view, names in TRAINING.patients.features.items()}
    assert ridge.predict(
        build_cohort(replace_patients(TRAINING, views=views, features=features))
    ).in_training.all()


@pytest.mark.parametrize("seed", range(3))
def test_fingerprints_have_no_false_positives(seed):
    patients = simulate(4000, {"mrna": 12}, seed=seed).patients
    patients.views["mrna"][:] = patients.views["mrna"].round(1)
    patients.views["mrna"][::100] = 0
    fingerprints = compute_fingerprints([patients.take(np.arange(2000))], patients.features)
    in_training = match_fingerprints(fingerprints, patients, None).in_training
    assert in_training[:2000].mean() == 0.99
    assert not in_training[2000:].any()


@pytest.mark.parametrize("kind", ["calls", "segments"])
def test_equal_copy_numbers_cause_no_false_positives(kind):
    rng = np.random.default_rng(0)
    arms = rng.integers(-1, 2, (600, 4)) if kind == "calls" else rng.normal(size=(600, 2)).round(1)
    patients = simulate(600, {"cnv": 200}).patients
    patients.views["cnv"][:] = arms.repeat(200 // arms.shape[1], axis=1)
    fingerprints = compute_fingerprints([patients.take(np.arange(150))], patients.features)
    assert not match_fingerprints(fingerprints, patients, None).in_training[150:].any()


@pytest.mark.parametrize("model", ["clinical_cox", {"name": "signature", "size": 3}])
def test_with_too_few_features_equal_ids_and_outcomes_prevent_the_validation(model):
    fitted = mdjl.fit(build_cohort(TRAINING), model, workers=1)
    preprocessor = fitted.bundle.pipeline.preprocessor

    def assess_panel(study):
        views = {view: preprocessor.align_view(study.patients, view) for view in fitted.features}
        return fitted.assess(
            build_cohort(replace_patients(study, views=views, features=preprocessor.features_))
        )

    repeated, independent = assess_panel(STUDY.take(np.arange(110, 260))), assess_panel(NEW)
    assert repeated.validation is None
    assert repeated.linked_count == pytest.approx(50, abs=12)
    assert independent.validation is not None
    assert "Overlap with the training cohort is unchecked" in " ".join(independent.notices)
    if fitted.features:
        assert fitted.predict(build_cohort(TRAINING)).in_training.all()


def test_renamed_training_patients_with_mutations_are_not_validated_on():
    training = build_mutation_study(TRAINING)
    fitted = mdjl.fit(build_cohort(training), "ridge_cox", workers=1)
    renamed = fitted.assess(
        build_cohort(replace_patients(training, ids=np.char.add("X", training.patients.ids)))
    )
    assert renamed.validation is None
    assert renamed.in_training.any()
    independent = fitted.assess(build_cohort(build_mutation_study(NEW, seed=1)))
    assert independent.validation is not None
    assert not independent.in_training.any()
