"""Test each feature's association with the outcome, and select features at a false discovery rate (FDR).

A model's effects have no null distribution: even on noise, some are the largest. The p-values therefore come
from the training data, by the score test of a Cox model of the covariates and one feature.
"""

from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.prediction.bundle import Associations
from mdjl_cli.prediction.explanation.hazard_ratios import estimate_log_hazard_ratios
from mdjl_cli.preprocessing.columns import split_columns
from mdjl_cli.preprocessing.ties import Z_SCORE_TOLERANCE, compute_tolerance
from mdjl_cli.stats.cox import fit_clinical_cox
from mdjl_cli.stats.risk_sets import RiskSets
from mdjl_cli.stats.score import ALPHA

FALSE_DISCOVERY_RATE = 0.1
MIN_PERMUTATIONS, MAX_PERMUTATIONS = 100, 2000
NULL_STATISTICS = 200_000  # the target per view, over all its features and permutations
BIN_WIDTH, N_BINS = 0.01, 1000  # the histogram of null statistics
MAX_DRAWS, PATIENTS_PER_DRAW = 48, 4
DRAW_STEP = 0.05  # stored null statistics are integer multiples of this
CELLS_PER_BLOCK = 1_000_000
MIN_HAZARD_RATIOS, HAZARD_RATIO_CELLS = 500, 1_000_000  # more features get one if the cohort is small


class _TestResult(NamedTuple):
    """The fields of `Associations` that the score test gives."""

    z: np.ndarray
    p: np.ndarray
    null_draws: np.ndarray


