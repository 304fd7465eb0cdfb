"""The Aalen-Johansen estimator of cumulative incidence, and Gray's test."""

from dataclasses import replace

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.groups import compute_chi_square_p, encode_groups
from mdjl_cli.stats.kaplan_meier import KaplanMeier, evaluate_step_function
from mdjl_cli.stats.risk_sets import RiskSets, encode_strata
from mdjl_cli.stats.score import Score


def select_competing_events(outcomes: Outcomes) -> Outcomes:
    """Return `outcomes` with the competing event as the event, and the event of interest censored."""
    assert outcomes.competing is not None
    return replace(outcomes, event=outcomes.competing, competing=None)


def merge_causes(outcomes: Outcomes) -> Outcomes:
    """Return `outcomes` with an event of any cause as the event."""
    return replace(outcomes, event=outcomes.has_any_event, competing=None)


class AalenJohansen(KaplanMeier):
    """The cumulative incidence of the event in the presence of competing events.

    "Survival" in every method is 1 minus the cumulative incidence: the probability of not having had the
    event of interest, which includes having had a competing event.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        super().__init__(merge_causes(outcomes))
        self._n_events = np.count_nonzero(outcomes.event)
        events = np.bincount(np.searchsorted(self.times, outcomes.time), weights=outcomes.event)
        n_at_risk = self.count_at_risk(self.times)
        previous_survival = np.concatenate([[1.0], self._survival[:-1]])
        increments = previous_survival * events / n_at_risk
        incidence = np.cumsum(increments)
        # The delta-method variance, expanded into cumulative sums by powers of the incidence at each time.
        greenwood = np.diff(self._greenwood, prepend=0.0)
        covariance = increments / n_at_risk
        binomial = covariance * previous_survival * (1 - events / n_at_risk)
        self._variance = (
            incidence**2 * self._greenwood
            - 2 * incidence * np.cumsum(incidence * greenwood + covariance)
            + np.cumsum(incidence**2 * greenwood + binomial + 2 * incidence * covariance)
        ).clip(min=0)
        self._survival = (1 - incidence).clip(min=0)

    def get_standard_error(self, at: np.ndarray | float) -> np.ndarray:
        """Return the delta-method standard error of the cumulative incidence at each of `at`."""
        return np.sqrt(evaluate_step_function(self.times, self._variance, at, 0.0))


def estimate_curve(outcomes: Outcomes) -> KaplanMeier:
    """Estimate the observed curve: Aalen-Johansen with competing events, else Kaplan-Meier."""
    return KaplanMeier(outcomes) if outcomes.competing is None else AalenJohansen(outcomes)


def compute_gray_p(outcomes: Outcomes, groups: np.ndarray) -> Score:
    """Compute the p-value of Gray's (1988) stratified test of equal cumulative incidence in `groups`.

    Args:
        groups: (n,) a mask, or any labels.
    """
    return compute_chi_square_p(*compute_gray_terms(outcomes, groups))


def compute_gray_terms(outcomes: Outcomes, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute Gray's score, and its covariance, per distinct label of `groups`."""
    indicators = encode_groups(groups)
    group_count = indicators.shape[1]
    score, variance = np.zeros(group_count), np.zeros((group_count, group_count))
    strata = encode_strata(outcomes)
    for stratum in np.unique(strata[outcomes.event]):
        members = strata == stratum
        stratum_score, stratum_variance = _compute_stratum_terms(outcomes.take(members), indicators[members])
        score += stratum_score
        variance += stratum_variance
    return score, variance


def _divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _shift_forward(values: np.ndarray, start: float) -> np.ndarray:
    """Return the left limits of the step functions `values`, whose rows are times."""
    return np.concatenate([np.full_like(values[:1], start), values[:-1]])


def _compute_stratum_terms(outcomes: Outcomes, indicators: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the score vector and its covariance in one stratum. Matrices below are (times, groups)."""
    times = np.unique(outcomes.time[outcomes.has_any_event])

    def count_exits(mask: np.ndarray) -> np.ndarray:
        counts = np.zeros((len(times), indicators.shape[1]))
        np.add.at(counts, np.searchsorted(times, outcomes.time[mask]), indicators[mask])
        return counts

    events, competing = count_exits(outcomes.event), count_exits(outcomes.has_any_event & ~outcomes.event)
    at_risk = np.column_stack([RiskSets(outcomes.take(mask)).count_at_risk(times) for mask in indicators.T])
    survival = np.cumprod(1 - _divide_or_zero(events + competing, at_risk), axis=0)
    previous_survival = _shift_forward(survival, 1.0)
    incidence = np.cumsum(previous_survival * _divide_or_zero(events, at_risk), axis=0)
    sizes = _divide_or_zero(at_risk, previous_survival)  # the group sizes in the absence of any event
    total_size, total_events = sizes.sum(axis=1, keepdims=True), events.sum(axis=1, keepdims=True)
    subdistribution_sizes = sizes * (1 - _shift_forward(incidence, 0.0))
    shares = _divide_or_zero(subdistribution_sizes, subdistribution_sizes.sum(axis=1, keepdims=True))
    score = (events - total_events * shares).sum(axis=0)

    null_increments = _divide_or_zero(total_events, total_size)
    null_complement = 1 - np.cumsum(null_increments, axis=0)
    null_hazard = _divide_or_zero(null_increments, _shift_forward(null_complement, 1.0))
    contrasts = sizes[:, :, None] * (np.eye(len(score)) - _divide_or_zero(sizes, total_size)[:, None, :])
    accumulated = np.cumsum(contrasts * null_hazard[:, :, None], axis=0)
    remaining = accumulated[-1] - accumulated
    ratio = _divide_or_zero(null_complement, survival)[:, None, :]
    event_ties = 1 - _divide_or_zero(total_events - 1, total_size * previous_survival - 1)
    competing_ties = 1 - _divide_or_zero(competing - 1, at_risk - 1)
    martingales = [
        (contrasts + (1 - ratio) * remaining, event_ties * _divide_or_zero(null_increments, sizes)),
        (ratio * remaining, competing_ties * _divide_or_zero(competing, sizes**2)),
    ]
    variance = np.zeros((len(score), len(score)))
    for integrand, variation in martingales:
        variance += np.einsum("tik,tjk,tk->ij", integrand, integrand, variation)
    return score, variance
