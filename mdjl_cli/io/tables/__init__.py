"""Read tabular files. `read_frame` and `parse_numeric_columns` serve auxiliary tables, such as weights."""

from pathlib import Path

import pandas as pd


def read_frame(path: str | Path) -> pd.DataFrame:
    """Read the table at `path`, in any supported format, without its titles and comments.

    Returns:
        Stripped strings, with "" for an empty or absent cell, under the header's column names. In a
        single-column file, the first line is the header.
    """
    from mdjl_cli.io.study import Source
    from mdjl_cli.io.tables.table import Table, open_file

    file = open_file(Source(Path(path).expanduser()))
    rows = [row for row in file.iter_rows() if not row.is_comment_only]
    if len(rows) == 1:
        return pd.DataFrame(columns=rows[0].cells[: rows[0].filled_length])
    if (
        rows
        and all(row.filled_length == 1 for row in rows[1:])
        and (rows[0].filled_length == 1 or file.separator == " ")
    ):
        return pd.DataFrame({" ".join(rows[0].cells).strip(): [row.cells[0] for row in rows[1:]]})
    table = Table(file)
    return pd.DataFrame([row.cells for row in table.iter_body(pad=True)], columns=table.header)


def parse_numeric_columns(cells: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    """Parse `cells` from `read_frame` as floats, with NaN for missing values. Errors name `path`."""
    from mdjl_cli.io.tables.numbers import NumberParser

    def describe_cell(index: int) -> str:
        row, column = divmod(index, cells.shape[1])
        return f"{path}, row {row + 1} of column {cells.columns[column]!r}"

    values = NumberParser(None, "\t", missing_values=None).parse(cells.to_numpy().ravel(), describe_cell)
    return pd.DataFrame(values.reshape(cells.shape), cells.index, cells.columns)
