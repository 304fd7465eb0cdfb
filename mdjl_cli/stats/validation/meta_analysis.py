"""Random-effects meta-analysis of one statistic over a few cohorts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdjl_cli.stats.intervals import SCALES, Kind, compute_wald_interval
from mdjl_cli.stats.score import NAN, Interval

MIN_VARIANCE = 1e-18


class Pooled(NamedTuple):
    """The result of a random-effects meta-analysis.

    Attributes:
        estimate: the pooled mean with its 95% interval.
        n_cohorts: the number of pooled cohorts, which had an estimate and a standard error.
        tau: the SD of the cohorts' true values, on the scale of pooling.
        i_squared: the fraction of the variation between cohorts that exceeds sampling error, from 0 to 1.
    """

    estimate: Interval
    n_cohorts: int
    tau: float = NAN
    i_squared: float = NAN


def pool(estimates: Sequence[Interval], kind: Kind) -> Pooled:
    """Pool `estimates` with the Paule-Mandel between-cohort variance and the modified Knapp-Hartung interval.

    The interval uses Student's t with one degree of freedom fewer than there are cohorts, so it is very wide
    for two. A single cohort's interval is returned unchanged.

    Args:
        estimates: one per cohort. Those without a standard error are excluded.
        kind: "proportion" for a C-index, an AUC or a Brier score, pooled as logits; "ratio" for a hazard
            ratio or observed over expected, pooled as logarithms; "difference" for a gain in C-index;
            "number" for a calibration slope.
    """
    usable = [estimate for estimate in estimates if np.isfinite([estimate.value, estimate.error]).all()]
    if kind in ("proportion", "difference"):
        # A constant risk has a standard error of 0, and would take all weight from the informative cohorts.
        usable = [estimate for estimate in usable if estimate.error > 0] or usable
    if len(usable) < 2:
        return Pooled(usable[0] if usable else Interval(), len(usable))

    scale = SCALES[kind]
    interior = [_move_off_boundary(estimate) if kind == "proportion" else estimate for estimate in usable]
    values = np.array([scale.forward(estimate.value) for estimate in interior])
    errors = np.array([estimate.error * scale.derivative(estimate.value) for estimate in interior])
    variances = np.maximum(errors**2, MIN_VARIANCE)
    degrees_of_freedom = len(usable) - 1
    tau_squared = _estimate_tau_squared(values, variances)
    weights = 1 / (variances + tau_squared)
    mean = scale.inverse(np.average(values, weights=weights))
    # Paule and Mandel's variance makes Knapp and Hartung's factor at most 1, and the modified one 1.
    error = weights.sum() ** -0.5 / scale.derivative(mean)
    i_squared = 1 - degrees_of_freedom / max(_compute_cochran_q(values, variances), degrees_of_freedom)
    return Pooled(
        compute_wald_interval(mean, error, kind, degrees_of_freedom),
        len(usable),
        float(np.sqrt(tau_squared)),
        i_squared,
    )


def _move_off_boundary(proportion: Interval) -> Interval:
    """Move a proportion of 0 or 1, which has no logit, inwards by its standard error."""
    return (
        proportion._replace(value=abs(proportion.value - proportion.error))
        if proportion.value in (0, 1)
        else proportion
    )


def _compute_cochran_q(values: np.ndarray, variances: np.ndarray) -> float:
    mean = np.average(values, weights=1 / variances)
    return float(np.sum((values - mean) ** 2 / variances))


def _estimate_tau_squared(values: np.ndarray, variances: np.ndarray) -> float:
    """Find the between-cohort variance at which Cochran's Q equals its expectation."""
    from scipy.optimize import brentq

    def compute_excess_q(tau_squared: float) -> float:
        return _compute_cochran_q(values, variances + tau_squared) - (len(values) - 1)

    return brentq(compute_excess_q, 0, 2 * values.var(ddof=1)) if compute_excess_q(0) > 0 else 0.0
