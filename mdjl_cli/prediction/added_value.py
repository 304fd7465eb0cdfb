"""Test whether an omics score adds prognostic information to the covariates, in an external cohort."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.efron import fit_efron
from mdjl_cli.stats.score import ALPHA, NAN, Interval


def estimate_added_value(outcomes: Outcomes, omics_risk: np.ndarray, clinical: pd.DataFrame) -> Interval:
    """Estimate the hazard ratio per SD of `omics_risk`, adjusted for `clinical`, on the complete cases.

    The SD is that of all patients. The covariates' coefficients are refitted in this cohort.

    Returns:
        The ratio with its Wald interval. Its `p` is that of the likelihood-ratio test against the Cox model
        of `clinical` alone. All is NaN if the score is constant or collinear with the covariates.
    """
    complete = clinical.notna().all(axis=1).to_numpy()
    if np.count_nonzero(complete) < 2 or not np.ptp(omics_risk):
        return Interval(NAN)
    score, outcomes = (omics_risk / omics_risk.std(ddof=1))[complete], outcomes.take(complete)
    covariates = (
        pd.get_dummies(clinical[complete]).to_numpy(float) if clinical.shape[1] else score[:, None][:, :0]
    )
    full = fit_efron(np.column_stack([covariates, score]), outcomes)
    ratio = full.get_hazard_ratio(-1)
    if np.isnan(ratio.value):
        return ratio
    statistic = 2 * (full.log_likelihood - fit_efron(covariates, outcomes).log_likelihood)
    return ratio._replace(p=float(chdtrc(1, max(statistic, 0.0))))


def describe_added_value(ratio: Interval) -> str:
    """State the conclusion from a result of `estimate_added_value`."""
    if np.isnan(ratio.p):
        return "the added value of the omics cannot be estimated"
    if ratio.p >= ALPHA:
        return "the omics are not shown to add to the covariates"
    if ratio.value > 1:
        return "the omics add to the covariates"
    return "given the covariates, the omics score points in the wrong direction"
