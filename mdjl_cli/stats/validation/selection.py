"""Correct the best of several correlated C-index estimates for its selection (the winner's curse)."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from mdjl_cli.stats.intervals import compute_wald_interval
from mdjl_cli.stats.score import ALPHA, Interval

N_DRAWS = 20_000
# The SD of the noise added for selection, in standard errors. Less noise is closer to the actual selection,
# and gives an estimate with a higher variance.
SELECTION_NOISE = 0.5


class Selection(NamedTuple):
    """The index of the highest estimate, and its selection-adjusted `estimate`."""

    winner: int
    estimate: Interval


def adjust_for_selection(values: np.ndarray, covariance: np.ndarray) -> Selection:
    """Select the highest of the (m,) C-indices `values`, whose sampling `covariance` is (m, m).

    The point estimate uses data fission. With noise e of that covariance, `values + a e` and `values - e / a`
    are independent, so a model that is selected on the first is evaluated without bias on the second. The
    interval and the p-value against 0.5 are simultaneous over all models (max-t), so they hold for any
    selection rule.
    """
    best = int(values.argmax())
    errors = np.sqrt(covariance.diagonal())
    if not 0 < values[best] < 1 or not errors[best] > 0:
        return Selection(best, Interval(float(values[best])))
    rng = np.random.default_rng(0)
    noise = rng.multivariate_normal(np.zeros(len(values)), covariance, N_DRAWS // 2, check_valid="ignore")
    noise = np.vstack([noise, -noise])  # antithetic draws leave a clear winner's estimate unchanged
    selected = np.argmax(values + SELECTION_NOISE * noise, axis=1)
    held_out = values[selected] - noise[np.arange(N_DRAWS), selected] / SELECTION_NOISE
    adjusted = min(float(held_out.mean()), float(values[best]))

    is_random = errors > 0
    max_statistics = np.abs(noise[:, is_random] / errors[is_random]).max(axis=1)
    alpha = min(2 * float(ndtr(-np.quantile(max_statistics, 1 - ALPHA))), ALPHA)
    interval = compute_wald_interval(values[best], errors[best], "proportion", alpha=alpha)
    single_p_values = 2 * ndtr(-max_statistics)
    n_extreme = np.count_nonzero(single_p_values <= interval.p)
    # The Bonferroni bound resolves p-values below the resolution of the draws.
    p = min((1 + n_extreme) / (1 + N_DRAWS), interval.p * is_random.sum())
    return Selection(best, interval._replace(value=max(adjusted, interval.low), p=max(p, interval.p)))
