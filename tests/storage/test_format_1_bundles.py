"""Format-1 bundles must open in every release. The fixtures are simulated, and are never regenerated."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import mdjl_cli as mdjl

STORED = Path(__file__).parents[1] / "stored" / "format_1"
PATIENTS = {"bundles": "new_patients", "plain_bundles": "plain_patients"}
BUNDLES = sorted(STORED.glob("*bundles/*"))


def assert_expected_tables(model, directory, patients):
    prediction, explained = model.assess(patients), model.explain()
    actual_tables = {
        "predictions": prediction.table,
        "survival": prediction.survival,
        "views": explained.views,
        "features": explained.features.head(5),
    }
    for path in directory.glob("expected_*.csv"):
        table, expected = actual_tables[path.stem.removeprefix("expected_")], pd.read_csv(path)
        pd.testing.assert_frame_equal(table[expected.columns], expected, atol=1e-5)


def test_every_format_1_bundle_is_collected():
    assert len(BUNDLES) == 24
    assert len(list(STORED.glob("*bundles/*/expected_*.csv"))) == 19 * 4 + 5 * 2


@pytest.mark.parametrize("directory", BUNDLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_stored_bundle_reproduces_its_tables_before_and_after_saving(directory, tmp_path):
    patients = STORED / PATIENTS[directory.parent.name]
    model = mdjl.open_bundle(directory)
    assert_expected_tables(model, directory, patients)
    model.save(tmp_path)
    written = (tmp_path / "bundle.json").read_text()
    assert json.loads(written)["format"] == 3
    assert "mdjl_cli" not in written
    assert_expected_tables(mdjl.open_bundle(tmp_path), directory, patients)


def reverse_keys(part):
    return dict(reversed(part.items()))


EDITS = {
    "all keys sorted": lambda content: json.loads(json.dumps(content, sort_keys=True)),
    "covariates reordered": lambda content: content | {"covariates": reverse_keys(content["covariates"])},
    "views reordered": lambda content: content | {"features": reverse_keys(content["features"])},
    "a covariate removed": lambda content: content | {"covariates": {"age": content["covariates"]["age"]}},
    "a key removed": lambda content: {key: value for key, value in content.items() if key != "slope"},
    "a cut-off of text": lambda content: content | {"cutoff": "high"},
    "another class": lambda content: (
        content | {"settings": content["settings"] | {"model": {"name": "x", "_target_": "other.Model"}}}
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_bundle_raises_a_one_line_error(edit, tmp_path):
    directory = shutil.copytree(STORED / "bundles" / "ridge_cox", tmp_path / "bundle")
    description = directory / "bundle.json"
    description.write_text(json.dumps(EDITS[edit](json.loads(description.read_text()))))
    with pytest.raises(mdjl.MdjlError, match=r"^[^\n]*damaged or was edited[^\n]*$"):
        mdjl.open_bundle(directory)


def test_duplicate_feature_name_resolves_to_its_first_column():
    new = mdjl.load(STORED / "new_patients", covariates=["age", "sex"])
    frames = new.views | {"clinical": new.clinical}
    repeated = frames | {"mrna": pd.concat([frames["mrna"], frames["mrna"].iloc[:, :3] + 1], axis=1)}
    model = mdjl.open_bundle(STORED / "bundles" / "ridge_cox")
    pd.testing.assert_frame_equal(model.predict(repeated), model.predict(frames))


def test_unrecorded_fields_are_reported_as_unknown():
    model = mdjl.open_bundle(STORED / "bundles" / "ridge_cox")
    explained = model.explain()
    assert "does not record whether" in explained.verdict
    assert not explained.features.selected.any()
    notices = " ".join(model.assess(STORED / "study").notices)
    assert "Overlap with the training cohort is unchecked" in notices
    assert "does not record its endpoint" in notices


@pytest.mark.parametrize(
    ("column", "value"), [("age", -999), ("age", 22000), ("sex", "other"), ("mrna", 0), ("mrna", 5000)]
)
def test_input_validation_excludes_only_the_invalid_patient(column, value):
    new = mdjl.load(STORED / "new_patients", covariates=["age", "sex"])
    frames = new.views | {"clinical": new.clinical}
    if column == "mrna":
        frames["mrna"].iloc[2] = value
    else:
        frames["clinical"].loc[new.clinical.index[2], column] = value
    prediction = mdjl.open_bundle(STORED / "bundles" / "ridge_cox").assess(frames)
    assert list(prediction.not_scored.patient) == [new.clinical.index[2]]
