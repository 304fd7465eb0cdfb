"""Compute the points of cumulative/dynamic ROC curves, with the weights of `estimate_auc`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.censoring import ObservationWeights
from mdjl_cli.stats.risk_sets import encode_strata
from mdjl_cli.stats.score import Interval
from mdjl_cli.stats.validation import estimate_auc

AVERAGING_GRID = np.linspace(0, 1, 401)


class RocCurve(NamedTuple):
    """The points of a ROC curve from (0, 0) to (1, 1), and the area under it."""

    false_positive_rate: np.ndarray
    true_positive_rate: np.ndarray
    auc: Interval


def compute_roc_curve(outcomes: Outcomes, risk: np.ndarray, horizon: float) -> RocCurve | None:
    """Compute the ROC curve at `horizon`; None without finite risks, or without a case and a control.

    With strata, it averages the curves of the strata, weighted by their case-control pairs as the AUC is.
    """
    if not np.isfinite(risk).all() or np.isnan((auc := estimate_auc(outcomes, risk, horizon)).value):
        return None
    cases, controls = ObservationWeights(outcomes).compute_status_weights(np.array([float(horizon)]))
    strata = encode_strata(outcomes)
    curves, pair_weights = [], []
    for stratum in np.unique(strata):
        members = strata == stratum
        _, ranks = np.unique(-risk[members], return_inverse=True)
        false_positives, true_positives = (
            np.bincount(ranks + 1, weights[members, 0]).cumsum() for weights in (controls, cases)
        )
        if pair_weight := false_positives[-1] * true_positives[-1]:
            curves.append(
                RocCurve(false_positives / false_positives[-1], true_positives / true_positives[-1], auc)
            )
            pair_weights.append(pair_weight)
    return average_roc_curves(curves, pair_weights)._replace(auc=auc)


def average_roc_curves(curves: Sequence[RocCurve], weights: Sequence[float] | None = None) -> RocCurve:
    """Average the sensitivity of `curves` at each specificity. The mean of several AUCs has no interval."""
    if len(curves) == 1:
        return curves[0]
    rates = [np.interp(AVERAGING_GRID, x, y) for x, y, _ in curves]
    auc = Interval(float(np.average([curve.auc.value for curve in curves], weights=weights)))
    return RocCurve(np.r_[0, AVERAGING_GRID], np.r_[0, np.average(rates, 0, weights)], auc)
