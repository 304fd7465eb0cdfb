"""The settings of experiment trackers."""

from typing import Annotated, Literal

from pydantic import Field

from mdjl_cli.settings.presets import Group
from mdjl_cli.settings.schema import Settings, Text, build_union_validator


class NoLogger(Settings):
    """Log nothing."""

    kind: Literal["none"] = "none"


class TensorBoardLogger(Settings):
    """Write TensorBoard event files."""

    kind: Literal["tensorboard"] = "tensorboard"
    directory: Text = Field("outputs/tensorboard", description="TensorBoard's --logdir")


class MlflowLogger(Settings):
    """Log to an MLflow tracking store."""

    kind: Literal["mlflow"] = "mlflow"
    tracking_uri: Text | None = Field(
        None, description="null: $MLFLOW_TRACKING_URI, else sqlite:///outputs/mlflow.db"
    )
    experiment: Text = Field("mdjl", description="the name of the MLflow experiment")


AnyLogger = NoLogger | TensorBoardLogger | MlflowLogger
KINDS: dict[str, type[Settings]] = {
    "none": NoLogger,
    "tensorboard": TensorBoardLogger,
    "mlflow": MlflowLogger,
}
Logger = Annotated[AnyLogger, build_union_validator("logger", KINDS), Group("logger", key="kind")]
