"""The settings of the commands that use a fitted model."""

from typing import Annotated

from pydantic import Field

from mdjl_cli.settings.commands.training import AnalysisSettings, OutputSettings
from mdjl_cli.settings.data import Dataset, Selection, SourceSettings
from mdjl_cli.settings.evidence import GeneSets
from mdjl_cli.settings.matching import MatchingSettings
from mdjl_cli.settings.schema import Flag, Number, Text, with_error_message

Coverage = Annotated[Number, Field(gt=0, le=1), with_error_message("a number above 0, and at most 1")]


class ScoringSettings(AnalysisSettings, MatchingSettings):
    """The settings shared by all commands that score new patients."""

    allow_shift: Flag = Field(False, description="also score patients whose values are out of range")
    allow_other_endpoint: Flag = Field(
        False, description="allow an endpoint that differs from the training endpoint"
    )


class NewPatientSettings(OutputSettings, ScoringSettings, SourceSettings):
    """The data source and scoring options for new patients."""

    dataset: Dataset = Field("folder", validate_default=True)
    select: Selection = Field({}, description="score only the patients with these clinical values")
    min_coverage: Coverage = Field(0.8, description="the minimum fraction of each view's features present")
    standardise: Flag = Field(
        False, description="standardize views within the new cohort, e.g. for another platform"
    )
    same_scale: Flag = Field(False, description="state that the views are on the training scale")
    report: Flag = Field(True, description="write figures/, and with outcomes report.html")


class PredictSettings(NewPatientSettings):
    """The settings of `mdjl predict`."""

    bundle: Text = Field(description="the output_dir of mdjl fit")


class ExplanationSettings(NewPatientSettings):
    """Explanation options. With a dataset, each patient's risk score is also explained."""

    gene_sets: GeneSets = Field(
        None, description="pathways to test: a GMT file, or a table of gene_set and gene"
    )


class ExplainSettings(ExplanationSettings):
    """The settings of `mdjl explain`."""

    bundle: Text = Field(description="the output_dir of mdjl fit")
