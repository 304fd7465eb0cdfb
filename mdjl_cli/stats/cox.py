"""Ridge-penalised Cox regression with Breslow's ties, and Breslow's baseline hazard."""

import numpy as np

from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.risk_sets import RiskSets

CLINICAL_PENALTY = 1.0
MIN_STRATUM_EVENTS = 5


def fit_cox(
    x: np.ndarray, risk_sets: RiskSets, penalty: np.ndarray | float, start: np.ndarray | None = None
) -> np.ndarray:
    """Minimise risk_sets.loss(x b) + sum(penalty b^2) / 2 over b by Newton's method, from `start` or 0.

    Raises:
        FloatingPointError: the penalty is too weak for a finite solution.
    """
    from scipy.linalg import cho_factor, cho_solve

    beta = np.zeros(x.shape[1]) if start is None else start
    if not x.shape[1]:
        return beta

    def compute_objective(coefficients: np.ndarray) -> float:
        return risk_sets.loss(x @ coefficients) + float(np.sum(penalty * coefficients * coefficients)) / 2

    objective_value, cholesky, decrement = compute_objective(beta), None, np.inf
    for _ in range(100):
        risk = x @ beta
        expected = risk_sets.expected(risk)
        gradient = x.T @ (expected - risk_sets.event) + penalty * beta
        # The Hessian dominates the cost, so it is reused while the Newton decrement falls tenfold a step.
        step = None if cholesky is None else cho_solve(cholesky, gradient, check_finite=False)
        if step is None or gradient @ step > decrement / 10:
            with np.errstate(divide="raise", invalid="raise"):
                weighted, means = x * np.sqrt(expected)[:, None], risk_sets.compute_means(x, risk)
            hessian = weighted.T @ weighted - means.T @ means
            hessian[np.diag_indices_from(hessian)] += penalty
            try:
                cholesky = cho_factor(hessian, check_finite=False)
            except np.linalg.LinAlgError:
                break
            step = cho_solve(cholesky, gradient, check_finite=False)
        decrement = gradient @ step
        if decrement < 1e-8:
            return beta - step
        for _ in range(30):
            if (trial := compute_objective(beta - step)) <= objective_value:
                break
            step = step / 2
        beta, objective_value = beta - step, trial
    raise FloatingPointError("the Cox fit has no finite solution")


def fit_clinical_cox(covariates: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    """Fit the covariate-only Cox model, with a ridge penalty that only keeps the coefficients finite."""
    return fit_cox(covariates.astype(float), RiskSets(outcomes), CLINICAL_PENALTY)


def estimate_baseline_hazard(log_hazard: np.ndarray, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct event times, and Breslow's cumulative baseline hazard of the pooled strata."""
    risk_sets = RiskSets(outcomes)
    times, event_counts = risk_sets.count_events()
    return times, np.cumsum(event_counts / (risk_sets.compute_mask(times) @ np.exp(log_hazard)))


def estimate_stratum_hazards(log_hazard: np.ndarray, outcomes: Outcomes) -> np.ndarray | None:
    """Estimate the (sorted strata, distinct event times) cumulative baseline hazards; None if unstratified.

    Each is Breslow's estimate while the stratum has patients at risk. At other times, and throughout for a
    stratum with fewer than `MIN_STRATUM_EVENTS` events, it is the pooled hazard multiplied by the stratum's
    (observed + 1) / (expected + 1) events.
    """
    if outcomes.stratum is None:
        return None
    times, pooled = estimate_baseline_hazard(log_hazard, outcomes)
    pooled_increments = np.diff(pooled, prepend=0.0)
    hazards = []
    for stratum in np.unique(outcomes.stratum):
        members = outcomes.stratum == stratum
        subset = outcomes.take(members)
        totals = RiskSets(subset).compute_mask(times) @ np.exp(log_hazard[members])
        event_count = np.count_nonzero(subset.event)
        increments = pooled_increments * (event_count + 1) / (pooled_increments @ totals + 1)
        if event_count >= MIN_STRATUM_EVENTS:
            counts = np.bincount(np.searchsorted(times, subset.time[subset.event]), minlength=len(times))
            np.divide(counts, totals, out=increments, where=totals > 0)
        hazards.append(np.cumsum(increments))
    return np.array(hazards)
