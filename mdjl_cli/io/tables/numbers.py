"""Parse cells as numbers, with any decimal mark and thousands separator."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.tables.cells import NUMERIC_MISSING_MARKERS, is_number

FLOAT_LITERAL = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
SAMPLE_CELLS = 2000
# A single mark before three digits can be a decimal mark or a thousands separator.
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

Cells = Sequence[str] | np.ndarray
CellLocator = Callable[[int], str]


class NumberParser:
    """Parser for the numbers of one table or column, which share a decimal mark.

    Args:
        decimal: the value of `dataset.decimal`.
        separator: the file's separator; "" for a workbook, a Parquet file or a DataFrame.
        missing_values: extra missing-value markers; None if no `dataset` setting applies to the table.
    """

    def __init__(
        self, decimal: str | None, separator: str, missing_values: Collection[str] | None = ()
    ) -> None:
        # Workbooks and Parquet files have no separator, and their numbers are formatted with a point.
        self.decimal_mark = "." if decimal == "point" else "," if decimal and separator else None
        self.separator = separator
        self.missing_markers = sorted(
            NUMERIC_MISSING_MARKERS | {marker.lower() for marker in missing_values or ()}
        )
        self._has_setting = missing_values is not None

    def infer_decimal_mark(self, sample: Cells, locate: CellLocator) -> str | None:
        """Infer the decimal mark from the first cells of `sample`; return None if more cells are needed."""
        self.decimal_mark = self.decimal_mark or self._find_decimal_mark(
            pa.array(sample[:SAMPLE_CELLS], pa.string()), locate
        )
        return self.decimal_mark or (None if self.separator == ";" else ".")

    def parse(self, texts: Cells, locate: CellLocator, dtype: type = np.float64) -> np.ndarray:
        """Parse `texts` as `dtype`, with NaN for missing values. `locate` describes a cell by its index."""
        cells, arrow_type = pa.array(texts, pa.string()), pa.from_numpy_dtype(dtype)
        values = (
            _try_cast(_replace_with_null(cells, ["", "NA"]), arrow_type)
            if self.infer_decimal_mark(texts, locate) == "."
            else None
        )
        if values is None:
            normalized = self._normalize_cells(cells, locate)
            values = _try_cast(normalized, arrow_type)
            if values is None:
                invalid_index = pc.index(pc.match_substring_regex(normalized, FLOAT_LITERAL), False).as_py()
                raise self._make_invalid_number_error(locate(invalid_index), cells[invalid_index].as_py())
        if (infinite := np.isinf(values)).any():
            invalid_index = int(infinite.argmax())
            raise self._make_invalid_number_error(locate(invalid_index), cells[invalid_index].as_py())
        return values

    def _make_invalid_number_error(self, location: str, cell: str) -> MdjlError:
        hint = (
            "if it marks a missing value, list it in dataset.missing_values"
            if self._has_setting
            else "leave it empty"
        )
        return MdjlError(
            f"{location}: {cell[:40]!r} is not a finite number. Correct it, or {hint}.",
            setting="dataset.missing_values" if self._has_setting else None,
        )

    def _normalize_cells(self, cells: pa.Array, locate: CellLocator) -> pa.Array:
        cells = pc.replace_substring(pc.ascii_lower(pc.utf8_trim_whitespace(cells)), "\u2212", "-")
        cells = _replace_with_null(cells, self.missing_markers)
        self.decimal_mark = self.decimal_mark or self._find_decimal_mark(cells, locate)
        mark, group = (",", ".") if self.decimal_mark == "," else (".", ",")
        grouping = f"[{group}'\u2019 \xa0\u202f]"
        grouped = pc.match_substring_regex(cells, rf"^[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+([{mark}]\d*)?$")
        if pc.any(grouped).as_py():
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, grouping, ""), cells)
        if mark == ",":  # a remaining point must not parse as a decimal mark
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        return cells

    def _find_decimal_mark(self, cells: pa.Array, locate: CellLocator) -> str | None:
        """Return the decimal mark in `cells`, or None if they have none. Raise if it is ambiguous."""
        cells = pc.utf8_trim_whitespace(cells)
        marked = cells.filter(pc.match_substring_regex(cells, r"[.,]\d")).to_pylist()
        marked = [cell for cell in marked if is_number(cell)]
        for cell in marked:
            if not AMBIGUOUS_NUMBER.fullmatch(cell):
                last = re.findall("[.,]", cell)[-1]
                return last if cell.count(last) == 1 else {".": ",", ",": "."}[last]
        if not marked:
            return None
        default_mark, other_mark = (",", ".") if self.separator == ";" else (".", ",")
        ambiguous = [cell for cell in marked if other_mark in cell]
        has_three_digit_integer = pc.any(pc.match_substring_regex(cells, r"^\d{3}$")).as_py()
        if has_three_digit_integer and all(len(cell) < len("100.000") for cell in marked):  # 385 beside 1.204
            ambiguous = marked
        if not ambiguous:
            return default_mark
        hint = "dataset.decimal=comma" if self.separator else "store the cells as numbers"
        raise MdjlError(
            f"{locate(pc.index(cells, ambiguous[0]).as_py())}: {ambiguous[0]!r} may have a decimal mark or "
            f"a thousands separator. Set dataset.decimal=point, or {hint}.",
            setting="dataset.decimal",
        )


def _replace_with_null(cells: pa.Array, missing_values: list[str]) -> pa.Array:
    return pc.if_else(pc.is_in(cells, pa.array(missing_values, pa.string())), None, cells)


def _try_cast(cells: pa.Array, arrow_type: pa.DataType) -> np.ndarray | None:
    try:
        cells[:SAMPLE_CELLS].cast(arrow_type)  # fail fast: Arrow casts all cells, and invalid ones are slow
        return cells.cast(arrow_type).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
