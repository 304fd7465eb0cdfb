"""Find the sample IDs of a view, and select one sample per patient."""

from collections import defaultdict

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.checks.row_numbers import reject_row_number_ids
from mdjl_cli.io.identifiers.columns import (
    is_id_name,
    is_label_name,
    is_row_number_column,
)
from mdjl_cli.io.identifiers.registry import Registry, Sample, is_barcode
from mdjl_cli.io.identifiers.sample_types import Rank
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import is_row_number_sequence, normalize_level, normalize_name
from mdjl_cli.io.views.features import compute_nan_mean
from mdjl_cli.io.views.matrix import Matrix

Label = tuple[str, list[str]]
EXCLUSION_REASONS = {Rank.NORMAL: "normal tissue", Rank.CULTURE: "cell line or xenograft"}


def find_row_ids(source: Source, matrix: Matrix, registry: Registry) -> list[str]:
    """Return the IDs of a `matrix` with patients in rows, from the label column with most known patients."""

    def rank_id_column(label: Label) -> tuple[bool, bool, int, bool, int]:
        name, cells = label
        is_configured = normalize_name(name) == normalize_name(source.options.id_column or "none")
        known_count = sum(map(registry.is_resolvable, cells))
        is_named = not is_row_number_column(name, cells) and (known_count > 0 or not len(registry))
        return (
            is_configured,
            is_named,
            known_count,
            bool(name),
            sum(map(is_barcode, cells)) and len(set(cells)),
        )

    selected = max(matrix.labels, key=rank_id_column)
    for label in matrix.labels:
        name, cells = label
        is_other_id = (
            is_label_name(name) or is_row_number_column(name, cells) or name in source.options.ignore
        )
        if label is not selected and name and not is_other_id:
            raise MdjlError(
                f"{source.path}: column {name!r} ({format_examples(cells)}) is not a measurement. A view "
                "contains only IDs and numbers; move the column to the clinical table, or list it in "
                "dataset.ignore.",
                setting="dataset.ignore",
            )
    if not all(selected[1]):
        raise MdjlError(
            f"{source.path}: row {selected[1].index('') + 1} of the values has no ID. Add it or delete the "
            "row."
        )
    if not rank_id_column(selected)[0] and not source.options.row_numbers and len(registry):
        _check_numbers_as_ids(source, matrix, selected, registry)
    return selected[1]


def _check_numbers_as_ids(source: Source, matrix: Matrix, selected: Label, registry: Registry) -> None:
    """Accept possible row numbers as IDs only if they match the known IDs and no other column does."""
    name, cells = selected
    if not is_row_number_sequence(cells) and not is_row_number_column(name, cells):
        return
    alternative_columns = [
        other_name
        for other_name, ids in matrix.labels
        if other_name
        and other_name != name
        and ids != cells
        and len(set(ids)) == len(ids)
        and is_id_name(other_name)
    ]
    for other_name, column in zip(matrix.header[:3], matrix.values.T, strict=False):
        ids = {str(int(value)) for value in column if float(value).is_integer()}
        if len(ids) == len(cells) > 4 and sum(map(registry.is_resolvable, ids)) >= 0.8 * len(ids):
            alternative_columns.append(other_name)
    if is_row_number_column(name, cells) and alternative_columns:
        raise MdjlError(
            f"{source.path}: {name or 'the first column'!r} may contain row numbers, and "
            f"{alternative_columns[0]!r} may contain the IDs. Select the ID column with dataset.id_column, "
            "or set dataset.row_numbers=ids.",
            setting="dataset.id_column",
        )
    if is_row_number_column(name, cells) and is_row_number_sequence(cells):
        known_patients = registry.list_patients()
        registry.match_variants(cells)
        reject_row_number_ids(source, [registry.register_id(cell).patient for cell in cells], known_patients)


