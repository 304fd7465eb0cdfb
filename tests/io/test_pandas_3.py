"""Results are the same with pandas 3's `str` dtype and copy-on-write, which pandas 2.3 has as options."""

import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.cli.main import main
from mdjl_cli.matching.overlap import collect_global_ids

STORED = Path(__file__).parents[1] / "stored"
STUDY = STORED / "format_2" / "multisite_study"
COVARIATES = ["sex", "age"]


@pytest.fixture(autouse=True)
def enable_pandas_3_options(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    is_pandas_2 = pd.__version__.startswith("2.")
    options = ("future.infer_string", True, "mode.copy_on_write", True)
    with pd.option_context(*options) if is_pandas_2 else nullcontext():
        assert pd.Series(["text"]).dtype == "str"
        assert not pd.Series([1.0]).to_numpy().flags.writeable
        yield


def load_from_frames():
    frames = {path.stem: pd.read_csv(path, index_col=0) for path in STUDY.glob("*.csv")}
    survival, clinical = frames.pop("survival"), frames.pop("clinical")
    outcomes = {"time": survival["os_days"], "event": survival["os_event"]}
    return mdjl.Cohort(frames, **outcomes, clinical=clinical, covariates=COVARIATES)


@pytest.mark.parametrize("load_cohort", [lambda: mdjl.load(STUDY, covariates=COVARIATES), load_from_frames])
def test_a_text_column_has_object_dtype_and_none_for_missing_values(load_cohort):
    cohort = load_cohort()
    for frame in (cohort.patients.clinical, cohort.patients.metadata):
        assert (frame["sex"].dtype, frame["age"].dtype) == (object, float)
        assert set(frame["sex"]) == {"female", "male", None}
    assert "sex (2 levels; 1 missing), age (numeric; 1 missing)" in cohort.data_check.short


def test_a_simulated_text_column_has_object_dtype():
    assert mdjl.load("simulated", covariates=COVARIATES).patients.clinical["sex"].dtype == object


def test_accessions_in_a_text_column_are_global_ids():
    clinical = pd.DataFrame({"age": [50, 60], "accession": ["GSM100001", "GSM100002"]}, ["a", "b"])
    patients = mdjl.Cohort({}, clinical=clinical, covariates=["age"]).patients
    assert list(collect_global_ids(patients)["row"]) == [0, 1]


def test_a_run_reproduces_the_results_of_pandas_2_and_writes_its_report():
    cohort = mdjl.load(STUDY, covariates=COVARIATES)
    splits = {"kind": "groups", "column": "site"}
    mdjl.evaluate(cohort, "ridge_cox", splits=splits, workers=1, output_dir="out")
    actual, expected = mdjl.open_run("out"), mdjl.open_run(STORED / "format_2/runs/by_site")
    pd.testing.assert_frame_equal(actual.predictions, expected.predictions, atol=1e-4)
    assert actual.record.clinical == expected.record.clinical
    assert (
        not pd.read_csv("out/tables/table1.csv", keep_default_na=False).isin(["nan", "None"]).any(axis=None)
    )


def test_a_run_stored_with_pandas_2_is_reused(capsys):
    shutil.copytree(STORED / "format_2/runs/plain", "out")
    shutil.copytree(STUDY, STUDY.name)
    dataset = ["dataset=folder", f"dataset.path={STUDY.name}", "covariates=[sex,age]", "subgroups=[sex]"]
    assert main(["train", *dataset, "model=ensemble", "splits.n=3", "report=false", "output_dir=out"]) == 0
    assert "(3 already finished)" in capsys.readouterr().out


def test_a_stored_bundle_gives_its_predictions_and_explains_them():
    bundle_directory, patients = STORED / "format_2/lasso_cox", STORED / "format_1/new_patients"
    model = mdjl.open_bundle(bundle_directory)
    expected = pd.read_csv(bundle_directory / "expected_predictions.csv")
    np.testing.assert_allclose(model.predict(patients)["risk"], expected["risk"], atol=1e-5)
    expected = pd.read_csv(bundle_directory / "expected_features.csv")
    assert list(model.explain(patients).features["feature"].head(5)) == list(expected["feature"])


def test_validation_accepts_a_text_covariate():
    training = mdjl.load(STUDY, covariates=COVARIATES)
    result = mdjl.validate(training, [STORED / "format_1/study"], "clinical_cox", output_dir="out")
    assert result.summary.set_index("cohort").loc["study", "n_patients"] == 30
    assert Path("out/report.html").is_file()
