"""Detect prior columns that were computed from the training patients, independently of patient IDs.

Signal that generalises across cohorts lies in the leading principal components of the profiles. In the
trailing components the outcomes are mostly noise, so only a source fitted on them correlates with them.
"""

import math
from itertools import compress

import numpy as np
import pandas as pd

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.ensemble.sources import with_pooled_column
from mdjl_cli.models.ensemble.terms import ViewTerms
from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.risk_sets import RiskSets

LEADING_COMPONENT_COUNT = 15
WHITENING_EXPONENT = 0.75  # optimal: 1 for a source of only these patients, 0.5 for added noise
MAX_PATIENTS = 1500  # larger cohorts are subsampled, which does not change the decision
# In a large cohort a weak true signal is also significant, so the correlation must also be large.
MIN_Z, MIN_CORRELATION = 4.5, 0.2


class PriorLeakageError(MdjlError):
    """A prior leaks the outcomes of one training set. It invalidates the run, so it must not be handled."""


def find_leaking_columns(
    tables: dict[str, pd.DataFrame],
    views: dict[str, ViewTerms],
    outcomes: Outcomes,
    independent: list[str],
) -> list[str]:
    """Return the names of the prior's columns that leak the `outcomes`.

    If only the pooled score of the remaining columns leaks, as when each includes a few of the patients, all
    of them are returned.

    Args:
        tables: per view, the prior's z-scores with one row per feature.
        views: the terms of the patients.
        outcomes: their outcomes.
        independent: the columns that are exempt from the test.
    """
    candidates = [name for name in next(iter(tables.values())) if name not in independent]
    components = {view: _TrailingComponents(views[view], outcomes) for view in tables} if candidates else {}
    leaking: list[str] = []
    while candidates:
        pooled = with_pooled_column({view: table[candidates] for view, table in tables.items()})
        *is_column_leaking, is_pool_leaking = np.any(
            [components[view].detect_leakage(values) for view, values in pooled.items()], axis=0
        )
        if not any(is_column_leaking):
            return leaking + candidates if is_pool_leaking else leaking
        leaking += compress(candidates, is_column_leaking)
        candidates = [name for name in candidates if name not in leaking]
    return leaking


class _TrailingComponents:
    """One view's trailing principal components, and the martingale residuals in that basis."""

    def __init__(self, view: ViewTerms, outcomes: Outcomes) -> None:
        step = math.ceil(len(outcomes) / MAX_PATIENTS)
        self.view = ViewTerms.from_scores(view.scores[::step])
        variances, components = np.linalg.eigh(self.view.compute_kernel("profile").astype(float))
        retained = np.flatnonzero(variances > 1e-3 * variances.mean())[:-LEADING_COMPONENT_COUNT]
        residuals = outcomes.event - RiskSets(outcomes).expected(np.zeros(len(outcomes)))
        self.residuals = residuals[::step] @ components[:, retained]
        self.whitened_components = components[:, retained] / variances[retained] ** WHITENING_EXPONENT

    def compute_statistics(self, z_scores: np.ndarray) -> np.ndarray:
        """Return the (k,) test statistics of the columns of the (p, k) `z_scores`.

        They are approximately standard normal for columns computed from other patients.
        """
        scores = np.sum(
            [values @ z_scores[features] for features, values in self.view.iter_blocks("profile")], 0
        )
        projections = self.whitened_components.T @ scores
        norms = np.linalg.norm(projections, axis=0) * np.linalg.norm(self.residuals)
        correlation = self.residuals @ projections / norms.clip(1e-12)
        return correlation * np.sqrt(len(self.residuals))

    def detect_leakage(self, z_scores: np.ndarray) -> np.ndarray:
        """Return the (k,) mask of the leaking columns of `z_scores`, by a two-sided test."""
        threshold = max(MIN_Z, MIN_CORRELATION * np.sqrt(len(self.residuals)))
        return np.abs(self.compute_statistics(z_scores)) > threshold
