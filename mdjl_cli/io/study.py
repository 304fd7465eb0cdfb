"""The input tables of a cohort."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.tables.cells import normalize_name
from mdjl_cli.settings.data import FileOptions


@dataclass(frozen=True)
class Source:
    """One input table and its configured options.

    Attributes:
        path: the file path; for an in-memory table, a display name.
        frame: the in-memory table, with a row per patient and indexed by ID; None to read `path`.
        parts: further files with the same role, such as other batches of patients.
        profile: the fields of the meta file of a cBioPortal profile.
    """

    path: Path
    options: FileOptions = field(default_factory=lambda: FileOptions.from_values({}))
    frame: pd.DataFrame | None = None
    parts: tuple[Source, ...] = ()
    profile: Mapping[str, str] = field(default_factory=dict)

    def list_files(self) -> list[Source]:
        """Return this source and its `parts`, each as a source of one file."""
        return [replace(self, parts=()), *self.parts] if self.parts else [self]

    def get_missing_codes(self, name: str) -> list[str] | None:
        """Return the configured missing-value codes of the column or view `name`; None if unset."""
        configured = self.options.missing_values
        if isinstance(configured, dict):
            return next(
                (codes for key, codes in configured.items() if normalize_name(key) == normalize_name(name)),
                None,
            )
        return configured


@dataclass(frozen=True)
class StudyTables:
    """The input tables of one cohort.

    Attributes:
        views: the selected views, in canonical order. A view may share its file with the outcomes.
        survival: the outcome table, if any.
        clinical: the covariate tables. The first is the fallback if `survival` is None.
        follow_up: the table of follow-up visits, if any.
    """

    name: str
    views: dict[str, Source]
    survival: Source | None
    clinical: list[Source] = field(default_factory=list)
    follow_up: Source | None = None


def combine_sources(sources: list[Source]) -> Source | None:
    """Combine the `sources` of one role into a source with parts; return None if there is none."""
    return replace(sources[0], parts=tuple(sources[1:])) if sources else None


def select_views(
    available: Collection[str], requested: Collection[str] | None, location: object
) -> list[str]:
    """Return the `requested` views (None: all) in the order of `available`; errors name `location`."""
    if requested is None:
        if not available:
            raise MdjlError(f"{location} has no view. Add a table of measurements, or set 'views=[]'.")
        return list(available)
    for name in requested:
        if name not in available:
            raise MdjlError(
                f"{location} has no view {name!r}. Its views are: {', '.join(available) or 'none'}."
            )
    return [name for name in available if name in requested]
