import numpy as np
import pytest
from scipy.stats import norm, percentileofscore, rankdata

from mdjl_cli.preprocessing.ranks import compute_normal_scores, fit_normal_scores


def draw_edge_case_values(rng, n, width):
    """Draw ties, signed zeros and NaNs, extreme magnitudes, and a constant and an all-NaN feature."""
    values = rng.standard_normal((n, width)).astype(np.float32)
    values[:, ::2] = values[:, ::2].round()
    values[:, 3] *= np.float32(1e37)
    values[:, 5] *= np.float32(1e-37)
    is_missing = rng.random(values.shape) < 0.1 * (np.arange(width) % 3 == 0)
    values[is_missing] = rng.choice([np.nan, -np.nan], is_missing.sum())
    values[:, 7], values[:, 8] = 2, np.nan
    return values


@pytest.mark.parametrize(("n", "width"), [(1, 9), (40, 1000), (3000, 35)])
def test_training_scores_are_van_der_waerden_scores(n, width):
    values = draw_edge_case_values(np.random.default_rng(n), n, width)
    scores, ordered = fit_normal_scores(values)
    ranks = rankdata(values, axis=0, nan_policy="omit")
    np.testing.assert_allclose(scores, norm.ppf(ranks / ((~np.isnan(values)).sum(0) + 1)), atol=1e-6)
    np.testing.assert_array_equal(ordered, np.sort(values, axis=0))
    np.testing.assert_array_equal(compute_normal_scores(values, ordered), scores)


def test_new_values_are_ranked_among_the_training_values():
    rng = np.random.default_rng(0)
    training, new = draw_edge_case_values(rng, 30, 20), draw_edge_case_values(rng, 12, 20)
    new[0], new[1] = np.inf, -np.inf
    scores = compute_normal_scores(new, np.sort(training, axis=0))
    for feature in np.flatnonzero(~np.isnan(training).all(0)):
        observed = training[:, feature][~np.isnan(training[:, feature])]
        below = percentileofscore(observed, new[:, feature], "mean") / 100 * len(observed)
        np.testing.assert_allclose(
            scores[:, feature], norm.ppf((below + 0.5) / (len(observed) + 1)), atol=1e-6
        )
    assert (scores[:2, 8] == 0).all()
