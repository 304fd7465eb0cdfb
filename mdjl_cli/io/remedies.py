"""Format the settings that error messages offer, so that they can be pasted into a shell."""

import re
import shlex
from collections.abc import Sequence

from mdjl_cli.io.study import Source

PLAIN_VALUE = re.compile(r"[\w.+-]+", re.ASCII)


def format_column_key(name: str) -> str:
    """Replace the punctuation in the column `name`, which settings disregard and Hydra's grammar rejects."""
    return re.sub(r"[\W_]+", "_", name).strip("_") or name


def format_setting(key: str, value: str | Sequence[str]) -> str:
    """Format the override of `key` with one `value` or a list, quoted for Hydra and for a POSIX shell."""
    return shlex.quote(f"{key}={_format_value(value)}")


def format_missing_values(source: Source, name: str, codes: Sequence[str]) -> str:
    """Format `dataset.missing_values` with `codes` for `name`, and the entries that `source` already has."""
    configured = source.options.missing_values
    entries = (configured if isinstance(configured, dict) else {}) | {name: list(codes)}
    mapping = ",".join(f"{format_column_key(key)}:{_format_value(value)}" for key, value in entries.items())
    return shlex.quote(f"dataset.missing_values={{{mapping}}}")


def _format_value(value: str | Sequence[str]) -> str:
    if not isinstance(value, str):
        return f"[{','.join(map(_format_value, value))}]"
    return value if PLAIN_VALUE.fullmatch(value) else '"{}"'.format(value.replace('"', '\\"'))
