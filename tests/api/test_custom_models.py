"""Custom estimators, tested with scikit-survival."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sksurv.ensemble import GradientBoostingSurvivalAnalysis
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
from sksurv.util import Surv

import mdjl_cli as mdjl
from mdjl_cli.cli.main import main

FAST_SETTINGS = {"splits": {"n": 2}, "workers": 1, "calibrate": False}
ARGUMENTS = [
    "dataset.n_patients=120",
    "dataset.features={mrna:40}",
    "dataset.signal=2",
    "splits.n=2",
    "workers=1",
    "calibrate=false",
]
BOOSTING_YAML = "_target_: sksurv.ensemble.GradientBoostingSurvivalAnalysis\nn_estimators: 10\n"


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def cohort():
    return mdjl.load("simulated", n_patients=120, features={"mrna": 40}, signal=2)


def test_estimator_matches_direct_fit_on_same_split(cohort):
    run = mdjl.evaluate(cohort, CoxPHSurvivalAnalysis(alpha=5), **FAST_SETTINGS)
    train, test, values = run.results[0].train, run.results[0].test, cohort.views["mrna"].astype(float)
    scores = (values - values.iloc[train].mean()) / values.iloc[train].std()
    y = Surv.from_arrays(cohort.event, cohort.time)
    expected = CoxPHSurvivalAnalysis(alpha=5).fit(scores.iloc[train], y[train]).predict(scores.iloc[test])
    np.testing.assert_allclose(run.results[0].risk, expected, atol=1e-4)


def test_boosting_model_is_seeded_calibrated_and_paired_with_builtin_models(cohort):
    boosting = GradientBoostingSurvivalAnalysis(n_estimators=10, subsample=0.5)
    first, second = (
        mdjl.evaluate(cohort, boosting, **FAST_SETTINGS | {"calibrate": c}) for c in (False, True)
    )
    pd.testing.assert_frame_equal(first.predictions, second.predictions)
    assert (boosting.random_state, hasattr(boosting, "estimators_")) == (None, False)
    assert second.row["brier_mean"] < second.row["brier_km_mean"]
    table = mdjl.compare([first, mdjl.evaluate(cohort, "ridge_cox", **FAST_SETTINGS)], output_dir="out")
    assert set(table["run"]) == {"GradientBoostingSurvivalAnalysis", "ridge_cox"}
    assert table["behind"].notna().sum() == 1


def test_predicted_times_are_converted_to_risks(cohort):
    for model in (IPCRidge(alpha=30), make_pipeline(PCA(8), IPCRidge(alpha=30))):
        assert mdjl.evaluate(cohort, model, **FAST_SETTINGS).row["c_index_mean"] > 0.55


def test_a_pipeline_can_be_tuned_and_resumed(cohort):
    settings = FAST_SETTINGS | {
        "tune": {"model.pca__n_components": [1, 6]},
        "output_dir": "out",
        "report": False,
    }
    first, again = (
        mdjl.evaluate(cohort, make_pipeline(PCA(), CoxPHSurvivalAnalysis()), **settings) for _ in range(2)
    )
    assert first.tuning["inner_c_index"].nunique() == 4
    assert again.splits["seconds"].tolist() == first.splits["seconds"].tolist()


def test_estimator_failure_raises_mdjl_error(cohort):
    with pytest.raises(mdjl.MdjlError, match=r"GradientBoostingSurvivalAnalysis\.fit failed .*n_estimators"):
        mdjl.evaluate(cohort, GradientBoostingSurvivalAnalysis(n_estimators=-1), **FAST_SETTINGS)


@pytest.mark.parametrize(
    "choice", [["model=mine/model/boosting.yaml"], ["--config-dir", "mine", "model=boosting"]]
)
def test_yaml_file_specifies_estimator_on_command_line(cohort, choice):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/boosting.yaml").write_text(BOOSTING_YAML)
    assert (
        main(["train", "-m", *choice, *ARGUMENTS, "model.max_depth=1,3", "report=false", "output_dir=out"])
        == 0
    )
    expected = mdjl.evaluate(
        cohort, GradientBoostingSurvivalAnalysis(n_estimators=10, max_depth=3), **FAST_SETTINGS
    )
    pd.testing.assert_frame_equal(pd.read_csv("out/model.max_depth-3/predictions.csv"), expected.predictions)
    assert pd.read_csv("out/summary.csv")["model"].tolist() == ["boosting"] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("_target_: no.such.Model", "Cannot instantiate the model no.such.Model"),
        (BOOSTING_YAML + "trees: 3", "unexpected keyword argument 'trees'"),
        ("n_estimators: 3", "must name a class"),
        ("_target_: [", "Cannot read mine.yaml"),
        ("_target_: collections.Counter", "an object with fit"),
    ],
)
def test_invalid_yaml_file_prints_one_line(capsys, text, message):
    Path("mine.yaml").write_text(text)
    assert main(["train", "model=mine.yaml"]) == 1
    error = capsys.readouterr().err
    assert (message in error, error.count("\n")) == (True, 1)


def test_custom_estimator_predicts_but_cannot_be_saved(cohort, capsys):
    fitted = mdjl.fit(cohort, GradientBoostingSurvivalAnalysis(n_estimators=5), workers=1)
    assert len(fitted.predict(cohort)) == 120
    with pytest.raises(mdjl.MdjlError, match="bundle"):
        fitted.save("bundle")
    Path("boosting.yaml").write_text(BOOSTING_YAML)
    assert main(["fit", "model=boosting.yaml", "output_dir=bundle"]) == 1
    assert "bundle" in capsys.readouterr().err
    assert not Path("bundle").exists()
