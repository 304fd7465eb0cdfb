"""Compute a risk for each new patient who passes the input checks, and a rejection reason for the others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, truncate_list
from mdjl_cli.io.strata import get_strata
from mdjl_cli.patients import Patients
from mdjl_cli.pipeline.fitted import Pipeline
from mdjl_cli.prediction.bundle import Bundle, Ranges
from mdjl_cli.prediction.checks.codes import check_covariate_codes
from mdjl_cli.prediction.checks.unmeasured import check_constant_features, check_zero_values
from mdjl_cli.prediction.checks.values import check_completeness, check_ranges
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.stats.curves import PredictedCurves
from mdjl_cli.stats.groups import GROUP_NAMES, assign_risk_groups

MAX_LISTED_PATIENTS = 50
ALLOWED_MISSING_COUNT = 2
KEEP_INCOMPLETE_HINT = "keep_incomplete=true scores them on imputed values."
ALLOW_SHIFT_HINT = "If the difference is real and you accept it, add allow_shift=true."


class DiagnosticCode(Enum):
    """The result of a failed input check: the `label` of its notice, and the `hint` on how to override it."""

    INCOMPLETE = "Not scored", KEEP_INCOMPLETE_HINT
    OUT_OF_RANGE = "Not scored", ALLOW_SHIFT_HINT
    SHIFT_ALLOWED = "Out of range but scored anyway, as allow_shift asks", ""
    IMPUTED = "Scored on imputed values", ""
    NEW_STRATUM = "Given the baseline hazard of all training patients", "Risks and groups are unaffected."

    def __init__(self, label: str, hint: str) -> None:
        self.label, self.hint = label, hint


@dataclass(frozen=True)
class Diagnostic:
    """The patients who failed an input check for the same `reason`."""

    code: DiagnosticCode
    reason: str
    patient_ids: np.ndarray

    def __str__(self) -> str:
        subject = truncate_list(self.patient_ids, MAX_LISTED_PATIENTS)
        if len(self.patient_ids) > 1:
            subject = f"each of {format_count(len(self.patient_ids), 'patient')} ({subject})"
        return f"{self.code.label}: {subject} {self.reason}. {self.code.hint}".rstrip()


@dataclass(frozen=True)
class Scores:
    """A bundle's predictions for new patients.

    Attributes:
        pipeline: the bundle's pipeline, with the preprocessor that was used.
        scored: a mask of the input patients, n of whom were scored.
        patients: the n scored patients.
        risk: (n,) higher is worse.
        clinical_risk: (n,) from the covariate-only model; None if the bundle has none.
        rejected: the `patient` and `reason` of each patient who was not scored.
        diagnostics: the failed input checks, including those that a setting overrode.
        stratum: (n,) each patient's level of the model's `strata` column, or ""; None without that column.
        group_count: the number of risk groups.
        cohort_notices: the failed checks of the cohort as a whole that were minor or overridden.
    """

    bundle: Bundle
    pipeline: Pipeline
    scored: np.ndarray
    patients: Patients
    risk: np.ndarray
    clinical_risk: np.ndarray | None
    rejected: pd.DataFrame
    diagnostics: list[Diagnostic]
    stratum: np.ndarray | None = None
    group_count: int = 2
    cohort_notices: tuple[str, ...] = ()

    @property
    def notices(self) -> list[str]:
        """The formatted `diagnostics`, and the `cohort_notices`."""
        return [*map(str, self.diagnostics), *self.cohort_notices]

    @property
    def group(self) -> np.ndarray:
        """(n,) each patient's index in `group_names`."""
        return assign_risk_groups(self.risk, self.bundle.get_cutoffs(self.group_count))

    @property
    def group_names(self) -> tuple[str, ...]:
        """The names of the risk groups, from the lowest risk."""
        return GROUP_NAMES[self.group_count]

    @property
    def is_high_risk(self) -> np.ndarray:
        """(n,) true for the highest risk group."""
        return self.group == self.group_count - 1

    @cached_property
    def curves(self) -> PredictedCurves:
        """The patients' predicted curves, each from the baseline hazard of their stratum."""
        return self.pipeline.predict_curves(self.patients, self.risk, self.stratum)

    def take(self, rows: np.ndarray) -> Self:
        """Select the scored patients at the indices `rows`; the others count as not scored."""
        if np.array_equal(rows, np.arange(len(self.risk))):
            return self
        scored = np.zeros_like(self.scored)
        scored[np.flatnonzero(self.scored)[rows]] = True
        return replace(
            self,
            scored=scored,
            patients=self.patients.take(rows),
            risk=self.risk[rows],
            clinical_risk=None if self.clinical_risk is None else self.clinical_risk[rows],
            stratum=None if self.stratum is None else self.stratum[rows],
        )

    def predict_survival(self, times: np.ndarray) -> np.ndarray:
        """Predict the (n, times) probabilities of no event of any cause, in the training cohort's unit."""
        return self.curves.compute_survival(times)


