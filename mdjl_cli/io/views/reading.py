"""Read a view's table and resolve its patients and features."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.identifiers.registry import Registry
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.sources.portals import geo
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import is_number
from mdjl_cli.io.tables.files import make_limit_error
from mdjl_cli.io.tables.numbers import NumberParser
from mdjl_cli.io.tables.rows import TableFile
from mdjl_cli.io.tables.sheet import Sheet
from mdjl_cli.io.tables.table import Table, open_file
from mdjl_cli.io.views import features as feature_names
from mdjl_cli.io.views.bookkeeping import find_summary_samples, replace_unquantified_zeros
from mdjl_cli.io.views.formats import gct, long_table, maf, maxquant, olink
from mdjl_cli.io.views.formats.gene_panels import mask_uncovered_genes
from mdjl_cli.io.views.formats.sequenced import find_unaltered_samples
from mdjl_cli.io.views.matrix import Matrix, convert_frame_to_matrix, read_body, read_matrix
from mdjl_cli.io.views.samples import find_row_ids, select_samples
from mdjl_cli.io.views.stacking import Block, merge_alterations, stack_blocks

MAX_NAME_LENGTH = 1000


@dataclass(frozen=True)
class View:
    """One view as read from its file.

    Attributes:
        values: (samples, features) float32, including the samples that were not selected.
        rows: the row index of each patient.
        file_patients: the patients with any sample in the file, usable or not, in file order.
        labels: the names of the file's row-label columns.
    """

    source: Source
    values: np.ndarray
    features: np.ndarray
    rows: dict[str, int]
    file_patients: list[str]
    labels: list[str]


@dataclass(frozen=True)
class Expectations:
    """Constraints that are known before a view is read.

    Attributes:
        features: the features of a fitted model; they identify the layout and are never dropped.
        outcome_columns: names that no feature may have.
        numbered: whether duplicate feature names are numbered in file order instead of averaged.
        sheets: the patient tables, which may list samples and their gene panels.
    """

    features: Collection[str] = ()
    outcome_columns: list[str] = field(default_factory=list)
    numbered: bool = False
    sheets: Sequence[Sheet] = ()


@dataclass(frozen=True)
class ViewFile:
    """The content of one file of a view.

    Attributes:
        labels: the names of the row-label columns.
        is_sparse: whether the file lists only alterations, so that an absent entry means 0.
        comments: the lines above the header of a sparse file.
    """

    block: Block
    labels: list[str]
    is_sparse: bool
    comments: str


def read_view(name: str, source: Source, registry: Registry, expected: Expectations, log: LoadLog) -> View:
    """Read the view `name` from the files of `source`, and register its patients in `registry`."""
    files = [_read_file(name, part, registry, expected, log) for part in source.list_files()]
    labels = [label for file in files for label in file.labels]
    samples, features, values = _combine_files(name, source, files, registry, expected, log)
    del files
    features, values = feature_names.select_measurements(
        name, source, features, values, expected.features, log
    )
    feature_names.reject_outcome_features(source, [*features, *labels], expected.outcome_columns)
    if expected.numbered:
        features = feature_names.number_duplicate_features(name, features, log)
    else:
        features, values = feature_names.average_duplicate_features(name, features, values, log)
    registry.match_variants(samples)
    rows, values = select_samples(name, source, samples, values, registry, log)
    file_patients = [registry.register_id(sample).patient for sample in samples]
    return View(
        source, values, np.array(features, dtype=object), rows, list(dict.fromkeys(file_patients)), labels
    )


def _combine_files(
    name: str,
    source: Source,
    files: list[ViewFile],
    registry: Registry,
    expected: Expectations,
    log: LoadLog,
) -> Block:
    """Combine `files`. Lists of alterations gain their unaltered samples and genes, and their panels."""
    is_sparse, blocks = all(file.is_sparse for file in files), [file.block for file in files]
    if is_sparse:
        genes = sorted(set(expected.features).union(*(block.features for block in blocks)))
        maf.require_mutations(source, genes)
        samples = [sample for block in blocks for sample in block.samples]
        comments = "\n".join(file.comments for file in files)
        unaltered = find_unaltered_samples(source, samples, comments, expected.sheets, registry, log)
        log.record_change(name, "sample", "without alterations, read as 0", unaltered)
        block = merge_alterations(
            source, [*blocks, Block(unaltered, [], np.empty((len(unaltered), 0)))], genes
        )
    else:
        block = stack_blocks(source, blocks)
    if is_sparse or source.profile.get("datatype", "").upper() == "DISCRETE":
        block = block._replace(
            values=mask_uncovered_genes(name, source, block, expected.sheets, registry, log)
        )
    return block


def _read_file(
    name: str, source: Source, registry: Registry, expected: Expectations, log: LoadLog
) -> ViewFile:
    def is_header_cell(cell: str) -> bool:
        return (
            cell in expected.features
            or registry.is_resolvable(cell)
            or cell.lower() == "tumor_sample_barcode"
        )

    file: TableFile | None = None
    is_sparse, comments = source.profile.get("datatype", "").upper() == "DISCRETE_LONG", ""
    if source.frame is not None:
        matrix = convert_frame_to_matrix(source, source.frame, source.get_missing_codes(name) or ())
    else:
        table = Table(open_file(source), is_header_cell)
        if maf.is_maf(table):
            is_sparse, comments = True, "\n".join(" ".join(row.cells) for row in table.preamble)
        matrix = _read_table(name, table, registry, expected.features, log)
        file = table.file if geo.has_platform(table.file) else None
        del table  # releases the file's content
    if not expected.features and len(registry):
        _require_known_patients(source, matrix, registry)
    if matrix.patients_in_rows:
        samples, features, values = find_row_ids(source, matrix, registry), matrix.header, matrix.values
    else:
        features = feature_names.build_row_names(matrix, expected.numbered)
        samples, values = matrix.header, matrix.values.T
    if len(longest := max([*samples, *features], key=len, default="")) > MAX_NAME_LENGTH:
        raise make_limit_error(source.path, f"{MAX_NAME_LENGTH} characters in a name ({longest[:30]}...)")
    axis = "rows" if matrix.patients_in_rows else "columns"
    size = f"{format_count(len(samples), 'sample')}, {format_count(len(features), 'feature')}"
    log.record_input(source, f"view {name}", f"patients in {axis}, {size}")

    if summaries := find_summary_samples(samples, values, registry, source.options.trust):
        action = "of totals or averages over patients, excluded (dataset.trust restores them)"
        log.record_change(name, axis[:-1], action, [samples[row] for row in summaries])
        samples = [sample for row, sample in enumerate(samples) if row not in summaries]
        values = np.delete(values, summaries, axis=0)
    values = _replace_missing_codes(name, source, values, log)
    values = replace_unquantified_zeros(name, source, matrix.measure, values, log)
    features, values = geo.map_probes_to_genes(name, source, file, features, values, expected.features, log)
    return ViewFile(
        Block(samples, features, values), [label for label, _ in matrix.labels], is_sparse, comments
    )


def _read_table(
    name: str, table: Table, registry: Registry, features: Collection[str], log: LoadLog
) -> Matrix:
    """Read `table` with the reader of its layout."""
    missing_values = table.file.source.get_missing_codes(name) or ()
    if maf.is_maf(table):
        return maf.build_mutation_matrix(name, table, log)
    if layout := gct.parse_layout(table):
        body = read_body(table, layout, missing_values)
        samples = [table.header[column] for column in layout.numeric]
        return Matrix(samples, [(table.header[0], body.labels[0])], body.values, patients_in_rows=False)
    if olink.is_wide_export(table):
        return olink.read_wide_export(name, table, missing_values, log)
    if measures := maxquant.find_measures(table):
        return maxquant.read_protein_groups(name, table, measures, features, log)
    if columns := long_table.find_long_columns(table, registry, features):
        return long_table.pivot_long_table(name, table, columns, missing_values, log)
    return read_matrix(table, registry, features, missing_values)


def _require_known_patients(source: Source, matrix: Matrix, registry: Registry) -> None:
    axes = [cells for _, cells in matrix.labels] if matrix.patients_in_rows else [matrix.header]
    if any(registry.is_resolvable(name) for axis in axes for name in axis) or any(
        map(registry.has_embedded_ids, axes)
    ):
        return
    raise MdjlError(
        f"{source.path} shares no patient ID with the other tables, which have "
        f"{format_examples(registry.list_patients())}. Its columns are "
        f"{format_examples(matrix.header)} and its "
        f"rows {format_examples(matrix.labels[0][1])}. Use the same IDs, or link them in samples.tsv; if it "
        "is not a view, exclude it with dataset.ignore.",
        setting="dataset.ignore",
    )


def _replace_missing_codes(name: str, source: Source, values: np.ndarray, log: LoadLog) -> np.ndarray:
    """Replace the numeric codes in `dataset.get_missing_codes` with NaN."""
    codes = list(filter(is_number, source.get_missing_codes(name) or ()))
    if not codes:
        return values
    is_missing = np.isin(
        values, NumberParser("point", "").parse(codes, lambda _: "dataset.missing_values", np.float32)
    )
    if is_missing.any():
        log.notices.append(
            f"{name}: {format_count(int(is_missing.sum()), 'cell')} of {format_examples(codes)} read as "
            "missing values."
        )
    return np.where(is_missing, np.float32("nan"), values)
