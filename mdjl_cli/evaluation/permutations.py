"""The permutation test of a run: draw permutations of the outcomes, and score the refits."""

from dataclasses import replace

import numpy as np

from mdjl_cli.evaluation.records import SplitResult
from mdjl_cli.evaluation.scoring import Predictions
from mdjl_cli.patients import Outcomes
from mdjl_cli.stats.resampling.logrank import LogRankTerms, ResampledLogRank
from mdjl_cli.stats.score import ALPHA

PERMUTATION_STREAM = 3  # separates the permutations from the other random streams of the run's seed


def collect_permutation_notices(n_permutations: int) -> list[str]:
    """Return a warning if `n_permutations` is too small for any p-value to be significant."""
    if not n_permutations or 1 / (n_permutations + 1) < ALPHA:
        return []
    return [
        f"With permutations={n_permutations}, logrank_p is at least {1 / (n_permutations + 1):.2g} and "
        "cannot be significant. Use permutations=99 or more."
    ]


def assign_permutation_blocks(outcomes: Outcomes, group_tests: list[np.ndarray]) -> np.ndarray:
    """Assign each patient a block within which outcomes are exchangeable.

    A block is a stratum. With `splits=groups`, whose test rows are `group_tests`, it is a stratum within a
    group, and patients without a group form blocks of their own.
    """
    group = np.zeros(len(outcomes), dtype=int)
    for index, test in enumerate(group_tests, start=1):
        group[test] = index
    if outcomes.stratum is None:
        return group
    return np.unique(outcomes.stratum, return_inverse=True)[1] * (len(group_tests) + 1) + group


def draw_permutation(blocks: np.ndarray, seed: int, index: int) -> np.ndarray:
    """Draw permutation `index`: for each patient, the row in the same block whose outcome replaces theirs."""
    rng = np.random.default_rng([seed, index, PERMUTATION_STREAM])
    rows = np.empty(len(blocks), dtype=np.int32)
    rows[np.argsort(blocks, kind="stable")] = np.lexsort((rng.permutation(len(blocks)), blocks))
    return rows


def compute_split_groups(result: SplitResult, outcomes: Outcomes, pooled: bool) -> np.ndarray:
    """Compute the high-risk mask of one split's test patients, from that split alone."""
    return Predictions([result], outcomes, pooled).high


def compute_permuted_z(
    results: list[SplitResult], outcomes: Outcomes, logrank: ResampledLogRank
) -> np.ndarray:
    """Compute the run's log-rank z for the observed outcomes, followed by that of each permutation."""
    rows, high = [], []
    for result in results:  # row 0 is the observed assignment
        assert result.permuted_rows is not None and result.permuted_high is not None
        rows.append(np.vstack([result.test, result.permuted_rows]))
        high.append(np.vstack([compute_split_groups(result, outcomes, logrank.pooled), result.permuted_high]))
    if logrank.pooled:
        rows, high = [np.hstack(rows)], [np.hstack(high)]
    z = np.empty(len(rows[0]))
    for index in range(len(z)):
        terms = [
            LogRankTerms.from_groups(outcomes.take(test_rows[index]), test_high[index])
            for test_rows, test_high in zip(rows, high, strict=True)
        ]
        z[index] = replace(logrank, terms=terms).compute_z()
    return z
