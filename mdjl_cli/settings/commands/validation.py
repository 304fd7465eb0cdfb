"""The settings of `mdjl validate`."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, PlainSerializer, PlainValidator

from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.commands.bundles import ScoringSettings
from mdjl_cli.settings.commands.training import MethodSettings
from mdjl_cli.settings.schema import Flag, Names, Proportion, Text, validate_value, with_error_message


def _validate_cohorts(values: Any) -> list[Any]:
    """Validate `values`, a single cohort or a list, and return a non-empty list."""
    if not isinstance(values, list | tuple):
        values = [] if values is None else [values]
    if not values:
        raise MdjlError(
            "Missing required setting cohorts. Pass paths or dataset names, as in 'cohorts=[a,b]'."
        )
    return [_validate_cohort(value) for value in values]


def _validate_cohort(value: Any) -> Any:
    """Normalize `value` to a dict with a `path`. A `Cohort` is duck-typed, as this layer cannot import it."""
    if hasattr(value, "study"):
        return value
    if isinstance(value, str | int | os.PathLike):
        value = {"path": value}
    if not isinstance(value, Mapping):
        raise MdjlError(
            f"Each of cohorts must be a path, a dataset name or an mdjl.Cohort, not a {type(value).__name__}."
        )
    if "path" not in value:
        raise MdjlError(
            "A cohort with settings needs its path, as in 'cohorts=[{path:a,time_unit:days}]'. From Python, "
            "cohorts may also be a list of mdjl.Cohort objects, each with its name."
        )
    return {**value, "path": validate_value(value["path"], Text, "A cohort's path")}


def _serialize_cohorts(values: list[Any]) -> list[Any]:
    return [value if isinstance(value, Mapping) else value.name for value in values]


class ValidateSettings(MethodSettings, ScoringSettings):
    """A model, its training cohort and the external validation cohorts."""

    cohorts: Annotated[
        list[Any], PlainValidator(_validate_cohorts), PlainSerializer(_serialize_cohorts, when_used="json")
    ] = Field(
        description="external cohorts: paths, dataset names, or with settings [{path:a,time_unit:days}]"
    )
    standardise: Annotated[Literal["auto"] | Flag, with_error_message("true, false or auto")] = Field(
        "auto", description="standardize within each cohort; auto: if its scale differs"
    )
    least_shared: Proportion = Field(
        0.1, description="the minimum matched fraction of the smaller feature set"
    )
    subgroups: Names = Field([], description="clinical columns that define subgroups to evaluate")
    report: Flag = Field(True, description="write figures/, tables/ and report.html")
