"""Pairwise distances, kernel matrices and their eigendecomposition."""

from typing import Any

import numpy as np

from mdjl_cli.preprocessing.columns import split_columns


def compute_squared_distances[Matrix: Any](a: Matrix, b: Matrix) -> Matrix:
    """Return the (..., n, m) squared Euclidean distances between the rows of `a` and `b`.

    Both are NumPy arrays, or both are tensors.
    """
    squared_norms = (a * a).sum(-1)[..., :, None] + (b * b).sum(-1)[..., None, :]
    return (squared_norms - 2 * a @ b.swapaxes(-1, -2)).clip(min=0)


def compute_gaussian_kernel(distances_squared: np.ndarray, sigma: float) -> np.ndarray:
    """Return the Gaussian kernel with bandwidth `sigma`."""
    return np.exp(-distances_squared / (2 * sigma**2))


def compute_gaussian_gradient(
    weighted: np.ndarray, x: np.ndarray, centres: np.ndarray, sigma: float
) -> np.ndarray:
    """Return the (p,) mean gradient of a weighted sum of Gaussian kernels over the rows of `x`.

    Args:
        weighted: the (n, m) kernel between `x` and `centres`, multiplied by each centre's coefficient.
        x: (n, p) evaluation points.
        centres: (m, p) kernel centres.
        sigma: the bandwidth.
    """
    return (weighted.sum(0) @ centres - weighted.sum(1) @ x) / (sigma**2 * len(x))


def find_distinct_pairs(distances_squared: np.ndarray) -> np.ndarray:
    """Return a mask of the squared distances that exceed rounding error.

    The threshold is relative, because that error grows with the feature count.
    """
    return distances_squared > 1e-9 * max(distances_squared.mean(), 1)


def compute_median_distance(distances_squared: np.ndarray) -> float:
    """Return the lower median of the nonzero distances, or 1 if there are none."""
    nonzero_distances = distances_squared[find_distinct_pairs(distances_squared)]
    return (
        float(np.sqrt(np.quantile(nonzero_distances, 0.5, method="lower"))) if len(nonzero_distances) else 1.0
    )


def compute_gram_matrix(values: np.ndarray) -> np.ndarray:
    """Return `values @ values.T` in float64, converting one block of columns at a time."""
    total = np.zeros((len(values), len(values)))
    for block in split_columns(values.shape[1]):
        part = values[:, block].astype(float)
        total += part @ part.T
    return total


def compute_eigenfeatures(kernel: np.ndarray, rank: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Factorise `kernel` as F F^T, with columns in descending order of eigenvalue.

    Returns:
        The (n, r) features F, and the (n, r) projection A such that `kernel` A = F.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(kernel)
    retained = np.flatnonzero(eigenvalues > 1e-9 * max(eigenvalues[-1], 1e-30))[::-1][:rank]
    return eigenvectors[:, retained] * np.sqrt(eigenvalues[retained]), eigenvectors[:, retained] / np.sqrt(
        eigenvalues[retained]
    )


def compute_principal_components(values: np.ndarray, rank: int) -> np.ndarray:
    """Return the (p, min(rank, n, p)) orthonormal principal components of the centred `values`.

    Columns beyond the matrix rank are zero. The sign of an eigenvector depends on rounding error, so each is
    oriented along a fixed direction.
    """
    dual = compute_eigenfeatures(compute_gram_matrix(values), rank)[1].astype(np.float32)
    dual[:, np.random.default_rng(0).standard_normal(len(dual)) @ dual < 0] *= -1
    return values.T @ np.pad(dual, ((0, 0), (0, min(rank, *values.shape) - dual.shape[1])))
