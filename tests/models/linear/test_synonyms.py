"""Match weights and candidates that use another type of feature ID than the cohort."""

import pytest

import mdjl_cli as mdjl
from tests.validation.studies import FIRST, TRAINING, validate


def rename_features(tables, template):
    return tables.with_changes(mrna=tables.mrna.rename(columns=lambda name: template.format(int(name[1:]))))


@pytest.fixture
def probes(tmp_path):
    path = tmp_path / "platform.csv"
    path.write_text("probe,symbol\n0_at,A\n1_at,A\n2_at,B\n3_at,C\n")
    return str(path)


def test_a_weighted_gene_gets_the_mean_of_its_probes(probes, tmp_path):
    home, other = rename_features(TRAINING, "{}_at").to_cohort(), rename_features(FIRST, "{}_at")
    model = {"name": "score", "weights": {"A": 1.0, "B": -0.5}}
    expected = FIRST.mrna[["G0", "G1"]].mean(axis=1) - 0.5 * FIRST.mrna["G2"]

    mdjl.fit(home, model, feature_map=probes, workers=1).save(tmp_path / "bundle")
    predicted = mdjl.open_bundle(tmp_path / "bundle").predict(other.to_cohort())
    validated = validate(other, training=home, model=model, feature_map=probes).predictions
    for table in (predicted, validated):
        assert table["risk"].to_numpy() == pytest.approx(expected[table["patient"]].to_numpy(), abs=1e-4)


def test_candidates_are_matched_through_a_map(probes):
    model = {"name": "signature", "candidates": ["A", "B"]}
    fitted = mdjl.fit(rename_features(TRAINING, "{}_at").to_cohort(), model, feature_map=probes, workers=1)
    assert sorted(fitted.features["mrna"]) == ["0_at", "1_at", "2_at"]


def test_ensembl_versions_need_no_map():
    model = {"name": "score", "weights": {"ENSG00000000003": 1.0}}
    fitted = mdjl.fit(rename_features(TRAINING, "ENSG{:011}.7").to_cohort(), model, workers=1)
    assert fitted.features == {"mrna": ["ENSG00000000003.7"]}


@pytest.mark.parametrize("parameter", ["synonyms", "evidence"])
def test_data_parameter_is_rejected_as_a_setting(parameter):
    with pytest.raises(mdjl.MdjlError, match=f"model.{parameter} is not a setting"):
        mdjl.fit(TRAINING.to_cohort(), {"name": "signature", parameter: None})
