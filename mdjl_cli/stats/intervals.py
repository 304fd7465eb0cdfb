"""Confidence intervals and p-values from a standard error, on a scale that keeps them within range."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtr, stdtrit

from mdjl_cli.stats.score import ALPHA, Interval

Kind = Literal["proportion", "difference", "ratio", "number"]


class Scale(NamedTuple):
    """A link function from a quantity's range to the real line, which maps the null value to 0.

    Attributes:
        derivative: the factor by which the link multiplies an `Interval.error` at a value.
    """

    forward: Callable[[float], float]
    inverse: Callable[[float], float]
    derivative: Callable[[float], float]


SCALES: dict[Kind, Scale] = {
    "proportion": Scale(logit, expit, lambda value: 1 / (value * (1 - value))),
    "difference": Scale(np.arctanh, np.tanh, lambda value: 1 / (1 - value**2)),
    "ratio": Scale(np.log, np.exp, lambda _: 1.0),
    "number": Scale(float, float, lambda _: 1.0),
}


def compute_wald_interval(
    value: float, error: float, kind: Kind, degrees_of_freedom: float = np.inf, alpha: float = ALPHA
) -> Interval:
    """Compute the confidence interval of `value` and its p-value against the null value, by Student's t.

    Args:
        value: the estimate, strictly inside its range.
        error: its standard error, or that of its logarithm for a ratio.
        kind: "proportion" for a quantity from 0 to 1, tested against 0.5; "difference" for one from -1
            to 1 and "number" for any, both tested against 0; "ratio" for a positive one, tested against 1.
        degrees_of_freedom: the degrees of freedom of `error`.
        alpha: one minus the confidence level.
    """
    scale = SCALES[kind]
    centre = scale.forward(value)
    scaled_error = error * scale.derivative(value)
    margin = scaled_error * stdtrit(degrees_of_freedom, 1 - alpha / 2)
    with np.errstate(over="ignore"):
        low, high = scale.inverse(centre - margin), scale.inverse(centre + margin)
    return Interval(
        float(value),
        float(low),
        float(high),
        float(error),
        compute_two_sided_p(centre, scaled_error, degrees_of_freedom),
    )


def compute_proportion_interval(value: float, error: float, n_trials: int) -> Interval:
    """Compute the interval of a proportion of concordant pairs that is based on `n_trials` events."""
    if np.isnan(value) or n_trials < 2:
        return Interval(value)
    if 0 < value < 1:
        return compute_wald_interval(value, error, "proportion", degrees_of_freedom=n_trials - 1)
    # A proportion of 0 or 1 has a standard error of 0, so the exact binomial limit is used.
    limit = (ALPHA / 2) ** (1 / n_trials)
    low, high = (limit, 1.0) if value else (0.0, 1 - limit)
    return Interval(value, low, high, error=0.5 / n_trials, p=2 * 0.5**n_trials)


def compute_two_sided_p(value: float, error: float, degrees_of_freedom: float) -> float:
    """Compute the p-value of Student's t against 0. If `error` is 0, it is 1 for a `value` of 0, else NaN."""
    if error > 0:
        return float(2 * stdtr(degrees_of_freedom, -abs(value) / error))
    return 1.0 if value == 0 and error == 0 else np.nan
