"""A quadratic approximation of the Cox likelihood, which makes every member a linear regression."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from mdjl_cli.stats.risk_sets import RiskSets

BASELINE_VARIANCE = 10.0  # prior variance of each stratum's intercept, to which the likelihood is invariant
MAX_PILOT_STEPS = 60
REFACTORIZATION_STEPS = (0, 2, 12)  # the other steps reuse the previous Cholesky factor
PILOT_TOLERANCE = 0.003  # convergence threshold on the SD of a step in the log hazard


@dataclass(frozen=True)
class QuadraticLikelihood:
    """A Gaussian likelihood: `response` = `sqrt_weights` * log hazard + standard normal noise.

    Attributes:
        sqrt_weights: (n,) square roots of the IRLS weights, the expected event counts at the expansion point.
        response: (n,) weighted working response.
        strata: (n,) the stratum index of each patient, or None. Each stratum has its own intercept.
    """

    sqrt_weights: np.ndarray
    response: np.ndarray
    strata: np.ndarray | None = None

    @classmethod
    def from_risk(cls, risk: np.ndarray, risk_sets: RiskSets, strata: np.ndarray | None = None) -> Self:
        """Expand the Cox likelihood around the (n,) log hazard `risk`."""
        expected = risk_sets.expected(risk)
        sqrt_weights = np.sqrt(expected)
        response = (risk_sets.event - expected) / sqrt_weights.clip(1e-9) + sqrt_weights * risk
        return cls(sqrt_weights, response, strata)

    def compute_intercept_covariance(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray | float:
        """Return the prior covariance of the intercepts at `rows`: a scalar, or (m, m) with strata."""
        if self.strata is None:
            return BASELINE_VARIANCE
        strata = self.strata[rows]
        return np.float32(BASELINE_VARIANCE) * (strata[:, None] == strata)

    def subtract_offset(self, offset: np.ndarray) -> Self:
        """Return the likelihood of the log hazard minus a fixed (n,) `offset`."""
        return replace(self, response=self.response - self.sqrt_weights * offset)

    def compute_cholesky(self, covariance: np.ndarray) -> np.ndarray:
        """Return the lower Cholesky factor of the response covariance.

        `covariance` is the prior covariance of the log hazard, and determines the dtype.
        """
        sqrt_weights = self.sqrt_weights.astype(covariance.dtype)
        total = covariance + self.compute_intercept_covariance()
        total *= sqrt_weights
        total *= sqrt_weights[:, None]
        total[np.diag_indices_from(total)] += 1
        return cholesky(total.T, lower=True, overwrite_a=True, check_finite=False)


def solve_cholesky(factor: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    """Solve A x = `right_side`, where `factor` is the lower Cholesky factor of A."""
    intermediate = solve_triangular(factor, right_side.astype(factor.dtype), lower=True, check_finite=False)
    return solve_triangular(factor, intermediate, lower=True, trans="T", check_finite=False).astype(float)


def fit_pilot_risk(
    covariance: np.ndarray, risk_sets: RiskSets, strata: np.ndarray | None = None
) -> np.ndarray:
    """Return the (n,) MAP log hazard under a normal prior, by damped quasi-Newton steps."""
    covariance = covariance.astype(float)  # float32 would lose the steps to cancellation

    def compute_risk(dual: np.ndarray) -> np.ndarray:
        stratum_sums = dual.sum() if strata is None else np.bincount(strata, dual)[strata]
        return covariance @ dual + BASELINE_VARIANCE * stratum_sums

    dual, risk = np.zeros((2, len(covariance)))
    objective = risk_sets.loss(risk)
    for step in range(MAX_PILOT_STEPS):
        if step in REFACTORIZATION_STEPS:
            quadratic = QuadraticLikelihood.from_risk(risk, risk_sets, strata)
            factor = quadratic.compute_cholesky(covariance)
        descent = risk_sets.event - risk_sets.expected(risk) - dual
        dual_step = descent - quadratic.sqrt_weights * solve_cholesky(
            factor, quadratic.sqrt_weights * compute_risk(descent)
        )
        risk_step = compute_risk(dual_step)
        for step_size in 0.5 ** np.arange(20):
            new_dual, new_risk = dual + step_size * dual_step, risk + step_size * risk_step
            new_objective = risk_sets.loss(new_risk) + new_dual @ new_risk / 2
            if new_objective <= objective:
                break
        dual, risk, objective = new_dual, new_risk, new_objective
        if risk_step.std() < PILOT_TOLERANCE:
            break
    return risk
