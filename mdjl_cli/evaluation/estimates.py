"""Run-level estimates from the test sets: means with intervals, the log-rank p-value and subgroup scores."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.permutations import compute_permuted_z
from mdjl_cli.evaluation.records import RunRecord, SplitResult
from mdjl_cli.evaluation.scoring import Predictions
from mdjl_cli.stats.groups import HazardRatio
from mdjl_cli.stats.metrics import METRICS
from mdjl_cli.stats.resampling import (
    Estimate,
    ResampledConcordance,
    ResampledLogRank,
    compute_defined_median,
    estimate_corrected_mean,
)
from mdjl_cli.stats.resampling.score_tests import compute_permutation_p
from mdjl_cli.stats.score import ALPHA

SUBGROUP_COLUMNS = ["column", "value", "n_patients", "n_events", "c_index", "c_index_low", "c_index_high"]
# The estimators that keep every feature. Any other, a user's own included, may select features by outcome.
NON_SELECTING_ESTIMATORS = {
    "clinical_cox",
    "ridge_cox",
    "score",
    "ensemble",
    "mdjl",
    "crossae",
    "deepsurv",
    "dlmr",
    "vaecox",
}


class Estimates:
    """The scores of a run's test sets, and the run-level estimates that follow from them.

    Attributes:
        test_sets: one per split, or a single one for a pooled run.
        scores: a row per test set.
        selects_features: whether the model may select features by outcome, which widens its intervals.
        n_permutations: the number of permutations behind `logrank_p`; 0 for the closed form.
    """

    def __init__(self, record: RunRecord, results: list[SplitResult]) -> None:
        self._record, self._results = record, results
        self.selects_features = _may_select_features(record.settings)
        self.n_permutations = 0 if results[0].permuted_high is None else len(results[0].permuted_high)
        self._outcomes = record.outcomes
        # With splits=groups, a patient without a group is in no training or test set.
        self._included_rows = np.union1d(results[0].train, results[0].test)
        members = [results] if record.pooled else [[result] for result in results]
        self.test_sets = [Predictions(group, self._outcomes, record.pooled) for group in members]
        self.scores = pd.DataFrame([predictions.compute_scores() for predictions in self.test_sets])

    def estimate_mean(self, metric: str) -> Estimate:
        """Estimate the mean of `metric`, a key of `METRICS` and a column of `scores`, with its interval."""
        if metric == "c_index":
            return self._model_concordance.estimate_mean()
        if metric == "clinical_c_index":
            return self._clinical_concordance.estimate_mean()
        if metric == "omics_gain":
            return self._model_concordance.estimate_difference(self._clinical_concordance)
        values, tested = self.scores[metric].to_numpy(float), self._model_concordance.tested
        return estimate_corrected_mean(values, tested, METRICS[metric].range, ALPHA, self.selects_features)

    def estimate_difference(self, other: Self, metric: str, alpha: float = ALPHA) -> Estimate:
        """Estimate the paired difference in `metric` from `other`, with a 1 - `alpha` interval."""
        if metric == "c_index":
            return self._model_concordance.estimate_difference(other._model_concordance, alpha)
        differences = (self.scores[metric] - other.scores[metric]).to_numpy(float)
        return estimate_corrected_mean(
            differences,
            self._model_concordance.tested,
            METRICS[metric].difference_range,
            alpha,
            self.selects_features or other.selects_features,
        )

    @cached_property
    def logrank_p(self) -> float:
        """The run's p-value for a difference between its risk groups."""
        if self.n_permutations:
            z = compute_permuted_z(self._results, self._outcomes, self.logrank)
            return compute_permutation_p(z, positive_only=self._record.pooled)
        return self.logrank.compute_p()

    @cached_property
    def hazard_ratio(self) -> HazardRatio:
        """The median hazard ratio of the high-risk against the low-risk group, with the run's interval."""
        ratios = np.array([predictions.hazard_ratio.value for predictions in self.test_sets])
        return self.logrank.estimate_hazard_ratio(compute_defined_median(ratios))

    @cached_property
    def logrank(self) -> ResampledLogRank:
        """The log-rank statistics of the test sets."""
        return ResampledLogRank.from_test_sets(
            [predictions.outcomes for predictions in self.test_sets],
            [predictions.high for predictions in self.test_sets],
            self._model_concordance.tested,
            self._record.pooled,
            self.selects_features,
        )

    def score_subgroups(self) -> pd.DataFrame:
        """Compute Harrell's C within each value of each column in `subgroups=`."""
        risks = [predictions.risk for predictions in self.test_sets]
        rows = []
        for column, values in self._record.subgroups.items():
            labels = np.array(values, dtype=object)[self._included_rows]
            for value in sorted(set(labels) - {None}):
                members = labels == value
                n_events = self._outcomes.event[self._included_rows][members].sum()
                estimate = self.compute_concordance(risks, members).estimate_mean()
                rows.append(
                    (column, value, members.sum(), n_events, estimate.mean, estimate.low, estimate.high)
                )
        return pd.DataFrame(rows, columns=SUBGROUP_COLUMNS)

    @cached_property
    def _model_concordance(self) -> ResampledConcordance:
        return self.compute_concordance([predictions.risk for predictions in self.test_sets])

    @cached_property
    def _clinical_concordance(self) -> ResampledConcordance:
        risks = [predictions.clinical_risk for predictions in self.test_sets]
        concordance = self.compute_concordance([risk for risk in risks if risk is not None])
        return replace(concordance, selects_features=False)

    def compute_concordance(
        self, risks: list[np.ndarray], subgroup_mask: np.ndarray | None = None
    ) -> ResampledConcordance:
        """Compute Harrell's C of each test set's `risks`, optionally within `subgroup_mask`."""
        tests = [np.searchsorted(self._included_rows, predictions.rows) for predictions in self.test_sets]
        outcomes = self._outcomes.take(self._included_rows)
        return ResampledConcordance.from_test_sets(
            outcomes, tests, risks, self._record.pooled, subgroup_mask, self.selects_features
        )


def _may_select_features(settings: dict[str, Any]) -> bool:
    """Return whether a run's model, or any of its tuning candidates, may select features by outcome."""
    estimator = settings["model"].get("estimator")
    estimators = {candidate.get("model.estimator", estimator) for candidate in settings.get("tune") or [{}]}
    return not estimators <= NON_SELECTING_ESTIMATORS