def score_patients(
    bundle: Bundle,
    patients: Patients,
    preprocessor: Preprocessor | None = None,
    allow_shift: bool = False,
    keep_incomplete: bool = False,
    matched_masks: Mapping[str, np.ndarray] | None = None,
    group_count: int | None = None,
) -> Scores:
    """Check each patient, and score those who pass.

    Args:
        bundle: the fitted model.
        patients: with the model's views and covariates. Features are matched by name.
        preprocessor: replaces the bundle's preprocessor, e.g. after standardisation on `patients`.
        allow_shift: also score patients whose values are out of range.
        keep_incomplete: also score patients with over a fifth of a view missing.
        matched_masks: per view, a mask of the preprocessor's `features_` that are present in the files.
        group_count: the number of risk groups; None for the bundle's `risk_groups`.

    Raises:
        MdjlError: no patient can be scored, a covariate is absent or has another type or coding than in
            training, or a main feature is constant.
    """
    pipeline = replace(bundle.pipeline, preprocessor=preprocessor or bundle.pipeline.preprocessor)
    _require_columns(pipeline.preprocessor, patients)
    bundle.get_cutoffs(group_count := group_count or bundle.settings["risk_groups"])
    trained = bundle.pipeline.preprocessor
    for view, scaler in pipeline.preprocessor.scalers.items():
        if view in trained.pooled_views_ and scaler is trained.scalers[view]:
            raise MdjlError(
                f"The model was fitted on pooled cohorts, with {view} standardised within each, so new "
                "patients must be standardised as a cohort too. Add standardise=true."
            )
    imputed = check_completeness(pipeline.preprocessor, patients, matched_masks or {}, allowed_missing=0)
    missing_reasons = check_completeness(
        pipeline.preprocessor, patients, matched_masks or {}, ALLOWED_MISSING_COUNT
    )
    if keep_incomplete:
        missing_reasons[:] = ""
    range_reasons = check_ranges(
        _select_applicable_ranges(bundle, pipeline),
        bundle.training.n_patients,
        pipeline.preprocessor,
        patients,
    )
    cohort_notices = [
        *check_covariate_codes(bundle, patients, allow_shift),
        *check_constant_features(bundle, pipeline.preprocessor, patients, allow_shift),
    ]
    range_reasons = np.where(
        range_reasons == "", check_zero_values(bundle, pipeline.preprocessor, patients), range_reasons
    )
    _check_risks(bundle.ranges, pipeline, patients, range_reasons)
    range_reasons[missing_reasons != ""] = ""

    diagnostics = _group_by_reason(patients.ids, missing_reasons, DiagnosticCode.INCOMPLETE)
    if allow_shift:
        diagnostics += _group_by_reason(patients.ids, range_reasons, DiagnosticCode.SHIFT_ALLOWED)
        reasons = missing_reasons
    else:
        diagnostics += _group_by_reason(patients.ids, range_reasons, DiagnosticCode.OUT_OF_RANGE)
        reasons = np.where(missing_reasons != "", missing_reasons, range_reasons)
    scored = reasons == ""
    if not scored.any():
        example = _describe_most_common_reason(patients.ids, reasons, missing_reasons)
        raise MdjlError(f"No patient can be scored. {example}")
    for name in pipeline.preprocessor.encoder.columns_:
        imputed[(imputed == "") & patients.clinical[name].isna().to_numpy()] = f"has no {name}"
    imputed[~scored] = ""
    diagnostics += _group_by_reason(patients.ids, imputed, DiagnosticCode.IMPUTED)

    scored_patients = patients if scored.all() else patients.take(scored)
    clinical_risk = bundle.clinical.predict_risk(scored_patients) if bundle.clinical else None
    stratum = get_strata(scored_patients, bundle.settings["strata"])
    diagnostics += _check_strata(bundle, scored_patients.ids, stratum)
    rejected = pd.DataFrame({"patient": patients.ids[~scored], "reason": reasons[~scored]})
    return Scores(
        bundle,
        pipeline,
        scored,
        scored_patients,
        pipeline.predict_risk(scored_patients),
        clinical_risk,
        rejected,
        diagnostics,
        stratum,
        group_count,
        tuple(cohort_notices),
    )


