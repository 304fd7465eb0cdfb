"""The solver of lasso-penalised Cox regression."""

import numpy as np

from mdjl_cli.models.linear.penalty_path import Solver
from mdjl_cli.preprocessing.ties import argsort_with_ties
from mdjl_cli.stats.cox import CLINICAL_PENALTY
from mdjl_cli.stats.risk_sets import RiskSets

MAX_ENTERING_FEATURES = 30  # added to the working set per iteration
TOLERANCE = 1e-4  # the maximum violation of the optimality condition by an excluded feature


def create_lasso_solver(n_covariates: int) -> Solver:
    """Return a solver that minimises loss + n penalty |b| by a working-set method.

    The first `n_covariates` columns have only the weak ridge penalty `CLINICAL_PENALTY`.
    """

    def solve(x: np.ndarray, risk_sets: RiskSets, penalty: float, start: np.ndarray | None) -> np.ndarray:
        is_covariate = np.arange(x.shape[1]) < n_covariates
        l1 = np.where(is_covariate, 0, penalty * len(x))
        l2 = np.where(is_covariate, CLINICAL_PENALTY, 0)
        beta = np.zeros(x.shape[1]) if start is None else start.copy()
        working_set = is_covariate | (beta != 0)
        is_solved = False
        while True:
            gradient = (risk_sets.expected(x[:, working_set] @ beta[working_set]) - risk_sets.event) @ x
            violation = np.where(working_set, 0, np.abs(gradient) - l1)
            entering = np.flatnonzero(violation > TOLERANCE)
            order = argsort_with_ties(-violation[entering], np.full(len(entering), TOLERANCE))
            working_set[entering[order[:MAX_ENTERING_FEATURES]]] = True
            if (is_solved and not len(entering)) or not working_set.any():
                return beta
            beta[working_set] = _solve_working_set(
                x[:, working_set], risk_sets, l1[working_set], l2[working_set], beta[working_set]
            )
            is_solved = True

    return solve


def _solve_working_set(
    x: np.ndarray, risk_sets: RiskSets, l1: np.ndarray, l2: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Minimise over the working set by L-BFGS-B.

    Splitting b into its positive and negative parts makes the problem smooth with bound constraints.
    """
    from scipy.optimize import minimize

    def compute_objective(parts: np.ndarray) -> tuple[float, np.ndarray]:
        positive, negative = parts.reshape(2, -1)
        beta = positive - negative
        risk = x @ beta
        loss = risk_sets.loss(risk) + l1 @ (positive + negative) + l2 @ beta**2 / 2
        gradient = (risk_sets.expected(risk) - risk_sets.event) @ x + l2 * beta
        return loss, np.concatenate([l1 + gradient, l1 - gradient])

    parts = np.concatenate([start, -start]).clip(0)
    result = minimize(compute_objective, parts, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(parts))
    if not np.isfinite(result.fun):
        raise FloatingPointError("the lasso fit has no finite solution")
    positive, negative = result.x.reshape(2, -1)
    return positive - negative
