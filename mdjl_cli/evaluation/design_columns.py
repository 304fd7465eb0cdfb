"""Select the per-patient columns that a run records for its design, treatment and batch analyses."""

import re
from typing import Any

import pandas as pd

from mdjl_cli.cohort import Cohort
from mdjl_cli.errors import MdjlError
from mdjl_cli.evaluation.model_selection.splits import get_group_labels
from mdjl_cli.patients import Patients
from mdjl_cli.settings.commands.training import TrainSettings
from mdjl_cli.stats.treatment import list_arms

BATCH_WORDS = re.compile(
    r"batch|plate(?!let|au)|flow ?cell|hospital(?!i[sz]|\s*stay)|institut|platform|scanner|sequencer"
    r"|\b(site|cent(er|re)|clinic|lab|laboratory|cohort|study|dataset|tss|run|chip|slide|lane)(s|id)?\b"
)
ANATOMICAL_SITE = re.compile(
    r"(tumou?r|primary|anatomic|metasta|disease|biopsy|recurren|relapse|icd).* site|\bsites? of\b"
)
SOURCE_SITE_BARCODE = re.compile(r"TCGA[-._]([A-Z\d]{2})[-._]", re.IGNORECASE)
SOURCE_SITE_COLUMN = "TCGA tissue source site"
MIN_MEAN_BATCH_SIZE = 3


def is_batch_name(name: str) -> bool:
    """Return whether the column `name` denotes a technical batch or a recruiting site."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+", " ", name).lower()
    return bool(BATCH_WORDS.search(words)) and not ANATOMICAL_SITE.search(words)


def find_batch_columns(patients: Patients) -> dict[str, list[str | None]]:
    """Return each patient's label in every column that looks like a batch or site, and TCGA's source site.

    A column that partitions the patients like an earlier one is omitted.
    """
    columns = {str(name): values for name, values in patients.metadata.items() if is_batch_name(str(name))}
    matches = [SOURCE_SITE_BARCODE.match(patient) for patient in patients.ids]
    columns[SOURCE_SITE_COLUMN] = pd.Series([match and match[1].upper() for match in matches], dtype=object)
    batches: dict[str, list[str | None]] = {}
    partitions = set()
    for name, values in columns.items():
        codes, levels = pd.factorize(values)
        if 2 <= len(levels) <= values.count() / MIN_MEAN_BATCH_SIZE and codes.tobytes() not in partitions:
            partitions.add(codes.tobytes())
            labels = [f"{level:.15g}" if isinstance(level, float) else str(level) for level in levels]
            batches[name] = [None if code < 0 else labels[code] for code in codes]
    return batches


def resolve_calibration(settings: TrainSettings, cohort: Cohort, default: bool) -> bool:
    """Return whether the run estimates curves, which `times` requires. Raise if `times` is out of range."""
    max_time = cohort.outcomes.time.max()
    if settings.times and max(settings.times) > max_time:
        raise MdjlError(
            f"times must be numbers from 0 to {max_time:g}, the longest follow-up, in "
            f"{cohort.outcomes.unit or 'its unit'}. Received {max(settings.times):g}."
        )
    return default or bool(settings.times) if settings.calibrate == "auto" else bool(settings.calibrate)


def collect_design_fields(cohort: Cohort, settings: TrainSettings) -> dict[str, Any]:
    """Return the `RunRecord` fields of the design, the treatment and the batches."""
    outcomes = cohort.outcomes
    arrays = {"entry": outcomes.entry, "competing": outcomes.competing, "stratum": outcomes.stratum}
    fields: dict[str, Any] = {name: values.tolist() for name, values in arrays.items() if values is not None}
    if outcomes.stratum is None:
        fields["batches"] = find_batch_columns(cohort.patients)
    if settings.treatment:
        treatment = get_group_labels(cohort.patients, settings.treatment, "treatment")
        reference = settings.reference_levels.get(settings.treatment)
        fields["treatment"] = treatment.tolist()
        fields["treatment_reference"] = list_arms(treatment, None if reference is None else str(reference))[0]
    return fields
