import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from mdjl_cli.models.ensemble.model import Ensemble
from tests.models.ensemble.cohorts import compute_dense_hazard, simulate_cohort
from tests.models.helpers import fit_model


def predict_held_out_risk(training, **parameters):
    return fit_model(Ensemble(**parameters), training.take(np.arange(200))).predict(training.inputs)[200:]


def test_single_effects_recover_one_causal_feature():
    training, true_risk = simulate_cohort(lambda x: x[:, 7])
    with_single_effects = np.corrcoef(predict_held_out_risk(training), true_risk[200:])[0, 1]
    without_single_effects = np.corrcoef(
        predict_held_out_risk(training, single_effects=None), true_risk[200:]
    )[0, 1]
    assert with_single_effects > 0.9 > 0.7 > without_single_effects


def test_risk_at_both_extremes_is_learned():
    training, true_risk = simulate_cohort(lambda x: np.abs(x[:, :2]).sum(1), width=20)
    assert np.corrcoef(predict_held_out_risk(training), true_risk[200:])[0, 1] > 0.6


def test_a_panel_whose_mean_is_the_risk_is_learned():
    training, true_risk = simulate_cohort(lambda x: 10 * x.mean(1), width=100)
    assert np.corrcoef(predict_held_out_risk(training), true_risk[200:])[0, 1] > 0.9


@pytest.mark.parametrize("n", [200, 900], ids=["one block", "several blocks"])
def test_view_without_signal_is_shrunk(n):
    training, _ = simulate_cohort(compute_dense_hazard, n=n, width=50)
    effects = fit_model(Ensemble(), training).effects(training.inputs).views
    assert np.linalg.norm(effects["noise"]) < np.linalg.norm(effects["signal"]) / 5


def test_predictions_are_invariant_to_a_monotone_transform():
    training, _ = simulate_cohort(lambda x: x[:, :9].sum(1) / 3, width=40)
    heavy_tailed = {name: np.exp(3 * values) for name, values in training.inputs.views.items()}
    transformed = replace(training, inputs=replace(training.inputs, views=heavy_tailed))
    np.testing.assert_allclose(predict_held_out_risk(transformed), predict_held_out_risk(training), atol=1e-3)


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_predictions_do_not_depend_on_the_scale_of_x(scale):
    training, _ = simulate_cohort(lambda x: x[:, :9].sum(1) / 3, n=100, width=40)
    views = training.inputs.views
    scaled_views = {name: scale * values for name, values in views.items()}
    expected = Ensemble().fit(views, training.outcomes).predict(views)
    actual = Ensemble().fit(scaled_views, training.outcomes).predict(scaled_views)
    np.testing.assert_array_equal(actual, expected)


def test_missing_view_contributes_the_mean_risk():
    training, _ = simulate_cohort(lambda x: x[:, :9].sum(1) / 3, n=200, width=40)
    for view in training.inputs.views.values():
        view[:] = np.exp(view) - 1.6
        view[:30] = 0
    risk = fit_model(Ensemble(), training).predict(training.inputs)
    assert risk[:30] == pytest.approx(risk[30:].mean(), abs=1e-6)


@pytest.mark.parametrize(("n", "width"), [(100, 20_000), (300, 500), (900, 2000)])
def test_memory_estimate_is_close_to_the_measured_peak(n, width):
    training, _ = simulate_cohort(compute_dense_hazard, n=n, width=width)
    tracemalloc.start()
    fit_model(Ensemble(members=32), training)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.6 < peak / Ensemble().estimate_memory(n, [width, width]) < 1.25
