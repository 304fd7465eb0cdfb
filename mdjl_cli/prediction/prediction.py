"""The result tables of `predict` for a cohort of new patients."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import RESEARCH_ONLY, format_count, format_table_as_html, format_table_as_text
from mdjl_cli.matching.feature_map import load_feature_map
from mdjl_cli.matching.scale import standardise_views
from mdjl_cli.models.base import get_external_sources
from mdjl_cli.patients import Outcomes, Study
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.checks.fingerprints import (
    FingerprintMatches,
    count_linked_patients,
    match_fingerprints,
)
from mdjl_cli.prediction.checks.scale import check_covariate_units, check_view_scales
from mdjl_cli.prediction.new_patients import align_to_bundle
from mdjl_cli.prediction.outcomes import ConvertedOutcomes, convert_outcomes, resolve_horizons
from mdjl_cli.prediction.scoring import Scores, score_patients
from mdjl_cli.prediction.treatment import Treatment, build_treatment_table
from mdjl_cli.preprocessing.abundances import find_log_scale_rows
from mdjl_cli.settings.commands.bundles import NewPatientSettings
from mdjl_cli.settings.overrides import format_override

if TYPE_CHECKING:
    from mdjl_cli.prediction.scored_cohort import ScoredCohort

CURVE_POINTS = 100
MAX_PREVIEW_ROWS = 10


@dataclass(frozen=True, repr=False)
class Prediction:
    """New patients' risks and survival, and the model's validation on those with outcomes.

    Attributes:
        study: all patients that were read.
        scores: the predictions for the n patients who passed the input checks.
        in_training: (n,) true for the patients detected as training patients.
        comparable: the n patients' outcomes; None if the files have none.
        times: the horizons of `survival`, in the training cohort's unit.
        coverage: per view, a line with the fraction of the model's features that matched.
        notices: the warnings that accompany the results.
        arms: the treatment of all patients of `study`; None without `treatment=`.
        linked_count: the estimated number of further training patients, who cannot be identified.
    """

    study: Study
    scores: Scores
    in_training: np.ndarray
    comparable: ConvertedOutcomes | None
    times: np.ndarray
    coverage: list[str]
    notices: list[str]
    arms: Treatment | None = None
    linked_count: int = 0

    @classmethod
    def from_study(cls, bundle: Bundle, study: Study, settings: NewPatientSettings) -> Self:
        """Align, check and score the patients of `study`."""
        times = resolve_horizons(bundle, settings.times)
        arms = _read_arms(study, settings)
        feature_map = load_feature_map(settings.feature_map, settings.data_dir)
        aligned = align_to_bundle(
            bundle, study.patients, feature_map, settings.min_coverage, settings.standardise
        )
        preprocessor = bundle.pipeline.preprocessor
        if settings.standardise:
            preprocessor = standardise_views(preprocessor, aligned.patients, preprocessor.scalers, study.name)
        scores = score_patients(
            bundle,
            aligned.patients,
            preprocessor,
            settings.allow_shift,
            settings.keep_incomplete,
            aligned.found,
            settings.risk_groups if "risk_groups" in settings.model_fields_set else None,
        )
        scale_notices = check_view_scales(scores, study.patients, settings)
        notices = [*study.data_check.notices, *aligned.notices, *scores.notices, *scale_notices]
        notices += check_covariate_units(scores, settings.allow_shift)
        notices += _build_model_notices(bundle, study, settings)

        comparable = None
        if study.outcomes is not None:
            outcomes = study.outcomes.take(scores.scored)
            comparable = convert_outcomes(bundle, outcomes, study.name, settings.allow_other_endpoint)
            notices += comparable.notices
        all_recognition = match_fingerprints(bundle.fingerprints, study.patients, feature_map)
        recognition = FingerprintMatches(*(mask[scores.scored] for mask in all_recognition))
        rescaled = bool(scale_notices) or _is_logged_panel(scores)
        notices += _build_overlap_notices(recognition, comparable is not None)
        linked_count = 0
        if comparable is not None:
            unrecognised = ~recognition.in_training
            patients = study.patients.take(np.flatnonzero(scores.scored)[unrecognised])
            outcomes = comparable.outcomes.take(unrecognised)
            linked_count = count_linked_patients(bundle.fingerprints, patients, outcomes, feature_map)
        if linked_count:
            notices.append(
                f"There is no validation: about {linked_count} patients here who are not marked in_training "
                "have a training patient's outcome together with that patient's ID or profile. The bundle "
                "cannot tell which. Remove them, or use mdjl validate, which has both cohorts."
            )
        else:
            notices += _build_unchecked_notices(recognition, comparable is not None, rescaled)
        return cls(
            study,
            scores,
            recognition.in_training,
            comparable,
            times,
            aligned.coverage,
            notices,
            arms,
            linked_count,
        )

    @property
    def bundle(self) -> Bundle:
        """The fitted model."""
        return self.scores.bundle

    @property
    def simulated(self) -> bool:
        """Whether the training cohort or the new cohort is simulated."""
        return self.bundle.training.simulated or self.study.simulated

    @property
    def table(self) -> pd.DataFrame:
        """`patient`, `risk` and `group`; the outcomes and `stratum` if known; `in_training` if any is."""
        scores = self.scores
        groups = np.array(scores.group_names)[scores.group]
        table = pd.DataFrame({"patient": scores.patients.ids, "risk": scores.risk, "group": groups})
        if self.comparable:
            outcomes = self.comparable.outcomes
            table["time"] = outcomes.time
            for name, flags in {"event": outcomes.event, "competing": outcomes.competing}.items():
                if flags is not None:
                    table[name] = pd.Series(flags, dtype="Int64").where(table["time"].notna())
            if outcomes.entry is not None:
                table["entry"] = outcomes.entry
        if scores.stratum is not None:
            table["stratum"] = scores.stratum
        if self.in_training.any():
            table["in_training"] = self.in_training
        return table

    @property
    def not_scored(self) -> pd.DataFrame:
        """The `patient` and `reason` of each rejected patient."""
        return self.scores.rejected

    @property
    def survival(self) -> pd.DataFrame:
        """`patient`, `time`, `survival` and, with competing events, `cumulative_incidence`, at `times`."""
        return self._build_survival_table(self.times)

    @property
    def curve_times(self) -> np.ndarray:
        """An evenly spaced grid from 0 to the longest follow-up in training."""
        return np.linspace(0, self.bundle.training.longest_follow_up, CURVE_POINTS + 1)

    @property
    def curves(self) -> pd.DataFrame:
        """The columns of `survival`, at `curve_times`."""
        return self._build_survival_table(self.curve_times)

    @cached_property
    def validation_cohort(self) -> ScoredCohort | None:
        """The scored patients with an outcome who are not training patients; None if not evaluable."""
        if self.comparable is None or self.linked_count:
            return None
        from mdjl_cli.prediction.scored_cohort import ScoredCohort  # deferred: it imports the statistics

        exclusions = {"in the training cohort": self.scores.patients.ids[self.in_training]}
        cohort = ScoredCohort.from_scores(
            self.study, self.scores, exclusions, allow_other_endpoint=True, treatment=self.arms
        )
        return cohort if cohort.is_evaluable else None

    @property
    def validation_mask(self) -> np.ndarray:
        """(n,) true for the patients of `validation_cohort`."""
        cohort = self.validation_cohort
        return pd.Index(self.scores.patients.ids).isin([] if cohort is None else cohort.ids)

    @property
    def validated_outcomes(self) -> Outcomes | None:
        """The outcomes of `validation_cohort`, if there is one."""
        return None if self.validation_cohort is None else self.validation_cohort.outcomes

    @cached_property
    def validation(self) -> pd.DataFrame | None:
        """`metric`, `estimate`, `low`, `high` and `note`; None without a `validation_cohort`."""
        return None if self.validation_cohort is None else self.validation_cohort.performance.to_table()

    @property
    def treatment(self) -> pd.DataFrame | None:
        """The treatment's hazard ratio in each risk group; None without `arms` or a `validation_cohort`."""
        cohort = self.validation_cohort
        effects = None if cohort is None else cohort.performance.treatment_effects
        return None if effects is None else build_treatment_table(effects)

    def build_preview(self) -> pd.DataFrame:
        """Tabulate the risk, group, and survival or cumulative incidence of the first patients."""
        curves = self.scores.curves
        label, predict = (
            ("CIF", curves.compute_incidence) if curves.competing else ("S", curves.compute_survival)
        )
        columns = {
            f"{label}({time:g})": values
            for time, values in zip(self.times, predict(self.times).T, strict=True)
        }
        table = self.table.drop(columns=["time", "event", "competing", "entry"], errors="ignore")
        return table.assign(**columns).head(MAX_PREVIEW_ROWS)

    def format_counts(self) -> str:
        """Format the numbers of scored, high-risk and rejected patients as a sentence."""
        rejected = f"; {len(self.not_scored)} not scored" if len(self.not_scored) else ""
        scored = format_count(len(self.scores.risk), "patient")
        return f"Scored {scored}, {self.scores.is_high_risk.sum()} as high-risk{rejected}."

    def __repr__(self) -> str:
        return format_table_as_text(
            self.build_preview(), [self.format_counts(), *self.notices, RESEARCH_ONLY]
        )

    def _repr_html_(self) -> str:
        return format_table_as_html(
            self.build_preview(), [self.format_counts(), *self.notices, RESEARCH_ONLY]
        )

    def _build_survival_table(self, times: np.ndarray) -> pd.DataFrame:
        ids = self.scores.patients.ids
        table = pd.DataFrame(
            {
                "patient": ids.astype(object).repeat(len(times)),
                "time": np.tile(times, len(ids)),
                "survival": self.scores.predict_survival(times).ravel(),
            }
        )
        if self.bundle.calibration.has_competing_events:
            table["cumulative_incidence"] = self.scores.curves.compute_incidence(times).ravel()
        return table


