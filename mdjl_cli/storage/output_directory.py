"""Create and lock output directories, so that results are never mixed and unrelated files never modified."""

import errno
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mdjl_cli.errors import MdjlError
from mdjl_cli.files import TEMPORARY_PREFIX, make_write_error, sanitize_name
from mdjl_cli.formatting import truncate_list
from mdjl_cli.settings.overrides import flatten_settings, format_override
from mdjl_cli.storage.checked_json import read_json, translate_corruption_errors, write_json
from mdjl_cli.storage.format_1.run import migrate_settings
from mdjl_cli.storage.removal import MANIFEST_FILE, has_stored_files, remove_written_files

LOCK_FILE = ".mdjl.lock"
MANIFEST_FORMAT = 2
LOCK_UNSUPPORTED_ERRNOS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
MAX_LISTED_CHANGES = 4


class _IdentityMismatchError(MdjlError):
    """The directory holds the same kind of output, from other settings or data."""


def remove_output_directory(directory: Path) -> None:
    """Delete the results in `directory`, and the directory itself unless other files remain."""
    with _acquire_lock(directory):
        remove_written_files(directory)
    (directory / LOCK_FILE).unlink(missing_ok=True)
    if not any(directory.iterdir()):
        directory.rmdir()


def create_output_directory(parent: Path, label: str) -> Path:
    """Atomically create a new directory in `parent`, named by the current time and `label`."""
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{sanitize_name(label.lower())}"
    for attempt in count(1):
        directory = parent / (stem if attempt == 1 else f"{stem}_{attempt}")
        try:
            directory.mkdir(parents=True)
            break
        except OSError as error:
            if not directory.exists():
                raise make_write_error(directory, error) from error
    return directory


@contextmanager
def lock_output_directory(
    directory: Path, kind: str, identity: dict[str, Any] | None = None, overwrite: bool = False
) -> Iterator[None]:
    """Lock a directory that is new, empty, or contains this `kind` of output with the same `identity`.

    Args:
        directory: created if it does not exist.
        kind: a noun for the message, such as "run" or "bundle".
        identity: the nested settings that affect the results, with the hashes of the data under `inputs`.
        overwrite: delete results of this `kind` with another `identity`, and accept unrelated files.
    """
    manifest_path = directory / MANIFEST_FILE
    try:
        directory.mkdir(parents=True, exist_ok=True)
        in_use = any(not path.name.startswith(".") for path in directory.iterdir())
    except OSError as error:
        raise make_write_error(directory, error) from error
    if in_use and not manifest_path.exists() and (not overwrite or has_stored_files(directory)):
        raise MdjlError(f"{directory} holds files that mdjl did not write. Choose a new or empty output_dir.")
    with _acquire_lock(directory):
        try:
            require_same_output(directory, kind, identity)
        except _IdentityMismatchError:
            if not overwrite:
                raise
            remove_written_files(directory)
        if not manifest_path.exists():
            write_json(manifest_path, MANIFEST_FORMAT, {"kind": kind, "identity": identity or {}})
        for subdirectory in ("", "splits/", "figures/", "tables/"):
            for temporary_path in directory.glob(f"{subdirectory}{TEMPORARY_PREFIX}*"):
                temporary_path.unlink()
        yield


@contextmanager
def _acquire_lock(directory: Path) -> Iterator[None]:
    lock = FileLock(directory / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise MdjlError(
            f"Another mdjl process is using {directory}. Wait for it, or choose another output_dir."
        ) from error
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in LOCK_UNSUPPORTED_ERRNOS:
            raise make_write_error(directory, error) from error
        raise MdjlError(
            f"Cannot lock {directory}: its file system does not support locks. Choose an output_dir on "
            "another file system, or mount this one with locking enabled."
        ) from error
    try:
        yield
    finally:
        lock.release()


def require_same_output(directory: Path, kind: str, identity: dict[str, Any] | None) -> None:
    """Raise `MdjlError` if the manifest of `directory` has another `kind` or `identity`. Write nothing."""
    manifest_path = directory / MANIFEST_FILE
    if not manifest_path.exists():
        return
    with translate_corruption_errors(manifest_path, "Restore it, or choose a new output_dir."):
        version, stored = read_json(manifest_path, MANIFEST_FORMAT)
        stored_kind = stored["kind"]
        stored_values = flatten_settings(
            migrate_settings(stored["identity"]) if version == 1 else stored["identity"]
        )
    if stored_kind != kind:
        raise MdjlError(f"{directory} holds a {stored_kind}, not a {kind}. Choose another output_dir.")
    current_values = flatten_settings(json.loads(json.dumps(identity or {})))
    changed = sorted(
        key
        for key in stored_values | current_values
        if _normalise_disabled(stored_values.get(key)) != _normalise_disabled(current_values.get(key))
    )
    files = [key.removeprefix("inputs.") for key in changed if key.startswith("inputs.")]
    settings = [
        f"{key} was {format_override(stored_values.get(key))}, now {format_override(current_values.get(key))}"
        for key in changed
        if not key.startswith("inputs.")
    ]
    if settings:
        difference = f"settings ({truncate_list(settings, MAX_LISTED_CHANGES)})"
    elif files:
        difference = f"input data ({truncate_list(files, MAX_LISTED_CHANGES)})"
    else:
        return
    raise _IdentityMismatchError(
        f"{directory} holds a {kind} with other {difference}. Choose another output_dir, or replace it with "
        "overwrite=true."
    )


def _normalise_disabled(value: Any) -> Any:
    """Map a disabled setting to None, so that it equals one that is absent from an older manifest."""
    return None if value is False or value == [] else value
