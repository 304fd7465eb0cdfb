"""List and select the signatures of a library: a directory of weight files, or a long table."""

from pathlib import Path

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import truncate_list
from mdjl_cli.models.feature_tables.weights import Weights, WeightsSource, read_weights

DOCUMENT_STEMS = ("readme", "license", "licence")


def list_signatures(source: WeightsSource) -> dict[str, tuple[WeightsSource, str | None]]:
    """Return, per signature name, its table and its value in that table's `signature` column, if needed.

    A file with one signature is named by its stem. The result is empty for a single table of one signature.
    """
    if not isinstance(source, str) or not (directory := Path(source).expanduser()).is_dir():
        names = list(read_weights(source).rows.signature.unique())
        if len(names) > 1 and "" in names:
            raise MdjlError("model.weights has rows without a signature name. Fill in the column signature.")
        return {name: (source, name) for name in names} if len(names) > 1 else {}
    signatures: dict[str, tuple[WeightsSource, str | None]] = {}
    for path in sorted(directory.iterdir()):
        stem = Path(path.name.removesuffix(".gz")).stem
        if not path.is_file() or path.name.startswith((".", "~$")) or stem.lower() in DOCUMENT_STEMS:
            continue
        for name, entry in (list_signatures(str(path)) or {stem: (str(path), None)}).items():
            if name in signatures:
                raise MdjlError(
                    f"{signatures[name][0]} and {path} both define the signature {name}. Rename one of them."
                )
            signatures[name] = entry
    if not signatures:
        raise MdjlError(f"model.weights names the directory {source}, which has no table of weights.")
    return signatures


def locate_signature(source: WeightsSource, name: str | None) -> tuple[WeightsSource, str | None]:
    """Return the entry of `list_signatures` for `name`, which may be None if there is only one."""
    signatures = list_signatures(source)
    if name is None and len(signatures) <= 1:
        return next(iter(signatures.values()), (source, None))
    if name is None:
        raise MdjlError(
            f"model.weights has {len(signatures)} signatures ({truncate_list(list(signatures), 5)}). Select "
            "one with model.signature=NAME, or compare them all with mdjl validate (in Python, pass the "
            "model in a list)."
        )
    if not signatures and (read_weights(source).rows.signature == name).all():
        return source, None
    if name not in signatures:
        raise MdjlError(
            f"model.signature={name} is not in model.weights. Choose from: "
            f"{truncate_list(list(signatures), 20) or 'null, since it has only one signature'}."
        )
    return signatures[name]


def read_signature(source: WeightsSource, name: str | None) -> Weights:
    """Read the weights of the signature `name` in `source`."""
    table, key = locate_signature(source, name)
    rows, notices = read_weights(table)
    return Weights(rows if key is None else rows[rows.signature == key].reset_index(drop=True), notices)
