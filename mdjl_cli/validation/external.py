"""Score external cohorts with an already fitted model, so that they cannot leak into its training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError, SettingNotice
from mdjl_cli.evidence import find_leaking_sources
from mdjl_cli.formatting import format_count
from mdjl_cli.matching.overlap import Overlap
from mdjl_cli.matching.scale import find_shifted_covariates, find_shifted_views, standardise_views
from mdjl_cli.models.base import get_external_sources
from mdjl_cli.models.ensemble.sources import Evidence
from mdjl_cli.patients import Study
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.scored_cohort import NOT_SCORED, ScoredCohort
from mdjl_cli.prediction.scoring import DiagnosticCode, Scores, score_patients
from mdjl_cli.prediction.treatment import Treatment
from mdjl_cli.settings.commands.validation import ValidateSettings
from mdjl_cli.validation.cohorts import ExternalCohorts
from mdjl_cli.validation.reading import add_setting_hint

MAX_REJECTED_FRACTION = 0.2  # above this, the remaining patients are not representative


@dataclass(frozen=True)
class Scorer:
    """A locked model, with the data needed to validate it without leakage.

    Attributes:
        shifts: from `ExternalCohorts.find_shifts`.
        treatments: by cohort name, its patients' arms.
        evidence: the model's priors and source cohorts, if any.
    """

    bundle: Bundle
    external: ExternalCohorts
    settings: ValidateSettings
    shifts: Mapping[str, Mapping[str, str]]
    treatments: Mapping[str, Treatment]
    evidence: Evidence | None = None

    def score_all(self, studies: Sequence[Study]) -> list[ScoredCohort]:
        """Score the aligned `studies`. A patient who is in several is evaluated only in the first.

        Raises:
            MdjlError: a cohort cannot be converted to the model's scale, or has too few unique patients.
        """
        cohorts: list[ScoredCohort] = []
        for study, as_read in zip(studies, self.external.studies, strict=True):
            cohort = self._score_cohort(study, [earlier for earlier in cohorts if not earlier.withheld])
            cohorts.append(replace(cohort, withheld=self._describe_leakage(as_read)))
        return cohorts

    def _score_cohort(self, study: Study, evaluated: Sequence[ScoredCohort]) -> ScoredCohort:
        training_overlap = self.external.training_overlaps[study.name]
        overlaps = {f"also in the training cohort {self.external.training.name}": training_overlap}
        for earlier in evaluated:
            overlap = self.external.external_overlaps[earlier.name, study.name]
            overlaps[f"also in {earlier.name}"] = _restrict_overlap(overlap, earlier.ids, study.patients.ids)
        notices = [*study.data_check.notices, *_build_overlap_notices(overlaps)]

        unseen = study.take(~training_overlap.in_second)
        scores, standardised, shift_notices = self._standardise_and_score(unseen)
        for view, reason in standardised.items():
            notices.append(
                f"View {view} was standardised by this cohort's own values, never its outcomes: {reason}. So "
                "each risk is relative to the cohort, whose average is taken to be the training cohort's."
            )
        exclusions = {reason: study.patients.ids[overlap.in_second] for reason, overlap in overlaps.items()}
        try:
            cohort = ScoredCohort.from_scores(
                study, scores, exclusions, self.settings.allow_other_endpoint, self.treatments.get(study.name)
            )
        except MdjlError as error:
            raise MdjlError(add_setting_hint(str(error), error.setting), setting=error.setting) from error
        _require_enough_patients(cohort, scores)
        notices += [*scores.notices, *shift_notices, *cohort.notices]
        notices = [
            add_setting_hint(notice, notice.setting) if isinstance(notice, SettingNotice) else notice
            for notice in notices
        ]
        return replace(cohort, notices=notices, standardised=list(standardised))

    def _standardise_and_score(self, study: Study) -> tuple[Scores, dict[str, str], list[str]]:
        """Return the scores, the reason for each standardised view, and the notices on uncorrected shift."""
        settings, preprocessor = self.settings, self.bundle.pipeline.preprocessor
        patients = study.patients
        # Weights on a fixed scale cannot be standardised for, so only their own features are tested.
        shifted = {
            view: evidence
            for view, evidence in self.shifts[study.name].items()
            if view in preprocessor.scalers and preprocessor.scalers[view].z_scores
        }
        untested = {view: scaler for view, scaler in preprocessor.scalers.items() if view not in shifted}
        shifted |= find_shifted_views(replace(preprocessor, scalers=untested), patients)
        reasons = shifted if settings.standardise is not False else {}
        if settings.standardise is True:
            reasons = dict.fromkeys(preprocessor.scalers, "standardise=true asks for it") | reasons
        preprocessor = standardise_views(preprocessor, patients, reasons, study.name)
        try:
            scores = score_patients(
                _widen_profile_ranges(self.bundle),
                patients,
                preprocessor,
                settings.allow_shift,
                settings.keep_incomplete,
                group_count=settings.risk_groups,
            )
        except MdjlError as error:
            raise MdjlError(f"In the cohort {study.name}: {error}", setting=error.setting) from error
        notices = [
            f"View {view} seems to be on another scale, but standardise=false leaves it: {evidence}."
            for view, evidence in shifted.items()
            if view not in reasons
        ]
        for evidence in find_shifted_covariates(preprocessor, scores.patients):
            if not settings.allow_shift:
                raise MdjlError(
                    f"In the cohort {study.name}, {evidence}. Use the same unit. If the difference is "
                    "real and you accept it, add allow_shift=true."
                )
            notices.append(f"Scored as allow_shift asks, though {evidence}.")
        return scores, reasons, notices

    def _describe_leakage(self, study: Study) -> str:
        if self.evidence is None:
            return ""
        assert study.outcomes is not None
        is_unseen = ~self.external.training_overlaps[study.name].in_second
        with_outcome = Cohort.from_study(study.take(is_unseen & ~np.isnan(study.outcomes.time)))
        sources = get_external_sources(self.bundle.pipeline.model)
        training, feature_map = self.external.training, self.external.feature_map
        reasons = find_leaking_sources(self.evidence, sources, training, with_outcome, feature_map)
        return " ".join(["The result is withheld.", *reasons]) if reasons else ""


def _widen_profile_ranges(bundle: Bundle) -> Bundle:
    """Double the profile ranges of `bundle`, so that only gross errors such as unlogged rows are rejected.

    Variability differs between studies, and excluding unusual samples could bias the metrics optimistically.
    """
    profiles = {view: 2 * limits - limits.mean(axis=0) for view, limits in bundle.ranges.profiles.items()}
    return replace(bundle, ranges=replace(bundle.ranges, profiles=profiles))


def _restrict_overlap(overlap: Overlap, first_ids: np.ndarray, second_ids: np.ndarray) -> Overlap:
    """Keep the pairs whose first patient is among `first_ids`. `second_ids` is the whole second cohort."""
    if overlap.pairs.empty:
        return overlap
    pairs = overlap.pairs[overlap.pairs["first"].isin(first_ids)]
    return replace(overlap, pairs=pairs, in_second=np.isin(second_ids, pairs["second"].to_numpy(str)))


def _build_overlap_notices(overlaps: dict[str, Overlap]) -> list[str]:
    notices = [
        f"Kept out of the validation: {format_count(count, 'patient')} {reason} "
        f"({overlap.format_examples()})."
        for reason, overlap in overlaps.items()
        if (count := int(overlap.in_second.sum()))
    ]
    return [*notices, *dict.fromkeys(filter(None, (overlap.limitation for overlap in overlaps.values())))]


def _require_enough_patients(cohort: ScoredCohort, scores: Scores) -> None:
    n_rejected = dict(cohort.data_check.flow).get(NOT_SCORED, 0)
    out_of_range = [
        diagnostic for diagnostic in scores.diagnostics if diagnostic.code is DiagnosticCode.OUT_OF_RANGE
    ]
    if out_of_range and n_rejected > MAX_REJECTED_FRACTION * (n_rejected + len(cohort.ids)):
        raise MdjlError(
            f"The model cannot score {n_rejected} of the {n_rejected + len(cohort.ids)} patients of "
            f"{cohort.name}, so the rest would not be representative. {out_of_range[0]}"
        )
    if not cohort.is_evaluable:
        exclusions = (
            "; ".join(f"{count} {reason}" for reason, count in cohort.data_check.flow[1:]) or "nobody"
        )
        events = format_count(int(cohort.outcomes.event.sum()), cohort.outcomes.endpoint.event)
        raise MdjlError(
            f"{cohort.name} has {format_count(len(cohort.ids), 'patient')} and {events} to validate on "
            f"(left out: {exclusions}). Remove it from cohorts."
        )
