"""Make a command's `PresentationSettings` available to the report code. Imports no plotting library."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples, format_list
from mdjl_cli.settings.presentation import PresentationSettings


@dataclass
class OutputState:
    """The settings of one `use_presentation` block, and the state that its figures and pages share.

    Attributes:
        previews: by figure path, the PNG that pages embed, where `figures` yields no suitable file.
        has_font_warning: whether the warning about missing glyphs was logged.
    """

    settings: PresentationSettings
    previews: dict[Path, bytes] = field(default_factory=dict)
    has_font_warning: bool = False


_current_state: ContextVar[OutputState] = ContextVar("presentation")
_DEFAULT_STATE = OutputState(PresentationSettings.from_values({}))


@contextmanager
def use_presentation(settings: PresentationSettings) -> Iterator[None]:
    """Apply the `figures`, `labels` and `reference_levels` of `settings` to all output of the block."""
    with _current_state.set(OutputState(settings)):
        yield


def get_output_state() -> OutputState:
    """Return the state of the innermost `use_presentation` block, or else one with default settings."""
    return _current_state.get(_DEFAULT_STATE)


def get_label(name: str) -> str:
    """Return the display name of a variable, view or cohort; for "COLUMN: LEVEL", relabel the column."""
    labels = get_output_state().settings.labels
    column, separator, level = name.partition(": ")
    return labels.get(name) or labels.get(column, column) + separator + level


def format_labels(names: Iterable[str]) -> str:
    """Join the display names of `names` as "a, b and c"."""
    return format_list(map(get_label, names))


def choose_reference_levels(level_frequencies: Mapping[str, Mapping[str, float]]) -> dict[str, str]:
    """Return each column's reference level: from `reference_levels`, or else its most frequent level.

    Args:
        level_frequencies: per categorical column, the frequency of each level in the training cohort. All
            Cox tables of a study therefore get the same reference. Ties are broken alphabetically.
    """
    defaults = {
        column: max(sorted(frequencies, key=str.lower), key=frequencies.__getitem__)
        for column, frequencies in level_frequencies.items()
        if frequencies
    }
    return defaults | get_output_state().settings.reference_levels


def require_reference_levels(settings: PresentationSettings, clinical: pd.DataFrame) -> None:
    """Raise `MdjlError` unless each of `reference_levels` is a level of that column of `clinical`."""
    for column, level in settings.reference_levels.items():
        if column not in clinical and column == getattr(settings, "treatment", None):
            continue  # `list_arms` validates the reference arm
        if column not in clinical:
            covariates = ", ".join(map(str, clinical)) or "none"
            raise MdjlError(f"reference_levels names {column}, which is not in covariates ({covariates}).")
        if pd.api.types.is_numeric_dtype(clinical[column]):
            raise MdjlError(
                f"reference_levels names {column}, which is numeric. To treat its values as levels, add "
                f"'dataset.categorical=[{column}]'."
            )
        levels = sorted(clinical[column].dropna().unique())
        if level.lower() not in map(str.lower, levels):
            raise MdjlError(
                f"reference_levels.{column} must be one of {format_examples(levels, 10)}, not {level!r}."
            )
