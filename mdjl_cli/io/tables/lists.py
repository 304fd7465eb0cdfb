"""Helpers for auxiliary tables and lists of names."""

from pathlib import Path

import pandas as pd

from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import is_row_number_sequence
from mdjl_cli.io.tables.table import open_file


def drop_row_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the unnamed first column of `frame` if it holds the row numbers that R and pandas write."""
    if frame.shape[1] < 2 or frame.columns[0]:
        return frame
    return frame.iloc[:, 1:] if is_row_number_sequence(frame.iloc[:, 0].tolist()) else frame


def read_space_separated_lines(path: str | Path) -> list[str] | None:
    """Return the non-comment lines of `path` if its detected separator is a space, else None."""
    file = open_file(Source(Path(path).expanduser()))
    if file.separator != " ":
        return None
    return [" ".join(row.cells).strip() for row in file.iter_rows() if not row.is_comment_only]
