"""Coverage and type I error in the hardest settings of scripts/bench_intervals.py, with other seeds."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

from mdjl_cli.stats.folds import assign_stratified_folds
from mdjl_cli.stats.resampling import run_chance_test

N_COHORTS = 300
# A procedure with a true error rate of 5% exceeds this observed rate with probability 0.05.
MAX_ERROR_RATE = binom.ppf(0.95, N_COHORTS, 0.05) / N_COHORTS


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    import bench_intervals

    return bench_intervals


@pytest.mark.parametrize(
    ("view", "signal", "protocol"),
    [
        ("wide", "null", "holdout n=20"),
        ("narrow", "strong", "holdout n=5"),
        ("sparse", "strong", "holdout n=20"),
        ("wide", "null", "groups, two sites"),
        ("sparse", "null", "loo"),
    ],
)
def test_coverage_and_type_one_error_are_nominal(bench, view, signal, protocol):
    rates = bench.measure_setting(bench.Setting(view, signal, 100, 0.75), [protocol], N_COHORTS, seed=7).iloc[
        0
    ]
    assert 1 - rates["coverage"] <= MAX_ERROR_RATE
    assert rates["paired_error"] <= MAX_ERROR_RATE
    assert not rates["p_error"] > MAX_ERROR_RATE
    assert abs(rates["bias"]) < 0.025
    assert rates["width"] < (1.5 if view == "sparse" else 1.3) * rates["needed_width"]
    assert not rates["p_power"] < (0.7 if view == "sparse" else 0.8)  # selection can miss the signal


def measure_rejection_rate(bench, view, signal, n_cohorts):
    rng, passed = np.random.default_rng(0), []
    for _ in range(n_cohorts):
        outcomes, hazard = bench.draw_outcomes(rng, 100, signal, 0.5)
        x, fold = (
            bench.draw_views(rng, hazard, bench.VIEWS[view])[0],
            assign_stratified_folds(outcomes.event, 5, rng),
        )
        weights = bench.fit_splits(x, outcomes.event, fold != np.arange(5)[:, None], bench.VIEWS[view])
        passed.append(run_chance_test(outcomes, np.sum(x * weights[fold], axis=1), fold).is_significant)
    return np.mean(passed)


@pytest.mark.parametrize("view", ["single", "wide", "sparse"])
def test_chance_test_controls_type_one_error_and_has_power(bench, view):
    assert measure_rejection_rate(bench, view, "null", 400) <= 0.05
    assert measure_rejection_rate(bench, view, "strong", 50) > 0.8
