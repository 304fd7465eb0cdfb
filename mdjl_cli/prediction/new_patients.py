"""Read new patients for a fitted model, and align their features to the model's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import truncate_list
from mdjl_cli.io.load import read_new_patients
from mdjl_cli.matching.feature_map import FeatureMap, MatchStep
from mdjl_cli.matching.features import FeatureMatch, align_views
from mdjl_cli.patients import Endpoint, Patients, Study
from mdjl_cli.prediction.bundle import Bundle
from mdjl_cli.prediction.checks.unmeasured import compute_feature_weights
from mdjl_cli.settings.commands.bundles import NewPatientSettings
from mdjl_cli.settings.data import Dataset, DataSettings

MAX_LISTED_FEATURES = 5
OUTCOME_SETTINGS = ("endpoint", "time_column", "event_column")


def read_for_bundle(bundle: Bundle, settings: NewPatientSettings, cohort: Cohort | None = None) -> Study:
    """Read new patients with the model's views and covariates, including patients with missing values.

    Args:
        bundle: its features determine the table orientation, and its encoder the categorical columns.
        settings: the data source and reading options.
        cohort: if not None, its source is read again instead.
    """
    preprocessor = bundle.pipeline.preprocessor
    features = preprocessor.features_ | (bundle.explanation.features if bundle.explanation else {})
    columns = preprocessor.encoder.columns_
    categories = {name: list(fitted["levels"]) for name, fitted in columns.items() if "levels" in fitted}
    read_options = {
        "views": list(preprocessor.scalers),
        "covariates": list(columns),
        "keep_incomplete": True,
        "strata": bundle.settings["strata"],
        "repeated_features": bundle.settings["repeated_features"],
        **settings.model_dump(include={"select", "repeated_features"}, exclude_unset=True),
    }
    if cohort is not None:
        return cohort.for_model(features, categories, **read_options)
    source = DataSettings.from_values(
        {"dataset": settings.dataset, "data_dir": settings.data_dir, **read_options}
    )
    return read_with_endpoint(source, features, categories, bundle.training.endpoint)


def read_with_endpoint(
    source: DataSettings,
    features: Mapping[str, np.ndarray],
    categories: Mapping[str, list[str]],
    endpoint: Endpoint | None,
) -> Study:
    """Call `read_new_patients`, with the outcomes of `endpoint` if the files have columns for it.

    Explicit outcome settings take precedence. Columns with generic names, such as `time` and `event`, are
    still read as overall survival.
    """

    def read_dataset(dataset: Dataset) -> Study:
        return read_new_patients(source.model_copy(update={"dataset": dataset}), features, categories)

    dataset = source.dataset
    is_unspecified = all(getattr(dataset, key, "fixed") is None for key in OUTCOME_SETTINGS)
    if not is_unspecified or endpoint is None or endpoint == Endpoint():
        return read_dataset(dataset)
    try:
        endpoint_study = read_dataset(dataset.model_copy(update={"endpoint": endpoint.name}))
    except MdjlError:
        return read_dataset(dataset)
    try:
        default_study = read_dataset(dataset)
    except MdjlError:
        return endpoint_study
    return default_study if _have_equal_outcomes(default_study, endpoint_study) else endpoint_study


def _have_equal_outcomes(first: Study, second: Study) -> bool:
    if first.outcomes is None or second.outcomes is None:
        return True
    same_times = np.array_equal(first.outcomes.time, second.outcomes.time, equal_nan=True)
    return same_times and np.array_equal(first.outcomes.event, second.outcomes.event)


@dataclass(frozen=True)
class AlignedPatients:
    """New patients with the model's features, in the model's order.

    Attributes:
        found: per view, a mask of the preprocessor's `features_` that are present in the files.
        coverage: per view, a line with the fraction of the model's features that matched.
        notices: about the unmatched features.
    """

    patients: Patients
    found: dict[str, np.ndarray]
    coverage: list[str]
    notices: list[str]


def align_to_bundle(
    bundle: Bundle, patients: Patients, feature_map: FeatureMap, min_coverage: float, keep_unmatched: bool
) -> AlignedPatients:
    """Match features by name or through `feature_map`. Unmatched model features become missing values.

    With `keep_unmatched`, the patients' remaining features are appended, for `standardise_views`.

    Raises:
        MdjlError: a view is absent, or has less than `min_coverage` of the model's features or weight.
    """
    preprocessor = bundle.pipeline.preprocessor
    for view in preprocessor.scalers:
        if view not in patients.views:
            raise MdjlError(
                f"The model needs the view {view}, and the new patients have "
                f"{', '.join(patients.views) or 'none'}. Use the same view names as in training."
            )
    aligned, matches = align_views(patients, preprocessor.features_, feature_map, keep_unmatched)
    matched_masks = {view: match.found for view, match in matches.items()}
    coverage, notices = [], []
    for view, names in preprocessor.features_out_.items():
        present = matched_masks[view][preprocessor.scalers[view].kept_]
        weight = _compute_weight_fraction(bundle, view, names[present])
        if min(present.mean(), weight) < min_coverage - 1e-9:
            weight_clause = f", which carry {weight:.0%} of its weight" if weight < present.mean() else ""
            raise MdjlError(
                f"View {view} has only {present.mean():.0%} of the model's {len(names)} features"
                f"{weight_clause}, and {min_coverage:.0%} are needed. Features are matched by name: the "
                f"model has {truncate_list(names[~present], MAX_LISTED_FEATURES)}, and the file has "
                f"{truncate_list(patients.features[view], MAX_LISTED_FEATURES)}. For other kinds of ID, set "
                "feature_map=hgnc. Otherwise use mdjl validate, which fits on the shared features, or lower "
                "min_coverage."
            )
        steps = _format_match_steps(matches[view])
        coverage.append(f"View {view}: {present.mean():.0%} of the model's features found{steps}")
        if not present.all():
            notices.append(
                f"View {view} lacks {np.count_nonzero(~present)} of the model's {len(names)} features, "
                f"which are imputed: {truncate_list(names[~present], MAX_LISTED_FEATURES)}."
            )
    return AlignedPatients(aligned, matched_masks, coverage, notices)


def _compute_weight_fraction(bundle: Bundle, view: str, present: np.ndarray) -> float:
    """Compute the fraction of absolute effect in the `present` features; 1 unless the model is sparse."""
    explanation, used = bundle.explanation, bundle.pipeline.preprocessor.features_out_[view]
    if explanation is None or len(used) in (len(present), len(explanation.features[view])):
        return 1.0
    return float(compute_feature_weights(bundle, view)[pd.Index(used).isin(present)].sum())


def _format_match_steps(match: FeatureMatch) -> str:
    return "" if set(match.steps) <= {MatchStep.EQUAL, None} else f"; {match.format_counts()}"
