"""Run-level analyses of the clinical design: Gray's test, treatment, batches and scores at `times`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.estimates import Estimates
from mdjl_cli.evaluation.records import RunRecord, SplitResult
from mdjl_cli.evaluation.scoring import Predictions
from mdjl_cli.stats.competing_risks import compute_gray_terms
from mdjl_cli.stats.resampling import ResampledConcordance, build_test_mask, estimate_corrected_mean
from mdjl_cli.stats.resampling.score_tests import combine_scores, compute_normal_p, compute_score_correlations
from mdjl_cli.stats.risk_calibration import compute_risk_scale
from mdjl_cli.stats.score import ALPHA
from mdjl_cli.stats.treatment import TREATMENT_COLUMNS, TreatmentEffects, estimate_treatment_effects

BATCH_COLUMNS = ["column", "n_batches", "c_index", "c_index_low", "c_index_high", "difference", "differs"]
HISTORY_COLUMNS = ["split", "phase", "epoch", "loss"]
MIN_BATCH_DIFFERENCE = 0.02


def average_held_out_risks(test_sets: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Reduce overlapping test sets to one observation per patient.

    Returns:
        The cohort rows of the tested patients; the mean of each one's risks, which are standardised within
        each test set; and the risk group nearest to the mean of each one's group indices.
    """
    rows, index, counts = np.unique(
        np.concatenate([test_set.rows for test_set in test_sets]), return_inverse=True, return_counts=True
    )
    risks = [(item.risk - item.risk.mean()) / compute_risk_scale(item.risk) for item in test_sets]
    risk = np.bincount(index, np.concatenate(risks)) / counts
    mean_group = np.bincount(index, np.concatenate([test_set.groups for test_set in test_sets])) / counts
    return rows, risk, np.rint(mean_group + 1e-9 * np.sign(risk)).astype(int)


def build_history(results: Sequence[SplitResult]) -> pd.DataFrame:
    """Tabulate a network's training loss per split, phase and epoch (from 1); empty for other models."""
    parts = []
    for result in results:
        if result.loss_phases is None or result.loss_history is None:
            continue
        phase, epoch = np.nonzero(~np.isnan(result.loss_history))
        columns = result.split, result.loss_phases[phase], epoch + 1, result.loss_history[phase, epoch]
        parts.append(pd.DataFrame(dict(zip(HISTORY_COLUMNS, columns, strict=True))))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=HISTORY_COLUMNS)


class DesignAnalyses:
    """The analyses that a run's design and settings call for. A table that does not apply has no rows."""

    def __init__(self, record: RunRecord, results: list[SplitResult], estimates: Estimates) -> None:
        self._record, self._estimates, self._test_sets = record, estimates, estimates.test_sets
        self._included_rows = np.union1d(results[0].train, results[0].test)
        self._tests = [np.searchsorted(self._included_rows, test_set.rows) for test_set in self._test_sets]
        self._tested = build_test_mask(self._tests, len(self._included_rows))

    def summarise(self) -> dict[str, Any]:
        """Return the columns that these analyses add to `summary.csv`."""
        columns: dict[str, Any] = {}
        if self._record.competing is not None:
            columns |= {"n_competing_events": sum(self._record.competing), "gray_p": self._compute_gray_p()}
        if self._record.treatment is not None:
            columns["interaction_p"] = self.treatment.interaction_p
        if self.batches["differs"].any():
            row = min(
                self.batches[self.batches["differs"]].to_dict("records"), key=lambda row: row["c_index"]
            )
            columns |= {f"within_batch_{name}": row[name] for name in ["column", *BATCH_COLUMNS[2:5]]}
        return columns

    def _compute_gray_p(self) -> float:
        """Combine the Gray statistics of the test sets' median splits, as for the log-rank test."""
        terms = [compute_gray_terms(test_set.outcomes, test_set.high) for test_set in self._test_sets]
        scores, variances = np.array([(score[-1], max(variance[-1, -1], 0)) for score, variance in terms]).T
        pooled = self._record.pooled
        correlations = compute_score_correlations(self._tested, pooled, self._estimates.selects_features)
        return compute_normal_p(combine_scores(scores, variances, correlations), positive_only=pooled)

    @cached_property
    def treatment(self) -> TreatmentEffects:
        """The treatment analysis, in which each tested patient counts once."""
        record = self._record
        if record.treatment is None:
            return TreatmentEffects(pd.DataFrame(columns=TREATMENT_COLUMNS), np.nan)
        rows, risk, groups = average_held_out_risks(self._test_sets)
        treatment = np.array(record.treatment, dtype=object)
        if len(set(treatment[rows]) - {None, record.treatment_reference}) == 0 or (
            record.treatment_reference not in treatment[rows]
        ):
            return TreatmentEffects(pd.DataFrame(columns=TREATMENT_COLUMNS), np.nan)
        return estimate_treatment_effects(
            record.outcomes.take(rows),
            risk,
            groups,
            self._test_sets[0].group_names,
            treatment[rows],
            record.treatment_reference,
        )

    @cached_property
    def batches(self) -> pd.DataFrame:
        """Harrell's C over the pairs within a batch, per batch column, and its difference from the run's."""
        risks = [test_set.risk for test_set in self._test_sets]
        overall = self._estimates.compute_concordance(risks) if self._record.batches else None
        rows = []
        for column, labels in self._record.batches.items():
            assert overall is not None
            stratum = np.array([label or "" for label in labels])
            outcomes = replace(self._record.outcomes, stratum=stratum).take(self._included_rows)
            within = ResampledConcordance.from_test_sets(
                outcomes, self._tests, risks, self._record.pooled, None, self._estimates.selects_features
            )
            estimate, difference = within.estimate_mean(), within.estimate_difference(overall)
            differs = abs(difference.mean) >= MIN_BATCH_DIFFERENCE and difference.p < ALPHA
            batch_count = len(set(labels) - {None})
            rows.append(
                (column, batch_count, estimate.mean, estimate.low, estimate.high, difference.mean, differs)
            )
        return pd.DataFrame(rows, columns=BATCH_COLUMNS).astype({"differs": bool})

    @cached_property
    def scores_at_times(self) -> pd.DataFrame:
        """Per value of `times=`, the mean over test sets of each score of `Predictions.score_at`."""
        rows = []
        for time in self._record.times:
            scores = pd.DataFrame([test_set.score_at(time) for test_set in self._test_sets])
            row = {"time": time}
            for name, values in scores.items():
                estimate = estimate_corrected_mean(
                    values.to_numpy(float), self._tested, (0.0, 1.0), ALPHA, self._estimates.selects_features
                )
                row |= {str(name): estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
            rows.append(row)
        return pd.DataFrame(rows)
