import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.prediction.performance import Performance
from mdjl_cli.validation.result import Validation
from tests.prediction.cohorts import NEW, build_cohort


def build_table(outcomes, risk):
    groups = (risk > 0).astype(int), ("low", "high")
    performance = Performance(None, outcomes, risk, *groups, None, None, risk, None, None, same_unit=False)
    return performance.to_table().set_index("metric")


def test_true_model_has_intervals_that_exclude_chance():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=400)
    event_time, censoring_time = rng.exponential(np.exp(-risk)), rng.exponential(2, 400)
    table = build_table(Outcomes(np.minimum(event_time, censoring_time), event_time <= censoring_time), risk)
    assert table.drop("logrank_p").eval("low < estimate < high").all()
    assert table.loc["c_index", "low"] > 0.65
    assert table.loc["hazard_ratio", "low"] > 2


def test_single_patient_has_undefined_metrics_with_reasons():
    table = build_table(Outcomes(np.ones(1), np.ones(1, bool)), np.ones(1))
    assert table["estimate"].isna().all()
    assert table["note"].all()


def test_report_has_the_metrics_of_the_validation_table(ridge):
    prediction = ridge.assess(build_cohort(NEW))
    expected = prediction.validation.set_index("metric")["estimate"].drop(["logrank_p", "omics_lr_p"])
    metrics = Validation.from_prediction(prediction, False).metrics.query("cohort != 'pooled'")
    np.testing.assert_array_equal(metrics.set_index("metric")["estimate"][expected.index], expected)
