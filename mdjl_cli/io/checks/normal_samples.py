"""Decide from the outcomes whether a column of tumour and normal labels describes samples or patients."""

import numpy as np
import pandas as pd

from mdjl_cli.errors import SettingNotice
from mdjl_cli.formatting import format_count
from mdjl_cli.io.identifiers.sample_types import Rank, classify_label, contrasts_tumour_and_normal
from mdjl_cli.io.join import apply_exclusions
from mdjl_cli.io.load_log import LoadLog
from mdjl_cli.io.parsed_tables import ParsedTables
from mdjl_cli.io.remedies import format_setting
from mdjl_cli.io.tables.sheet import match_columns
from mdjl_cli.patients import Outcomes, Study

MIN_EXCESS_TIE_FRACTION = 0.5


def exclude_matched_normals(study: Study, contents: ParsedTables, log: LoadLog) -> Study:
    """Exclude IDs labelled normal if they repeat the outcomes of IDs labelled tumour; else add a notice.

    A column such as a resection margin has the same labels, but each of its rows has an outcome of its own.
    """
    for name, column in study.patients.metadata.items():
        parsed = contents.metadata.get(str(name)) or contents.covariates[str(name)]
        options = parsed.sheet.source.options
        if column.dtype != object or options.sample_type or match_columns(options.ignore, str(name)):
            continue
        if not contrasts_tumour_and_normal(labels := set(column.dropna())):
            continue
        is_normal = column.isin(
            [label for label in labels if classify_label(label) >= Rank.NORMAL]
        ).to_numpy()
        if study.outcomes is not None and _has_matched_outcomes(study.outcomes, is_normal):
            log.exclude_patients(
                f"as normal tissue in {name!r}, with a tumour's outcome",
                study.patients.ids[is_normal].tolist(),
                f"{format_setting('dataset.ignore', [str(name)])} dataset.replicates=distinct",
            )
        elif is_normal.any():
            message = (
                f"{name!r} labels {format_count(int(is_normal.sum()), 'patient')} as normal, and they are "
                "kept. If it is the sample type, set dataset.sample_type to the tumour's label."
            )
            log.notices.append(SettingNotice(message, "dataset.sample_type"))
    return apply_exclusions(study, log)


def _has_matched_outcomes(outcomes: Outcomes, is_normal: np.ndarray) -> bool:
    """Return whether normal rows tie with a tumour row's outcome far more often than tumour rows do."""
    keys = pd.MultiIndex.from_arrays([outcomes.time, outcomes.event])
    normal, tumour = keys[is_normal], keys[~is_normal]
    if normal.empty or tumour.empty:
        return False
    return bool(normal.isin(tumour).mean() - tumour.duplicated(keep=False).mean() >= MIN_EXCESS_TIE_FRACTION)
