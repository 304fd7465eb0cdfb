"""Read the cohorts of a list-valued `dataset.path`, and pool them into one `Study`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count
from mdjl_cli.io.load import read_study
from mdjl_cli.io.summary import format_study_summary
from mdjl_cli.matching.feature_map import FeatureMap, load_feature_map
from mdjl_cli.matching.overlap import find_shared_patients
from mdjl_cli.patients import DataCheck, Patients, Study
from mdjl_cli.pooling.clinical import COHORT_COLUMN, concatenate_covariates, concatenate_metadata
from mdjl_cli.pooling.features import merge_views
from mdjl_cli.pooling.outcomes import concatenate_outcomes, infer_time_unit
from mdjl_cli.preprocessing.cohorts import MIN_COHORT_PATIENTS
from mdjl_cli.settings.data import DataSettings

MAX_NAMED_COHORTS = 4
DUPLICATE_REASON = "also in an earlier cohort of the pool"
STANDARDISATION_NOTICE = (
    "Each cohort has its own baseline hazard, and is standardised by its own training patients. A cohort "
    "that is held out whole is standardised by its own values, never its outcomes."
)


def read_pooled_study(settings: DataSettings) -> Study:
    """Read each of `settings.pooled_paths` with the same settings, and pool them with `pool_studies`."""
    studies = []
    strata = None if settings.strata == COHORT_COLUMN else settings.strata
    for path in settings.pooled_paths:
        dataset = settings.dataset.model_copy(update={"path": path})
        try:
            studies.append(read_study(settings.model_copy(update={"dataset": dataset, "strata": strata}))[0])
        except MdjlError as error:
            hint = " A setting for one cohort belongs in its dataset YAML." if error.setting else ""
            raise MdjlError(f"In the cohort {path}: {error}{hint}", setting=error.setting) from error
    return pool_studies(studies, settings)


def pool_studies(studies: Sequence[Study], settings: DataSettings) -> Study:
    """Pool `studies`, with features matched by `settings.feature_map`. No value is rescaled here.

    A patient who is in several cohorts is kept in the first. An ID that denotes different patients in
    different cohorts is prefixed with the cohort's name.

    Raises:
        MdjlError: a cohort has no outcomes or too few patients, or the cohorts are incompatible.
    """
    feature_map = load_feature_map(settings.feature_map, settings.data_dir)
    studies = [infer_time_unit(study) for study in _assign_unique_names(studies)]
    members, overlap_notices = _remove_duplicate_patients(studies, feature_map)
    outcomes, unit_notices = concatenate_outcomes(members)
    views, features, feature_notices = merge_views(members, feature_map)
    labels = np.array([study.name for study in members for _ in range(len(study.patients))])
    id_counts = Counter(patient for study in members for patient in study.patients.ids)
    ids = np.array(
        [
            f"{study.name}/{patient}" if id_counts[patient] > 1 else patient
            for study in members
            for patient in study.patients.ids
        ]
    )
    patients = Patients(
        ids, views, features, concatenate_covariates(members), concatenate_metadata(members), cohorts=labels
    )
    names = [study.name for study in members]
    name = "+".join(names) if len(names) <= MAX_NAMED_COHORTS else f"{names[0]}+{len(names) - 1}_others"
    pooled = Study(name, patients, outcomes, simulated=any(study.simulated for study in members))
    pooled = pooled.take(np.argsort(ids))
    patients = replace(
        pooled.patients,
        clinical=pooled.patients.clinical.reset_index(drop=True),
        metadata=pooled.patients.metadata.reset_index(drop=True),
    )
    notices = [STANDARDISATION_NOTICE, *overlap_notices, *unit_notices, *feature_notices]
    data_check = _build_data_check(pooled, studies, members, notices, feature_map)
    return replace(pooled, patients=patients, data_check=data_check)


def _assign_unique_names(studies: Sequence[Study]) -> list[Study]:
    named: dict[str, Study] = {}
    for study in studies:
        if study.outcomes is None or study.patients.cohorts is not None:
            fault = "has no outcomes" if study.outcomes is None else "is already pooled"
            raise MdjlError(f"Cannot pool {study.name}: it {fault}. Remove it from the list of cohorts.")
        candidates = (study.name, *(f"{study.name} ({number})" for number in range(2, len(studies) + 1)))
        name = next(candidate for candidate in candidates if candidate.lower() not in named)
        named[name.lower()] = replace(study, name=name)
    return list(named.values())


def _remove_duplicate_patients(
    studies: Sequence[Study], feature_map: FeatureMap
) -> tuple[list[Study], list[str]]:
    members: list[Study] = []
    notices = []
    for study in studies:
        is_duplicate = np.zeros(len(study.patients), dtype=bool)
        for earlier in studies[: len(members)]:
            outcomes = earlier.outcomes, study.outcomes
            overlap = find_shared_patients(earlier.patients, study.patients, feature_map, outcomes)
            is_duplicate |= overlap.in_second
            if n_shared := int(overlap.in_second.sum()):
                notices.append(
                    f"Removed from {study.name}: {format_count(n_shared, 'patient')} also in {earlier.name} "
                    f"({overlap.format_examples()})."
                )
            if overlap.limitation and overlap.limitation not in notices:
                notices.append(overlap.limitation)
        members.append(study.take(~is_duplicate))
        if (n_patients := len(members[-1].patients)) < MIN_COHORT_PATIENTS:
            raise MdjlError(
                f"Cannot pool {study.name}: it has {format_count(n_patients, 'patient')} that no earlier "
                f"cohort has, and standardising a cohort requires {MIN_COHORT_PATIENTS}. Remove it from the "
                "list of cohorts."
            )
    return members, notices


def _build_data_check(
    pooled: Study,
    studies: Sequence[Study],
    members: Sequence[Study],
    notices: list[str],
    feature_map: FeatureMap,
) -> DataCheck:
    """Combine the data checks of `studies`. `members` are the same studies without duplicate patients."""
    flow: Counter[str] = Counter()
    inputs = dict(feature_map.inputs)
    notices = list(notices)
    for study in studies:
        (_, n_found), *exclusions = study.data_check.flow or [("", len(study.patients))]
        flow.update({"found in the files": n_found, **dict(exclusions)})
        inputs |= {f"{study.name}/{file}": digest for file, digest in study.data_check.inputs.items()}
        notices += [
            text if f" {study.name} " in text else f"{study.name}: {text}"
            for text in study.data_check.notices
        ]
    flow[DUPLICATE_REASON] = sum(len(study.patients) for study in studies) - len(pooled.patients)
    sizes = ", ".join(f"{study.name} ({len(study.patients)})" for study in members)
    summary = [*format_study_summary(pooled), f"Pooled from: {sizes}"]
    heading = "\n  ".join(["Pooled cohort", *summary]) + "\n\n" + "\n  ".join(["Notices", *notices])
    return DataCheck(
        short="\n".join(summary),
        long="\n\n".join([heading, *(study.data_check.long for study in studies)]),
        notices=notices,
        inputs=inputs,
        flow=[(reason, count) for reason, count in flow.items() if count],
        overview="\n\n".join([heading, *(study.data_check.overview for study in studies)]),
    )
