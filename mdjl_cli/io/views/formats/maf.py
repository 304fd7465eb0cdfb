"""Convert Mutation Annotation Format (one row per mutation) to a samples-by-genes matrix."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.cells import is_missing_value, normalize_name
from mdjl_cli.io.tables.files import check_shape, check_view_memory
from mdjl_cli.io.tables.summaries import is_summary_name
from mdjl_cli.io.tables.table import Table
from mdjl_cli.io.views.matrix import Matrix

GENE, SAMPLE, EFFECT = "hugosymbol", "tumorsamplebarcode", "variantclassification"
STATUS, VALIDATION = "mutationstatus", "validationstatus"
# The classes that do not alter a protein, as the MAF specification, Funcotator and VEP name them.
NONCODING_CLASSES = {
    *("silent", "intron", "3utr", "5utr", "3flank", "5flank", "igr", "rna", "lincrna"),
    *("threeprimeutr", "fiveprimeutr", "fiveprimeflank", "synonymousvariant", "intronvariant"),
    *("3primeutrvariant", "5primeutrvariant", "upstreamgenevariant", "downstreamgenevariant"),
    *("intergenicvariant", "noncodingtranscriptexonvariant"),
}
PROMOTER_CLASSES = ("5flank", "fiveprimeflank", "upstreamgenevariant")
NONSOMATIC_STATUSES = {"none", "wildtype", "loh", "germline", "posttranscriptionalmodification"}
REJECTED_VALIDATIONS = {"invalid", "redacted", "wildtype"}


def is_maf(table: Table) -> bool:
    """Return whether `table` has the gene and sample columns of a MAF file."""
    return len(table.header) < 1000 and {GENE, SAMPLE} <= set(map(normalize_name, table.header))


def build_mutation_matrix(view: str, table: Table, log: LoadLog) -> Matrix:
    """Build a binary matrix: 1 where a sample of `table` has a mutation in a gene that passes the filter."""
    source, header = table.file.source, list(map(normalize_name, table.header))
    gene_column, sample_column = header.index(GENE), header.index(SAMPLE)
    filters = {
        header.index(name): values for name, values in _build_filters(source).items() if name in header
    }
    keeps_promoter = (
        source.options.mutation_filter is None and "variant_classification_filter" not in source.profile
    )
    samples, mutations, exclusions = set(), set(), Counter[str]()
    for _, cells in table.iter_body():
        gene, sample = cells[gene_column], cells[sample_column]
        if sample and (gene or not is_summary_name(sample)):
            samples.add(sample)
        if not sample or is_missing_value(gene):
            exclusions["without a gene or sample"] += 1
        elif (column := _find_failed_filter(cells, filters, keeps_promoter and gene == "TERT")) is not None:
            exclusions[f"with {table.header[column]} {cells[column]}"] += 1
        else:
            mutations.add((sample, gene))
    log.record_change(
        view,
        "kind",
        f"of variant, in {format_count(exclusions.total(), 'row')}, excluded (dataset.mutation_filter "
        "replaces the filter)",
        [f"{count} {reason}" for reason, count in exclusions.most_common()],
    )
    ids, genes = sorted(samples), sorted({name for _, name in mutations})
    check_shape(table.path, len(ids), len(genes))
    check_view_memory(table.path, len(ids) * len(genes))
    rows = {name: row for row, name in enumerate(ids)}
    columns = {name: column for column, name in enumerate(genes)}
    values = np.zeros((len(ids), len(genes)), np.float32)
    for mutated, name in mutations:
        values[rows[mutated], columns[name]] = 1
    return Matrix(genes, [("sample", ids)], values, patients_in_rows=True)


def require_mutations(source: Source, genes: Collection[str]) -> None:
    """Raise if no mutation of `source` passed the filter, so that it has no `genes`."""
    if not genes:
        raise MdjlError(
            f"{source.path} has no somatic mutation that changes a protein. Set 'dataset.mutation_filter=[]' "
            "to count every variant, or list the file in dataset.ignore.",
            setting="dataset.mutation_filter",
        )


def _build_filters(source: Source) -> dict[str, set[str]]:
    """Return the normalized values that exclude a row, by normalized column name."""
    if (configured := source.options.mutation_filter) is not None:
        return dict.fromkeys((EFFECT, STATUS, VALIDATION), set(map(normalize_name, configured)) - {""})
    classes = NONCODING_CLASSES
    if (study_filter := source.profile.get("variant_classification_filter")) is not None:
        classes = set(map(normalize_name, study_filter.split(","))) - {""}
    return {EFFECT: classes, STATUS: NONSOMATIC_STATUSES, VALIDATION: REJECTED_VALIDATIONS}


def _find_failed_filter(
    cells: list[str], filters: Mapping[int, set[str]], keeps_promoter: bool
) -> int | None:
    """Return the first column whose value excludes the row `cells`, or None."""
    for column, excluded in filters.items():
        value = normalize_name(cells[column])
        if value in excluded and not (keeps_promoter and value in PROMOTER_CLASSES):
            return column
    return None
