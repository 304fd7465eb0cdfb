import numpy as np
import pytest

from mdjl_cli.preprocessing import abundances
from mdjl_cli.preprocessing.columns import compute_moments
from mdjl_cli.preprocessing.ranks import compute_normal_scores, fit_normal_scores
from mdjl_cli.preprocessing.ties import argsort_with_ties
from mdjl_cli.preprocessing.views import ViewScaler
from mdjl_cli.stats.groups import compute_median_cutoff, compute_stored_cutoff


def perturb_values(values, rng):
    return np.nextafter(values, rng.choice(np.float32([-np.inf, np.inf]), values.shape))


def test_tied_values_are_ordered_by_index():
    values = np.array([2 + 1e-9, np.inf, 2, 1, 2 - 1e-9, 2.1])
    assert argsort_with_ties(values, np.full(6, 1e-8)).tolist() == [3, 0, 2, 4, 5, 1]


def test_ranks_are_invariant_to_rounding_error():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 300)).round(1).astype(np.float32)
    values[rng.random(values.shape) < 0.05] = np.nan
    tolerance, expected = np.full(300, 1e-30), fit_normal_scores(values)[0]
    scores, ordered = fit_normal_scores(perturb_values(values, rng), tolerance)
    np.testing.assert_array_equal(scores, expected)
    np.testing.assert_array_equal(
        compute_normal_scores(perturb_values(values, rng), ordered, tolerance), expected
    )


def test_transform_matches_fit_with_overlapping_tie_intervals():
    values = np.random.default_rng(0).normal(size=(200, 300)).astype(np.float32)
    tolerance = np.geomspace(1e-7, 0.1, 300)
    scores, ordered = fit_normal_scores(values, tolerance)
    np.testing.assert_array_equal(compute_normal_scores(values, ordered, tolerance), scores)


def test_perturbed_constant_has_zero_sd():
    values = perturb_values(np.tile(np.float32([0, 1.01, -4.1, 1e9]), (30, 1)), np.random.default_rng(0))
    assert not compute_moments(values)[1].any()


def test_count_detection_is_invariant_to_rounding_error():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.linspace(0, 16, 40), (30, 40)).astype(np.float32)
    perturbed = perturb_values(counts, rng)
    assert abundances.detect_scale(perturbed) == "log_cpm"
    assert abundances.find_count_rows(perturbed).all()
    assert not abundances.find_log_scale_rows(perturbed).any()
    assert (
        abundances.find_low_count_features(perturbed, 10) == abundances.find_low_count_features(counts, 10)
    ).all()


def test_variance_ties_are_broken_by_index():
    rng = np.random.default_rng(0)
    values = rng.permuted(np.tile(rng.normal(size=(30, 1)), 20), axis=0).astype(np.float32)
    scaler = ViewScaler("mrna", max_features=5)
    scaler.fit_transform(perturb_values(values, rng))
    assert scaler.kept_.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("compute_cutoff", [compute_median_cutoff, compute_stored_cutoff])
def test_perturbed_ties_stay_in_one_risk_group(compute_cutoff):
    risk = perturb_values(np.repeat(np.float32([1, 2, 3]), [5, 50, 45]), np.random.default_rng(0))
    assert (risk > compute_cutoff(risk)).sum() == 45


def test_the_median_patient_stays_in_the_low_risk_group():
    risk = np.float32([1, 2, 3])
    assert (np.nextafter(risk, np.float32(9)) > compute_stored_cutoff(risk)).tolist() == [False, False, True]
