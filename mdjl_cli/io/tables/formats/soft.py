"""Read a GEO family SOFT file, which has a record per platform and sample, as a series matrix."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables import files
from mdjl_cli.io.tables.formats.arrow import ArrowFile
from mdjl_cli.io.tables.rows import Body, Layout, Row, TableFile
from mdjl_cli.io.tables.text import COMMON_MISSING_MARKERS, TextFile

SIGNATURE = re.compile(rb"(\xef\xbb\xbf)?\s*\^(DATABASE|SERIES) ?=", re.I)
ENTITY = re.compile(rb"\n\^(\w+) ?= ?(\S+)")
ATTRIBUTE = re.compile(r"^(!\w+) ?= ?(.*?)\s*$", re.M)
TABLE_BEGIN = re.compile(rb"\n!\w+_table_begin[^\n]*\n", re.I)
TABLE_END = re.compile(rb"\n!\w+_table_end", re.I)


@dataclass(frozen=True)
class Record:
    """One entity of a SOFT file, with the values of each attribute and the text of its data table."""

    kind: str
    accession: str
    attributes: dict[str, list[str]]
    table: memoryview

    @property
    def platform(self) -> str:
        """The platform accession of a sample."""
        return self.attributes.get("!Sample_platform_id", [""])[0]


def is_soft_family(content: bytes) -> bool:
    """Return whether `content` is a SOFT file with sample records."""
    return SIGNATURE.match(content) is not None and b"\n^SAMPLE" in content


class SoftFile(TableFile):
    """The samples of one platform: the only one, or the one that `dataset.sheet` names."""

    def __init__(self, source: Source, content: bytes) -> None:
        self.source = source
        self._records = list(_iter_records(source, b"\n" + content.removeprefix(b"\xef\xbb\xbf")))
        samples = [record for record in self._records if record.kind == "SAMPLE"]
        platforms = sorted({sample.platform for sample in samples})
        if len(platforms) > 1 and source.options.sheet not in platforms:
            raise MdjlError(
                f"{source.path} has samples on the platforms {format_examples(platforms, 12)}. Select one "
                "with dataset.sheet, or with `sheet` for this file in a dataset YAML.",
                setting="dataset.sheet",
            )
        self.platform = platforms[0] if len(platforms) == 1 else source.options.sheet
        self._samples = [sample for sample in samples if sample.platform == self.platform]
        self.n_rows = 2 + bytes(self._samples[0].table).count(b"\n")

    def open_platform(self) -> TextFile | None:
        """Open the table of the samples' platform; return None if the file has none."""
        for record in self._records:
            if record.accession == self.platform and record.table:
                options = self.source.options.model_copy(update={"separator": "tab"})
                return TextFile(Source(self.source.path, options), bytes(record.table))
        return None

    def iter_rows(self) -> Iterator[Row]:
        for record in self._records:
            for value in record.attributes.get("!Series_type", ()):
                yield Row(0, ["!Series_type", value])
        yield Row(0, ["!Sample_geo_accession", *(sample.accession for sample in self._samples)])
        for name in dict.fromkeys(name for sample in self._samples for name in sample.attributes):
            if name != "!Sample_geo_accession":
                values = (sample.attributes.get(name, ()) for sample in self._samples)
                yield from (Row(0, [name, *cells]) for cells in zip_longest(*values, fillvalue=""))
        yield Row(0, ["^values"])  # ends the attributes, so that reading them does not parse the tables
        yield from self._values.iter_rows()

    def read_regular_body(self, layout: Layout, decimal_mark: str) -> Body | None:
        return self._values.read_regular_body(layout, decimal_mark)

    @cached_property
    def _values(self) -> ArrowFile:
        """The VALUE columns of the samples, joined on ID_REF."""
        samples = [sample for sample in self._samples if sample.table]
        files.check_view_memory(self.source.path, self.n_rows * len(samples))
        types = {"ID_REF": pa.string(), "VALUE": pa.float32()}
        conversion = pyarrow.csv.ConvertOptions(
            column_types=types, include_columns=list(types), null_values=COMMON_MISSING_MARKERS
        )
        tabs = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False)
        probes, previous_ids, columns = pd.Index([], dtype=object), None, []
        with files.translate_read_errors(self.source.path):
            for sample in samples:
                table = pyarrow.csv.read_csv(pa.BufferReader(sample.table), None, tabs, conversion)
                if previous_ids is None or not table["ID_REF"].equals(previous_ids):
                    previous_ids, ids = table["ID_REF"], pd.Index(table["ID_REF"].to_pylist(), dtype=object)
                    if not ids.is_unique:
                        raise MdjlError(
                            f"{self.source.path}: {sample.accession} repeats an ID_REF. Use the series "
                            "matrix."
                        )
                    probes = probes.append(ids.difference(probes, sort=False))
                    rows = probes.get_indexer(ids)
                columns.append((rows, table["VALUE"].to_numpy()))
        values = np.full((len(samples), len(probes)), np.nan, np.float32)
        for sample_values, (rows, column) in zip(values, columns, strict=True):
            sample_values[rows] = column
        names = ["ID_REF", *(sample.accession for sample in samples)]
        return ArrowFile(self.source, pa.table([pa.array(probes, pa.string()), *values], names=names))


def _iter_records(source: Source, content: bytes) -> Iterator[Record]:
    entities = list(ENTITY.finditer(content))
    ends = [entity.start() for entity in entities[1:]] + [len(content)]
    for entity, end in zip(entities, ends, strict=True):
        accession, table = entity[2].decode(errors="replace"), memoryview(b"")
        if table_begin := TABLE_BEGIN.search(content, entity.end(), end):
            table_end = TABLE_END.search(content, table_begin.end() - 1, end)
            if table_end is None:
                raise files.make_corruption_error(source.path, EOFError(f"{accession} has no table end"))
            table, end = memoryview(content)[table_begin.end() : table_end.start()], table_begin.start()
        attributes: dict[str, list[str]] = {}
        text = content[entity.end() : end].decode(source.options.encoding or "utf-8", errors="replace")
        for name, value in ATTRIBUTE.findall(text):
            attributes.setdefault(name, []).append(value)
        yield Record(entity[1].decode().upper(), accession, attributes, table)
