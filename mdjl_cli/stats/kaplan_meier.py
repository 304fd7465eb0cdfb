"""The Kaplan-Meier estimator of the survival and censoring distributions."""

from dataclasses import replace

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.risk_sets import RiskSets
from mdjl_cli.stats.score import ALPHA, NORMAL_QUANTILE

MEDIAN_TOLERANCE = 1e-12


def evaluate_step_function(
    times: np.ndarray, values: np.ndarray, at: np.ndarray | float, start: float
) -> np.ndarray:
    """Evaluate at `at` the function that is `values[k]` from sorted `times[k]` on, and `start` before."""
    return np.concatenate([[start], values])[np.searchsorted(times, at, side="right")]


class KaplanMeier:
    """The Kaplan-Meier curves of a set of patients.

    Where an event and a censoring share a time, the event comes first. Past the last of `times` every
    curve keeps its last value. Delayed entry is respected, strata are pooled and competing events are
    censored; `estimate_curve` selects the Aalen-Johansen estimator for those.

    Attributes:
        times: the distinct times of events and censorings, sorted. The curves step only there.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        time, event = outcomes.time, outcomes.event
        self._risk_sets = RiskSets(outcomes)
        self._n_events = np.count_nonzero(event)
        self.times, time_index, n_exits = np.unique(time, return_inverse=True, return_counts=True)
        events = np.bincount(time_index, weights=event)
        n_at_risk = self.count_at_risk(self.times)
        remaining = np.maximum(n_at_risk - events, 1)
        self._survival = np.cumprod(1 - events / n_at_risk)
        self._greenwood = np.cumsum(events / (n_at_risk * remaining))
        self._is_exhausted = self._survival[-1:] == 0
        self._uncensored = np.cumprod(1 - (n_exits - events) / remaining)

    def get_survival(self, at: np.ndarray | float) -> np.ndarray:
        """Return the probability of being event-free after each of `at`."""
        return evaluate_step_function(self.times, self._survival, at, 1.0)

    def get_incidence(self, at: np.ndarray | float) -> np.ndarray:
        """Return the probability of the event by each of `at`."""
        return 1 - self.get_survival(at)

    def get_standard_error(self, at: np.ndarray | float) -> np.ndarray:
        """Return Greenwood's standard error of the survival probability at each of `at`."""
        return self.get_survival(at) * np.sqrt(evaluate_step_function(self.times, self._greenwood, at, 0.0))

    def compute_band(self, at: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Return the pointwise 95% limits of the survival probability, computed on the log(-log) scale."""
        survival = self.get_survival(at)
        is_interior = (survival > 0) & (survival < 1)
        interior_survival = np.where(is_interior, survival, 0.5)
        power = np.exp(
            NORMAL_QUANTILE * self.get_standard_error(at) / (-interior_survival * np.log(interior_survival))
        )
        return survival**power, survival ** (1 / power)

    def compute_interval(self, at: float) -> tuple[float, float, float]:
        """Return the survival probability at `at` with its 95% limits, which are binomial at 0 and 1."""
        survival = float(self.get_survival(at))
        if survival == 1:
            n_at_risk = int(self.count_at_risk(np.asarray(at))) or 1
            return survival, (ALPHA / 2) ** (1 / n_at_risk), survival
        if survival == 0:
            return survival, survival, 1 - (ALPHA / 2) ** (1 / self._n_events)
        low, high = self.compute_band(at)
        return survival, float(low), float(high)

    def count_at_risk(self, at: np.ndarray) -> np.ndarray:
        """Return the number of patients at risk at each of `at`."""
        return self._risk_sets.count_at_risk(at)

    def is_identified(self, at: np.ndarray | float) -> np.ndarray:
        """Return whether survival at `at` is identified: follow-up reaches it, or the curve has reached 0."""
        return (at <= self.times[-1]) | self._is_exhausted[0]

    def compute_censoring_weights(self, at: np.ndarray | float) -> np.ndarray:
        """Return the inverse probability of being uncensored by `at`; 0 where that probability is 0."""
        uncensored = evaluate_step_function(self.times, self._uncensored, at, 1.0)
        return np.divide(1, uncensored, out=np.zeros_like(uncensored), where=uncensored > 0)

    def find_median(self) -> float:
        """Return the first time at which survival is at most 0.5; NaN if there is none."""
        reached = self.times[self._survival <= 0.5 + MEDIAN_TOLERANCE]
        return float(reached[0]) if len(reached) else np.nan


def compute_median_follow_up(outcomes: Outcomes) -> float:
    """Compute the median follow-up by reverse Kaplan-Meier; NaN if too few patients are censored.

    The median of the observed times is shorter, because an early event ends a patient's observation.
    """
    return KaplanMeier(replace(outcomes, event=~outcomes.has_any_event, competing=None)).find_median()
