"""Detect leakage from a validation cohort into a model's external sources."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mdjl_cli.cohort import Cohort
from mdjl_cli.evidence.inputs import preprocess_matched_features
from mdjl_cli.evidence.tcga import get_cohort_studies, get_tcga_sites, parse_study_codes
from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.matching.overlap import find_shared_patients
from mdjl_cli.models.ensemble.leakage import find_leaking_columns
from mdjl_cli.models.ensemble.sources import Evidence, Prior, align_tables
from mdjl_cli.models.ensemble.terms import rank_training_view


def find_leaking_sources(
    evidence: Evidence | None,
    source_rows: Sequence[Mapping[str, Any]],
    training: Cohort,
    validation: Cohort,
    feature_map: FeatureMap | None = None,
) -> list[str]:
    """Return one message per external source that leaks the outcomes of `validation`.

    If there is any, the validation result must be withheld.

    Args:
        evidence: the model's external sources.
        source_rows: the fitted model's `sources_`, which list the dropped columns.
        training: the cohort on which the model was fitted.
        validation: the unprocessed validation cohort, without the patients who are also in `training`.
        feature_map: see `matching.features.match_features`.
    """
    if evidence is None:
        return []
    reasons = []
    if prior := evidence.prior:
        dropped = [column for row in source_rows if row["source"] == prior.name for column in row["dropped"]]
        if columns := [column for column in prior.columns if column not in dropped]:
            prior = replace(prior, z_scores={view: table[columns] for view, table in prior.z_scores.items()})
            reasons += _check_outcome_leakage(prior, validation, feature_map) or _check_barcode_leakage(
                prior, training, validation
            )
    for source_cohort in evidence.source_cohorts:
        outcomes = source_cohort.outcomes, validation.outcomes
        overlap = find_shared_patients(source_cohort.patients, validation.patients, feature_map, outcomes)
        if n_shared := overlap.in_second.sum():
            reasons.append(
                f"The borrowed cohort {source_cohort.name} has {n_shared} of the patients of "
                f"{validation.name}. Remove it from borrow."
            )
    return reasons


def _check_barcode_leakage(prior: Prior, training: Cohort, validation: Cohort) -> list[str]:
    """Report leakage if `validation` has TCGA patients whose study the prior may still contain."""
    prior_studies = set().union(*map(parse_study_codes, prior.columns))
    if validation_studies := get_cohort_studies(validation, []):
        is_safe = not validation_studies & prior_studies
    elif sites := get_tcga_sites(validation.patients):
        training_sites = get_tcga_sites(training.patients)
        is_another_study = bool(training_sites) and not sites & training_sites
        is_safe = not prior_studies or len(prior.excluded_studies) >= (2 if is_another_study else 1)
    else:
        is_safe = True
    if is_safe:
        return []
    return [
        f"The prior {prior.name} holds results from TCGA, whose patients are in {validation.name}. "
        "Add their cancer to tcga_cancer, so that it is excluded."
    ]


def find_leaking_prior_columns(prior: Prior, cohort: Cohort, feature_map: FeatureMap | None) -> list[str]:
    """Return the columns of `prior` that leak the outcomes of `cohort`, tested on all of its features."""
    if set(prior.columns) <= set(prior.independent):
        return []
    prior_features = {view: table.index.to_numpy() for view, table in prior.z_scores.items()}
    inputs, _ = preprocess_matched_features(cohort.patients, prior_features, feature_map)
    tables = align_tables(prior.z_scores, inputs.features)
    if not tables:
        return []
    views = {view: rank_training_view(inputs.views[view], inputs.get_tolerance(view))[0] for view in tables}
    return find_leaking_columns(tables, views, cohort.outcomes, prior.independent)


def _check_outcome_leakage(prior: Prior, validation: Cohort, feature_map: FeatureMap | None) -> list[str]:
    leaking = find_leaking_prior_columns(prior, validation, feature_map)
    if not leaking:
        return []
    return [
        f"The prior {prior.name} leaks the outcomes of {validation.name}, judging by the correlation of its "
        f"column(s) {', '.join(leaking)}. Exclude them with tcga_cancer or remove them from the table. If "
        "they were computed from other patients, add them to prior_independent."
    ]
