"""Format numbers, lists and tables for messages, reports and notebooks."""

import html
import math
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

UNDEFINED = "n/a"
RESEARCH_ONLY = "For research, not for clinical decisions."
MIN_FIXED_POINT_VALUE = 0.001
MAX_EXAMPLE_LENGTH = 60


def format_number(value: float, spec: str = ".3f") -> str:
    """Format `value` with the format specifier `spec`; NaN gives "n/a"."""
    return UNDEFINED if math.isnan(value) else format(value, spec)


def format_p_value(value: float) -> str:
    """Format with three decimals, or in scientific notation below `MIN_FIXED_POINT_VALUE`."""
    return format_number(value, ".1e" if 0 < abs(value) < MIN_FIXED_POINT_VALUE else ".3f")


def format_interval(low: float, high: float, spec: str = ".3f") -> str:
    """Format an interval as "LOW to HIGH"; NaN gives "n/a"."""
    return UNDEFINED if math.isnan(low) else f"{low:{spec}} to {high:{spec}}"


def format_cell(value: Any) -> str:
    """Format a table cell of any type."""
    return format_p_value(value) if isinstance(value, float) else str(value)


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, minutes or hours, depending on its magnitude."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, pluralized with "s" unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Iterable[str]) -> str:
    """Join all `items` as "a, b and c"."""
    *leading, last = list(items) or [""]
    return f"{', '.join(leading)} and {last}" if leading else last


def truncate_list(items: Collection[str], limit: int) -> str:
    """Join the first `limit` of `items` with commas, and append "..." if there are more."""
    return ", ".join(islice(items, limit)) + (", ..." if len(items) > limit else "")


def truncate_text(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` characters by replacing its middle with an ellipsis."""
    if len(text) <= max_length:
        return text
    return f"{text[: (max_length - 1) // 2]}…{text[len(text) - max_length // 2 :]}"


def format_examples(items: Collection[object], limit: int = 3) -> str:
    """Quote the first `limit` of `items`, for an error message."""
    return truncate_list([repr(str(item)[:MAX_EXAMPLE_LENGTH]) for item in islice(items, limit + 1)], limit)


def format_table_as_text(table: pd.DataFrame, notices: Sequence[str] = ()) -> str:
    """Format `table` followed by `notices` as plain text, for `__repr__`."""
    return "\n".join([table.map(format_cell).to_string(index=False), *notices])


def format_table_as_html(table: pd.DataFrame, notices: Sequence[str] = ()) -> str:
    """Format `table` followed by `notices` as escaped HTML, for `_repr_html_`."""
    paragraphs = "".join(f"<p>{html.escape(notice)}</p>" for notice in notices)
    return table.map(format_cell).to_html(index=False) + paragraphs
