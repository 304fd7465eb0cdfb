"""Decode an event column into event indicators."""

import re
from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.formatting import format_examples, truncate_text
from mdjl_cli.io.outcomes import names
from mdjl_cli.io.remedies import format_missing_values, format_setting
from mdjl_cli.io.tables.cells import normalize_level
from mdjl_cli.io.tables.sheet import Sheet

STATUS_LABELS = dict.fromkeys(["dead", "deceased", "died", "death", "event"], True) | dict.fromkeys(
    ["alive", "living", "censored", "censor"], False
)
FLAGS = {"1": True, "true": True, "t": True, "0": False, "false": False, "f": False}
ANSWERS = {"yes": True, "y": True, "no": False, "n": False}
DEAD = re.compile(r"(\d ?[:=] ?)?(dead|deceased|died|death|expired|dod|doc)\b")
LIVING = re.compile(r"(\d ?[:=] ?)?(alive|living|ned|awd)\b")
CENSORING = re.compile(r"(\d ?[:=] ?)?(censor|lost|ltfu?\b|withdr|no(ne|t)?\b|.*free$)")
OTHER_CAUSE = re.compile(r"\b(other|unrelated|non|not|without|doc)\b|noncancer|free\b")
DISEASE_CAUSE = re.compile(r"\b(disease|cancer|tumou?r|dod)\b")
SENTINEL_CODE = re.compile(r"9+|-\d+")
MIN_MISSING_COUNT, MIN_MISSING_FRACTION = 3, 0.1
# Under these names, 1 may denote either the event or its absence.
AMBIGUOUS_EVENT_NAME = re.compile(
    "[cz]ens|cnsr|alive|living|survived|survivor|(survival|free)$|^(not?|without)(event|dea|died|re[lc]|prog)"
)
# "Yes" denotes the event under these names, but is ambiguous under `OS` or `status`.
YES_NO_EVENT_NAME = re.compile("death|dead|died|deceased|event|relaps|recurr|progress|metast")
# A legend entry in a header such as `status (0=dead, 1=alive)` or `status (dead: 0)`.
CODE_FIRST = re.compile(r"(?<![\w.])(?P<code>\d) ?[=:] ?(?P<label>[a-z][a-z -]*)")
LABEL_FIRST = re.compile(r"(?P<label>[a-z][a-z -]*)[=:] ?(?P<code>\d)\b")


class Status(Enum):
    """How a patient's follow-up ended."""

    EVENT = auto()
    COMPETING = auto()
    CENSORED = auto()


class Events(NamedTuple):
    """A parsed event column.

    Attributes:
        values: 1, 0 or NaN per row.
        competing: true per row with a competing event, where `values` is 0.
        codes: the distinct codes of each status.
        from_flags: whether the coding relies on the convention 1 = event, not on labels or a setting.
    """

    values: np.ndarray
    competing: np.ndarray
    codes: dict[Status, list[str]]
    from_flags: bool

    @property
    def has_vital_labels(self) -> bool:
        """Whether any code is a label such as `dead` or `alive`."""
        return any(is_vital_status(code) for codes in self.codes.values() for code in codes)

    def describe_codes(self) -> str:
        """Format the codes of each status for the data check."""
        event, competing, censored = (format_examples(self.codes[status], 6) for status in Status)
        censored = censored or ("an empty cell" if (self.values[~self.competing] == 0).any() else "absent")
        competing_clause = f", a competing event is {competing}" if competing else ""
        return f"an event is {event or 'absent'}{competing_clause} and censored is {censored}"


def is_vital_status(code: str) -> bool:
    """Return whether `code` is a vital status label such as `dead` or `alive`."""
    return bool(DEAD.match(code) or LIVING.match(code))


def parse_event_code(code: str) -> bool | None:
    """Return whether `code` (`dead`, `1`, `1:DECEASED`) conventionally denotes an event; None if unknown."""
    flag, _, label = (part.strip() for part in code.partition(":"))
    return STATUS_LABELS.get(label or flag, (FLAGS | ANSWERS).get(flag))


def is_disease_death(code: str) -> bool:
    """Return whether `code` is a label such as `died of disease`."""
    return bool(DEAD.match(code) and DISEASE_CAUSE.search(code) and not OTHER_CAUSE.search(code))


