from dataclasses import replace

import numpy as np
import pytest
import torch

from mdjl_cli.models.dbn.model import DbnNet
from mdjl_cli.nn.engine import Phase, train_networks
from mdjl_cli.nn.losses import build_risk_set_indices, cox_loss
from mdjl_cli.stats.risk_sets import RiskSets
from tests.designs.samples import simulate_outcomes
from tests.models.helpers import create_model, fit_model, simulate_training_set
from tests.nn.fake_cuda import install_fake_cuda
from tests.nn.networks import create_small_model


@pytest.mark.parametrize("entry", [False, True])
@pytest.mark.parametrize("strata", [False, True])
def test_cox_loss_and_gradient_match_the_partial_likelihood(entry, strata):
    outcomes, x = simulate_outcomes(0, 80, entry=entry, strata=strata, resolution=1.0)
    risk, risk_sets = torch.tensor(5 * x, requires_grad=True), RiskSets(outcomes)
    indices, event = torch.from_numpy(build_risk_set_indices(outcomes)), torch.from_numpy(outcomes.event)
    loss = cox_loss(risk, indices, event) * event.sum()
    loss.backward()
    assert loss.item() == pytest.approx(risk_sets.loss(5 * x))
    np.testing.assert_allclose(risk.grad, risk_sets.expected(5 * x) - outcomes.event, atol=1e-10)


def add_entry_and_strata(training):
    time = training.outcomes.time
    design = {
        "entry": time * np.resize([0, 0.3, 0.6], len(time)),
        "stratum": np.resize(["a", "b"], len(time)),
    }
    return replace(training, outcomes=replace(training.outcomes, **design))


@pytest.mark.parametrize("device", ["fake", "cuda"])
@pytest.mark.parametrize("name", ["mdjl", "crossae"])
def test_replayed_steps_honour_the_design_and_record_the_history(name, device, float64, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    sets = [add_entry_and_strata(simulate_training_set(30, seed=seed)) for seed in range(2)]
    unfitted = create_small_model(name, 6)
    expected = [fit_model(unfitted, training).get_loss_history()["training"] for training in sets]
    if device == "fake":
        install_fake_cuda(monkeypatch)
    models = unfitted.fit_many(sets, "cuda" if device == "cuda" else "cpu")
    assert [model.notes_ for model in models] == [[], []]
    np.testing.assert_allclose(
        [model.get_loss_history()["training"] for model in models], expected, rtol=1e-4
    )


def test_history_starts_at_the_initial_loss_and_ends_at_early_stopping():
    state = create_model("dbn").create_training_state(simulate_training_set(60), torch.device("cpu"))[1]
    initial_loss = state.net.compute_cross_entropy(state.data).item()
    stopping = {"validation_loss": DbnNet.compute_validation_loss, "patience": 3}
    phase = Phase(50, 0.0, lambda _: [DbnNet.compute_cross_entropy], momentum=0.9, **stopping)
    train_networks([state], [phase], [])
    np.testing.assert_allclose(state.history["training"], [initial_loss] * 4 + [np.nan] * 46, rtol=1e-6)
