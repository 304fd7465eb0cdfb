"""Inverse probability weights, which correct a metric for censoring and for delayed entry."""

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.competing_risks import merge_causes
from mdjl_cli.stats.kaplan_meier import KaplanMeier
from mdjl_cli.stats.risk_sets import RiskSets


class ObservationWeights:
    """The inverse probability that a patient of `outcomes` is under observation at a time.

    For right-censored outcomes it comes from the censoring curve of `reference`. With delayed entry or
    competing events it is n S(t-) / Y(t), for the all-cause Kaplan-Meier curve S and the number at risk Y of
    `outcomes` themselves, so that the weighted patients reproduce their Aalen-Johansen estimate. Entry and
    censoring are assumed to be independent of the outcome, the risk and the stratum.

    Attributes:
        at_exit: (n,) the weight at each patient's own time.
    """

    def __init__(self, outcomes: Outcomes, reference: KaplanMeier | None = None) -> None:
        self._outcomes = outcomes
        self._is_right_censored = outcomes.entry is None and outcomes.competing is None
        if reference is None or not self._is_right_censored:
            reference = KaplanMeier(merge_causes(outcomes))
        self._reference = reference
        if self._is_right_censored:
            self.at_exit = reference.compute_censoring_weights(outcomes.time)
        else:
            self.at_exit = self._compute_weights_after(np.nextafter(outcomes.time, -np.inf))

    def _compute_weights_after(self, times: np.ndarray) -> np.ndarray:
        """Compute the weight of a patient who is at risk immediately after each of `times`."""
        if self._is_right_censored:
            return self._reference.compute_censoring_weights(times)
        n_at_risk = self._reference.count_at_risk(np.nextafter(times, np.inf))
        return len(self._outcomes) * self._reference.get_survival(times) / np.maximum(n_at_risk, 1)

    def compute_status_weights(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the (n, times) weights of cases and of controls; 0 where a patient is not one.

        A case has had the event by the time. A control is still at risk, or has had a competing event.
        """
        outcomes = self._outcomes
        exit_weights = (outcomes.time[:, None] <= times) * self.at_exit[:, None]
        is_at_risk = RiskSets(outcomes).compute_mask(np.nextafter(times, np.inf)).T
        controls = is_at_risk * self._compute_weights_after(times)
        if outcomes.competing is not None:
            controls += exit_weights * outcomes.competing[:, None]
        return exit_weights * outcomes.event[:, None], controls


def compute_population_weights(outcomes: Outcomes, horizon: float) -> np.ndarray:
    """Compute (n,) weights that undo the over-representation of long survivors under delayed entry."""
    if outcomes.entry is None:
        return np.ones(len(outcomes))
    cases, controls = ObservationWeights(outcomes).compute_status_weights(np.array([float(horizon)]))
    weights = (cases + controls)[:, 0]
    return weights if weights.any() else np.ones(len(outcomes))