def _read_arms(study: Study, settings: NewPatientSettings) -> Treatment | None:
    if settings.treatment is None:
        return None
    if study.outcomes is None:
        raise MdjlError(f"treatment needs outcomes, and {study.name} has none. Add them, or omit treatment.")
    return Treatment.from_patients(study.patients, settings.treatment, settings.reference_levels, study.name)


def _build_model_notices(bundle: Bundle, study: Study, settings: NewPatientSettings) -> list[str]:
    notices = [bundle.format_verdict()] if bundle.beats_chance is False else []
    if (selection := bundle.settings["select"]) and selection != settings.select:
        notices.append(
            f"The model was fitted only on patients with select={format_override(selection)}, and "
            f"applies only to "
            "such patients."
        )
    sources = [row["source"] for row in get_external_sources(bundle.pipeline.model) if row["n_features"]]
    if sources and study.outcomes is not None:
        notices.append(
            f"The model also learned from {', '.join(sources)}. Overlap with a prior's studies is unchecked: "
            "the validation holds only if they have none of these patients. mdjl validate checks that."
        )
    return notices


def _is_logged_panel(scores: Scores) -> bool:
    """Test whether a model fitted on counts received its features as log CPM."""
    return any(
        scaler.takes_panel_ and find_log_scale_rows(scores.patients.views[view]).any()
        for view, scaler in scores.pipeline.preprocessor.scalers.items()
    )


def _build_overlap_notices(recognition: FingerprintMatches, has_outcomes: bool) -> list[str]:
    notices = []
    if n_training := int(recognition.in_training.sum()):
        consequence = ""
        if has_outcomes:
            all_in_training = recognition.in_training.all()
            consequence = (
                ", and there is no validation" if all_in_training else " and kept out of the validation"
            )
        notices.append(
            f"The model was trained on {format_count(n_training, 'patient')} here, whose risks are "
            f"overfitted. They are marked in_training{consequence}."
        )
    return notices


def _build_unchecked_notices(
    recognition: FingerprintMatches, has_outcomes: bool, rescaled: bool
) -> list[str]:
    """Report undetectable overlap. Fingerprints do not match `rescaled` values."""
    notices = []
    unchecked = ~recognition.in_training & (~recognition.checked | rescaled)
    if has_outcomes and unchecked.any():
        subject = "these patients" if unchecked.all() else f"{np.count_nonzero(unchecked)} of these patients"
        notices.append(
            f"Overlap with the training cohort is unchecked for {subject}, whom the bundle cannot recognise "
            "one by one. The validation holds only if none of them was trained on."
        )
    return notices
