"""Split a single table into IDs, outcomes and clinical columns on one side, and features on the other."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError, SettingNotice
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.identifiers.columns import is_id_name, is_row_number_column, normalize_header
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.outcomes import names
from mdjl_cli.io.tables.cells import is_number, is_text
from mdjl_cli.io.tables.numbers import NumberParser
from mdjl_cli.io.tables.sheet import Sheet, match_columns

CLINICAL_NAME = re.compile(
    r"age(at.*|(in)?(years|months|days))?|sex|gender|race|.*(stage|grade)|ecog|bmi|batch|site|cent(er|re)"
    r"|cohort|tumou?rsize|year.*|.*date.*|.*therapy|treatment|(days|months|time).*|.*(status|time|days|months)"
)
QUICK_CHECK_ROWS, SAMPLE_ROWS = 5, 50


def split_feature_columns(
    sheet: Sheet, clinical: Collection[str], known_features: Collection[str], log: LoadLog
) -> tuple[Sheet, pd.DataFrame]:
    """Return `sheet` without its feature columns, and those columns indexed by ID.

    Args:
        clinical: the columns that settings name as non-features.
        known_features: the features of a fitted model, which are never classified as clinical.
    """
    source = sheet.source
    non_features = {
        sheet.id_column,
        *(column for name in clinical for column in match_columns(sheet.header, name)),
    }
    forced_features = {*known_features, *source.options.trust}
    features = [
        column
        for column, name in enumerate(sheet.header)
        if column not in non_features
        and (name in forced_features or is_feature(name, sheet.cells[:, column]))
    ]
    try:
        values = _parse_feature_columns(sheet, features)
    except MdjlError:
        # A column with several distinct text values, such as mutation names, is categorical.
        features = [column for column in features if len(set(filter(is_text, sheet.cells[:, column]))) < 2]
        values = _parse_feature_columns(sheet, features)
    ids = pd.Index(sheet.cells[:, sheet.id_column], name="id")
    frame = pd.DataFrame(values, ids, [sheet.header[column] for column in features])
    other_columns = sorted(set(range(len(sheet.header))) - set(features))
    header = [sheet.header[column] for column in other_columns]
    log.notices.append(
        SettingNotice(
            f"{source.path.name} is one table of {format_count(len(features), 'feature')} "
            f"({format_examples(frame.columns)}) and {format_count(len(other_columns), 'other column')} "
            f"({format_examples(header, 12)}). To reclassify a column, list it in dataset.ignore or, "
            "if it is a feature, in dataset.trust.",
            "dataset.ignore",
        )
    )
    id_column = other_columns.index(sheet.id_column)
    return replace(sheet, header=header, cells=sheet.cells[:, other_columns], id_column=id_column), frame


def _parse_feature_columns(sheet: Sheet, columns: list[int]) -> np.ndarray:
    source = sheet.source
    if not columns:
        raise MdjlError(
            f"{source.path} has no column of measurements beside its outcomes and clinical columns. "
            "Add a view, or set 'views=[]'."
        )

    def describe_cell(index: int) -> str:
        row, column = divmod(index, len(columns))
        return f"{source.path}, {sheet.header[columns[column]]!r} of {sheet.cells[row, sheet.id_column]}"

    parser = NumberParser(source.options.decimal, sheet.separator)
    return parser.parse(sheet.cells[:, columns].ravel(), describe_cell, np.float32).reshape(-1, len(columns))


def is_feature(name: str, cells: np.ndarray) -> bool:
    """Return whether a column is numeric and not named like an ID, an outcome or a clinical field."""
    head = cells[:QUICK_CHECK_ROWS] if all(map(is_number, cells[:QUICK_CHECK_ROWS])) else cells[:SAMPLE_ROWS]
    if not name or sum(map(is_text, head)) > sum(map(is_number, head)) or is_row_number_column(name, cells):
        return False
    is_outcome = name != "EFS" and names.is_leaking_name(name)
    return not (is_outcome or is_id_name(name) or CLINICAL_NAME.fullmatch(normalize_header(name)))
