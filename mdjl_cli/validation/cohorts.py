"""The external cohorts of a validation. Each is read, matched and checked for overlap once for all models."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from mdjl_cli.cohort import Cohort
from mdjl_cli.compute.resources import count_available_cores
from mdjl_cli.compute.workers import run_tasks
from mdjl_cli.errors import MdjlError
from mdjl_cli.matching.feature_map import FeatureMap, load_feature_map
from mdjl_cli.matching.features import FeatureMatch, align_views, match_views
from mdjl_cli.matching.overlap import Overlap, find_shared_patients
from mdjl_cli.matching.scale import find_shifted_views
from mdjl_cli.patients import Study
from mdjl_cli.pooling.outcomes import infer_time_unit
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.settings.commands.validation import ValidateSettings
from mdjl_cli.settings.preprocessing import PreprocessSettings
from mdjl_cli.validation.reading import read_cohorts

MAX_MISSING_FRACTION = 0.2  # of a feature's values, as in a training cohort
POOLED_EVIDENCE = "so was each of the pooled training cohorts"
MIN_PAIRS_PER_WORKER = 30  # of cohorts; fewer do not amortize the startup of a process


class AlignedCohort(NamedTuple):
    """An external cohort whose views and matched features have the training cohort's names.

    Attributes:
        matches: per matched view, the match of the training features.
        measured: per matched view, the mask of the training features with few enough missing values.
        original_features: per matched view, the feature names as read.
    """

    study: Study
    matches: dict[str, FeatureMatch]
    measured: dict[str, np.ndarray]
    original_features: dict[str, np.ndarray]


@dataclass(frozen=True)
class ExternalCohorts:
    """The model-independent inputs of a validation.

    Attributes:
        training: the training cohort, with all its features.
        studies: the external cohorts, before preprocessing.
        training_overlaps: by cohort name, its overlap with the training cohort.
        external_overlaps: by the names of an earlier and a later cohort, their overlap.
    """

    training: Cohort
    studies: list[Study]
    feature_map: FeatureMap
    training_overlaps: dict[str, Overlap]
    external_overlaps: dict[tuple[str, str], Overlap]
    _aligned: dict[tuple[str, ...], list[AlignedCohort]] = field(default_factory=dict)
    _shifts: dict[str, dict[str, dict[str, str]]] = field(default_factory=dict)

    @classmethod
    def from_settings(cls, training: Cohort, settings: ValidateSettings) -> Self:
        """Read `settings.cohorts`, and find the patients that they share with each other and with `training`.

        Raises:
            MdjlError: a cohort cannot be read, or all of its patients are in `training`.
        """
        training = Cohort.from_study(infer_time_unit(training.study), settings=training.settings)
        studies = read_cohorts(settings.cohorts, training, settings.select)
        feature_map = load_feature_map(settings.feature_map, training.settings.data_dir)

        overlaps = _find_all_overlaps([training.study, *studies], feature_map, settings.workers)
        training_overlaps = {study.name: overlaps[0, index] for index, study in enumerate(studies, 1)}
        for name, overlap in training_overlaps.items():
            if overlap.in_second.all():
                raise MdjlError(
                    f"All {len(overlap.in_second)} patients of {name} are in the training cohort "
                    f"({overlap.format_examples()}), so it cannot validate the model. Remove it from cohorts."
                )
        external_overlaps = {
            (studies[first - 1].name, studies[second - 1].name): overlap
            for (first, second), overlap in overlaps.items()
            if first
        }
        return cls(training, studies, feature_map, training_overlaps, external_overlaps)

    def align_cohorts(self, views: Sequence[str]) -> list[AlignedCohort]:
        """Align each cohort to these training `views`. The result is cached."""
        if (key := tuple(views)) not in self._aligned:
            self._aligned[key] = [self._align_cohort(study, views) for study in self.studies]
        return self._aligned[key]

    def find_shifts(self, views: Sequence[str], preprocess: PreprocessSettings) -> dict[str, dict[str, str]]:
        """Return, by cohort name and view, the evidence that it is on another scale. The result is cached.

        All matched features are tested, because the few of a sparse model can miss another platform.
        """
        key = repr([list(views), preprocess.counts, preprocess.not_counts, preprocess.log, preprocess.rank])
        if key not in self._shifts:
            patients = self.training.patients
            scalers = Preprocessor.from_settings(
                preprocess.model_copy(update={"use_views": list(views)}), list(patients.views)
            ).scalers
            reference = Preprocessor(
                {view: replace(scaler, max_features=None, neighbours=0) for view, scaler in scalers.items()}
            )
            reference.fit_transform(patients)
            self._shifts[key] = {}
            for study, matches, *_ in self.align_cohorts(views):
                # Every cohort is standardised for a pooled view, so only the other views are tested.
                tested = {
                    view: reference.scalers[view] for view in matches if view not in reference.pooled_views_
                }
                shifts = find_shifted_views(replace(reference, scalers=tested), study.patients)
                self._shifts[key][study.name] = shifts | dict.fromkeys(
                    reference.pooled_views_, POOLED_EVIDENCE
                )
        return self._shifts[key]

    def _align_cohort(self, study: Study, views: Sequence[str]) -> AlignedCohort:
        matched_views = match_views(views, list(study.patients.views), study.name)
        requested = {view: self.training.patients.features[view] for view in views}
        patients, matches = align_views(study.patients, requested, self.feature_map, keep_unmatched=True)
        measured, values, features = {}, {}, {}
        for view, match in matches.items():
            n_training = len(requested[view])
            measured[view] = _is_well_measured(patients.views[view][:, :n_training])
            is_present = np.ones(len(patients.features[view]), dtype=bool)
            is_present[:n_training] = match.found
            values[view] = patients.views[view].compress(is_present, axis=1)
            features[view] = patients.features[view][is_present]
        original = {view: study.patients.features[matched_views[view]] for view in matches}
        aligned = replace(study, patients=replace(patients, views=values, features=features))
        return AlignedCohort(aligned, matches, measured, original)


def _find_all_overlaps(
    studies: list[Study], feature_map: FeatureMap, workers: int | None
) -> dict[tuple[int, int], Overlap]:
    """Compare each pair of `studies`, by their indices. Many pairs are divided among `workers` processes."""
    pairs = list(combinations(range(len(studies)), 2))
    n_tasks = max(min(workers or count_available_cores(), len(pairs) // MIN_PAIRS_PER_WORKER), 1)
    tasks = [partial(_find_overlaps, studies, feature_map, pairs[index::n_tasks]) for index in range(n_tasks)]
    overlaps: dict[Any, Any] = {}
    with closing(run_tasks(tasks, n_tasks)) as results:
        for _, result in results:
            if isinstance(result, Exception):
                raise result
            overlaps |= result
    return overlaps


def _find_overlaps(
    studies: list[Study], feature_map: FeatureMap, pairs: list[tuple[int, int]]
) -> dict[tuple[int, int], Overlap]:
    return {
        (i, j): find_shared_patients(
            studies[i].patients, studies[j].patients, feature_map, (studies[i].outcomes, studies[j].outcomes)
        )
        for i, j in pairs
    }


def _is_well_measured(values: np.ndarray) -> np.ndarray:
    is_missing = np.isnan(values)
    has_view = ~is_missing.all(1)
    return ~is_missing.all(0) & (is_missing[has_view].sum(0) <= MAX_MISSING_FRACTION * has_view.sum())