def has_causes_of_death(codes: Collection[str | None]) -> bool:
    """Return whether `codes` distinguish death from the disease and death from other causes."""
    deaths = [code for code in set(codes) if code and DEAD.match(code)]
    return any(map(is_disease_death, deaths)) and any(map(OTHER_CAUSE.search, deaths))


def read_events(sheet: Sheet, column: int, is_disease_specific: bool = False) -> Events:
    """Decode the event `column` of `sheet`; raise `MdjlError` if a code is ambiguous.

    Args:
        is_disease_specific: whether the event is death from the disease, if the labels state causes.
    """
    options, levels = sheet.source.options, sheet.get_levels(column)
    distinct_codes = sorted({code for code in levels if code is not None})
    location = f"{sheet.source.path}: {sheet.header[column]!r} holds {format_examples(distinct_codes, 6)}"
    competing_codes = [code for code in distinct_codes if _matches_any(code, options.competing_value or [])]
    if options.event_value:
        event_codes = [code for code in distinct_codes if _matches_any(code, options.event_value)]
    elif is_disease_specific and has_causes_of_death(distinct_codes):
        event_codes = list(filter(is_disease_death, distinct_codes))
    else:
        event_codes = _infer_event_codes(sheet, column, sorted(set(distinct_codes) - set(competing_codes)))
    other_codes = [code for code in distinct_codes if code not in (*event_codes, *competing_codes)]
    if options.event_value and not event_codes and len(other_codes) > 1:
        raise MdjlError(
            f"{sheet.source.path}: {sheet.header[column]!r} never holds "
            f"{format_examples(options.event_value)}. Choose dataset.event_value from "
            f"{format_examples(distinct_codes, 6)}, or select another column with dataset.event_column.",
            setting="dataset.event_value",
        )
    if shared_codes := sorted(set(event_codes) & set(competing_codes)):
        raise MdjlError(
            f"{location}; one value cannot be both the event and a competing event. Remove "
            f"{format_examples(shared_codes)} from dataset.competing_value.",
            setting="dataset.competing_value",
        )
    _reject_sentinel_codes(sheet, column, other_codes, location)
    if not competing_codes and options.competing_value != []:
        competing_codes = _infer_competing_codes(sheet, other_codes, location)
    return Events(
        np.array([np.nan if code is None else code in event_codes for code in levels], dtype=float),
        np.array([code in competing_codes for code in levels]),
        {
            Status.EVENT: event_codes,
            Status.COMPETING: competing_codes,
            Status.CENSORED: [code for code in other_codes if code not in competing_codes],
        },
        from_flags=not options.event_value and not any(map(is_vital_status, distinct_codes)),
    )


def _infer_event_codes(sheet: Sheet, column: int, codes: list[str]) -> list[str]:
    name = sheet.header[column]
    indicators = {code: _parse_unambiguous_code(code, name) for code in codes}
    if ambiguous_codes := [code for code in codes if indicators[code] is None]:
        patient = sheet.samples[sheet.get_levels(column).index(ambiguous_codes[0])].patient
        competing_hint = ", and dataset.competing_value to the competing events ([] censors them)"
        raise MdjlError(
            f"{sheet.source.path}: {name!r} holds {format_examples(codes, 6)}, and the code "
            f"{truncate_text(ambiguous_codes[0], 40)!r} (patient {patient}) is ambiguous. Set "
            f"dataset.event_value to the value that denotes the event{competing_hint * (len(codes) > 2)}.",
            setting="dataset.event_value",
        )
    return [code for code in codes if indicators[code]]


def _reject_sentinel_codes(sheet: Sheet, column: int, codes: list[str], location: str) -> None:
    name, sentinels = sheet.header[column], list(filter(SENTINEL_CODE.fullmatch, codes))
    if sentinels and len(codes) > 1 and sheet.source.get_missing_codes(name) is None:
        raise MdjlError(
            f"{location}, of which {sentinels[0]} may mean unknown. If so, set "
            f"{format_missing_values(sheet.source, name, sentinels)}; if it means censored, set "
            f"{format_missing_values(sheet.source, name, [])}.",
            setting="dataset.missing_values",
        )


