"""The settings of feature matching between cohorts."""

from pydantic import Field

from mdjl_cli.settings.schema import Names, Settings


class MatchingSettings(Settings):
    """The settings of all commands that match a model's features to another data source."""

    feature_map: Names | None = Field(
        None,
        description="match features across ID types: hgnc, a table, or a list such as [GPL96.txt,hgnc]",
    )
