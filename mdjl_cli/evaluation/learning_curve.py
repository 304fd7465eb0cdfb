"""The learning curve: Harrell's C on a run's test sets against the number of training patients."""

import numpy as np
import pandas as pd

from mdjl_cli.evaluation.estimates import Estimates
from mdjl_cli.evaluation.records import SplitResult

COLUMNS = ["n_train", "n_splits", "c_index", "c_index_low", "c_index_high", "gain", "gain_low", "gain_high"]


def build_learning_curve(results: list[SplitResult], estimates: Estimates) -> pd.DataFrame:
    """Tabulate the C-index per training size; empty without `learning_curve=true`.

    The last row is the run itself. `gain` is its paired difference from the row's smaller training set.
    """
    if any(result.subset_sizes is None for result in results):
        return pd.DataFrame(columns=COLUMNS)
    sizes = np.array([result.subset_sizes for result in results]).mean(axis=0)
    subset_risks = [test_set.concatenate_field("subset_risks") for test_set in estimates.test_sets]
    full = estimates.compute_concordance([test_set.risk for test_set in estimates.test_sets])
    rows = []
    for index, size in enumerate(sizes):
        subset = estimates.compute_concordance([risks[index] for risks in subset_risks])
        score, gain = subset.estimate_mean(), full.estimate_difference(subset)
        rows.append((round(size), score.n, score.mean, score.low, score.high, gain.mean, gain.low, gain.high))
    score, full_size = full.estimate_mean(), np.mean([len(result.train) for result in results])
    rows.append((round(full_size), score.n, score.mean, score.low, score.high, np.nan, np.nan, np.nan))
    return pd.DataFrame(rows, columns=COLUMNS)
