"""Outcome leakage, missing-value codes, summary rows and duplicate feature names."""

import numpy as np
import pandas as pd
import pytest

from mdjl_cli.cohort import load
from mdjl_cli.io.load import read_new_patients
from tests.io.studies import SyntheticTrial, build_settings

COPIES = {
    "weeks": lambda trial: (trial.time / 7).round(),
    "long survivor": lambda trial: 1 * (trial.time > 1825),
    "log": lambda trial: -np.log(trial.time),
    "events only": lambda trial: trial.select_by_event(trial.time, 0),
    "with missing values": lambda trial: trial.time.mask(np.arange(40) % 7 == 0),
    "flag": lambda trial: trial.select_by_event(1, 2),
    "scaled flag": lambda trial: trial.select_by_event(1.2, -0.8) + trial.rng.normal(0, 0.01, 40),
    "flag with one error": lambda trial: trial.select_by_event(1, 0).mask(np.arange(40) == 1, 1),
}


@pytest.mark.parametrize("kind", COPIES)
def test_outcome_copy_is_rejected_as_feature_or_covariate(trial, kind):
    copy = COPIES[kind](trial)
    trial.save(mrna=trial.genes.assign(x17=copy).T).assert_load_raises(
        "'x17' is a near-exact copy.*dataset.ignore"
    )
    trial.assert_round_trip(ignore="x17")
    assert "x17" in load(trial.directory, trust="x17").views["mrna"]
    trial.save(mrna=trial.genes, clinical={"x17": copy, "age": trial.genes["G0"]})
    trial.assert_load_raises("'x17' is a near-exact copy", covariates="x17")
    assert list(trial.assert_round_trip().patients.metadata) == ["age"]


def test_categorical_copy_of_event_is_rejected_as_covariate(trial):
    words = trial.select_by_event(pd.Series(np.resize(["a", "b"], 40), trial.time.index), "c")
    trial.save(clinical={"class": words}).assert_load_raises("copy of the event", covariates="class")


@pytest.mark.parametrize("seed", range(5))
def test_strong_prognostic_marker_is_not_reported_as_leakage(tmp_path, seed):
    trial = SyntheticTrial(tmp_path, [f"K{number}" for number in range(120)], seed=seed)
    marker = trial.rng.normal(size=120)
    death = trial.rng.exponential(1000 * np.exp(-3 * marker))
    outcomes = trial.outcomes.assign(time=np.minimum(death, 1500).round(2), event=1 * (death < 1500))
    trial.save(survival=outcomes, mrna=trial.genes.assign(survivin=marker))
    trial.save(clinical=trial.genes.assign(Survivin_IHC=marker))
    assert "survivin" in load(tmp_path, covariates="Survivin_IHC").views["mrna"]


def test_nonsignificant_outcome_copies_are_accepted(tmp_path):
    trial = SyntheticTrial(tmp_path, list("ABCDEFGH"), n_genes=3000)
    trial.genes["G7"] = trial.time / 100
    trial.genes["G8"] = trial.select_by_event(1, 0).astype(float)
    trial.save(mrna=trial.genes.T).assert_round_trip()


def test_trust_setting_accepts_outcome_like_name(trial):
    trial.save(clinical={"recurrence_score": trial.genes["G1"]})
    trial.assert_load_raises("dataset.trust", covariates="recurrence_score")
    trial.assert_round_trip(covariates="recurrence_score", trust="recurrence_score")


@pytest.mark.parametrize("code", [-999, 999, -99, 9999, -9])
def test_sentinel_requires_missing_values_setting(trial, code):
    age = pd.Series(trial.rng.integers(30, 90, 40), trial.time.index, name="Age").mask(
        np.arange(40) == 3, code
    )
    trial.save(clinical=age).assert_load_raises(
        f"has {code} in 1 cell.*dataset.missing_values", covariates="age"
    )
    assert np.isnan(
        trial.assert_round_trip(covariates="age", missing_values={"age": [code]}).clinical["age"]["K003"]
    )
    assert trial.assert_round_trip(covariates="age", missing_values=[]).clinical["age"]["K003"] == code
    trial.genes.iloc[5, 2] = code
    trial.save(mrna=trial.genes.T).assert_load_raises(f"'mrna' has {code} in 1 cell")
    trial.genes.iloc[5, 2] = np.nan
    trial.assert_round_trip(missing_values=[code])


