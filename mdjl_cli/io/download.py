"""Download external data into `data_dir`."""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import platformdirs

from mdjl_cli.errors import MdjlError
from mdjl_cli.files import write_atomically

TIMEOUTS = (4, 20)  # connect and read timeouts in seconds
RETRY_COUNT = 3  # pooch waits 1, 2 and 3 seconds
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


class DownloadError(MdjlError):
    """A download from one URL failed. The message is the reason, as a sentence fragment."""


def get_data_directory(data_dir: str | Path | None) -> Path:
    """Return the download directory: `data_dir`, or else the user's cache directory."""
    return Path(data_dir).expanduser() if data_dir else platformdirs.user_cache_path("mdjl")


def fetch_file(
    urls: str | Sequence[str], name: str, data_dir: str | Path | None, known_hash: str | None = None
) -> Path:
    """Return the path of a file in `data_dir`, downloading it if it does not exist.

    An existing file is never replaced, and a failed download leaves no partial file.

    Args:
        urls: the sources, tried in order.
        name: the file's path relative to `data_dir`.
        data_dir: the download directory; None selects the user's cache directory.
        known_hash: the expected checksum, if any: "sha256:HEX", or "git:HEX" for a git blob hash.

    Raises:
        MdjlError: every download failed, or the existing file has another checksum.
    """
    urls = [urls] if isinstance(urls, str) else urls
    path = get_data_directory(data_dir) / name
    if path.is_file():
        if known_hash and not has_hash(path, known_hash):
            raise MdjlError(
                f"Checksum mismatch for {path}: expected {known_hash}. Delete the file to download it again "
                f"from {urls[0]}."
            )
        return path
    reasons = []
    for url in urls:
        try:
            download_file(url, path, known_hash)
        except DownloadError as error:
            reasons.append(str(error))
        else:
            return path
    raise MdjlError(
        f"{path.name} could not be downloaded ({'; '.join(reasons)}). Fetch {urls[0]} and put it at {path}, "
        "or choose another data_dir."
    )


def download_file(url: str, path: Path, known_hash: str | None = None) -> None:
    """Save `url` atomically as `path`; raise `DownloadError` on failure or a checksum mismatch.

    A transient HTTP status or an interrupted transfer is retried with backoff.
    """
    import pooch
    import requests
    from pooch.core import stream_download

    show_progress = sys.stderr is not None and sys.stderr.isatty()
    downloader = pooch.HTTPDownloader(progressbar=show_progress, timeout=TIMEOUTS, chunk_size=2**16)

    def attempt_download(*arguments: Any) -> None:
        """Raise `DownloadError` for a permanent failure, since pooch retries every error of requests."""
        try:
            downloader(*arguments)
        except (requests.RequestException, ValueError) as error:
            response = getattr(error, "response", None)
            if response is not None:
                response.close()
            is_interrupted = isinstance(error, requests.exceptions.ChunkedEncodingError)
            if is_interrupted or (response is not None and response.status_code in TRANSIENT_STATUSES):
                raise
            raise DownloadError(_describe_failure(error)) from error

    with write_atomically(path) as temporary_path:
        temporary_path.touch()
        mode = temporary_path.stat().st_mode
        try:
            # pooch.retrieve does not support git hashes, and would overwrite a file that the user provided.
            stream_download(url, temporary_path, None, attempt_download, retry_if_failed=RETRY_COUNT)
        except requests.RequestException as error:
            raise DownloadError(f"{_describe_failure(error)} in {RETRY_COUNT + 1} attempts") from error
        temporary_path.chmod(mode)  # pooch's temporary file is readable by its owner only
        if known_hash and not has_hash(temporary_path, known_hash):
            raise DownloadError("checksum mismatch")
        if _is_web_page(temporary_path):
            raise DownloadError("received an HTML page instead of the file")


def _describe_failure(error: Exception) -> str:
    response = getattr(error, "response", None)
    return type(error).__name__ if response is None else f"HTTP {response.status_code}"


def has_hash(path: Path, known_hash: str) -> bool:
    """Return whether `path` matches `known_hash`, in the format described at `fetch_file`."""
    algorithm, _, expected_digest = known_hash.rpartition(":")
    is_git = algorithm == "git"
    digest = hashlib.new("sha1" if is_git else algorithm or "sha256", usedforsecurity=False)
    if is_git:
        digest.update(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: digest).hexdigest() == expected_digest.lower()


def _is_web_page(path: Path) -> bool:
    """Detect the HTML page that a proxy or login portal returns with a success status."""
    with path.open("rb") as stream:
        return stream.read(200).lstrip().lower().startswith((b"<!doctype html", b"<html"))