def _check_risks(ranges: Ranges, pipeline: Pipeline, patients: Patients, reasons: np.ndarray) -> None:
    """Set a reason for each patient without one whose risk is far outside the training range."""
    rows = np.flatnonzero(reasons == "")
    if ranges.risk is not None and len(rows):
        risk = pipeline.predict_risk(patients.take(rows))
        reasons[rows[(risk < ranges.risk[0]) | (risk > ranges.risk[1])]] = (
            "has a risk far beyond every training patient's: the features are on another scale"
        )


def _check_strata(bundle: Bundle, ids: np.ndarray, stratum: np.ndarray | None) -> list[Diagnostic]:
    """Report the patients whose stratum is missing or has no baseline hazard in `bundle`."""
    if (column := bundle.settings["strata"]) is None:
        return []
    names = np.full(len(ids), "") if stratum is None else stratum
    reasons = np.array(
        [
            f"has the {column} {name!r}, for which the model has no baseline" if name else f"has no {column}"
            for name in names.tolist()
        ],
        object,
    )
    reasons[bundle.calibration.find_strata(names) >= 0] = ""
    return _group_by_reason(ids, reasons, DiagnosticCode.NEW_STRATUM)


def _select_applicable_ranges(bundle: Bundle, pipeline: Pipeline) -> Ranges:
    """Drop the limits on raw values for the views that `pipeline` standardises on the new cohort."""
    trained = bundle.pipeline.preprocessor.scalers
    unchanged = {view for view, scaler in pipeline.preprocessor.scalers.items() if scaler is trained[view]}
    return replace(
        bundle.ranges,
        largest={view: limit for view, limit in bundle.ranges.largest.items() if view in unchanged},
        negative={view: fraction for view, fraction in bundle.ranges.negative.items() if view in unchanged},
    )


def _require_columns(preprocessor: Preprocessor, patients: Patients) -> None:
    for view in preprocessor.scalers:
        if view not in patients.views:
            raise MdjlError(
                f"The model needs the view {view}, which the new patients lack. Add a view named {view}."
            )
    absent = [name for name in preprocessor.encoder.columns_ if name not in patients.clinical]
    absent += [name for name in preprocessor.metadata_columns if name not in patients.metadata]
    if absent:
        raise MdjlError(f"The model needs the clinical column {absent[0]}. Add it to the clinical table.")
    for name, fitted in preprocessor.encoder.columns_.items():
        is_text = patients.clinical[name].dropna().map(type).eq(str)
        if "levels" not in fitted and is_text.any():
            raise MdjlError(
                f"Covariate {name} was numeric in training, but contains text here. Provide numeric values."
            )
        if "levels" in fitted and not is_text.all():
            raise MdjlError(
                f"Covariate {name} was a category in training, but is numeric here. Use the same labels as "
                f"in training, and set 'dataset.categorical=[{name}]'.",
                setting="dataset.categorical",
            )


def _group_by_reason(ids: np.ndarray, reasons: np.ndarray, code: DiagnosticCode) -> list[Diagnostic]:
    """Build one diagnostic per distinct non-empty value of `reasons`."""
    return [
        Diagnostic(code, reason, ids[reasons == reason]) for reason in dict.fromkeys(reasons[reasons != ""])
    ]


def _describe_most_common_reason(ids: np.ndarray, reasons: np.ndarray, missing_reasons: np.ndarray) -> str:
    row = np.argmax(reasons == pd.Series(reasons).mode()[0])
    example = "" if len(ids) == 1 else "For example, "
    hint = KEEP_INCOMPLETE_HINT if missing_reasons[row] else ALLOW_SHIFT_HINT
    return f"{example}{ids[row]} {reasons[row]}. {hint}"
