"""Competing risks, delayed entry, strata, risk groups and treatment in `fit`, `predict` and `explain`."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy.stats import chi2

import mdjl_cli as mdjl
from tests.prediction.cohorts import NEW, TRAINING, build_cohort, to_frames

RATE = 0.2  # events per year of a patient with a log hazard of 0


def simulate_design(
    size, seed, competing_rate=0.0, site_ratio=1.0, interaction=0.0, max_entry=0.0, **settings
):
    """Return a cohort with exponential times, and each patient's true event rate."""
    rng = np.random.default_rng(seed)
    genes = pd.DataFrame(
        rng.normal(size=(size, 40)), [f"S{seed}_{row:04d}" for row in range(size)]
    ).add_prefix("G")
    site, treated = rng.choice(["a", "b"], size), rng.random(size) < 0.5
    log_hazard = 0.4 * genes[["G0", "G1", "G2"]].sum(axis=1)
    rate = RATE * np.exp(log_hazard * (1 + interaction * treated)) * np.where(site == "b", site_ratio, 1)
    times = [
        rng.exponential(1 / rate),
        rng.exponential(size=size) / (competing_rate or 1e-9),
        rng.uniform(6, 12, size),
    ]
    time, status = (
        pd.Series(np.min(times, 0), genes.index),
        pd.Series((np.argmin(times, 0) + 1) % 3, genes.index),
    )
    clinical = pd.DataFrame({"site": site, "arm": np.where(treated, "drug", "placebo")}, genes.index)
    if max_entry:
        clinical["entry"] = rng.uniform(0, max_entry, size) * (rng.random(size) < 0.8)
        genes, settings = genes[time > clinical.entry], settings | {"entry_column": "entry"}
    if competing_rate:
        settings |= {"event_value": 1, "competing_value": [2]}
    rows = genes.index
    options = {"clinical": clinical.loc[rows], "covariates": [], "time_unit": "years", **settings}
    return mdjl.Cohort({"mrna": genes}, time[rows], status[rows], **options), rate[rows].to_numpy()


def fit_and_reopen(cohort, tmp_path, model="ridge_cox", **settings):
    mdjl.fit(cohort, model, workers=1, output_dir=tmp_path / "bundle", **settings)
    return mdjl.open_bundle(tmp_path / "bundle")


@pytest.mark.parametrize("name", ["ridge_cox", "signature"])
def test_cumulative_incidence_matches_the_truth(tmp_path, name):
    model = fit_and_reopen(simulate_design(700, 0, competing_rate=0.2)[0], tmp_path, name, times=[4])
    new, rate = simulate_design(300, 1, competing_rate=0.2)
    prediction, total = model.assess(new), rate + 0.2
    assert prediction.survival.time.unique().tolist() == [4]
    expected = rate / total * (1 - np.exp(-4 * total))
    assert prediction.survival.cumulative_incidence.mean() == pytest.approx(expected.mean(), abs=0.04)
    assert prediction.survival.survival.mean() == pytest.approx(np.exp(-4 * total).mean(), abs=0.04)
    assert prediction.validation.set_index("metric").estimate["gray_p"] < 0.001


def test_survival_respects_delayed_entry(tmp_path):
    model = fit_and_reopen(simulate_design(1000, 0, max_entry=5)[0], tmp_path)
    population, rate = simulate_design(300, 1)
    assert model.predict_survival(population, 4).survival.mean() == pytest.approx(
        np.exp(-4 * rate).mean(), abs=0.05
    )
    in_months = model.predict(simulate_design(100, 2, max_entry=5, time_unit="months")[0])
    assert (in_months.entry < in_months.time).all()


def test_each_stratum_has_its_baseline_and_a_new_one_the_pooled(tmp_path):
    training = simulate_design(700, 0, site_ratio=4, strata="site")[0]
    model, new = fit_and_reopen(training, tmp_path), simulate_design(300, 1, site_ratio=4)[0]
    observed = (
        pd.Series(training.outcomes.time > 2).groupby(training.outcomes.stratum).mean()
    )  # none is censored
    prediction, site = model.assess(new, times=[2]), new.patients.metadata.site.to_numpy()
    means = prediction.survival.survival.groupby(site).mean()
    np.testing.assert_allclose(means, observed, atol=0.04)
    np.testing.assert_array_equal(prediction.validated_outcomes.stratum, site)

    elsewhere = pd.DataFrame({"site": "c"}, new.patients.ids)
    for frames, notice in [({"clinical": elsewhere}, "has the site 'c'"), ({}, "has no site")]:
        pooled = model.assess(new.views | frames, times=[2])
        assert means["b"] + 0.1 < pooled.survival.survival.mean() < means["a"] - 0.1
        assert notice in " ".join(pooled.notices)
        np.testing.assert_array_equal(pooled.table.risk, prediction.table.risk)


