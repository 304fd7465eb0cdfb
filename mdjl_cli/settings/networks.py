"""The settings of neural networks."""

from typing import Annotated, Literal

from pydantic import Field

from mdjl_cli.settings.presets import Group
from mdjl_cli.settings.schema import Count, Integer, Positive, Settings, with_error_message


class FusionSettings(Settings):
    """The hyperparameters of MDJL's patient graph fusion."""

    rule: Literal["snf", "literal"] = Field("snf", description="snf applies Eq. 6 after every iteration")
    K: Annotated[Integer, Field(ge=2), with_error_message("an integer of at least 2")] = Field(
        20, description="the number of nearest neighbours"
    )
    T: Count = Field(30, description="the number of fusion iterations")
    mu: Positive = Field(0.5, description="scales the bandwidth of the similarity kernel")


class DeviceSettings(Settings):
    """The device on which networks train."""

    name: Literal["auto", "cpu", "cuda"] = "auto"


Fusion = Annotated[FusionSettings, Group("fusion")]
Precision = Literal["bfloat16", "float32"]


class NetworkSettings(Settings):
    """Top-level settings that only neural networks use."""

    fusion: Fusion = Field("snf", validate_default=True)
    device: Annotated[DeviceSettings, Group("device")] = Field("auto", validate_default=True)
    epochs: Count | None = Field(None, description="the maximum epochs per training phase of a network")
    precision: Precision | None = Field(
        None, description="precision of large matrix products in training; null: float32, or TF32 on a GPU"
    )
