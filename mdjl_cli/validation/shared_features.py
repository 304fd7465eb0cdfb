"""Restrict the training cohort to the features that all cohorts measure, before the fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import truncate_list
from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.matching.features import FeatureMatch
from mdjl_cli.preprocessing.views import ViewScaler
from mdjl_cli.validation.cohorts import ExternalCohorts

TOO_MANY_MISSING = "matched, but missing in over a fifth of the patients"
IN_MODEL = "shared by all cohorts"
COUNT_COLUMNS = ["cohort", "view", "step", "n_features"]


@dataclass(frozen=True)
class SharedFeatures:
    """The views and features that all cohorts share.

    Attributes:
        training: the training cohort, with each of `views` restricted to the shared features. A view of
            counts stays complete, since a library size is the total over all its features; so do the views of
            a pooled cohort, any of whose members may have counts.
        candidate_masks: for each complete view, a mask of the shared features.
        views: the views that all cohorts have.
        counts: per cohort and view, the number of training features matched per step; see `COUNT_COLUMNS`.
        notices: about the views and features that were dropped.
    """

    training: Cohort
    candidate_masks: dict[str, np.ndarray]
    views: list[str]
    counts: pd.DataFrame
    notices: list[str]

    @property
    def features(self) -> dict[str, np.ndarray]:
        """The names of the shared features of each of `views`."""
        features, masks = self.training.patients.features, self.candidate_masks
        return {view: features[view][masks.get(view, slice(None))] for view in self.views}

    def restrict_training_cohort(self) -> Cohort:
        """Return `training` with only the shared features, also in the views of `candidate_masks`."""
        return _restrict_features(self.training, self.candidate_masks)


def find_shared_features(
    external: ExternalCohorts, scalers: Mapping[str, ViewScaler], min_shared_fraction: float
) -> SharedFeatures:
    """Find the training features that every external cohort also measures. No outcome is read.

    Args:
        external: the training and external cohorts.
        scalers: the unfitted scalers of the views that the model would use.
        min_shared_fraction: the `least_shared` setting.

    Raises:
        MdjlError: no view is in all cohorts, or too few features of a view match.
    """
    training, views = external.training, list(scalers)
    patients, cohorts = training.patients, external.align_cohorts(views)
    shared_masks, rows, notices = {}, [], []
    for view in views:
        cohorts_without_view = [cohort.study.name for cohort in cohorts if view not in cohort.matches]
        if cohorts_without_view:
            notices.append(
                f"The model was fitted without the view {view}, which {cohorts_without_view[0]} lacks."
            )
            continue
        names = patients.features[view]
        shared = np.ones(len(names), dtype=bool)
        for study, matches, measured_masks, original_features in cohorts:
            match, measured, available = matches[view], measured_masks[view], original_features[view]
            if match.found.sum() < max(min_shared_fraction * min(len(names), len(available)), 1):
                raise _build_match_error(study.name, view, match, names, available, external.feature_map)
            counts = match.counts | {TOO_MANY_MISSING: int((match.found & ~measured).sum())}
            rows += [(study.name, view, step, count) for step, count in counts.items() if count]
            shared &= measured
        if not shared.any():
            raise MdjlError(
                f"No feature of {view} is measured in all cohorts. Validate on fewer cohorts at a time."
            )
        rows.append((training.name, view, IN_MODEL, int(shared.sum())))
        if not shared.all():
            notices.append(
                f"The model was fitted on the {shared.sum()} of {len(shared)} {view} features "
                "that all cohorts measure."
            )
        shared_masks[view] = shared
    if views and not shared_masks:
        raise MdjlError(
            "No view is in all cohorts. Use the same view names, or validate on fewer cohorts at a time."
        )
    candidate_masks = {
        view: shared_masks[view]
        for view in shared_masks
        if patients.cohorts is not None or scalers[view].uses_library_size(patients.views[view])
    }
    restricted = _restrict_features(
        training, {view: shared for view, shared in shared_masks.items() if view not in candidate_masks}
    )
    return SharedFeatures(
        restricted, candidate_masks, list(shared_masks), pd.DataFrame(rows, columns=COUNT_COLUMNS), notices
    )


def _restrict_features(training: Cohort, shared_masks: dict[str, np.ndarray]) -> Cohort:
    """Restrict views to their `shared_masks`. Other views stay complete, since settings may refer to them."""
    patients = training.patients
    shared_masks = {view: shared for view, shared in shared_masks.items() if not shared.all()}
    views = patients.views | {view: patients.views[view][:, shared] for view, shared in shared_masks.items()}
    features = patients.features | {
        view: patients.features[view][shared] for view, shared in shared_masks.items()
    }
    study = replace(training.study, patients=replace(patients, views=views, features=features))
    return Cohort.from_study(study, settings=training.settings)


def _build_match_error(
    cohort: str,
    view: str,
    match: FeatureMatch,
    names: np.ndarray,
    available: np.ndarray,
    feature_map: FeatureMap,
) -> MdjlError:
    hint = (
        "Set feature_map to a table that links the two kinds of ID"
        if feature_map.tables
        else "Match other kinds of ID with feature_map=hgnc, or probes with feature_map=FILE"
    )
    override_hint = "; least_shared=0 accepts so few" if match.found.any() else ""
    return MdjlError(
        f"Only {match.found.sum()} of the {len(names)} {view} features are in {cohort}. The training cohort "
        f"has {truncate_list(names[~match.found], 3)}, and {cohort} has {truncate_list(available, 3)}. "
        f"{hint}{override_hint}."
    )
