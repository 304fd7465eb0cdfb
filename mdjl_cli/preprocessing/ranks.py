"""Normal scores: each value becomes the normal quantile of its mid-rank among the training values.

Mid-ranks are doubled to be integers: twice the training values below it, plus those equal to it. Sorting and
searching are done on integers that join a value with its position, for many features in one call.

With a `tolerance`, a training value counts as equal to a value if it lies in that value's tie interval:
the feature's tolerance and then `TIE_ULPS` to either side.
"""

import numpy as np
from scipy.special import ndtri

from mdjl_cli.preprocessing.columns import split_columns

BLOCK_CELLS = 2**15  # values per block, to fit the CPU cache
MIN_BLOCK_WIDTH = 16  # features, which fill a cache line
LOW_BITS = 2**32 - 1
TIE_ULPS = 8


def fit_normal_scores(
    values: np.ndarray, tolerance: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Rank training values among themselves.

    Args:
        values: (n, p), with NaN for missing values. They are compared as float32.
        tolerance: (p,) each feature's absolute rounding error. With None, only equal values tie.

    Returns:
        Their (n, p) float32 normal scores, with NaN preserved, and the (n, p) sorted columns, NaN last.
    """
    scores, ordered = np.empty(values.shape, np.float32), np.empty(values.shape, np.float32)
    quantiles = _QuantileCache()
    for block in split_columns(values.shape[1], len(values), BLOCK_CELLS, MIN_BLOCK_WIDTH):
        features = np.ascontiguousarray(values[:, block].T, dtype=np.float32)
        keys, sorted_indices = _sort_keys(features)
        in_order = features.take(sorted_indices).reshape(features.shape)
        ordered[:, block] = in_order.T

        run_starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        run_lengths = np.diff(run_starts, append=len(keys))
        run_ranks = 2 * run_starts + run_lengths
        if tolerance is not None:
            runs = _find_close_runs(keys, in_order, run_starts, tolerance[block])
            rows = run_starts[runs] // len(values)
            run_values, run_tolerance = in_order.take(run_starts[runs]), tolerance[block][rows]
            lower, upper = (
                _compute_bounds(run_values, run_tolerance, side) + (rows << 32) for side in (-1, 1)
            )
            run_ranks[runs] = keys.searchsorted(lower) + keys.searchsorted(upper, "right")
        doubled_ranks = np.repeat(run_ranks, run_lengths)
        scores[:, block] = quantiles.compute_scores(features, sorted_indices, doubled_ranks, in_order).T
    return scores, ordered


def compute_normal_scores(
    values: np.ndarray, ordered: np.ndarray, tolerance: np.ndarray | None = None
) -> np.ndarray:
    """Rank values among the training values. Each row's scores depend on no other row.

    Args:
        values: (m, p), with NaN for missing values. They are compared as float32.
        ordered: (n, p), the sorted training columns.
        tolerance: as for `fit_normal_scores`.

    Returns:
        (m, p) float32, with NaN preserved.
    """
    scores = np.empty(values.shape, np.float32)
    quantiles = _QuantileCache()
    height = max(len(values), len(ordered))
    for block in split_columns(values.shape[1], height, BLOCK_CELLS, MIN_BLOCK_WIDTH) if len(values) else ():
        features = np.ascontiguousarray(values[:, block].T, dtype=np.float32)
        training = np.ascontiguousarray(ordered[:, block].T, dtype=np.float32)
        keys, sorted_indices = _sort_keys(features)  # searching in order is several times faster
        training_keys = _flatten_sorted_rows(_as_integers(training))

        lower = upper = keys
        if tolerance is not None:
            in_order = features.take(sorted_indices).reshape(features.shape)
            lower, upper = (
                _flatten_sorted_rows(_compute_bounds(in_order, tolerance[block, None], side))
                for side in (-1, 1)
            )
        below = training_keys.searchsorted(lower)
        tied = np.flatnonzero(training_keys.take(below, mode="clip") <= upper)
        doubled_ranks = 2 * below
        doubled_ranks[tied] = below[tied] + training_keys.searchsorted(upper[tied], "right")
        scores[:, block] = quantiles.compute_scores(features, sorted_indices, doubled_ranks, training).T
    return scores


class _QuantileCache(dict[int, np.ndarray]):
    """A cache of the normal quantile of each mid-rank, keyed by the number of training values."""

    def __missing__(self, count: int) -> np.ndarray:
        self[count] = ndtri(np.arange(1, 2 * count + 2) / (2 * count + 2)).astype(np.float32)
        return self[count]

    def compute_scores(
        self,
        features: np.ndarray,
        sorted_indices: np.ndarray,
        doubled_ranks: np.ndarray,
        training: np.ndarray,
    ) -> np.ndarray:
        """Compute the normal scores of (b, m) `features`.

        Args:
            sorted_indices: the flat indices of their values in sorted order.
            doubled_ranks: those values' doubled mid-ranks among all of the flattened `training`.
            training: (b, n), sorted.
        """
        n_features, n_training = training.shape
        ranks = np.empty(features.shape, np.int64)
        ranks.reshape(-1)[sorted_indices] = doubled_ranks
        ranks -= 2 * n_training * np.arange(n_features)[:, None]
        scores = self[n_training].take(ranks)
        for feature in np.flatnonzero(np.isnan(training[:, -1])):
            count = np.count_nonzero(~np.isnan(training[feature]))
            scores[feature] = self[int(count)].take(ranks[feature], mode="clip")
        scores[np.isnan(features)] = np.nan
        return scores


def _compute_bounds(values: np.ndarray, tolerance: np.ndarray, side: int) -> np.ndarray:
    """Compute the lower (`side` -1) or upper (1) end of each value's tie interval, as an integer key."""
    bounds = _as_integers(values + (side * tolerance).astype(np.float32))
    bounds += side * TIE_ULPS
    return bounds


def _find_close_runs(
    keys: np.ndarray, in_order: np.ndarray, run_starts: np.ndarray, tolerance: np.ndarray
) -> np.ndarray:
    """Find the indices of the runs of equal `keys` whose tie interval may contain another run.

    Args:
        keys: of the flattened `in_order`.
        in_order: (b, n) values, each row sorted.
        run_starts: the index in `keys` of each run's first value.
        tolerance: (b,).
    """
    doubled_tolerance = 2 * tolerance.astype(np.float32)[:, None]
    upper = in_order + (np.abs(in_order) * np.float32(TIE_ULPS * 2.0**-22) + doubled_tolerance)
    is_close = in_order.ravel()[1:] <= upper.ravel()[:-1]
    is_close[in_order.shape[1] - 1 :: in_order.shape[1]] = False  # the next value is another feature's
    following = run_starts.searchsorted(np.flatnonzero(is_close & (keys[1:] != keys[:-1])) + 1)
    return np.concatenate([following - 1, following])


def _as_integers(features: np.ndarray) -> np.ndarray:
    """Map float32 to order-preserving 32-bit integers, as int64. Both zeros map to 0; NaN sorts last."""
    bits = features.view(np.int32)
    integers = (bits & 0x7FFFFFFF) * (bits >> 31 | 1)  # a float's magnitude is ordered as its bits are
    integers[np.isnan(features)] = 0x7FFFFFFF
    return integers.astype(np.int64)


def _flatten_sorted_rows(integers: np.ndarray) -> np.ndarray:
    """Flatten sorted rows into one sorted array by adding `row index << 32` to each row."""
    return (integers + (np.arange(len(integers))[:, None] << 32)).ravel()


def _sort_keys(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the integer keys of (b, m) `features` as one sorted array, and the flat index of each."""
    joined = _as_integers(features) << 32
    joined |= np.arange(features.size).reshape(features.shape)
    joined.sort(axis=1)
    return _flatten_sorted_rows(joined >> 32), (joined & LOW_BITS).ravel()
