"""Read delimited text: chardet detects the encoding, CleverCSV the separator; csv or Arrow parses cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.csv

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables import files
from mdjl_cli.io.tables.rows import COMMENT_PREFIXES, Body, Layout, Row, TableFile

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
COMMON_MISSING_MARKERS = ["", "NA", "NaN", "nan", "N/A", "#N/A", "null", "NULL"]
CELL_TEXT = re.compile(r'[^\t;, \n"\d.]+')
DIALECT_LINES = 30
DIALECT_CHARACTERS = 12_000
MAX_SETTINGS_BYTES = 2**22
MIN_BLOCK_BYTES, MAX_BLOCK_BYTES = 2**21, 2**28
BLOCK_BYTES_PER_COLUMN = 2**11  # Arrow has a fixed cost per column and block
LINE_BYTES_PER_CHARACTER = 8

# The line limit bounds a cell too. A MAF lists all sequenced samples in one comment.
csv.field_size_limit(max(csv.field_size_limit(), files.MAX_LINE_LENGTH))


class TextFile(TableFile):
    """A delimited text file."""

    def __init__(self, source: Source, content: bytes) -> None:
        self.source = source
        self._content, self.buffer_bytes = content, len(content)
        self.n_rows = 1 + (content.count(b"\n") or content.count(b"\r"))
        files.check_shape(source.path, self.n_rows, 1)
        self._encoding = source.options.encoding or _detect_encoding(source.path, content)
        separator_name = source.options.separator
        self.separator = SEPARATORS[separator_name] if separator_name else self._detect_separator()

    def iter_rows(self) -> Iterator[Row]:
        row_lines: list[str] = []  # the physical lines of the current row

        def record_lines() -> Iterator[str]:
            for line in self._iter_lines():
                row_lines.append(line)
                yield line

        line_number = 1
        try:
            for cells in csv.reader(record_lines(), delimiter=self.separator, skipinitialspace=True):
                if len(row_lines) > 1:  # reject an unclosed quotation mark that spans later rows
                    next(csv.reader(row_lines, delimiter=self.separator, skipinitialspace=True, strict=True))
                cells = list(map(str.strip, cells))
                if any(cells):
                    yield Row(line_number, cells)
                line_number += len(row_lines)
                row_lines.clear()
        except csv.Error as error:
            raise MdjlError(
                f"{self.source.path}, line {line_number}: a quotation mark is not closed, or a cell is too "
                "long. Correct the line, or set dataset.separator.",
                setting="dataset.separator",
            ) from error

    def read_regular_body(self, layout: Layout, decimal_mark: str) -> Body | None:
        column_count = len(layout.first.cells)
        if column_count < layout.column_count:
            return None
        labels, numeric = list(map(str, layout.labels)), list(map(str, layout.numeric))
        types = dict.fromkeys(labels, pa.string()) | dict.fromkeys(numeric, pa.float32())
        types |= dict.fromkeys(map(str, range(layout.column_count, column_count)), pa.null())
        read_options = pyarrow.csv.ReadOptions(
            skip_rows=layout.first.line - 1,
            column_names=list(map(str, range(column_count))),
            encoding=self._encoding,
            block_size=int(np.clip(column_count * BLOCK_BYTES_PER_COLUMN, MIN_BLOCK_BYTES, MAX_BLOCK_BYTES)),
        )
        parse_options = pyarrow.csv.ParseOptions(
            delimiter=self.separator, invalid_row_handler=_handle_invalid_row
        )
        convert_options = pyarrow.csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=COMMON_MISSING_MARKERS,
            decimal_point=decimal_mark,
        )
        label_cells: list[list[str]] = [[] for _ in labels]
        values, start = np.empty((self.n_rows, len(numeric)), np.float32), 0
        try:
            with pyarrow.csv.open_csv(
                pa.BufferReader(self._content), read_options, parse_options, convert_options
            ) as batches:
                for batch in filter(len, batches):  # streaming avoids a second copy of the values
                    end = start + len(batch)
                    if end > len(values):  # mixed line endings made `n_rows` too small
                        return None
                    values[start:end] = batch.select(numeric).to_tensor(null_to_nan=True).to_numpy()
                    for name, cells in zip(labels, label_cells, strict=True):
                        cells += map(str.strip, batch[name].to_pylist())
                    start = end
        except pa.ArrowInvalid, UnicodeError:
            return None
        if any("\n" in "".join(column) for column in label_cells):
            return None
        pa.default_memory_pool().release_unused()
        return Body(label_cells, values[:start])

    def _iter_lines(self) -> Iterator[str]:
        with files.translate_read_errors(self.source.path):
            stream = io.TextIOWrapper(io.BytesIO(self._content), self._encoding)
            while line := stream.readline(files.MAX_LINE_LENGTH + 1):
                if len(line) > files.MAX_LINE_LENGTH and not line.endswith("\n"):
                    raise files.make_limit_error(
                        self.source.path, f"{files.MAX_LINE_LENGTH:,} characters in a line"
                    )
                files.check_memory(self.source.path, LINE_BYTES_PER_CHARACTER * len(line))
                if "\0" in line:
                    raise _make_not_text_error(self.source.path)
                yield line.lstrip("\ufeff")

    def _detect_separator(self) -> str:
        import clevercsv

        data_lines = (
            line for line in self._iter_lines() if line.strip() and not line.startswith(COMMENT_PREFIXES)
        )
        lines = list(islice(data_lines, DIALECT_LINES))
        if not lines:
            raise MdjlError(f"{self.source.path} is empty. Download or save it again.")
        # Sample the last lines, because titles come first and CleverCSV is slow on many cells.
        sample = "".join(lines[-max(1, DIALECT_CHARACTERS // len(lines[-1])) :])[:DIALECT_CHARACTERS]
        # CleverCSV penalizes cells of unknown type, such as `'--` and `[Not Available]`, so mask the text.
        dialect = clevercsv.Detector().detect(CELL_TEXT.sub("a", sample), delimiters="\t;, ")
        if dialect is None:
            raise MdjlError(
                f"{self.source.path}: cannot detect the separator in {sample[:40]!r}. "
                "Set dataset.separator if all files share it, else `separator` for this file in a dataset "
                "YAML; or exclude the file with dataset.ignore.",
                setting="dataset.separator",
            )
        return dialect.delimiter or "\t"  # a single-column file has no delimiter


def read_text(path: Path) -> str:
    """Read and decode a settings file of at most `MAX_SETTINGS_BYTES`."""
    content = files.read_bytes(path)
    if len(content) > MAX_SETTINGS_BYTES:
        raise MdjlError(
            f"{path} has {len(content):,} bytes; expected at most {MAX_SETTINGS_BYTES:,} for a settings "
            "file. Check the path."
        )
    with files.translate_read_errors(path):
        return content.decode(_detect_encoding(path, content))


def _detect_encoding(path: Path, content: bytes) -> str:
    files.check_memory(path, (1 if content.isascii() else 3) * len(content))  # chardet decodes a copy
    # `max_bytes` covers the whole file, since the only non-ASCII character may be in its last row.
    result = chardet.detect(content, max_bytes=files.MAX_BYTES, include_encodings=ENCODINGS)
    if result["encoding"] is None:
        raise _make_not_text_error(path)
    return result["encoding"]


def _make_not_text_error(path: Path) -> MdjlError:
    return MdjlError(
        f"{path} is not text in UTF-8, UTF-16 or Windows-1252. If it is an archive, extract it; "
        "if it is text, set dataset.encoding.",
        setting="dataset.encoding",
    )


def _handle_invalid_row(row: Any) -> str:
    return "skip" if row.actual_columns == 1 and row.text.startswith(COMMENT_PREFIXES) else "error"
