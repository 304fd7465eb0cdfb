"""Pivot a long table, which has a row per sample and feature, as Olink and cBioPortal write."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import batched, compress

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.identifiers.columns import SAMPLE_COLUMN, is_id_name, is_label_name, is_row_number_column
from mdjl_cli.io.identifiers.linking import TYPE_COLUMN
from mdjl_cli.io.identifiers.registry import Registry
from mdjl_cli.io.identifiers.sample_types import Rank, classify_label
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.tables.cells import is_text, normalize_level, normalize_name
from mdjl_cli.io.tables.files import check_shape, check_view_memory
from mdjl_cli.io.tables.rows import Layout
from mdjl_cli.io.tables.table import Table
from mdjl_cli.io.views.formats import olink
from mdjl_cli.io.views.matrix import Matrix, read_body
from mdjl_cli.io.views.single_table import is_feature

MAX_COLUMNS = 60
BATCH_ROWS = 1000
# The columns that can name a feature; the first that a table has is used.
FEATURE_COLUMNS = tuple(
    map(
        re.compile,
        (
            r"(hugo|hgnc|gene)?symbol",
            r"(ensembl|entrez)?(gene|feature|probe|mirna|transcript|protein|analyte|metabolite|(bio)?marker)"
            r"(id|name)?|idref",
            r"assay(name)?",
            r"olinkid|variable|key|celltype",
        ),
    )
)
VALUE_COLUMNS = ("npx", "quantifiedvalue", "value")
QC_COLUMNS = ("qcwarning", "sampleqc")
MIN_ROWS_PER_SAMPLE = 1.5
MIN_UNNAMED_FEATURES = 5  # fewer levels in a column of unknown name may be tissues or visits
CONTROL_SAMPLE = re.compile(r"(plate|negative|sample)?control")


@dataclass(frozen=True)
class LongColumns:
    """The column indices of a long table.

    Attributes:
        features: the column of feature names, and optionally one that disambiguates them.
        numeric: the candidates for the column of values.
        text: the other columns of text.
    """

    sample: int
    features: list[int]
    numeric: list[int]
    text: list[int]


def find_long_columns(
    table: Table, registry: Registry, known_features: Collection[str]
) -> LongColumns | None:
    """Return the columns of `table` if each sample has rows for several features, else None."""
    header, options = table.header, table.file.source.options
    if not 3 <= len(header) <= MAX_COLUMNS or sum(map(registry.is_resolvable, header)) > 1:
        return None
    if any(len(row.cells) < len(header) for row in table.head):
        return None
    head = np.array([row.cells[: len(header)] for row in table.head], dtype=object).T
    names = list(map(normalize_name, header))
    named = [
        column for pattern in FEATURE_COLUMNS for column, name in enumerate(names) if pattern.fullmatch(name)
    ]

    def rank_sample_column(column: int) -> tuple[bool, bool, bool, bool]:
        is_usable = column not in named and not is_row_number_column(header[column], head[column])
        is_named = is_usable and is_id_name(header[column]) and names[column] != "index"
        is_known = is_usable and (is_named or any(map(is_text, head[column])))
        return (
            bool(names[column]) and names[column] == normalize_name(options.id_column or ""),
            is_known and any(map(registry.is_resolvable, head[column])),
            is_named,
            SAMPLE_COLUMN.fullmatch(names[column]) is not None,
        )

    sample = max(range(len(header)), key=rank_sample_column)
    others = [column for column in range(len(header)) if column != sample and column not in named]
    numeric = [
        column
        for column in others
        if not is_label_name(header[column]) and is_feature(header[column], head[column])
    ]
    text = [column for column in others if any(map(is_text, head[column])) and column not in numeric]
    unnamed = [column for column in text if not is_id_name(header[column])]
    features = named[:2] or (unnamed if len(unnamed) == 1 and len(numeric) == 1 else [])
    if not any(rank_sample_column(sample)) or not features or not numeric:
        return None
    if any(header[column] in known_features for column in numeric):
        return None
    columns = LongColumns(sample, features, numeric, [column for column in text if column not in features])
    if table.file.source.profile.get("datatype", "").upper() == "DISCRETE_LONG":
        return columns
    pairs = ((cells[sample], cells[features[0]]) for _, cells in table.iter_body(pad=True))
    return columns if _is_crossed(pairs, 2 if named else MIN_UNNAMED_FEATURES) else None


def _is_crossed(pairs: Iterable[tuple[str, str]], min_feature_count: int) -> bool:
    """Return whether samples recur with other features in `pairs`, reading only as many as needed."""
    samples: set[str] = set()
    features: set[str] = set()
    distinct_pairs: set[tuple[str, ...]] = set()
    for batch in batched(pairs, BATCH_ROWS, strict=False):
        distinct_pairs.update(batch)
        samples.update(sample for sample, _ in batch)
        features.update(feature for _, feature in batch)
        if len(distinct_pairs) >= MIN_ROWS_PER_SAMPLE * len(samples) and len(features) >= min_feature_count:
            return True
    return False


def pivot_long_table(
    view: str, table: Table, columns: LongColumns, missing_values: Collection[str], log: LoadLog
) -> Matrix:
    """Pivot `table` to a (features, samples) matrix, with NaN for a pair that has no row.

    A repeated pair starts another column for its sample, so that `dataset.several_samples` applies.
    """
    header, names = table.header, list(map(normalize_name, table.header))
    requested = (normalize_name(table.file.source.options.measure or ""), *VALUE_COLUMNS)
    numeric = [column for name in requested for column in columns.numeric if names[column] == name][:1]
    numeric = numeric or columns.numeric
    descriptors = [
        column
        for column, name in enumerate(names)
        if TYPE_COLUMN.fullmatch(name)
        or name in QC_COLUMNS
        or (column in columns.text and table.file.source.options.sample_type)
    ]
    labels = [columns.sample, *columns.features, *descriptors]
    layout = Layout(table.head[0], len(header), list(dict.fromkeys(labels)), numeric)
    body = read_body(table, layout, [*missing_values, *olink.MISSING_MARKERS])
    cells = pd.DataFrame(dict(zip(layout.labels, body.labels, strict=True)), dtype=object)
    is_named = (cells[columns.features] != "").any(axis=1).to_numpy()
    log.record_change(
        view, "row", "without a feature name, excluded", cells[columns.sample][~is_named].tolist()
    )
    if not cells[columns.sample][is_named].all():
        raise MdjlError(f"{table.path}: a row has no {header[columns.sample]!r}. Add it or delete the row.")
    is_retained = is_named & _select_rows(view, table, columns, cells, descriptors, log)
    cells, values = cells[is_retained], body.values[is_retained]

    sample_codes, samples = pd.factorize(cells[columns.sample], sort=True)
    feature_codes = cells.groupby(columns.features, sort=False).ngroup().to_numpy()
    measure = _select_value_column(table, numeric, values, sample_codes, feature_codes)
    entries = pd.DataFrame({"sample": sample_codes, "feature": feature_codes, "value": values[:, measure]})
    entries = entries.drop_duplicates()
    repetitions = entries.groupby(["sample", "feature"]).cumcount().to_numpy()
    sample_keys, sample_columns = np.unique(
        repetitions * len(samples) + entries["sample"], return_inverse=True
    )
    features = cells[columns.features].drop_duplicates()
    check_shape(table.path, len(features), len(sample_keys))
    check_view_memory(table.path, len(features) * len(sample_keys))
    is_sparse = table.file.source.profile.get("datatype", "").upper() == "DISCRETE_LONG"
    matrix = np.full((len(features), len(sample_keys)), np.nan, np.float32)
    if is_sparse:  # cBioPortal lists only the altered genes
        matrix[:, : len(samples)] = 0
    matrix[entries["feature"], sample_columns] = entries["value"]
    roles = [header[column] for column in (columns.sample, columns.features[0], numeric[measure])]
    log.record_change(view, "column", "of a long table, read as sample, feature and value", roles)
    feature_labels = [(header[column], features[column].tolist()) for column in columns.features]
    return Matrix(
        samples[sample_keys % len(samples)].tolist(), feature_labels, matrix, patients_in_rows=False
    )


def _select_rows(
    view: str, table: Table, columns: LongColumns, cells: pd.DataFrame, descriptors: list[int], log: LoadLog
) -> np.ndarray:
    """Mark the rows to keep: all but control assays, and samples of an excluded type."""
    options, assays, samples = table.file.source.options, cells[columns.features[0]], cells[columns.sample]
    controls = sorted(set(filter(olink.CONTROL_ASSAY.fullmatch, assays.unique())) - set(options.trust))
    log.record_change(view, "control assay", "excluded (dataset.trust restores them)", controls)
    is_retained = ~assays.isin(controls).to_numpy()
    requested_types = set(map(normalize_level, options.sample_type or ()))
    for column in descriptors:
        name, levels = table.header[column], [level for level in cells[column].unique() if is_text(level)]
        is_type_column = TYPE_COLUMN.fullmatch(normalize_name(name)) is not None
        is_requested = [normalize_level(level) in requested_types for level in levels]
        excluded = (
            set(levels) - set(compress(levels, is_requested))
            if any(is_requested)
            else {level for level in levels if is_type_column and _is_excluded_type(level)}
        )
        is_excluded = cells[column].isin(excluded).to_numpy()
        action = f"excluded by {name!r}: {format_examples(sorted(excluded))} (see dataset.sample_type)"
        log.record_change(view, "sample", action, samples[is_excluded].unique().tolist())
        is_retained &= ~is_excluded
    for column in descriptors:
        if normalize_name(table.header[column]) in QC_COLUMNS:
            is_flagged = is_retained & cells[column].isin(
                set(filter(olink.has_qc_warning, cells[column].unique()))
            )
            log.record_change(
                view, "sample", "with a QC warning, kept", samples[is_flagged].unique().tolist()
            )
    if not is_retained.any():
        raise MdjlError(
            f"{table.path} has only controls and normal tissue. Select types with dataset.sample_type.",
            setting="dataset.sample_type",
        )
    return is_retained


def _is_excluded_type(label: str) -> bool:
    return classify_label(label) >= Rank.NORMAL or CONTROL_SAMPLE.fullmatch(normalize_name(label)) is not None


def _select_value_column(
    table: Table, numeric: list[int], values: np.ndarray, sample_codes: np.ndarray, feature_codes: np.ndarray
) -> int:
    """Return the index of the one column of `values` that varies within samples and within features."""
    if len(numeric) == 1:
        return 0
    is_varying = ~np.isnan(values).all(axis=0)
    for codes in (sample_codes, feature_codes):
        if codes.max() + 1 < len(codes):
            is_varying &= (pd.DataFrame(values).groupby(codes).nunique() > 1).any().to_numpy()
    if is_varying.sum() != 1:
        candidates = [table.header[column] for column in list(compress(numeric, is_varying)) or numeric]
        raise MdjlError(
            f"{table.path} has a row for each sample and feature, with the values "
            f"{format_examples(candidates, 12)}. Choose one with dataset.measure, or with `measure` for this "
            "view in a dataset YAML.",
            setting="dataset.measure",
        )
    return int(is_varying.argmax())
