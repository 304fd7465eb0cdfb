"""JSON files that carry a format version and a checksum of everything in them."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mdjl_cli.errors import MdjlError
from mdjl_cli.files import write_atomically
from mdjl_cli.formatting import truncate_text

MIN_FORMAT_WITH_CHECKSUM = 2
MAX_DETAIL_LENGTH = 120
CORRUPTION_ERRORS = (ValueError, LookupError, TypeError, AttributeError, EOFError)


def hash_json(content: Any) -> str:
    """Compute the SHA-256 of JSON `content`. It depends on key order, but not on whitespace."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def write_json(path: Path, version: int, content: dict[str, Any]) -> None:
    """Write `content` atomically, preceded by the keys `format` and `sha256`."""
    stored = {"format": version, "sha256": hash_json([version, content]), **content}
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(stored, indent=1), encoding="utf-8")


def read_json(path: Path, max_version: int) -> tuple[int, dict[str, Any]]:
    """Return the format version and content of `path`. Call it within `translate_corruption_errors`.

    Raises:
        MdjlError: the version is above `max_version`.
        ValueError: the content does not match its checksum.
    """
    content = json.loads(path.read_text(encoding="utf-8"))
    version = content.pop("format")
    if version > max_version:
        raise MdjlError(
            f"{path} was written by a newer mdjl: it has format {version}, expected at most {max_version}. "
            "Upgrade mdjl to open it."
        )
    checksum = content.pop("sha256", None)
    if (checksum or version >= MIN_FORMAT_WITH_CHECKSUM) and checksum != hash_json([version, content]):
        raise ValueError("it does not match its checksum")
    return version, content


@contextmanager
def translate_corruption_errors(path: Path, hint: str, *extra_errors: type[Exception]) -> Iterator[None]:
    """Convert the errors of parsing a corrupt `path`, and `extra_errors`, into a one-line `MdjlError`."""
    error_types: tuple[type[Exception], ...] = (*CORRUPTION_ERRORS, *extra_errors)
    try:
        yield
    except error_types as error:
        detail = truncate_text(" ".join(str(error).split()), MAX_DETAIL_LENGTH)
        reason = f"missing key {detail}" if isinstance(error, KeyError) else detail
        raise MdjlError(f"{path} is damaged or was edited ({reason}). {hint}") from error
