"""Merge the views of several cohorts into matrices over the union of their features."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_list, truncate_list
from mdjl_cli.matching.assays import require_same_assay
from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.matching.features import match_features, match_views
from mdjl_cli.patients import Study

MIN_SHARED_FRACTION = 0.1  # of the smaller feature set; fewer matches indicate another kind of ID


class MergedViews(NamedTuple):
    """The views of all patients in cohort order. A feature that a cohort does not measure is NaN there."""

    views: dict[str, np.ndarray]
    features: dict[str, np.ndarray]
    notices: list[str]


def merge_views(studies: Sequence[Study], feature_map: FeatureMap) -> MergedViews:
    """Merge the views that all `studies` have. Views and features keep the first name that they have.

    Raises:
        MdjlError: no view is in all cohorts, or too few of a cohort's features match the preceding cohorts'.
    """
    for study in studies[1:]:
        require_same_assay(studies[0].patients, study.patients, study.name)
    requested = list(studies[0].patients.views)
    view_matches = [match_views(requested, list(study.patients.views), study.name) for study in studies]
    shared = [view for view in requested if all(view in matched for matched in view_matches)]
    if requested and not shared:
        raise MdjlError("No view is in all cohorts of dataset.path. Use the same view names, or pool fewer.")
    merged = MergedViews({}, {}, [])
    for study, matched in zip(studies, view_matches, strict=True):
        used = [matched[view] for view in shared]
        if unused := [view for view in study.patients.views if view not in used]:
            merged.notices.append(
                f"Not pooled, because another cohort lacks it: {format_list(unused)} of {study.name}."
            )
    for view in shared:
        member_views = [matched[view] for matched in view_matches]
        values, names, cohort_counts = _merge_view(studies, member_views, feature_map)
        merged.views[view], merged.features[view] = values, names
        if (n_common := int((cohort_counts == len(studies)).sum())) < len(names):
            merged.notices.append(
                f"View {view}: {n_common} of {len(names)} features are measured in all cohorts. Each of the "
                "others is imputed by its mean in the cohorts that do not measure it."
            )
    return merged


def _merge_view(
    studies: Sequence[Study], member_views: Sequence[str], feature_map: FeatureMap
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (n, p) values, the (p,) names, and the number of cohorts that measure each feature."""
    names = studies[0].patients.features[member_views[0]]
    blocks = [studies[0].patients.views[member_views[0]]]
    for study, view in zip(studies[1:], member_views[1:], strict=True):
        available, values = study.patients.features[view], study.patients.views[view]
        match = match_features(names, available, feature_map)
        if match.found.sum() < max(MIN_SHARED_FRACTION * min(len(names), len(available)), 1):
            raise MdjlError(
                f"Cannot pool {study.name}: only {match.found.sum()} of its {len(available)} {view} features "
                f"are in the cohorts before it. It has {truncate_list(available, 3)}, and they have "
                f"{truncate_list(names, 3)}. Match other kinds of ID with feature_map=hgnc, or probes with "
                "feature_map=FILE."
            )
        unmatched = np.setdiff1d(np.arange(len(available)), list(chain.from_iterable(match.sources)))
        blocks.append(np.hstack([match.take(values), values[:, unmatched]]))
        names = np.concatenate([names, available[unmatched]])
    padded = [
        np.pad(block, [(0, 0), (0, len(names) - block.shape[1])], constant_values=np.nan) for block in blocks
    ]
    is_unmeasured = np.array([np.isnan(block).all(0) for block in padded])
    return np.vstack(padded), names, len(blocks) - is_unmeasured.sum(0)
