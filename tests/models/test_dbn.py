from itertools import product

import numpy as np
import pytest
import torch
from scipy.special import logsumexp

from mdjl_cli.models.dbn.rbm import train_rbms
from tests.models.helpers import create_model, fit_model, has_equal_risks, simulate_training_set


def log_likelihood(rbm, data, gaussian):
    """Compute the exact mean log likelihood of `data` by summing over all hidden states."""
    w, c, b = rbm[:-1, :-1], rbm[-1, :-1], rbm[:-1, -1]
    hidden = np.array(list(product([0, 1], repeat=len(c))))
    field = b + hidden @ w.T
    over_visible = (field**2 + np.log(2 * np.pi)) / 2 if gaussian else np.logaddexp(0, field)
    energy = data @ b + np.logaddexp(0, data @ w + c).sum(1) - gaussian * (data**2).sum(1) / 2
    return energy.mean() - logsumexp(hidden @ c + over_visible.sum(1))


@pytest.mark.parametrize("gaussian", [False, True])
def test_contrastive_divergence_increases_exact_likelihood(gaussian):
    rng = np.random.default_rng(0)
    pattern = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]])[rng.integers(2, size=101)]
    data = (
        (2 * pattern - 1) + rng.normal(0, 0.5, (101, 6))
        if gaussian
        else pattern ^ (rng.random((101, 6)) < 0.05)
    )

    def train_and_score(epochs):
        settings = {
            "hidden": 3,
            "learning_rate": 0.005 if gaussian else 0.05,
            "batch_size": 25,
            "weight_decay": 0.001,
        }
        arguments = torch.tensor(data[None]).float(), [np.arange(101)], [np.random.default_rng(1)]
        rbm = train_rbms(*arguments, gaussian=gaussian, epochs=epochs, notes=[], **settings)[0]
        return log_likelihood(rbm.double().numpy(), data, gaussian)

    assert train_and_score(300) > train_and_score(1) + 1


@pytest.mark.parametrize("use_unlabelled", [True, False])
def test_unlabelled_patients_are_used_only_with_use_unlabelled(use_unlabelled):
    training, changed = simulate_training_set(80), simulate_training_set(80)
    unfitted = create_model("dbn", max_epochs=20, use_unlabelled=use_unlabelled)
    before = fit_model(unfitted, training)
    changed.inputs.views["mrna"][~training.outcomes.event & (training.outcomes.time < before.horizon_)] *= -1
    assert has_equal_risks(before, fit_model(unfitted, changed), training.inputs) != use_unlabelled
