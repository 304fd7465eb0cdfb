"""Read xlsx workbooks with openpyxl."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables import files
from mdjl_cli.io.tables.cells import as_text, is_number
from mdjl_cli.io.tables.rows import Row, TableFile

SAMPLE_ROWS = 200
MIN_CELL_FRACTION = 0.25
MIN_DATA_ROWS = 3
MEMORY_FACTOR = 3  # peak bytes per byte of XML


class Workbook(TableFile):
    """One sheet of an xlsx workbook: `dataset.sheet`, or else the only visible sheet with data."""

    def __init__(self, source: Source, content: bytes) -> None:
        import openpyxl

        self.source = source
        path = source.path
        with files.translate_read_errors(path), zipfile.ZipFile(io.BytesIO(content)) as archive:
            uncompressed_bytes = sum(member.file_size for member in archive.infolist())
            files.check_size(path, uncompressed_bytes, files.MAX_WORKBOOK_BYTES)
            files.check_memory(path, MEMORY_FACTOR * uncompressed_bytes)
            if "xl/workbook.xml" not in archive.namelist():
                raise MdjlError(
                    f"{path} is an archive, not an xlsx workbook. Extract it, or save it as xlsx."
                )
        try:
            with warnings.catch_warnings(action="ignore"):  # openpyxl warns about unsupported styles
                workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
                with closing(workbook):
                    self._rows = list(
                        _iter_sheet_rows(path, _choose_sheet(path, workbook, source.options.sheet))
                    )
        except MdjlError, MemoryError:
            raise
        except Exception as error:  # openpyxl raises arbitrary exception types for corrupt files
            raise files.make_corruption_error(path, error) from error
        self.n_rows = len(self._rows)

    def iter_rows(self) -> Iterator[Row]:
        return iter(self._rows)


def _choose_sheet(path: Path, workbook: Any, name: str | None) -> Any:
    """Select the sheet `name`, else the only one with rows of numbers or a large share of the cells."""
    cell_counts, data_row_counts = {}, {}
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()
        if sheet.sheet_state == "visible" or sheet.title == name:
            head = [list(filter(None, map(as_text, row))) for row in islice(sheet.values, SAMPLE_ROWS)]
            cell_counts[sheet.title] = sum(map(len, head))
            data_row_counts[sheet.title] = sum(len(row) > 1 and any(map(is_number, row)) for row in head)
    if name in cell_counts:
        return workbook[name]
    min_cell_count = MIN_CELL_FRACTION * sum(cell_counts.values())
    plausible = [
        title
        for title, cell_count in cell_counts.items()
        if data_row_counts[title] >= MIN_DATA_ROWS or cell_count > min_cell_count or len(cell_counts) == 1
    ]
    if name is None and len(plausible) == 1:
        return workbook[plausible[0]]
    raise MdjlError(
        f"{path} has the sheets {', '.join(cell_counts)}. Select one with dataset.sheet, or with `sheet` for "
        "this file in a dataset YAML.",
        setting="dataset.sheet",
    )


def _iter_sheet_rows(path: Path, sheet: Any) -> Iterator[Row]:
    column_count = 0
    for line, values in enumerate(sheet.values, 1):
        column_count = max(column_count, len(values))
        files.check_shape(path, line, column_count)
        files.check_size(path, line * column_count)
        cells = list(map(as_text, values))
        if any(cells):
            yield Row(line, cells + [""] * (column_count - len(cells)))
