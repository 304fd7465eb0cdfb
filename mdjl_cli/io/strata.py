"""Assign patients to the strata of the `strata` setting."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.tables.cells import as_text, normalize_level, normalize_name
from mdjl_cli.io.tables.sheet import format_column_suggestions, match_columns
from mdjl_cli.patients import Patients, Study
from mdjl_cli.settings.data import DataSettings

MAX_SINGLETON_FRACTION = 0.5


def get_strata(patients: Patients, column: str | None) -> np.ndarray | None:
    """Return each patient's lower-case level of `column`, or "" if missing; None without that column."""
    matches = match_columns(list(patients.metadata.columns), column) if column else []
    if not matches:
        return None
    return np.array([normalize_level(as_text(value)) for value in patients.metadata.iloc[:, matches[0]]])


def assign_strata(study: Study, column: str | None) -> Study:
    """Set `Outcomes.stratum` from the clinical `column`, if `study` has outcomes and that column."""
    stratum = get_strata(study.patients, column)
    if study.outcomes is None or stratum is None:
        return study
    return replace(study, outcomes=replace(study.outcomes, stratum=stratum))


def validate_strata(study: Study, settings: DataSettings, log: LoadLog) -> None:
    """Check `settings.strata` for training, and exclude in `log` the patients without a stratum."""
    column = settings.strata
    if column is None or study.outcomes is None:
        return
    stratum = study.outcomes.stratum
    if stratum is None:
        suggestions = format_column_suggestions(column, list(study.patients.metadata.columns))
        raise MdjlError(
            f"strata: the clinical column {column!r} is absent, empty or leaks the outcome. "
            + (f"{suggestions}." if len(study.patients.metadata.columns) else "Add a clinical table.")
        )
    if normalize_name(column) in map(normalize_name, settings.covariates):
        raise MdjlError(
            f"{column!r} is constant within each stratum, so its effect cannot be estimated. Remove it from "
            "covariates or from strata."
        )
    sizes = pd.Series(stratum[stratum != ""]).value_counts()
    if sizes.empty or (sizes == 1).sum() > MAX_SINGLETON_FRACTION * sizes.sum():
        raise MdjlError(
            f"strata: {column!r} has {len(sizes)} values among {sizes.sum()} patients, so most patients have "
            "nobody to be compared with. Select a categorical column, such as a site or a batch."
        )
    log.exclude_patients(f"whose stratum ({column}) is missing", study.patients.ids[stratum == ""].tolist())
