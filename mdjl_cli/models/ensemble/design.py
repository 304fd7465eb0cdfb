"""The design matrices and kernels of the ensemble's terms. They do not depend on outcomes."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mdjl_cli.models.ensemble.sources import ExternalScore
from mdjl_cli.models.ensemble.terms import ViewTerms

TERMS_PER_VIEW = 3


@dataclass(frozen=True)
class Design:
    """The prior covariance of the log hazard between n patients, decomposed by term.

    Terms are indexed in this order: the profile, extremes and level of each view, the covariates, and the
    `external_scores`. High-dimensional terms are stored as kernels, and low-dimensional terms as columns.

    Attributes:
        kernels: (n, n) float32 kernels by term index.
        columns: (n, c) values of each view's level, the covariates and the external scores.
        term_of_column: (c,) term index of each column.
        unit_variances: per term, the coefficient variance that gives the term a variance of 1.
    """

    kernels: dict[int, np.ndarray]
    columns: np.ndarray
    term_of_column: np.ndarray
    unit_variances: np.ndarray
    external_scores: list[ExternalScore] = field(default_factory=list)

    @classmethod
    def from_views(cls, views: list[ViewTerms], covariates: np.ndarray) -> Self:
        """Compute the kernels, which dominates the cost of a fit on high-dimensional views."""
        kernels, levels, term_variances = {}, [], []
        for index, view in enumerate(views):
            profiles, extremes = view.compute_kernel("profile"), view.compute_kernel("extremes")
            level = view.centre_values(view.level)
            kernels[TERMS_PER_VIEW * index] = profiles
            kernels[TERMS_PER_VIEW * index + 1] = extremes
            levels.append(level)
            term_variances += [profiles.diagonal().mean(), extremes.diagonal().mean(), np.mean(level**2)]
        level_terms = TERMS_PER_VIEW * np.arange(len(views)) + 2
        covariate_terms = np.full(covariates.shape[1], len(term_variances))
        return cls(
            kernels=kernels,
            columns=np.column_stack([*levels, covariates]),
            term_of_column=np.concatenate([level_terms, covariate_terms]),
            unit_variances=np.append(1 / np.maximum(term_variances, 1e-9), 1),
        )

    def with_external_scores(self, scores: list[ExternalScore]) -> Self:
        """Return the design with one additional term for each of `scores`."""
        terms = [
            np.full(score.values.shape[1], len(self.unit_variances) + i) for i, score in enumerate(scores)
        ]
        return replace(
            self,
            columns=np.column_stack([self.columns, *(score.values for score in scores)]),
            term_of_column=np.concatenate([self.term_of_column, *terms]),
            unit_variances=np.append(self.unit_variances, np.ones(len(scores))),
            external_scores=scores,
        )

    def get_external_columns(self, index: int) -> np.ndarray:
        """Return the indices in `columns` of `external_scores[index]`."""
        return np.flatnonzero(
            self.term_of_column == len(self.unit_variances) - len(self.external_scores) + index
        )

    def compute_covariance(self, variances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the (m, m) float32 covariance at `rows`, given each term's coefficient variance."""
        columns = (self.columns[rows] * np.sqrt(variances[self.term_of_column])).astype(np.float32)
        total = columns @ columns.T
        for start in range(0, len(rows), 64):  # row blocks that fit in the CPU cache
            block = slice(start, start + 64)
            kernel_sum = sum(
                np.float32(variances[term]) * kernel[rows[block]] for term, kernel in self.kernels.items()
            )
            total[block] += np.take(kernel_sum, rows, axis=1)
        return total

    def compute_term_kernels(self, rows: np.ndarray) -> np.ndarray:
        """Return the (terms, m, m) kernels of all terms between the patients at `rows`."""
        stack = np.empty((len(self.unit_variances), len(rows), len(rows)))
        for term in range(len(stack)):
            if term in self.kernels:
                stack[term] = self.kernels[term][np.ix_(rows, rows)]
            else:
                columns = self.columns[rows][:, self.term_of_column == term]
                stack[term] = columns @ columns.T
        return stack
