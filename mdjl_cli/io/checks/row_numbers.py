"""Detect row numbers that are used in place of patient IDs."""

from collections.abc import Sequence

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.study import Source


def reject_row_number_ids(source: Source, numbered_ids: Sequence[str], reference_ids: Sequence[str]) -> None:
    """Raise `MdjlError` if joining the numbered rows of `source` by ID and by position differ.

    Args:
        numbered_ids: the patient IDs that the row numbers resolve to, in row order.
        reference_ids: the patient IDs of another table, in its row order.
    """
    if source.options.row_numbers or list(numbered_ids) == list(reference_ids):
        return
    # A DataFrame's default index is a valid label, provided that one set of IDs contains the other.
    if source.frame is not None and (
        set(numbered_ids) <= set(reference_ids) or set(reference_ids) <= set(numbered_ids)
    ):
        return
    raise MdjlError(
        f"{source.path}: the rows are only numbered, from {numbered_ids[0]} to {numbered_ids[-1]}, and "
        f"another table has {format_count(len(reference_ids), 'patient')} "
        f"({format_examples(reference_ids)}). Add a column of patient IDs; if the row numbers are the IDs, "
        "set dataset.row_numbers=ids.",
        setting="dataset.row_numbers",
    )
