"""Locate a table's header among titles and comments, and check each row's cell count against it."""

from collections.abc import Callable, Iterator
from statistics import median_high

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.identifiers.columns import is_id_name, is_label_name
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables import files
from mdjl_cli.io.tables.cells import is_number, is_text
from mdjl_cli.io.tables.formats import r_data, soft
from mdjl_cli.io.tables.formats.arrow import open_parquet
from mdjl_cli.io.tables.formats.excel import Workbook
from mdjl_cli.io.tables.rows import Row, TableFile
from mdjl_cli.io.tables.text import TextFile

MAX_HEADER_ROWS = 3
HEAD_ROWS, MIN_HEAD_ROWS = 200, 12
HEAD_CELLS = 30_000
NamePredicate = Callable[[str], bool]


def open_file(source: Source) -> TableFile:
    """Open `source`, choosing the format by file signature and not by extension."""
    content = files.read_bytes(source.path)
    if content.startswith(b"PK\x03\x04"):
        return Workbook(source, content)
    if content.startswith(b"PAR1") and not content[4:5].isalnum():
        return open_parquet(source, content)
    if content.startswith(r_data.SIGNATURES):
        return r_data.open_r_data(source, content)
    if soft.is_soft_family(content):
        return soft.SoftFile(source, content)
    return TextFile(source, content)


class Table:
    """A table file with a located header.

    Args:
        file: the result of `open_file`.
        is_expected: recognizes header names; it decides among several candidate rows.

    Attributes:
        preamble: the titles and comments above the header.
        header: one name per column, "" where the file has none.
        head: the first rows below the header. The body starts at the first of them.
    """

    def __init__(self, file: TableFile, is_expected: NamePredicate = lambda name: False) -> None:
        self.file = file
        self.path = file.source.path
        rows = _read_head(file.iter_rows())
        uncommented = [row for row in rows if not row.is_comment]
        if len(rows) < 2 or not uncommented:
            raise MdjlError(f"{self.path} is empty or has only a header. Download or save it again.")
        column_count = median_high(row.filled_length for row in uncommented[len(uncommented) // 2 :])
        if all(row.filled_length == 1 for row in uncommented) and not is_id_name(uncommented[0].cells[0]):
            raise MdjlError(
                f"{self.path} is not a table: no separator found in {uncommented[-1].cells[0][:40]!r}. Set "
                "dataset.separator if all files share it, else `separator` for this file in a dataset YAML; "
                "or exclude the file with dataset.ignore.",
                setting="dataset.separator",
            )
        start = _find_header(rows, column_count, is_expected)
        self.preamble = rows[:start]
        self.head = [row for row in rows[start + 1 :] if not row.is_comment_only]
        if not self.head:
            raise MdjlError(f"{self.path} has no rows below its header. Download or save it again.")
        self.header = _align_header(rows[start], column_count, self.head)
        files.check_shape(self.path, file.n_rows, len(self.header))

    def validate_row(self, row: Row) -> list[str]:
        """Return exactly one cell of `row` per column; raise if it has too few or too many."""
        column_count = len(self.header)
        if len(row.cells) < column_count or row.filled_length > column_count:
            raise MdjlError(
                f"{self.path}, line {row.line}: {len(row.cells)} cells, but the header has {column_count}. "
                "The file is truncated or the row is ragged; correct it or download it again."
            )
        return row.cells[:column_count]

    def iter_body(self, pad: bool = False) -> Iterator[Row]:
        """Iterate over the data rows, with one cell per column. With `pad`, short rows are padded."""
        for row in self.file.iter_rows():
            if row.line >= self.head[0].line and not row.is_comment_only:
                padding = [""] * (len(self.header) - len(row.cells)) if pad else []
                yield Row(row.line, self.validate_row(Row(row.line, row.cells + padding) if padding else row))


def _read_head(rows: Iterator[Row]) -> list[Row]:
    """Read the comments and first rows, which determine the layout; wide tables yield fewer rows."""
    head, row_count, cell_count = [], 0, 0
    for row in rows:
        head.append(row)
        if not row.is_comment:
            row_count += 1
            cell_count += len(row.cells)
        if row_count == HEAD_ROWS or (cell_count > HEAD_CELLS and row_count >= MIN_HEAD_ROWS):
            break
    return head


def _find_header(rows: list[Row], column_count: int, is_expected: NamePredicate) -> int:
    def has_number(row: Row) -> bool:
        return any(map(is_number, row.cells))

    def spans_columns(index: int) -> bool:
        filled_length, below = rows[index].filled_length, rows[index + 1 : index + 2]
        if filled_length != column_count - 1 or not below:
            return filled_length >= max(2, column_count)
        # A row one cell short is a header without a corner cell, or a title such as "Exported, 3 May".
        return below[0].filled_length >= column_count and (filled_length > 2 or has_number(below[0]))

    uncommented_indices = [index for index, row in enumerate(rows) if not row.is_comment]
    first = next(filter(spans_columns, uncommented_indices), uncommented_indices[0])
    if any(map(is_expected, rows[first].cells)):
        return first
    candidates = []
    for index in range(first + 1, min(first + MAX_HEADER_ROWS, len(rows) - 1)):
        corner, *names = rows[index].cells
        if not has_number(rows[index]) and not is_expected(corner) and len(set(names)) > len(names) / 2:
            candidates.append(index)
    candidates += [index for index in reversed(range(first)) if rows[index].filled_length >= column_count]
    return next((index for index in candidates if any(map(is_expected, rows[index].cells[1:]))), first)


def _align_header(row: Row, column_count: int, below: list[Row]) -> list[str]:
    """Align the names in `row` with their columns, despite a missing corner cell (R) or doubled tabs."""
    header = row.cells[: row.filled_length]
    nonempty_names = [name for name in header if name]
    if (
        len(nonempty_names) != column_count - 1
        or len(header) == column_count
        or not _can_name_second_column(nonempty_names[0], below)
    ):
        return header
    return ["", *nonempty_names] if header[0] or len(header) > column_count else header


def _can_name_second_column(name: str, below: list[Row]) -> bool:
    """Return whether `name`, the first of a header one cell short, can belong to the second column."""
    if not is_label_name(name):
        return True
    if all(row.filled_length > 1 and is_text(row.cells[1]) for row in below):
        return True
    return is_id_name(name) and all(row.cells[0].isdigit() for row in below)
