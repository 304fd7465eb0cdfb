"""Select patients by the levels or numeric ranges in the `select` setting."""

import operator
import re
from collections.abc import Collection

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.tables.cells import normalize_level

BOUND = r"-?\d+(?:\.\d+)?"
COMPARISON = re.compile(rf"([<>]=?) *({BOUND})")
CLOSED_RANGE = re.compile(rf"({BOUND})? *\.\. *({BOUND})?|({BOUND}) *- *({BOUND})")
OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def apply_selection(name: str, values: pd.Series, accepted_values: Collection[str], log: LoadLog) -> None:
    """Exclude the patients whose entry in `values`, the column `name`, matches none of `accepted_values`."""
    selected: set[str] = set()
    for accepted in accepted_values:
        matches = values.index[_match_values(values, accepted)]
        if matches.empty:
            options = (
                f"Choose from {format_examples(sorted(set(values)), 12)}"
                if values.dtype == object or values.empty
                else f"Its values range from {values.min():g} to {values.max():g}; a range is written "
                "50..70, 70.. or '>70'"
            )
            raise MdjlError(f"select: no patient has {accepted!r} in {name!r}. {options}.")
        selected.update(matches)
    log.exclude_patients(f"whose {name} is not {' or '.join(accepted_values)}", log.remaining - selected)


def _match_values(values: pd.Series, accepted: str) -> pd.Series:
    """Return a mask of the `values` that equal `accepted` or, if numeric, lie in that range."""
    if values.dtype != object:
        if comparison := COMPARISON.fullmatch(accepted.strip()):
            return OPERATORS[comparison[1]](values, float(comparison[2]))
        if bounds := CLOSED_RANGE.fullmatch(accepted.strip()):
            return values.between(
                float(bounds[1] or bounds[3] or "-inf"), float(bounds[2] or bounds[4] or "inf")
            )
    return values.map(lambda value: normalize_level(str(value))) == normalize_level(accepted)
