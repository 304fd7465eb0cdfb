"""CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from mdjl_cli.files import write_result_file

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
BARE_SIGNS = ("+", "-")  # as in a receptor's status; a sign alone is not a formula
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _escape_formula(cell: object) -> object:
    if (
        isinstance(cell, str)
        and FORMULA.match(cell)
        and not NUMBER.fullmatch(cell)
        and cell not in BARE_SIGNS
    ):
        return f"'{cell}"
    return cell


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` without its index. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    escaped = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = pd.Series([_escape_formula(cell) for cell in frame[name]], frame.index, dtype=object)
    with write_result_file(path) as temporary_path:
        escaped.rename(columns=_escape_formula).to_csv(temporary_path, index=False, encoding="utf-8")
