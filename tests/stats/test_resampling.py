import numpy as np
import pytest

from mdjl_cli.stats.groups import HazardRatio
from mdjl_cli.stats.ranking import compute_jackknife_concordance
from mdjl_cli.stats.resampling import (
    ResampledConcordance,
    apply_holm_correction,
    estimate_corrected_mean,
    pooled_hazard_ratio,
    pooled_p,
    scale_fold_risks,
)
from mdjl_cli.stats.resampling.instability import compute_instability
from mdjl_cli.stats.resampling.splits import compute_split_correlation
from tests.stats.samples import simulate_outcomes

UNBOUNDED = (-np.inf, np.inf)


def make_fold_masks(k, n=60):
    return np.arange(n) % k == np.arange(k)[:, None]


@pytest.mark.parametrize(("test_fraction", "expected"), [(0.3, 0.42), (0.1, 0.18), (0.8, 0.8)])
def test_random_splits_correlate_by_the_pairs_or_patients_that_they_share(test_fraction, expected):
    tested = np.random.default_rng(0).random((30, 3000)) < test_fraction
    assert compute_split_correlation(tested) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("k", [2, 3, 5])
def test_folds_correlate_by_the_pairs_that_they_share(k):
    assert compute_split_correlation(make_fold_masks(k)) == pytest.approx(1 / (k - 1))


def test_corrected_mean_matches_manual_calculation():
    # s = 0.1; three folds correlate by 1/2; t(0.975, 2) = 4.302653
    estimate = estimate_corrected_mean(np.array([0.5, 0.6, 0.7]), make_fold_masks(3), UNBOUNDED)
    assert estimate.high == pytest.approx(0.6 + 0.4302653 * np.sqrt(1 / 3 + 1 + 0.2))
    assert estimate_corrected_mean(np.array([-0.2, 0.6, 0.7]), make_fold_masks(3), (-1, 1))[3:5] == (-1, 1)
    estimate = estimate_corrected_mean(np.array([0.5, 0.6, 0.7]), make_fold_masks(3), UNBOUNDED, 0.05, False)
    assert estimate.high == pytest.approx(0.6 + 0.4302653 * np.sqrt(1 / 3 + 1))


def test_corrected_mean_is_undefined_for_degenerate_splits():
    assert np.isnan(
        estimate_corrected_mean(np.array([0.7, np.nan, np.nan]), make_fold_masks(3), UNBOUNDED).low
    )
    assert np.isnan(estimate_corrected_mean(np.array([0.7, 0.71]), make_fold_masks(2), UNBOUNDED).low)
    assert np.isnan(estimate_corrected_mean(np.full(3, np.nan), make_fold_masks(3), UNBOUNDED).mean)
    assert estimate_corrected_mean(np.zeros(5), make_fold_masks(5), UNBOUNDED).p == 1
    assert np.isnan(estimate_corrected_mean(np.full(3, 0.1), make_fold_masks(3), UNBOUNDED).p)


def test_holm_adjustment_matches_manual_calculation():
    adjusted = apply_holm_correction(np.array([0.04, np.nan, 0.01, 0.03, 0.6]))
    assert adjusted == pytest.approx([0.09, np.nan, 0.04, 0.09, 0.6], nan_ok=True)


@pytest.mark.parametrize("noise_fraction", [0, 0.4, 1])
def test_instability_recovers_the_fraction_of_training_noise(noise_fraction):
    rng = np.random.default_rng(0)
    tested = rng.random((20, 1000)) < 0.3
    noise = (~tested @ rng.standard_normal((1000, 1000))) / np.sqrt(700)
    risks = np.sqrt(1 - noise_fraction) * rng.standard_normal(1000) + np.sqrt(noise_fraction) * noise
    assert compute_instability(risks * tested, tested, 0.7) == pytest.approx(noise_fraction, abs=0.07)


def test_instability_is_undefined_for_disjoint_folds():
    assert np.isnan(compute_instability(make_fold_masks(3) * np.arange(60.0), make_fold_masks(3), 0.5))


def test_pooled_result_below_chance_is_not_significant():
    outcomes, risk = simulate_outcomes(200, 0)
    rows = [np.arange(200)]
    reversed_ranking, constant = (
        ResampledConcordance.from_test_sets(outcomes, rows, [r], True) for r in (-risk, 0 * risk)
    )
    estimate = reversed_ranking.estimate_mean()
    assert estimate.low < estimate.mean < 0.3 and estimate.high > 0.5 and estimate.p == 1
    for difference in (
        reversed_ranking.estimate_difference(constant),
        constant.estimate_difference(reversed_ranking),
    ):
        assert difference.low < 0 < difference.high and difference.p == 1
    assert pooled_p(3e-11, 0.1) == 1
    assert pooled_hazard_ratio(HazardRatio(0.1, 0.05, 0.2)).high > 1


def test_pooled_risks_are_invariant_to_fold_intercept_and_scale():
    outcomes, risk = simulate_outcomes(80, 0)
    training_means = [np.delete(np.log(outcomes.time), row).mean() for row in range(80)]
    fits = [np.exp(20 * (mean - training_means[0])) * risk - 900 * mean for mean in training_means]
    pooled_risk = scale_fold_risks(
        [fit[[row]] for row, fit in enumerate(fits)], [np.delete(f, r) for r, f in enumerate(fits)]
    )
    assert np.argsort(pooled_risk).tolist() == np.argsort(risk).tolist()
    assert compute_jackknife_concordance(outcomes, pooled_risk).value > 0.65
