"""Transfer learning: fit the ensemble on a source cohort's features that match the target cohort's."""

import pandas as pd

from mdjl_cli.cohort import Cohort
from mdjl_cli.compute.resources import get_available_memory
from mdjl_cli.errors import MdjlError
from mdjl_cli.evidence.inputs import preprocess_matched_features
from mdjl_cli.matching.assays import require_same_assay
from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.matching.features import match_views
from mdjl_cli.matching.overlap import find_shared_patients
from mdjl_cli.models.ensemble.model import Ensemble
from mdjl_cli.models.ensemble.sources import TRANSFERRED_TERMS, Evidence, SourceCohort
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.patients import Outcomes
from mdjl_cli.preprocessing.inputs import Inputs

MIN_EVENTS = 2
INPUT_COPY_COUNT = 4  # the subset of patients, its scaled values, and the aligned and preprocessed features


def fit_source_cohort(source: Cohort, name: str, cohort: Cohort, feature_map: FeatureMap) -> Evidence:
    """Fit the ensemble on `source`, excluding the patients who are also in `cohort`.

    The outcomes of `cohort` only identify duplicates. Features are ranked within each cohort, so the scales
    may differ.

    Raises:
        MdjlError: the cohorts share no features, or too few events remain in `source`.
    """
    require_same_assay(cohort.patients, source.patients, name)
    match_views(list(cohort.patients.views), list(source.patients.views), name)
    _check_memory(source, name, cohort)
    overlap = find_shared_patients(
        cohort.patients, source.patients, feature_map, (cohort.outcomes, source.outcomes)
    )
    notices = []
    if n_shared := int(overlap.in_second.sum()):
        notices.append(f"Borrowing from {name} without {n_shared} patient(s) who are also in {cohort.name}.")
    if overlap.limitation:
        notices.append(f"Borrowing from {name}. {overlap.limitation}")
    patients, outcomes = source.patients.take(~overlap.in_second), source.outcomes.take(~overlap.in_second)
    if outcomes.event.sum() < MIN_EVENTS:
        raise MdjlError(
            f"{name} has {outcomes.event.sum()} {outcomes.endpoint.event}(s) among the {len(patients)} "
            f"patients who are not also in {cohort.name}, too few to learn from (at least {MIN_EVENTS} "
            "are required). Remove it from borrow."
        )
    if outcomes.endpoint.name != cohort.outcomes.endpoint.name:
        notices.append(
            f"The endpoint of the borrowed cohort {name} is {outcomes.endpoint.name}, but the model's is "
            f"{cohort.outcomes.endpoint.name}."
        )

    shared, matches = preprocess_matched_features(patients, cohort.patients.features, feature_map)
    if not matches:
        raise MdjlError(
            f"{name} shares no feature with {cohort.name}. Match other kinds of ID with feature_map=hgnc or "
            "feature_map=FILE, or remove it from borrow."
        )
    notices += [
        f"Borrowing from {name}, view {view}: {match.format_counts()}." for view, match in matches.items()
    ]
    source_cohort = SourceCohort(name, _fit_coefficients(shared, outcomes), patients, outcomes)
    inputs = {f"borrow/{name}/{file}": digest for file, digest in source.data_check.inputs.items()}
    return Evidence(source_cohorts=[source_cohort], notices=notices, inputs=inputs)


def _check_memory(source: Cohort, name: str, cohort: Cohort) -> None:
    """Raise if too little memory is free to preprocess `source` and fit the features it can share."""
    views, target_views = source.patients.views, cohort.patients.views
    matched_views = match_views(list(target_views), list(views), name)
    feature_counts = [
        min(target_views[target].shape[1], views[view].shape[1]) for target, view in matched_views.items()
    ]
    input_bytes = INPUT_COPY_COUNT * sum(values.nbytes for values in views.values())
    required_bytes = input_bytes + Ensemble().estimate_memory(len(source), feature_counts)
    if required_bytes > (available := get_available_memory()):
        raise MdjlError(
            f"Borrowing from the {len(source)} patients of {name} needs about {required_bytes / 1e9:.1f} GB "
            f"of memory, and {available / 1e9:.1f} GB are free. Remove it from borrow, borrow from a subset "
            "of its patients, or use a machine or job with more memory."
        )


def _fit_coefficients(inputs: Inputs, outcomes: Outcomes) -> dict[str, pd.DataFrame]:
    (model,) = Ensemble().fit_many([TrainingSet(inputs, outcomes, seed=0)])
    return {
        view: pd.DataFrame({term: terms[term] for term in TRANSFERRED_TERMS}, model.features_[view])
        for view, terms in model.coefficients_.items()
    }
