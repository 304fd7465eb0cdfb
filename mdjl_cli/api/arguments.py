"""Convert the arguments of a Python call to validated settings and a cohort."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from mdjl_cli.cohort import Cohort, load
from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.commands.training import MethodSettings
from mdjl_cli.settings.data import DataSettings
from mdjl_cli.settings.overrides import format_override
from mdjl_cli.settings.presets import apply_overrides
from mdjl_cli.settings.tuning import (
    TUNABLE_SECTIONS,
    Candidate,
    build_tuned_settings,
    is_tunable,
    require_untuned,
)

# A cohort, or the path or dataset name that `mdjl.load` takes.
CohortLike = Cohort | str | os.PathLike[str]


def as_cohort(cohort: CohortLike, keywords: Mapping[str, Any]) -> Cohort:
    """Load `cohort` with the data settings among `keywords`, such as `covariates`."""
    data = {key: value for key, value in keywords.items() if key in DataSettings.model_fields}
    if isinstance(cohort, Cohort):
        return cohort.with_settings(**data) if data else cohort
    if not isinstance(cohort, str | os.PathLike | list | tuple):
        raise MdjlError(
            f"cohort must be a path, or come from mdjl.load or mdjl.Cohort; got a {type(cohort).__name__}."
        )
    return load(cohort, **data)


def parse_call_settings[Schema: MethodSettings](
    schema: type[Schema], model: Any, keywords: Mapping[str, Any], changes: Mapping[str, Any] | None = None
) -> Schema:
    """Validate the settings of a Python call.

    Args:
        schema: the settings of the command that the call corresponds to.
        model: a model's name, a mapping of `name` and parameters, or an estimator object.
        keywords: nested settings, or dotted names as on the command line. `tune` maps dotted names to the
            values to choose from.
        changes: dotted settings that override `keywords`, such as one point of a sweep.
    """
    values = {"model": model, **keywords, **(changes or {})}
    if axes := values.pop("tune", None):
        resolve = partial(_resolve_candidate, schema, values | {"tune": True})
        return build_tuned_settings(_validate_axes(axes), resolve)
    settings = _resolve_candidate(schema, values, {}).settings
    require_untuned(settings)
    return settings


def _resolve_candidate(
    schema: type[MethodSettings], values: dict[str, Any], point: dict[str, Any]
) -> Candidate:
    values = values | point
    if not isinstance(values["model"], str | Mapping):
        values["model"] = {"estimator": values["model"]}
    swept = {key: format_override(value) for key, value in point.items()}
    return Candidate(swept, schema.from_values(apply_overrides(schema, {}, values)))


def _validate_axes(axes: Any) -> dict[str, Any]:
    """Convert each value of the `tune` keyword to a list, unless it is a numeric Optuna distribution."""
    usage = 'tune takes a list of values per setting, as in tune={"fusion.K": [5, 10]}.'
    if not isinstance(axes, Mapping):
        raise MdjlError(usage)
    validated = {}
    for key, axis in axes.items():
        if not is_tunable(key):
            raise MdjlError(
                f"{key} cannot be tuned. Choose among the settings of: {', '.join(TUNABLE_SECTIONS)}."
            )
        values: Any = getattr(axis, "choices", axis)  # Optuna's CategoricalDistribution
        is_range = hasattr(axis, "low")
        if not is_range and (isinstance(values, str) or not isinstance(values, Iterable)):
            raise MdjlError(usage)
        validated[key] = axis if is_range else list(values)
        if not validated[key]:
            raise MdjlError(f"tune has a setting without any value: {key}.")
    return validated
