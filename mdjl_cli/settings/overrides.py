"""Convert settings to and from command-line overrides: dotted keys, and values in Hydra's grammar."""

import re
from collections.abc import Mapping
from typing import Any

# The strings that Hydra parses as text without quotes.
UNQUOTED_TEXT = re.compile(
    r"(?!(null|true|false|inf|nan)$)(?!-?[\d._]+(e-?[\d_]+)?$)(?!-inf$)[\w./-]+", re.A | re.I
)


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested `settings` to dotted keys: `{"fusion": {"K": 5}}` becomes `{"fusion.K": 5}`."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten_settings(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def with_setting(settings: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
    """Return a copy of nested `settings` with the dotted `key` set to `value`."""
    name, _, rest = key.partition(".")
    if not rest:
        return {**settings, name: value}
    section = settings.get(name)
    return {**settings, name: with_setting(section if isinstance(section, Mapping) else {}, rest, value)}


def format_override(value: Any) -> str:
    """Serialize `value` so that Hydra parses it back unchanged after `key=`."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{name}:{format_override(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(format_override, value)) + "]"
    return _quote_text(str(value))


def _quote_text(text: str) -> str:
    if UNQUOTED_TEXT.fullmatch(text):
        return text
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)  # escape interpolations
    text = re.sub(r'(\\*)"', r'\1\1\\"', text)
    text = re.sub(r"(\\+)$", r"\1\1", text)
    return f'"{text}"'
