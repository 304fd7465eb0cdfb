"""Delete the files that mdjl wrote to an output directory, and no others."""

from contextlib import suppress
from pathlib import Path

from mdjl_cli.files import WRITTEN_HASHES_FILE, hash_file, read_written_hashes

MANIFEST_FILE = ".mdjl.json"
# The files of the stored formats, relative to the output directory. Their hashes are not logged.
STORED_FILE_PATTERNS = (
    "run.json",
    "validation.json",
    "splits/[0-9]*.npz",
    "bundle.json",
    "arrays.safetensors",
    "bundle/bundle.json",
    "bundle/arrays.safetensors",
)


def has_stored_files(directory: Path) -> bool:
    """Return whether any file in `directory` has a name that a stored format uses."""
    return any(any(directory.glob(pattern)) for pattern in STORED_FILE_PATTERNS)


def remove_written_files(directory: Path) -> None:
    """Delete the stored files and unedited results in `directory`, and last its manifest.

    A subdirectory with a manifest of its own is another command's output, and is not entered.
    """
    emptied = set()
    for pattern in STORED_FILE_PATTERNS:
        for path in list(directory.glob(pattern)):
            path.unlink()
            emptied.add(path.parent)
    for parent, subdirectories, file_names in directory.walk():
        subdirectories[:] = [name for name in subdirectories if not (parent / name / MANIFEST_FILE).exists()]
        if WRITTEN_HASHES_FILE in file_names:
            emptied.add(parent)
        for name in file_names:
            path = parent / name
            hashes = read_written_hashes(parent, name)
            if hashes and path.is_file() and hash_file(path) in hashes:
                path.unlink()
        (parent / WRITTEN_HASHES_FILE).unlink(missing_ok=True)
    for parent in sorted(emptied - {directory}, reverse=True):
        with suppress(OSError):  # not empty
            parent.rmdir()
    (directory / MANIFEST_FILE).unlink()
