"""Format times and endpoints for axis labels and report text."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mdjl_cli.patients import DAYS_PER_UNIT, Endpoint, Outcomes


@dataclass(frozen=True)
class TimeAxis:
    """Converts a cohort's times to years for display, or leaves them unchanged if `unit` is None.

    Attributes:
        unit: the cohort's time unit: a key of `DAYS_PER_UNIT`, or None.
        endpoint: the survival endpoint.
        competing: whether there are competing events, so that curves show the cumulative incidence.

    Example:
        >>> TimeAxis("months").format_time(30)
        '2.5 years'
    """

    unit: str | None
    endpoint: Endpoint = field(default_factory=Endpoint)
    competing: bool = False

    @classmethod
    def from_outcomes(cls, outcomes: Outcomes) -> Self:
        """Build the axis for the time unit, endpoint and design of `outcomes`."""
        return cls(outcomes.unit, outcomes.endpoint, outcomes.competing is not None)

    def convert_survival(self, survival: np.ndarray) -> np.ndarray:
        """Convert probabilities of not having had the event to the quantity that `curve_label` names."""
        return 1 - survival if self.competing else survival

    def convert_time[Times: (float, np.ndarray)](self, time: Times) -> Times:
        """Convert `time` from the cohort's unit to `display_unit`."""
        return time * DAYS_PER_UNIT[self.unit] / DAYS_PER_UNIT["years"] if self.unit else time

    def format_time(self, time: float) -> str:
        """Format `time`, given in the cohort's unit, as "2.5 years", or as "time 30" if `unit` is None."""
        if not self.unit:
            return f"time {time:.6g}"
        years = f"{round(self.convert_time(time), 2) or self.convert_time(time):.3g}"
        return f"{years} year{'' if years == '1' else 's'}"

    @property
    def display_unit(self) -> str:
        """The unit of the values that `convert_time` returns."""
        return "years" if self.unit else "unit not stated"

    @property
    def label(self) -> str:
        """The time axis label."""
        return f"Time ({self.display_unit})"

    @property
    def survival_label(self) -> str:
        """The survival probability axis label, such as "Overall survival"."""
        name = self.endpoint.name
        is_standard_endpoint = name.endswith((" survival", " interval"))
        return name[0].upper() + name[1:] if is_standard_endpoint else f"Event-free ({name})"

    @property
    def curve_label(self) -> str:
        """The probability axis label: `survival_label`, or the cumulative incidence of the event."""
        return f"Cumulative incidence of {self.endpoint.event}" if self.competing else self.survival_label

    @property
    def estimator_name(self) -> str:
        """The nonparametric estimator of the quantity that `curve_label` names."""
        return "Aalen-Johansen" if self.competing else "Kaplan-Meier"

    @property
    def event_plural(self) -> str:
        """The plural of the event, such as "deaths"."""
        return f"{self.endpoint.event}s"
