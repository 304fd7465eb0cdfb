"""Read the external cohorts, each with its own reading options."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdjl_cli.cohort import Cohort, build_data_values
from mdjl_cli.errors import MdjlError
from mdjl_cli.matching.assays import require_same_assay
from mdjl_cli.patients import Study
from mdjl_cli.pooling.clinical import COHORT_COLUMN
from mdjl_cli.pooling.outcomes import infer_time_unit
from mdjl_cli.prediction.new_patients import read_with_endpoint
from mdjl_cli.settings.data import DataSettings

POOLED = "pooled"


def read_cohorts(
    sources: Sequence[Cohort | Mapping[str, Any]], training: Cohort, select: Mapping[str, Any]
) -> list[Study]:
    """Read all patients with measurements from each of `sources`, with the training covariates.

    Args:
        sources: the `cohorts` setting.
        training: its file-specific settings do not apply to the external cohorts.
        select: the `select` setting, which restricts every cohort.

    Returns:
        The cohorts in order, with unique names that also differ from `POOLED`.

    Raises:
        MdjlError: a cohort cannot be read, is missing a covariate, or has no outcomes.
    """
    studies, names = [], [POOLED]
    for source in sources:
        study = _read_cohort(source, training, select)
        _require_values(study)
        require_same_assay(training.patients, study.patients, study.name)
        candidates = (study.name, *(f"{study.name} ({number})" for number in range(2, len(sources) + 2)))
        names.append(next(name for name in candidates if name not in names))
        studies.append(infer_time_unit(replace(study, name=names[-1])))
    return studies


def add_setting_hint(message: str, setting: str | None) -> str:
    """Append to `message` the syntax that applies the `dataset.*` `setting`, if any, to one of `cohorts`."""
    if not setting:
        return message
    key = setting.removeprefix("dataset.")
    return f"{message} For an external cohort, write 'cohorts=[{{path:…,{key}:…}}]'."


def _read_cohort(source: Cohort | Mapping[str, Any], training: Cohort, select: Mapping[str, Any]) -> Study:
    clinical, features = training.patients.clinical, training.patients.features
    levels = {
        str(name): sorted(set(column.dropna()))
        for name, column in clinical.select_dtypes(exclude="number").items()
    }
    # Keep incomplete patients, since a missing view may be one that the model does not use.
    read_options: dict[str, Any] = {"covariates": list(clinical.columns), "keep_incomplete": True}
    if select:
        read_options["select"] = select
    strata = training.settings.strata
    if strata and not (training.patients.cohorts is not None and strata == COHORT_COLUMN):
        read_options["strata"] = strata
    try:
        if isinstance(source, Cohort):
            return source.for_model(features, levels, **read_options)
        read_options |= training.settings.model_dump(include={"data_dir", "repeated_features"})
        read_options |= {key: value for key, value in source.items() if key not in ("path", "name")}
        settings = DataSettings.from_values(build_data_values(source["path"], read_options))
        study = read_with_endpoint(settings, features, levels, training.outcomes.endpoint)
    except MdjlError as error:
        name = source.name if isinstance(source, Cohort) else source["path"]
        message = add_setting_hint(f"In the cohort {name}: {error}", error.setting)
        raise MdjlError(message, setting=error.setting) from error
    return replace(study, name=str(source.get("name", study.name)))


def _require_values(study: Study) -> None:
    if study.outcomes is None or np.isnan(study.outcomes.time).all():
        raise MdjlError(
            f"{study.name} has no outcomes to validate on. Add its survival table; "
            "mdjl fit and mdjl predict score patients without one."
        )
    for name, column in study.patients.clinical.items():
        if column.isna().all():
            raise MdjlError(f"No patient of {study.name} has a value of {name}. Remove it from covariates.")
