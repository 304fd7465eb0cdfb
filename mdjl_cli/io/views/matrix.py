"""Read a view's numeric matrix and detect its orientation."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.identifiers.columns import (
    is_annotation_name,
    is_id_name,
    is_label_name,
    is_row_number_column,
)
from mdjl_cli.io.identifiers.registry import Registry, is_public_id
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import as_text, is_number, is_text, normalize_name
from mdjl_cli.io.tables.files import (
    STRING_BYTES_PER_CELL,
    VIEW_BYTES_PER_CELL,
    check_memory,
    check_view_memory,
)
from mdjl_cli.io.tables.numbers import NumberParser
from mdjl_cli.io.tables.rows import COMMENT_PREFIXES, Body, Layout, Row
from mdjl_cli.io.tables.table import NamePredicate, Table

LABEL_SEARCH_LIMIT = 12  # how many outermost columns, or top rows, are searched for labels
BLOCK_CELLS = 200_000


@dataclass(frozen=True)
class Matrix:
    """A numeric table in the orientation of its file.

    Attributes:
        header: the names of the numeric columns.
        labels: the name and the cells of each row-label column.
        values: (rows, columns) float32.
        measure: the measure that was selected among several per sample, if any.
    """

    header: list[str]
    labels: list[tuple[str, list[str]]]
    values: np.ndarray
    patients_in_rows: bool
    measure: str = ""


def convert_frame_to_matrix(source: Source, frame: pd.DataFrame, missing_values: Collection[str]) -> Matrix:
    """Convert a (patients, features) `frame`. Non-numeric columns are parsed like the cells of a file."""
    ids, header = list(map(as_text, frame.index)), list(map(as_text, frame.columns))
    is_numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes], bool)
    check_view_memory(source.path, frame.size)
    values = np.empty(frame.shape, np.float32)
    with np.errstate(over="ignore"):
        values[:, is_numeric] = frame.loc[:, is_numeric].to_numpy(np.float32, na_value=np.nan)
    for column in np.flatnonzero(~is_numeric | np.isinf(values).any(axis=0)):
        location = f"{source.path}, column {header[column]!r}"
        cells = list(map(as_text, frame.iloc[:, column]))
        if cells and all(map(is_text, cells)):
            raise MdjlError(
                f"{location} ({format_examples(cells)}) is not a measurement; expected numbers. Make the "
                "IDs the index with set_index, and pass clinical columns as clinical=."
            )
        parser = NumberParser(source.options.decimal, "", missing_values)
        values[:, column] = parser.parse(cells, lambda row: f"{location} of {ids[row]}", np.float32)  # noqa: B023
    return Matrix(header, [(as_text(frame.index.name), ids)], values, patients_in_rows=True)


def read_matrix(
    table: Table, registry: Registry, features: Collection[str], missing_values: Collection[str]
) -> Matrix:
    """Read a view's `table`. The IDs in `registry` and the known `features` determine its orientation."""

    def is_expected(name: str) -> bool:
        return name in features or registry.is_resolvable(name)

    source, header = table.file.source, table.header
    if is_expected(header[0]) and is_text(table.head[-1].cells[0]) and not is_label_name(header[0]):
        header.insert(0, "")  # the first column holds labels, so the header has no corner cell
    subheader = _pop_subheader(table, registry)
    head = np.array([table.validate_row(row) for row in table.head], dtype=object)
    labels = _find_label_columns(table, head, is_expected, subheader is not None)
    if labels[0] == 0 and is_expected(header[0]) and not is_label_name(header[0]):
        raise MdjlError(
            f"{source.path}: the rows have no names; the first column holds the values of "
            f"{header[0]!r}. Add a first column of feature names or patient IDs."
        )
    numeric = _find_numeric_columns(source, header, head, labels)
    column_count = len(numeric)
    if subheader:
        numeric = _select_measure_by_subheader(source, header, subheader, numeric)
    elif source.options.measure:
        numeric = _select_measure_by_name(header, numeric, source.options.measure)
    measure = (source.options.measure or "") if len(numeric) < column_count else ""
    in_rows = _has_patients_in_rows(table, labels, numeric, head, registry, features)
    if in_rows:  # a numeric column with a name such as `length` is then a feature
        for column in labels[1:]:
            is_id = is_id_name(header[column]) or header[column] == source.options.id_column
            if (
                not is_id
                and not is_row_number_column(header[column], head[:, column])
                and any(map(is_number, head[:, column]))
            ):
                labels.remove(column)
                numeric = sorted([*numeric, column])
    body = read_body(table, Layout(table.head[0], len(header), labels, numeric), missing_values)
    label_columns = [(header[column], cells) for column, cells in zip(labels, body.labels, strict=True)]
    return Matrix([header[column] for column in numeric], label_columns, body.values, in_rows, measure)


