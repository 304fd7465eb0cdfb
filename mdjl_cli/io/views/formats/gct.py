"""Read GCT 1.3, whose second line counts the annotation columns and rows. GCT 1.2 is an ordinary table."""

from itertools import islice

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.tables.rows import Layout
from mdjl_cli.io.tables.table import MIN_HEAD_ROWS, Table


def parse_layout(table: Table) -> Layout | None:
    """Return the layout of a GCT 1.3 `table`, else None. Removes annotation rows from `table.head`."""
    if len(table.preamble) != 2 or table.preamble[0].cells[0] != "#1.3":
        return None
    sizes = table.preamble[1].cells[: table.preamble[1].filled_length]
    if len(sizes) != 4 or not all(map(str.isdecimal, sizes)):
        return None
    _, n_samples, n_row_fields, n_sample_fields = map(int, sizes)
    column_count = len(table.header)
    table.head = list(islice(table.iter_body(), n_sample_fields, n_sample_fields + MIN_HEAD_ROWS))
    if column_count != 1 + n_row_fields + n_samples or not n_samples or not table.head:
        raise MdjlError(
            f"{table.path} does not have the dimensions declared on its second line ({', '.join(sizes)}). "
            "Save it again."
        )
    return Layout(table.head[0], column_count, [0], list(range(1 + n_row_fields, column_count)))
