"""Discrimination metrics. A higher risk predicts an earlier event; only equal risks tie."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.censoring import ObservationWeights
from mdjl_cli.stats.competing_risks import estimate_curve
from mdjl_cli.stats.kaplan_meier import KaplanMeier
from mdjl_cli.stats.risk_sets import RiskSets, encode_strata
from mdjl_cli.stats.score import Score, make_undefined_score

NO_PAIRS = "no patient is known to have outlived another's event"
NOT_FINITE = "some risks are not finite"
EVENTS_PER_BLOCK = 512
MIN_WEIGHT = 1e-12


def c_index(outcomes: Outcomes, risk: np.ndarray) -> Score:
    """Compute Harrell's C: the proportion of comparable pairs that are concordant.

    An event is compared with the patients of its risk set, so competing events count as censored.
    """
    if not np.isfinite(risk).all():
        return make_undefined_score(NOT_FINITE)
    if outcomes.entry is not None or outcomes.stratum is not None:  # lifelines supports neither
        value = compute_jackknife_concordance(outcomes, risk).value
        return make_undefined_score(NO_PAIRS) if np.isnan(value) else Score(value)
    from lifelines.utils import concordance_index

    try:
        return Score(float(concordance_index(outcomes.time, -risk, outcomes.event)))
    except ZeroDivisionError:
        return make_undefined_score(NO_PAIRS)


def _iterate_pair_blocks(
    outcomes: Outcomes, risk: np.ndarray, exit_weights: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield blocks of event rows, with (events, patients) matrices of comparable and concordant pairs.

    With `exit_weights`, an event is also compared with the earlier competing events of its stratum, each
    weighted relative to the event.
    """
    time, event = outcomes.time, outcomes.event
    risk_sets = RiskSets(outcomes)
    events = np.flatnonzero(event)
    for start in range(0, len(events), EVENTS_PER_BLOCK):
        rows = events[start : start + EVENTS_PER_BLOCK]
        event_time, event_risk = time[rows, None], risk[rows, None]
        comparable = (risk_sets.compute_member_mask(rows) & ~((time == event_time) & event)).astype(
            np.float32
        )
        if exit_weights is not None and outcomes.competing is not None:
            strata = encode_strata(outcomes)
            is_earlier = outcomes.competing & (time < event_time) & (strata == strata[rows, None])
            comparable += is_earlier * exit_weights / np.maximum(exit_weights[rows, None], MIN_WEIGHT)
        concordant = (event_risk > risk) + np.float32(0.5) * (event_risk == risk)
        yield rows, comparable, comparable * concordant


class Concordance(NamedTuple):
    """Harrell's C with the jackknife terms of its standard error.

    Attributes:
        value: NaN where no pair is comparable or a risk is not finite.
        influence: (n,) the derivative of `value` in each patient's weight. The sum of squares is the
            infinitesimal jackknife's variance, which R's `survival::concordance` reports.
    """

    value: float
    influence: np.ndarray


def compute_jackknife_concordance(outcomes: Outcomes, risk: np.ndarray) -> Concordance:
    """Compute each patient's jackknife influence on Harrell's C, which lifelines does not provide."""
    comparable, concordant = np.zeros((2, len(outcomes)))  # the pairs that each patient is part of
    for rows, comparable_pairs, concordant_pairs in _iterate_pair_blocks(outcomes, risk):
        for counts, pairs in [(comparable, comparable_pairs), (concordant, concordant_pairs)]:
            counts += pairs.sum(axis=0)
            counts[rows] += pairs.sum(axis=1)
    if not comparable.any() or not np.isfinite(risk).all():
        return Concordance(np.nan, np.full(len(outcomes), np.nan))
    value = concordant.sum() / comparable.sum()
    n_pairs = comparable.sum() / 2
    return Concordance(float(value), (concordant - value * comparable) / n_pairs)


def uno_c(reference: KaplanMeier, outcomes: Outcomes, risk: np.ndarray, until: float) -> Score:
    """Compute Uno's C for events before `until`; with competing events, that of Wolbers et al. (2014).

    See `ObservationWeights` for `reference`.
    """
    exit_weights = ObservationWeights(outcomes, reference).at_exit
    weights = exit_weights**2 * (outcomes.time < until)
    comparable = concordant = 0.0
    for rows, comparable_pairs, concordant_pairs in _iterate_pair_blocks(outcomes, risk, exit_weights):
        comparable += weights[rows] @ comparable_pairs.sum(axis=1)
        concordant += weights[rows] @ concordant_pairs.sum(axis=1)
    return Score(concordant / comparable) if comparable else make_undefined_score(NO_PAIRS)


def compute_placements(
    risk: np.ndarray, reference_risk: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return for each of `risk` the weighted fraction of `reference_risk` below it. A tie counts half."""
    order = np.argsort(reference_risk)
    cumulative_weights = np.cumsum(np.ones(len(reference_risk)) if weights is None else weights[order])
    fractions = np.concatenate([[0], cumulative_weights / cumulative_weights[-1]])
    below, not_above = (np.searchsorted(reference_risk[order], risk, side) for side in ("left", "right"))
    return (fractions[below] + fractions[not_above]) / 2


def weigh_concordant_pairs(
    risk: np.ndarray, weights: np.ndarray, other_weights: np.ndarray, strata: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weigh each patient's pairs with the others of their stratum. All matrices are (n, times).

    Returns:
        The sum of `weights` times `other_weights` over the others with a lower risk, where a tie counts
        half, and that over all others.
    """
    lower, total = np.zeros((2, *weights.shape))
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        rows = rows[np.argsort(risk[rows])]
        cumulative = np.cumulative_sum(other_weights[rows], axis=0, include_initial=True)
        below, not_above = (np.searchsorted(risk[rows], risk[rows], side) for side in ("left", "right"))
        lower[rows], total[rows] = (cumulative[below] + cumulative[not_above]) / 2, cumulative[-1]
    return weights * lower, weights * total


def time_dependent_auc(
    reference: KaplanMeier, outcomes: Outcomes, risk: np.ndarray, times: np.ndarray
) -> Score:
    """Compute the cumulative/dynamic AUC, averaged over `times` with the observed event probabilities."""
    event_probabilities = -np.diff(estimate_curve(outcomes).get_survival(times), prepend=1.0)
    has_events = event_probabilities > 0
    if not has_events.any():
        return make_undefined_score("no event by the last horizon")
    cases, controls = ObservationWeights(outcomes, reference).compute_status_weights(times[has_events])
    concordant, pairs = weigh_concordant_pairs(risk, cases, controls, encode_strata(outcomes))
    is_defined = pairs.any(axis=0)
    if not is_defined.any():
        return make_undefined_score(NO_PAIRS)
    areas = concordant.sum(axis=0)[is_defined] / pairs.sum(axis=0)[is_defined]
    return Score(float(np.average(areas, weights=event_probabilities[has_events][is_defined])))
