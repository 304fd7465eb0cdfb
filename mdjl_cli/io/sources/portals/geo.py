"""Read GEO files: the clinical fields in the comments of a series matrix, and platform tables."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import compress, islice, takewhile, zip_longest
from pathlib import Path

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import is_text, normalize_name
from mdjl_cli.io.tables.formats.soft import SoftFile
from mdjl_cli.io.tables.rows import TableFile
from mdjl_cli.io.tables.table import Table, open_file

PLATFORM_FILE = re.compile(r"GPL\d+([-_.].*)?", re.I)
PLATFORM_ACCESSION = re.compile(r"GPL\d+")
FIELD_END = re.compile(r":(?![^()]*\))")  # not a colon in brackets, as in `status (1:dead): 0`
SERIES_FILE = re.compile(r"series_matrix|family\.soft")
NO_PLATFORM = "none"
SYMBOL_COLUMNS = ("genesymbol", "symbol", "hugosymbol", "ilmngene", "geneassignment", "gene", "genename")
SAMPLE_LINES = {"!Sample_title": "title", "!Sample_source_name_ch1": "source_name"}
VIEW_BY_SERIES_TYPE = {"methylation": "methylation", "non-coding": "mirna", "genome variation": "cnv"}


def _read_comments(file: TableFile) -> list[list[str]]:
    return [row.cells for row in takewhile(lambda row: row.cells[0].startswith("!"), file.iter_rows())]


def parse_series_fields(file: TableFile) -> list[list[str]] | None:
    """Parse a header and one row per sample; return None if `file` is not a series matrix."""
    comments = _read_comments(file)
    lines = {name: cells for name, *cells in comments}
    if "!Sample_geo_accession" not in lines:
        return None
    accessions = lines["!Sample_geo_accession"]
    fields = {"id": accessions} | {
        field: lines[name] for name, field in SAMPLE_LINES.items() if name in lines
    }
    fields |= _parse_characteristics(comments, len(accessions), reserved=set(fields))
    rows = zip_longest(*(cells[: len(accessions)] for cells in fields.values()), fillvalue="")
    return [list(fields), *map(list, rows)]


def _parse_characteristics(
    comments: list[list[str]], sample_count: int, reserved: set[str]
) -> dict[str, list[str]]:
    """Return each characteristic's value per sample.

    A name in `reserved`, or in both channels, gains its channel, as in `id:ch1`. If a sample has several
    values under one name, they are numbered, as in `treatment_1`.
    """
    values: dict[tuple[str, str], list[list[str]]] = defaultdict(lambda: [[] for _ in range(sample_count)])
    for name, *cells in comments:
        for index, cell in enumerate(cells[:sample_count]):
            if name.startswith("!Sample_characteristics") and ":" in cell:
                # A missing field shifts a sample's later fields up a line, so parse the name per cell.
                field, value = FIELD_END.split(cell, 1) if FIELD_END.search(cell) else cell.split(":", 1)
                sample_values = values[field.strip(), "ch2" if name.endswith("ch2") else "ch1"][index]
                if value.strip() not in sample_values:
                    sample_values.append(value.strip())
    fields = {}
    for (field, channel), samples in values.items():
        is_taken = field in reserved or (channel == "ch2" and (field, "ch1") in values)
        name = f"{field}:{channel}" if is_taken else field
        repetitions = list(zip_longest(*samples, fillvalue=""))
        for number, repetition in enumerate(repetitions, 1):
            fields[f"{name}_{number}" if len(repetitions) > 1 else name] = list(repetition)
    return fields


def is_series_file(path: Path) -> bool:
    """Return whether `path` is named like a series matrix or a family SOFT file."""
    return SERIES_FILE.search(path.name) is not None


def has_platform(file: TableFile) -> bool:
    """Return whether `file` is of a format that includes its platform's table."""
    return isinstance(file, SoftFile)


def has_values(file: TableFile) -> bool:
    """Return whether a series matrix has data rows. GEO stores sequencing values in other files."""
    rows = (row for row in file.iter_rows() if not row.is_comment)
    return len(list(islice(rows, 2))) == 2


def infer_view_name(file: TableFile) -> str:
    """Infer the view name of a series matrix from its `!Series_type`."""
    types = " ".join(cells[-1] for cells in _read_comments(file) if cells[0] == "!Series_type").lower()
    matching_views = (view for keyword, view in VIEW_BY_SERIES_TYPE.items() if keyword in types)
    return "mrna" if "expression" in types else next(matching_views, "mrna")


def map_probes_to_genes(
    view: str,
    source: Source,
    file: TableFile | None,
    probes: list[str],
    values: np.ndarray,
    model_features: Collection[str],
    log: LoadLog,
) -> tuple[list[str], np.ndarray]:
    """Rename `probes` to gene symbols, and drop those that map to no gene or to several.

    The platform is `dataset.platform`, or else the one in the SOFT `file`. The view is unchanged if there is
    none, if under half of `probes` are on it, or if any is in `model_features`.
    """
    configured = source.options.platform
    if configured and configured != NO_PLATFORM:
        platform = Source(Path(configured).expanduser())
        genes = _read_probe_map(Table(open_file(platform)))
        log.record_input(platform, "platform", format_count(len(genes), "probe"))
    elif not configured and isinstance(file, SoftFile) and (platform_file := file.open_platform()):
        platform, table = Source(Path(str(file.platform))), Table(platform_file)
        genes = _read_probe_map(table) if _find_symbol_columns(table) else {}
    else:
        return probes, values
    if sum(probe in genes for probe in probes) < len(probes) / 2 or any(
        probe in model_features for probe in probes
    ):
        log.notices.append(f"{view} keeps its own feature names; {platform.path.name} was not applied to it.")
        return probes, values
    is_mapped = np.array([bool(genes.get(probe)) for probe in probes])
    log.record_change(
        view,
        "probe",
        "of no gene or of several, excluded (dataset.platform=none keeps the probes)",
        list(compress(probes, ~is_mapped)),
    )
    return [genes[probe] for probe in compress(probes, is_mapped)], values[:, is_mapped]


def _find_symbol_columns(table: Table) -> list[int]:
    header = list(map(normalize_name, table.header))
    return [header.index(name) for name in SYMBOL_COLUMNS if name in header[1:]]


def _read_probe_map(table: Table) -> dict[str, str]:
    """Map each probe of a platform's `table` to its gene symbol, or to "" unless it has exactly one."""
    symbol_columns = _find_symbol_columns(table)
    if not symbol_columns and len(table.header) > 2:
        raise MdjlError(
            f"{table.path} has no column of gene symbols; it has {format_examples(table.header, 12)}. "
            "Set dataset.platform to a table of probes and symbols, or list this file in dataset.ignore.",
            setting="dataset.platform",
        )
    column = symbol_columns[0] if symbol_columns else 1
    genes = {}
    for _, cells in table.iter_body(pad=True):  # GEO omits trailing empty cells
        # Affymetrix writes an assignment as "transcript // symbol // description".
        symbols = {entry.split("//")[:2][-1].strip() for entry in cells[column].split("///")}
        symbols = {symbol for symbol in symbols if is_text(symbol) and symbol != "---"}
        genes[cells[0]] = symbols.pop() if len(symbols) == 1 else ""
    return genes
