import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_leaves_with_path

from mdjl_cli.models.kernel.kernels import compute_principal_components
from mdjl_cli.models.mdjl.module import GraphHead
from tests.models import equations
from tests.models.helpers import create_model, fit_model, simulate_training_set

SMALL_PARAMETERS = {"encoder": [12, 6], "dropout": 0, "fusion": {"K": 5, "T": 4}}
CPU = torch.device("cpu")


@pytest.mark.parametrize("n_views", [2, 3, 4])
@pytest.mark.parametrize("name", ["mdjl", "ciad", "comd", "mdjl_os", "mdjl_si"])
def test_loss_and_gradients_match_reference(name, n_views, float64):
    training = simulate_training_set(25, {f"view{v}": 7 + v for v in range(n_views)})
    state = create_model(name, **SMALL_PARAMETERS).create_training_state(training, CPU)[1]
    weights, data = dict(state.net.named_parameters()), state.data
    actual = state.net.compute_loss_on_new_graph(data)
    expected = equations.compute_loss(weights, data.views, data.covariates, training.outcomes, name, 5, 4)
    assert actual.item() == pytest.approx(expected.item(), abs=1e-10)
    for actual_gradient, expected_gradient in zip(
        *(torch.autograd.grad(x, list(weights.values())) for x in (actual, expected)), strict=True
    ):
        np.testing.assert_allclose(actual_gradient, expected_gradient, atol=1e-9)


def test_training_matches_adam_on_reference_loss(float64):
    training, mdjl = simulate_training_set(25), create_model("mdjl", **SMALL_PARAMETERS, epochs=5)
    state = mdjl.create_training_state(training, CPU)[1]
    weights, data = dict(state.net.named_parameters()), state.data
    adam = torch.optim.Adam(weights.values(), 1e-4)
    for _ in range(5):
        adam.zero_grad()
        equations.compute_loss(
            weights, data.views, data.covariates, training.outcomes, "mdjl", 5, 4
        ).backward()
        adam.step()
    actual, expected = (
        fit_model(mdjl, training).weights_,
        state.net.get_stored_weights(list(training.inputs.views)),
    )
    for (path, weight), actual_weight in zip(
        tree_leaves_with_path(expected), tree_leaves(actual), strict=True
    ):
        if weight.requires_grad:
            np.testing.assert_allclose(actual_weight, weight.detach(), atol=1e-8, err_msg=str(path))


def test_default_layer_sizes_match_paper():
    with torch.device("meta"):
        net = create_model("mdjl").build([12042, 1305, 534], 150)
    shapes = [tuple(weight.shape) for weight in net.parameters() if weight.ndim == 2]
    encoders = [shape for p in (12042, 1305, 534) for shape in ((512, p), (128, 512))]
    assert shapes == [*encoders, *[(128, 128**2)] * 3, (32, 384), (32, 32), (1, 32)]


def test_attaching_training_patient_reproduces_training_risk(float64):
    head, features = GraphHead([5, 8, 8]), torch.randn(20, 5)
    graph = torch.tensor(equations.fuse_networks([features.numpy(), features.numpy() ** 2], 5, 3, "snf"))
    predict_attached = head.predict_attached(
        features, graph, features, graph - graph.diag().diag(), graph[0, 0]
    )
    torch.testing.assert_close(predict_attached, head(features, graph))


def test_compact_projection_is_lossless_on_training_patients():
    values = simulate_training_set(30, {"wide": 500}).inputs.views["wide"]
    axes = compute_principal_components(values, 30)
    np.testing.assert_allclose(values @ axes @ axes.T, values, atol=1e-4)
