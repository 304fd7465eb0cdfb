"""The interface of every table format: rows as strings and, where possible, bulk numeric parsing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdjl_cli.io.study import Source

COMMENT_PREFIXES = ("#", "!", "^")


class Row(NamedTuple):
    """A non-blank row, and the number of the line on which it starts."""

    line: int
    cells: list[str]

    @property
    def filled_length(self) -> int:
        """The number of cells up to and including the last non-empty one."""
        filled_length = len(self.cells)
        while filled_length and not self.cells[filled_length - 1]:
            filled_length -= 1
        return filled_length

    @property
    def is_comment(self) -> bool:
        """Whether the row starts with a comment prefix, as some headers and IDs also do."""
        return self.cells[0].startswith(COMMENT_PREFIXES)

    @property
    def is_comment_only(self) -> bool:
        """Whether the row consists of a single cell with a comment prefix."""
        return self.is_comment and self.filled_length == 1


class Layout(NamedTuple):
    """The location of a table's values.

    Attributes:
        first: the first data row.
        column_count: the number of names in the header.
        labels: the indices of the row-label columns.
        numeric: the indices of the numeric columns.
    """

    first: Row
    column_count: int
    labels: list[int]
    numeric: list[int]


class Body(NamedTuple):
    """The cells of each label column, and the (rows, columns) float32 numbers."""

    labels: list[list[str]]
    values: np.ndarray


class TableFile:
    """An opened table file.

    Attributes:
        separator: the cell separator of a text file; "" for other formats.
        n_rows: an upper bound on the number of rows.
        buffer_bytes: the memory that is released when the file has been read.
    """

    source: Source
    separator = ""
    n_rows: int
    buffer_bytes = 0

    def iter_rows(self) -> Iterator[Row]:
        """Iterate over all rows, with stripped cells. Rows may differ in length."""
        raise NotImplementedError

    def read_regular_body(self, layout: Layout, decimal_mark: str) -> Body | None:
        """Parse the body in one library call; return None if it needs row-by-row parsing."""
        return None
