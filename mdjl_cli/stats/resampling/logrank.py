"""The log-rank test of a run's risk groups, and the hazard ratio interval that inverts it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.groups import HazardRatio
from mdjl_cli.stats.resampling.score_tests import (
    combine_scores,
    compute_normal_p,
    compute_score_correlations,
    compute_variance_of_sum,
)
from mdjl_cli.stats.risk_sets import RiskSets
from mdjl_cli.stats.score import NORMAL_QUANTILE

# Dichotomising a normal risk scales the correlation between splits by 2 / pi. The null distribution is
# skewed, which needs a larger factor; scripts/bench_intervals.py measures the false positive rate.
GROUP_ATTENUATION = 0.85
MAX_LOG_RATIO = 15.0  # a confidence limit beyond this is reported as 0 or infinite


class LogRankTerms(NamedTuple):
    """The (events,) terms of one test set's log-rank statistic.

    Attributes:
        is_high: whether the patient with the event is in the high-risk group.
        high_fraction: the high-risk group's fraction of the event's risk set.
        tie_factor: the hypergeometric correction of the variance for tied events.
    """

    is_high: np.ndarray
    high_fraction: np.ndarray
    tie_factor: np.ndarray

    @classmethod
    def from_groups(cls, outcomes: Outcomes, high: np.ndarray) -> Self:
        """Compute the terms for the (n,) mask `high`, within strata and from each patient's entry."""
        if not outcomes.event.any():
            return cls(*np.zeros((3, 0)))
        risk_sets = RiskSets(outcomes)
        n_at_risk = risk_sets.sum_at_risk(np.ones(len(high)))
        n_tied = risk_sets.sum_tied(np.ones(len(n_at_risk)))
        return cls(
            high[risk_sets.event_rows].astype(float),
            risk_sets.sum_at_risk(high.astype(float)) / n_at_risk,
            (n_at_risk - n_tied) / np.maximum(n_at_risk - 1, 1),
        )

    def compute_score(self, log_ratio: float = 0.0) -> tuple[float, float]:
        """Return the observed minus expected high-risk events under `log_ratio`, and their variance."""
        expected = expit(logit(self.high_fraction) + log_ratio) if log_ratio else self.high_fraction
        return float(np.sum(self.is_high - expected)), float(self.tie_factor @ (expected * (1 - expected)))


@dataclass(frozen=True)
class ResampledLogRank:
    """The log-rank statistics of a run's test sets.

    Attributes:
        correlations: see `compute_score_correlations`.
        pooled: true if the only test set concatenates the out-of-fold predictions of all folds.
    """

    terms: list[LogRankTerms]
    correlations: np.ndarray
    pooled: bool

    @classmethod
    def from_test_sets(
        cls,
        outcomes: Sequence[Outcomes],
        high: Sequence[np.ndarray],
        tested: np.ndarray,
        pooled: bool = False,
        selects_features: bool = True,
    ) -> Self:
        """Build the statistics from each test set's `outcomes` and `high` mask, and the test mask."""
        terms = [LogRankTerms.from_groups(*test_set) for test_set in zip(outcomes, high, strict=True)]
        return cls(
            terms, compute_score_correlations(tested, pooled, selects_features, GROUP_ATTENUATION), pooled
        )

    def compute_z(self) -> float:
        """Compute the run's z statistic: positive if the high-risk group has earlier events."""
        scores, variances = np.array([terms.compute_score() for terms in self.terms]).T
        return combine_scores(scores, variances, self.correlations)

    def compute_p(self) -> float:
        """Compute the two-sided p-value. Pooling biases risks downwards, so a negative pooled z gives 1."""
        return compute_normal_p(self.compute_z(), positive_only=self.pooled)

    def estimate_hazard_ratio(self, value: float) -> HazardRatio:
        """Return the estimate `value` with the ratios that the test does not reject as its 95% interval.

        The interval excludes 1 exactly when `compute_p` is below `ALPHA`, and is defined even where a
        test set has a group without events.
        """
        variances = np.array([terms.compute_score()[1] for terms in self.terms])
        if np.isnan(value) or not variances.any():
            return HazardRatio(value)
        inflation = compute_variance_of_sum(variances, self.correlations) / variances.sum()
        merged = LogRankTerms(*map(np.concatenate, zip(*self.terms, strict=True)))
        margin = NORMAL_QUANTILE * np.sqrt(inflation)
        low, high = _solve_for_z(merged, margin), _solve_for_z(merged, -margin)
        if self.pooled and value < 1:  # shifted so that it is at least the upper limit of a ratio of 1
            high = high / value if value else np.inf
        return HazardRatio(value, min(low, value), max(high, value))


def _solve_for_z(terms: LogRankTerms, z: float) -> float:
    """Find the hazard ratio under which the standardised score of `terms` equals `z`."""
    from scipy.optimize import brentq

    def compute_excess(log_ratio: float) -> float:
        score, variance = terms.compute_score(log_ratio)
        return score - z * np.sqrt(variance)

    if compute_excess(-MAX_LOG_RATIO) <= 0:
        return 0.0
    if compute_excess(MAX_LOG_RATIO) >= 0:
        return np.inf
    return float(np.exp(brentq(compute_excess, -MAX_LOG_RATIO, MAX_LOG_RATIO, xtol=1e-9)))
