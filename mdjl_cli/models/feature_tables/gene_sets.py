"""Read gene sets: a GMT file, a table with one row per set and gene, or a mapping."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import as_text, is_missing_value
from mdjl_cli.io.tables.rows import Row
from mdjl_cli.io.tables.table import open_file
from mdjl_cli.matching.feature_map import FeatureMap
from mdjl_cli.models.feature_tables.names import match_features_ignoring_case
from mdjl_cli.models.feature_tables.table import NAME_HEADERS, find_column, read_cells, unescape_name
from mdjl_cli.settings.data import FileOptions

SET_HEADERS = ("geneset", "set", "gsname", "setname", "pathway", "term", "signature", "source", "name")
GENE_HEADERS = (*NAME_HEADERS[:-1], "target")
MAX_TITLE_ROWS = 10
TABLE_NAME = "gene_sets"  # the display name of sets that are not in a file

type GeneSetSource = str | Path | pd.DataFrame | Mapping[str, Iterable[str]]
type GeneFilter = Callable[[list[str]], Iterable[str]]


def read_gene_sets(
    source: GeneSetSource, select_known_genes: GeneFilter = lambda _: ()
) -> dict[str, list[str]]:
    """Return the sorted genes of each set in `source`.

    Args:
        source: the path of a GMT file (a name, an optional description and genes per row) or of a long
            table; a long table as a DataFrame; or a mapping of set names to genes.
        select_known_genes: returns those of its names that are genes. It shows whether the second cell of a
            GMT row is a description.
    """
    if isinstance(source, Mapping):
        return {str(name): _clean_genes(map(as_text, genes)) for name, genes in source.items()}
    if isinstance(source, pd.DataFrame):
        cells = read_cells(source)
        header = list(cells.columns)
        if _find_long_columns(header) is None:
            raise MdjlError(
                f"{TABLE_NAME} needs the columns gene_set and gene, with one row per gene of a set, and has "
                f"{', '.join(filter(None, header))}."
            )
        return _group_long_rows(header, cells.to_numpy().tolist())
    path = Path(source).expanduser()
    rows = _read_rows(path)
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        is_rectangular = all(other.filled_length <= row.filled_length for other in rows[index:])
        if is_rectangular and _find_long_columns(row.cells):
            return _group_long_rows(row.cells, [other.cells for other in rows[index + 1 :]])
    return _parse_gmt_rows(path, rows, select_known_genes)


def read_gene_sets_for_features(
    source: GeneSetSource, features: Mapping[str, np.ndarray], feature_map: FeatureMap | None
) -> dict[str, list[str]]:
    """Apply `read_gene_sets`, with the `features` of each view as the known genes."""

    def select_known_genes(names: list[str]) -> Iterator[str]:
        for view_features in features.values():
            yield from compress(names, match_features_ignoring_case(names, view_features, feature_map).found)

    return read_gene_sets(source, select_known_genes)


def _read_rows(path: Path) -> list[Row]:
    """Split at tabs, as GMT specifies; detect the separator only if the file has none."""
    tab_options = FileOptions.from_values({"separator": "tab"})
    rows = list(open_file(Source(path, tab_options)).iter_rows())
    if all(len(row.cells) == 1 for row in rows):
        file = open_file(Source(path))
        if file.separator != " ":  # a name or a description may contain spaces
            rows = list(file.iter_rows())
    return [row for row in rows if not row.is_comment_only]


def _clean_genes(cells: Iterable[str]) -> list[str]:
    return sorted({unescape_name(cell) for cell in cells if not is_missing_value(cell)})


def _find_long_columns(header: list[str]) -> tuple[int, int] | None:
    set_column, gene_column = find_column(header, SET_HEADERS), find_column(header, GENE_HEADERS)
    if set_column is None or gene_column is None:
        return None
    return header.index(set_column), header.index(gene_column)


def _group_long_rows(header: list[str], rows: list[list[str]]) -> dict[str, list[str]]:
    columns = _find_long_columns(header)
    assert columns is not None
    genes_by_set: dict[str, list[str]] = {}
    name = ""
    for cells in rows:
        if len(cells) > max(columns) and cells[columns[1]] and cells != header:
            name = cells[columns[0]] or name  # a merged spreadsheet cell has its text only in the first row
            genes_by_set.setdefault(unescape_name(name), []).append(cells[columns[1]])
    return {name: _clean_genes(genes) for name, genes in genes_by_set.items()}


def _parse_gmt_rows(path: Path, rows: list[Row], select_known_genes: GeneFilter) -> dict[str, list[str]]:
    set_rows = [row for row in rows if row.filled_length > 1]
    # Single cells above and below the sets are titles and footnotes.
    first_line, last_line = (set_rows[0].line, set_rows[-1].line) if set_rows else (0, float("inf"))
    for row in rows:
        if len(row.cells) == 1 and first_line < row.line < last_line:
            raise MdjlError(
                f"{path}, line {row.line}, is not GMT. Expected a set name, a description and genes, "
                "separated by tabs."
            )
    first_gene_index = 2 if _has_descriptions(set_rows, select_known_genes) else 1
    sets: dict[str, list[str]] = {}
    for row in set_rows:
        name, genes = unescape_name(row.cells[0]), _clean_genes(row.cells[first_gene_index:])
        if not name:
            raise MdjlError(f"{path}, line {row.line}: the set has no name. Add it in the first cell.")
        if sets.setdefault(name, genes) != genes:
            raise MdjlError(
                f"{path}, line {row.line}: another set is also named {name}. Rename one of them. A table "
                "with one row per gene needs the header gene_set, gene."
            )
    return sets


def _has_descriptions(rows: list[Row], select_known_genes: GeneFilter) -> bool:
    """Return false if the second cells are genes at least half as often as the third cells are.

    A cell is a gene if it is known, or if it is a member of another row.
    """
    second_cells = [row.cells[1] for row in rows]
    third_cells = [row.cells[2] for row in rows if row.filled_length > 2]
    later_cells = {cell for row in rows for cell in row.cells[3:] if not is_missing_value(cell)}
    genes = later_cells | set(select_known_genes(sorted({*second_cells, *third_cells})))
    is_gene = [cell in genes and cell != row.cells[0] for cell, row in zip(second_cells, rows, strict=True)]
    return not any(is_gene) or 2 * sum(is_gene) < sum(cell in genes for cell in third_cells)
