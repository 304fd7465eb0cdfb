import numpy as np
import pytest

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.curves import select_evaluation_times
from mdjl_cli.stats.groups import compute_logrank_p, compute_median_cutoff, hazard_ratio
from mdjl_cli.stats.labels import compute_class_scores, make_horizon_labels
from mdjl_cli.stats.ranking import c_index

TIME = np.arange(1.0, 7)
ALL_TRUE = np.ones(6, bool)


def test_patients_who_reach_the_horizon_are_labelled_survivors():
    labels = make_horizon_labels(Outcomes(np.array([4, 4, 5, 5, 6, 6]), np.array([True, False] * 3)), 5)
    assert labels.tolist() == [1, -1, 0, 0, 0, 0]
    assert labels.dtype == np.int8


@pytest.mark.parametrize(("risk", "expected"), [(-TIME, 1), (TIME, 0), (0 * TIME, 0.5), (-1e-9 * TIME, 1)])
def test_the_sign_of_the_risk_is_never_flipped(risk, expected):
    assert c_index(Outcomes(TIME, ALL_TRUE), risk) == (expected, "")


@pytest.mark.parametrize(
    ("event", "risk", "reason"),
    [(TIME == 6, TIME, "outlived"), (~ALL_TRUE, TIME, "outlived"), (ALL_TRUE, TIME * np.nan, "not finite")],
)
def test_an_undefined_c_index_is_nan_with_a_reason(event, risk, reason):
    score = c_index(Outcomes(TIME, event), risk)
    assert np.isnan(score.value)
    assert reason in score.reason


@pytest.mark.parametrize(
    ("event", "high", "reason"),
    [
        (ALL_TRUE, ALL_TRUE, "one risk group"),
        (~ALL_TRUE, TIME < 4, "no event"),
        (TIME > 4, TIME < 4, "no event"),
    ],
)
def test_incomparable_groups_give_nan_with_a_reason(event, high, reason):
    assert reason in compute_logrank_p(Outcomes(TIME, event), high).reason
    assert np.isnan(hazard_ratio(Outcomes(TIME, event), high).value)


def test_fully_separated_groups_keep_their_direction():
    assert hazard_ratio(Outcomes(TIME, ALL_TRUE), TIME < 4).value == np.inf
    assert hazard_ratio(Outcomes(TIME, ALL_TRUE), TIME > 3).value == 0


def test_one_class_has_an_accuracy_but_no_auc():
    scores = compute_class_scores(np.array([1, 1, -1]), np.array([1.0, -1, 1]), np.array([True, False, True]))
    assert (scores["accuracy"], scores["majority_rate"]) == (0.5, 1)
    assert np.isnan([scores["auc"], scores["balanced_accuracy"]]).all()


def test_evaluation_times_are_truncated_at_the_training_follow_up():
    test_time = np.arange(101.0)
    times, is_truncated = select_evaluation_times(test_time, 50)
    assert is_truncated and times[0] == 10 and 46 < times[-1] < 50
    times, is_truncated = select_evaluation_times(test_time, 100)
    assert not is_truncated and times[-1] == 90


@pytest.mark.parametrize("n", [1, 2, 7, 8])
def test_without_ties_the_cutoff_is_the_median(n):
    risk = np.random.default_rng(n).standard_normal(n)
    assert compute_median_cutoff(risk) == np.median(risk)


@pytest.mark.parametrize(
    ("counts", "n_high"), [((38, 62), 62), ((62, 38), 38), ((45, 50, 5), 55), ((5, 50, 45), 45), ((9,), 0)]
)
def test_ties_at_the_cutoff_join_the_smaller_group(counts, n_high):
    risk = np.repeat(np.arange(len(counts), dtype=np.float32), counts)
    assert (risk > compute_median_cutoff(risk)).sum() == n_high
    if n_high:
        assert np.abs(risk - compute_median_cutoff(risk)).min() == 0.5
