"""Weight the ensemble members by their marginal likelihoods."""

import math
from collections import Counter

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf
from scipy.special import softmax

from mdjl_cli.models.ensemble.design import Design
from mdjl_cli.models.ensemble.likelihood import QuadraticLikelihood
from mdjl_cli.models.ensemble.members import Members

BLOCK_PATIENTS = 400
LOG_LIKELIHOOD_PRUNE_THRESHOLD = 12.0  # members this far below the maximum skip the remaining blocks
MEMBER_BATCH_SIZE = 16
MAX_DRAWS, MIN_DRAWS = 64, 4
SMALL_COHORT_SIZE = 750  # up to this patient count, `MAX_DRAWS` members are drawn


def compute_member_weights(
    design: Design,
    members: Members,
    rows: np.ndarray,
    quadratic: QuadraticLikelihood,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the posterior probability of each member, given the patients at `rows`.

    More than `BLOCK_PATIENTS` patients are randomly partitioned into blocks, which are treated as independent
    cohorts with the same prior. The cost is then linear instead of cubic in the patient count.
    """
    n_blocks = math.ceil(len(rows) / BLOCK_PATIENTS)
    log_likelihood = np.zeros(len(members.variances))
    for block in np.array_split(rng.permutation(len(rows)), n_blocks):
        log_likelihood[log_likelihood < log_likelihood.max() - LOG_LIKELIHOOD_PRUNE_THRESHOLD] = -np.inf
        is_active = np.isfinite(log_likelihood)
        sqrt_weights = quadratic.sqrt_weights[block]
        residuals = quadratic.response[block] - sqrt_weights * (
            members.means[is_active] @ design.columns[rows[block]].T
        )
        kernels = design.compute_term_kernels(rows[block])
        log_likelihood[is_active] += _compute_log_marginal_likelihoods(
            kernels,
            members.variances[is_active],
            sqrt_weights,
            residuals,
            quadratic.compute_intercept_covariance(block),
        )
    return softmax(log_likelihood)


def resample_members(weights: np.ndarray, order: np.ndarray, n_patients: int) -> dict[int, float]:
    """Draw members by systematic resampling in `order`, and return each one's fraction of the draws.

    The number of draws decreases with `n_patients`, because each fit is more expensive.
    """
    n_draws = int(np.clip(MAX_DRAWS * (SMALL_COHORT_SIZE / n_patients) ** 2, MIN_DRAWS, MAX_DRAWS))
    drawn = order[np.cumsum(weights[order]).searchsorted((np.arange(n_draws) + 0.5) / n_draws)]
    return {member: count / n_draws for member, count in Counter(drawn.tolist()).items()}


def _compute_log_marginal_likelihoods(
    kernels: np.ndarray,
    variances: np.ndarray,
    sqrt_weights: np.ndarray,
    residuals: np.ndarray,
    intercept_covariance: np.ndarray | float,
) -> np.ndarray:
    """Return each member's log marginal likelihood, up to a constant.

    `residuals` is the response minus each member's prior mean.
    """
    size = len(sqrt_weights)
    scale = np.outer(sqrt_weights, sqrt_weights)
    noise = np.eye(size) + intercept_covariance * scale
    parts = np.concatenate([kernels * scale, noise[None]]).reshape(-1, size * size)
    mixtures = np.column_stack([variances, np.ones(len(variances))])
    log_likelihoods = np.empty(len(variances))
    for start in range(0, len(mixtures), MEMBER_BATCH_SIZE):
        covariances = mixtures[start : start + MEMBER_BATCH_SIZE] @ parts
        for member, covariance in enumerate(covariances.reshape(-1, size, size), start):
            factor, status = dpotrf(covariance.T, lower=True, clean=False, overwrite_a=True)
            if status:
                raise FloatingPointError("a member's covariance is not positive definite")
            whitened = dtrsv(factor, residuals[member], lower=True)
            log_likelihoods[member] = -whitened @ whitened / 2 - np.log(factor.diagonal()).sum()
    return log_likelihoods
