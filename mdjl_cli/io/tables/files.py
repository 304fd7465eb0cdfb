"""Read a file's bytes within the size limits, and build the errors for unreadable files."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from mdjl_cli.compute.resources import get_available_memory
from mdjl_cli.errors import MdjlError

MAX_BYTES = 16 * 2**30
MAX_WORKBOOK_BYTES = 2**30
MAX_LINE_LENGTH = 64_000_000
MAX_ROWS = 5_000_000
MAX_CELLS = 1_000_000_000
MAX_COMPRESSION_RATIO = 400
MIN_RATIO_CHECK_BYTES = 2**25
DECOMPRESS_CHUNK_BYTES = 2**22
MIN_MEMORY_CHECK_BYTES = 2**24
VIEW_BYTES_PER_CELL = 16  # float32 values, their aligned and filtered copies, and masks
STRING_BYTES_PER_CELL = 80

DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {  # by a pattern for the file signature
    b"\x1f\x8b": gzip.open,
    b"BZh[1-9]1AY&SY": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
CORRUPTION_ERRORS = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    pa.ArrowException,
    json.JSONDecodeError,
)
# Unsupported formats by file signature, each with a description and the fix.
UNSUPPORTED_FORMATS = {
    b"version https://git-lfs": "only a Git LFS pointer. Run `git lfs pull`, or download the file itself",
    b"$FL2": "an SPSS file. In SPSS, save it as CSV or xlsx",
    b"\xd0\xcf\x11\xe0": "an old or a password-protected Excel workbook. Save it as plain xlsx",
    b"\x89HDF": "an HDF5 file. If it is AnnData or MuData, end its name with .h5ad or .h5mu",
    b"<!DOCTYPE html": "a web page, not the data. Download the file itself",
}


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert I/O, decoding and parsing errors for `path` into `MdjlError`."""
    try:
        yield
    except UnicodeError as error:
        raise MdjlError(
            f"{path} has mixed text encodings or is truncated. Save it as UTF-8, or set dataset.encoding.",
            setting="dataset.encoding",
        ) from error
    except MemoryError as error:
        raise make_memory_error(path, "more memory than is free") from error
    except CORRUPTION_ERRORS as error:
        raise make_corruption_error(path, error) from error
    except OSError as error:
        reason = error.strerror or error
        raise MdjlError(f"Cannot read {path}: {reason}. Check the path and the file.") from error


def make_corruption_error(path: Path, error: Exception) -> MdjlError:
    """Build the error for a corrupt file at `path`, on which a library raised `error`."""
    reason = " ".join(str(error).split())[:120]
    return MdjlError(f"{path} is corrupt or truncated ({reason}). Download or save it again.")


def make_limit_error(path: Path, limit: str) -> MdjlError:
    """Build the error for a file that exceeds `limit`, a quantity with its unit."""
    return MdjlError(
        f"{path} exceeds the limit of {limit}. Remove the features and patients that you do not need."
    )


def make_memory_error(path: Path | str, requirement: str) -> MdjlError:
    """Build the error for the data at `path`, whose reading needs the memory described in `requirement`."""
    return MdjlError(
        f"Reading {path} needs {requirement}. Select fewer views, remove the features and patients that you "
        "do not need, or use a machine or job with more memory."
    )


def check_memory(path: Path | str, required_bytes: int) -> None:
    """Raise if less than `required_bytes` of memory is free for reading `path`."""
    if required_bytes > MIN_MEMORY_CHECK_BYTES and required_bytes > (available := get_available_memory()):
        raise make_memory_error(
            path, f"about {required_bytes / 1e9:.2f} GB more memory, and {available / 1e9:.2f} GB are free"
        )


def check_view_memory(path: Path | str, cell_count: int) -> None:
    """Raise if too little memory is free to read, align and filter `cell_count` values of `path`."""
    check_memory(path, VIEW_BYTES_PER_CELL * cell_count)


def check_size(path: Path, uncompressed_bytes: int, limit: int = MAX_BYTES) -> None:
    """Raise if `uncompressed_bytes` exceeds `limit` or `MAX_COMPRESSION_RATIO` times the file size."""
    if uncompressed_bytes > limit:
        raise make_limit_error(path, f"{limit // 2**30} GiB")
    if (
        uncompressed_bytes > MIN_RATIO_CHECK_BYTES
        and uncompressed_bytes > MAX_COMPRESSION_RATIO * path.stat().st_size
    ):
        raise MdjlError(
            f"{path} decompresses to more than {MAX_COMPRESSION_RATIO} times its size, which is the limit. "
            "If you trust the file, decompress it or save it as TSV."
        )


def check_shape(path: Path, row_count: int, column_count: int, max_cells: int = MAX_CELLS) -> None:
    """Raise if the table at `path` has more than `MAX_ROWS` rows or `max_cells` cells."""
    if row_count > MAX_ROWS:
        raise make_limit_error(path, f"{MAX_ROWS:,} rows")
    if row_count * column_count > max_cells:
        raise make_limit_error(path, f"{max_cells:,} cells")


def read_bytes(path: Path) -> bytes:
    """Read `path`, and decompress it. Raise if it has the signature of an unsupported format."""
    with translate_read_errors(path):
        if path.exists() and not path.is_file():
            raise MdjlError(f"{path} is not a regular file. Provide the path of a table.")
        check_size(path, path.stat().st_size)
        check_memory(path, path.stat().st_size)
        content = path.read_bytes()
        for signature, open_stream in DECOMPRESSORS.items():
            if re.match(signature, content):
                content = _decompress(path, open_stream(io.BytesIO(content)))
    for signature, description in UNSUPPORTED_FORMATS.items():
        if content.startswith(signature):
            raise MdjlError(f"{path} is {description}.")
    return content


def _decompress(path: Path, stream: io.BufferedIOBase) -> bytes:
    buffer = io.BytesIO()
    with stream:
        while chunk := stream.read(DECOMPRESS_CHUNK_BYTES):
            buffer.write(chunk)
            check_size(path, buffer.tell())
            check_memory(path, buffer.tell() // 2)  # the buffer grows, and parsing needs more again
    return buffer.getvalue()
