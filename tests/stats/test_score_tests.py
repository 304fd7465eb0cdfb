from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.statistics import logrank_test
from scipy.stats import binom, chi2

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.groups import compute_logrank_p, hazard_ratio
from mdjl_cli.stats.resampling import ResampledLogRank, build_test_mask
from mdjl_cli.stats.resampling.added_value import compute_added_value_p
from mdjl_cli.stats.resampling.score_tests import compute_permutation_p


def draw_outcomes(rng, log_hazard):
    event_time, censoring_time = rng.exponential(np.exp(-log_hazard)), rng.exponential(2, len(log_hazard))
    return Outcomes(np.minimum(event_time, censoring_time), event_time <= censoring_time)


def build_logrank(outcomes, high, tests):
    test_outcomes, tested = [outcomes.take(test) for test in tests], build_test_mask(tests, len(high))
    return ResampledLogRank.from_test_sets(test_outcomes, [high[test] for test in tests], tested)


@pytest.mark.parametrize("n_copies", [1, 7])
def test_identical_test_sets_give_the_ordinary_logrank_test(n_copies):
    rng, test = np.random.default_rng(0), np.arange(80)
    high = rng.random(200) < 0.5
    outcomes = draw_outcomes(rng, 0.5 * high)
    outcomes = replace(outcomes, time=np.ceil(5 * outcomes.time))
    upper, lower = outcomes.take(test[high[test]]), outcomes.take(test[~high[test]])
    expected = logrank_test(upper.time, lower.time, upper.event, lower.event).p_value
    assert build_logrank(outcomes, high, [test] * n_copies).compute_p() == pytest.approx(expected)


def test_logrank_respects_entry_and_strata():
    rng, test = np.random.default_rng(1), np.arange(150)
    stratum = rng.choice(["a", "b"], 200)
    high = rng.random(200) < np.where(stratum == "a", 0.8, 0.2)
    plain = draw_outcomes(rng, 1.5 * (stratum == "a"))
    designed = replace(plain, stratum=stratum, entry=plain.time * rng.random(200) * 0.5)
    p = build_logrank(designed, high, [test]).compute_p()
    assert p == pytest.approx(compute_logrank_p(designed.take(test), high[test]).value)
    assert build_logrank(plain, high, [test]).compute_p() < 0.001 < p


def test_hazard_ratio_interval_excludes_one_exactly_when_the_test_rejects():
    rng, rejections = np.random.default_rng(2), []
    for _ in range(40):
        high = rng.random(100) < 0.5
        outcomes = draw_outcomes(rng, 0.6 * high)
        tests = [rng.permutation(100)[:30] for _ in range(8)]
        logrank = build_logrank(outcomes, high, tests)
        ratio = logrank.estimate_hazard_ratio(hazard_ratio(outcomes, high).value)
        rejections.append(logrank.compute_p() < 0.05)
        assert (ratio.low > 1 or ratio.high < 1) == rejections[-1]
    assert 5 < sum(rejections) < 35


def test_hazard_ratio_interval_of_one_large_test_set_is_walds():
    rng = np.random.default_rng(3)
    high, test = rng.random(2001) < 0.5, np.arange(2000)
    outcomes = draw_outcomes(rng, 0.7 * high)
    expected = hazard_ratio(outcomes.take(test), high[test])
    actual = build_logrank(outcomes, high, [test]).estimate_hazard_ratio(expected.value)
    assert actual == pytest.approx(expected, rel=1e-3)


def test_infinite_hazard_ratio_has_a_finite_lower_limit():
    high = np.arange(41) < 20
    logrank = build_logrank(Outcomes(np.arange(1.0, 42), high), high, [np.arange(40)])
    ratio = logrank.estimate_hazard_ratio(np.inf)
    assert 1 < ratio.low < 100 and ratio.high == np.inf


def test_permutation_p_counts_the_observed_statistic_and_ties():
    z = np.array([2.0, -3, 2, 1, np.nan])
    assert compute_permutation_p(z) == 3 / 5
    assert compute_permutation_p(z, positive_only=True) == 2 / 5
    assert compute_permutation_p(-z, positive_only=True) == 1


def test_added_value_of_one_test_set_approximates_the_likelihood_ratio_test():
    rng = np.random.default_rng(4)
    x = rng.standard_normal((601, 3))
    x[:, 2] += x[:, 0]
    outcomes, test = draw_outcomes(rng, x @ [0.7, 0.3, 0.15]), np.arange(600)
    frame = pd.DataFrame(x, columns=list("abc")).assign(time=outcomes.time, event=outcomes.event).iloc[test]
    full, reduced = (CoxPHFitter().fit(data, "time", "event") for data in (frame, frame.drop(columns="c")))
    p = compute_added_value_p(outcomes, x[:, :2], [test], [x[test, 2:]])
    assert chi2.isf(p, 1) == pytest.approx(2 * (full.log_likelihood_ - reduced.log_likelihood_), rel=0.05)
    assert compute_added_value_p(outcomes, x[:, :2], [test], [-x[test, 2:]]) == 1
    assert compute_added_value_p(outcomes, x[:, :2], [test], [x[test, :2] @ [[2], [-1]]]) == 1


@pytest.mark.parametrize("effect", [0, 0.5])
def test_added_value_is_found_only_beyond_the_covariates(effect):
    rng, n_cohorts, n_significant = np.random.default_rng(5), 200 if effect == 0 else 30, 0
    for _ in range(n_cohorts):
        covariates, extra = rng.standard_normal((150, 3)), rng.standard_normal(150)
        outcomes = draw_outcomes(rng, covariates[:, 0] + effect * extra)
        tests = [rng.permutation(150)[:45] for _ in range(8)]
        risks = [(covariates[:, :1] + extra[:, None])[test] for test in tests]
        n_significant += compute_added_value_p(outcomes, covariates, tests, risks) < 0.05
    if effect:
        assert n_significant >= 0.8 * n_cohorts
    else:
        assert n_significant <= binom.ppf(0.95, n_cohorts, 0.025)
