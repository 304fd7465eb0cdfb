"""Bundles in format 3 must open in every later release. Most were fitted on tests/stored/format_1/study."""

import json
from pathlib import Path

import pandas as pd
import pytest

import mdjl_cli as mdjl
from mdjl_cli.io.identifiers.registry import normalize_id
from mdjl_cli.patients import Outcomes
from mdjl_cli.prediction.checks.linkage import estimate_linked_count

STORED = Path(__file__).parents[1] / "stored"
BUNDLES = STORED / "format_3" / "bundles"
NAMES = sorted(path.parent.name for path in BUNDLES.glob("*/bundle.json"))


def compute_tables(model, name):
    patients = (
        BUNDLES / name / "new_patients" if name == "mutations" else STORED / "format_1" / "new_patients"
    )
    if is_pooled := name == "pooled":
        patients = STORED / "format_1" / "study"
    prediction = model.assess(patients, standardise=is_pooled, keep_incomplete=is_pooled)
    tables = {
        "predictions": prediction.table.head(10),
        "survival": prediction.survival.head(30),
        "features": model.explain().features.head(5).drop(columns="hazard_ratio_of"),
    }
    return tables if model.treatment is None else tables | {"treatment": model.treatment}


def test_every_format_3_bundle_is_collected():
    assert len(NAMES) == 24


@pytest.mark.parametrize("name", NAMES)
def test_stored_bundle_reproduces_its_tables(name):
    assert json.loads((BUNDLES / name / "bundle.json").read_text())["format"] == 3
    for table, actual in compute_tables(mdjl.open_bundle(BUNDLES / name), name).items():
        expected = pd.read_csv(BUNDLES / name / f"expected_{table}.csv")
        pd.testing.assert_frame_equal(actual[expected.columns], expected, atol=1e-5, check_dtype=False)


def test_stored_bundle_recognises_its_training_patients():
    study = STORED / "format_1" / "study"
    assert mdjl.open_bundle(BUNDLES / "ridge_cox").assess(study, keep_incomplete=True).in_training.all()
    mutations = mdjl.open_bundle(BUNDLES / "mutations").assess(BUNDLES / "mutations" / "new_patients")
    assert mutations.in_training.any()


def test_stored_bundle_links_training_ids_and_outcomes():
    table = pd.read_csv(BUNDLES / "pooled" / "training_outcomes.csv")
    linkage = mdjl.open_bundle(BUNDLES / "pooled").bundle.fingerprints.linkage
    outcomes = Outcomes(table.time.to_numpy(float), table.event.to_numpy(bool))
    assert estimate_linked_count(linkage, [list(map(normalize_id, table.patient))], outcomes) == len(table)
