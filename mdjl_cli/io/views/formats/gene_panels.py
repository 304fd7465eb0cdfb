"""Mark the genes that a sample's sequencing panel does not cover as missing, not wild type."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.identifiers.columns import is_id_name
from mdjl_cli.io.identifiers.registry import Registry, Sample
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.sources.portals.cbioportal import PANEL_COLUMN, is_panel_definition, read_key_values
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables import read_frame
from mdjl_cli.io.tables.cells import is_missing_value, normalize_name
from mdjl_cli.io.tables.files import translate_read_errors
from mdjl_cli.io.tables.sheet import Sheet
from mdjl_cli.io.views.formats.sequenced import may_be_same_sample
from mdjl_cli.io.views.stacking import Block

UNTARGETED = re.compile(r"w[exg]s|whole(exome|genome).*")


def mask_uncovered_genes(
    view: str,
    source: Source,
    block: Block,
    sheets: Sequence[Sheet],
    registry: Registry,
    log: LoadLog,
) -> np.ndarray:
    """Replace the zeros in the values of `block` with NaN outside each sample's panel.

    A panel without a definition is taken to cover only the genes that are altered in one of its samples.
    """
    samples, genes, values = block
    if source.options.gene_panels == "ignore":
        return values
    rows_by_panel = _group_rows_by_panel(source, samples, sheets, registry, log)
    if not rows_by_panel:
        return values
    definitions, is_uncovered = _read_definitions(source), np.zeros(values.shape, bool)
    for panel, rows in rows_by_panel.items():
        if panel.lower() in definitions:
            path, covered_genes = definitions[panel.lower()]
            log.record_input(Source(path), "gene panel", format_count(len(covered_genes), "gene"))
            is_uncovered[rows] = [gene not in covered_genes for gene in genes]
        else:
            is_uncovered[rows] = ~np.nan_to_num(values[rows]).any(axis=0)
    is_uncovered &= values == 0
    action = (
        f"outside some samples' panels, with {format_count(int(is_uncovered.sum()), 'missing value')} "
        "(dataset.gene_panels=ignore reads them as 0)"
    )
    log.record_change(view, "gene", action, np.array(genes, object)[is_uncovered.any(axis=0)].tolist())
    undefined = [
        panel
        for panel, rows in rows_by_panel.items()
        if panel.lower() not in definitions and is_uncovered[rows].any()
    ]
    if undefined:
        log.notices.append(
            f"{view}: no gene list was found for {format_examples(undefined)}, so a gene counts as covered "
            "only if it is altered in a sample of that panel. Put cBioPortal's data_gene_panel_*.txt files "
            f"beside {source.path.name}."
        )
    return np.where(is_uncovered, np.float32("nan"), values)


def _group_rows_by_panel(
    source: Source, samples: list[str], sheets: Sequence[Sheet], registry: Registry, log: LoadLog
) -> dict[str, list[int]]:
    """Group the indices of `samples` by targeted panel. Samples without one cover all genes."""
    assignments: dict[str, list[tuple[Sample, str]]] = defaultdict(list)
    for name, panel in _read_assignments(source, sheets, log):
        sample = registry.resolve_id(name)
        assignments[sample.patient].append((sample, panel))
    rows_by_panel = defaultdict(list)
    for row, sample in enumerate(map(registry.resolve_id, samples)):
        matches = [entry for entry in assignments[sample.patient] if may_be_same_sample(sample, entry[0])]
        matches.sort(key=lambda entry: (entry[0].key != sample.key, entry[0]))
        panel = matches[0][1] if matches else source.profile.get("gene_panel", "")
        if not is_missing_value(panel) and not UNTARGETED.fullmatch(normalize_name(panel)):
            rows_by_panel[panel].append(row)
    return rows_by_panel


def _read_assignments(source: Source, sheets: Sequence[Sheet], log: LoadLog) -> list[tuple[str, str]]:
    """Read (sample ID, panel) pairs from `dataset.gene_panels`, or else from the patient tables."""
    is_mutations = source.profile.get("datatype", "MAF").upper() == "MAF"
    if not source.options.gene_panels:
        return [
            pair
            for sheet in (sheets if is_mutations else ())
            for column, name in enumerate(map(normalize_name, sheet.header))
            if PANEL_COLUMN.fullmatch(name) and name != "mutations"
            for pair in zip(sheet.cells[:, sheet.id_column], sheet.cells[:, column], strict=True)
        ]
    path = Path(source.options.gene_panels).expanduser()
    frame = read_frame(path)
    columns = [name for name in frame.columns if name == source.profile.get("stable_id")]
    if is_mutations:
        columns += [name for name in frame.columns if PANEL_COLUMN.fullmatch(normalize_name(name))]
    id_columns = sorted(frame.columns.difference(columns, sort=False), key=lambda name: not is_id_name(name))
    if not columns or not id_columns:
        if source.profile:  # a study's matrix need not list every profile
            return []
        raise MdjlError(
            f"{path} has no column of gene panels; expected sample IDs and a column named 'panel' or "
            "'mutations'. Rename the column, or set dataset.gene_panels=ignore.",
            setting="dataset.gene_panels",
        )
    log.record_input(Source(path), "gene panel of each sample", f"column {columns[0]!r}")
    return list(zip(frame[id_columns[0]], frame[columns[0]], strict=True))


def _read_definitions(source: Source) -> dict[str, tuple[Path, set[str]]]:
    """Read the panel files beside `source` and `dataset.gene_panels`, keyed by lower-case stable ID."""
    directories = {source.path.parent, Path(source.options.gene_panels or source.path).expanduser().parent}
    definitions = {}
    with translate_read_errors(source.path):
        for directory in sorted(directories):
            for path in sorted([*directory.glob("*.txt"), *directory.glob("*panel*/*.txt")]):
                if is_panel_definition(path):
                    fields = read_key_values(path)
                    definitions[fields.get("stable_id", "").lower()] = path, set(fields["gene_list"].split())
    return definitions
