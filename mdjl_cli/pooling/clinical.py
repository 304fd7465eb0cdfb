"""Concatenate the clinical tables of several cohorts, with a column that names each patient's cohort."""

from collections.abc import Sequence

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.matching.scale import MAX_COVARIATE_SHIFT
from mdjl_cli.patients import Study

COHORT_COLUMN = "cohort"
ORIGINAL_COHORT_COLUMN = "original_cohort"


def concatenate_covariates(studies: Sequence[Study]) -> pd.DataFrame:
    """Concatenate the covariates of `studies`.

    Raises:
        MdjlError: the cohorts have different covariates, or code one of them differently.
    """
    first = studies[0]
    columns = list(first.patients.clinical)
    if COHORT_COLUMN in columns:
        raise MdjlError(f"A pooled cohort is stratified by {COHORT_COLUMN}. Remove it from covariates.")
    for study in studies[1:]:
        if set(study.patients.clinical) != set(columns):
            raise MdjlError(
                f"Cannot pool: {first.name} has the covariates {columns}, and {study.name} has "
                f"{list(study.patients.clinical)}. Load all cohorts with the same covariates."
            )
        for name in columns:
            _require_same_coding(name, first, study)
    return pd.concat([study.patients.clinical[columns] for study in studies], ignore_index=True)


def _require_same_coding(name: str, first: Study, second: Study) -> None:
    left, right = (study.patients.clinical[name].dropna() for study in (first, second))
    is_numeric = [pd.api.types.is_numeric_dtype(column) for column in (left, right)]
    if not all(is_numeric) or max(left.nunique(), right.nunique()) <= 2:
        left_values, right_values = set(left), set(right)
        if all(is_numeric):
            is_consistent = len(left_values | right_values) <= 2
        else:
            is_consistent = not left_values.isdisjoint(right_values) or len(left_values | right_values) <= 2
            is_consistent &= not any(is_numeric)
        evidence = f"the values {sorted(left_values)[:4]} and {sorted(right_values)[:4]}"
    else:
        sd = min(sd for sd in (left.std(), right.std()) if sd > 0)
        is_consistent = abs(left.median() - right.median()) <= MAX_COVARIATE_SHIFT * sd
        evidence = f"the medians {left.median():g} and {right.median():g}"
    if not is_consistent:
        raise MdjlError(
            f"Cannot pool the covariate {name}: {first.name} and {second.name} have {evidence}. Use the same "
            "unit and levels in all cohorts, or remove it from covariates."
        )


def concatenate_metadata(studies: Sequence[Study]) -> pd.DataFrame:
    """Concatenate all clinical columns and add `COHORT_COLUMN`. A column that a cohort lacks is missing."""
    tables = [
        study.patients.metadata.rename(columns={COHORT_COLUMN: ORIGINAL_COHORT_COLUMN}) for study in studies
    ]
    metadata = pd.concat(tables, ignore_index=True)
    for name in metadata.select_dtypes(exclude="number"):
        metadata[name] = _unify_levels(metadata[name])
    labels = [study.name for study in studies for _ in range(len(study.patients))]
    return metadata.assign(**{COHORT_COLUMN: pd.Series(labels, dtype=object)})


def _unify_levels(column: pd.Series) -> pd.Series:
    """Convert `column` to text, with one spelling for the levels that differ only in letter case."""
    spellings: dict[str, str] = {}
    levels: list[str | None] = []
    for value in column:
        text = f"{value:.15g}" if isinstance(value, float) else str(value)
        levels.append(None if pd.isna(value) else spellings.setdefault(text.lower(), text))
    return pd.Series(levels, dtype=object)
