from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mdjl_cli import Cohort, MdjlError, evaluate
from mdjl_cli.io.sources.simulation import simulate

FAST_SETTINGS = {"splits": {"n": 3}, "workers": 1, "calibrate": False}
VIEWS = {"preprocess.use_views": [["junk"], ["real"]]}


@pytest.fixture(scope="module")
def study():
    study = simulate(150, {"real": 30, "junk": 30}, signal=1.5)
    study.patients.views["junk"][:] = np.random.default_rng(0).normal(size=(150, 30))
    return replace(study, patients=replace(study.patients, clinical=study.patients.clinical[[]]))


def test_each_split_fits_the_candidate_that_it_chose(study):
    tuned = evaluate(Cohort.from_study(study), "ridge_cox", tune=VIEWS, **FAST_SETTINGS)
    assert tuned.tuning.query("chosen")["preprocess.use_views"].tolist() == ["[real]"] * 3
    fixed = evaluate(Cohort.from_study(study), "ridge_cox", preprocess={"use_views": "real"}, **FAST_SETTINGS)
    pd.testing.assert_frame_equal(tuned.predictions, fixed.predictions)


def test_test_patients_do_not_leak_into_tuning(study, tmp_path):
    assignments = pd.DataFrame({"patient": study.patients.ids, "split": ["train"] * 100 + ["test"] * 50})
    assignments.to_csv(tmp_path / "splits.csv", index=False)
    settings = FAST_SETTINGS | {"splits": {"file": tmp_path / "splits.csv", "n": 1}}
    reversed_tests = np.r_[:100, 149:99:-1]
    views = {name: np.vstack([x[:100], 9 * x[100:]]) for name, x in study.patients.views.items()}
    changed = replace(
        study, outcomes=study.outcomes.take(reversed_tests), patients=replace(study.patients, views=views)
    )
    before, after = (
        evaluate(Cohort.from_study(x), "ridge_cox", tune=VIEWS, **settings) for x in (study, changed)
    )
    pd.testing.assert_frame_equal(before.tuning, after.tuning, check_exact=True)


def test_a_candidate_that_cannot_be_fitted_is_dropped_and_named(study):
    run = evaluate(Cohort.from_study(study), "svm", tune={"model.horizon": [0.5, 400]}, **FAST_SETTINGS)
    assert run.tuning.query("chosen")["model.horizon"].tolist() == ["400"] * 3
    assert "Candidate 1 was dropped" in run.row["notes"]


@pytest.mark.parametrize(
    ("tune", "message"),
    [
        ({"seed": [0, 1]}, "seed cannot be tuned"),
        ({"model.folds": [3]}, "needs a grid"),
        ({"model.folds": []}, "without any value"),
        ({"model.folds": 3}, "a list of values"),
        (True, "a list of values"),
    ],
)
def test_invalid_tuning_grid_is_rejected(study, tune, message):
    with pytest.raises(MdjlError, match=message):
        evaluate(Cohort.from_study(study), "ridge_cox", tune=tune)
