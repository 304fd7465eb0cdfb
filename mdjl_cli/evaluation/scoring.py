"""Score the stored predictions of one test set against the outcomes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdjl_cli.evaluation.records import SplitResult
from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.censoring import compute_population_weights
from mdjl_cli.stats.competing_risks import compute_gray_p, estimate_curve
from mdjl_cli.stats.curves import compute_brier_losses, predict_null_survival, select_evaluation_times
from mdjl_cli.stats.groups import (
    GROUP_NAMES,
    HazardRatio,
    assign_risk_groups,
    compute_lifelines_logrank_p,
    compute_median_cutoff,
    hazard_ratio,
)
from mdjl_cli.stats.kaplan_meier import KaplanMeier
from mdjl_cli.stats.labels import compute_class_scores, make_horizon_labels
from mdjl_cli.stats.metrics import AUDIT_COLUMN
from mdjl_cli.stats.ranking import c_index, time_dependent_auc, uno_c
from mdjl_cli.stats.resampling import scale_fold_risks
from mdjl_cli.stats.validation import estimate_auc

CONSTANT_RISK_TOLERANCE = 1e-8


@dataclass(frozen=True)
class Predictions:
    """Test patients who are scored together: those of one split, or of all folds of a pooled run."""

    results: list[SplitResult]
    cohort_outcomes: Outcomes
    pooled: bool

    def has_field(self, name: str) -> bool:
        """Return whether the `SplitResult` field `name` is set in every split."""
        return all(getattr(result, name) is not None for result in self.results)

    def get_split_values(self, name: str) -> list[Any]:
        """Return each split's value of the field `name`."""
        return [getattr(result, name) for result in self.results]

    def concatenate_field(self, name: str) -> np.ndarray:
        """Concatenate the per-patient field `name` over all splits."""
        return np.concatenate(self.get_split_values(name), axis=-1)

    def repeat_field(self, name: str) -> np.ndarray:
        """Repeat the per-split field `name` for each of the split's test patients."""
        return np.repeat(self.get_split_values(name), [len(result.test) for result in self.results])

    @cached_property
    def rows(self) -> np.ndarray:
        """The patients' rows in the cohort."""
        return self.concatenate_field("test")

    @cached_property
    def outcomes(self) -> Outcomes:
        """The test patients' outcomes."""
        return self.cohort_outcomes.take(self.rows)

    @cached_property
    def margin(self) -> np.ndarray:
        """Each risk minus its model's cutoff. A classifier predicts the event where this is above 0."""
        return self.concatenate_field("risk").astype(float) - self.repeat_field("cutoff")

    @cached_property
    def risk(self) -> np.ndarray:
        """The model's risks; in a pooled run, on the scale that is common to all folds."""
        return self._concatenate_risks("risk", "training_risk").astype(float)

    @cached_property
    def clinical_risk(self) -> np.ndarray | None:
        """The risks of the covariate-only model, scaled like `risk`; None if there is no such model."""
        if not self.has_field("clinical_risk"):
            return None
        return self._concatenate_risks("clinical_risk", "clinical_training_risk")

    def _concatenate_risks(self, test_field: str, training_field: str) -> np.ndarray:
        if self.pooled and self.has_field(training_field):
            return scale_fold_risks(self.get_split_values(test_field), self.get_split_values(training_field))
        return self.concatenate_field(test_field)

    @cached_property
    def high(self) -> np.ndarray:
        """The mask of the high-risk group: above the median of a split, or above 0 in a pooled run."""
        if not self.pooled:
            return self.risk > compute_median_cutoff(self.risk)
        return (self.margin if self.has_field("horizon") else self.risk) > 0

    @property
    def group_names(self) -> tuple[str, ...]:
        """The names of the risk groups, by ascending risk."""
        return GROUP_NAMES[3 if self.has_field("tertile_cutoffs") else 2]

    @cached_property
    def groups(self) -> np.ndarray:
        """Each patient's index in `group_names`: `high`, or by the cutoffs of `risk_groups=3`."""
        if not self.has_field("tertile_cutoffs"):
            return self.high.astype(int)
        pairs = zip(self.get_split_values("risk"), self.get_split_values("tertile_cutoffs"), strict=True)
        return np.concatenate([assign_risk_groups(risk, cutoffs) for risk, cutoffs in pairs])

    def get_design_columns(self) -> dict[str, np.ndarray]:
        """Return the columns that the design adds to `predictions.csv`."""
        outcomes = self.outcomes
        competing = None if outcomes.competing is None else outcomes.competing.astype(int)
        columns = {"entry": outcomes.entry, "competing": competing, "stratum": outcomes.stratum}
        return {name: values for name, values in columns.items() if values is not None}

    def compute_incidence_complement(self, times: np.ndarray) -> np.ndarray:
        """Compute 1 minus the (patients, `times`) cumulative incidence of calibrated splits."""
        return np.concatenate([result.curves.compute_incidence_complement(times) for result in self.results])

    @cached_property
    def _training_outcomes(self) -> Outcomes:
        return self.cohort_outcomes if self.pooled else self.cohort_outcomes.take(self.results[0].train)

    def score_at(self, time: float) -> dict[str, float]:
        """Compute the AUC, the Brier score, and the observed and predicted event probability at `time`."""
        outcomes, times = self.outcomes, np.array([time])
        observed = estimate_curve(outcomes)
        scores = {
            "auc": estimate_auc(outcomes, self.risk, time).value,
            "observed": float(observed.get_incidence(time)),
        }
        if self.has_field("log_hazard"):
            survival = self.compute_incidence_complement(times)
            weights = compute_population_weights(outcomes, time)
            scores["predicted"] = 1 - float(np.average(survival[:, 0], weights=weights))
            scores["brier"] = compute_brier_losses(observed, outcomes, survival, times).mean()
        is_supported = observed.is_identified(time) and time <= self._training_outcomes.time.max()
        return scores if is_supported else dict.fromkeys(scores, np.nan)

    @cached_property
    def hazard_ratio(self) -> HazardRatio:
        """The hazard ratio of the high-risk against the low-risk group."""
        return hazard_ratio(self.outcomes, self.high)

    def compute_scores(self) -> dict[str, Any]:
        """Compute every metric that these predictions allow, by column name."""
        outcomes = self.outcomes
        harrell, logrank = c_index(outcomes, self.risk), compute_lifelines_logrank_p(outcomes, self.high)
        scores = {
            "c_index": harrell.value,
            "logrank_p": logrank.value,
            "hazard_ratio": self.hazard_ratio.value,
            **self._compute_time_dependent_scores(),
        }
        if outcomes.competing is not None:
            scores["gray_p"] = compute_gray_p(outcomes, self.high).value
        if self.has_field("horizon"):
            horizon = self.repeat_field("horizon")
            scores["horizon"] = np.median(horizon)
            scores |= compute_class_scores(make_horizon_labels(outcomes, horizon), self.risk, self.margin > 0)
        if self.clinical_risk is not None:
            scores["clinical_c_index"] = c_index(outcomes, self.clinical_risk).value
            scores["omics_gain"] = harrell.value - scores["clinical_c_index"]
        if self.has_field("epoch_risks") and not self.pooled:
            by_epoch = [c_index(outcomes, risk).value for risk in self.concatenate_field("epoch_risks")]
            scores[AUDIT_COLUMN] = np.fmax.reduce([harrell.value, *by_epoch]) - harrell.value
        reasons = {"c_index": harrell.reason, "logrank_p": logrank.reason}
        scores["undefined"] = "; ".join(f"{name}: {reason}" for name, reason in reasons.items() if reason)
        return scores

    @property
    def notes(self) -> list[str]:
        """Warnings about these predictions, for the summary's `notes` column."""
        is_constant = len(self.risk) > 1 and np.ptp(self.risk) < CONSTANT_RISK_TOLERANCE
        return ["The risks are constant or nearly constant"] if is_constant else []

    def _compute_time_dependent_scores(self) -> dict[str, Any]:
        outcomes = self.outcomes
        reference = KaplanMeier(self._training_outcomes)
        times, is_truncated = select_evaluation_times(outcomes.time, reference.times[-1])
        scores = dict.fromkeys(["uno_c", "time_auc", "scored_from", "scored_until"], np.nan)
        if len(times) and np.isfinite(self.risk).all():
            scores |= {
                "uno_c": uno_c(reference, outcomes, self.risk, times[-1]).value,
                "time_auc": time_dependent_auc(reference, outcomes, self.risk, times).value,
                "scored_from": times[0],
                "scored_until": times[-1],
            }
            if self.has_field("log_hazard"):
                curves = self.compute_incidence_complement(times)
                null_curves = predict_null_survival(self._training_outcomes, outcomes, times)
                for name, survival in [("brier", curves), ("brier_km", null_curves)]:
                    scores[name] = compute_brier_losses(reference, outcomes, survival, times).mean()
        return scores | {"horizons_cut": is_truncated}
