"""The settings of prior information: priors, source cohorts and gene sets."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator

from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.matching import MatchingSettings
from mdjl_cli.settings.schema import Names, Text, validate_value

TABLE_NAME = "table"  # the display name of a prior passed as a DataFrame


def _is_table(value: Any) -> bool:
    """Return whether `value` is a DataFrame or Series, without importing pandas, which slows `--help`."""
    return hasattr(value, "iloc")


def _validate_prior(value: Any) -> Any:
    if _is_table(value):
        return value.to_frame() if value.ndim == 1 else value
    return None if value is None else validate_value(value, Text, "prior")


def _validate_gene_sets(value: Any) -> Any:
    if _is_table(value) or isinstance(value, Mapping):
        return value.to_dict() if getattr(value, "ndim", 2) == 1 else value
    return None if value is None else validate_value(value, Text, "gene_sets")


def _validate_cohorts(values: Any) -> list[Any]:
    """Convert names and paths in `values` to `str`, and pass duck-typed `Cohort` objects through."""
    if not isinstance(values, list | tuple):
        values = [] if values is None else [values]
    if any(_is_table(value) for value in values):
        raise MdjlError("borrow takes cohorts with outcomes. Build one from tables with mdjl.Cohort.")
    cohorts = [
        value if hasattr(value, "study") else validate_value(value, Text, "borrow") for value in values
    ]
    return list(dict.fromkeys(cohorts))


def _serialize_table(value: Any) -> str | None:
    return TABLE_NAME if _is_table(value) or isinstance(value, Mapping) else value


def _serialize_cohorts(values: list[Any]) -> list[str]:
    return [value if isinstance(value, str) else value.name for value in values]


GeneSets = Annotated[
    Any, PlainValidator(_validate_gene_sets), PlainSerializer(_serialize_table, when_used="json")
]


class EvidenceSettings(MatchingSettings):
    """In Python, `prior` also accepts a DataFrame indexed by feature, and `borrow` accepts cohorts."""

    prior: Annotated[
        Any, PlainValidator(_validate_prior), PlainSerializer(_serialize_table, when_used="json")
    ] = Field(None, description="prior z-scores: pan_cancer, or a table of features by sources")
    borrow: Annotated[
        list[Any], PlainValidator(_validate_cohorts), PlainSerializer(_serialize_cohorts, when_used="json")
    ] = Field([], description="source cohorts for transfer learning: paths or dataset names")
    tcga_cancer: Names = Field(
        [], description="the cohort's TCGA projects, such as KIRC, to exclude from the prior"
    )
    prior_views: Names = Field([], description="the views to apply the prior to; empty: all that match")
    prior_independent: Names = Field(
        [], description="columns of the prior known to share no patients with the cohort"
    )
