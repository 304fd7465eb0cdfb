"""Read MaxQuant's proteinGroups.txt, which has several measures per sample among its annotations."""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import compress

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.tables.cells import is_text, normalize_name
from mdjl_cli.io.tables.rows import Layout
from mdjl_cli.io.tables.table import Table
from mdjl_cli.io.views.matrix import Matrix, read_body

# Longer names come first. R replaces the spaces and punctuation of a header with dots.
MEASURE_COLUMN = re.compile(
    r"(LFQ.intensity|Reporter.intensity(?:.corrected|.count)?|Intensity|iBAQ(?!.peptides)|Top3"
    r"|Ratio.[HM].[LM](?:.normalized|.variability....|.count|.iso.count|.type)?|MS.MS.count"
    r"|(?:Razor.{1,3}unique.|Unique.)?peptides)[ ._](.+)",
    re.I,
)
ID_COLUMNS = ("proteinids", "majorityproteinids", "tproteinids", "tmajorityproteinids")  # Perseus adds T:
FLAG_COLUMN = re.compile(r"c?(reverse|decoy|(potential)?contaminant|onlyidentifiedbysite)")
TRUE_FLAGS = ("+", "'+", "true", "1")


def find_measures(table: Table) -> dict[str, dict[int, str]]:
    """Return the sample of each column, by measure; empty unless `table` is MaxQuant's output."""
    measures: dict[str, dict[int, str]] = defaultdict(dict)
    for column, match in enumerate(map(MEASURE_COLUMN.fullmatch, table.header)):
        if match:
            measures[match[1]][column] = match[2]
    is_maxquant = bool(measures) and any(
        normalize_name(name) in ID_COLUMNS or normalize_name(name).startswith("lfqintensity")
        for name in table.header
    )
    return measures if is_maxquant else {}


def read_protein_groups(
    view: str, table: Table, measures: dict[str, dict[int, str]], features: Collection[str], log: LoadLog
) -> Matrix:
    """Read one of `measures`, without the flagged rows that are not among a fitted model's `features`."""
    source, header = table.file.source, table.header
    measure = _select_measure(table, measures)
    table.head = [row for row in table.head if not row.cells[0].startswith("#!")] or table.head  # Perseus
    first_row = table.validate_row(table.head[0])
    names = list(map(normalize_name, header))
    id_columns = [names.index(name) for name in ID_COLUMNS if name in names]
    id_column = (id_columns or [column for column, cell in enumerate(first_row) if is_text(cell)] or [0])[0]
    flag_columns = [
        column
        for column, name in enumerate(names)
        if FLAG_COLUMN.fullmatch(name) and header[column] not in source.options.trust
    ]
    layout = Layout(table.head[0], len(header), [id_column, *flag_columns], list(measures[measure]))
    (proteins, *flags), values = read_body(table, layout, source.get_missing_codes(view) or ())

    protected, is_retained = {*features, *source.options.trust}, np.ones(len(proteins), bool)
    for column, cells in zip(flag_columns, flags, strict=True):
        is_flagged = is_retained & [
            cell.lower() in TRUE_FLAGS and protein not in protected
            for protein, cell in zip(proteins, cells, strict=True)
        ]
        action = f"flagged in {header[column]!r}, excluded (dataset.trust restores them)"
        log.record_change(view, "protein group", action, list(compress(proteins, is_flagged)))
        is_retained &= ~is_flagged
    labels = [(header[id_column], list(compress(proteins, is_retained)))]
    return Matrix(
        list(measures[measure].values()), labels, values[is_retained], patients_in_rows=False, measure=measure
    )


def _select_measure(table: Table, measures: Collection[str]) -> str:
    requested = table.file.source.options.measure or ""
    selected = [measure for measure in measures if normalize_name(measure) == normalize_name(requested)]
    if len(measures) == 1 and not MEASURE_COLUMN.fullmatch(f"{requested} sample"):  # it is for another view
        selected = list(measures)
    if not selected:
        raise MdjlError(
            f"{table.path} has the columns {format_examples(measures, 12)} for each sample. Choose one with "
            "dataset.measure, as in 'dataset.measure=\"LFQ intensity\"', or with `measure` for this view "
            "in a dataset YAML.",
            setting="dataset.measure",
        )
    return selected[0]
