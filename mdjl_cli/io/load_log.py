"""The log of loaded files, merged records and exclusions."""

import copy
import hashlib
import textwrap
from collections.abc import Collection, Iterable
from itertools import islice

import pandas as pd

from mdjl_cli.files import hash_file
from mdjl_cli.formatting import format_count, truncate_list
from mdjl_cli.io.study import Source
from mdjl_cli.io.tables.files import translate_read_errors
from mdjl_cli.patients import DataCheck

MAX_LISTED_ITEMS = 5000
LINE_WIDTH = 74


class LoadLog:
    """Accumulates the contents of a `DataCheck`.

    Attributes:
        overlap: formatted lines with each table's patient count.
        notices: warnings for the user.
        remaining: the IDs of the patients who have not been excluded.
    """

    def __init__(self) -> None:
        self.overlap: list[str] = []
        self.notices: list[str] = []
        self.remaining: set[str] = set()
        self._files: list[str] = []
        self._changes: list[tuple[str, list[str]]] = []
        self._inputs: dict[str, str] = {}
        self._flow: list[tuple[str, int]] = []

    def copy(self) -> LoadLog:
        """Return an independent copy of the log."""
        duplicate = LoadLog()
        vars(duplicate).update({name: copy.copy(value) for name, value in vars(self).items()})
        return duplicate

    def record_input(self, source: Source, role: str, description: str) -> None:
        """Record that `source` was loaded as `role`, with its SHA-256 hash."""
        name, digest = source.path.name, _hash_source(source)
        has_name_collision = self._inputs.get(name, digest) != digest
        self._inputs[f"{name} ({role})" if has_name_collision else name] = digest
        self._files.append(f"{name}: {role}; {description}")

    def record_skipped_file(self, name: str, reason: str) -> None:
        """Record that the file `name` was skipped for `reason`."""
        self._files.append(f"{name}: skipped; {reason}")

    def record_change(self, location: str, noun: str, action: str, items: Collection[str]) -> None:
        """Record that `action` was applied to `items` of `location`; `noun` names one item."""
        if len(items):
            title = f"{location}: {format_count(len(items), noun)} {action}"
            self._changes.append((title, list(islice(items, MAX_LISTED_ITEMS + 1))))

    def start_flow(self, patients: Iterable[str]) -> None:
        """Initialize the patient flow with the IDs in `patients`."""
        self.remaining = set(patients)
        self._flow = [("found in the files", len(self.remaining))]

    def exclude_patients(self, reason: str, patients: Iterable[str], setting: str = "") -> None:
        """Exclude `patients`, each under the first `reason` that applies; `setting` would restore them."""
        if excluded := self.remaining.intersection(patients):
            self.remaining -= excluded
            self._flow.append((reason, len(excluded)))
            hint = f" (to keep them: {setting})" if setting else ""
            self.record_change("cohort", "patient", f"excluded: {reason}{hint}", sorted(excluded))

    def build_data_check(self, summary: list[str]) -> DataCheck:
        """Build the `DataCheck`, headed by the `summary` lines."""
        if exclusions := self._flow[1:]:
            reasons = "; ".join(f"{count} {reason}" for reason, count in exclusions)
            total = sum(count for _, count in exclusions)
            summary = [*summary, f"Excluded: {format_count(total, 'patient')} ({reasons})"]
        return DataCheck(
            short="\n".join(summary),
            long=self._format_report(summary, item_limit=MAX_LISTED_ITEMS),
            notices=self.notices,
            inputs=self._inputs,
            flow=self._flow,
            overview=self._format_report(summary, item_limit=3),
        )

    def _format_report(self, summary: list[str], item_limit: int) -> str:
        changes = []
        for title, items in self._changes:
            formatted_items = truncate_list(items, item_limit)
            lines = textwrap.wrap(formatted_items, LINE_WIDTH, break_on_hyphens=False, break_long_words=False)
            changes += [title, *(f"    {line}" for line in lines)]
        sections = {
            "Cohort": summary,
            "Notices": self.notices,
            "Files": self._files,
            "Overlap of patients": self.overlap,
            "Merged or excluded": changes,
        }
        return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)


def _hash_source(source: Source) -> str:
    frame = source.frame
    if frame is None:
        with translate_read_errors(source.path):
            return hash_file(source.path)
    digest = hashlib.sha256(repr([list(map(str, axis)) for axis in frame.axes]).encode())
    for name, column in frame.select_dtypes("category").items():
        if column.cat.categories.dtype.kind in "iuf":  # the dtype makes these numbers levels
            digest.update(str(name).encode())
    values = frame.to_numpy()
    if values.dtype.kind not in "biuf":
        values = pd.util.hash_array(values.astype(str).astype(object).ravel())
    digest.update(values.tobytes())
    return digest.hexdigest()
