import numpy as np
import pytest

import mdjl_cli as mdjl
from mdjl_cli.pipeline.spec import serialize_settings
from mdjl_cli.report.run_report.methods import build_methods_paragraph
from mdjl_cli.report.study.methods import MethodsDescriber
from mdjl_cli.report.study.model_descriptions import is_custom_estimator
from mdjl_cli.report.time_axis import TimeAxis
from mdjl_cli.settings.commands.training import TrainSettings
from mdjl_cli.settings.presets import apply_overrides, list_presets


def describe_model(model, **changes):
    settings = serialize_settings(
        TrainSettings.from_values(apply_overrides(TrainSettings, {}, {"model": model, **changes}))
    )
    describer = MethodsDescriber(settings, {"mrna": 10, "mirna": 5}, ["age"], TimeAxis("days"))
    return settings, " ".join(describer.describe_method())


@pytest.fixture(scope="module")
def cohort():
    return mdjl.load("simulated", n_patients=40, features={"mrna": 60, "mirna": 5})


def build_paragraph(cohort, model="ridge_cox", **settings):
    settings = {"splits": {"n": 2}, "calibrate": False, "workers": 1} | settings
    return build_methods_paragraph(mdjl.evaluate(cohort, model, **settings))


def test_every_model_has_a_distinct_description():
    descriptions = [describe_model(name) for name in list_presets("model")]
    assert not any(is_custom_estimator(settings["model"]) for settings, _ in descriptions)
    assert len({text for _, text in descriptions}) == len(descriptions)


@pytest.mark.parametrize(
    ("model", "changes", "expected", "unexpected"),
    [
        ("mdjl", {"fusion.K": 7, "epochs": 3}, ["was MDJL", "K = 7", "for 3 epochs"], ["variant"]),
        ("mdjl_si", {}, ["a variant of MDJL", "without a patient graph"], ["K ="]),
        (
            "mdjl_compact",
            {"fusion": "literal"},
            ["compact approximation of MDJL", "exactly as published"],
            [],
        ),
        ("dbn", {"model.horizon": 730.5, "epochs": 9}, ["before 2 years", "pre-trained for 9"], []),
        ("svm", {}, ["linear kernel", "median time of death"], ["Laplacian", "epochs"]),
        ("signature", {"model.size": 4}, ["At most 4", "by their mean"], ["neighbours"]),
        ("score", {"model.column": "pam50"}, ["column pam50"], ["standardised", "age"]),
        ("clinical_cox", {}, ["covariates alone"], ["Features were"]),
        ("ensemble", {"prior": "pan_cancer", "borrow": ["far/kirc"]}, ["OncoLnc", "on kirc"], ["far/"]),
        (
            "ridge_cox",
            {"preprocess.log": ["mirna"]},
            ["mirna were transformed to log2"],
            ["mrna were", "external"],
        ),
        ("ridge_cox", {"preprocess.rank": ["mrna"], "preprocess.max_features": 3}, ["ranks", "the 3"], []),
    ],
)
def test_model_description_reflects_settings(model, changes, expected, unexpected):
    _, text = describe_model(model, **changes)
    assert [phrase for phrase in expected if phrase not in text] == []
    assert [phrase for phrase in unexpected if phrase in text] == []


@pytest.mark.parametrize(
    ("splits", "expected", "unexpected"),
    [
        (
            {"n": 3, "test_size": 0.25},
            "3 times, stratified on the event, into 30 for training and 10",
            "folds' training sets",
        ),
        ({"n": 1}, "at random once", "95%"),
        ({"kind": "five_fold", "n": 2}, "The folds excluded 15%", "validation set"),
        ({"kind": "loo"}, "Leave-one-out cross-validation", "Nadeau"),
        (
            {"kind": "loo", "n": 4},
            "4 folds, stratified on the event; out-of-fold predictions were pooled",
            "log-rank statistics were summed",
        ),
    ],
)
def test_methods_describe_the_resampling_protocol(cohort, splits, expected, unexpected):
    text = build_paragraph(cohort, splits=splits)
    assert expected in text and unexpected not in text
    assert "40 simulated patients with 28 deaths" in text and f"mdjl {mdjl.__version__}" in text


def test_methods_state_the_patient_selection(cohort):
    assert "restricted to patients whose sex was male." in build_paragraph(cohort, select={"sex": "male"})


def test_tuned_hyperparameter_is_not_described_as_fixed(cohort):
    text = build_paragraph(
        cohort, tune={"preprocess.max_features": [2, 4], "model": ["ridge_cox", "signature"]}
    )
    assert "4 candidates for preprocess.max_features (2, 4) and model (ridge_cox, signature)" in text
    assert "ridge penalty; a signature" in text
    assert "most variable" not in text and "The penalty" not in text


def test_methods_state_the_detected_scale(cohort):
    rng = np.random.default_rng(0)
    views = cohort.views
    counts = np.round(np.exp(views["mrna"] + 6) * rng.uniform(1, 4, (40, 1)))
    unlogged = mdjl.Cohort(
        {"mrna": counts, "mirna": np.exp(2 * views["mirna"] + 4)}, cohort.time, cohort.event
    )
    text = build_paragraph(unlogged)
    assert "mrna were detected as unlogged and normalised per patient" in text
    assert "mirna were detected as unlogged and transformed to log2(1 + x)" in text
    assert "unlogged" not in build_paragraph(cohort)
