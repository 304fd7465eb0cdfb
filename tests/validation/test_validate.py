"""External validation of one locked model."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy.stats import chi2
from sksurv.metrics import concordance_index_censored

import mdjl_cli as mdjl
from mdjl_cli.report.validation.findings import describe_findings
from tests.validation.studies import COVARIATES, FIRST, SECOND, TRAINING, simulate_tables, validate


@pytest.fixture(scope="module")
def baseline():
    return validate(FIRST)


@pytest.fixture(scope="module")
def with_covariates():
    return validate(FIRST, SECOND, covariates=COVARIATES)


def get_risks(result, cohort="first"):
    rows = result.predictions[result.predictions["cohort"] == cohort]
    return rows.set_index("patient")["risk"]


def test_validate_reproduces_fit_without_writing_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    predicted = mdjl.fit(TRAINING.to_cohort(), "ridge_cox", workers=1).predict(FIRST.to_cohort())
    columns = ["patient", "risk", "group"]
    pd.testing.assert_frame_equal(validate(FIRST).predictions[columns], predicted[columns])
    assert not list(tmp_path.iterdir())


def test_statistics_agree_with_other_libraries(with_covariates):
    summary = with_covariates.summary.set_index("cohort")
    assert list(summary.index) == ["first", "second", "pooled"]
    assert list(summary.columns[:5]) == ["n_patients", "n_events", "c_index", "c_index_low", "c_index_high"]
    assert summary["n_patients"].tolist() == [120, 90, 210]
    assert summary["c_index"].min() < summary.loc["pooled", "c_index"] < summary["c_index"].max()

    rows = with_covariates.predictions.query("cohort == 'second'").set_index("patient")
    actual = summary.loc["second"]
    for metric, risk in [("c_index", "risk"), ("clinical_c_index", "clinical_risk")]:
        expected = concordance_index_censored(rows["event"] == 1, rows["time"], rows[risk])[0]
        assert actual[metric] == pytest.approx(expected)
    assert actual["c_index_gain"] == pytest.approx(actual["c_index"] - actual["clinical_c_index"])
    assert actual["c_index_gain_low"] > 0

    table = rows[["time", "event"]].assign(risk=rows["risk"] / rows["risk"].std()).join(SECOND.clinical)
    table["omics"] = rows["omics_risk"] / rows["omics_risk"].std()
    unadjusted, full, reduced = (
        CoxPHFitter().fit(table, "time", "event", formula=formula)
        for formula in ("risk", "omics + age + stage", "age + stage")
    )
    assert actual["hazard_ratio_per_sd"] == pytest.approx(unadjusted.hazard_ratios_["risk"], rel=1e-3)
    assert actual["omics_hazard_ratio_per_sd"] == pytest.approx(full.hazard_ratios_["omics"], rel=1e-3)
    statistic = 2 * (full.log_likelihood_ - reduced.log_likelihood_)
    assert actual["omics_lr_p"] == pytest.approx(chi2.sf(statistic, 1), rel=1e-3, abs=0)


def test_pooled_likelihood_ratio_test_is_stratified_by_cohort(with_covariates):
    table = with_covariates.predictions.copy()
    clinical = pd.concat([tables.clinical.sort_index() for tables in (FIRST, SECOND)], ignore_index=True)
    table["omics"] = table.groupby("cohort")["omics_risk"].transform(lambda risk: risk / risk.std())
    terms = []
    for name in ("first", "second"):
        table[f"age_{name}"] = (clinical["age"] - 60) * (table["cohort"] == name)
        table[f"late_{name}"] = (clinical["stage"] == "late") * (table["cohort"] == name) * 1.0
        terms += [f"age_{name}", f"late_{name}"]
    full, reduced = (
        CoxPHFitter().fit(table[["time", "event", "cohort", *columns]], "time", "event", strata="cohort")
        for columns in (["omics", *terms], terms)
    )
    expected = chi2.sf(2 * (full.log_likelihood_ - reduced.log_likelihood_), 1)
    assert with_covariates.summary["omics_lr_p"].iloc[-1] == pytest.approx(expected, rel=1e-3, abs=0)


def test_significant_miscalibration_is_a_finding(baseline):
    result = validate(FIRST.with_changes(time=FIRST.time / 3), times=[365])
    assert result.miscalibration["metric"].tolist() == ["observed_to_expected"]
    assert "miscalibrated in first: by 1 year there were" in describe_findings(result)[1]
    assert "significantly miscalibrated in first" in repr(result)
    assert baseline.miscalibration.empty


def test_a_model_of_the_same_population_is_calibrated():
    result = validate(
        simulate_tables("large", 5, n=1500), training=simulate_tables("home", 6, n=600).to_cohort()
    )
    metrics = result.metrics.query("cohort == 'large'").set_index("metric")
    assert metrics.loc["observed_to_expected", "time"].tolist() == [365, 1096, 1826]
    assert metrics.loc["observed_to_expected", "estimate"].between(0.88, 1.12).all()
    assert metrics.loc["calibration_slope", "estimate"] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("scale", [lambda x: x, lambda x: x - 7])
def test_external_outcomes_do_not_leak_into_risks(scale):
    first = FIRST.with_changes(mrna=scale(FIRST.mrna))
    shuffled = first.with_changes(time=first.time.set_axis(first.time.index[::-1]).iloc[10:])
    actual, expected = get_risks(validate(shuffled)), get_risks(validate(first))
    assert len(actual) == 110
    pd.testing.assert_series_equal(actual, expected[actual.index])


def test_risk_is_independent_of_other_patients_without_standardisation(baseline):
    few = get_risks(validate(FIRST.with_changes(mrna=FIRST.mrna[:12])))
    np.testing.assert_allclose(few, get_risks(baseline)[few.index], atol=1e-6)


@pytest.mark.parametrize("scale", [lambda x: (2**x * 20).round(), lambda x: (x - x.mean()) / x.std()])
def test_different_platform_is_standardised_with_a_notice(baseline, scale):
    result = validate(FIRST.with_changes(mrna=scale(FIRST.mrna)))
    assert get_risks(result).corr(get_risks(baseline)) > 0.97
    assert 0.35 < (result.predictions["group"] == "high").mean() < 0.65
    assert any("standardised by this cohort's own values" in notice for notice in result.notices)
    assert not baseline.notices


def test_another_platform_is_detected_beyond_the_features_of_a_sparse_model():
    shifted = FIRST.mrna - 3 * (FIRST.mrna.columns != "G0")
    model = {"name": "score", "weights": {"G0": 1}, "scale": "z_score"}
    assert validate(FIRST.with_changes(mrna=shifted), model=model).cohorts[0].standardised == ["mrna"]


def test_fit_uses_the_features_shared_by_all_cohorts():
    ensembl = {f"G{j}": f"ENSG{j:011d}" for j in range(100)}
    training = TRAINING.with_changes(mrna=TRAINING.mrna.rename(columns=ensembl).add_suffix(".15"))
    first = FIRST.mrna.rename(columns=ensembl).iloc[:, 69::-1]
    second = SECOND.mrna.rename(columns=ensembl).add_suffix(".3").iloc[:, 2:]
    second.iloc[:40, 0] = np.nan
    result = validate(
        FIRST.to_cohort({"expression": first}),
        SECOND.with_changes(mrna=second),
        training=training.to_cohort(),
    )

    expected = validate(FIRST, training=TRAINING.with_changes(mrna=TRAINING.mrna.iloc[:, 3:70]).to_cohort())
    np.testing.assert_allclose(get_risks(result), get_risks(expected), atol=1e-5)
    assert result.matching.query("cohort == 'first'")["n_features"].tolist() == [70, 30]
    assert result.matching["n_features"].iloc[-1] == 67


def test_view_missing_from_an_external_cohort_is_dropped(baseline):
    training = TRAINING.to_cohort(
        {"mrna": TRAINING.mrna, "cnv": SECOND.mrna.reindex(TRAINING.mrna.index).fillna(7)}
    )
    result = validate(FIRST, training=training)
    pd.testing.assert_series_equal(get_risks(result), get_risks(baseline))
    assert "fitted without the view cnv, which first lacks" in result.notices[0]


def test_duplicate_patient_is_evaluated_once(baseline):
    first = FIRST.with_patients_of(TRAINING, 15, "old {}".format)
    second = SECOND.with_patients_of(FIRST, 7, "again {}".format)
    result = validate(first, second.with_changes(mrna=second.mrna * 3 - 20))
    assert result.summary["n_patients"].tolist() == [120, 90, 210]
    assert result.summary["c_index"][0] == baseline.summary["c_index"][0]
    assert result.excluded.groupby(["cohort", "reason"]).size().to_dict() == {
        ("first", "also in the training cohort home"): 15,
        ("second", "also in first"): 7,
    }


def test_only_grossly_invalid_samples_are_excluded():
    mrna = FIRST.mrna.copy()
    mrna.loc["P1"], mrna.loc["P2"] = 2 ** mrna.loc["P1"], 0
    mrna.loc["P3"] += 1.5
    assert validate(FIRST.with_changes(mrna=mrna)).excluded["patient"].tolist() == ["P1", "P2"]


def test_select_restricts_every_cohort():
    result = validate(FIRST, select={"stage": ["late"]})
    assert result.bundle.training.n_patients == (TRAINING.clinical["stage"] == "late").sum()
    assert set(result.predictions["patient"]) == set(FIRST.clinical.query("stage == 'late'").index)


def test_calibration_is_omitted_beyond_the_follow_up():
    result = validate(
        FIRST.with_changes(time=FIRST.time.clip(upper=1500), event=FIRST.event & (FIRST.time < 1500))
    )
    assert set(result.calibration["time"]) == set(result.net_benefit["time"]) == {365, 1096}
    assert result.metrics.query("time == 1826")["estimate"].isna().all()


def test_times_are_converted_only_when_the_unit_is_unambiguous(baseline):
    in_months = FIRST.with_changes(time=FIRST.time * 12 / 365.25)
    converted = validate(in_months.to_cohort(time_unit="months"))
    pd.testing.assert_frame_equal(converted.metrics, baseline.metrics, rtol=1e-2)
    in_days = validate(FIRST.to_cohort(time_unit=None), training=TRAINING.to_cohort(time_unit=None))
    pd.testing.assert_frame_equal(in_days.metrics, baseline.metrics)
    assert sum("taken as days" in notice for notice in in_days.notices) == 2
    unknown = validate(in_months.to_cohort(time_unit=None))
    assert "observed_to_expected" not in set(unknown.metrics["metric"])
    assert "'cohorts=[{path:…,time_unit:…}]'" in unknown.notices[0]


def test_different_endpoint_requires_allow_other_endpoint(tmp_path):
    relapses = {"path": FIRST.save(tmp_path, "rfs_days", "rfs_event"), "time_column": "rfs_days"}
    relapses |= {"event_column": "rfs_event"}
    with pytest.raises(mdjl.MdjlError, match="allow_other_endpoint=true"):
        validate(relapses)
    assert "as allow_other_endpoint asks" in validate(relapses, allow_other_endpoint=True).notices[-1]


@pytest.mark.parametrize(
    ("cohort", "message"),
    [
        (TRAINING, "All 120 patients of home are in the training cohort"),
        (
            FIRST.with_changes(mrna=FIRST.mrna[:15] - 7),
            "first has 15 patients with mrna, too few to standardise",
        ),
        (
            FIRST.with_changes(mrna=FIRST.mrna.add_prefix("x")),
            "Only 0 of the 100 mrna features.*feature_map=hgnc",
        ),
        (
            FIRST.with_changes(clinical=FIRST.clinical.assign(age=FIRST.clinical["age"] * 365)),
            "first.*age.*same unit",
        ),
        (FIRST.with_changes(clinical=FIRST.clinical.replace("late", "IV")), "first.*stage.*Spell it"),
        (FIRST.with_changes(clinical=FIRST.clinical[["age"]]), "In the cohort first.*stage"),
        (
            FIRST.with_changes(clinical=FIRST.clinical.assign(age=np.nan)),
            "No patient of first has a value of age",
        ),
    ],
)
def test_invalid_external_cohort_is_rejected(cohort, message):
    with pytest.raises(mdjl.MdjlError, match=message):
        validate(cohort, covariates=COVARIATES)


def test_source_cohort_result_is_withheld():
    result = validate(FIRST, SECOND, model="ensemble", borrow=[FIRST.to_cohort()])
    summary = result.summary.set_index("cohort")
    assert np.isnan(summary.loc["first", "c_index"])
    assert "The borrowed cohort first has 120" in summary.loc["first", "notes"]
    assert summary.loc["pooled", ["n_patients", "c_index"]].equals(
        summary.loc["second", ["n_patients", "c_index"]]
    )
    assert set(result.predictions["cohort"]) == set(result.metrics["cohort"]) - {"pooled"} == {"second"}


def test_html_repr_escapes_cohort_names():
    result = validate(FIRST.with_changes(name="<b>"), SECOND.with_changes(name="<b>"))
    assert result.summary["cohort"].tolist() == ["<b>", "<b> (2)", "pooled"]
    assert "<table" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert f"{result.summary['c_index'][0]:.3f}" in repr(result)


def test_invalid_cohort_is_rejected_before_a_long_fit(monkeypatch):
    class NeverFitted:
        def fit(self, X, y):
            pytest.fail("the slow model was fitted")

        def predict(self, X):
            return np.zeros(len(X))

    monkeypatch.setattr("mdjl_cli.scheduling.validation_job.MIN_PREFLIGHT_WORKLOAD", 0)
    with pytest.raises(mdjl.MdjlError, match="too few to standardise"):
        validate(FIRST.with_changes(mrna=FIRST.mrna[:15] - 7), model=NeverFitted())


def test_fixed_scale_weights_are_not_standardised():
    score = {"name": "score", "weights": {"G0": 1, "G1": 2}}
    np.testing.assert_allclose(
        get_risks(validate(FIRST, model=score))[FIRST.mrna.index],
        FIRST.mrna["G0"] + 2 * FIRST.mrna["G1"],
        1e-5,
    )
    centred = FIRST.with_changes(mrna=FIRST.mrna - 7)
    with pytest.raises(mdjl.MdjlError, match=r"model\.scale=z_score"):
        validate(centred, model=score)
    assert validate(centred, model=score | {"scale": "z_score"}).summary["c_index_low"][0] > 0.5


def test_keep_incomplete_is_inherited_from_the_training_cohort():
    incomplete = FIRST.mrna.copy()
    incomplete.iloc[:5, :50] = np.nan
    external, training = FIRST.with_changes(mrna=incomplete), TRAINING.to_cohort(keep_incomplete=True)
    assert len(validate(external, training=training).excluded) == 0
    assert len(validate(external, training=training, keep_incomplete=False).excluded) == 5


def test_selection_of_only_the_training_cohort_is_reported():
    select = {"stage": ["early"]}
    assert "does not restrict" in " ".join(
        validate(FIRST, training=TRAINING.to_cohort(select=select)).model_notices
    )
    assert "does not restrict" not in " ".join(validate(FIRST, select=select).model_notices)


def test_shifted_covariate_is_rejected_although_each_value_is_in_range():
    training = TRAINING.with_changes(
        clinical=TRAINING.clinical.assign(age=TRAINING.clinical["age"].clip(45, 75))
    )
    training.clinical.iloc[0, 0] = 18
    decades = FIRST.with_changes(clinical=FIRST.clinical.assign(age=FIRST.clinical["age"] / 10))
    with pytest.raises(mdjl.MdjlError, match="the median age is"):
        validate(decades, training=training.to_cohort(), covariates=["age"])
    allowed = validate(decades, training=training.to_cohort(), covariates=["age"], allow_shift=True)
    assert "the median age is" in " ".join(allowed.cohorts[0].notices)


def test_uncorrected_shift_is_reported():
    result = validate(FIRST.with_changes(mrna=FIRST.mrna + 1.5), standardise=False, allow_shift=True)
    assert "seems to be on another scale" in " ".join(result.cohorts[0].notices)


def test_predict_reports_a_covariate_in_a_different_unit():
    model = mdjl.fit(TRAINING.to_cohort(covariates=["age"]), "clinical_cox", workers=1)
    notices = [
        " ".join(model.assess(FIRST.clinical[["age"]] / divisor, allow_shift=True).notices)
        for divisor in (1, 10)
    ]
    assert ["the median age is" in text for text in notices] == [False, True]


@pytest.mark.parametrize("with_deaths", [False, True])
def test_outcome_columns_follow_the_model_endpoint(tmp_path, with_deaths):
    training, directory = TRAINING.to_cohort(endpoint="pfs"), FIRST.save(tmp_path, "PFS_days", "PFS_status")
    if with_deaths:
        table = pd.read_csv(directory / "survival.csv")
        table["OS_days"] = table["PFS_days"] + 100
        table["OS_status"] = table["PFS_status"] * (table.index % 2)
        table.to_csv(directory / "survival.csv", index=False)
    predicted = mdjl.fit(training, "ridge_cox", workers=1).predict(directory)
    for rows in (predicted, validate(directory, training=training).predictions):
        assert rows["time"].tolist() == FIRST.time[rows["patient"]].tolist()


@pytest.mark.parametrize("columns", [("time", "event"), ("OS_days", "OS_status")])
def test_other_outcome_columns_are_not_read_as_the_model_endpoint(tmp_path, columns):
    with pytest.raises(mdjl.MdjlError, match="allow_other_endpoint=true"):
        validate(FIRST.save(tmp_path, *columns), training=TRAINING.to_cohort(endpoint="pfs"))
