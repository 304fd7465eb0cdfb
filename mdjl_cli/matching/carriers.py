"""Count the patients who carry each feature. A statistic of a rare feature describes its few carriers."""

import numpy as np

from mdjl_cli.preprocessing.columns import split_columns
from mdjl_cli.preprocessing.ties import compute_tolerance

MIN_CARRIERS = 5
CELLS_PER_BLOCK = 1_000_000


def count_carriers(values: np.ndarray, ignore_zeros: bool = False) -> np.ndarray:
    """Count, per column of the (n, p) `values`, the observed values that differ from the column's median.

    Where most patients share one value, such as 0 for no mutation, that value is the median.

    Args:
        values: with NaN for a missing value.
        ignore_zeros: treat 0 as missing, for z-scores in which it is the imputed mean.
    """
    counts = np.zeros(values.shape[1], dtype=int)
    for block in split_columns(values.shape[1], len(values), CELLS_PER_BLOCK, min_width=1):
        columns = values[:, block]
        ordered = np.sort(np.where(columns == 0, np.nan, columns) if ignore_zeros else columns, axis=0)
        observed_count = np.count_nonzero(~np.isnan(ordered), axis=0)
        median = np.take_along_axis(ordered, observed_count[None] // 2, axis=0)
        differs = np.abs(ordered - median) > compute_tolerance(median)
        counts[block] = differs.sum(axis=0)
    return counts
