"""One external cohort's scores joined with its outcomes, and its excluded patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from mdjl_cli.patients import DataCheck, Outcomes, Study
from mdjl_cli.prediction.outcomes import convert_outcomes
from mdjl_cli.prediction.performance import Performance
from mdjl_cli.prediction.scoring import Scores
from mdjl_cli.prediction.treatment import Treatment
from mdjl_cli.stats.curves import PredictedCurves

NO_OUTCOME = "without an outcome"
NOT_SCORED = "with values that are missing or out of the model's range"


@dataclass(frozen=True)
class ScoredCohort:
    """The n patients of one cohort who have a risk and an outcome, and were not used in training.

    Attributes:
        ids: (n,) patient IDs.
        performance: their outcomes and risks, with the metrics computed from them.
        excluded: the `patient` and `reason` of every other patient that was read.
        data_check: the reading log, with its `flow` extended down to these n patients.
        notices: the warnings that accompany this cohort's results.
        standardised: the views that were standardised on this cohort.
        withheld: the reason why this cohort has no result; empty if it has one.
    """

    name: str
    ids: np.ndarray
    performance: Performance
    excluded: pd.DataFrame
    data_check: DataCheck
    simulated: bool
    notices: list[str]
    standardised: list[str] = field(default_factory=list)
    withheld: str = ""

    @classmethod
    def from_scores(
        cls,
        study: Study,
        scores: Scores,
        excluded_ids: Mapping[str, Sequence[str] | np.ndarray],
        allow_other_endpoint: bool,
        treatment: Treatment | None = None,
    ) -> Self:
        """Join `scores` with the outcomes of `study`.

        Args:
            study: all patients that were read, with outcomes.
            scores: for all or some of them.
            excluded_ids: the IDs to exclude, by reason, such as "also in the training cohort".
            allow_other_endpoint: accept an endpoint that differs from the model's.
            treatment: the arms of all patients of `study`.

        Raises:
            MdjlError: the endpoint differs from the model's, and `allow_other_endpoint` is false.
        """
        assert study.outcomes is not None
        comparable = convert_outcomes(scores.bundle, study.outcomes, study.name, allow_other_endpoint)
        ids = pd.Index(study.patients.ids)
        score_row = pd.Index(scores.patients.ids).get_indexer(ids)
        exclusions = {reason: ids.isin(patients) for reason, patients in excluded_ids.items()}
        exclusions |= {NO_OUTCOME: np.isnan(study.outcomes.time), NOT_SCORED: score_row < 0}

        reasons = np.full(len(ids), "", dtype=object)
        flow = list(study.data_check.flow) or [("patients with measurements", len(ids))]
        for reason, applies in exclusions.items():
            newly_excluded = applies & (reasons == "")
            if newly_excluded.any():
                reasons[newly_excluded] = reason
                flow.append((reason, int(newly_excluded.sum())))
        evaluated = reasons == ""
        excluded = pd.DataFrame({"patient": ids[~evaluated], "reason": reasons[~evaluated]})
        rejection_reasons = excluded["patient"].map(scores.rejected.set_index("patient")["reason"])
        excluded["reason"] = excluded["reason"].where(excluded["reason"] != NOT_SCORED, rejection_reasons)

        scores, outcomes = scores.take(score_row[evaluated]), comparable.outcomes.take(evaluated)
        if outcomes.stratum is None:
            outcomes = replace(outcomes, stratum=scores.stratum)
        covariates = list(scores.pipeline.preprocessor.encoder.columns_)
        return cls(
            name=study.name,
            ids=study.patients.ids[evaluated],
            performance=Performance(
                bundle=scores.bundle,
                outcomes=outcomes,
                risk=scores.risk,
                group=scores.group,
                group_names=scores.group_names,
                curves=scores.curves,
                clinical=study.patients.clinical.loc[evaluated, covariates],
                omics_risk=_predict_omics_risk(scores),
                clinical_risk=scores.clinical_risk,
                clinical_curves=_predict_clinical_curves(scores),
                same_unit=comparable.same_unit,
                treatment=treatment and replace(treatment, arms=treatment.arms[evaluated]),
            ),
            excluded=excluded,
            data_check=replace(study.data_check, flow=flow),
            simulated=study.simulated,
            notices=comparable.notices,
        )

    @property
    def clinical(self) -> pd.DataFrame:
        """The patients' covariates."""
        return self.performance.clinical

    @property
    def omics_risk(self) -> np.ndarray:
        """(n,) the risk with every covariate at its training mean."""
        return self.performance.omics_risk

    @property
    def outcomes(self) -> Outcomes:
        """The outcomes, in the training cohort's unit if `performance.same_unit`."""
        return self.performance.outcomes

    @property
    def is_evaluable(self) -> bool:
        """Whether there are at least two patients and one event, the minimum for any metric."""
        return len(self.ids) >= 2 and bool(self.outcomes.event.any())


def _predict_clinical_curves(scores: Scores) -> PredictedCurves | None:
    clinical = scores.bundle.clinical
    if clinical is None or clinical.calibration is None or scores.clinical_risk is None:
        return None
    return clinical.predict_curves(scores.patients, scores.clinical_risk, scores.stratum)


def _predict_omics_risk(scores: Scores) -> np.ndarray:
    """Predict with all covariates missing, which imputes their training means."""
    if scores.clinical_risk is None or not len(scores.risk):
        return scores.risk
    patients = scores.patients
    all_missing = pd.DataFrame(np.nan, patients.clinical.index, patients.clinical.columns)
    return scores.pipeline.predict_risk(replace(patients, clinical=all_missing))
