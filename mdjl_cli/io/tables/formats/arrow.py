"""Read typed columns in Arrow's memory format, such as those of a Parquet file."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from mdjl_cli.io.study import Source
from mdjl_cli.io.tables import files
from mdjl_cli.io.tables.cells import as_text
from mdjl_cli.io.tables.rows import Body, Layout, Row, TableFile

BATCH_ROWS = 64
BYTES_PER_CELL = 8


class ArrowFile(TableFile):
    """A file whose content is the Arrow table `table`."""

    def __init__(self, source: Source, table: pa.Table) -> None:
        self.source = source
        self.table = table
        self.n_rows = len(table) + 1

    def iter_rows(self) -> Iterator[Row]:
        names = self.table.column_names
        yield Row(1, ["" if name.startswith("__index_level_") else name.strip() for name in names])
        line = 1
        for batch in self.table.to_batches(BATCH_ROWS):
            for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                line += 1
                if any(cells := list(map(as_text, values))):
                    yield Row(line, cells)

    def read_regular_body(self, layout: Layout, decimal_mark: str) -> Body | None:
        if layout.first.line < 2 or layout.column_count != self.table.num_columns:
            return None
        table = self.table.slice(layout.first.line - 2)
        columns = table.select(layout.numeric).columns
        if not all(
            pa.types.is_floating(column.type) or pa.types.is_integer(column.type) for column in columns
        ):
            return None
        values = np.empty((len(columns), len(table)), np.float32)
        with np.errstate(over="ignore"):
            for index, column in enumerate(columns):
                values[index] = column.to_numpy()
        return Body([list(map(as_text, table[column].to_pylist())) for column in layout.labels], values.T)


def open_parquet(source: Source, content: bytes) -> ArrowFile:
    """Open the Parquet file with `content`. A stored pandas index becomes the first column."""
    import pyarrow.parquet as pq

    with files.translate_read_errors(source.path), pq.ParquetFile(pa.BufferReader(content)) as file:
        metadata = file.metadata
        cell_count = metadata.num_rows * metadata.num_columns
        uncompressed_bytes = sum(
            metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)
        )
        files.check_size(source.path, max(uncompressed_bytes, cell_count))
        files.check_shape(source.path, metadata.num_rows, metadata.num_columns)
        decoded_bytes = max(uncompressed_bytes, BYTES_PER_CELL * cell_count)
        files.check_memory(source.path, decoded_bytes + files.VIEW_BYTES_PER_CELL * cell_count)
        table = file.read()
        table.validate(full=True)
        names = table.column_names
        index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table = table.select(sorted(range(len(names)), key=lambda column: names[column] not in index))
    for entry in index:
        if isinstance(entry, dict):  # evenly spaced IDs are stored as a range
            ids = range(entry["start"], entry["stop"], entry["step"])
            if (entry["name"] or ids.start) and len(ids) == len(table):
                table = table.add_column(0, entry["name"] or "", pa.array(ids))
    return ArrowFile(source, table)