def test_999_within_the_value_range_is_accepted(trial):
    trial.genes = (trial.genes * 60).round().clip(0, 998)
    trial.genes.iloc[0, 0] = trial.outcomes.iloc[0, 0] = 999
    trial.save(mrna=trial.genes, survival=trial.outcomes, clinical={"platelets": trial.genes["G0"]})
    assert trial.assert_round_trip(covariates="platelets").clinical["platelets"].max() == 999


def test_custom_missing_value_token_is_supported(trial):
    view = trial.genes.astype(object)
    view.iloc[2, 2], trial.genes.iloc[2, 2] = "failed", np.nan
    trial.save(mrna=view.T).assert_load_raises("'failed' is not a finite number.*dataset.missing_values")
    trial.assert_round_trip(missing_values="failed")


@pytest.mark.parametrize("cap", [">89", "89+", ">= 89", "89 or older"])
def test_top_coded_age_is_numeric_and_ihc_score_is_categorical(trial, cap):
    ages = pd.Series([cap, *range(40, 79)], trial.time.index)
    table = {"age": ages, "her2": np.resize(["0", "1+", "2+", "3+"], 40), "er": np.resize(["+", "-", ""], 40)}
    clinical = trial.save(clinical=table).assert_round_trip(covariates=list(table)).clinical
    assert clinical.head(3).to_dict("list") == {
        "age": [89, 40, 41],
        "her2": ["0", "1+", "2+"],
        "er": ["+", "-", None],
    }


@pytest.mark.parametrize("transposed", [False, True])
def test_counters_and_totals_are_excluded_from_features(trial, transposed):
    counters = ["N_multimapping", "__alignment_not_unique", "X__too_low_aQual", "Total counts"]
    view = trial.genes.assign(Summe=trial.genes.sum(axis=1))
    view = pd.concat([trial.generate_noise(view.index, 4).set_axis(counters, axis=1), view], axis=1)
    cohort = trial.save(mrna=view.T if transposed else view).assert_round_trip()
    assert "5 rows of totals or counters" in cohort.data_check.long
    study = read_new_patients(build_settings(trial.directory), {"mrna": ["G1", "N_multimapping"]}, [])
    assert "N_multimapping" in study.patients.features["mrna"]


def test_duplicate_features_are_averaged_independently_of_order_and_batch(trial):
    names = ["A", "B", "A", "C", "A", "B", *"DEFGHI"]
    trial.genes.iloc[0, 0] = np.nan
    view = trial.genes.set_axis(names, axis=1).T
    expected = view.groupby(level=0).mean().T
    first = load(trial.save(mrna=view).directory).views["mrna"]
    np.testing.assert_allclose(first, expected, rtol=1e-6)
    for seed in range(3):
        shuffled = view.sample(frac=1, random_state=seed).iloc[:, :5].reset_index(names="gene")
        reloaded = load(trial.save(mrna=shuffled).directory).views["mrna"]
        pd.testing.assert_frame_equal(reloaded[first.columns], first[:5], check_exact=True)


def test_duplicate_features_can_be_numbered(trial):
    trial.save(mrna=trial.genes.set_axis(["A", "A", "A#2", *"BCDEFGHIJ"], axis=1).T)
    trial.genes.columns = ["A", "A#3", "A#2", *"BCDEFGHIJ"]
    assert (
        "distinguished by order"
        in trial.assert_round_trip(repeated_features="numbered").data_check.notices[0]
    )
