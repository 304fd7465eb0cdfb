"""Convert polars frames, which have an ID column in place of an index, to pandas."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.identifiers.columns import is_id_name


def is_polars(data: Any) -> bool:
    """Return whether `data` is a polars object, without importing the package."""
    return type(data).__module__.partition(".")[0] == "polars"


def convert_polars_frame(argument_name: str, frame: Any, id_column: str | None) -> Any:
    """Index a polars `frame` by its ID column. Any other object is returned unchanged.

    The ID column is `id_column`, else the first with an ID's name, else a first column of strings.
    """
    if not is_polars(frame) or not hasattr(frame, "lazy"):
        return frame
    table = frame.lazy().collect().to_pandas()
    candidates = [name for name in table.columns if name == id_column]
    candidates += [name for name in table.columns if is_id_name(name) and name.lower() != "index"]
    candidates += [name for name in table.columns[:1] if table[name].dtype.kind == "O"]
    if not candidates:
        raise MdjlError(
            f"{argument_name} has no column of patient IDs among {format_examples(table.columns)}. Add one, "
            "or name it with id_column=.",
            setting="dataset.id_column",
        )
    return table.set_index(candidates[0])


def convert_polars_outcome(
    argument_name: str, data: Any, frames: Iterable[Any], id_column: str | None
) -> Any:
    """Convert a polars frame of IDs and one column to a Series. Any other object is returned unchanged.

    A polars Series has no IDs, so it is accepted only as a column of one of the other arguments, `frames`.
    """
    if not is_polars(data):
        return data
    if hasattr(data, "lazy"):
        table: pd.DataFrame = convert_polars_frame(argument_name, data, id_column)
        if table.shape[1] == 1:
            return table.iloc[:, 0]
    else:
        for frame in filter(is_polars, frames):
            if hasattr(frame, "get_column") and data.name in frame.columns and data.equals(frame[data.name]):
                return convert_polars_frame(argument_name, frame, id_column)[data.name]
    raise MdjlError(
        f"{argument_name} must have patient IDs. Pass a polars frame of two columns, as in "
        f"{argument_name}=table.select('patient', '{argument_name}')."
    )
