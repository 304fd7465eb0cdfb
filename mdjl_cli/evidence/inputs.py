"""Preprocess an external cohort into inputs for the ensemble."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.matching.features import FeatureMatch, align_views, match_views
from mdjl_cli.patients import Patients
from mdjl_cli.preprocessing.inputs import Inputs
from mdjl_cli.preprocessing.preprocessor import Preprocessor
from mdjl_cli.preprocessing.views import ViewScaler
from mdjl_cli.settings.preprocessing import PreprocessSettings


def preprocess_matched_features(
    patients: Patients, features: Mapping[str, np.ndarray], feature_map: FeatureMap | None
) -> tuple[Inputs, dict[str, FeatureMatch]]:
    """Preprocess `patients` on their own, with default settings and without covariates.

    Returns:
        The inputs for the matched `features`, under those names, and the match of each view that has any.
    """
    views = dict(patients.views)
    for view in match_views(list(features), list(views)).values():
        scaler = ViewScaler(view, z_scores=False)
        if scaler.uses_library_size(views[view]):  # the sequencing depth is the total over all features
            views[view] = np.where(np.isnan(views[view]), np.nan, scaler.fit_transform(views[view]))
    aligned, matches = align_views(replace(patients, views=views), features, feature_map)
    matches = {view: match for view, match in matches.items() if match.found.any()}
    shared = replace(
        aligned,
        views={view: aligned.views[view][:, match.found] for view, match in matches.items()},
        features={view: aligned.features[view][match.found] for view, match in matches.items()},
        clinical=aligned.clinical[[]],
    )
    settings = PreprocessSettings.from_values({"not_counts": list(matches)})
    return Preprocessor.from_settings(settings, list(matches)).fit_transform(shared), matches
