import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from mdjl_cli.models.mrmr import select_by_mrmr


@pytest.mark.parametrize("seed", range(5))
def test_mrmr_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    label = rng.integers(2, size=90)
    x = rng.normal(size=(90, 25)) + np.outer(label - 0.5, rng.normal(size=25)) + rng.normal(size=(90, 1)) / 2
    bins, selected = np.digitize(x, [-0.7, 0.7]).T, []

    def compute_criterion(j):
        redundancy = np.mean([mutual_info_score(bins[j], bins[i]) for i in selected] or [0])
        return mutual_info_score(bins[j], label) - redundancy

    while len(selected) < 8:
        selected.append(max((j for j in range(25) if j not in selected), key=compute_criterion))
    assert select_by_mrmr(x, label, 8).tolist() == selected
