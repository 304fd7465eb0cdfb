"""A shared bundle or explanation holds nothing from which one patient's values can be recovered."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import mdjl_cli as mdjl
from mdjl_cli.matching.carriers import count_carriers
from mdjl_cli.storage.format_2.bundle import _infer_rare_from_moments
from tests.prediction.cohorts import NEW, TRAINING, build_cohort, build_mutation_study, replace_patients

MUTATED = build_mutation_study(TRAINING)
GENES, CARRIER_COUNTS = MUTATED.patients.features["mutations"], MUTATED.patients.views["mutations"].sum(0)
RARE_GENES = GENES[(CARRIER_COUNTS > 0) & (CARRIER_COUNTS < 5)]


@pytest.fixture(scope="module")
def signature():
    return mdjl.fit(build_cohort(MUTATED), "signature", workers=1)


def test_carriers_are_the_observed_values_off_the_median():
    columns = [[0, 0, 0, 0, 1], [1, 1, 1, 0, 1], [2, np.nan, 2, 2, -2], [1, 2, 3, 4, 5], [np.nan] * 5]
    assert count_carriers(np.array(columns).T).tolist() == [1, 1, 1, 4, 0]


def test_signature_bundle_has_no_statistic_of_a_rare_feature(signature, tmp_path):
    signature.save(tmp_path)
    arrays, rare = load_file(tmp_path / "arrays.safetensors"), np.flatnonzero(np.isin(GENES, RARE_GENES))
    per_feature = {name: values for name, values in arrays.items() if name.startswith("explanation/")}
    del per_feature["explanation/importance"]
    assert len(per_feature) == 7
    for name, values in per_feature.items():
        assert not np.nan_to_num(values[..., rare]).any(), name
    assert not set(signature.features["mutations"]) & set(RARE_GENES)
    assert "fewer than" not in signature.bundle.format_privacy_notice()


def test_signature_bundle_has_no_event_time(signature, tmp_path):
    signature.save(tmp_path)
    times = np.setdiff1d(TRAINING.outcomes.time, signature.bundle.settings["times"])
    for name, values in load_file(tmp_path / "arrays.safetensors").items():
        if name.endswith("time"):
            np.testing.assert_array_equal(values, signature.bundle.calibration.time)
            assert np.isin(times, values).mean() < 0.3
    assert json.loads((tmp_path / "bundle.json").read_text())["training"]["longest_follow_up"] != times.max()
    assert "distinct times" not in signature.bundle.format_privacy_notice()


def test_time_grid_keeps_the_survival_at_the_horizons(signature, monkeypatch):
    monkeypatch.setattr("mdjl_cli.prediction.fitting.anonymise_signature", lambda bundle, *_: bundle)
    exact, new = mdjl.fit(build_cohort(MUTATED), "signature", workers=1), build_mutation_study(NEW, seed=1)
    expected, actual = (model.assess(build_cohort(new)) for model in (exact, signature))
    np.testing.assert_allclose(actual.survival.survival, expected.survival.survival, rtol=1e-9)
    times = np.array([100.0, 500.0, 900.0])
    np.testing.assert_allclose(
        actual.scores.predict_survival(times).mean(0),
        expected.scores.predict_survival(times).mean(0),
        atol=0.02,
    )


def test_explanation_omits_rare_features_and_a_dense_bundle_declares_them():
    model = mdjl.fit(build_cohort(MUTATED), "ridge_cox", workers=1)
    explained = model.explain(build_cohort(MUTATED.take(np.arange(20))))
    assert set(explained.features.query("view == 'mutations'").feature) == set(GENES) - set(RARE_GENES)
    assert not explained.contributions.feature.isin(RARE_GENES).any()
    assert f"Omitted for privacy: {len(RARE_GENES)} " in " ".join(explained.footnotes)
    assert f"weights of {len(RARE_GENES)} input(s)" in model.bundle.format_privacy_notice()


@pytest.mark.parametrize("value", [1, -2, 7.3])
def test_rare_features_of_an_old_bundle_are_inferred_from_moments(value):
    carriers = np.tile(np.arange(11), 2)
    values = value * (np.arange(200)[:, None] < carriers)
    is_rare = _infer_rare_from_moments(values.mean(0), values.std(0, ddof=1), 200)
    np.testing.assert_array_equal(is_rare, (carriers > 0) & (carriers < 5))
    scores = np.random.default_rng(0).normal(size=(200, 50))
    assert not _infer_rare_from_moments(scores.mean(0), scores.std(0, ddof=1), 200).any()


def test_linkage_hashes_match_many_wrong_outcomes(signature):
    linkage = signature.bundle.fingerprints.linkage
    distinct_count = len(set(zip(TRAINING.outcomes.time, TRAINING.outcomes.event, strict=True)))
    assert distinct_count * len(linkage["residues"]) / linkage["modulus"] > 14


def test_laml_signature_discloses_no_gene_set(real_data):
    cohort = mdjl.load(real_data / "native" / "maf")
    ((view, values),) = cohort.patients.views.items()
    model = mdjl.fit(cohort, "signature", workers=1)
    common = set(cohort.patients.features[view][values.sum(0) >= 5])
    assert set(model.explain().features.query("effect != 0 or z != 0").feature) == common
    assert not model.bundle.explanation.associations.null_draws[:, values.sum(0) < 5].any()


@pytest.mark.parametrize("name", ["ridge_cox", "signature"])
def test_explanation_of_a_format_2_bundle_omits_rare_features(name):
    """Version 0.2.0 fitted these on 60 patients, of whom `count` carry `carriers_{count}_{index}`."""
    model = mdjl.open_bundle(Path(__file__).parent / "format_2_mutations" / name)
    counts = {int(feature.split("_")[1]) for feature in model.explain().features.feature}
    assert counts == {5, 20} if name == "ridge_cox" else counts and min(counts) >= 5


def test_signature_stores_no_baseline_of_a_small_stratum():
    stratum = np.where(np.arange(160) < 3, "small", "large")
    bundle = mdjl.fit(build_cohort(TRAINING, stratum=stratum), "signature", workers=1).bundle
    for calibration in (bundle.calibration, bundle.clinical.calibration):
        assert calibration.strata == ["large"]
        assert len(calibration.stratum_hazard) == 1


def test_signature_of_only_rare_features_selects_none():
    is_rare = np.isin(GENES, RARE_GENES)
    views, features = (
        {"mutations": MUTATED.patients.views["mutations"][:, is_rare]},
        {"mutations": RARE_GENES},
    )
    model = mdjl.fit(
        build_cohort(replace_patients(MUTATED, views=views, features=features)), "signature", workers=1
    )
    assert not model.features
