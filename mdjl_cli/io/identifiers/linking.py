"""Register the sample-to-patient mapping, sample types and ID aliases of a table."""

import re
from collections import defaultdict

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.identifiers.columns import (
    PATIENT_COLUMN,
    SAMPLE_COLUMN,
    find_matching_columns,
    normalize_header,
)
from mdjl_cli.io.identifiers.registry import Registry
from mdjl_cli.io.identifiers.sample_types import MAX_TYPES, Rank, classify_label
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import is_missing_value, is_text, normalize_name

TYPE_COLUMN = re.compile(
    r"(sample|specimen|tissue)+(type|class|kind|source|group|status)|tissue|tumou?rdescriptor|sourcename"
    r"|tumou?r(or|vs)?normal|normal(or|vs)?tumou?r"
)
NAME_COLUMN = re.compile(r".*(id|barcode|accession|name|file)|title|run|sample|patient|case")


def link_samples(
    source: Source, header: list[str], cells: np.ndarray, id_column: int, registry: Registry
) -> None:
    """Add the IDs in `id_column` to `registry`, mapping samples to patients if `header` has both."""
    ids = cells[:, id_column]
    has_sample_ids = id_column not in find_matching_columns(header, PATIENT_COLUMN)
    patient_columns = find_matching_columns(header, PATIENT_COLUMN) if has_sample_ids else []
    if id_column not in find_matching_columns(header, SAMPLE_COLUMN) and not all(map(is_text, ids)):
        patient_columns = []
    patients = cells[:, patient_columns[0]] if patient_columns else ids
    if id_column not in find_matching_columns(header, SAMPLE_COLUMN) and len(set(patients)) >= len(set(ids)):
        patients = ids  # an alias per patient, not a grouping of samples
    registry.match_variants([name for name in patients if not is_missing_value(name)])

    lists_samples = patients is not ids
    discriminating_columns = _find_discriminating_columns(cells, patients, id_column) if lists_samples else []
    type_columns = _find_type_columns(source, header, cells, discriminating_columns)
    registry.type_columns += [f"{header[column]!r} of {source.path.name}" for column in type_columns]
    types = _group_types_by_sample(ids, cells[:, type_columns])
    labels = _group_types_by_sample(ids, cells[:, discriminating_columns])
    patient_ids = set(patients)
    for sample, patient in zip(ids, patients, strict=True):
        if is_missing_value(patient) or (patients is ids and not types[sample]):
            continue
        if sample in patient_ids and sample != patient and not source.options.id_column:
            raise MdjlError(
                f"{source.path}: {sample!r} is both a sample and another patient. Set dataset.id_column to "
                "the column with the IDs that the views use.",
                setting="dataset.id_column",
            )
        if not registry.link_sample(sample, patient, types[sample], labels[sample]) and patients is not ids:
            raise MdjlError(f"{source.path}: the sample {sample!r} has two patients. Keep the correct one.")
    for column in find_matching_columns(header, NAME_COLUMN):
        pairs = {(alias, name) for alias, name in zip(cells[:, column], ids, strict=True) if is_text(alias)}
        if column != id_column and len(dict(pairs)) == len(pairs) > len(set(ids)) / 2:
            registry.add_aliases(dict(pairs))


def _find_type_columns(
    source: Source, header: list[str], cells: np.ndarray, discriminating_columns: list[int]
) -> list[int]:
    """Find the sample type columns outside `dataset.ignore`.

    A column qualifies by its header, or by type labels that differ within a patient (it is one of
    `discriminating_columns`) or that `dataset.sample_type` selects.
    """
    ignored_names = set(map(normalize_name, source.options.ignore))
    selected_types = set(map(normalize_name, source.options.sample_type or ()))

    def is_type_column(column: int) -> bool:
        if TYPE_COLUMN.fullmatch(normalize_header(header[column])):
            return True
        if column not in discriminating_columns and not selected_types:
            return False
        labels = {cell for cell in cells[:, column] if not is_missing_value(cell)}
        is_selected = not selected_types.isdisjoint(map(normalize_name, labels))
        return (is_selected or column in discriminating_columns) and _has_several_types(labels)

    return [
        column
        for column, name in enumerate(header)
        if normalize_name(name) not in ignored_names and is_type_column(column)
    ]


def _find_discriminating_columns(cells: np.ndarray, patients: np.ndarray, id_column: int) -> list[int]:
    """Find the low-cardinality columns whose values vary within a patient."""
    n_patients = len(set(patients))
    return [
        column
        for column, values in enumerate(cells.T)
        if column != id_column
        and len(set(values)) <= MAX_TYPES
        and len(set(zip(patients, values, strict=True))) > n_patients
    ]


def _has_several_types(labels: set[str]) -> bool:
    """Return whether `labels` contrast a tumour with blood or with other known sample types."""
    if len(labels) > MAX_TYPES:
        return False
    ranks = {classify_label(label) for label in labels}
    is_known = all("blood" in label.lower() for label in labels if classify_label(label) == Rank.UNSTATED)
    return is_known and len(ranks) > 1 and min(ranks) < Rank.UNSTATED


def _group_types_by_sample(ids: np.ndarray, types: np.ndarray) -> dict[str, tuple[str, ...]]:
    """Return the types common to all rows of each ID; tumour and normal rows have none in common."""
    rows = defaultdict(list)
    for name, row in zip(ids, types, strict=True):
        rows[name].append({cell for cell in row if not is_missing_value(cell)})
    return {name: tuple(sorted(set.intersection(*type_sets))) for name, type_sets in rows.items()}
