from dataclasses import replace

import numpy as np
import pytest

from mdjl_cli.models.base import Model
from mdjl_cli.models.ensemble.model import Ensemble
from mdjl_cli.stats.ranking import compute_jackknife_concordance
from tests.models.ensemble.cohorts import compute_dense_hazard, compute_null_hazard, simulate_cohort
from tests.models.helpers import fit_model, with_outcomes


def build_fold_masks(n):
    return [np.arange(n) % 5 == fold for fold in range(5)]


def with_covariates(training):
    covariates = np.random.default_rng(1).standard_normal((len(training.outcomes), 2), np.float32)
    return replace(
        training, inputs=replace(training.inputs, covariates=covariates, covariate_names=["a", "b"])
    )


def test_full_fit_with_refits_equals_an_ordinary_fit():
    training = with_covariates(simulate_cohort(compute_dense_hazard, n=90, width=40)[0])
    permutation = np.random.default_rng(0).permutation(90)
    model, (full_fit, *refits) = Ensemble().fit_with_refits(training, build_fold_masks(90), permutation)
    reference = fit_model(Ensemble(), training)
    assert len(refits) == 5
    np.testing.assert_array_equal(model.predict(training.inputs), reference.predict(training.inputs))
    expected = Model.compute_outputs(reference, training.inputs, permutation)
    np.testing.assert_allclose(full_fit.risk, expected.risk, atol=1e-10)
    np.testing.assert_allclose(full_fit.permuted_risks, expected.permuted_risks, atol=1e-10)
    np.testing.assert_allclose(full_fit.effects.views["signal"], expected.effects.views["signal"], atol=1e-10)


@pytest.mark.parametrize("n", [90, 600], ids=["one block", "several blocks"])
def test_a_refit_uses_no_held_out_outcome(n):
    training, _ = simulate_cohort(lambda x: x[:, 0], n=n, width=40)
    mask = build_fold_masks(n)[0]
    changed = with_outcomes(
        training, time=np.where(mask, training.outcomes.time[::-1], training.outcomes.time), event=~mask
    )
    first, second = (
        Ensemble(members=32).fit_with_refits(variant, [mask])[1] for variant in (training, changed)
    )
    np.testing.assert_array_equal(first[1].risk, second[1].risk)
    assert not np.allclose(first[0].risk, second[0].risk, atol=0.01)


def test_held_out_c_index_on_noise_is_one_half():
    held_out, in_sample = [], []
    for seed in range(12):
        training, _ = simulate_cohort(compute_null_hazard, n=100, width=200, seed=seed)
        masks = build_fold_masks(100)
        full_fit, *refits = Ensemble(members=32).fit_with_refits(training, masks)[1]
        risk = np.select(masks, [refit.risk for refit in refits])
        held_out.append(compute_jackknife_concordance(training.outcomes, risk).value)
        in_sample.append(compute_jackknife_concordance(training.outcomes, full_fit.risk).value)
    assert np.mean(held_out) == pytest.approx(0.5, abs=0.035)  # three standard errors
    assert np.mean(in_sample) > 0.7


def test_refit_approximates_a_fit_without_the_held_out_patients():
    training, _ = simulate_cohort(compute_dense_hazard, n=200, width=50)
    mask = build_fold_masks(200)[0]
    refit = Ensemble().fit_with_refits(training, [mask])[1][1].risk
    separate = fit_model(Ensemble(), training.take(~mask)).predict(training.inputs)
    assert np.corrcoef(refit[mask], separate[mask])[0, 1] > 0.97
