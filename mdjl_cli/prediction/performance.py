"""The performance metrics of a fitted model on an external cohort, shared by `predict` and `validate`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mdjl_cli.patients import Outcomes
from mdjl_cli.prediction.added_value import describe_added_value, estimate_added_value
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.treatment import Treatment
from mdjl_cli.stats import groups
from mdjl_cli.stats import validation as stats
from mdjl_cli.stats.competing_risks import compute_gray_p
from mdjl_cli.stats.curves import PredictedCurves
from mdjl_cli.stats.ranking import NO_PAIRS
from mdjl_cli.stats.score import NAN, NORMAL_QUANTILE, Interval, Score
from mdjl_cli.stats.treatment import TreatmentEffects


@dataclass(frozen=True)
class Performance:
    """The metrics of n predictions against their outcomes. Each is computed once, on first access.

    Attributes:
        outcomes: without missing values.
        risk: (n,) higher is worse.
        group: (n,) each patient's index in `group_names`, by the training cohort's cut-offs.
        group_names: from the lowest risk.
        curves: the patients' predicted curves.
        clinical: the patients' covariates.
        omics_risk: (n,) the risk with every covariate at its training mean.
        clinical_risk: (n,) from the covariate-only model; None without covariates.
        clinical_curves: that model's curves; None if it has none.
        same_unit: whether `outcomes` are known to be in the training cohort's time unit.
        treatment: the patients' arms; None without `treatment=`.
    """

    bundle: Bundle
    outcomes: Outcomes
    risk: np.ndarray
    group: np.ndarray
    group_names: tuple[str, ...]
    curves: PredictedCurves
    clinical: pd.DataFrame
    omics_risk: np.ndarray
    clinical_risk: np.ndarray | None
    clinical_curves: PredictedCurves | None
    same_unit: bool
    treatment: Treatment | None = None

    @property
    def is_high_risk(self) -> np.ndarray:
        """(n,) true for the highest risk group."""
        return self.group == len(self.group_names) - 1

    @property
    def group_labels(self) -> np.ndarray:
        """(n,) the name of each patient's risk group."""
        return np.array(self.group_names)[self.group]

    def predict_event_free(self, times: np.ndarray) -> np.ndarray:
        """Predict 1 minus the (n, times) cumulative incidence, which the metrics take as survival."""
        return self.curves.compute_incidence_complement(times)

    @property
    def has_omics_and_covariates(self) -> bool:
        """Whether there are covariates, and a score to which they can be compared."""
        return self.clinical_risk is not None and bool(np.ptp(self.omics_risk))

    @cached_property
    def omics_hazard_ratio_per_sd(self) -> Interval:
        """The covariate-adjusted hazard ratio of `omics_risk`, whose `p` is the likelihood-ratio test's."""
        if not self.has_omics_and_covariates:
            return Interval(NAN)
        return estimate_added_value(self.outcomes, self.omics_risk, self.clinical)

    @property
    def omics_lr_p(self) -> float:
        """The p-value of the likelihood-ratio test of the omics score, given the covariates."""
        return self.omics_hazard_ratio_per_sd.p

    @cached_property
    def treatment_effects(self) -> TreatmentEffects | None:
        """The treatment's hazard ratio in each risk group and its interaction test; None without one."""
        if self.treatment is None:
            return None
        return self.treatment.estimate_effects(self.outcomes, self.risk, self.group, len(self.group_names))

    @cached_property
    def gray_p(self) -> Score | None:
        """The p-value of Gray's test between the risk groups; None without competing events."""
        return None if self.outcomes.competing is None else compute_gray_p(self.outcomes, self.group)

    @cached_property
    def c_index(self) -> Interval:
        """Harrell's C of `risk`."""
        return stats.estimate_c_index(self.outcomes, self.risk)

    @cached_property
    def clinical_metrics(self) -> dict[str, Interval]:
        """The `clinical_c_index` and the paired `c_index_gain` over it; empty without `clinical_risk`."""
        if self.clinical_risk is None:
            return {}
        return {
            "clinical_c_index": stats.estimate_c_index(self.outcomes, self.clinical_risk),
            "c_index_gain": stats.estimate_c_index_gain(self.outcomes, self.risk, self.clinical_risk),
        }

    @cached_property
    def logrank_p(self) -> Score:
        """The p-value of the log-rank test between the risk groups."""
        return groups.compute_logrank_p(self.outcomes, self.group)

    @cached_property
    def hazard_ratio(self) -> Interval:
        """The hazard ratio of the high-risk against the low-risk group, with their log-rank p-value."""
        compared = self.is_high_risk | (self.group == 0)
        outcomes, is_high_risk = self.outcomes.take(compared), self.is_high_risk[compared]
        value, low, high = groups.hazard_ratio(outcomes, is_high_risk)
        error = np.log(high / low) / (2 * NORMAL_QUANTILE) if 0 < low < high < np.inf else NAN
        return Interval(value, low, high, error, groups.compute_logrank_p(outcomes, is_high_risk).value)

    @cached_property
    def brier_scores(self) -> tuple[Interval, Interval, np.ndarray]:
        """The integrated Brier scores of the model and of Kaplan-Meier, and their time grid."""
        return stats.estimate_brier_scores(
            self.outcomes, self.predict_event_free, self.bundle.training.longest_follow_up
        )

    def to_table(self) -> pd.DataFrame:
        """Build the table of validation.csv: `metric`, `estimate`, `low`, `high` and `note`."""
        rows = [
            ("c_index", self.c_index, NO_PAIRS if np.isnan(self.c_index.value) else ""),
            ("hazard_ratio", self.hazard_ratio, self.logrank_p.reason),
            ("logrank_p", Interval(self.logrank_p.value), self.logrank_p.reason),
        ]
        if self.gray_p is not None:
            rows.append(("gray_p", Interval(self.gray_p.value), self.gray_p.reason))
        if self.same_unit:
            model, kaplan_meier, times = self.brier_scores
            span = f"from time {times[0]:g} to {times[-1]:g}" if len(times) else "no time in both follow-ups"
            rows += [("brier", model, span), ("brier_km", kaplan_meier, span)]
        notes = {"clinical_c_index": "the covariates alone", "c_index_gain": "over those"}
        rows += [(metric, estimate, notes[metric]) for metric, estimate in self.clinical_metrics.items()]
        if self.has_omics_and_covariates:
            ratio = self.omics_hazard_ratio_per_sd
            rows.append(("omics_hazard_ratio_per_sd", ratio, "adjusted for the covariates"))
            rows.append(("omics_lr_p", Interval(ratio.p), describe_added_value(ratio)))
        if self.treatment is not None and self.treatment_effects is not None:
            note = f"{self.treatment.column} by risk"
            rows.append(("interaction_p", Interval(self.treatment_effects.interaction_p), note))
        return pd.DataFrame(
            [(metric, estimate.value, estimate.low, estimate.high, note) for metric, estimate, note in rows],
            columns=["metric", "estimate", "low", "high", "note"],
        )
