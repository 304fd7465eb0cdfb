"""Risk groups: the cutoffs, the log-rank test and the hazard ratio. `high` is an (n,) bool mask."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.efron import fit_efron
from mdjl_cli.stats.risk_sets import RiskSets
from mdjl_cli.stats.score import Score, make_undefined_score

RISK_TOLERANCE = 1e-5  # the difference between risks, in their SDs, that counts as rounding error
VARIANCE_TOLERANCE = 1e-10
GROUP_NAMES = {2: ("low", "high"), 3: ("low", "intermediate", "high")}


class HazardRatio(NamedTuple):
    """A hazard ratio with its 95% limits; above 1 when the high-risk group has earlier events.

    It is 0 or infinite, with no interval, when one group has no event while the other is at risk.
    """

    value: float
    low: float = np.nan
    high: float = np.nan

    def scale_error(self, factor: float) -> HazardRatio:
        """Return the ratio with its standard error multiplied by `factor`."""
        if np.isnan(self.low):
            return self
        margin = (self.high / self.value) ** factor
        return HazardRatio(self.value, self.value / margin, self.value * margin)


def compute_median_cutoff(risk: np.ndarray) -> float:
    """Compute the cutoff at which `risk > cutoff` gives two groups as equal in size as ties allow.

    It is the median, unless patients tie there up to `RISK_TOLERANCE`. They then join the side that has
    fewer patients, and the cut-off lies halfway between them and the other side, so that rounding cannot
    move them across. Only a constant risk leaves a group empty.
    """
    median = float(np.median(risk))
    tolerance = RISK_TOLERANCE * risk.std()
    lower, higher = risk[risk < median - tolerance], risk[risk > median + tolerance]
    n_tied = len(risk) - len(lower) - len(higher)
    if n_tied < 2 or n_tied == len(risk):
        return median
    nearest = lower.max() if len(lower) > len(higher) else higher.min()
    return (float(nearest) + median) / 2


def compute_stored_cutoff(risk: np.ndarray) -> float:
    """Compute the median cutoff, raised by `RISK_TOLERANCE` if it equals a risk, as with an odd count.

    That patient then stays in the low-risk group when scored again with another rounding error.
    """
    cutoff, tolerance = compute_median_cutoff(risk), RISK_TOLERANCE * float(risk.std())
    return cutoff + tolerance if (np.abs(risk - cutoff) <= tolerance).any() else cutoff


def compute_tertile_cutoffs(risk: np.ndarray) -> np.ndarray:
    """Compute the two cutoffs that give three groups as equal in size as ties allow.

    Each lies halfway between two distinct risks. Fewer than three distinct risks leave a group empty.
    """
    ordered = np.sort(risk).astype(float)
    sizes = np.flatnonzero(np.diff(ordered) > RISK_TOLERANCE * ordered.std()) + 1  # of the lower side
    midpoints = (ordered[sizes - 1] + ordered[sizes]) / 2
    if len(sizes) < 2:
        return np.full(2, midpoints[0] if len(sizes) else compute_stored_cutoff(risk))
    lower = np.abs(sizes[:-1] - len(risk) / 3).argmin()
    upper = lower + 1 + np.abs(sizes[lower + 1 :] - 2 * len(risk) / 3).argmin()
    return midpoints[[lower, upper]]


def assign_risk_groups(risk: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    """Return each patient's index in `GROUP_NAMES`: the number of ascending `cutoffs` below the risk."""
    return np.searchsorted(cutoffs, risk, side="left")


def encode_groups(groups: np.ndarray) -> np.ndarray:
    """Return the (n, groups) membership mask of the distinct labels in `groups`."""
    return groups[:, None] == np.unique(groups)


def compute_chi_square_p(score: np.ndarray, variance: np.ndarray) -> Score:
    """Compute the p-value of the per-group `score` vector, whose covariance `variance` is singular."""
    if len(score) < 2:
        return make_undefined_score("all patients fall into one risk group")
    eigenvalues, eigenvectors = np.linalg.eigh(variance)
    informative = eigenvalues > VARIANCE_TOLERANCE * max(eigenvalues[-1], 1.0)
    if not informative.any():
        return make_undefined_score("no event while both risk groups are at risk")
    components = score @ eigenvectors[:, informative]
    return Score(float(chdtrc(informative.sum(), components**2 @ (1 / eigenvalues[informative]))))


def compute_logrank_terms(outcomes: Outcomes, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute observed minus expected events, and their covariance, per distinct label of `groups`."""
    indicators, risk_sets = encode_groups(groups).astype(float), RiskSets(outcomes)
    if not len(risk_sets.event_rows):
        return np.zeros(indicators.shape[1]), np.zeros((indicators.shape[1],) * 2)
    group_sizes = risk_sets.sum_at_risk(indicators)
    n_at_risk = group_sizes.sum(axis=1)
    shares = group_sizes / n_at_risk[:, None]
    tie_factors = (n_at_risk - risk_sets.sum_tied(np.ones(len(shares)))) / np.maximum(n_at_risk - 1, 1)
    variance = np.diag(tie_factors @ shares) - (shares.T * tie_factors) @ shares
    return (indicators[risk_sets.event_rows] - shares).sum(axis=0), variance


def compute_logrank_p(outcomes: Outcomes, groups: np.ndarray) -> Score:
    """Compute the stratified log-rank p-value of `groups`, a mask or any labels, with NumPy.

    Importing lifelines takes about 0.6 s and each of its tests 20 ms, which `predict` and `validate` avoid.
    """
    return compute_chi_square_p(*compute_logrank_terms(outcomes, groups))


def compute_lifelines_logrank_p(outcomes: Outcomes, high: np.ndarray) -> Score:
    """Compute the log-rank p-value for a run's tables; with lifelines unless there is entry or a stratum."""
    from lifelines.statistics import logrank_test

    score = compute_logrank_p(outcomes, high)
    if score.reason or outcomes.entry is not None or outcomes.stratum is not None:
        return score
    time, event = outcomes.time, outcomes.event
    return Score(float(logrank_test(time[high], time[~high], event[high], event[~high]).p_value))


def hazard_ratio(outcomes: Outcomes, high: np.ndarray) -> HazardRatio:
    """Fit a Cox model with `high` as the only covariate, with Efron's ties and a Wald interval."""
    ratio = fit_efron(high[:, None], outcomes).get_hazard_ratio(0)
    return HazardRatio(ratio.value, ratio.low, ratio.high)
