"""The settings of `mdjl reproduce`, and the schema of the plans in `configs/paper/`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.commands.training import LearningSettings
from mdjl_cli.settings.presets import Group
from mdjl_cli.settings.schema import Count, Flag, Names, Positive, Settings, Text, with_error_message

Overrides = dict[str, Any]  # settings of `mdjl train`, by dotted name
ItemKind = Literal[
    "cohorts",
    "survival_times",
    "claims",
    "models",
    "risk_groups",
    "graphs",
    "sensitivity",
    "timing",
    "audit",
    "pooled_groups",
    "accuracy_boxes",
    "accuracy",
    "view_pairs",
]


class Curve(Settings):
    """A sweep of one fusion hyperparameter over `values`, with the others fixed as in `at`."""

    values: list[Count]
    at: dict[Literal["K", "T"], Count]


class AlternativeReading(Settings):
    """Alternative data settings for a named dataset, run in addition to the default."""

    label: Text
    settings: Overrides


class ItemPlan(Settings):
    """One table or figure of a paper."""

    kind: ItemKind
    title: Text
    models: Names = Field([], description="the evaluated model, then its comparators")
    splits: Text | None = Field(None, description="null: the paper's")
    most_cohorts: Count | None = None
    views: Count | None = Field(None, description="run every set of up to this many views; null: all at once")
    most_views: Count | None = None
    prefer_views: Names = Field([], description="the views to prioritize under most_views")
    fusion: dict[Literal["K", "T"], Curve] = Field({})
    headline: Flag = Field(False, description="whether its result is shown first in the report")
    also_compare: list[tuple[Text, Text]] = Field([])
    needs: Names = Field([], description="the items whose runs it uses")
    baselines: Names = Field([])
    gain_percent: dict[Text, Positive] = Field({}, description="the paper's claim, by cohort")
    logrank_p: dict[Text, Positive] = Field({}, description="the paper's claim, by cohort")
    largest_range: Positive = Field(0.2, description="the paper's claimed maximum C-index range over a sweep")


class PaperPlan(Settings):
    """The runs required for a paper's tables and figures."""

    name: Text
    title: Text
    datasets: Names = Field([])
    splits: Text
    fusion: Overrides = Field({}, description="the paper's fusion settings; output with others is labelled")
    readings: dict[Text, AlternativeReading] = Field({})
    horizon_years: dict[Text, Annotated[Positive, with_error_message("a number of years above 0")]] = Field(
        {}
    )
    audited: Text | None = Field(None, description="the model whose main runs store what the audit needs")
    models: dict[Text, Overrides] = Field({}, description="setting overrides per model")
    compact: dict[Text, Overrides] = Field({}, description="setting overrides per model under compact=true")
    items: dict[Text, ItemPlan]


class SplitCount(Settings):
    """The number of splits, the only split setting that can override the paper's."""

    n: Count | None = Field(None, description="the number of splits; null: as in the paper")


class ReproduceSettings(LearningSettings):
    """The settings of `mdjl reproduce`. The inherited settings apply to every run."""

    dataset: None = Field(None, exclude=True)  # type: ignore[assignment]
    paper: Annotated[PaperPlan, Group("paper", key="name")] = Field("mdjl", validate_default=True)
    datasets: Names = Field([], description="dataset names, directories or dataset YAMLs; empty: the paper's")
    only: Names = Field([], description="tables and figures, such as [table2,fig3]; empty: all")
    compact: Flag = Field(False, description="use the compact MDJL throughout")
    time_unit: Annotated[
        Literal["days", "months", "years"], with_error_message("one of days, months, years")
    ] = Field("days", description="the fallback time unit, used to convert the paper's horizon")
    splits: SplitCount = SplitCount(n=None)

    @model_validator(mode="before")
    @classmethod
    def _reject_dataset_setting(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and "dataset" in values:
            raise MdjlError(
                "reproduce takes a list of cohorts, not dataset=. Write 'datasets=[gbm,my_study]', with "
                "dataset names, directories or dataset YAMLs."
            )
        return values
