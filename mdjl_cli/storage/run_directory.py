"""Serialise a run as `run.json` and one prediction file per split. All tables are computed from those."""

import hashlib
import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.records import RunRecord, SplitResult, hash_split
from mdjl_cli.files import write_atomically
from mdjl_cli.patients import Endpoint
from mdjl_cli.storage.checked_json import read_json, translate_corruption_errors, write_json
from mdjl_cli.storage.format_1.run import migrate_record, migrate_splits

RUN_FORMAT = 3  # adds optional fields to format 2, whose files therefore need no migration
RECORD_FILE = "run.json"


class UnfinishedError(MdjlError):
    """Some of a run's splits have not been fitted."""


def get_split_path(directory: Path, split: int) -> Path:
    """Return the path of the prediction file of `split`."""
    return directory / "splits" / f"{split:04d}.npz"


def save_record(record: RunRecord, directory: Path) -> None:
    """Write `run.json`."""
    write_json(directory / RECORD_FILE, RUN_FORMAT, asdict(record))


def load_record(directory: Path) -> RunRecord:
    """Read `run.json`, of any format."""
    path = directory / RECORD_FILE
    if not path.exists():
        raise MdjlError(
            f"{directory} is not a run directory: it has no {RECORD_FILE}. Pass the output_dir of mdjl train."
        )
    with translate_corruption_errors(path, "Restore it, or run again with a new output_dir."):
        version, stored = read_json(path, RUN_FORMAT)
        if version == 1:
            stored = migrate_record(stored)
        stored["endpoint"] = Endpoint(**stored["endpoint"])
        return RunRecord(**stored)


def save_split(result: SplitResult, record: RunRecord, directory: Path) -> None:
    """Write a split's file, with a checksum that also ties it to this run."""
    arrays: dict[str, Any] = {
        name: np.asarray(value) for name, value in vars(result).items() if value is not None
    }
    if result.sources is not None:
        arrays["sources"] = np.array(json.dumps(result.sources))
    with write_atomically(get_split_path(directory, result.split)) as temporary_path:
        np.savez(temporary_path, sha256=_compute_checksum(arrays, record), **arrays)


def load_split(record: RunRecord, directory: Path, split: int) -> SplitResult:
    """Read a split's file. Raise `MdjlError` if it is corrupt, or belongs to another split or run."""
    path = get_split_path(directory, split)
    hint = "Delete it and repeat the run's command: only that split is fitted again."
    with translate_corruption_errors(path, hint, zipfile.BadZipFile, NotImplementedError):
        with path.open("rb") as stream, np.load(stream) as stored:
            arrays = dict(stored)
        checksum = arrays.pop("sha256", None)
        if arrays["split"] != split:
            raise ValueError("it is another split's file")
        if (record.run_id or checksum is not None) and checksum != _compute_checksum(arrays, record):
            raise ValueError("it is another run's file, or does not match its checksum")
        stored_fields = {
            name: value.tolist() if value.ndim == 0 or name == "notes" else value
            for name, value in arrays.items()
        }
        if "sources" in stored_fields:
            stored_fields["sources"] = json.loads(stored_fields["sources"])
        result = SplitResult(**stored_fields)
        if not record.run_id and not _matches_recorded_split(result, record):
            raise ValueError(f"its patients or their outcomes are not those of {RECORD_FILE}")
        return result


def load_splits(record: RunRecord, directory: Path) -> list[SplitResult]:
    """Read and migrate all splits of a finished run. Raise `UnfinishedError` if any is missing."""
    missing_count = sum(not get_split_path(directory, split).exists() for split in range(record.n_splits))
    if missing_count:
        raise UnfinishedError(
            f"The run in {directory} is unfinished: {missing_count} of its {record.n_splits} splits "
            "are missing. Repeat its command with the same output_dir to finish it."
        )
    results = [load_split(record, directory, split) for split in range(record.n_splits)]
    return migrate_splits(results, record.pooled)


def _compute_checksum(arrays: dict[str, np.ndarray], record: RunRecord) -> str:
    checksum = hashlib.sha256(str(record.run_id).encode())
    for name, values in sorted(arrays.items()):
        checksum.update(json.dumps([name, values.dtype.str, values.shape]).encode())
        checksum.update(values.tobytes())
    return checksum.hexdigest()


def _matches_recorded_split(result: SplitResult, record: RunRecord) -> bool:
    """Check a split file that has no checksum against the split's hash, or else its row indices."""
    if record.settings["splits"].get("validation_size"):
        return sorted([*result.train, *result.test]) == list(range(len(record.patients)))
    outcomes = np.array(record.patients), np.array(record.time), np.array(record.event)
    no_validation = np.zeros(len(result.train), dtype=bool)
    return hash_split(outcomes, result.train, result.test, no_validation) == record.splits_hash[result.split]
