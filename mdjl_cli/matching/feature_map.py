"""Map feature names to genes, with the HGNC table or a user-provided one."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.io.download import fetch_file
from mdjl_cli.io.tables import read_frame
from mdjl_cli.io.tables.cells import is_missing_value, normalize_name
from mdjl_cli.io.tables.lists import drop_row_numbers

HGNC_URL = "https://storage.googleapis.com/public-download-files/hgnc/tsv/tsv/hgnc_complete_set.txt"
HGNC_FILE = "hgnc_complete_set.txt"

ENSEMBL_VERSION = re.compile(r"(?<=\d{11})\.\d+(_\d+)?")
ENSEMBL_ID = re.compile(r"ENS[A-Z]*[GTP]\d{11}\S*")
# Firehose writes `A1BG|1`, and others `ENSG00000121410.12|A1BG`. In `AKT1|Akt_pS473` both parts matter.
SYMBOL_AND_ID = re.compile(r"[^|]*\|(\d+|ENS\w+(?:\.\d+)?)|(ENS\w+(?:\.\d+)?)\|[^|]*")
NAME_SEPARATOR = re.compile(r"\s*(?:///|[|,;])\s*")


class MatchStep(IntEnum):
    """The ways in which two names can match, in descending order of reliability."""

    EQUAL = 0
    ENSEMBL_VERSION = 1
    NORMALIZED_SYMBOL = 2
    ENSEMBL = 3
    ENTREZ = 4
    PROBE = 5
    FORMER_SYMBOL = 6
    ALIAS = 7

    @property
    def title(self) -> str:
        """The label of this step in reports."""
        return STEP_TITLES[self]


STEP_TITLES = {
    MatchStep.EQUAL: "equal name",
    MatchStep.ENSEMBL_VERSION: "Ensembl ID without its version",
    MatchStep.NORMALIZED_SYMBOL: "symbol in another spelling",
    MatchStep.ENSEMBL: "Ensembl ID",
    MatchStep.ENTREZ: "Entrez ID",
    MatchStep.PROBE: "probe or other ID",
    MatchStep.FORMER_SYMBOL: "former symbol",
    MatchStep.ALIAS: "alias",
}
# Column names of HGNC, BioMart, Bioconductor and GEO, in lower case and without punctuation.
SYMBOL_COLUMN = re.compile(r"(approved|hgnc|hugo|gene)?symbol|(external)?genename")
ID_COLUMNS = {
    MatchStep.PROBE: re.compile(r"id(ref)?|ilmnid|.*probe(set)?(id|name)?"),
    MatchStep.ENSEMBL: re.compile(r"ensembl(gene)?(id)?|genestableid"),
    MatchStep.ENTREZ: re.compile(r"(entrez|ncbi)(gene)?(formerlyentrezgene)?(id)?"),
    MatchStep.FORMER_SYMBOL: re.compile(r"(prev|previous|former)symbols?"),
    MatchStep.ALIAS: re.compile(r"alias(es|symbols?)?|(gene)?synonyms?"),
}


class Gene(NamedTuple):
    """The gene that a name maps to, and the matching step. `key` is None for an ambiguous name."""

    key: str | None
    step: MatchStep


def strip_ensembl_version(name: str) -> str:
    """Strip the version from an Ensembl ID such as `ENSG00000141510.15`; leave other names unchanged."""
    return ENSEMBL_VERSION.sub("", name) if "." in name and ENSEMBL_ID.fullmatch(name) else name


def _normalize_name(name: str) -> str:
    """Normalize the differences in case and separators that programs such as R introduce into `name`."""
    return strip_ensembl_version(name.strip()).upper().replace(".", "-").replace("_", "-").replace(" ", "-")


@dataclass(frozen=True)
class FeatureMap:
    """A mapping from feature names to genes. The empty map only strips Ensembl versions.

    Attributes:
        tables: one lookup per table. Each is applied to the result of the previous one.
        inputs: the SHA-256 of each table, by file name.
    """

    tables: Sequence[dict[str, Gene]] = ()
    inputs: dict[str, str] = field(default_factory=dict)

    def resolve_gene(self, name: str) -> Gene:
        """Resolve `name` to its gene and the least reliable step used. An unknown name maps to itself."""
        if not self.tables:
            return Gene(strip_ensembl_version(name), MatchStep.ENSEMBL_VERSION)
        if compound := SYMBOL_AND_ID.fullmatch(name):
            identifier = compound[1] or compound[2]
            by_id = self.resolve_gene(identifier)
            symbol = name.replace(identifier, "").strip("|")
            return (
                by_id
                if by_id.step > MatchStep.NORMALIZED_SYMBOL or symbol in ("", "?")
                else self.resolve_gene(symbol)
            )

        key = _normalize_name(name)
        step = MatchStep.ENSEMBL_VERSION if ENSEMBL_ID.fullmatch(name) else MatchStep.NORMALIZED_SYMBOL
        for table in self.tables:
            mapped = table.get(key, Gene(key, step))
            if mapped.key is None:
                return mapped
            key, step = mapped.key, max(step, mapped.step)
        return Gene(key, step)


def load_feature_map(sources: Sequence[str] | None, data_dir: str | None = None) -> FeatureMap:
    """Read the tables of the `feature_map` setting.

    Args:
        sources: file paths, or `hgnc`, which is downloaded unless it is in `data_dir`. None gives the empty
            map.
        data_dir: the download cache directory.

    Raises:
        MdjlError: a table cannot be downloaded or read, or has only one column.
    """
    tables, inputs = [], {}
    for source in sources or []:
        path = fetch_file(HGNC_URL, HGNC_FILE, data_dir) if source == "hgnc" else Path(source).expanduser()
        tables.append(_build_lookup(drop_row_numbers(read_frame(path)), path))
        inputs[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
    # Probe annotations may use outdated symbols, so tables of former symbols are applied after them.
    tables.sort(key=lambda table: any(gene.step >= MatchStep.FORMER_SYMBOL for gene in table.values()))
    return FeatureMap(tables, inputs)


def _build_lookup(frame: pd.DataFrame, path: Path) -> dict[str, Gene]:
    """Index every name in `frame` by gene. The most reliable step wins; a tie between genes is ambiguous."""
    genes, columns = _classify_columns(frame, path)
    gene_keys = [_parse_names(cell) for cell in genes]
    lookup = {keys[0]: Gene(keys[0], MatchStep.NORMALIZED_SYMBOL) for keys in gene_keys if len(keys) == 1}
    for step in sorted({step for step, _ in columns}):
        candidates: dict[str, set[str]] = {}
        for cells in (cells for kind, cells in columns if kind == step):
            for cell, keys in zip(cells, gene_keys, strict=True):
                for name in _parse_names(cell):
                    candidates.setdefault(name, set()).update(keys)
        for name, matching_genes in candidates.items():
            if matching_genes and name not in lookup:
                lookup[name] = Gene(matching_genes.pop() if len(matching_genes) == 1 else None, step)
    return lookup


def _parse_names(cell: str) -> list[str]:
    if not cell:
        return []
    if cell.isalnum():  # most cells, which need no splitting
        return [] if is_missing_value(cell) else [cell.upper()]
    names = NAME_SEPARATOR.split(cell)
    return list(
        dict.fromkeys(
            _normalize_name(name) for name in names if name.strip("-") and not is_missing_value(name)
        )
    )


def _classify_columns(frame: pd.DataFrame, path: Path) -> tuple[list[str], list[tuple[MatchStep, list[str]]]]:
    """Return the cells of the gene column, and each other identifier column with its matching step."""
    if frame.shape[1] < 2:
        raise MdjlError(
            f"{path} has one column, but a feature_map needs two. Provide a probe column and a gene column."
        )
    names = [normalize_name(str(name)) for name in frame.columns]
    cells = [frame.iloc[:, position].tolist() for position in range(len(names))]
    steps = [
        next((step for step, pattern in ID_COLUMNS.items() if pattern.fullmatch(n)), None) for n in names
    ]

    gene_column = next((i for i, name in enumerate(names) if SYMBOL_COLUMN.fullmatch(name)), None)
    if gene_column is None and len(names) > 2 and "gene" in names:
        gene_column = names.index("gene")
    if gene_column is None:
        # No header is recognized, so the first row may be data. The column with more duplicates holds genes.
        cells = [[str(frame.columns[i]), *cells[i]] for i in (0, 1)]
        steps = steps[:2]
        gene_column = 0 if _count_duplicates(cells[0]) > _count_duplicates(cells[1]) else 1
    probe_columns = (0, 1) if len(cells) == 2 else (0,)
    columns = [
        (step or MatchStep.PROBE, cells[position])
        for position, step in enumerate(steps)
        if position != gene_column and (step or position in probe_columns)
    ]
    if not columns:
        raise MdjlError(f"{path} has gene symbols but no ID column. Put the probe IDs in the first column.")
    return cells[gene_column], columns


def _count_duplicates(cells: list[str]) -> int:
    non_empty = [cell for cell in cells if cell]
    return len(non_empty) - len(set(non_empty))
