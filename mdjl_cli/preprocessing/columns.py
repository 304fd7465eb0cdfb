"""Statistics and transforms of a matrix, column by column."""

import numpy as np

from mdjl_cli.preprocessing.ties import compute_tolerance

DEFAULT_BLOCK_WIDTH = 8192  # features per block, to bound the memory of float64 copies
CACHED_CELLS = 2**17  # float64 values that fit a core's cache
MIN_BLOCK_WIDTH = 32


def split_columns(
    width: int, height: int | None = None, cells: int = CACHED_CELLS, min_width: int = MIN_BLOCK_WIDTH
) -> list[slice]:
    """Split `width` columns into slices.

    If the row count `height` is set, a block has about `cells` values, by default few enough to fit the
    CPU cache, and at least `min_width` columns.
    """
    size = DEFAULT_BLOCK_WIDTH if height is None else max(cells // max(height, 1), min_width)
    return [slice(start, start + size) for start in range(0, width, size)]


def has_missing_values(values: np.ndarray) -> bool:
    """Return whether `values` contains NaN, without allocating a mask."""
    return bool(np.isnan(values.min(initial=0)))


def compute_moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the mean and SD (ddof 1) of each column's observed values; 0 if there are too few.

    The SD is also 0 where the values differ only by rounding error.
    """
    mean, sd = np.zeros((2, values.shape[1]))
    for block in split_columns(values.shape[1], len(values)):
        part = values[:, block].astype(np.float64)
        count: int | np.ndarray = len(part)
        total = part.sum(0)
        is_missing = np.isnan(part) if has_missing_values(total) else None
        if is_missing is not None:
            part[is_missing] = 0
            count, total = count - is_missing.sum(0), part.sum(0)
        mean[block] = total / np.maximum(count, 1)
        part -= mean[block]
        if is_missing is not None:
            part[is_missing] = 0
        sd[block] = np.sqrt(np.einsum("ij,ij->j", part, part) / np.maximum(count - 1, 1))
    return mean, np.where(sd > compute_tolerance(mean), sd, 0)


def compute_z_scores(
    values: np.ndarray, mean: np.ndarray, sd: np.ndarray, in_place: bool = False
) -> np.ndarray:
    """Compute z-scores of `values`. Columns with `sd` 0 become 0 and are not dropped."""
    scores = np.subtract(values, mean.astype(np.float32), out=values if in_place else None)
    scores *= np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0).astype(np.float32)
    return scores
