"""Subgroups, tuning, delayed entry, strata, competing risks, three risk groups and treatment in validate."""

import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter, CoxPHFitter
from lifelines.utils import concordance_index

import mdjl_cli as mdjl
from tests.validation.studies import FIRST, SECOND, TRAINING, simulate_tables, validate


def add_columns(tables, **columns):
    return tables.with_changes(clinical=tables.clinical.assign(**columns))


def compute_c_index(rows):
    return concordance_index(rows["time"], -rows["risk"], rows["event"])


def test_subgroups_are_scored_per_cohort_and_pooled():
    second = SECOND.with_changes(clinical=SECOND.clinical.replace("late", "LATE"))
    result = validate(FIRST, second, subgroups=["stage"])
    table = result.subgroups.set_index(["cohort", "value"])
    rows = result.predictions.query("cohort == 'second'").join(SECOND.clinical, on="patient")
    assert table.loc[("second", "late"), "c_index"] == pytest.approx(
        compute_c_index(rows.query("stage == 'late'"))
    )
    assert table.loc["pooled", "n_patients"].sum() == 210
    with pytest.raises(mdjl.MdjlError, match="subgroups needs the clinical column grade"):
        validate(FIRST, subgroups=["grade"])


def test_tuning_does_not_depend_on_external_outcomes(tmp_path):
    tune = {"preprocess.max_features": [1, 100]}
    result = validate(FIRST, tune=tune, output_dir=tmp_path, report=False)
    assert pd.read_csv(tmp_path / "tuning.csv")["chosen"].tolist() == [False, True]
    reversed_times = FIRST.with_changes(time=FIRST.time.set_axis(FIRST.time.index[::-1]))
    np.testing.assert_allclose(validate(reversed_times).predictions["risk"], result.predictions["risk"])


def test_patients_are_compared_within_strata():
    result = validate(FIRST, strata="stage")
    counts = np.zeros(2)
    for _, rows in result.predictions.groupby("stratum"):
        time, risk, event = (rows[name].to_numpy() for name in ("time", "risk", "event"))
        comparable = (event[:, None] == 1) & (
            (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
        )
        counts += (comparable & (risk[:, None] > risk)).sum(), comparable.sum()
    assert set(result.predictions["stratum"]) == {"early", "late"}
    assert result.summary["c_index"][0] == pytest.approx(counts[0] / counts[1])


def test_delayed_entry_is_converted_and_respected():
    entry = FIRST.time * np.random.default_rng(0).uniform(0, 0.9, 120)
    in_years = add_columns(FIRST, entry=entry / 365.25).with_changes(time=FIRST.time / 365.25)
    result = validate(in_years.to_cohort(entry_column="entry", time_unit="years"))
    rows = result.predictions.set_index("patient")
    np.testing.assert_allclose(rows["entry"], entry[rows.index])
    table = rows[["time", "event", "entry"]].assign(risk=rows["risk"] / rows["risk"].std())
    expected = CoxPHFitter().fit(table, "time", "event", entry_col="entry").hazard_ratios_["risk"]
    assert result.summary["hazard_ratio_per_sd"][0] == pytest.approx(expected, rel=1e-3)


def build_competing_cohort(name, seed, n):
    tables = simulate_tables(name, seed, n)
    other_time = np.random.default_rng(seed).exponential(1000, n)
    status = tables.event.astype(int).mask(other_time < tables.time, 2)
    time = np.minimum(tables.time, other_time) + np.linspace(0, 0.01, n)
    return tables.with_changes(time=time, event=status).to_cohort(event_value=1, competing_value=[2])


def test_competing_risks_are_validated_as_cumulative_incidence():
    result = validate(
        build_competing_cohort("large", 5, 600), training=build_competing_cohort("home", 6, 400)
    )
    rows = result.predictions
    fitter = AalenJohansenFitter(calculate_variance=False)
    observed = fitter.fit(rows["time"], rows["event"] + 2 * rows["competing"], 1).predict(1096)
    expected = result.cohorts[0].performance.curves.compute_incidence(np.array([1096.0])).mean()
    metrics = result.metrics.query("cohort == 'large' and time == 1096").set_index("metric")
    assert metrics.loc["observed_to_expected", "estimate"] == pytest.approx(observed / expected, rel=1e-3)
    assert observed / expected == pytest.approx(1, abs=0.15)
    assert result.summary["gray_p"][0] < 1e-4


def test_three_risk_groups_use_training_cutoffs_and_report_treatment_effects():
    tables = simulate_tables("trial", 7, n=400)
    is_treated = np.arange(400) % 2 == 1
    benefit = np.exp(
        is_treated * (tables.mrna.iloc[:, :10].mean(axis=1) - tables.mrna.iloc[:, :10].mean(axis=None))
    )
    trial = add_columns(tables, arm=np.where(is_treated, "drug", "control")).with_changes(
        time=tables.time * benefit
    )
    result = validate(trial, FIRST, risk_groups=3, treatment="arm")

    training_risk = mdjl.FittedModel(result.bundle).predict(TRAINING.mrna.rename(str.lower))["risk"]
    low, high = np.quantile(training_risk, [1 / 3, 2 / 3])
    limits = result.predictions.groupby("group")["risk"].agg(["min", "max"])
    assert limits.loc["intermediate"].tolist() == pytest.approx([low, high], abs=0.03)
    ratios = result.treatment.set_index("group")["hazard_ratio"]
    assert ratios["high"] < 0.7 < 1.3 < ratios["low"]
    assert result.summary["interaction_p"][0] < 0.001
    assert any("No treatment analysis in first" in notice for notice in result.notices)
    with pytest.raises(mdjl.MdjlError, match="'arm' of first is absent"):
        validate(FIRST, treatment="arm")


def test_calibration_holds_with_entry_strata_and_competing_risks_together():
    def build_cohort(name, seed):
        rng, n = np.random.default_rng(seed), 2500
        ids = [f"{name}{index}" for index in range(n)]
        age, is_site_a, entry = rng.normal(60, 10, n), rng.random(n) < 0.5, rng.uniform(-300, 500, n).clip(0)
        event_time = rng.exponential(1200, n) * np.exp(-0.05 * (age - 60) - is_site_a)
        other_time = rng.exponential(2000, n)
        time = np.minimum(event_time, other_time)
        clinical = pd.DataFrame({"age": age, "site": np.where(is_site_a, "a", "b"), "entry": entry}, ids)
        status = pd.Series(np.where(event_time < other_time, 1, 2), ids).mask(time > 3000, 0)
        design = {"event_value": 1, "competing_value": [2], "entry_column": "entry", "strata": "site"}
        time, is_enrolled = pd.Series(time.clip(max=3000), ids), time > entry
        tables = (table[is_enrolled] for table in (time, status, clinical))
        return mdjl.Cohort({}, *tables, name, covariates=["age"], time_unit="days", **design)

    result = validate(build_cohort("new", 1), training=build_cohort("home", 0), model="clinical_cox")
    ratios = result.metrics.query("cohort == 'new' and metric == 'observed_to_expected'")["estimate"]
    assert ratios.tolist() == pytest.approx([1, 1, 1], abs=0.08)
