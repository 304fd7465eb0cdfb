"""Read an extracted cBioPortal study, whose meta files describe its tables."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_count, format_examples
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.study import Source, StudyTables, select_views
from mdjl_cli.io.tables.cells import normalize_name
from mdjl_cli.io.tables.files import translate_read_errors
from mdjl_cli.io.tables.table import Table, open_file
from mdjl_cli.io.tables.text import read_text
from mdjl_cli.settings.data import FileOptions

Meta = dict[str, str]
VIEW_BY_ALTERATION_TYPE = {
    "MRNA_EXPRESSION": "mrna",
    "METHYLATION": "methylation",
    "COPY_NUMBER_ALTERATION": "cnv",
    "PROTEIN_LEVEL": "protein",
    "MUTATION_EXTENDED": "mutations",
}
DATA_TYPES = (
    "CONTINUOUS",
    "LOG2-VALUE",
    "LIMIT-VALUE",
    "DISCRETE",
    "DISCRETE_LONG",
    "Z-SCORE",
    "MAF",
)  # least processed first
CLINICAL_TYPES = ("PATIENT_ATTRIBUTES", "SAMPLE_ATTRIBUTES")
# The stable ID suffix and category of the case list, for the data types that list only alterations.
CASE_LISTS = {
    "MAF": ("_sequenced", "all_cases_with_mutation_data"),
    "DISCRETE_LONG": ("_cna", "all_cases_with_cna_data"),
}
PANEL_COLUMN = re.compile(r"(gene|sequencing)?panel(id|name|version)?|seqassayid|mutations")
PANEL_TABLE = re.compile(r"(data_)?gene_?panel(s|_matrix)?\..*", re.I)
# A less processed profile is preferred unless it has this fraction fewer samples than the largest.
SAMPLE_COUNT_TOLERANCE = 0.05


class Profile(NamedTuple):
    """A molecular data file. Among profiles of similar sample count, the preferred one sorts first."""

    is_normal: bool
    processing_level: int
    negative_size: int
    name: str
    sample_count: int


def read_key_values(path: Path) -> Meta:
    """Parse a meta file, case list or gene panel. They resemble YAML, but their values are not escaped."""
    pairs = (line.partition(":") for line in read_text(path).splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def is_panel_definition(path: Path) -> bool:
    """Return whether `path` lists the genes of a panel."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return False
    with path.open("rb") as stream:
        return re.search(rb"(?m)^gene_list:", stream.read(2**12)) is not None


def is_panel_table(path: Path) -> bool:
    """Return whether `path` has the name and a column of a table of each sample's gene panel."""
    if not PANEL_TABLE.fullmatch(path.name) or not path.is_file():
        return False
    return any(PANEL_COLUMN.fullmatch(normalize_name(name)) for name in Table(open_file(Source(path))).header)


def read_meta_files(files: list[Path]) -> list[Meta]:
    """Parse the meta files among `files` that describe a data file."""
    metas = [
        read_key_values(file)
        for file in files
        if re.search(r"(^|_)meta(_.*)?\.txt$", file.name) and file.is_file()
    ]
    return [meta for meta in metas if meta.get("data_filename") and meta.get("datatype")]


