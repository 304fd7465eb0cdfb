"""Discrimination metrics with confidence intervals, for patients who were not used in training."""

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.censoring import ObservationWeights
from mdjl_cli.stats.intervals import compute_proportion_interval, compute_wald_interval
from mdjl_cli.stats.ranking import compute_jackknife_concordance, weigh_concordant_pairs
from mdjl_cli.stats.risk_sets import encode_strata
from mdjl_cli.stats.score import Interval


def estimate_c_index(outcomes: Outcomes, risk: np.ndarray) -> Interval:
    """Estimate Harrell's C, with the infinitesimal jackknife's standard error and a logit-scale interval.

    Args:
        outcomes: the patients' outcomes.
        risk: (n,) higher for an earlier event.

    Returns:
        The estimate; its p-value is against 0.5. One event gives no interval.
    """
    value, influence = compute_jackknife_concordance(outcomes, risk)
    return compute_proportion_interval(value, float(np.linalg.norm(influence)), int(outcomes.event.sum()))


def estimate_c_index_gain(outcomes: Outcomes, risk: np.ndarray, baseline: np.ndarray) -> Interval:
    """Estimate Harrell's C of `risk` minus that of `baseline`, paired by patient and tested against 0."""
    model_result, baseline_result = (
        compute_jackknife_concordance(outcomes, risk),
        compute_jackknife_concordance(outcomes, baseline),
    )
    gain = model_result.value - baseline_result.value
    if outcomes.event.sum() < 2 or not abs(gain) < 1:
        return Interval(gain)
    error = float(np.linalg.norm(model_result.influence - baseline_result.influence))
    return compute_wald_interval(gain, error, "difference", degrees_of_freedom=outcomes.event.sum() - 1)


def estimate_auc(outcomes: Outcomes, risk: np.ndarray, horizon: float) -> Interval:
    """Estimate the cumulative/dynamic AUC at `horizon`, within strata, with `ObservationWeights`.

    The standard error is DeLong's, with the weights treated as fixed. All fields are NaN if there is no case
    or no control.
    """
    cases, controls = ObservationWeights(outcomes).compute_status_weights(np.array([float(horizon)]))
    strata = encode_strata(outcomes)
    case_concordant, case_pairs = weigh_concordant_pairs(risk, cases, controls, strata)
    control_concordant, control_pairs = weigh_concordant_pairs(-risk, controls, cases, strata)
    if not case_pairs.any() or not np.isfinite(risk).all():
        return Interval()
    value = float(case_concordant.sum() / case_pairs.sum())
    influence = (
        case_concordant + control_concordant - value * (case_pairs + control_pairs)
    ) / case_pairs.sum()
    trial_count = int(min(np.count_nonzero(cases), np.count_nonzero(controls)))
    return compute_proportion_interval(value, float(np.linalg.norm(influence)), trial_count)
