"""The settings of feature preprocessing."""

from typing import Self

from pydantic import Field, model_validator

from mdjl_cli.errors import MdjlError
from mdjl_cli.settings.schema import Count, Names, Settings


class PreprocessSettings(Settings):
    """Preprocessing options. Each step is fitted on training patients only."""

    use_views: Names | None = Field(
        None, description="restrict model inputs to these views, keeping the same patients"
    )
    counts: Names = Field(
        [], description="views to normalise per patient and log, even if not recognised as counts"
    )
    not_counts: Names = Field([], description="views never to treat as counts or other unlogged abundances")
    min_reads: Count | None = Field(
        None, description="in counts, ignore a feature unless 10% of the patients have this many reads"
    )
    log: Names = Field([], description="views to map by log2(1 + x), after normalising any counts")
    rank: Names = Field([], description="views to map to normal scores of their training ranks")
    max_features: Count | None = Field(None, description="keep this many most variable features per view")
    neighbours: Count = Field(5, description="the number of neighbours for imputation")

    @model_validator(mode="after")
    def _validate_count_views(self) -> Self:
        if both := sorted(set(self.counts) & set(self.not_counts)):
            raise MdjlError(f"View {both[0]} is in preprocess.counts and preprocess.not_counts. Keep one.")
        return self