def _infer_competing_codes(sheet: Sheet, codes: list[str], location: str) -> list[str]:
    """Return the deaths among `codes`, which are not the event. Raise if another may be a third status."""
    deaths = [code for code in codes if DEAD.match(code) or "compet" in code]
    survivals = [code for code in codes if code not in deaths and not SENTINEL_CODE.fullmatch(code)]
    unknown = [
        code
        for code in survivals
        if not (LIVING.match(code) or CENSORING.match(code) or parse_event_code(code) is False)
    ]
    if configured := sheet.source.options.competing_value:
        if deaths or len(survivals) > 1:  # otherwise, no patient of this table had a competing event
            raise MdjlError(
                f"{location}, and never {format_examples(configured)}. Choose dataset.competing_value from "
                f"{format_examples(codes, 6)}, or set it to [].",
                setting="dataset.competing_value",
            )
    elif unknown and len(survivals) > 1:
        raise MdjlError(
            f"{location}, of which {format_examples(unknown, 6)} may be censoring or a competing event. List "
            "the competing events in dataset.competing_value, or censor them with "
            "'dataset.competing_value=[]'.",
            setting="dataset.competing_value",
        )
    return deaths


def resolve_missing_events(sheet: Sheet, column: int, events: Events, has_time: np.ndarray) -> Events:
    """Resolve the empty cells of a `column` that has only event codes, which may denote censoring."""
    options = sheet.source.options
    patient_events = pd.Series(events.values[has_time]).groupby(np.array(sheet.patients)[has_time]).max()
    missing_count = int(patient_events.isna().sum())
    has_only_events = events.codes[Status.EVENT] and not events.codes[Status.CENSORED]
    if not has_only_events or missing_count < max(
        MIN_MISSING_COUNT, MIN_MISSING_FRACTION * len(patient_events)
    ):
        return events
    if options.missing_times:
        return events
    if not options.event_value:
        event_code = sheet.cells[np.argmax(events.values == 1), column]
        raise MdjlError(
            f"{sheet.source.path}: {sheet.header[column]!r} has only event codes, and is empty for "
            f"{missing_count} of {len(patient_events)} patients with a time. If they are censored, set "
            f"{format_setting('dataset.event_value', event_code)}; if their outcome is unknown, set "
            "dataset.missing_times=leave_out.",
            setting="dataset.event_value",
        )
    return events._replace(values=np.where(has_time, np.nan_to_num(events.values), events.values))


def _parse_unambiguous_code(code: str, name: str) -> bool | None:
    flag, _, label = (part.strip() for part in code.partition(":"))
    if (label or flag) in STATUS_LABELS:
        return STATUS_LABELS[label or flag]
    if names.is_event_name(name) and is_vital_status(code):  # overall survival counts any cause
        return DEAD.match(code) is not None
    if legend := _parse_legend(name):
        return legend.get(flag)
    title = names.strip_legend(name)
    if AMBIGUOUS_EVENT_NAME.search(title):
        return None
    return (FLAGS | ANSWERS if YES_NO_EVENT_NAME.search(title) else FLAGS).get(flag)


def _parse_legend(name: str) -> dict[str, bool | None]:
    """Parse the code legend in the header `name`. If it defines only 0 or 1, the other is the opposite."""
    entries = list(CODE_FIRST.finditer(name.lower())) or list(LABEL_FIRST.finditer(name.lower()))
    legend = {entry["code"]: _parse_legend_label(entry["label"].strip(), name) for entry in entries}
    for code, other in ("01", "10"):
        if list(legend) == [code] and legend[code] is not None:
            legend[other] = not legend[code]
    return legend


def _parse_legend_label(label: str, name: str) -> bool | None:
    if label in ANSWERS:
        title = names.strip_legend(name)
        return (
            ANSWERS[label]
            if YES_NO_EVENT_NAME.search(title) and not AMBIGUOUS_EVENT_NAME.search(title)
            else None
        )
    subject = re.sub("^(not?|non)[ -]", "", label)
    is_event = STATUS_LABELS.get(
        subject, True if re.fullmatch("relapse|recurrence|progression", subject) else None
    )
    return is_event if is_event is None or subject == label else not is_event


def _matches_any(code: str, values: list[str]) -> bool:
    """Return whether `code` is in `values`; both `1` and `Deceased` match `1:deceased`."""
    return any(part.strip() in map(normalize_level, values) for part in (code, *code.split(":")))
