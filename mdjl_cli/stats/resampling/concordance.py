"""Intervals and paired tests for Harrell's C over resampled fits.

The estimand is the method's expected C-index on new patients, for the training size of a split.
scripts/bench_intervals.py measures the coverage of the intervals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.intervals import compute_proportion_interval, compute_two_sided_p
from mdjl_cli.stats.ranking import compute_jackknife_concordance
from mdjl_cli.stats.resampling.instability import compute_instability, standardize_test_risks
from mdjl_cli.stats.resampling.out_of_fold import get_pool_inflation
from mdjl_cli.stats.resampling.splits import (
    Estimate,
    average_over_pairs,
    build_test_mask,
    compute_sample_sd,
    compute_split_correlation,
    compute_split_overlaps,
    compute_student_estimate,
    compute_variance_of_mean,
)
from mdjl_cli.stats.score import ALPHA

CHANCE = 0.5
# The jackknife treats each model as fixed, but a test patient also trains the models of other splits.
# With feature selection, that multiplies its variance by about this factor.
SELECTION_INFLATION = 2.0
# Without it, the training variance is a multiple of its value on noise. The multiple rises linearly with
# the instability of the risks, and is a constant where no two splits share test patients.
MIN_TRAINING_WEIGHT, MAX_TRAINING_WEIGHT, TRAINING_WEIGHT_SLOPE = 0.3, 1.2, 3.0
DISJOINT_TRAINING_WEIGHT = 0.7
# The jackknife variance of a test set with d events is too small by a factor of about 1 + this / d.
SMALL_SAMPLE_EVENTS = 1.5
# This fraction of the between-split variance is a lower bound, which matters for test sets of unequal size.
MIN_BETWEEN_SPLIT_FRACTION = 0.5
# Above this correlation the splits hardly differ, and only the jackknife can estimate the variance.
MAX_CORRELATION = 0.5


@dataclass(frozen=True)
class ResampledConcordance:
    """Harrell's C in each test set of a run, with each patient's influence on it.

    Attributes:
        values: (test sets,) NaN where no pair is comparable.
        influence: (test sets, patients), 0 for a patient outside the test set.
        tested: (test sets, patients) bool.
        event: (patients,) true for those who have an event and are scored.
        pooled: true if the only test set concatenates the out-of-fold predictions of all folds.
        risks: (test sets, patients) standardised within each test set, and 0 outside it.
        selects_features: false if the model is known to select no features by outcome.
    """

    values: np.ndarray
    influence: np.ndarray
    tested: np.ndarray
    event: np.ndarray
    pooled: bool
    risks: np.ndarray
    selects_features: bool

    @classmethod
    def from_test_sets(
        cls,
        outcomes: Outcomes,
        tests: Sequence[np.ndarray],
        risks: Sequence[np.ndarray],
        pooled: bool = False,
        subgroup_mask: np.ndarray | None = None,
        selects_features: bool = True,
    ) -> Self:
        """Compute Harrell's C and its jackknife terms in each test set.

        Args:
            outcomes: those of the whole cohort.
            tests: each test set's rows of the cohort.
            risks: each test set's risks, in the order of its rows.
            pooled, selects_features: see the class.
            subgroup_mask: (patients,) bool, to compare only the members of a subgroup.
        """
        subgroup_mask = np.ones(len(outcomes), dtype=bool) if subgroup_mask is None else subgroup_mask
        values, influence = np.zeros(len(tests)), np.zeros((len(tests), len(outcomes)))
        for index, (test, risk) in enumerate(zip(tests, risks, strict=True)):
            rows = test[subgroup_mask[test]]
            values[index], influence[index, rows] = compute_jackknife_concordance(
                outcomes.take(rows), risk[subgroup_mask[test]]
            )
        tested = build_test_mask(tests, len(outcomes))
        standardized = standardize_test_risks(tests, risks, len(outcomes))
        event = outcomes.event & subgroup_mask
        return cls(values, influence, tested, event, pooled, standardized, selects_features)

    def estimate_mean(self) -> Estimate:
        """Return the mean C-index with its 95% interval on the logit scale, and the p-value against 0.5."""
        values, error, n_events = self.compute_standard_error()
        mean = float(values.mean()) if len(values) else np.nan
        if np.isnan(error):
            return Estimate(len(values), mean, compute_sample_sd(values))
        interval = compute_proportion_interval(mean, error, n_events)
        estimate = Estimate(
            len(values), mean, compute_sample_sd(values), interval.low, interval.high, interval.p
        )
        if self._pooling_bias_bound:
            return estimate._replace(high=min(interval.high + self._pooling_bias_bound, 1.0), p=1.0)
        return estimate

    def estimate_difference(self, other: Self, alpha: float = ALPHA) -> Estimate:
        """Return the paired difference from `other`, which has the same test sets, tested against 0."""
        paired = replace(
            self,
            values=self.values - other.values,
            influence=self.influence - other.influence,
            risks=self.risks - other.risks,
            selects_features=self.selects_features or other.selects_features,
        )
        values, error, n_events = paired.compute_standard_error()
        if np.isnan(error):
            return Estimate(
                len(values), float(values.mean()) if len(values) else np.nan, compute_sample_sd(values)
            )
        estimate = compute_student_estimate(values, error, n_events - 1, (-1.0, 1.0), alpha)
        if not error or not (self._pooling_bias_bound or other._pooling_bias_bound):
            return estimate
        lower, upper = estimate.mean - other._pooling_bias_bound, estimate.mean + self._pooling_bias_bound
        return estimate._replace(
            low=max(estimate.low - other._pooling_bias_bound, -1.0),
            high=min(estimate.high + self._pooling_bias_bound, 1.0),
            p=compute_two_sided_p(float(np.clip(0, lower, upper)), error, n_events - 1),
        )

    @property
    def _pooling_bias_bound(self) -> float:
        """The distance of a pooled C-index below 0.5. Pooling can cause it, so intervals widen by it."""
        return max(CHANCE - float(self.values[0]), 0.0) if self.pooled else 0.0

    def compute_standard_error(self) -> tuple[np.ndarray, float, int]:
        """Return the defined values, the standard error of their mean, and the event count.

        The variance is the larger of two estimates. The one from the jackknife is precise with few splits,
        but models the training variance; the between-split variance observes it, but is noisy.
        """
        defined = ~np.isnan(self.values)
        values, tested = self.values[defined], self.tested[defined]
        n_events = int(np.count_nonzero(self.event & tested.any(axis=0)))
        if n_events < 2 or (len(values) < 2 and not self.pooled):
            return values, np.nan, n_events
        test_variance = float(np.sum(self.influence[defined].mean(axis=0) ** 2))
        if self.pooled:
            return values, float(np.sqrt(get_pool_inflation(self.selects_features) * test_variance)), n_events
        correlation = min(compute_split_correlation(tested), MAX_CORRELATION)
        between_split_variance = compute_variance_of_mean(values, correlation, self.selects_features)
        if self.selects_features:
            variance = max(SELECTION_INFLATION * test_variance, between_split_variance)
        else:
            correction = 1 + SMALL_SAMPLE_EVENTS * len(values) / np.count_nonzero(tested & self.event)
            variance = max(
                correction * (test_variance + self._estimate_training_variance(defined)),
                MIN_BETWEEN_SPLIT_FRACTION * between_split_variance,
            )
        return values, float(np.sqrt(variance)), n_events

    def _estimate_training_variance(self, defined: np.ndarray) -> float:
        """Estimate the variance of the mean over the `defined` splits that the jackknife omits.

        On noise, it comes from the pairs of patients whose training and test roles two splits exchange.
        """
        tested = self.tested[defined]
        overlaps = compute_split_overlaps(tested)
        exchanged_fraction = average_over_pairs(overlaps.pairs - overlaps.test * overlaps.training)
        instability = compute_instability(self.risks[defined], tested, average_over_pairs(overlaps.training))
        weight = DISJOINT_TRAINING_WEIGHT
        if not np.isnan(instability):
            weight = min(MIN_TRAINING_WEIGHT + TRAINING_WEIGHT_SLOPE * instability, MAX_TRAINING_WEIGHT)
        split_variance = np.sum(self.influence[defined] ** 2) / len(tested)
        return float(weight * exchanged_fraction * (1 - 1 / len(tested)) * split_variance)


class ChanceTest(NamedTuple):
    """The out-of-fold C-index and its one-sided p-value against 0.5; NaN with too few events."""

    c_index: float
    p: float

    @property
    def is_significant(self) -> bool:
        """Whether the C-index is significantly above 0.5 at level `ALPHA`."""
        return self.p < ALPHA


def run_chance_test(outcomes: Outcomes, risk: np.ndarray, fold: np.ndarray) -> ChanceTest:
    """Test the C-index of out-of-fold risks against 0.5, accounting for overlapping training sets.

    Only patients of one fold are compared, so the folds' models may differ in scale and centre.

    Args:
        outcomes: the patients' outcomes.
        risk: (n,) each from a model that was fitted without the patient's fold.
        fold: (n,) each patient's fold; every fold needs comparable pairs.
    """
    tests = [np.flatnonzero(fold == fold_id) for fold_id in np.unique(fold)]
    estimate = ResampledConcordance.from_test_sets(
        outcomes, tests, [risk[test] for test in tests]
    ).estimate_mean()
    return ChanceTest(estimate.mean, estimate.p / 2 if estimate.mean > CHANCE else 1 - estimate.p / 2)
