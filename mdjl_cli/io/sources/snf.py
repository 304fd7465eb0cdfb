"""Locate and download the five TCGA cohorts of Wang et al., Nature Methods 2014."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from mdjl_cli.errors import MdjlError, SettingNotice
from mdjl_cli.files import write_atomically
from mdjl_cli.io.download import DownloadError, download_file, get_data_directory, has_hash
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.outcomes.reading import OutcomeTable
from mdjl_cli.io.study import Source, StudyTables, select_views
from mdjl_cli.io.tables.files import check_size, translate_read_errors
from mdjl_cli.settings.data import FileOptions, SnfDataset

COHORTS = {
    "gbm": ("GBM", "GLIO"),
    "krccc": ("Kidney", "KIDNEY"),
    "lscc": ("Lung", "LUNG"),
    "bic": ("Breast", "BREAST"),
    "coad": ("Colon", "COLON"),
}
VIEWS = {"mrna": "Gene", "methylation": "Methy", "mirna": "Mirna"}
LSCC_PATIENTS, LSCC_DEATHS = 106, 40
AS_DISTRIBUTED = "lscc_as_distributed"
# Git blob hashes of the copies in github.com/kyzlj/snfpy at commit e5658085.
KNOWN_HASHES = {
    "GLIO_Gene_Expression.txt": "114bad279fb604210efc6a80f6147d8b1333236d",
    "GLIO_Methy_Expression.txt": "c6fe2557084bf09bf2b5295d2ef396cb666b694f",
    "GLIO_Mirna_Expression.txt": "ddb832fb8675d592314eacec1bd723369830b422",
    "GLIO_Survival.txt": "5a886159cea75565f9ee0ccbfa49ba5da28948a3",
    "KIDNEY_Gene_Expression.txt": "d9abe58f803cfda95357045175dae11552d1b982",
    "KIDNEY_Methy_Expression.txt": "026d6fe6698e4d98565a94df0f8d1c8b2cd5026c",
    "KIDNEY_Mirna_Expression.txt": "795096e0ba25145ba331721037903a944c64cfb8",
    "KIDNEY_Survival.txt": "216b699d6fdf23050475439c4b7f9fd157de1d41",
    "LUNG_Gene_Expression.txt": "880a3b4f3db2c7db316ddfab117d3393f93b2402",
    "LUNG_Methy_Expression.txt": "89821c66cf121a7f149c825622eef8e07e336754",
    "LUNG_Mirna_Expression.txt": "7f07cc0ae3a84ab7f5a7e0fca2522f1112066e75",
    "LUNG_Survival.txt": "c216ad6ae1690b786d6f3b0190d0bef9781be899",
    "BREAST_Gene_Expression.txt": "0b9aff8a4a717985d3ae170b66e0a5d2195a7c91",
    "BREAST_Methy_Expression.txt": "02665ed6fbb6fa02d1d1ca8052e5fbcf28cbcf3d",
    "BREAST_Mirna_Expression.txt": "54f587acd3270e4d51d2d8a58a3716430f8a75e1",
    "BREAST_Survival.txt": "b5961617415000f42f88198a417c3663c7ce6134",
    "COLON_Gene_Expression.txt": "c55ea330952b35d49fa1fa18fdac91bd82a14e15",
    "COLON_Methy_Expression.txt": "c14e16327b9f8af7cc551466aacae20e91a2d8b2",
    "COLON_Mirna_Expression.txt": "cb40796696576b4d5cfeb4dfd4d849dd8394c212",
    "COLON_Survival.txt": "971b64ee74f7ef17fc29ee0f6c3c2e910ce19757",
}


def locate_snf_tables(
    dataset: SnfDataset, data_dir: str | None, views: Collection[str] | None, log: LoadLog
) -> StudyTables:
    """Locate the files of `dataset` in `data_dir`, downloading any that are missing."""
    name, flag = dataset.name, dataset.death_flag or "corrected"
    directory_name, prefix = COHORTS[name]
    directory = get_data_directory(data_dir) / directory_name
    files = {view: f"{prefix}_{VIEWS[view]}_Expression.txt" for view in select_views(VIEWS, views, name)}
    survival = f"{prefix}_Survival.txt"
    for file in (survival, *files.values()):
        with translate_read_errors(directory / file):
            if not (directory / file).exists():
                _fetch_cohort_file(directory / file, dataset)
            hash_matches = has_hash(directory / file, _get_known_hash(file))
        if not hash_matches:
            log.notices.append(
                f"{file} does not match the checksum of the SNF file. It is used unchanged, so results may "
                "not be comparable with published ones."
            )
    # The format of these files is fixed, so set the options that would otherwise be inferred.
    options = FileOptions.from_values(
        {"time_unit": "days", "separator": "tab", "missing_values": [], "replicates": "distinct"}
    )
    return StudyTables(
        name if flag == "corrected" else AS_DISTRIBUTED,
        {view: Source(directory / file, options) for view, file in files.items()},
        Source(directory / survival, options),
    )


def correct_death_flag(study: StudyTables, outcomes: OutcomeTable, log: LoadLog) -> OutcomeTable:
    """Correct LUNG_Survival.txt, which codes death as 0, unless its counts show it was corrected."""
    if study.name not in ("lscc", AS_DISTRIBUTED) or study.survival is None:
        return outcomes
    table, path = outcomes.table, study.survival.path
    flagged_count, survivors = int(table["event"].sum()), LSCC_PATIENTS - LSCC_DEATHS
    accepted = (survivors,) if study.name == AS_DISTRIBUTED else (survivors, LSCC_DEATHS)
    if len(table) != LSCC_PATIENTS or flagged_count not in accepted:
        raise MdjlError(
            f"{path} marks {flagged_count} of {len(table)} patients with 1, but the distributed file, whose "
            f"flag is inverted, marks {survivors} of {LSCC_PATIENTS}. Restore that file, or read yours with "
            "dataset=folder."
        )
    if study.name == AS_DISTRIBUTED:
        log.notices.append(
            f"{path.name} is read as distributed: its death flag is inverted, so the {survivors} 'deaths' "
            "are the censored patients. Use this only to compare with published results."
        )
        return outcomes
    if flagged_count == LSCC_DEATHS:
        log.notices.append(f"The inverted death flag was already corrected in this copy of {path.name}.")
        return outcomes
    log.notices.append(
        SettingNotice(
            f"The death flag in {path.name} is inverted (against TCGA-CDR, Liu et al., Cell 2018) and was "
            f"corrected: {LSCC_DEATHS} deaths, not {survivors}. To read it unchanged, set "
            "dataset.death_flag=as_distributed.",
            "dataset.death_flag",
        )
    )
    coding = "Time is 'Survival'. In 'Death', an event is '0' and censored is '1'."
    return replace(outcomes, table=table.assign(event=1 - table["event"]), coding=coding)


def _get_known_hash(name: str) -> str:
    return f"git:{KNOWN_HASHES[name]}"


def _fetch_cohort_file(path: Path, dataset: SnfDataset) -> None:
    """Create `path` from a local archive, else from the mirror, else from the original archive."""
    directory = path.parent
    sibling_archive = directory.with_suffix(".zip")
    for archive in (sibling_archive, directory / sibling_archive.name):
        if archive.exists():
            try:
                _extract_member(archive, path, known_hash=None)
            except DownloadError as error:
                raise MdjlError(
                    f"{archive}: {error}. Remove the archive, and run the command again."
                ) from error
            return
    url = f"{dataset.mirror.rstrip('/')}/{directory.name}/{path.name}"
    try:
        download_file(url, path, _get_known_hash(path.name))
    except DownloadError as mirror_error:
        try:
            with tempfile.TemporaryDirectory() as temporary_directory:
                archive = Path(temporary_directory) / sibling_archive.name
                download_file(dataset.url, archive)
                _extract_member(archive, path, _get_known_hash(path.name))
        except DownloadError as archive_error:
            raise MdjlError(
                f"{path.name} could not be downloaded ({mirror_error}) or extracted from {dataset.url} "
                f"({archive_error}). Fetch {url} and put it at {path}, or choose another data_dir or fewer "
                "views."
            ) from archive_error


def _extract_member(archive: Path, path: Path, known_hash: str | None) -> None:
    """Extract the member with the file name of `path`, from any directory of `archive`."""
    try:
        with zipfile.ZipFile(archive) as zip_file:
            members = {PureWindowsPath(member.filename).name: member for member in zip_file.infolist()}
            if path.name not in members:
                raise DownloadError(f"the archive does not contain {path.name}")
            check_size(archive, members[path.name].file_size)
            with write_atomically(path) as temporary_path:
                with (
                    temporary_path.open("wb") as output_stream,
                    zip_file.open(members[path.name]) as member_stream,
                ):
                    shutil.copyfileobj(member_stream, output_stream)
                if known_hash and not has_hash(temporary_path, known_hash):
                    raise DownloadError("checksum mismatch in the archive")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise DownloadError("the archive is corrupt or truncated") from error
