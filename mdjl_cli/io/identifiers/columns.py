"""Find and classify ID columns."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.identifiers.registry import is_barcode
from mdjl_cli.io.tables.cells import is_row_number_sequence, is_text, normalize_name

ID_SUFFIX = "(id|identifier|barcode|submitterid|no|nr|num|number|code)"
PATIENT_COLUMN = re.compile(
    rf"(bcr|icgc)?(patient|case|subject|participant|donor|individual){ID_SUFFIX}?|u?subjid|pa?tid|recordid|(target)?usi"
)
SAMPLE_COLUMN = re.compile(rf"(bcr|tumou?r)?(sample|specimen|aliquot)({ID_SUFFIX}|name)?")
OTHER_ID_COLUMN = re.compile(r"id|pid|barcode|submitterid|geoaccession|mrn|study(no|nr|number)")
UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.I)
ROW_NUMBER_COLUMN = re.compile(r"|x|x?1|v1|no|nr|sno|num|number|index|unnamed0|row(names?|number|id)?")
ANNOTATION_COLUMN = re.compile(
    r"(hugo|entrez|ensembl)?(gene|feature|probe|locus|mirna|transcript|protein)?(id|symbol|name)?"
    r"|idref|attribname|cytoband|chr|chrom|chromosome|start|end|strand|length|genomiccoordinate"
    r"|description|remarks?|notes?|comments?|(hybridization|compositeelement)ref"
)
# Prefixes and suffixes that data portals and R add to a header: the source table or the GEO channel.
TABLES = "(cases|demographic|diagnoses|follow_ups|patient)"
AFFIX = re.compile(rf"^{TABLES}\.(?!(id|no)$)|^donor_(?!id$)|\.{TABLES}$|[:.]ch\d$", re.I)
SHORT_UNITS = {
    "months": re.compile(r"(?<=[\W_])(mos?|mths?)(?![a-z])", re.I),
    "years": re.compile(r"(?<=[\W_])yrs?(?![a-z])", re.I),
}


@lru_cache(maxsize=2**16)
def normalize_header(name: str) -> str:
    """Normalize the header `name` and strip its affixes: `demographic.vital_status` gives `vitalstatus`."""
    name = AFFIX.sub("", name)
    for unit, short in SHORT_UNITS.items():
        name = short.sub(unit, name)
    return normalize_name(name)


def is_id_name(name: str) -> bool:
    """Return whether the header `name` denotes patient IDs, sample IDs or row numbers."""
    patterns = (PATIENT_COLUMN, SAMPLE_COLUMN, OTHER_ID_COLUMN)
    return any(pattern.fullmatch(normalize_name(name)) for pattern in patterns) or normalize_name(name) in (
        "index",
        "unnamed0",
        "rownames",
    )


def is_annotation_name(name: str) -> bool:
    """Return whether the header `name` denotes a feature annotation."""
    return bool(normalize_name(name)) and ANNOTATION_COLUMN.fullmatch(normalize_name(name)) is not None


def is_label_name(name: str) -> bool:
    """Return whether the header `name` denotes row labels, even if its values are numeric."""
    return is_id_name(name) or is_annotation_name(name)


def find_matching_columns(header: list[str], pattern: re.Pattern[str]) -> list[int]:
    """Return the indices of the names in `header` that match `pattern`, with or without affixes."""
    return [
        column
        for column, name in enumerate(header)
        if pattern.fullmatch(normalize_name(name)) or pattern.fullmatch(normalize_header(name))
    ]


def is_row_number_column(name: str, cells: Sequence[str] | np.ndarray) -> bool:
    """Return whether the column `name` with `cells` is a row number column, possibly after filtering."""
    if not ROW_NUMBER_COLUMN.fullmatch(normalize_name(name)):
        return False
    return is_row_number_sequence(cells) or (not name and all(cell.isdigit() for cell in cells))


def find_id_column(path: Path, header: list[str], cells: np.ndarray, expected: Callable[[str], bool]) -> int:
    """Return the ID column's index: barcodes, else sample IDs, else patient IDs, else the first unused.

    Args:
        expected: a predicate for headers that have another role, such as outcomes and covariates.
    """
    patterns = (SAMPLE_COLUMN, PATIENT_COLUMN, OTHER_ID_COLUMN)
    candidates = [
        column
        for pattern in patterns
        for column in find_matching_columns(header, pattern)
        if all(cells[:, column])
    ]
    # Prefer the submitter's ID to the UUID that data portals add.
    candidates = [column for column in candidates if not UUID.fullmatch(cells[0, column])] or candidates
    unused = [column for column, name in enumerate(header) if not expected(name) and any(cells[:, column])]
    # Skip constant columns, such as the study name.
    non_constant = [column for column in unused if len(set(cells[:, column])) > 1]
    candidates += (non_constant or unused)[:1]
    if not candidates:
        raise MdjlError(
            f"{path} has no column of patient IDs. Add one, or set dataset.id_column.",
            setting="dataset.id_column",
        )
    selected = next((column for column in candidates if is_barcode(cells[0, column])), candidates[0])
    name = header[selected]
    if find_matching_columns([name], PATIENT_COLUMN) or find_matching_columns([name], SAMPLE_COLUMN):
        return selected
    if not (is_row_number_sequence(cells[:, selected]) or is_row_number_column(name, cells[:, selected])):
        return selected
    alternatives = [
        column for column in non_constant if column != selected and _is_id_candidate(cells, column, selected)
    ]
    if not alternatives:
        return selected
    is_unambiguous = is_id_name(header[alternatives[0]]) or all(map(is_text, cells[:, alternatives[0]]))
    if len(alternatives) == 1 and is_unambiguous and is_row_number_column(name, cells[:, selected]):
        return alternatives[0]
    raise MdjlError(
        f"{path}: the ID column is ambiguous: {name or 'the first column'!r} may be row numbers, and "
        f"{header[alternatives[0]]!r} may be the IDs. Set dataset.id_column.",
        setting="dataset.id_column",
    )


def _is_id_candidate(cells: np.ndarray, column: int, row_number_column: int) -> bool:
    """Return whether `column` has unique IDs adjacent to the row numbers, or a permutation of them."""
    values, numbers = cells[:, column], cells[:, row_number_column]
    if len(set(values)) < len(values) or list(values) == list(numbers):
        return False
    if column == row_number_column + 1:
        return all(is_text(cell) or cell.isdigit() for cell in values)
    return len(set(values) - set(numbers)) <= 1