def locate_cbioportal_tables(
    directory: Path, metas: list[Meta], options: FileOptions, views: Collection[str] | None, log: LoadLog
) -> StudyTables:
    """Locate the clinical tables in `directory`, and select one profile per view."""
    clinical, profiles = {}, defaultdict(list)
    for meta in metas:
        name, datatype, view = meta["data_filename"], meta["datatype"].upper(), _get_view_name(meta)
        path = directory / name
        if not path.is_file():
            log.record_skipped_file(name, "listed in a meta file, but not found")
        elif name in options.ignore or path.name in options.ignore:
            log.record_skipped_file(name, "in dataset.ignore")
        elif datatype in CLINICAL_TYPES:
            clinical[datatype] = Source(path, options)
        elif datatype == "GENE_PANEL_MATRIX":
            options = options.model_copy(update={"gene_panels": options.gene_panels or str(path)})
        elif view is None or datatype not in DATA_TYPES:
            description = f"{meta.get('genetic_alteration_type', 'type')} {datatype}"
            log.record_skipped_file(name, f"not a numeric molecular profile ({description})")
        else:
            profiles[view].append(_inspect_profile(directory, name, datatype))
    available = [profile.name for view_profiles in profiles.values() for profile in view_profiles]
    for name in options.profiles:
        if name not in available:
            raise MdjlError(
                f"dataset.profiles: {directory} has no {name!r}. It has {format_examples(available, 20)}.",
                setting="dataset.profiles",
            )
    selected = {
        view: _select_profile(profiles[view], options)
        for view in select_views(sorted(profiles), views, directory)
    }
    for view, view_profiles in profiles.items():
        for profile in view_profiles:
            if view not in selected:
                log.record_skipped_file(profile.name, "not in views")
            elif profile != selected[view]:
                log.record_skipped_file(
                    profile.name,
                    f"{format_count(profile.sample_count, 'sample')}; {selected[view].name} is used for "
                    f"{view}, unless dataset.profiles lists this file",
                )
    metas_by_name = {meta["data_filename"]: meta for meta in metas}
    sources = {
        view: _build_source(directory, metas_by_name[profile.name], options)
        for view, profile in selected.items()
    }
    tables = [clinical[datatype] for datatype in CLINICAL_TYPES if datatype in clinical]
    return StudyTables(directory.resolve().name, sources, None, tables)


def _build_source(directory: Path, meta: Meta, options: FileOptions) -> Source:
    """Build the source of the profile `meta`, with the case list of its profiled samples."""
    datatype = meta["datatype"].upper()
    if datatype in CASE_LISTS and (not options.sequenced or datatype != "MAF"):
        case_list = _find_case_list(directory, *CASE_LISTS[datatype])
        options = options.model_copy(update={"sequenced": str(case_list) if case_list else options.sequenced})
    return Source(directory / meta["data_filename"], options, profile=meta)


def _find_case_list(directory: Path, suffix: str, category: str) -> Path | None:
    """Find the case list whose stable ID is the study's followed by `suffix`, else the one of `category`."""
    paths = sorted(path for path in directory.glob("case_lists/[!.]*") if path.is_file())
    case_lists = {path: read_key_values(path) for path in paths}
    matches = [
        path
        for path, fields in case_lists.items()
        if fields.get("stable_id", "").endswith(suffix)
        and fields.get("cancer_study_identifier") in (None, fields["stable_id"].removesuffix(suffix))
    ]
    matches += [path for path, fields in case_lists.items() if fields.get("case_list_category") == category]
    return matches[0] if matches else None


def _get_view_name(meta: Meta) -> str | None:
    view = VIEW_BY_ALTERATION_TYPE.get(
        (meta.get("generic_assay_type") or meta.get("genetic_alteration_type", "")).upper()
    )
    return "mirna" if view == "mrna" and meta.get("stable_id", "").lower().startswith("mirna") else view


def _inspect_profile(directory: Path, data_filename: str, datatype: str) -> Profile:
    path = directory / data_filename
    with translate_read_errors(path), path.open("rb") as stream:
        header = next((line for line in stream if not line.startswith(b"#")), b"")
    # Sample IDs contain digits; the names of the one to four feature-label columns do not.
    sample_count = sum(re.search(rb"\d", name) is not None for name in header.split(b"\t")) or header.count(
        b"\t"
    )
    name = path.name.lower()
    processing_level = DATA_TYPES.index("Z-SCORE" if "zscore" in name else datatype)
    is_normal = "normal" in name.replace("normali", "") or "uncalled" in name
    if datatype == "DISCRETE_LONG":
        case_list = _find_case_list(directory, *CASE_LISTS[datatype])
        sample_count = len(read_key_values(case_list).get("case_list_ids", "").split()) if case_list else 0
    return Profile(
        is_normal,
        processing_level,
        -path.stat().st_size,
        data_filename,
        0 if datatype == "MAF" else sample_count,
    )


def _select_profile(profiles: list[Profile], options: FileOptions) -> Profile:
    """Select the profile in `dataset.profiles`, else the least processed of the largest tumour profiles."""
    if configured := [profile for profile in profiles if profile.name in options.profiles]:
        return configured[0]
    profiles = [profile for profile in profiles if not profile.is_normal] or profiles
    min_sample_count = (1 - SAMPLE_COUNT_TOLERANCE) * max(profile.sample_count for profile in profiles)
    return min(profile for profile in profiles if profile.sample_count >= min_sample_count)
