"""The settings that select and parse a cohort."""

import os
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.matching import MatchingSettings
from mdjl_cli.settings.presets import Group
from mdjl_cli.settings.schema import (
    Flag,
    Names,
    Natural,
    Number,
    Proportion,
    Settings,
    Text,
    build_union_validator,
    with_error_message,
)

SNF_MIRROR = (
    "https://raw.githubusercontent.com/kyzlj/snfpy/e5658085c8ace61c370b65a48864304e1caa42fc/snf/tests/data"
)


def _validate_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError as error:
        raise ValueError("not an encoding") from error
    return name


def _unwrap_single_path(paths: str | list[str]) -> str | list[str]:
    if not paths:
        raise ValueError("no path")
    return paths[0] if isinstance(paths, list) and len(paths) == 1 else paths


Paths = Annotated[
    Text | Names,
    Field(union_mode="left_to_right"),
    AfterValidator(_unwrap_single_path),
    with_error_message("a path, or a list of paths such as [a,b]"),
]
CaseInsensitive = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Encoding = Annotated[
    Text, AfterValidator(_validate_encoding), with_error_message("the name of an encoding, such as latin-1")
]
MissingValues = Annotated[
    dict[Text, Names] | Names,
    with_error_message("a list such as [-999], or lists by name such as {age:[999]}"),
]
Selection = Annotated[
    dict[Text, Names], with_error_message("values by clinical column, such as {er:[Positive],age:50..70}")
]


class FileOptions(Settings):
    """Parsing options. An unset option is inferred from the files; ambiguity raises an error."""

    time_column: Annotated[Names, Field(max_length=2), with_error_message("one column, or two")] | None = (
        Field(None, description="one column, or [time of death, last follow-up]")
    )
    event_column: Text | None = Field(None, description="the event status column")
    event_value: Names | None = Field(
        None, description="the value, or list of values, that denotes the event"
    )
    competing_value: Names | None = Field(
        None, description="the event column's values that are competing events; []: censor them"
    )
    entry_column: Text | None = Field(None, description="delayed entry, on the scale of the time column")
    endpoint: Text | None = Field(None, description="the endpoint: os, pfs, etc., or a custom name")
    time_unit: Annotated[Literal["days", "months", "years"], CaseInsensitive] | None = Field(
        None, description="the unit of the times, which are not converted"
    )
    start_column: Text | None = Field(None, description="the column of follow-up start dates")
    date_order: Annotated[Literal["dmy", "mdy"], CaseInsensitive] | None = Field(
        None, description="the field order of dates such as 01/02/2020"
    )
    outcome_conflicts: Annotated[Literal["leave_out", "dead", "alive"], CaseInsensitive] | None = Field(
        None, description="how to resolve a patient's contradictory outcomes"
    )
    missing_times: Annotated[Literal["leave_out"], CaseInsensitive] | None = Field(
        None, description="exclude missing times even if they depend on the event status"
    )
    id_column: Text | None = Field(None, description="the ID column of tables with a row per patient")
    row_numbers: Annotated[Literal["ids"], CaseInsensitive] | None = Field(
        None, description="use unnamed row numbers as patient IDs"
    )
    sample_type: Names | None = Field(None, description="the sample types to include")
    several_samples: Annotated[Literal["mean", "first"], CaseInsensitive] | None = Field(
        None, description="how to combine a patient's samples of the same type"
    )
    replicates: Annotated[Literal["keep_one", "distinct"], CaseInsensitive] | None = Field(
        None, description="how to treat IDs with equal outcomes and near-equal features"
    )
    categorical: Names = Field([], description="numeric covariates to treat as categorical")
    missing_values: MissingValues | None = Field(None, description="missing-value codes; []: none")
    ignore: Names = Field([], description="files and features to exclude")
    trust: Names = Field([], description="features and covariates exempt from the leakage check")
    patients_in: Annotated[Literal["rows", "columns"], CaseInsensitive] | None = Field(
        None, description="the orientation of the views"
    )
    measure: Text | None = Field(None, description="the column or layer to read if a sample has several")
    platform: Text | None = Field(None, description="a table that maps probes to genes")
    sequenced: Text | None = Field(None, description="for a MAF: a file of the sequenced IDs, or all")
    mutation_filter: Names | None = Field(
        None, description="for a MAF: the variant classes and statuses to exclude; []: none"
    )
    gene_panels: Text | None = Field(
        None, description="for a MAF: a table of each sample's gene panel, or ignore"
    )
    profiles: Names = Field([], description="the data files to prefer in a cBioPortal study")
    separator: Annotated[Literal["tab", "comma", "semicolon", "space", "pipe"], CaseInsensitive] | None = (
        Field(None, description="the delimiter of text files")
    )
    encoding: Encoding | None = Field(None, description="the encoding of text files")
    decimal: Annotated[Literal["point", "comma"], CaseInsensitive] | None = Field(
        None, description="the decimal mark"
    )
    sheet: Text | None = Field(None, description="the worksheet, R object or SOFT platform to read")


