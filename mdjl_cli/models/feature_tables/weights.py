"""Read the weights of one or many published signatures."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import truncate_list
from mdjl_cli.io.tables.cells import is_missing_value, is_number
from mdjl_cli.models.feature_tables.statistics import describe_distribution, describe_named_statistic
from mdjl_cli.models.feature_tables.table import (
    FeatureTable,
    TableSource,
    find_column,
    read_feature_table,
    unescape_name,
)

WEIGHT_HEADERS = ("weight", "coefficient", "coef", "coeff", "beta", "loghr", "lnhr", "loghazardratio")
SIGNATURE_HEADERS = ("signature", "signaturename", "signatureid", "model", "study", "pmid")
COLUMN_DEFAULTS = {"centre": 0.0, "view": "", "scale": "", "signature": ""}
TABLE_NAME = "model.weights"  # the display name of weights that are not in a file

type WeightsSource = str | Mapping[str, float] | Sequence[Mapping[str, Any]]


class Weights(NamedTuple):
    """Feature weights, and the notices from reading them.

    Attributes:
        rows: one row per feature and signature, with the columns `feature`, `weight` and those of
            `COLUMN_DEFAULTS`.
    """

    rows: pd.DataFrame
    notices: list[str]


def read_weights(source: WeightsSource) -> Weights:
    """Read weights from a file path, a mapping of features to weights, or a list of table rows."""
    if isinstance(source, Mapping):
        rows = pd.DataFrame({"feature": list(source), "weight": list(source.values())})
        return Weights(rows.assign(**COLUMN_DEFAULTS), [])
    if not isinstance(source, str):
        return _parse_weights(pd.DataFrame(source), TABLE_NAME)
    path = Path(source).expanduser()
    if not path.is_file():
        raise MdjlError(
            f"model.weights names no file {source}. Provide a table with the columns feature and weight."
        )
    rows, notices = _read_weights_file(path.resolve(), source, hash(path.read_bytes()))
    return Weights(rows.copy(), list(notices))


def convert_table_to_weights(table: pd.DataFrame | pd.Series) -> WeightsSource:
    """Validate an in-memory `table` as a file, and convert it to JSON-compatible values."""
    rows = _parse_weights(table.to_frame() if isinstance(table, pd.Series) else table, TABLE_NAME).rows
    columns = [name for name, default in COLUMN_DEFAULTS.items() if (rows[name] != default).any()]
    if not columns:
        return dict(zip(rows.feature, rows.weight, strict=True))
    return rows[["feature", "weight", *columns]].to_dict("records")


@lru_cache(maxsize=256)
def _read_weights_file(path: Path, name: str, content_hash: int) -> Weights:
    """Parse `path` once per `content_hash`, since every fit reads the weights."""
    return _parse_weights(path, name)


def _parse_weights(source: TableSource, name: str) -> Weights:
    table = read_feature_table(source, name)
    cells = table.cells
    signature_column = find_column(cells.columns, SIGNATURE_HEADERS)
    weight_column = _find_weight_column(table, [column for column in cells if column != signature_column])
    rows = pd.DataFrame({"feature": table.features, "weight": _parse_complete_column(table, weight_column)})
    centre_column = find_column(cells.columns, ("centre", "center"))
    rows["centre"] = _parse_complete_column(table, centre_column) if centre_column else 0.0
    for field in ("view", "scale"):
        rows[field] = cells[column] if (column := find_column(cells.columns, (field,))) else ""
    # A merged spreadsheet cell has its text only in the first row.
    signatures = map(unescape_name, cells[signature_column]) if signature_column else [""] * len(cells)
    rows["signature"] = list(accumulate(signatures, lambda previous, name: name or previous))
    if (is_unnamed := rows.feature.map(is_missing_value)).any():
        raise MdjlError(
            f"{name} has the weight {rows.weight[is_unnamed].iloc[0]:g} without a feature. Add the name, or "
            "remove the row."
        )
    if (is_duplicate := rows.duplicated(["signature", "view", "feature"])).any():
        raise MdjlError(
            f"{name} lists {rows.feature[is_duplicate].iloc[0]} twice. Keep one of its rows, or name each "
            "row's signature in a column signature."
        )
    return Weights(rows, table.notices)


def _find_weight_column(table: FeatureTable, columns: list[str]) -> str:
    """Return the column named like weights, or the only numeric one unless it holds another statistic."""
    if column := find_column(columns, WEIGHT_HEADERS):
        return column
    numeric_columns = [column for column in columns if table.cells[column].map(is_number).any()]
    reason = ""
    if len(numeric_columns) == 1:
        (column,) = numeric_columns
        values = table.parse_numbers([column])[column].dropna()
        problem = describe_named_statistic(column, values) or describe_distribution(
            values, allows_fractions=True
        )
        if not problem:
            return column
        reason = f" Column {column} {problem}."
    raise MdjlError(
        f"{table.name} needs a column named weight, and has {truncate_list(columns, 8) or 'only names'}."
        f"{reason} The weight of a hazard ratio is its logarithm."
    )


def _parse_complete_column(table: FeatureTable, column: str) -> pd.Series:
    numbers = table.parse_numbers([column])[column]
    if numbers.isna().any():
        raise MdjlError(
            f"{table.name} has no {column} in the row {table.features[numbers.isna()].iloc[0]}. Add the "
            "value, or remove the row."
        )
    return numbers
