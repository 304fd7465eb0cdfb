"""Stratified random partitions of patients."""

import numpy as np


def _shuffle_within_strata(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.lexsort((rng.permutation(len(strata)), strata))


def assign_stratified_folds(strata: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Assign each patient a fold. Fold sizes differ by at most one, overall and within each stratum."""
    fold = np.empty(len(strata), dtype=int)
    fold[_shuffle_within_strata(strata, rng)] = np.arange(len(strata)) % n_folds
    return fold


def draw_stratified_sample(strata: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of `size` patients. The count from each stratum does not depend on `rng`."""
    is_sampled = np.zeros(len(strata), dtype=bool)
    evenly_spaced = ((np.arange(size) + 0.5) * len(strata) / max(size, 1)).astype(int)
    is_sampled[_shuffle_within_strata(strata, rng)[evenly_spaced]] = True
    return is_sampled