def read_body(table: Table, layout: Layout, missing_values: Collection[str]) -> Body:
    """Parse the labels and values below the header: in bulk if the file is regular, else row by row."""
    row_bytes = VIEW_BYTES_PER_CELL * len(layout.numeric) + STRING_BYTES_PER_CELL * len(layout.labels)
    total_bytes = table.file.n_rows * row_bytes  # at most half is needed before the file is released
    check_memory(table.path, max(total_bytes // 2, total_bytes - table.file.buffer_bytes))
    head = np.array([table.validate_row(row) for row in table.head], dtype=object)
    parser = NumberParser(table.file.source.options.decimal, table.file.separator, missing_values)
    get_numeric_cells = itemgetter(
        *layout.numeric, layout.numeric[0]
    )  # the extra index forces a tuple result

    def describe_cell(rows: list[Row], index: int) -> str:
        row, column = divmod(index, len(layout.numeric))
        name, sample = rows[row].cells[layout.labels[0]], table.header[layout.numeric[column]]
        return f"{table.path}, line {rows[row].line} ({name[:40]}), column {sample!r}"

    def parse_rows(rows: list[Row]) -> np.ndarray:
        cells = list(chain.from_iterable(get_numeric_cells(row.cells)[:-1] for row in rows))
        return parser.parse(cells, lambda index: describe_cell(rows, index), np.float32).reshape(
            len(rows), -1
        )

    decimal_mark = parser.infer_decimal_mark(
        head[:, layout.numeric].ravel(), lambda index: describe_cell(table.head, index)
    )
    body = table.file.read_regular_body(layout, decimal_mark) if decimal_mark else None
    if body is not None and not np.isinf(body.values).any():
        body = _drop_blank_rows(body)
        if [cells[: len(head)] for cells in body.labels] == head[:, layout.labels].T.tolist():
            return body
    labels: list[list[str]] = [[] for _ in layout.labels]
    blocks, remaining = [], table.iter_body()
    while rows := list(islice(remaining, max(1, BLOCK_CELLS // layout.column_count))):
        blocks.append(parse_rows(rows))
        for column, cells in zip(layout.labels, labels, strict=True):
            cells += [row.cells[column] for row in rows]
    return Body(labels, np.concatenate(blocks))


def _drop_blank_rows(body: Body) -> Body:
    """Drop blank and comment lines that a spreadsheet padded with separators."""
    unnamed = [
        row for row, name in enumerate(body.labels[0]) if not name or name.startswith(COMMENT_PREFIXES)
    ]
    blank = [row for row in unnamed if np.isnan(body.values[row]).all()]
    if not blank:
        return body
    labels = [np.delete(np.array(cells, object), blank).tolist() for cells in body.labels]
    return Body(labels, np.delete(body.values, blank, axis=0))


def _pop_subheader(table: Table, registry: Registry) -> list[str] | None:
    """Remove extra header rows (text above numeric cells) from `table.head`, and return the first."""
    numeric_row_indices = (
        index for index, row in enumerate(table.head[:LABEL_SEARCH_LIMIT]) if any(map(is_number, row.cells))
    )
    depth = next(numeric_row_indices, 0)
    below, subheader = table.validate_row(table.head[depth]), None
    for _ in range(depth):
        cells = table.validate_row(table.head[0])
        is_text_above_number = [
            is_text(upper) for upper, lower in zip(cells, below, strict=True) if is_number(lower)
        ]
        if registry.is_resolvable(cells[0]) or (
            cells[0] and sum(is_text_above_number) <= len(is_text_above_number) / 2
        ):
            break
        subheader = subheader or cells
        del table.head[0]
    return subheader


def _find_label_columns(
    table: Table, head: np.ndarray, is_expected: NamePredicate, has_subheader: bool
) -> list[int]:
    """Find the row-label columns: text columns, and those with names such as Entrez_Gene_Id."""
    header, id_column = table.header, table.file.source.options.id_column

    def is_label_column(column: int) -> bool:
        name, cells = header[column], head[:, column]
        if name and (is_expected(name) or (has_subheader and header.count(name) > 1)):
            return False
        if name == id_column or is_label_name(name) or (name and is_row_number_column(name, cells)):
            return True
        return sum(map(is_text, cells)) > sum(map(is_number, cells))

    candidates = sorted({*range(len(header))[:LABEL_SEARCH_LIMIT], *range(len(header))[-LABEL_SEARCH_LIMIT:]})
    ignored = set(table.file.source.options.ignore)
    candidates = sorted({*candidates, *(column for column, name in enumerate(header) if name in ignored)})
    labels = [column for column in candidates if is_label_column(column)]
    if not labels or (labels[0] != 0 and not header[0] and any(head[:, 0])):
        labels.insert(0, 0)
    return labels


def _find_numeric_columns(
    source: Source, header: list[str], head: np.ndarray, labels: list[int]
) -> list[int]:
    unlabelled_columns = (column for column in range(len(header)) if column not in labels)
    numeric = [column for column in unlabelled_columns if header[column] or any(head[:, column])]
    if not numeric or not all(header[column] for column in numeric):
        problem = "a column of values has no name" if numeric else "no column is numeric"
        raise MdjlError(
            f"{source.path}: {problem}. Correct the file; if it is not a view, exclude it with "
            "dataset.ignore.",
            setting="dataset.ignore",
        )
    return numeric


def _select_measure_by_subheader(
    source: Source, header: list[str], subheader: list[str], numeric: list[int]
) -> list[int]:
    """Select the columns of `dataset.measure` if `subheader` gives each sample several columns."""
    measures = dict.fromkeys(subheader[column] for column in numeric)
    if len(measures) <= 1 or len({header[column] for column in numeric}) > len(numeric) / 2:
        return numeric
    selected = [
        column
        for column in numeric
        if normalize_name(subheader[column]) == normalize_name(source.options.measure or "")
    ]
    if not (source.options.measure and selected):
        raise MdjlError(
            f"{source.path} has the columns {format_examples(measures, 8)} for each sample. Choose one with "
            "dataset.measure, or with `measure` for this view in a dataset YAML.",
            setting="dataset.measure",
        )
    return selected


def _select_measure_by_name(header: list[str], numeric: list[int], measure: str) -> list[int]:
    """Select the columns named like `P1 Intensity` for `measure`; rename them in `header` to `P1`."""
    samples = {}
    for column in numeric:
        name = header[column]
        if name.lower().endswith(measure.lower()):
            samples[column] = name[: -len(measure)].strip(" ._-")
        elif name.lower().startswith(measure.lower()):
            samples[column] = name[len(measure) :].strip(" ._-")
    # `P1 MaxLFQ Intensity` ends with `Intensity` too.
    samples = {column: name for column, name in samples.items() if name and " " not in name} or samples
    if len(samples) < 2:  # `measure` applies to another view
        return numeric
    for column, name in samples.items():
        header[column] = name
    return list(samples)


def _compute_match_fraction(names: Iterable[str], is_known: NamePredicate, n_known: int) -> float:
    distinct = set(names)
    return sum(map(is_known, distinct)) / max(1, min(len(distinct), n_known))


def _has_patients_in_rows(
    table: Table,
    labels: list[int],
    numeric: list[int],
    head: np.ndarray,
    registry: Registry,
    features: Collection[str],
) -> bool:
    if configured_axis := table.file.source.options.patients_in:
        return configured_axis == "rows"
    names = [table.header[column] for column in numeric]
    # Ignore row numbers if another label column exists.
    informative_columns = [
        column for column in labels if not is_row_number_column(table.header[column], head[:, column])
    ] or labels
    for is_known, n_known, header_means_rows in (
        (features.__contains__, len(features), True),
        (registry.is_resolvable, len(registry), False),
        (is_public_id, 0 if len(registry) else len(head), False),
    ):
        if not n_known:
            continue
        header_match = _compute_match_fraction(names, is_known, n_known)
        label_match = max(
            _compute_match_fraction(head[:, column], is_known, n_known) for column in informative_columns
        )
        label_match = label_match or max(
            _compute_match_fraction(head[:, column], is_known, n_known) for column in labels
        ) * (not header_match)
        if min(header_match, label_match) > max(header_match, label_match) / 2:
            raise MdjlError(
                f"{table.path}: the same names ({format_examples(names)}) match both rows and columns. Set "
                "dataset.patients_in=rows or dataset.patients_in=columns.",
                setting="dataset.patients_in",
            )
        if header_match or label_match:
            return (header_match > label_match) == header_means_rows
    if len(registry) and registry.has_embedded_ids(names):
        return False
    if len(registry) and not features:  # no header cell matched, so the IDs must be in later rows
        return True
    corner = table.header[informative_columns[0]]
    if is_annotation_name(corner) != is_id_name(corner):
        return is_id_name(corner)
    return len(names) >= table.file.n_rows  # there are usually more features than patients
