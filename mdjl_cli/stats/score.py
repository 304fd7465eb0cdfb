"""The return types of statistics, and the significance level of every interval and test."""

from statistics import NormalDist
from typing import NamedTuple

ALPHA = 0.05
NORMAL_QUANTILE = NormalDist().inv_cdf(1 - ALPHA / 2)
NAN = float("nan")


class Score(NamedTuple):
    """A statistic that may be undefined. `value` is NaN exactly when `reason` is not empty."""

    value: float
    reason: str = ""


class Interval(NamedTuple):
    """An estimate with its 95% confidence interval. Undefined fields are NaN.

    Attributes:
        error: the standard error. For a ratio it is that of the ratio's logarithm.
        p: the two-sided p-value against no effect, where the statistic has one.
    """

    value: float = NAN
    low: float = NAN
    high: float = NAN
    error: float = NAN
    p: float = NAN


def make_undefined_score(reason: str) -> Score:
    """Return a NaN score with `reason`."""
    return Score(NAN, reason)
