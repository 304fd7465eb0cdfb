"""Draw the ensemble members: prior variances of the terms and prior means of the external scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri

from mdjl_cli.models.ensemble.design import Design

# Dirichlet parameters of the variance fractions of a view's profile, extremes and level. Below 1 is sparse.
CONCENTRATION = (0.3, 0.09, 0.05)
COVARIATE_VARIANCE = 0.1  # prior median per coefficient; the median total of all view terms is 1
# The prior probabilities that an external source is concordant or reversed. Otherwise it has no effect.
CONCORDANT_PROBABILITY, REVERSED_PROBABILITY = 0.6, 0.1


class Members(NamedTuple):
    """The normal prior of each member on the coefficients of a `Design`.

    Attributes:
        variances: (members, terms) prior variances.
        means: (members, columns) prior means. The coefficients of kernel terms have mean 0.
    """

    variances: np.ndarray
    means: np.ndarray


def draw_members(
    design: Design, feature_counts: Sequence[int], n_members: int, rng: np.random.Generator
) -> Members:
    """Draw `n_members` priors, with log-normal total variances split by a Dirichlet distribution.

    Views with larger `feature_counts` have larger expected fractions.
    """
    relative_size = np.sqrt(feature_counts) / np.sqrt(feature_counts).mean()
    concentration = np.outer(relative_size, CONCENTRATION).ravel()
    points = _sample_latin_hypercube(n_members, len(concentration) + 2, rng)
    fractions = gammaincinv(concentration, points[:, 2:]) + 1e-12
    fractions /= fractions.sum(axis=1, keepdims=True)
    omics_variance, covariate_scale = np.exp(ndtri(points[:, :2])).T
    variances = [fractions * omics_variance[:, None], COVARIATE_VARIANCE * covariate_scale]

    means = np.zeros((n_members, design.columns.shape[1]))
    for index, score in enumerate(design.external_scores):
        point = _sample_latin_hypercube(n_members, 1, rng)[:, 0]
        if score.is_main:
            direction = np.select([point < CONCORDANT_PROBABILITY, point > 1 - REVERSED_PROBABILITY], [1, -1])
            means[:, design.get_external_columns(index)] = score.mean * direction[:, None]
            variances.append(score.sd**2 * np.abs(direction))
        else:
            variances.append(score.sd**2 * np.exp(ndtri(point)))
    return Members(np.column_stack(variances) * design.unit_variances, means)


def _sample_latin_hypercube(n_points: int, n_dimensions: int, rng: np.random.Generator) -> np.ndarray:
    """Sample (n_points, n_dimensions) points of the unit cube, evenly spaced in each dimension."""
    steps = (np.arange(n_points) + 0.5) / n_points
    return rng.permuted(np.tile(steps, (n_dimensions, 1)), axis=1).T
