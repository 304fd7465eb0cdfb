"""The in-memory form of a study: patients, outcomes and the load report. Patients are rows."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

DAYS_PER_UNIT = {"days": 1.0, "months": 365.25 / 12, "years": 365.25}


@dataclass(frozen=True)
class Patients:
    """Measurements without outcomes.

    Attributes:
        ids: (n,) unique strings.
        views: (n, p) float32 per view. NaN is a missing value; a row of NaN is a missing view.
        features: (p,) unique strings per view.
        clinical: n rows, and only the covariates that the user named. A column is float with NaN for
            missing values, or object with None. Levels are lowercase, so that matching ignores case.
        metadata: n rows of the same form, with every clinical column that does not leak the outcome,
            including the covariates. Each level has its most frequent variant in the file. These columns
            group and describe patients, and are a model's input only if the user names one.
        cohorts: (n,) each patient's source cohort if several were pooled; their values are then on different
            scales, and NaN for a feature that the cohort does not measure.
    """

    ids: np.ndarray
    views: dict[str, np.ndarray]
    features: dict[str, np.ndarray]
    clinical: pd.DataFrame
    metadata: pd.DataFrame
    cohorts: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def clinical_for_display(self) -> pd.DataFrame:
        """`clinical` for display, with the levels written as in `metadata`."""
        return self.metadata[self.clinical.columns]

    def take(self, rows: np.ndarray) -> Self:
        """Select the patients at `rows`, which are indices or a mask."""
        return replace(
            self,
            ids=self.ids[rows],
            views={name: values[rows] for name, values in self.views.items()},
            clinical=self.clinical.iloc[rows],
            metadata=self.metadata.iloc[rows],
            cohorts=None if self.cohorts is None else self.cohorts[rows],
        )


@dataclass(frozen=True)
class Endpoint:
    """The clinical endpoint that defines the event.

    Attributes:
        name: such as "overall survival" or "progression-free interval"; for an endpoint that is not
            recognised, its event column's name.
        event: the noun for one event in messages and labels, such as "death"; its plural adds an s.
    """

    name: str = "overall survival"
    event: str = "death"


@dataclass(frozen=True)
class Outcomes:
    """The time-to-event outcomes of n patients. Subset them with `take`, which retains every field.

    Attributes:
        time: (n,) float64, at least 0. NaN only in a `Study` as read, for a patient without an outcome.
        event: (n,) bool, true where the event was observed.
        unit: a key of `DAYS_PER_UNIT`, or None where neither file nor user states it.
        entry: (n,) float64 delayed entry: a patient is at risk in (entry, time]. None if all enter at once.
        competing: (n,) bool, true where follow-up ended in a competing event; `event` is false there.
            None if the study has no competing events.
        stratum: (n,) str; patients are compared only within a stratum. None if unstratified.
    """

    time: np.ndarray
    event: np.ndarray
    unit: str | None = None
    endpoint: Endpoint = Endpoint()
    entry: np.ndarray | None = None
    competing: np.ndarray | None = None
    stratum: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.time)

    @property
    def has_any_event(self) -> np.ndarray:
        """(n,) bool, true where follow-up ended in the event or in a competing event."""
        event = np.asarray(self.event, dtype=bool)
        return event if self.competing is None else event | self.competing

    def take(self, rows: np.ndarray) -> Self:
        """Select the outcomes at `rows`, which are indices or a mask."""
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **{name: values[rows] for name, values in arrays.items()})


@dataclass(frozen=True)
class DataCheck:
    """The report of how the input files were parsed.

    Attributes:
        short: a few lines with the counts of patients and events, for the terminal.
        long: those lines, then every file, merge and exclusion, with all affected IDs and names.
        notices: warnings to show with the results, such as a corrected death flag.
        inputs: SHA-256 of each file or table read, by a name that does not depend on its path.
        flow: the number of patients read, then the reason and count of each exclusion, in order.
            The first count minus all others is the size of the cohort.
        overview: `long` with each list truncated to one line.
    """

    short: str = ""
    long: str = ""
    notices: list[str] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    flow: list[tuple[str, int]] = field(default_factory=list)
    overview: str = ""


@dataclass(frozen=True)
class Study:
    """The output of the readers: patients sorted by ID, with outcomes if the files have any."""

    name: str
    patients: Patients
    outcomes: Outcomes | None
    data_check: DataCheck = DataCheck()
    simulated: bool = False

    def take(self, rows: np.ndarray) -> Self:
        """Select the patients and outcomes at `rows`, which are indices or a mask."""
        outcomes = None if self.outcomes is None else self.outcomes.take(rows)
        return replace(self, patients=self.patients.take(rows), outcomes=outcomes)
