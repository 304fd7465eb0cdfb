"""The settings of the commands that fit models."""

from typing import Annotated, Any, Literal

from pydantic import Field

from mdjl_cli.settings.data import DataSettings
from mdjl_cli.settings.evidence import EvidenceSettings
from mdjl_cli.settings.loggers import Logger
from mdjl_cli.settings.networks import NetworkSettings
from mdjl_cli.settings.preprocessing import PreprocessSettings
from mdjl_cli.settings.presentation import PresentationSettings
from mdjl_cli.settings.presets import Group
from mdjl_cli.settings.schema import Count, Flag, Names, Natural, Numbers, Settings, Text, with_error_message
from mdjl_cli.settings.splits import Splits
from mdjl_cli.settings.tuning import TuningSettings


class AnalysisSettings(Settings):
    """The clinical analyses of `train`, `fit`, `predict` and `validate`."""

    times: Numbers = Field(
        [], description="prediction horizons in the training time unit; default: 1, 3 and 5 years"
    )
    risk_groups: Annotated[Count, Field(ge=2, le=3), with_error_message("2 or 3")] = Field(
        2, description="the number of risk groups, with cut-offs from the training patients"
    )
    treatment: Text | None = Field(None, description="a column to test for interaction with the risk")


class OutputSettings(PresentationSettings):
    """The output location."""

    output_dir: Text | None = Field(None, description="the output directory; null: a new one under outputs/")
    overwrite: Flag = Field(False, description="replace the results that mdjl wrote to output_dir earlier")


class LearningSettings(OutputSettings, NetworkSettings, DataSettings):
    """The model-independent settings of all commands that fit models."""

    preprocess: PreprocessSettings = PreprocessSettings.from_values({})
    seed: Natural = Field(0, description="the random seed of splits, weights and tuning")
    workers: Count | None = Field(None, description="CPU processes; null: as many as cores and memory allow")


class MethodSettings(TuningSettings, AnalysisSettings, EvidenceSettings, LearningSettings):
    """The settings of `mdjl fit`: a cohort, a model and its preprocessing.

    `model` has a `name` for the results, an `estimator` (a registry name or an object) if `name` is not a
    registry name, and hyperparameters, which the model declares and which are validated on construction.
    """

    model: Annotated[dict[str, Any], Group("model", key="name")] = Field("mdjl", validate_default=True)


class CheckSettings(OutputSettings, DataSettings):
    """The settings of `mdjl check`."""

    splits: Splits = Field("holdout", validate_default=True)
    seed: Natural = Field(0, description="the random seed of the splits")


class TrainSettings(MethodSettings):
    """The settings of `mdjl train`."""

    splits: Splits = Field("holdout", validate_default=True)
    subgroups: Names = Field([], description="clinical columns that define subgroups to evaluate")
    logger: Logger = Field("none", validate_default=True)
    calibrate: Annotated[Literal["auto"] | Flag, with_error_message("true, false or auto")] = Field(
        "auto",
        description="calibrate survival curves: true, false, or auto for all but networks and leave-one-out",
    )
    permutations: Natural = Field(0, description="permutations for an exact logrank_p; 0: closed form")
    learning_curve: Flag = Field(False, description="also fit on subsets of each split's training patients")
    audit: Flag = Field(False, description="store test predictions during training, and split 0's graphs")
    report: Flag = Field(True, description="write figures/ and report.html")


class ReportSettings(OutputSettings):
    """The settings of `mdjl report`."""

    runs: Names = Field([], description="run directories, or directories to search for runs")
    paired: Flag = Field(True, description="false: also accept runs of one cohort whose splits differ")
