"""Read a cohort from a single file: a table, a GEO series matrix, AnnData or MuData."""

import re
from pathlib import Path

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.outcomes.names import has_outcome_names, is_outcome_name
from mdjl_cli.io.sources import scverse
from mdjl_cli.io.sources.portals import geo
from mdjl_cli.io.study import Source, StudyTables, select_views
from mdjl_cli.io.tables.sheet import match_columns
from mdjl_cli.io.tables.table import Table, open_file
from mdjl_cli.io.views.single_table import is_feature
from mdjl_cli.settings.data import DataSettings

TABLE = re.compile(
    r"(.+?)(\.(tsv|csv|txt|tab|cct|cbt|tsi|gct|maf|annot|soft|rds|rdata|rda)(\.(gz|bz2|xz))?"
    r"|\.(gz|xlsx|xlsm|parquet|pq|h5ad|h5mu))",
    re.I,
)
ARCHIVES = (".tar", ".tar.gz", ".tgz", ".zip")
MIN_FEATURE_FRACTION = 2 / 3


def get_table_name(path: Path) -> str:
    """Return the file name of `path` without its format extensions."""
    table = TABLE.fullmatch(path.name)
    return table[1] if table else path.stem


def build_single_file_study(source: Source, settings: DataSettings) -> StudyTables:
    """Use `source` as both view and clinical table. If one view is requested, the view gets its name."""
    views, name = settings.views, get_table_name(source.path)
    if scverse.is_annotated_file(source.path):
        return scverse.read_annotated(source.path).build_tables(source.options, views)
    if source.path.name.lower().endswith(ARCHIVES):
        raise MdjlError(
            f"dataset.path: {source.path} is an archive. Extract it, and set dataset.path to the directory."
        )
    file = open_file(source)
    is_series = geo.parse_series_fields(file) is not None
    if is_series and not geo.has_values(file) and views != []:
        raise MdjlError(
            f"{source.path} has no values. Put the series' supplementary table in the same directory, or "
            "set 'views=[]'."
        )
    if views is None or len(views) != 1:
        views = select_views([geo.infer_view_name(file) if is_series else name], views, source.path)
    is_clinical = is_series or settings.names_clinical_columns or not views or has_outcomes(source)
    return StudyTables(name, dict.fromkeys(views, source), None, [source] if is_clinical else [])


def has_outcomes(source: Source) -> bool:
    """Return whether `source` has configured or recognized outcome columns; False if it is unreadable."""
    if source.frame is not None:
        return False
    try:
        file = open_file(source)
        if geo.parse_series_fields(file):
            return True
        table = Table(file, is_outcome_name)
    except MdjlError:  # for a selected view, `read_view` reports the error
        return False
    event_column = source.options.event_column
    for names in (table.header, [row.cells[0] for row in table.head]):
        if has_outcome_names(names) or (event_column and match_columns(names, event_column)):
            return True
    return False


def is_mostly_features(source: Source) -> bool:
    """Return whether more than `MIN_FEATURE_FRACTION` of the columns of `source` are features."""
    table = Table(open_file(source), is_outcome_name)
    columns = np.array([table.validate_row(row) for row in table.head], dtype=object).T
    return sum(map(is_feature, table.header, columns, strict=False)) > MIN_FEATURE_FRACTION * len(
        table.header
    )
