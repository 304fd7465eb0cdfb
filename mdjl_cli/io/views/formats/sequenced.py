"""Add the samples that were sequenced but have no row in a list of alterations, such as a MAF."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from mdjl_cli.errors import SettingNotice
from mdjl_cli.formatting import format_count
from mdjl_cli.io.identifiers.registry import Registry, Sample, is_barcode, normalize_id
from mdjl_cli.io.identifiers.sample_types import Rank
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.sheet import Sheet
from mdjl_cli.io.tables.text import read_text

SEQUENCED_IDS = re.compile(r"(?:case_list_ids|#\s*sequenced_samples):(.*)")


def find_unaltered_samples(
    source: Source,
    file_samples: Collection[str],
    comments: str,
    sheets: Sequence[Sheet],
    registry: Registry,
    log: LoadLog,
) -> list[str]:
    """Return the sequenced samples that are not among `file_samples`.

    Args:
        comments: the file's comment lines, which may list the sequenced samples.
        sheets: the patient tables, whose primary tumours `dataset.sequenced=all` includes.
    """
    registry.match_variants(file_samples)
    by_patient = defaultdict(list)
    for name in file_samples:
        sample = registry.resolve_id(name)
        by_patient[sample.patient].append(sample)
    absent = [
        name for name in registry.list_patients() if registry.resolve_id(name).patient not in by_patient
    ]
    setting = source.options.sequenced
    if setting == "all":
        later_tumour_patients = {
            patient
            for patient, samples in by_patient.items()
            if min(sample.rank for sample in samples) == Rank.LATER_TUMOUR
        }
        listed = {
            name: registry.resolve_id(name) for sheet in sheets for name in sheet.cells[:, sheet.id_column]
        }
        sequenced = absent + [
            name
            for name, sample in listed.items()
            if sample.patient in later_tumour_patients and sample.rank < Rank.LATER_TUMOUR
        ]
    elif setting:
        path = Path(setting).expanduser()
        text = read_text(path)
        sequenced = (match[1] if (match := SEQUENCED_IDS.search(text)) else text).split()
        log.record_input(Source(path), "sequenced samples", format_count(len(sequenced), "ID"))
    else:
        sequenced = " ".join(SEQUENCED_IDS.findall(comments)).split()
    if absent and not sequenced:
        log.notices.append(
            SettingNotice(
                f"{source.path.name} has no rows for {format_count(len(absent), 'patient')}, who are treated "
                "as not sequenced. If they were sequenced, set dataset.sequenced=all, or set it to a file "
                "of the sequenced IDs.",
                "dataset.sequenced",
            )
        )
    registry.match_variants(sequenced)
    resolved = {name: registry.resolve_id(name) for name in sequenced}
    return sorted(
        name
        for name, sample in resolved.items()
        if not any(may_be_same_sample(sample, other) for other in by_patient.get(sample.patient, ()))
    )


def may_be_same_sample(first: Sample, second: Sample) -> bool:
    """Return whether two IDs of one patient can denote one sample, as a barcode and its aliquot do."""
    if is_barcode(first.key) and first.types == second.types:
        return True
    return first.key == second.key or normalize_id(first.patient) in (first.key, second.key)
