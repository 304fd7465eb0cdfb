"""Bundles in format 2 must open in every later release. They were fitted on tests/stored/format_1/study."""

import json
from pathlib import Path

import pandas as pd
import pytest

import mdjl_cli as mdjl

STORED = Path(__file__).parents[1] / "stored"
NAMES = sorted(path.parent.name for path in STORED.glob("format_2/*/bundle.json"))


def compute_tables(model):
    prediction, explained = model.assess(STORED / "format_1" / "new_patients"), model.explain()
    return {
        "predictions": prediction.table,
        "survival": prediction.survival,
        "features": explained.features.head(5),
    }


def test_every_format_2_bundle_is_collected():
    assert len(NAMES) == 24


@pytest.mark.parametrize("name", NAMES)
def test_stored_bundle_reproduces_its_tables(name):
    directory = STORED / "format_2" / name
    assert json.loads((directory / "bundle.json").read_text())["format"] == 2
    model = mdjl.open_bundle(directory)
    for table, actual in compute_tables(model).items():
        expected = pd.read_csv(directory / f"expected_{table}.csv")
        pd.testing.assert_frame_equal(actual[expected.columns], expected, atol=1e-5)


def test_stored_bundle_recognises_its_training_patients():
    model = mdjl.open_bundle(STORED / "format_2" / "ridge_cox")
    assert model.assess(STORED / "format_1" / "study", keep_incomplete=True).in_training.all()


def test_a_stored_bundle_retains_its_evidence_sources():
    sources = mdjl.open_bundle(STORED / "format_2" / "ensemble_evidence").sources
    assert list(sources["source"]) == ["prior.csv", "borrowed"]
    assert list(sources["n_features"]) == [34, 9]


def test_stored_bundle_has_no_tertiles():
    with pytest.raises(mdjl.MdjlError, match="Repeat mdjl fit"):
        mdjl.open_bundle(STORED / "format_2" / "ridge_cox").predict(
            STORED / "format_1" / "study", risk_groups=3
        )
