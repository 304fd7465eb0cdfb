import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import mdjl_cli as mdjl
from mdjl_cli.models.linear.cox import RidgeCox
from tests.cli.commands import write_cohort
from tests.prediction.cohorts import NEW, STORABLE, TRAINING, build_cohort, replace_patients


@pytest.fixture(scope="module")
def ridge():
    return mdjl.fit(build_cohort(TRAINING), "ridge_cox", workers=1)


@pytest.mark.parametrize("name", STORABLE)
def test_bundle_round_trips_without_storing_ids_or_class_paths(name, tmp_path):
    fitted = mdjl.fit(
        build_cohort(TRAINING.take(np.arange(50))), STORABLE[name], epochs=2, workers=1, device="cpu"
    )
    fitted.save(tmp_path)
    opened, new = mdjl.open_bundle(tmp_path), build_cohort(NEW.take(np.arange(8)))
    pd.testing.assert_frame_equal(opened.predict(new), fitted.predict(new), check_exact=True)
    pd.testing.assert_frame_equal(
        opened.predict_survival(new), fitted.predict_survival(new), check_exact=True
    )
    pd.testing.assert_frame_equal(opened.explain().features, fitted.explain().features, check_exact=True)
    assert repr(opened) == repr(fitted)
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    assert b"SIM-" not in stored
    assert b"mdjl_cli" not in stored


def change_cutoff(text):
    content = json.loads(text)
    content["pipeline"]["cutoff"] += 0.1
    return json.dumps(content)


EDITS = {
    "keys sorted": lambda text: json.dumps(json.loads(text), sort_keys=True),
    "a number changed": change_cutoff,
    "a feature renamed": lambda text: text.replace("noise_20", "noise_x"),
    "relabelled as format 1": lambda text: json.dumps(json.loads(text) | {"format": 1}),
    "relabelled as format 1 without a checksum": lambda text: json.dumps(
        json.loads(text) | {"format": 1, "sha256": None}
    ),
    "truncated": lambda text: text[:500],
    "emptied": lambda text: "",
    "a list": lambda text: "[]",
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_description_raises_a_one_line_error(ridge, edit, tmp_path):
    ridge.save(tmp_path)
    description = tmp_path / "bundle.json"
    description.write_text(EDITS[edit](description.read_text()))
    with pytest.raises(mdjl.MdjlError, match=r"^[^\n]*damaged or was edited[^\n]*$"):
        mdjl.open_bundle(tmp_path)


def test_description_checksum_ignores_whitespace(ridge, tmp_path):
    ridge.save(tmp_path)
    description = tmp_path / "bundle.json"
    description.write_text(json.dumps(json.loads(description.read_text()), indent=8), newline="\r\n")
    assert mdjl.open_bundle(tmp_path).predict(build_cohort(NEW)).equals(ridge.predict(build_cohort(NEW)))


def test_directory_with_another_model_is_not_overwritten(ridge, tmp_path):
    ridge.save(tmp_path)
    ridge.save(tmp_path)
    with pytest.raises(mdjl.MdjlError, match="holds a bundle with other"):
        mdjl.fit(build_cohort(NEW), "ridge_cox", workers=1).save(tmp_path)
    assert mdjl.open_bundle(tmp_path).summary.n_patients[0] == 160


class FirstColumn:
    def fit(self, X, y):
        return self

    def predict(self, X):
        return X.iloc[:, 0]


@dataclass(kw_only=True, eq=False)
class CustomRidge(RidgeCox):
    pass


@pytest.mark.parametrize("estimator", [FirstColumn(), CustomRidge()])
def test_custom_estimator_predicts_but_cannot_be_saved(estimator, tmp_path):
    fitted = mdjl.fit(build_cohort(TRAINING), estimator, workers=1)
    assert fitted.assess(build_cohort(NEW)).validation.estimate[0] > 0.6
    with pytest.raises(mdjl.MdjlError, match="cannot be saved"):
        fitted.save(tmp_path / "saved")
    with pytest.raises(mdjl.MdjlError, match="cannot be saved"):
        mdjl.fit(build_cohort(TRAINING), estimator, output_dir=tmp_path / "fitted")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("n_features", [4, 60])
def test_signature_bundle_stores_no_patient_values_despite_imputation(n_features, tmp_path):
    values = TRAINING.patients.views["mrna"][:, :n_features].copy()
    values[::7, 1] = np.nan
    study = replace_patients(
        TRAINING, views={"mrna": values}, features={"mrna": TRAINING.patients.features["mrna"][:n_features]}
    )
    fitted = mdjl.fit(build_cohort(study), "signature", workers=1, output_dir=tmp_path)
    assert len(fitted.bundle.patient_values()) <= 2
    for name, array in load_file(tmp_path / "arrays.safetensors").items():
        assert len(values) not in array.shape or name == "fingerprints/hashes", name
        assert not np.isin(array[array != 0], values).any(), name


def test_a_bundle_needs_no_file_that_its_settings_name(tmp_path):
    (weights_path := tmp_path / "genes.csv").write_text("feature,weight\nnoise_59,1\nnoise_50,-2\n")
    models = [{"name": "score", "weights": weights_path}, {"name": "signature", "candidates": weights_path}]
    fitted = [
        mdjl.fit(build_cohort(TRAINING), model, output_dir=tmp_path / model["name"]) for model in models
    ]
    weights_path.unlink()
    for model, before in zip(models, fitted, strict=True):
        after = mdjl.open_bundle(tmp_path / model["name"])
        assert after.predict(build_cohort(NEW)).equals(before.predict(build_cohort(NEW)))


def test_a_score_in_a_column_is_read_from_the_new_patients_files(tmp_path):
    write_cohort(TRAINING, tmp_path / "old")
    write_cohort(NEW, tmp_path / "new", outcomes=False)
    mdjl.fit(tmp_path / "old", {"name": "score", "column": "age"}).save(tmp_path / "bundle")
    risk = mdjl.open_bundle(tmp_path / "bundle").predict(tmp_path / "new").risk
    np.testing.assert_array_equal(risk, NEW.patients.clinical.age)
