import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lifelines.datasets import load_lung
from sksurv.metrics import cumulative_dynamic_auc, integrated_brier_score
from sksurv.util import Surv

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.ranking import compute_jackknife_concordance
from mdjl_cli.stats.score import Interval
from mdjl_cli.stats.validation import (
    compute_calibration_groups,
    compute_net_benefit,
    estimate_auc,
    estimate_brier_scores,
    estimate_c_index,
    estimate_c_index_gain,
    estimate_calibration_slope,
    estimate_observed_to_expected,
    pool,
)
from tests.stats.samples import BASE_RATE, simulate_outcomes, simulate_tied_outcomes

HORIZON = 500


def compute_true_survival(log_hazard, at=HORIZON):
    return np.exp(-BASE_RATE * np.multiply.outer(np.exp(log_hazard), at))


def test_c_index_standard_error_matches_r_on_the_lung_data():
    # R's survival 3.8.12: concordance(Surv(time, status) ~ age, lung, reverse = TRUE)
    lung = load_lung()
    estimate = estimate_c_index(
        Outcomes(lung["time"].to_numpy(), lung["status"].to_numpy(bool)), lung["age"].to_numpy()
    )
    assert (estimate.value, estimate.error) == pytest.approx((0.55023983212, 0.02514211159), abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_auc_and_brier_match_scikit_survival(seed):
    outcomes, risk = simulate_tied_outcomes(seed)
    y = Surv.from_arrays(outcomes.event, outcomes.time)
    expected, _ = cumulative_dynamic_auc(y, y, risk, [10, 30])
    assert [estimate_auc(outcomes, risk, at).value for at in (10, 30)] == pytest.approx(expected)
    brier = estimate_brier_scores(outcomes, lambda at: compute_true_survival(risk + 3, at), np.inf)
    expected = integrated_brier_score(y, y, compute_true_survival(risk + 3, brier.times), brier.times)
    assert brier.model.value == pytest.approx(expected)


def test_the_brier_span_is_the_middle_of_the_follow_up_that_the_model_covers():
    outcomes, risk = simulate_outcomes(200, 0)
    full, truncated = (
        estimate_brier_scores(outcomes, lambda at: compute_true_survival(risk, at), end)
        for end in (np.inf, 500)
    )
    assert full.times[[0, -1]] == pytest.approx(np.quantile(outcomes.time, [0.1, 0.9]))
    assert truncated.times.tolist() == full.times[full.times < 500].tolist()


def test_intervals_cover_the_population_value():
    outcomes, risk = simulate_outcomes(80 * 600, 0)
    weaker = risk + np.random.default_rng(1).standard_normal(len(risk))
    blocks = np.arange(len(outcomes)).reshape(-1, 400)
    c_index, weaker_c_index = (
        np.mean([compute_jackknife_concordance(outcomes.take(rows), each[rows]).value for rows in blocks])
        for each in (risk, weaker)
    )
    truths = [c_index, c_index - weaker_c_index, estimate_auc(outcomes, risk, HORIZON).value, 1, 1]
    covered = []
    for rows in np.arange(len(outcomes)).reshape(-1, 80):
        sample = outcomes.take(rows)
        intervals = [
            estimate_c_index(sample, risk[rows]),
            estimate_c_index_gain(sample, risk[rows], weaker[rows]),
            estimate_auc(sample, risk[rows], HORIZON),
            estimate_calibration_slope(sample, risk[rows]),
            estimate_observed_to_expected(sample, compute_true_survival(risk[rows]), HORIZON),
        ]
        covered.append([each.low < truth < each.high for each, truth in zip(intervals, truths, strict=True)])
    coverage = np.mean(covered, axis=0)
    assert ((coverage > 0.93) & (coverage < 0.985)).all()


def test_c_index_gain_of_an_equal_ranking_is_zero():
    outcomes, risk = simulate_tied_outcomes(0)
    assert estimate_c_index_gain(outcomes, risk, 2 * risk) == (0, 0, 0, 0, 1)


def test_perfect_concordance_of_few_patients_has_a_wide_interval():
    time = np.arange(1.0, 5)
    perfect = estimate_c_index(Outcomes(time, time > 0), -time)
    assert perfect.low < 0.5 < perfect.high == 1
    pooled = pool([perfect, estimate_c_index(*simulate_outcomes(100, 0))], "proportion")
    assert pooled.n_cohorts == 2 and 0 < pooled.estimate.low < pooled.estimate.high < 1


@pytest.mark.parametrize("event", [[False, False, False], [False, False, True]])
def test_patients_who_cannot_be_compared_give_nan(event):
    time = np.arange(1.0, 4)
    outcomes = Outcomes(time, np.array(event))
    estimates = [
        estimate_c_index(outcomes, time),
        estimate_c_index_gain(outcomes, time, -time),
        estimate_auc(outcomes, time, 2),
        estimate_calibration_slope(outcomes, time),
    ]
    assert np.isnan(estimates).all()


def test_calibration_is_undefined_after_the_follow_up():
    outcomes, survival = Outcomes(np.arange(1.0, 5), np.arange(4) < 2), np.full(4, 0.5)
    assert np.isnan(estimate_observed_to_expected(outcomes, survival, 9).value)
    assert compute_calibration_groups(outcomes, survival, 9).empty
    assert compute_net_benefit(outcomes, survival, 9)["treat_all"].isna().all()


def test_true_probabilities_lie_on_the_calibration_diagonal():
    outcomes, log_hazard = simulate_outcomes(20000, 0)
    groups = compute_calibration_groups(outcomes, compute_true_survival(log_hazard), HORIZON)
    assert groups["n_patients"].tolist() == [4000] * 5
    assert groups["observed"].to_numpy() == pytest.approx(groups["predicted"].to_numpy(), abs=0.025)
    assert ((groups["low"] < groups["observed"]) & (groups["observed"] < groups["high"])).all()


def test_a_group_without_events_has_the_exact_binomial_limit():
    groups = compute_calibration_groups(Outcomes(np.full(10, 9.0), np.zeros(10, bool)), np.full(10, 0.8), 5)
    assert groups[["observed", "low", "high"]].to_numpy()[0] == pytest.approx([1, 0.6915, 1], abs=1e-4)


def test_without_censoring_net_benefit_counts_true_and_false_positives():
    outcomes, log_hazard = simulate_outcomes(300, 0)
    time = outcomes.time
    probability, died = 1 - compute_true_survival(log_hazard), time <= HORIZON
    for threshold, model, treat_all in compute_net_benefit(
        Outcomes(time, time > 0), 1 - probability, HORIZON
    ).to_numpy():
        odds, treated = threshold / (1 - threshold), probability >= threshold
        assert model == pytest.approx(np.mean(treated & died) - odds * np.mean(treated & ~died))
        assert treat_all == pytest.approx(died.mean() - odds * np.mean(~died))


def test_meta_analysis_matches_manual_calculation():
    # With equal errors the interval is Student's on the three values: s = 0.2, t(0.975, 2) = 4.302653.
    pooled = pool([Interval(value, error=0.1) for value in (0.8, 1.0, 1.2)] + [Interval()], "number")
    assert pooled.estimate[:3] == pytest.approx(1 + np.array([0, -1, 1]) * 4.302653 * 0.2 / np.sqrt(3))
    assert pooled[1:] == pytest.approx((3, np.sqrt(0.04 - 0.01), 0.75))


def test_meta_analysis_of_one_cohort_returns_its_estimate():
    estimate = estimate_c_index(*simulate_outcomes(100, 0))
    assert pool([estimate, Interval()], "proportion")[:2] == (estimate, 1)


@pytest.mark.parametrize("n_cohorts", [2, 3, 5])
@pytest.mark.parametrize("tau", [0, 0.15, 0.4])
def test_pooled_intervals_have_nominal_coverage_with_few_unequal_cohorts(n_cohorts, tau):
    rng, covered = np.random.default_rng(n_cohorts), []
    for _ in range(500):
        errors = rng.uniform(0.05, 0.25, n_cohorts)
        ratios = 2 * np.exp(rng.normal(0, np.hypot(errors, tau)))
        pooled = pool([Interval(r, error=e) for r, e in zip(ratios, errors, strict=True)], "ratio").estimate
        covered.append(pooled.low < 2 < pooled.high)
    assert np.mean(covered) > 0.93


def test_validation_statistics_import_no_slow_library():
    program = "from tests.stats.import_probe import list_slow_imports; print(*list_slow_imports())"
    output = subprocess.check_output(
        [sys.executable, "-c", program], text=True, cwd=Path(__file__).parents[2]
    )
    assert output.strip() == ""