def select_samples(
    view: str, source: Source, names: list[str], values: np.ndarray, registry: Registry, log: LoadLog
) -> tuple[dict[str, int], np.ndarray]:
    """Select each patient's best-ranked sample, independently of the order in the file.

    Returns:
        The row index of each patient, and `values` with an extra row per patient whose samples are averaged.
    """
    samples = {row: registry.register_id(name) for row, name in enumerate(names)}
    candidates = _find_eligible_rows(view, source, names, samples, values, log)
    policy = source.options.several_samples
    selected: dict[str, int] = {}
    means: list[np.ndarray] = []
    merged, averaged, ambiguous = [], [], []
    for patient, rows in sorted(candidates.items()):
        if len(rows) > 1:
            rows.sort(key=lambda row: (samples[row], np.isnan(values[row]).sum(), values[row].tobytes()))
        best = selected[patient] = rows[0]
        tied_rows = [row for row in rows if samples[row].rank == samples[best].rank]
        if policy == "mean" and len(tied_rows) > 1:
            selected[patient] = len(values) + len(means)
            means.append(compute_nan_mean(values[tied_rows], axis=0))
            averaged.append(" and ".join(names[row] for row in tied_rows))
        elif len(rows) > 1:
            merged.append(f"{names[best]} (not {' or '.join(names[row] for row in rows[1:])})")
            # Words after a barcode name a measure, not an aliquot.
            is_untyped = samples[best].rank == Rank.UNSTATED or " " in names[best]
            competing_rows = (
                tied_rows
                if is_untyped
                else [row for row in rows if _is_competing_sample(samples[best], samples[row])]
            )
            values_differ = any(not np.array_equal(values[best], values[row], True) for row in competing_rows)
            if values_differ and not policy:
                ambiguous.append((patient, [names[row] for row in dict.fromkeys([best, *competing_rows])]))
    if ambiguous:
        has_measures = any(" " in name for name in ambiguous[0][1])
        measure_hint = ", or a measure with dataset.measure" if has_measures else ""
        raise MdjlError(
            f"{source.path} has several samples of unknown type for "
            f"{format_count(len(ambiguous), 'patient')}, such as {format_examples(ambiguous[0][1])} for "
            f"{ambiguous[0][0]}. Select a type or ID suffix with dataset.sample_type{measure_hint}; "
            "or set dataset.several_samples to mean or first.",
            setting="dataset.sample_type",
        )
    log.record_change(view, "patient", "with several samples, of which one is used", merged)
    log.record_change(view, "patient", "with several samples, which are averaged", averaged)
    selected_rows = [rows[0] for _, rows in sorted(candidates.items())]
    later_tumours = [names[row] for row in selected_rows if samples[row].rank == Rank.LATER_TUMOUR]
    log.record_change(
        view, "sample", "of a recurrence or metastasis, used without a primary tumour", later_tumours
    )
    if any(samples[row].rank < Rank.UNSTATED for row in selected_rows):
        untyped = [names[row] for row in selected_rows if samples[row].rank == Rank.UNSTATED]
        log.record_change(view, "sample", "not known to be tumour, used as no other exists", untyped)
    return selected, np.vstack([values, *means], dtype=np.float32) if means else values


def _is_competing_sample(best: Sample, other: Sample) -> bool:
    """Return whether the description of `other` makes the choice of `best` ambiguous.

    "Tumor" and "mucosa far from the tumor" rank equally, and "day 0" may be the tumour before a "relapse".
    """
    words = set(map(normalize_level, other.rank_labels)) - set(map(normalize_level, best.rank_labels))
    if other.rank == best.rank:
        return bool(words and best.rank_labels)
    is_unknown = other.rank == Rank.UNSTATED and any("blood" not in word for word in words)
    return is_unknown and best.rank == Rank.LATER_TUMOUR


def _find_eligible_rows(
    view: str,
    source: Source,
    names: list[str],
    samples: dict[int, Sample],
    values: np.ndarray,
    log: LoadLog,
) -> dict[str, list[int]]:
    """Return the row indices of each patient's eligible samples."""
    requested_types = {
        _normalize_sample_type(sample_type) for sample_type in source.options.sample_type or ()
    }
    is_empty = np.isnan(np.fmax.reduce(values, axis=1))
    usable, excluded = defaultdict(list), defaultdict(list)
    for row, sample in samples.items():
        if requested_types and sample.types:
            reason = (
                None
                if requested_types.intersection(map(_normalize_sample_type, sample.types))
                else "not of dataset.sample_type"
            )
        else:
            reason = EXCLUSION_REASONS.get(sample.rank)
        if reason or is_empty[row]:
            excluded[reason or "no values"].append(names[row])
        else:
            usable[sample.patient].append(row)
    for reason, sample_names in excluded.items():
        hint = " (dataset.sample_type selects types)" if reason in EXCLUSION_REASONS.values() else ""
        log.record_change(view, "sample", f"excluded: {reason}{hint}", sorted(sample_names))
    if not usable and (
        types := sorted({sample_type for sample in samples.values() for sample_type in sample.types[:1]})
    ):
        raise MdjlError(
            f"{source.path} has no eligible sample ({', '.join(excluded)}). Select sample types with "
            f"dataset.sample_type; it has {format_examples(types, 8)}.",
            setting="dataset.sample_type",
        )
    return usable


def _normalize_sample_type(sample_type: str) -> str:
    """Normalize `sample_type`, dropping leading zeros because the command line parses 01 as 1."""
    return normalize_level(sample_type).lstrip("0")
