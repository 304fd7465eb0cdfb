"""The terms that one view adds to the log hazard, as functions of its normal scores.

- `profile`: the scores, centred and scaled within each patient.
- `extremes`: the absolute scores, scaled within each patient, for U-shaped effects.
- `level`: the patient's mean score.
- `linear`: the unmodified scores, which carry the sparse effects.

The first two have the size of the view, so they are computed one block at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from mdjl_cli.preprocessing.ranks import compute_normal_scores, fit_normal_scores

PSEUDO_FEATURES = 10  # regularises the per-patient scaling, which would remove the signal of a small view
CACHED_CELLS = 2**17  # elements per row block, sized for the CPU cache
KERNEL_COLUMNS = 2048  # columns per block of a kernel product

# By term, one value per feature; `level` has a single value.
Coefficients = dict[str, np.ndarray]


@dataclass(frozen=True)
class ViewTerms:
    """The terms of one view for n patients.

    Attributes:
        scores: (n, p) float32 normal scores, centred on the training patients; 0 where the view is missing.
        present: (n,) mask of the patients who have the view.
        level: (n,) regularised mean score.
        profile_scale: (n,) factor from `scores - level` to the profile; 0 where the view is missing.
        extremes_scale: (n,) factor from `abs(scores)` to the extremes; 0 where the view is missing.
    """

    scores: np.ndarray
    present: np.ndarray
    level: np.ndarray
    profile_scale: np.ndarray
    extremes_scale: np.ndarray

    @classmethod
    def from_scores(cls, scores: np.ndarray) -> Self:
        """Compute each patient's level and scale factors from `scores`."""
        total, squares = np.empty((2, len(scores)))
        for rows, block in _iter_row_blocks(scores):
            total[rows] = block.sum(axis=1)
            squares[rows] = np.einsum("np,np->n", block, block)
        n_features = scores.shape[1]
        padded_count = n_features + PSEUDO_FEATURES
        present = squares > 0
        level = total / padded_count
        centred_squares = squares - 2 * level * total + n_features * level**2
        profile_scale = present * np.sqrt(padded_count / (centred_squares + PSEUDO_FEATURES))
        extremes_scale = present * np.sqrt(padded_count / (squares + PSEUDO_FEATURES))
        return cls(scores, present, level, profile_scale, extremes_scale)

    def compute_risk(self, coefficients: Coefficients) -> np.ndarray:
        """Return the (n,) sum of the terms under `coefficients`."""
        profile, extremes, linear = self._compute_term_values(coefficients)
        return profile + extremes + linear + self.level * coefficients["level"]

    def compute_mean_gradient(self, coefficients: Coefficients) -> np.ndarray:
        """Return the (p,) gradient of the risk in the normal scores, averaged over patients."""
        n_patients, n_features = self.scores.shape
        padded_count = n_features + PSEUDO_FEATURES
        profile, extremes, _ = self._compute_term_values(coefficients)
        # A larger score also increases the patient's standard deviation, which shrinks the entire term.
        shrinkage = (
            np.stack([profile * self.profile_scale**2, extremes * self.extremes_scale**2]) / padded_count
        )
        shrunk, signs = np.zeros((2, n_features)), np.zeros(n_features)
        for rows, block in _iter_row_blocks(self.scores):
            shrunk += shrinkage[:, rows] @ block
            signs += self.extremes_scale[rows] @ np.sign(block)
        profile_gradient = self.profile_scale.sum() * coefficients["profile"] - shrunk[0]
        profile_gradient += shrinkage[0] @ self.level
        profile_gradient -= profile_gradient.sum() / padded_count  # derivative of the subtracted level
        extremes_gradient = signs * coefficients["extremes"] - shrunk[1]
        constant = coefficients["linear"] + coefficients["level"] / padded_count
        return (profile_gradient + extremes_gradient + self.present.sum() * constant) / n_patients

    def iter_blocks(self, term: Literal["profile", "extremes"]) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the feature slice and the centred float32 values of each column block of `term`."""
        level = self.level.astype(np.float32)[:, None]
        scale = (self.profile_scale if term == "profile" else self.extremes_scale).astype(np.float32)[:, None]
        for start in range(0, self.scores.shape[1], KERNEL_COLUMNS):
            features = slice(start, start + KERNEL_COLUMNS)
            scores = self.scores[:, features]
            values = scores - level if term == "profile" else np.abs(scores)
            values *= scale
            yield features, self.centre_values(values)

    def compute_kernel(self, term: Literal["profile", "extremes"]) -> np.ndarray:
        """Return the (n, n) float32 Gram matrix of the centred values of `term`."""
        kernel = np.zeros((len(self.scores), len(self.scores)), np.float32)
        for _, values in self.iter_blocks(term):
            kernel += values @ values.T
        return kernel

    def convert_duals(self, profile_dual: np.ndarray, extremes_dual: np.ndarray) -> Coefficients:
        """Convert the (n,) dual coefficients of the two kernel terms to feature coefficients."""
        profile_weights = self.centre_values(profile_dual) * self.profile_scale
        extremes_weights = self.centre_values(extremes_dual) * self.extremes_scale
        profile, extremes = np.zeros((2, self.scores.shape[1]))
        for rows, block in _iter_row_blocks(self.scores):
            profile += profile_weights[rows] @ block
            extremes += extremes_weights[rows] @ np.abs(block, out=block)
        return {"profile": profile - profile_weights @ self.level, "extremes": extremes}

    def centre_values(self, values: np.ndarray) -> np.ndarray:
        """Centre `values` on the patients who have the view, and set the other rows to 0."""
        weights = self.present / max(self.present.sum(), 1)
        centred = values - weights.astype(values.dtype) @ values
        centred[~self.present] = 0
        return centred

    def _compute_term_values(self, coefficients: Coefficients) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the (n,) values of the profile, extremes and linear terms."""
        profile_coef, extremes_coef, linear_coef = (
            np.asarray(coefficients[term], dtype=float) for term in ("profile", "extremes", "linear")
        )
        profile, extremes, linear = np.empty((3, len(self.scores)))
        for rows, block in _iter_row_blocks(self.scores):
            profile[rows] = block @ profile_coef
            linear[rows] = block @ linear_coef
            extremes[rows] = np.abs(block, out=block) @ extremes_coef
        profile -= self.level * profile_coef.sum()
        return profile * self.profile_scale, extremes * self.extremes_scale, linear


