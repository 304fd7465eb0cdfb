"""Atomic file writes that preserve results which the user has edited."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from urllib.parse import quote

from mdjl_cli.errors import MdjlError

TEMPORARY_PREFIX = ".unfinished-"
WRITTEN_HASHES_FILE = ".mdjl.written"  # a line with the SHA-256 and name of each result written beside it
MAX_NAME_LENGTH = 60


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which is renamed to `path` if the block succeeds."""
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise make_write_error(path, error) from error


@contextmanager
def write_result_file(path: Path) -> Iterator[Path]:
    """Like `write_atomically`, but back up an existing `path` that the user has edited."""
    with write_atomically(path) as temporary_path:
        yield temporary_path
        known_hashes = read_written_hashes(path.parent, path.name)
        if (digest := hash_file(temporary_path)) not in known_hashes:
            with path.with_name(WRITTEN_HASHES_FILE).open("a", encoding="latin-1") as lines:
                lines.write(f"{digest} {quote(path.name)}\n")
        if path.exists() and hash_file(path) not in {*known_hashes, digest}:
            _back_up_edited_file(path)


def read_written_hashes(directory: Path, name: str) -> set[str]:
    """Return the hashes that the result file `name` has had in `directory`.

    A hash without a name, as in format 2, applies to every name.
    """
    hash_log = directory / WRITTEN_HASHES_FILE
    lines = hash_log.read_text(encoding="latin-1").splitlines() if hash_log.exists() else []
    entries = (line.partition(" ") for line in lines)
    return {digest for digest, _, logged_name in entries if logged_name in ("", quote(name))}


def _back_up_edited_file(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
    backup = path.rename(next(name for name in names if not name.exists()))
    logging.getLogger(__name__).warning("%s may have been edited, so it is kept as %s.", path, backup.name)


def write_text(path: Path, text: str) -> None:
    """Write `text` as UTF-8 through `write_result_file`."""
    with write_result_file(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file's content."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def sanitize_name(text: str, punctuation: str = "_.-") -> str:
    """Return a directory name that needs no quoting and is unique to `text`, even if case is ignored.

    Lowercase letters, digits and `punctuation` are unchanged; other text is normalized and gets a hash.
    """
    normalized = re.sub(f"[^a-z0-9{re.escape(punctuation)}]+", "_", text.lower())[-MAX_NAME_LENGTH:].strip(
        "-."
    )
    if normalized and normalized == text:
        return text
    return f"{normalized}_{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()[:6]}"


def make_write_error(path: Path, error: OSError) -> MdjlError:
    """Build the user-facing error for a failed write to `path`."""
    return MdjlError(
        f"Cannot write {path}: {error.strerror or error}. Free disk space or choose a writable "
        "directory, and run the command again. Finished work is kept."
    )
