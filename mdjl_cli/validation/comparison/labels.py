"""Give each validation a short label that distinguishes it from the others."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from mdjl_cli.settings.overrides import flatten_settings, format_override
from mdjl_cli.validation.record import ValidationRecord

IGNORED_SETTINGS = ("cohorts", "subgroups", "times", "treatment", "risk_groups")  # they change no risk


def label_records(records: Sequence[ValidationRecord]) -> dict[str, ValidationRecord]:
    """Label each record by its model, followed by the settings in which records of that model differ."""
    labelled: dict[str, ValidationRecord] = {}
    counts: Counter[str] = Counter()
    settings = [flatten_settings(record.settings) | {"training": record.training} for record in records]
    for record, own in zip(records, settings, strict=True):
        peers = [values for peer, values in zip(records, settings, strict=True) if peer.model == record.model]
        differences = [
            f"{key.removeprefix('model.')}={_format_value(own[key])}"
            for key in own
            if key not in IGNORED_SETTINGS and any(key in peer and peer[key] != own[key] for peer in peers)
        ]
        label = " ".join([record.model, *differences])
        counts[label] += 1
        labelled[label if counts[label] == 1 else f"{label} ({counts[label]})"] = record
    return labelled


def _format_value(value: Any) -> str:
    return PurePath(value).name if isinstance(value, str) else format_override(value)
