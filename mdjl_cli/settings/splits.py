"""The settings of holdout and cross-validation protocols."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.presets import Group
from mdjl_cli.settings.schema import Count, Proportion, Settings, Text, build_union_validator


class HoldoutSplits(Settings):
    """Repeated random holdout, stratified by event status."""

    kind: Literal["holdout"] = "holdout"
    n: Count = Field(20, description="the number of splits")
    test_size: Proportion = Field(0.3, description="the fraction of patients in the test set")
    validation_size: Proportion = Field(0.0, description="the fraction reserved for tuning classifiers")
    file: Text | None = Field(None, description="a table of saved splits, instead of random splits")

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        if not 0 < self.test_size < 1 - self.validation_size:
            raise MdjlError(
                "splits.test_size must be above 0 and below 1 - splits.validation_size, but "
                f"test_size={self.test_size} and validation_size={self.validation_size}."
            )
        return self


class FoldSplits(Settings):
    """K-fold cross-validation, scored per fold."""

    kind: Literal["folds"] = "folds"
    n: Count = Field(5, description="the number of folds")
    validation_size: Proportion = Field(
        0.0, description="the fraction reserved for tuning classifiers; never tested"
    )


class PooledSplits(Settings):
    """Cross-validation, scored on the pooled out-of-fold predictions."""

    kind: Literal["pooled"] = "pooled"
    n: Count | None = Field(None, description="the number of folds; null: leave-one-out")


class GroupSplits(Settings):
    """Leave-one-group-out cross-validation over a clinical column, such as the site."""

    kind: Literal["groups"] = "groups"
    column: Text = Field(description="the clinical column whose values are the groups")


AnySplits = HoldoutSplits | FoldSplits | PooledSplits | GroupSplits
KINDS: dict[str, type[Settings]] = {
    "holdout": HoldoutSplits,
    "folds": FoldSplits,
    "pooled": PooledSplits,
    "groups": GroupSplits,
}
Splits = Annotated[AnySplits, build_union_validator("splits", KINDS), Group("splits", key="kind")]
