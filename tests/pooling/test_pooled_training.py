"""Several cohorts from different platforms as one training cohort."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis

import mdjl_cli as mdjl
from mdjl_cli.cli.main import main
from mdjl_cli.models.base import UNSTRATIFIED_NOTICE
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.preprocessing.views import ViewScaler
from tests.validation.studies import FIRST, SECOND, TRAINING, simulate_tables, validate

MANUAL_PAGE = Path(__file__).parents[2] / "docs/pooling.md"
COUNTS = FIRST.with_changes(mrna=(2 ** FIRST.mrna.iloc[:, :80] * 20).round())
CENTRED = SECOND.with_changes(mrna=(SECOND.mrna.iloc[:, 5:] - 7).assign(extra=SECOND.mrna["G0"]))


def pool(*tables, **settings):
    return mdjl.load(
        [item if isinstance(item, mdjl.Cohort) else item.to_cohort() for item in tables], **settings
    )


@pytest.fixture(scope="module")
def pooled():
    return pool(TRAINING, COUNTS, CENTRED)


def test_features_ids_units_and_duplicates_are_reconciled():
    in_months = CENTRED.with_changes(time=CENTRED.time * 12 / 365.25).to_cohort(time_unit="months")
    cohort = pool(TRAINING, FIRST.with_patients_of(TRAINING, 6, "old {}".format), in_months)
    assert (cohort.name, len(cohort)) == ("home+first+second", 330)
    assert cohort.data_check.flow == [
        ("found in the files", 336),
        ("also in an earlier cohort of the pool", 6),
    ]
    assert cohort.time["second/P3"] == pytest.approx(SECOND.time["P3"])
    assert cohort.outcomes.stratum.tolist() == cohort.patients.metadata["cohort"].tolist()
    mrna = cohort.views["mrna"]
    assert mrna.loc["second/P3", "G7"] == pytest.approx(SECOND.mrna.loc["P3", "G7"] - 7)
    assert mrna[["G0", "G7", "extra"]].count().tolist() == [240, 330, 90]


def test_each_cohort_is_standardised_by_its_own_training_patients(pooled):
    patients, is_test = pooled.patients, np.arange(330) % 4 == 0
    preprocessor = Preprocessor({"mrna": ViewScaler("mrna")})
    training_scores = preprocessor.fit_transform(patients.take(~is_test)).views["mrna"]
    assert (
        pd.DataFrame(training_scores).groupby(patients.cohorts[~is_test]).mean().abs().max(axis=None) < 1e-4
    )

    is_second = patients.cohorts == "second"
    training, test = (patients.views["mrna"][rows & is_second, 5:] for rows in (~is_test, is_test))
    scores = preprocessor.transform(patients.take(is_test & is_second)).views["mrna"]
    np.testing.assert_allclose(scores[:, 5:], (test - training.mean(0)) / training.std(0, ddof=1), atol=0.03)
    assert not scores[:, :5].any()
    alone = preprocessor.transform(patients.take(np.flatnonzero(is_test & is_second)[:1])).views["mrna"]
    np.testing.assert_array_equal(alone, scores[:1])


def test_discrete_calls_are_not_standardised_by_cohort(pooled):
    calls = (np.random.default_rng(0).random((330, 101)) < 0.1).astype(np.float32)
    preprocessor = Preprocessor({"mrna": ViewScaler("mrna")})
    scores = preprocessor.fit_transform(replace(pooled.patients, views={"mrna": calls})).views["mrna"]
    assert len(np.unique(scores[:, 0])) == 2


@pytest.mark.parametrize("model", ["ensemble", "lasso_cox"])
def test_held_out_cohort_is_scored_independently_of_its_scale_and_outcomes(pooled, model):
    def predict_second(cohort):
        splits = {"splits": "groups", "splits.column": "cohort", "calibrate": False}
        run = mdjl.evaluate(cohort, model, workers=1, **splits)
        return run.results[-1].risk, run.splits["c_index"].min()

    risk, min_c_index = predict_second(pooled)
    assert min_c_index > 0.6
    shuffled_time = CENTRED.time.set_axis(CENTRED.time.index[::-1])
    changed = CENTRED.with_changes(mrna=CENTRED.mrna * 3 - 5, time=shuffled_time)
    np.testing.assert_allclose(predict_second(pool(TRAINING, COUNTS, changed))[0], risk, atol=0.02)


@pytest.mark.parametrize("model", ["svm", "dbn", "deepsurv", CoxPHSurvivalAnalysis(alpha=100)], ids=str)
def test_every_kind_of_model_trains_on_pooled_cohorts(pooled, model):
    settings = {"splits": "groups", "splits.column": "cohort", "calibrate": False, "epochs": 15, "workers": 1}
    run = mdjl.evaluate(pooled, model, **settings)
    assert np.isfinite(run.splits["c_index"]).all()
    assert (UNSTRATIFIED_NOTICE in run.results[0].notes) == (model != "deepsurv")


def test_explicit_strata_still_stop_a_classifier():
    with pytest.raises(mdjl.MdjlError, match="model=svm does not support strata"):
        mdjl.evaluate(pool(TRAINING, FIRST, strata="stage"), "svm")


def test_cohort_differences_in_scale_and_hazard_are_not_prognostic():
    rng = np.random.default_rng(0)
    members = [
        tables.with_changes(
            mrna=tables.mrna + 3 * index,
            time=(tables.time * 0 + rng.exponential(20**index, len(tables.time))),
        )
        for index, tables in enumerate([TRAINING, FIRST])
    ]
    run = mdjl.evaluate(pool(*members), "ridge_cox", splits="five_fold", calibrate=False, workers=1)
    assert run.row["c_index_mean"] == pytest.approx(0.5, abs=0.07)


def test_pooled_model_requires_a_standardised_cohort_and_finds_its_training_patients(pooled, tmp_path):
    new = simulate_tables("new", 9)
    result = validate(
        new.with_patients_of(SECOND, 8, "again {}".format), training=pooled, output_dir=tmp_path, report=False
    )
    assert result.excluded["reason"].str.startswith("also in the training cohort").sum() == 8
    assert result.summary["c_index"][0] > 0.65
    model = mdjl.open_bundle(tmp_path / "bundle")
    with pytest.raises(mdjl.MdjlError, match="standardise=true"):
        model.predict(new.to_cohort())
    risk = model.predict(new.to_cohort(), standardise=True)["risk"]
    assert risk.corr(result.predictions["risk"]) > 0.99


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda: FIRST.to_cohort(endpoint="pfs"), "different endpoints: home has overall survival"),
        (lambda: FIRST.with_changes(time=FIRST.time / 30).to_cohort(time_unit=None), "no stated unit"),
        (lambda: FIRST.with_changes(mrna=FIRST.mrna.add_prefix("x")), "only 0 of its 100.*feature_map=hgnc"),
        (lambda: TRAINING, r"home \(2\): it has 0 patients that no earlier cohort has"),
        (
            lambda: FIRST.with_changes(clinical=FIRST.clinical.assign(age=FIRST.clinical["age"] * 12)),
            "medians",
        ),
        (lambda: FIRST.with_changes(clinical=FIRST.clinical.replace({"early": "I", "late": "IV"})), "values"),
    ],
)
def test_incompatible_cohorts_are_rejected(second, message):
    with pytest.raises(mdjl.MdjlError, match=message):
        pool(TRAINING, second(), covariates=["age", "stage"])


def test_documented_example_reports_a_pooled_estimate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, tables in zip(["geo_a", "geo_b", "geo_c"], [TRAINING, COUNTS, CENTRED], strict=True):
        tables.with_changes(name=name).save(tmp_path)
    examples = re.findall(r"^mdjl (.*)$", MANUAL_PAGE.read_text(encoding="utf-8"), re.MULTILINE)[:2]
    check, train = map(shlex.split, examples)
    assert main(check) == 0
    assert main([*train, "workers=1", "figures.formats=[png]"]) == 0
    assert "Pooled from: geo_a (120), geo_b (120), geo_c (90)" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "loco/tables/groups.csv").set_index("group")
    assert list(table.index) == ["geo_a", "geo_b", "geo_c", "pooled"]
    assert table["c_index"].min() < table.loc["pooled", "c_index"] < table["c_index"].max()
    assert 0 <= table.loc["pooled", "i_squared"] < 1
