from dataclasses import replace

import numpy as np
import pytest
import torch

from mdjl_cli.models.dbn.model import DbnNet
from mdjl_cli.nn import matmul
from mdjl_cli.nn.engine import Phase, Stack, train_networks
from mdjl_cli.nn.layers import Dropout, Linear
from mdjl_cli.nn.rng import KeyedGenerator, draw_batches, draw_keys, draw_normal
from tests.models.helpers import create_model, fit_model, has_equal_risks, simulate_training_set
from tests.nn.fake_cuda import KernelChecker, install_fake_cuda
from tests.nn.networks import create_small_model


@pytest.mark.parametrize("name", ["mdjl", "crossae", "dbn"])
def test_stacked_training_of_unequal_splits_matches_unstacked_training(name, float64):
    """In float64, because Adam magnifies rounding where a gradient is nearly 0."""
    sets = [simulate_training_set(n, seed=seed) for seed, n in enumerate([40, 31, 40])]
    unfitted = create_small_model(name, 3)
    for stacked, training in zip(unfitted.fit_many(sets), sets, strict=True):
        unstacked = fit_model(unfitted, training).predict(training.inputs)
        np.testing.assert_allclose(stacked.predict(training.inputs), unstacked, atol=1e-7)


@pytest.mark.parametrize("name", ["mdjl_compact", "mdnnmd"])
def test_observer_receives_current_model_without_affecting_training(name):
    training, risks_by_epoch = simulate_training_set(30), {}

    def record_risks(index, epoch, current_model):
        risks_by_epoch[epoch] = current_model.predict(training.inputs)

    (observed_model,) = create_small_model(name, 12).fit_many([training], observer=record_risks)
    assert has_equal_risks(observed_model, fit_model(create_small_model(name, 12), training), training.inputs)
    np.testing.assert_array_equal(
        risks_by_epoch[10], fit_model(create_small_model(name, 10), training).predict(training.inputs)
    )


def test_early_stopping_restores_best_epoch():
    training = simulate_training_set(60)

    def train_and_validate(epochs, **stopping):
        state = create_model("dbn").create_training_state(training, torch.device("cpu"))[1]
        train_networks(
            [state],
            [Phase(epochs, 0.5, lambda _: [DbnNet.compute_cross_entropy], momentum=0.9, **stopping)],
            [],
        )
        return state.net.compute_validation_loss(state.data).item()

    by_epoch = [train_and_validate(epochs) for epochs in range(1, 16)]
    assert min(by_epoch) < by_epoch[-1]
    stopped = train_and_validate(15, validation_loss=DbnNet.compute_validation_loss, patience=50)
    assert stopped == pytest.approx(min(by_epoch))


@pytest.mark.parametrize(
    ("precision", "instructions", "min_error", "max_error"),
    [(None, True, 0, 1e-5), ("bfloat16", True, 1e-4, 1e-2), ("bfloat16", False, 1e-4, 1e-2)],
)
def test_wide_layer_matches_linear_within_precision(
    precision, instructions, min_error, max_error, monkeypatch
):
    if not instructions:
        monkeypatch.setattr(matmul, "cpu_has_bfloat16", lambda: False)
    torch.manual_seed(0)
    layer, x = Linear(2000, 100), torch.randn(60, 2000, requires_grad=True)
    layer.precision = precision
    results = layer(x), torch.nn.functional.linear(x, layer.weight, layer.bias)
    actual, expected = ((y, *torch.autograd.grad(y.square().sum(), [x, layer.weight])) for y in results)
    for actual_tensor, expected_tensor in zip(actual, expected, strict=True):
        assert actual_tensor.dtype == torch.float32
        assert min_error <= (actual_tensor - expected_tensor).norm() / expected_tensor.norm() < max_error


def test_bfloat16_changes_the_risks_slightly_and_keeps_float32_weights():
    training = simulate_training_set(40, {"a": 1700, "b": 20})
    default, full, rounded = (
        fit_model(create_small_model("mdjl", 10, encoder=[64, 48], precision=precision), training)
        for precision in (None, "float32", "bfloat16")
    )
    assert has_equal_risks(default, full, training.inputs)
    assert 0 < np.abs(rounded.predict(training.inputs) - full.predict(training.inputs)).max() < 0.01
    assert rounded.weights_["encoders"]["a"][0]["weight"].dtype == np.float32


def test_keyed_generator_draws_independent_values_from_expected_distribution():
    generator, masks, normals = KeyedGenerator(), [], []
    for key in torch.from_numpy(draw_keys(np.random.default_rng(0), 2000)):
        with generator.use_key(key):
            masks.append(torch.cat([Dropout(0.3)(torch.ones(20)) for _ in range(2)]))
            normals.append(draw_normal(20))
    masks, normals = torch.stack(masks), torch.stack(normals)
    assert masks.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert masks.mean().item() == pytest.approx(1, abs=0.01)
    assert (masks.T.corrcoef() - torch.eye(40)).abs().max() < 0.1
    assert (normals.mean().item(), normals.std().item()) == pytest.approx((0, 1), abs=0.02)


def test_batches_cover_all_rows_in_each_epoch():
    for epoch in draw_batches(np.random.default_rng(0), np.arange(26), 25, 5):
        assert set(epoch.ravel()) == set(range(26))
        assert [len(set(batch)) for batch in epoch] == [25, 25]


@pytest.mark.parametrize("network_count", [1, 2])
def test_mini_batch_cox_loss_uses_risk_sets_of_batch_rows(network_count, float64):
    states = []
    for seed in range(network_count):
        training = simulate_training_set(30, seed=seed)
        tied_times = np.random.default_rng(seed).integers(6, size=30).astype(float)
        training = replace(training, outcomes=replace(training.outcomes, time=tied_times))
        states.append(
            create_small_model("crossae", 1).create_training_state(training, torch.device("cpu"))[1]
        )
    indices = np.stack([state.draw_batch_indices(16, 1, with_risk_sets=True)[0, -1] for state in states])

    def compute_loss(net, batch):
        return net.compute_cox_loss_from_omics(batch.views[0][:, 0], batch)

    keys = torch.zeros(network_count, dtype=torch.int32)
    losses = Stack(states).compute_losses(compute_loss, keys, torch.from_numpy(indices))
    for state, rows, loss in zip(states, indices[:, 0], losses, strict=True):
        risk = (state.data.views[0][:, 0] + state.data.covariates @ state.net.clinical).detach().numpy()[rows]
        time, event = state.outcomes.time[rows], state.outcomes.event[rows]
        terms = [np.logaddexp.reduce(risk[time >= time[i]]) - risk[i] for i in np.flatnonzero(event)]
        assert loss.item() == pytest.approx(np.mean(terms), abs=1e-12)


@pytest.mark.parametrize("name", ["deepsurv", "crossae"])
def test_training_steps_do_not_sort(name, monkeypatch):
    install_fake_cuda(monkeypatch)
    network, state = create_small_model(name, 1).create_training_state(
        simulate_training_set(30), torch.device("cpu")
    )
    with KernelChecker() as kernels:
        train_networks([state], network.phases(len(network.view_names_)), [])
    assert torch.ops.aten.logcumsumexp in kernels.dispatched
    assert not kernels.dispatched & {torch.ops.aten.sort, torch.ops.aten.searchsorted}