def compute_associations(training: TrainingSet, is_withheld: np.ndarray) -> Associations:
    """Test each feature adjusted for the covariates, and each encoded covariate unadjusted.

    The columns in the mask `is_withheld` are not tested. `add_hazard_ratios` completes the result.
    """
    inputs, patient_count = training.inputs, len(training.outcomes)
    adjusted_test = _ScoreTest(training, inputs.covariates)
    blocks = [(adjusted_test, values, inputs.get_tolerance(view)) for view, values in inputs.views.items()]
    blocks.append(
        (_ScoreTest(training, inputs.covariates[:, :0]), inputs.covariates, np.array(Z_SCORE_TOLERANCE))
    )
    z, p, unknown = np.full((3, len(is_withheld)), np.nan)
    draws = np.zeros((min(MAX_DRAWS, patient_count // PATIENTS_PER_DRAW), len(is_withheld)), np.int8)
    start = 0
    for test, values, tolerance in blocks:
        tested = np.flatnonzero(~is_withheld[start : start + values.shape[1]])
        columns = start + tested
        z[columns], p[columns], draws[:, columns] = test.test_columns(
            values if len(tested) == values.shape[1] else values[:, tested],
            np.broadcast_to(tolerance, values.shape[1])[tested],
        )
        start += values.shape[1]
    feature_draws = draws[:, : start - inputs.covariates.shape[1]]
    return Associations(z.astype(np.float32), p, feature_draws, unknown, unknown, np.zeros(len(p), bool))


def add_hazard_ratios(tests: Associations, training: TrainingSet, effect: np.ndarray) -> Associations:
    """Estimate the hazard ratios of the tested covariates, and of the top features by p-value or `effect`."""
    inputs, outcomes = training.inputs, training.outcomes
    covariate_count = inputs.covariates.shape[1]
    count = max(MIN_HAZARD_RATIOS, HAZARD_RATIO_CELLS // (len(outcomes) * (1 + covariate_count)))
    is_estimated, is_binary = np.zeros((2, len(effect)), dtype=bool)
    is_estimated[_rank_columns(tests.p, effect)[:count]] = True
    is_estimated[len(effect) - covariate_count :] = True
    is_estimated &= ~np.isnan(tests.p)
    log_ratio, error = np.full((2, len(effect)), np.nan, np.float32)
    blocks = [(values, inputs.covariates) for values in inputs.views.values()]
    start = 0
    for values, covariates in [*blocks, (inputs.covariates, inputs.covariates[:, :0])]:
        estimated = np.flatnonzero(is_estimated[start : start + values.shape[1]])
        columns = start + estimated
        scaled, is_binary[columns] = _scale_to_units(values[:, estimated])
        log_ratio[columns], error[columns] = estimate_log_hazard_ratios(scaled, covariates, outcomes)
        start += values.shape[1]
    return replace(tests, log_hazard_ratio=log_ratio, standard_error=error, is_binary=is_binary)


def _rank_columns(p: np.ndarray, effect: np.ndarray) -> np.ndarray:
    """Order the columns by the better of their ranks by `p` and by absolute `effect`."""
    by_p, by_effect = (np.argsort(np.argsort(key, kind="stable")) for key in (p, -np.abs(effect)))
    by_effect[effect == 0] = len(effect)
    best_ranks: np.ndarray = np.minimum(by_p, by_effect)
    return np.argsort(best_ranks, kind="stable")


def _scale_to_units(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scale each column to unit SD, or to unit range if it is binary apart from imputed zeros."""
    lowest, highest = values.min(axis=0), values.max(axis=0)
    is_binary = ((values == lowest) | (values == highest) | (values == 0)).all(axis=0) & (lowest < highest)
    unit = np.where(is_binary, highest - lowest, values.std(axis=0, ddof=1, dtype=float))
    return values / np.where(unit > 0, unit, 1), is_binary


def compute_q_values(p: np.ndarray) -> np.ndarray:
    """Compute the Benjamini-Hochberg q-value of each of `p`: the lowest FDR at which it is significant."""
    from scipy.stats import false_discovery_control  # deferred: `fit` and `predict` do not need it

    return false_discovery_control(p)


def select_discoveries(q: np.ndarray) -> np.ndarray:
    """Return a mask of the q-values `q` that are significant at `FALSE_DISCOVERY_RATE`.

    The mask is all false unless Simes's global test rejects at the 5% level, so that pure noise yields a
    discovery in at most one study in twenty.
    """
    return (q <= FALSE_DISCOVERY_RATE) & (q <= ALPHA).any()


class _ScoreTest:
    """The score test for adding one column to a Cox model of `covariates`, which are (n, c)."""

    def __init__(self, training: TrainingSet, covariates: np.ndarray) -> None:
        outcomes = training.outcomes
        risk = covariates @ fit_clinical_cox(covariates, outcomes)
        expected = RiskSets(outcomes).expected(risk)
        residuals = outcomes.event - expected
        self.expected = expected.astype(np.float32)
        self.residuals = residuals.astype(np.float32)

        design = np.column_stack([np.ones(len(outcomes)), covariates])
        weighted = design * expected[:, None]
        self.design = design.astype(np.float32)
        self.projection = (np.linalg.pinv(design.T @ weighted, rcond=1e-8) @ weighted.T).astype(np.float32)
        # The seed derives from the outcomes, so that the permutations cannot be reproduced from a bundle.
        self.seed = int.from_bytes(sha256(outcomes.time.tobytes() + outcomes.event.tobytes()).digest())

    def test_columns(
        self, values: np.ndarray, tolerance: np.ndarray | float = Z_SCORE_TOLERANCE
    ) -> _TestResult:
        """Test the (n, p) `values` of one view.

        The normal approximation is anti-conservative in the far tail for a rare feature, such as a mutation.
        Each p-value is therefore at least the permutation p-value, pooled over the view's features.
        """
        n_patients, n_features = values.shape
        permuted = self._permute_residuals(
            np.clip(NULL_STATISTICS // (n_features or 1), MIN_PERMUTATIONS, MAX_PERMUTATIONS)
        )
        z = np.zeros(n_features)
        draws = np.zeros((min(MAX_DRAWS, n_patients // PATIENTS_PER_DRAW), n_features), np.int8)
        histogram = np.zeros(N_BINS + 1)
        for block in split_columns(n_features, max(n_patients, len(permuted)), CELLS_PER_BLOCK, min_width=1):
            columns, variance = self._adjust_for_covariates(
                values[:, block], np.broadcast_to(tolerance, values.shape[1])[block]
            )
            # The model-based variance remains valid if censoring or risk depends on the feature.
            model_variance = self.expected @ np.square(columns)
            z[block] = self.residuals @ columns / np.sqrt(np.maximum(variance, model_variance))
            null = permuted @ columns / np.sqrt(variance)
            draws[:, block] = np.clip(np.rint(null[: len(draws)] / DRAW_STEP), -127, 127)
            histogram += np.bincount(
                _compute_bin_indices(null[:, np.isfinite(variance)]).ravel(), minlength=N_BINS + 1
            )
        tail_probability = np.cumsum(histogram[::-1])[::-1] / max(histogram.sum(), 1)
        return _TestResult(
            z, np.maximum(2 * ndtr(-np.abs(z)), tail_probability[_compute_bin_indices(z)]), draws
        )

    def _permute_residuals(self, count: int) -> np.ndarray:
        copies = np.tile(self.residuals - self.residuals.mean(), (count, 1))
        return np.random.default_rng(self.seed).permuted(copies, axis=1)

    def _adjust_for_covariates(
        self, values: np.ndarray, tolerance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Regress the covariates out of the normal scores; return the residuals and permutation variances.

        The variance is infinite for a column that the covariates explain completely.
        """
        columns = _compute_normal_scores(values, tolerance)
        columns -= self.design @ (self.projection @ columns)
        variance = columns.var(axis=0)
        return columns, np.where(variance > 1e-8, variance * (self.residuals @ self.residuals), np.inf)


def _compute_normal_scores(values: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Compute normal scores of each column's mid-ranks, which makes the tests robust to outliers.

    Values are tied if they differ by at most their column's `tolerance` plus their rounding error. SciPy's
    `rankdata` has no such tolerance.
    """
    n_patients = len(values)
    rows = np.ascontiguousarray(values.T)
    order = rows.argsort(axis=1)
    ordered = np.take_along_axis(rows, order, axis=1)
    indices = np.arange(n_patients, dtype=np.int32)
    changes = np.diff(ordered) > compute_tolerance(ordered[:, 1:]) + tolerance.astype(np.float32)[:, None]
    first = np.zeros(rows.shape, np.int32)
    last = np.full(rows.shape, n_patients - 1, np.int32)
    first[:, 1:] = np.maximum.accumulate(indices[1:] * changes, axis=1)
    last[:, -2::-1] = np.minimum.accumulate(np.where(changes, indices[:-1], n_patients - 1)[:, ::-1], axis=1)
    quantiles = ndtri(np.arange(1, 2 * n_patients) / (2 * n_patients)).astype(np.float32)
    scores = np.empty(rows.shape, np.float32)
    np.put_along_axis(scores, order, quantiles[first + last], axis=1)
    return scores.T


def _compute_bin_indices(z: np.ndarray) -> np.ndarray:
    return np.minimum(np.abs(z) / BIN_WIDTH, N_BINS).astype(np.intp)
