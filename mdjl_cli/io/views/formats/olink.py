"""Read Olink's wide export: assay descriptions, a row per sample, then assay statistics."""

import re
from collections.abc import Collection

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.tables.cells import normalize_name
from mdjl_cli.io.tables.numbers import NumberParser
from mdjl_cli.io.tables.table import Table
from mdjl_cli.io.views.matrix import Matrix

MAX_HEADER_ROWS = 8
ASSAY_STATISTIC = re.compile(
    r"unit|(max|plate)?lod|missingdatafreq.*|normali[sz]ation|assaywarning|[lu]loq|lowestquantifiablelevel"
)
CONTROL_ASSAY = re.compile(
    r"(inc|det|ext|amp|incubation|detection|extension|amplification).(ctrl|control).*", re.I
)
MISSING_MARKERS = ("no data",)


def is_wide_export(table: Table) -> bool:
    """Return whether `table` has a row of Olink IDs."""
    return any(normalize_name(row.cells[0]) == "olinkid" for row in table.head[:MAX_HEADER_ROWS])


def read_wide_export(view: str, table: Table, missing_values: Collection[str], log: LoadLog) -> Matrix:
    """Read the assays of `table` as an (assays, samples) matrix, without plate, QC and control columns."""
    options, rows = table.file.source.options, table.file.iter_rows()
    fields: dict[str, list[str]] = {}
    while "olinkid" not in fields:
        cells = next(rows).cells
        fields[normalize_name(cells[0])] = cells
    olink_ids = fields["olinkid"]
    assays = fields.get("assay", olink_ids)
    columns = [
        column
        for column, (name, olink_id) in enumerate(zip(assays, olink_ids, strict=False))
        if column
        and (
            name in options.trust
            or (olink_id.upper().startswith("OID") and not CONTROL_ASSAY.fullmatch(name))
        )
    ]
    samples, statistics = [], []
    for row in rows:
        if ASSAY_STATISTIC.fullmatch(normalize_name(row.cells[0])):
            statistics.append(row.cells[0])
        elif not row.is_comment_only:
            samples.append(row)
    if (
        not columns
        or not samples
        or any(len(row.cells) <= columns[-1] or not row.cells[0] for row in samples)
    ):
        raise MdjlError(
            f"{table.path} is an incomplete Olink export; expected a row per sample, with its ID and a value "
            "per assay. Export it again."
        )

    def describe_cell(index: int) -> str:
        row, column = divmod(index, len(columns))
        return f"{table.path}, line {samples[row].line}, column {assays[columns[column]]!r}"

    parser = NumberParser(options.decimal, table.file.separator, [*missing_values, *MISSING_MARKERS])
    texts = [row.cells[column] for row in samples for column in columns]
    values = parser.parse(texts, describe_cell, np.float32).reshape(len(samples), -1)
    retained = {0, *columns}
    excluded = [name for column, name in enumerate(assays) if column not in retained and name]
    log.record_change(
        view, "column", "of plates, QC or controls, excluded (dataset.trust restores them)", excluded
    )
    log.record_change(view, "row", "of assay statistics, excluded", statistics)
    qc_columns = [column for column, name in enumerate(assays) if normalize_name(name) == "qcwarning"]
    flagged = [
        row.cells[0]
        for row in samples
        if any(has_qc_warning(row.cells[column]) for column in qc_columns if column < len(row.cells))
    ]
    log.record_change(view, "sample", "with a QC warning, kept", flagged)
    labels = [(cells[0], [cells[column] for column in columns]) for cells in (assays, olink_ids)]
    return Matrix([row.cells[0] for row in samples], labels, values.T, patients_in_rows=False)


def has_qc_warning(cell: str) -> bool:
    """Return whether `cell`, of a QC column, reports a warning or a failure."""
    return cell.lower().startswith(("warn", "manual_warn", "fail"))
