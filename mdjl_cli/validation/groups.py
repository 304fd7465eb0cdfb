"""Evaluate the external cohorts within subgroups of patients, and find their treatment arms."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.model_selection.splits import get_group_labels
from mdjl_cli.formatting import format_list
from mdjl_cli.patients import Study
from mdjl_cli.prediction.scored_cohort import ScoredCohort
from mdjl_cli.prediction.treatment import Treatment
from mdjl_cli.settings.commands.validation import ValidateSettings
from mdjl_cli.stats.validation import estimate_c_index, pool
from mdjl_cli.validation.reading import POOLED

SUBGROUP_COLUMNS = [
    "cohort",
    "column",
    "value",
    "n_patients",
    "n_events",
    "c_index",
    "c_index_low",
    "c_index_high",
]

# By clinical column and cohort name, each patient's label or None, indexed by patient ID.
type GroupLabels = dict[str, dict[str, pd.Series]]


def collect_subgroup_labels(
    studies: Sequence[Study], columns: Sequence[str]
) -> tuple[GroupLabels, list[str]]:
    """Return the labels of `columns`, and a notice for each column that some of `studies` lack.

    Labels that differ only in letter case get the first cohort's spelling.

    Raises:
        MdjlError: no cohort has one of `columns`, or it has too many distinct values.
    """
    labels: GroupLabels = {}
    notices = []
    for column in columns:
        having = [study for study in studies if column in study.patients.metadata]
        labels[column] = {}
        spellings: dict[str, str] = {}
        for study in having or studies[:1]:
            try:
                values = get_group_labels(study.patients, column, "subgroups")
            except MdjlError as error:
                raise MdjlError(f"In the cohort {study.name}: {error}") from error
            unified = [value and spellings.setdefault(value.casefold(), value) for value in values]
            labels[column][study.name] = pd.Series(unified, study.patients.ids, dtype=object)
        if missing_names := [study.name for study in studies if study.name not in labels[column]]:
            notices.append(
                f"The subgroups of {column} omit {format_list(missing_names)}, without that column."
            )
    return labels, notices


def collect_treatments(
    studies: Sequence[Study], settings: ValidateSettings
) -> tuple[dict[str, Treatment], list[str]]:
    """Return the arms of `settings.treatment` by cohort name, and a notice per cohort without valid arms.

    Raises:
        MdjlError: no cohort has valid arms.
    """
    treatments, notices = {}, []
    for study in studies if settings.treatment else ():
        try:
            treatments[study.name] = Treatment.from_patients(
                study.patients, str(settings.treatment), settings.reference_levels, study.name
            )
        except MdjlError as error:
            notices.append(f"No treatment analysis in {study.name}. {error}")
    if notices and not treatments:
        raise MdjlError(notices[0])
    return treatments, notices


def build_subgroup_table(
    cohorts: Sequence[ScoredCohort], labels: Mapping[str, Mapping[str, pd.Series]]
) -> pd.DataFrame:
    """Tabulate Harrell's C per subgroup and cohort, and pooled over the cohorts; see `SUBGROUP_COLUMNS`."""
    rows: list[tuple[object, ...]] = []
    for column, by_cohort in labels.items():
        values = {
            cohort.name: by_cohort[cohort.name][cohort.ids] for cohort in cohorts if cohort.name in by_cohort
        }
        for value in sorted(
            {value for series in values.values() for value in series.dropna()}, key=str.lower
        ):
            estimates, sizes = [], []
            for cohort in cohorts:
                if cohort.name in values and (is_member := (values[cohort.name] == value).to_numpy()).any():
                    outcomes = cohort.outcomes.take(is_member)
                    estimates.append(estimate_c_index(outcomes, cohort.performance.risk[is_member]))
                    sizes.append((len(outcomes), int(outcomes.event.sum())))
                    rows.append((cohort.name, column, value, *sizes[-1], *estimates[-1][:3]))
            if len(estimates) > 1:
                pooled = pool(estimates, "proportion").estimate
                rows.append((POOLED, column, value, *np.sum(sizes, axis=0), *pooled[:3]))
    return pd.DataFrame(rows, columns=SUBGROUP_COLUMNS)
