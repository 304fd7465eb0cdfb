"""Read saved splits: a row per patient, and a column of `train` and `test` labels per split."""

from pathlib import Path

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples, truncate_text
from mdjl_cli.io.identifiers.registry import Registry
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import normalize_level, normalize_name
from mdjl_cli.io.tables.sheet import make_sheet, read_file_rows
from mdjl_cli.io.tables.table import open_file

IS_TEST = {"train": False, "training": False, "test": True, "testing": True}


def _is_split_name(name: str) -> bool:
    return normalize_name(name).startswith(("split", "fold"))


def read_splits(path: Path, ids: np.ndarray, split_count: int) -> np.ndarray:
    """Read the first `split_count` splits as a (splits, patients) test mask in the order of `ids`."""
    registry = Registry()
    patients = [registry.register_id(str(name)).patient for name in ids]
    file = open_file(Source(path))
    sheet = make_sheet(
        file.source, read_file_rows(file, _is_split_name), file.separator, _is_split_name, registry
    )
    columns = [
        column
        for column, name in enumerate(sheet.header)
        if _is_split_name(name)
        or any(normalize_level(cell_text) in IS_TEST for cell_text in sheet.cells[:, column])
    ][:split_count]
    if not columns:
        raise MdjlError(
            f"{path} has no split column. Expected an ID column, then columns of 'train' and 'test'."
        )
    labels: dict[str, list[str]] = {}
    for sample, cells in zip(sheet.samples, sheet.cells[:, columns], strict=True):
        row = [normalize_level(cell) for cell in cells]
        if labels.setdefault(sample.patient, row) != row:
            raise MdjlError(
                f"{path} lists patient {sample.patient} twice, with different labels. Keep one row."
            )
    if missing := [patient for patient in patients if patient not in labels]:
        raise MdjlError(
            f"{path} is missing {format_count(len(missing), 'patient')} of the cohort "
            f"({format_examples(missing)}); it has {format_examples(labels)}. Add them, or unset "
            "splits.file."
        )
    for patient in patients:
        for column, label in zip(columns, labels[patient], strict=True):
            if label not in IS_TEST:
                raise MdjlError(
                    f"{path}, {sheet.header[column]!r} of {patient}: {truncate_text(label, 40)!r} must be "
                    "'train' or 'test'."
                )
    test_masks = np.array([[IS_TEST[label] for label in labels[patient]] for patient in patients]).T
    for column, test_mask in zip(columns, test_masks, strict=True):
        if test_mask.all() or not test_mask.any():
            raise MdjlError(
                f"{path}: {sheet.header[column]!r} needs both train and test patients of the cohort."
            )
    return test_masks
