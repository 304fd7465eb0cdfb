"""Calibration of predicted survival probabilities, and decision curve analysis.

`survival` is 1 minus the cumulative incidence throughout, and "Kaplan-Meier" stands for Aalen-Johansen where
there are competing events.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.censoring import compute_population_weights
from mdjl_cli.stats.competing_risks import estimate_curve
from mdjl_cli.stats.curves import compute_brier_losses, predict_null_survival, select_evaluation_times
from mdjl_cli.stats.efron import fit_efron
from mdjl_cli.stats.intervals import compute_wald_interval
from mdjl_cli.stats.kaplan_meier import KaplanMeier
from mdjl_cli.stats.score import Interval

CALIBRATION_GROUPS = 5
THRESHOLDS = np.arange(1, 100) / 100


class BrierScores(NamedTuple):
    """Integrated Brier scores over `times`, which is empty where no span can be scored. Lower is better."""

    model: Interval
    kaplan_meier: Interval
    times: np.ndarray


def estimate_brier_scores(
    outcomes: Outcomes,
    predict_survival: Callable[[np.ndarray], np.ndarray],
    max_training_time: float,
) -> BrierScores:
    """Compute the integrated Brier score of a model, and that of the cohort's Kaplan-Meier curve.

    Args:
        outcomes: the patients' outcomes, in the model's unit.
        predict_survival: returns the model's (n, times) survival probabilities at the given times.
        max_training_time: the end of the model's curves; see `select_evaluation_times`.
    """
    times = select_evaluation_times(outcomes.time, max_training_time).times
    if not len(times):
        return BrierScores(Interval(), Interval(), times)
    observed = KaplanMeier(outcomes)

    def score_curves(survival: np.ndarray) -> Interval:
        losses = compute_brier_losses(observed, outcomes, survival, times)
        if not 0 < losses.mean() < 1:
            return Interval(float(losses.mean()))
        error = losses.std(ddof=1) / np.sqrt(len(losses))
        return compute_wald_interval(
            losses.mean(), error, "proportion", degrees_of_freedom=len(losses) - 1
        )._replace(p=np.nan)

    return BrierScores(
        score_curves(predict_survival(times)),
        score_curves(predict_null_survival(outcomes, outcomes, times)),
        times,
    )


def estimate_calibration_slope(outcomes: Outcomes, log_hazard: np.ndarray) -> Interval:
    """Estimate the Cox coefficient of the predicted `log_hazard`; its p-value is against 0.

    It is 1 for a calibrated model, and below 1 where the predictions are too extreme. All is NaN for a
    constant prediction, and where the slope has no finite estimate.
    """
    fit = fit_efron(log_hazard[:, None], outcomes)
    slope = fit.coefficients[0]
    return compute_wald_interval(slope, fit.errors[0], "number") if np.isfinite(slope) else Interval()


def estimate_observed_to_expected(outcomes: Outcomes, survival: np.ndarray, horizon: float) -> Interval:
    """Divide the Kaplan-Meier event probability by `horizon` by the mean predicted probability.

    `survival` is each patient's predicted survival at `horizon`. Above 1, the model underestimates risk. All
    fields are NaN if follow-up ends before `horizon`; no event by then gives 0 without an interval.
    """
    curve = estimate_curve(outcomes)
    observed = float(curve.get_incidence(horizon))
    expected = 1 - float(np.average(survival, weights=compute_population_weights(outcomes, horizon)))
    if not curve.is_identified(horizon) or not expected > 0:
        return Interval()
    if observed in (0, 1):
        return Interval(observed / expected)
    ratio = compute_wald_interval(
        observed / expected, float(curve.get_standard_error(horizon)) / observed, "ratio"
    )
    return ratio._replace(high=min(ratio.high, 1 / expected))


def compute_calibration_groups(
    outcomes: Outcomes,
    survival: np.ndarray,
    horizon: float,
    n_groups: int = CALIBRATION_GROUPS,
) -> pd.DataFrame:
    """Compute the points of a calibration plot, in quantile groups of predicted `survival` at `horizon`.

    Equal predictions stay together. A group whose follow-up ends before the horizon is excluded.

    Returns:
        A row per group, worst prognosis first: `n_patients`, their mean `predicted` survival, and the
        Kaplan-Meier `observed` survival with its 95% limits `low` and `high`.
    """
    edges = np.quantile(survival, np.linspace(0, 1, n_groups + 1)[1:-1])
    groups = np.searchsorted(edges, survival)
    rows = []
    for group in np.unique(groups):
        members = groups == group
        curve = estimate_curve(outcomes.take(members))
        if curve.is_identified(horizon):
            rows.append((members.sum(), survival[members].mean(), *curve.compute_interval(horizon)))
    return pd.DataFrame(rows, columns=["n_patients", "predicted", "observed", "low", "high"])


def compute_net_benefit(
    outcomes: Outcomes,
    survival: np.ndarray,
    horizon: float,
    thresholds: np.ndarray = THRESHOLDS,
) -> pd.DataFrame:
    """Compute a decision curve for censored outcomes (Vickers et al. 2008). Treating none has benefit 0.

    Returns:
        A row per `threshold`: the net benefit of treating those whose event probability by
        `horizon` reaches it (`model`), and of treating all (`treat_all`). It is NaN where the
        follow-up of the treated ends before the horizon.
    """
    weights = compute_population_weights(outcomes, horizon)

    def compute_benefit(treated: np.ndarray, threshold: float) -> float:
        if not treated.any():
            return 0.0
        curve = estimate_curve(outcomes.take(treated))
        if not curve.is_identified(horizon):
            return np.nan
        false_positive_fraction = float(curve.get_survival(horizon))
        return float(np.average(treated, weights=weights)) * (
            1 - false_positive_fraction - false_positive_fraction * threshold / (1 - threshold)
        )

    all_patients = np.ones(len(outcomes), dtype=bool)
    rows = [(t, compute_benefit(1 - survival >= t, t), compute_benefit(all_patients, t)) for t in thresholds]
    return pd.DataFrame(rows, columns=["threshold", "model", "treat_all"])
