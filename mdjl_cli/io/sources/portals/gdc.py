"""Read Genomic Data Commons downloads: a cart of per-sample files, its sample sheet, and clinical exports."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables import read_frame
from mdjl_cli.io.tables.cells import normalize_name
from mdjl_cli.io.tables.files import check_shape, check_view_memory, read_bytes, translate_read_errors
from mdjl_cli.io.tables.sheet import Sheet
from mdjl_cli.io.tables.table import open_file

SAMPLE_SHEET = re.compile(r"(gdc.)?sample.?sheet\b.*", re.I)
LEADING_COMMENTS = re.compile(rb"\A(\xef\xbb\xbf)?(#[^\r\n]*[\r\n]+)*")  # after any byte order mark
SHEET_COLUMNS = {"File Name", "Data Type", "Case ID", "Sample ID"}
DATA_TYPES = {"Gene Expression Quantification": "mrna", "miRNA Expression Quantification": "mirna"}
# The measure columns of each view's files. The first is the default.
MEASURES = {
    "mrna": (
        "unstranded",
        "stranded_first",
        "stranded_second",
        "tpm_unstranded",
        "fpkm_unstranded",
        "fpkm_uq_unstranded",
    ),
    "mirna": ("read_count", "reads_per_million_miRNA_mapped"),
}
PRIMARY_FLAG = "diagnoses.diagnosis_is_primary_disease"
# Tables of the clinical and biospecimen exports, other than clinical.tsv and follow_up.tsv.
AUXILIARY_TABLES = (
    "exposure",
    "family_history",
    "pathology_detail",
    "sample",
    "portion",
    "analyte",
    "aliquot",
    "slide",
)


@dataclass(frozen=True)
class Cart:
    """A GDC sample sheet and its downloaded files.

    Attributes:
        samples: the sample sheet, which links samples to cases.
        files: per view, the sample ID and path of each file.
    """

    samples: Source
    files: dict[str, list[tuple[str, Path]]]

    def read_view(self, name: str) -> Source:
        """Read the files of the view `name` as one (samples, features) table."""
        samples, paths = zip(*self.files[name], strict=True)
        id_column, measure = _find_column_names(paths[0], self._select_measure(name))
        features = _read_sample(paths[0], id_column, measure)[id_column]
        check_shape(self.samples.path, len(paths), len(features))
        check_view_memory(self.samples.path, len(paths) * len(features))
        values = np.empty((len(paths), len(features)), np.float32)
        for row, path in enumerate(paths):
            sample = _read_sample(path, id_column, measure)
            if not sample[id_column].equals(features):
                raise MdjlError(
                    f"{path} lists other features than {paths[0]}. One is truncated or from another "
                    "release; download both again, or list one in dataset.ignore.",
                    setting="dataset.ignore",
                )
            values[row] = sample[measure].to_numpy()
        columns = pd.Index(features.to_pylist(), name=id_column)
        frame = pd.DataFrame(values, pd.Index(samples, name="sample"), columns)
        return Source(self.samples.path.with_name(f"{name} files ({measure})"), self.samples.options, frame)

    def _select_measure(self, view: str) -> str:
        """Return `dataset.measure`, or the default of `view` if it is unset or belongs to another view."""
        configured = self.samples.options.measure
        others = [
            normalize_name(measure) for other in self.files if other != view for measure in MEASURES[other]
        ]
        return configured if configured and normalize_name(configured) not in others else MEASURES[view][0]


def read_cart(sheet: Source, log: LoadLog) -> Cart | None:
    """Read the cart that `sheet` describes; return None if it is not a GDC sample sheet."""
    entries = read_frame(sheet.path)
    if not set(entries.columns) >= SHEET_COLUMNS:
        return None
    for column in ("Case ID", "Sample ID"):  # pooled aliquots repeat their IDs
        entries[column] = entries[column].str.split(",").str[0]
    paths_by_name = {
        path.name: path for path in sheet.path.parent.rglob("*") if path.name not in sheet.options.ignore
    }
    files: dict[str, list[tuple[str, Path]]] = {}
    for data_type, group in entries.groupby("Data Type"):
        if data_type not in DATA_TYPES:
            log.record_skipped_file(
                f"{format_count(len(group), 'file')} of {data_type}", "unsupported data type"
            )
            continue
        listed = sorted(zip(group["Sample ID"], group["File Name"], strict=True))
        if downloaded := [(sample, paths_by_name[name]) for sample, name in listed if name in paths_by_name]:
            files[DATA_TYPES[data_type]] = downloaded
            if missing_files := [name for _, name in listed if name not in paths_by_name]:
                log.notices.append(
                    f"{sheet.path.name} lists {format_count(len(missing_files), 'file')} missing from the "
                    f"directory ({format_examples(missing_files, 1)})."
                )
    return Cart(replace(sheet, frame=entries.set_index("Sample ID")), files)


def _find_column_names(path: Path, measure: str) -> tuple[str, str]:
    """Return the names of the ID column and of the `measure` column in the file at `path`."""
    identifiers, *others = _read_table(path, pyarrow.csv.ConvertOptions()).schema
    measures = {
        normalize_name(field.name): field.name for field in others if field.type in (pa.int64(), pa.float64())
    }
    if not measures:
        raise MdjlError(
            f"{path} has no tab-separated columns of numbers; expected a GDC file. Download it again."
        )
    if normalize_name(measure) not in measures:
        raise MdjlError(
            f"{path} has no column of numbers called {measure!r}. Choose one of "
            f"{format_examples(measures.values(), 8)} with dataset.measure.",
            setting="dataset.measure",
        )
    return identifiers.name, measures[normalize_name(measure)]


def _read_sample(path: Path, id_column: str, measure: str) -> pa.Table:
    """Read only `id_column` and `measure`; converting the other columns would dominate the run time."""
    types = {id_column: pa.string(), measure: pa.float32()}
    return _read_table(path, pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)))


def _read_table(path: Path, conversion: pyarrow.csv.ConvertOptions) -> pa.Table:
    table = LEADING_COMMENTS.sub(b"", read_bytes(path), count=1)
    tabs = pyarrow.csv.ParseOptions(delimiter="\t")
    with translate_read_errors(path):
        return pyarrow.csv.read_csv(pa.BufferReader(table), parse_options=tabs, convert_options=conversion)


def clear_other_diagnoses(sheet: Sheet) -> Sheet:
    """Clear the fields of non-primary diagnoses in a clinical export, except follow-up."""
    if PRIMARY_FLAG not in sheet.header:
        return sheet
    is_primary = np.array([code == "true" for code in sheet.get_levels(sheet.header.index(PRIMARY_FLAG))])
    patients = np.array(sheet.patients)
    is_other = ~is_primary & np.isin(patients, patients[is_primary])
    cells = sheet.cells.copy()
    cells[np.ix_(is_other, _find_diagnosis_columns(sheet.header))] = ""
    return replace(sheet, cells=cells)


def _find_diagnosis_columns(header: Collection[str]) -> list[int]:
    return [
        column
        for column, name in enumerate(header)
        if name.startswith(("diagnoses.", "treatments.")) and "follow_up" not in name
    ]


def is_auxiliary_table(name: str, source: Source) -> bool:
    """Return whether `source` is a GDC export table without outcomes or measurements."""
    if name not in AUXILIARY_TABLES or ".tsv" not in source.path.suffixes:
        return False
    header = next((row.cells for row in open_file(source).iter_rows()), [])
    return "cases.case_id" in header or {"case_id", "case_submitter_id"} <= set(header)
