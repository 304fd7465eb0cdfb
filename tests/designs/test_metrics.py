"""Weighted metrics recover the values of the uncensored, untruncated population."""

from dataclasses import replace

import numpy as np
import pytest

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.censoring import ObservationWeights
from mdjl_cli.stats.competing_risks import estimate_curve
from mdjl_cli.stats.curves import compute_brier_losses
from mdjl_cli.stats.efron import fit_efron
from mdjl_cli.stats.groups import assign_risk_groups, compute_tertile_cutoffs
from mdjl_cli.stats.kaplan_meier import KaplanMeier, compute_median_follow_up
from mdjl_cli.stats.ranking import uno_c
from mdjl_cli.stats.risk_calibration import Calibration
from mdjl_cli.stats.risk_sets import RiskSets
from mdjl_cli.stats.validation import (
    compute_calibration_groups,
    compute_net_benefit,
    estimate_auc,
    estimate_observed_to_expected,
)
from tests.designs.samples import simulate_outcomes

HORIZON = 8.0
DESIGNS = [(True, False), (False, True), (True, True)]


def compute_true_incidence(x, competing):
    hazard = np.exp(x) / 10
    total = hazard + 0.08 * competing
    return hazard / total * (1 - np.exp(-total * HORIZON))


@pytest.mark.parametrize(("entry", "competing"), DESIGNS)
def test_metrics_recover_population_values(entry, competing):
    rng = np.random.default_rng(0)
    population = rng.normal(size=200_000)
    incidence = compute_true_incidence(population, competing)
    time = rng.exponential(10 * np.exp(-population))
    time[time > (rng.exponential(12.5, len(time)) if competing else np.inf)] = np.inf
    is_case = time <= HORIZON
    is_comparable = is_case & (time < np.roll(time, 1))
    true_c = np.mean((population > np.roll(population, 1))[is_comparable])
    true_auc = np.mean(population[is_case][:50_000] > population[~is_case][:50_000])
    true_benefit = np.mean((incidence >= 0.4) * (is_case - ~is_case * 0.4 / 0.6))

    outcomes, x = simulate_outcomes(1, 8000, entry, competing)
    survival, reference = 1 - compute_true_incidence(x, competing), KaplanMeier(outcomes)
    brier = compute_brier_losses(reference, outcomes, survival[:, None], np.array([HORIZON])).mean()
    assert brier == pytest.approx(np.mean(incidence * (1 - incidence)), abs=0.008)
    assert estimate_auc(outcomes, x, HORIZON).value == pytest.approx(true_auc, abs=0.015)
    assert uno_c(reference, outcomes, x, HORIZON).value == pytest.approx(true_c, abs=0.015)
    assert estimate_observed_to_expected(outcomes, survival, HORIZON).value == pytest.approx(1, abs=0.04)
    groups = compute_calibration_groups(outcomes, survival, HORIZON, 3)
    np.testing.assert_allclose(groups["observed"], groups["predicted"], atol=0.04)
    benefit = compute_net_benefit(outcomes, survival, HORIZON, np.array([0.4]))["model"][0]
    assert benefit == pytest.approx(true_benefit, abs=0.02)


@pytest.mark.parametrize(("entry", "competing"), DESIGNS)
def test_weights_reproduce_the_observed_curve_with_ties(entry, competing):
    outcomes, _ = simulate_outcomes(2, 300, entry, competing, resolution=1.0)
    times = np.array([1, 2.5, 6, 9])
    cases, _ = ObservationWeights(outcomes).compute_status_weights(times)
    np.testing.assert_allclose(cases.mean(axis=0), estimate_curve(outcomes).get_incidence(times))


def test_stratum_is_no_source_of_discrimination():
    outcomes, x = simulate_outcomes(3, 300)
    outcomes, risk = replace(outcomes, stratum=(x > 0).astype(str)), (x > 0).astype(float)
    assert estimate_auc(outcomes, risk, HORIZON).value == pytest.approx(0.5)
    assert uno_c(KaplanMeier(outcomes), outcomes, risk, HORIZON).value == 0.5
    assert np.isnan(fit_efron(np.column_stack([risk, x]), outcomes).coefficients).tolist() == [True, False]


@pytest.mark.parametrize("seed", range(20))
def test_risk_set_sums_equal_their_definition_for_extreme_hazards(seed):
    outcomes, x = simulate_outcomes(seed, 6 + 3 * seed, entry=True, strata=seed % 2, resolution=2.0)
    risk_sets, weights = RiskSets(outcomes), np.exp(30 * x)
    time = outcomes.time[risk_sets.event_rows, None]
    mask = (outcomes.entry < time) & (time <= outcomes.time)
    if outcomes.stratum is not None:
        mask &= outcomes.stratum == outcomes.stratum[risk_sets.event_rows, None]
    np.testing.assert_array_equal(risk_sets.compute_member_mask(risk_sets.event_rows), mask)
    np.testing.assert_allclose(risk_sets.sum_at_risk(weights), mask @ weights, rtol=1e-12)
    np.testing.assert_allclose(risk_sets.expected(30 * x), weights * (1 / (mask @ weights) @ mask), rtol=1e-9)


def test_event_at_time_zero_shares_its_risk_set_with_entry_zero():
    outcomes = Outcomes(np.array([0.0, 2, 3, 4]), np.ones(4, bool), entry=np.array([0.0, 0, 0, 1]))
    assert KaplanMeier(outcomes).get_survival(0.0) == pytest.approx(2 / 3)


def test_competing_events_do_not_end_potential_follow_up():
    competing = np.array([True, True, False, False])
    assert compute_median_follow_up(Outcomes(np.arange(1.0, 5), np.zeros(4, bool), competing=competing)) == 3


def test_new_stratum_gets_the_pooled_baseline_and_small_stratum_a_scaled_one():
    outcomes, x = simulate_outcomes(4, 300, strata=True)
    outcomes.stratum[np.flatnonzero(~outcomes.event)[:10]] = "d"
    calibration, times = Calibration.fit(x, x, outcomes), np.array([2.0, 8.0])
    names = np.array(["new", None, "A", "a", "d"], object)
    survival = calibration.predict_curves(np.zeros(5), stratum=names).compute_survival(times)
    np.testing.assert_array_equal(survival[:2], calibration.predict_survival(np.zeros(2), times))
    np.testing.assert_array_equal(survival[2], survival[3])
    assert (survival[2] != survival[0]).all()
    assert ((survival[0] < survival[4]) & (survival[4] < 1)).all()


@pytest.mark.parametrize(
    ("risk", "sizes"),
    [(range(9), [3, 3, 3]), ([0] * 7 + [1, 2], [7, 1, 1]), ([0, 0, 1], [2, 0, 1]), ([1, 1], [2, 0, 0])],
)
def test_tertile_cutoffs_keep_ties_together(risk, sizes):
    risk = np.array(risk, float)
    assert np.bincount(assign_risk_groups(risk, compute_tertile_cutoffs(risk)), minlength=3).tolist() == sizes