class FolderDataset(FileOptions):
    """A cohort in the user's files."""

    kind: Literal["folder"] = "folder"
    path: Paths | None = Field(
        None, description="a directory, one table, an AnnData file or a dataset YAML; a list pools cohorts"
    )


class SnfDataset(Settings):
    """One of the five TCGA cohorts of the SNF paper."""

    kind: Literal["snf"] = "snf"
    name: Literal["gbm", "krccc", "lscc", "bic", "coad"]
    mirror: Text = Field(SNF_MIRROR, description="the base URL of the cohorts' directories")
    url: Text = Field(description="the fallback URL of the cohort's original archive")
    death_flag: Annotated[Literal["corrected", "as_distributed"], CaseInsensitive] | None = Field(
        None, description="the event coding of lscc, which its file has inverted"
    )

    @model_validator(mode="after")
    def _validate_death_flag(self) -> Self:
        if self.death_flag and self.name != "lscc":
            raise MdjlError(
                "Only lscc has its death flag inverted. Remove dataset.death_flag.",
                setting="dataset.death_flag",
            )
        return self


class SimulatedDataset(Settings):
    """A simulated cohort with a known signal."""

    kind: Literal["simulated"] = "simulated"
    n_patients: Natural = 200
    features: dict[Text, Natural | None] = Field(description="the number of features per view")
    signal: Number = Field(1.0, description="multiplies the log hazard")
    censoring: Proportion = Field(0.3, description="the fraction of censored patients")
    seed: Natural = 0


DATASETS: dict[str, type[Settings]] = {
    "folder": FolderDataset,
    "snf": SnfDataset,
    "simulated": SimulatedDataset,
}
Dataset = Annotated[
    FolderDataset | SnfDataset | SimulatedDataset,
    build_union_validator("dataset", DATASETS),
    Group("dataset", key="kind"),
]


class SourceSettings(Settings):
    """The data source."""

    dataset: Dataset = Field("simulated", validate_default=True)
    data_dir: Text | None = Field(
        default_factory=lambda: os.environ.get("MDJL_DATA_DIR") or None,
        description="download directory; null: $MDJL_DATA_DIR, else the user's cache",
    )
    keep_incomplete: Flag = Field(
        False, description="keep patients with a view that is absent or over 20% missing"
    )
    repeated_features: Literal["mean", "numbered"] = Field(
        "mean", description="duplicate feature names: average, or number as NAME#2 in file order"
    )


class DataSettings(MatchingSettings, SourceSettings):
    """The settings of every command that reads a cohort."""

    views: Names | None = Field(None, description="the views to read; null: all")
    covariates: Names = Field([], description="the clinical columns to use as model inputs")
    select: Selection = Field({}, description="keep only the patients with these clinical values or ranges")
    strata: Text | None = Field(None, description="a clinical column; each value gets a baseline hazard")

    @property
    def names_clinical_columns(self) -> bool:
        """Whether a setting requires a clinical table."""
        return bool(self.covariates or self.select or self.strata)

    @property
    def pooled_paths(self) -> list[str]:
        """The cohorts that `dataset.path` pools; empty for a single cohort."""
        path = self.dataset.path if isinstance(self.dataset, FolderDataset) else None
        return path if isinstance(path, list) else []
