"""Adapt AnnData and MuData files and objects: `X` is a view, and `obs` has outcomes and clinical columns."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.study import Source, StudyTables, select_views
from mdjl_cli.io.tables.files import (
    check_memory,
    check_shape,
    check_view_memory,
    make_corruption_error,
    make_memory_error,
)
from mdjl_cli.settings.data import FileOptions

SUFFIXES = (".h5ad", ".h5mu")
DEFAULT_VIEW = "mrna"
RAW = "raw"


@dataclass(frozen=True)
class AnnotatedData:
    """An AnnData or MuData object, and the path that identifies it in messages."""

    data: Any
    path: Path

    @property
    def modalities(self) -> dict[str, Any]:
        """The AnnData of each view."""
        return dict(self.data.mod) if hasattr(self.data, "mod") else {DEFAULT_VIEW: self.data}

    def extract_view(self, name: str, options: FileOptions) -> Source:
        """Extract `X` of the modality `name`, or the layer or `.raw` that `options.measure` selects."""
        data, measure = self.modalities[name], options.measure
        path = self.path.with_name(f"{self.path.name} ({name})")
        layers = [layer for modality in self.modalities.values() for layer in modality.layers if layer]
        if any(modality.raw is not None for modality in self.modalities.values()):
            layers.append(RAW)
        values, features = data.X, data.var_names
        if measure and measure in data.layers:
            values = data.layers[measure]
        elif measure == RAW and data.raw is not None:
            values, features = data.raw.X, data.raw.var_names
        if values is None or (measure and measure not in layers):
            raise MdjlError(
                f"{path} has no {measure or 'X'}. Choose a layer with dataset.measure: "
                f"{format_examples(layers, 8) or 'it has none'}.",
                setting="dataset.measure",
            )
        check_shape(path, len(data), len(features))
        check_view_memory(path, len(data) * len(features))
        dense = values.toarray() if hasattr(values, "toarray") else np.array(values)
        return Source(path, options, pd.DataFrame(dense, data.obs_names.rename("sample"), features))

    def extract_observations(self, options: FileOptions) -> list[Source]:
        """Merge `obs` of the object and its modalities into one table; return [] if it has no columns."""
        # MuData may repeat a modality's column as "modality:column".
        repeated = {
            f"{name}:{column}" for name, modality in self.modalities.items() for column in modality.obs
        }
        table = self.data.obs.loc[:, ~self.data.obs.columns.isin(repeated)].astype(object)
        for modality in self.modalities.values():
            if modality is not self.data and modality.obs_names.is_unique:
                table = table.combine_first(modality.obs.astype(object).reindex(table.index))
        path = self.path.with_name(f"{self.path.name} (obs)")
        return [Source(path, options, table.rename_axis("sample"))] if len(table.columns) else []

    def build_tables(self, options: FileOptions, views: Collection[str] | None) -> StudyTables:
        """Build the tables of a cohort. If one view is requested of an AnnData, the view gets its name."""
        if not hasattr(self.data, "mod") and views is not None and len(views) == 1:
            sources = {name: self.extract_view(DEFAULT_VIEW, options) for name in views}
        else:
            selected = select_views(sorted(self.modalities), views, self.path)
            sources = {name: self.extract_view(name, options) for name in selected}
        return StudyTables(self.path.stem, sources, None, self.extract_observations(options))


def is_annotated(data: Any) -> bool:
    """Return whether `data` is AnnData or MuData, without importing either package."""
    return hasattr(data, "obs") and hasattr(data, "var_names")


def is_annotated_file(path: Path) -> bool:
    """Return whether `path` has the extension of AnnData or MuData."""
    return path.suffix.lower() in SUFFIXES


def read_annotated(path: Path) -> AnnotatedData:
    """Read an .h5ad or .h5mu file."""
    check_memory(path, path.stat().st_size)
    try:
        with warnings.catch_warnings(action="ignore"):  # duplicate names are handled by the view reader
            if path.suffix.lower() == ".h5mu":
                from mudata import read_h5mu as read
            else:
                from anndata import read_h5ad as read  # type: ignore[assignment]
            return AnnotatedData(read(path), path)
    except ImportError as error:
        hint = "In mdjl's checkout, run pip install '.[scverse]'"
        raise MdjlError(f"Reading {path} needs an extra. {hint}.") from error
    except MemoryError as error:
        raise make_memory_error(path, "more memory than is free") from error
    except Exception as error:  # h5py and anndata raise arbitrary exception types for corrupt files
        raise make_corruption_error(path, error) from error
