"""Sparse feature effects: the sum of single effects model of Wang et al. (JRSS B, 2020)."""

import numpy as np
from scipy.linalg.blas import strmm
from scipy.linalg.lapack import strtri
from scipy.special import softmax

from mdjl_cli.models.ensemble.likelihood import QuadraticLikelihood, solve_cholesky

PRIOR_SD = 0.3  # prior SD of a log hazard ratio per SD of the feature
MAX_SWEEPS = 5
TOLERANCE = 1e-3  # convergence threshold on the largest coefficient change in one sweep
BLOCK_CELLS = 2**22


def fit_single_effects(
    views: list[np.ndarray],
    rows: np.ndarray,
    quadratic: QuadraticLikelihood,
    factor: np.ndarray,
    n_effects: int,
) -> tuple[list[np.ndarray], np.ndarray]:
    """Compute the posterior mean effects, each with a prior probability of 0.5 of being null.

    Args:
        views: the (n, p) normal scores of each view.
        rows: the indices of the m patients to fit on.
        quadratic: their likelihood.
        factor: the Cholesky factor of their response covariance under all other terms.
        n_effects: the number of single effects.

    Returns:
        The (p,) coefficients of each view, and the resulting (m,) log hazard.
    """
    boundaries = np.cumsum([scores.shape[1] for scores in views])
    effects = np.zeros((n_effects, boundaries[-1]), np.float32)
    risks = np.zeros((n_effects, len(rows)))
    if n_effects:
        information = _compute_information(views, rows, quadratic.sqrt_weights, factor)
        variance = 1 / (information + PRIOR_SD**-2)
        log_odds = np.log(variance / PRIOR_SD**2) / 2 - np.log(len(variance))
        dual = np.zeros(len(views[0]), np.float32)
        for _ in range(MAX_SWEEPS):
            previous_effects = effects.copy()
            for effect in range(n_effects):
                residual = quadratic.subtract_offset(risks.sum(axis=0) - risks[effect]).response
                dual[rows] = quadratic.sqrt_weights * solve_cholesky(factor, residual)
                association = np.concatenate([dual @ scores for scores in views])
                probability = softmax(np.append(log_odds + association**2 * variance / 2, 0))[:-1]
                probability[probability < 1e-20] = 0  # subnormal numbers slow the product below
                effects[effect] = probability * association * variance
                by_view = np.split(effects[effect], boundaries[:-1])
                parts = [scores @ part for scores, part in zip(views, by_view, strict=True)]
                risks[effect] = np.sum(parts, axis=0)[rows]
            if np.abs(effects - previous_effects).max() < TOLERANCE:
                break
    return np.split(effects.sum(axis=0, dtype=float), boundaries[:-1]), risks.sum(axis=0)


def _compute_information(
    views: list[np.ndarray], rows: np.ndarray, sqrt_weights: np.ndarray, factor: np.ndarray
) -> np.ndarray:
    """Return the Fisher information of each feature's marginal effect, concatenated over `views`."""
    # Multiplying by the inverse is faster than a triangular solve with this many right-hand sides.
    whitening = strtri(factor, lower=True)[0]
    whitening *= sqrt_weights.astype(np.float32)
    step = max(1, BLOCK_CELLS // len(rows))
    information = []
    for scores in views:
        for start in range(0, scores.shape[1], step):
            block = scores[rows, start : start + step].T
            whitened = strmm(1, whitening, block, side=1, lower=True, trans_a=True, overwrite_b=True)
            information.append(np.einsum("pn,pn->p", whitened, whitened))
    return np.concatenate(information, dtype=float)
