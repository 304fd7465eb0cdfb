"""Adapt a cohort that is passed as pandas or polars objects."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.identifiers.columns import normalize_header
from mdjl_cli.io.outcomes.endpoints import match_endpoint
from mdjl_cli.io.outcomes.events import AMBIGUOUS_EVENT_NAME
from mdjl_cli.io.sources.polars_frames import convert_polars_frame, convert_polars_outcome
from mdjl_cli.io.sources.scverse import DEFAULT_VIEW, AnnotatedData, is_annotated
from mdjl_cli.io.study import Source, StudyTables, select_views
from mdjl_cli.settings.data import FileOptions


@dataclass(frozen=True)
class Frames:
    """Copies of the caller's tables, each indexed by patient ID.

    Attributes:
        survival: the time column, then the event column.
        endpoint: the endpoint inferred from the name of the event series, if any.
    """

    name: str
    views: dict[str, pd.DataFrame]
    survival: pd.DataFrame | None
    clinical: pd.DataFrame | None
    endpoint: str | None = None

    @classmethod
    def from_arguments(
        cls, name: str, views: Any, time: Any, event: Any, clinical: Any, id_column: str | None = None
    ) -> Self:
        """Validate and copy the arguments of `Cohort`."""
        if not isinstance(views, Mapping):
            raise MdjlError(f'views must be a mapping such as {{"mrna": frame}}; got {type(views).__name__}.')
        if (time is None) != (event is None):
            raise MdjlError("Pass both time and event, or neither for new patients.")
        time = convert_polars_outcome("time", time, [clinical, *views.values()], id_column)
        event = convert_polars_outcome("event", event, [clinical, *views.values()], id_column)
        frames = {
            str(view): _copy_frame(f"The view {view!r}", frame, id_column) for view, frame in views.items()
        }
        clinical = None if clinical is None else _copy_frame("clinical", clinical, id_column)
        if time is None:
            return cls(name, frames, None, clinical)
        endpoint = match_endpoint(str(getattr(event, "name", "")))
        return cls(
            name, frames, _build_outcome_frame(time, event), clinical, endpoint.name if endpoint else None
        )

    def build_tables(self, options: FileOptions, views: Collection[str] | None) -> StudyTables:
        """Wrap the frames of the selected `views` as sources for the readers."""
        options = options.model_copy(update={"decimal": options.decimal or "point"})
        selected = select_views(sorted(self.views), views if self.views else views or [], self.name)
        sources = {view: Source(Path(f"views[{view}]"), options, self.views[view]) for view in selected}
        clinical = [] if self.clinical is None else [Source(Path("clinical"), options, self.clinical)]
        if self.survival is None:
            if not sources and not clinical:
                raise MdjlError("A cohort needs views= or clinical=.")
            return StudyTables(self.name, sources, None, clinical)
        columns = {
            "time_column": ["time"],
            "event_column": self.survival.columns[1],
            "endpoint": options.endpoint or self.endpoint,
        }
        survival = Source(Path("time and event"), options.model_copy(update=columns), self.survival)
        return StudyTables(self.name, sources, survival, clinical)


def _copy_frame(argument_name: str, frame: Any, id_column: str | None) -> pd.DataFrame:
    frame = convert_polars_frame(argument_name, frame, id_column)
    if is_annotated(frame) and not hasattr(frame, "mod"):
        frame = (
            AnnotatedData(frame, Path("AnnData"))
            .extract_view(DEFAULT_VIEW, FileOptions.from_values({}))
            .frame
        )
    if not isinstance(frame, pd.DataFrame) or frame.index.nlevels > 1 or frame.columns.nlevels > 1:
        raise MdjlError(
            f"{argument_name} must be a DataFrame with patients in rows and their IDs as its only index."
        )
    if frame.empty:
        raise MdjlError(f"{argument_name} is empty. Pass at least one patient and one column, or omit it.")
    return frame.copy()


def _build_outcome_frame(time: Any, event: Any) -> pd.DataFrame:
    for name, series in (("time", time), ("event", event)):
        if not isinstance(series, pd.Series) or series.index.nlevels > 1:
            raise MdjlError(
                f"{name} must be a Series indexed by patient ID only; got {type(series).__name__}."
            )
    if time.dtype.kind == "m":
        raise MdjlError(f"time must be numbers; got {time.dtype}. Pass time.dt.days, with time_unit='days'.")
    if not time.index.equals(event.index) and not (time.index.is_unique and event.index.is_unique):
        raise MdjlError("time and event repeat IDs and differ in their index. Take both from one table.")
    # Keep a name such as `alive` or `censored`, whose coding is as ambiguous as in a file.
    event_name = (
        str(event.name) if AMBIGUOUS_EVENT_NAME.search(normalize_header(str(event.name))) else "event"
    )
    return pd.DataFrame({"time": time, event_name: event}, copy=True)
