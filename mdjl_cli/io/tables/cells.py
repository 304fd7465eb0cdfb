"""Classify and normalize the text of table cells."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

MISSING_PHRASES = (
    "unknown",
    "not available",
    "not reported",
    "not applicable",
    "not evaluated",
    "discrepancy",
)
MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "<na>", "#n/a", "#na", "#null!", "null", "missing", "[pending]"}
    | {".", "?", "-", "--", "'--", "\u2013", "\u2014"}
    | {*MISSING_PHRASES, *(f"[{phrase}]" for phrase in MISSING_PHRASES)}
)
NUMERIC_MISSING_MARKERS = MISSING_MARKERS | {"none", "nd"}  # as a category, "None" may be a treatment
NON_TEXT_TOKENS = NUMERIC_MISSING_MARKERS | {"inf", "infinity"}
NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,'\u2019\xa0\u202f ]*|[.,]\d+)([eE][-+\u2212]?\d+)?")
INTEGER_WITH_DECIMALS = re.compile(r"(-?\d*)[.,]0+")


def is_missing_value(cell: str) -> bool:
    """Return whether `cell` is empty or a common missing-value marker."""
    return cell.lower() in MISSING_MARKERS


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, with any decimal mark and thousands separator."""
    return NUMBER.fullmatch(cell) is not None


def is_text(cell: str) -> bool:
    """Return whether `cell` is text: not a number, an infinity or a numeric missing-value marker."""
    return not is_number(cell) and cell.lower().lstrip("+-") not in NON_TEXT_TOKENS


def is_row_number_sequence(cells: Sequence[str] | np.ndarray) -> bool:
    """Return whether `cells` are consecutive integers from 0 (as in pandas) or 1 (as in R)."""
    return any(all(cell == str(row) for row, cell in enumerate(cells, start)) for start in (0, 1))


@lru_cache(maxsize=2**16)
def normalize_name(name: str) -> str:
    """Case-fold `name` and remove its whitespace and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(maxsize=2**12)
def normalize_level(cell: str) -> str:
    """Normalize a category label or code: `Stage  I` becomes `stage i`, and `1.0` becomes `1`."""
    text = " ".join(unicodedata.normalize("NFKC", cell).lower().split()).rstrip(".")
    integer_match = INTEGER_WITH_DECIMALS.fullmatch(text)
    return (integer_match[1] or "0") if integer_match else text


def as_text(value: Any) -> str:
    """Convert a typed cell `value` to the string that a text file would contain."""
    if isinstance(value, str):
        return value.strip()
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)