def test_three_groups_are_the_training_tertiles(ridge, tmp_path):
    model = fit_and_reopen(build_cohort(TRAINING), tmp_path, risk_groups=3)
    table = model.predict(to_frames(TRAINING)).sort_values("risk")
    assert table.group.drop_duplicates().tolist() == ["low", "intermediate", "high"]
    assert set(table.group.value_counts()) == {53, 54}
    pd.testing.assert_frame_equal(model.predict(to_frames(NEW), risk_groups=2), ridge.predict(to_frames(NEW)))


def test_treatment_interaction_is_found_out_of_fold_and_in_new_patients(tmp_path):
    model = fit_and_reopen(simulate_design(500, 0, interaction=1.5)[0], tmp_path, treatment="arm")
    new = simulate_design(500, 1, interaction=1.5)[0]
    external = model.assess(new, treatment="arm", output_dir=tmp_path / "new", report=False)
    for directory in ("bundle", "new"):
        table = pd.read_csv(tmp_path / directory / "treatment.csv").set_index("group")
        assert table.hazard_ratio["low"] < 1 < table.hazard_ratio["high"]
        assert (table.interaction_p < 0.001).all()
        assert set(table.reference) == {"placebo"}
    assert "interaction_p" in set(external.validation.metric)
    with pytest.raises(mdjl.MdjlError, match=r"'drug' .* is absent"):
        model.assess(new, treatment="drug")


def test_fit_rejects_times_beyond_the_follow_up():
    with pytest.raises(mdjl.MdjlError, match="the longest follow-up"):
        mdjl.fit(build_cohort(TRAINING), "ridge_cox", times=[1e6])


def build_cox_frame(study, **columns):
    clinical = pd.get_dummies(study.patients.clinical.reset_index(drop=True), drop_first=True, dtype=float)
    return clinical.assign(time=study.outcomes.time, event=study.outcomes.event, **columns)


def test_added_value_is_the_likelihood_ratio_test_of_lifelines(ridge):
    prediction = ridge.assess(build_cohort(NEW))
    score = prediction.validation_cohort.omics_risk
    frame = build_cox_frame(NEW, omics=score / score.std(ddof=1))
    full, reduced = (
        CoxPHFitter().fit(table, "time", "event") for table in (frame, frame.drop(columns="omics"))
    )
    estimates = prediction.validation.set_index("metric").estimate
    assert estimates["omics_hazard_ratio_per_sd"] == pytest.approx(full.hazard_ratios_["omics"], rel=1e-3)
    expected_p = chi2.sf(2 * (full.log_likelihood_ - reduced.log_likelihood_), 1)
    assert estimates["omics_lr_p"] == pytest.approx(expected_p, rel=1e-3)


def test_feature_hazard_ratios_equal_those_of_lifelines(ridge):
    features, values = (
        ridge.explain().features.query("view in ['mrna', 'covariates']").set_index("feature"),
        to_frames(TRAINING)["mrna"].astype(float),
    )
    for name in values.columns[[0, 30]]:
        frame = build_cox_frame(TRAINING, gene=(values[name] / values[name].std()).to_numpy())
        expected = CoxPHFitter().fit(frame, "time", "event").summary.loc["gene"]
        np.testing.assert_allclose(
            features.loc[name, ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"]].astype(float),
            expected[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%"]],
            rtol=2e-3,
        )
    male = CoxPHFitter().fit(build_cox_frame(TRAINING)[["sex_male", "time", "event"]], "time", "event")
    assert features.hazard_ratio["sex: male"] == pytest.approx(male.hazard_ratios_.item(), rel=1e-3)
    assert features.hazard_ratio_of["sex: male"] == "higher value"


def test_feature_hazard_ratios_respect_strata_and_entry():
    cohort = simulate_design(300, 0, site_ratio=4, max_entry=2, strata="site")[0]
    outcomes, gene = cohort.outcomes, cohort.views["mrna"].G0.to_numpy(float)
    frame = pd.DataFrame(
        {
            "gene": gene / gene.std(ddof=1),
            **{key: getattr(outcomes, key) for key in ("time", "event", "entry", "stratum")},
        }
    )
    features = mdjl.fit(cohort, "ridge_cox", workers=1).explain().features.set_index("feature")
    # An independent form of stratification: each stratum gets its own time interval.
    offset = 100.0 * (frame.pop("stratum") == "b")
    frame[["time", "entry"]] = frame[["time", "entry"]].add(offset, axis=0)
    expected = CoxPHFitter().fit(frame, "time", "event", entry_col="entry").hazard_ratios_.item()
    assert features.hazard_ratio["G0"] == pytest.approx(expected, rel=2e-3)


def test_tuned_fit_uses_the_selected_value(tmp_path):
    model = fit_and_reopen(build_cohort(TRAINING), tmp_path, tune={"preprocess.max_features": [2, 50]})
    table = pd.read_csv(tmp_path / "bundle" / "tuning.csv")
    assert len(model.features["mrna"]) == table["preprocess.max_features"][table.chosen].item()
