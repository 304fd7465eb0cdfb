"""The linear SVM and the Laplacian SVM, both solved in the primal with the squared hinge.

With f = K a + b and y = +1 for an event before the horizon, they minimise
(sum over labelled of max(0, 1 - y f)^2 + ambient a'Ka + intrinsic a'KLKa) / 2.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mdjl_cli.models.kernel.kernels import find_distinct_pairs
from mdjl_cli.preprocessing.ties import Z_SCORE_TOLERANCE, argsort_with_ties


def fit_hinge(kernel: np.ndarray, y: np.ndarray, active: np.ndarray) -> tuple[np.ndarray, float]:
    """Minimise (sum max(0, 1 - y (K a + b))^2 + a'Ka) / 2 by Newton's method, and return (a, b).

    `active` is the initial estimate of the active set: the mask of the patients with y f < 1.
    """

    def compute_objective(alpha: np.ndarray, bias: float) -> float:
        fitted = kernel @ alpha
        return float(np.sum((1 - y * (fitted + bias)).clip(0) ** 2) + alpha @ fitted)

    alpha, bias, objective = np.zeros(len(y)), 0.0, np.inf
    for _ in range(200):
        rows = np.flatnonzero(active) if active.any() else np.arange(len(y))
        system = kernel[rows][:, rows] + np.eye(len(rows))
        label_solution, constant_solution = np.linalg.solve(system, np.c_[y[rows], np.ones(len(rows))]).T
        new_bias, new_alpha = label_solution.sum() / constant_solution.sum(), np.zeros(len(y))
        new_alpha[rows] = label_solution - new_bias * constant_solution
        if np.array_equal(y * (kernel @ new_alpha + new_bias) < 1, active):
            return new_alpha, new_bias
        for _ in range(30):  # full steps can cycle between active sets
            if compute_objective(new_alpha, new_bias) <= objective:
                break
            new_alpha, new_bias = (alpha + new_alpha) / 2, (bias + new_bias) / 2
        alpha, bias, objective = new_alpha, new_bias, compute_objective(new_alpha, new_bias)
        active = y * (kernel @ alpha + bias) < 1
    return alpha, bias


def compute_laplacian(distances_squared: np.ndarray, n_neighbours: int) -> np.ndarray:
    """Return the Laplacian D - W of the symmetrised nearest-neighbour graph with heat-kernel weights."""
    off_diagonal = distances_squared + np.diag(np.full(len(distances_squared), np.inf))
    distances = np.sqrt(off_diagonal)
    order = argsort_with_ties(distances, np.full_like(distances, Z_SCORE_TOLERANCE))
    nearest = order[:, : min(n_neighbours, len(distances_squared) - 1)]
    adjacency = np.zeros(distances_squared.shape, dtype=bool)
    np.put_along_axis(adjacency, nearest, True, axis=1)
    edge_lengths = np.sqrt(distances_squared[adjacency & find_distinct_pairs(distances_squared)])
    weights = (adjacency | adjacency.T) * np.exp(
        -distances_squared / (2 * (edge_lengths.mean() if len(edge_lengths) else 1) ** 2)
    )
    return np.diag(weights.sum(1)) - weights


def fit_grid(
    spectrum: tuple[np.ndarray, np.ndarray],
    graph_laplacian: np.ndarray | None,
    y: np.ndarray,
    grid: Sequence[Sequence[float]],
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the solution (a, b) for each (ambient, intrinsic) pair of penalties in `grid`.

    `y` is 0 for unlabelled patients, and `spectrum` is the kernel's `compute_eigenfeatures`. In the
    eigenbasis of the graph penalty, each pair only rescales the features, which reduces the problem to an SVM
    on the labelled patients.
    """
    features, dual = spectrum
    laplacian_eigenvalues = np.zeros(features.shape[1])
    if graph_laplacian is not None:
        laplacian_eigenvalues, rotation = np.linalg.eigh(features.T @ graph_laplacian @ features)
        features, dual = features @ rotation, dual @ rotation
    labelled, signs = features[y != 0], y[y != 0]
    active = np.ones(len(signs), dtype=bool)
    for ambient, intrinsic in grid:
        scale = 1 / np.sqrt(ambient + intrinsic * laplacian_eigenvalues.clip(0))
        scaled = labelled * scale
        alpha, bias = fit_hinge(scaled @ scaled.T, signs, active)
        active = alpha != 0
        yield dual @ (scale * (alpha @ scaled)), bias
