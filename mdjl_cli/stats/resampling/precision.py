"""Predict the width of a run's C-index interval from the outcomes and the splits, before any fit."""

from collections.abc import Sequence

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.intervals import compute_proportion_interval
from mdjl_cli.stats.resampling.concordance import CHANCE, ResampledConcordance

MAX_DRAWS = 5
DRAWN_PATIENTS = 1000  # a larger cohort needs fewer draws for the same precision


def estimate_interval_margin(outcomes: Outcomes, tests: Sequence[np.ndarray], pooled: bool) -> float:
    """Estimate the half-width of the 95% interval for a weak model; NaN if a run would have no interval.

    The run's own rule is applied to random risks, which correlate between splits as those of a linear
    model fitted to noise do.

    Args:
        outcomes: those of the patients in any split.
        tests: each split's test rows of `outcomes`.
        pooled: true if all test patients are scored together.
    """
    tests = [np.concatenate(tests)] if pooled else tests
    rng, margins = np.random.default_rng(0), []
    for _ in range(min(1 + DRAWN_PATIENTS // len(outcomes), MAX_DRAWS)):
        shared_risk, risks = rng.standard_normal(len(outcomes)), []
        for test in tests:
            test_fraction = len(test) / len(outcomes)
            noise = np.sqrt(test_fraction) * rng.standard_normal(len(test))
            risks.append(np.sqrt(1 - test_fraction) * shared_risk[test] + noise)
        concordance = ResampledConcordance.from_test_sets(
            outcomes, tests, risks, pooled, selects_features=False
        )
        _, error, n_events = concordance.compute_standard_error()
        margins.append(compute_proportion_interval(CHANCE, error, n_events).high - CHANCE)
    return float(np.mean(margins))
