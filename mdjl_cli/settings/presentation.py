"""The settings that change how results are displayed, and never the results themselves."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from mdjl_cli.settings.schema import Integer, Settings, Text, with_error_message

FigureFormats = Annotated[
    list[Literal["png", "pdf", "svg"]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    with_error_message("a list of png, pdf and svg, such as [png,svg]"),
]
Resolution = Annotated[Integer, Field(ge=50, le=1200), with_error_message("an integer from 50 to 1200")]


class FigureSettings(Settings):
    """The files that each figure is saved as."""

    formats: FigureFormats = Field(["png", "pdf"], description="the file formats of figures")
    dpi: Resolution = Field(170, description="the resolution of PNG figures")


class PresentationSettings(Settings):
    """The appearance of figures, tables and reports."""

    figures: FigureSettings = FigureSettings.from_values({})
    labels: dict[Text, Text] = Field({}, description="display names of variables, views and cohorts")
    reference_levels: dict[Text, Text] = Field({}, description="each column's reference level in Cox tables")