def rank_training_view(
    values: np.ndarray, tolerance: np.ndarray | None = None
) -> tuple[ViewTerms, np.ndarray, np.ndarray]:
    """Rank the (n, p) training `values`, with the tie `tolerance` of `fit_normal_scores`.

    Returns:
        The terms, and the sorted values and mean scores that `rank_view` requires.
    """
    scores, sorted_values = fit_normal_scores(_mask_missing_rows(values), tolerance)
    present = ~np.isnan(scores[:, :1])
    means = (scores.sum(axis=0, where=present, dtype=float) / max(present.sum(), 1)).astype(np.float32)
    return _build_centred_terms(scores, means), sorted_values, means


def rank_view(
    values: np.ndarray, sorted_values: np.ndarray, means: np.ndarray, tolerance: np.ndarray | None = None
) -> ViewTerms:
    """Return the terms of new `values`, ranked against the training `sorted_values`."""
    return _build_centred_terms(
        compute_normal_scores(_mask_missing_rows(values), sorted_values, tolerance), means
    )


def _mask_missing_rows(values: np.ndarray) -> np.ndarray:
    """Replace all-zero rows, which encode a missing view, with NaN.

    Zero is not the median of a skewed feature, so it must not be ranked.
    """
    present = values.any(axis=1, keepdims=True)
    return values if present.all() else np.where(present, values, np.float32(np.nan))


def _build_centred_terms(scores: np.ndarray, means: np.ndarray) -> ViewTerms:
    scores -= means
    scores[np.isnan(scores[:, 0])] = 0
    return ViewTerms.from_scores(scores)


def _iter_row_blocks(scores: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the row slice and a float64 copy of each row block of `scores`."""
    step = max(4, CACHED_CELLS // max(scores.shape[1], 1))
    for start in range(0, len(scores), step):
        rows = slice(start, start + step)
        yield rows, scores[rows].astype(float)
