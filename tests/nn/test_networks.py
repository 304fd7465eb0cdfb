"""Tests of network behaviour beyond the contract of all models."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from mdjl_cli.errors import MdjlError
from mdjl_cli.models.base import Model
from tests.models.helpers import create_model, fit_model, has_equal_risks, simulate_training_set
from tests.nn.networks import NETWORKS, create_small_model

parametrize_networks = pytest.mark.parametrize("name", NETWORKS)


@pytest.fixture(scope="module")
def training():
    return simulate_training_set(30)


@parametrize_networks
def test_single_pass_outputs_match_separate_calls(name, training):
    trained, inputs = fit_model(create_small_model(name, 2), training), training.inputs
    permutation = np.random.default_rng(0).permutation(30)
    risk, effects, permuted = trained.compute_outputs(inputs, permutation)
    np.testing.assert_allclose(risk, trained.predict(inputs), atol=1e-12)
    np.testing.assert_allclose(permuted, Model.predict_permuted(trained, inputs, permutation), atol=1e-12)
    np.testing.assert_allclose(permuted, trained.predict_permuted(inputs, permutation), atol=1e-12)
    np.testing.assert_allclose(effects.views["mrna"], trained.effects(inputs).views["mrna"], atol=1e-9)


@parametrize_networks
def test_state_loads_regardless_of_key_order(name, training):
    def reverse_keys(tree):
        if isinstance(tree, dict):
            return {key: reverse_keys(tree[key]) for key in reversed(tree)}
        return [reverse_keys(item) for item in tree] if isinstance(tree, list) else tree

    trained = fit_model(create_small_model(name, 1), training)
    state, features = reverse_keys(trained.get_state()), reverse_keys(trained.features_)
    assert has_equal_risks(
        trained, trained.with_state(state, features, trained.covariate_names_), training.inputs
    )


@parametrize_networks
def test_every_weight_has_a_stored_name(name, training):
    unfitted, state = create_small_model(name, 1).create_training_state(training, torch.device("cpu"))
    stored = torch.utils._pytree.tree_leaves(state.net.get_stored_weights(unfitted.view_names_))
    learned = [x for x in state.net.state_dict(keep_vars=True).values() if x.is_floating_point()]
    assert sorted(map(id, stored)) == sorted(map(id, learned))


def get_process_state():
    blas = [pool["num_threads"] for pool in threadpool_info()]
    return torch.get_num_threads(), blas, sys.float_info.min / 2, torch.get_rng_state().tolist()


@pytest.mark.parametrize("flush_subnormals", [False, True])
def test_fit_restores_process_settings(flush_subnormals, training):
    threads, during = torch.get_num_threads(), []
    torch.set_flush_denormal(flush_subnormals)
    try:
        with threadpool_limits(2):
            torch.set_num_threads(3)
            before = get_process_state()
            for name in ("mdjl", "crossae", "dbn", "deepsurv", "dlmr", "mdnnmd", "vaecox"):
                fit_model(create_small_model(name, 1), training).compute_outputs(
                    training.inputs, np.arange(30)
                )
            create_small_model("deepsurv", 11).fit_many(
                [training], observer=lambda *_: during.append(get_process_state())
            )
            assert get_process_state() == before
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
    assert (during[0][0], during[0][2]) == (1, 0)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_effects_are_independent_of_caller_gradient_mode(mode, training):
    expected = fit_model(create_small_model("deepsurv", 2), training).effects(training.inputs)
    with mode():
        actual = fit_model(create_small_model("deepsurv", 2), training).effects(training.inputs)
    np.testing.assert_array_equal(actual.views["mrna"], expected.views["mrna"])


def test_refit_resets_projection(training):
    narrow = simulate_training_set(70)
    refitted = create_small_model("mdjl_compact", 1).fit(training.inputs, training.outcomes)
    assert list(refitted.axes_) == ["mrna"]
    refitted.fit(narrow.inputs, narrow.outcomes)
    assert refitted.axes_ == {}
    assert has_equal_risks(
        refitted, fit_model(create_small_model("mdjl_compact", 1), replace(narrow, seed=0)), narrow.inputs
    )


@pytest.mark.parametrize(
    ("name", "expected_terms"),
    [
        ("mdjl", ["row"]),
        ("mdjl_compact", ["row", "axes"]),
        ("crossae", ["axes"]),
        ("mdjl_si", []),
        ("dbn", []),
    ],
)
def test_patient_level_state_is_reported(name, expected_terms, training):
    descriptions = fit_model(create_small_model(name, 1), training).patient_values()
    assert len(descriptions) == len(expected_terms)
    assert all(word in line for word, line in zip(expected_terms, descriptions, strict=True))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"fusion": None}, "needs fusion settings"),
        ({"fusion": {"K": 1}}, "model.fusion.K must be an integer of at least 2"),
        ({"dropout": 1}, "model.dropout must be"),
        ({"encoder": []}, "model.encoder must be"),
        ({"precision": "half"}, "model.precision must be"),
    ],
)
def test_invalid_parameters_raise(parameters, message):
    with pytest.raises(MdjlError, match=message):
        create_model("mdjl", **parameters)


@parametrize_networks
def test_weight_estimate_approximates_parameter_count(name):
    unfitted = create_model(name)
    widths = unfitted.compute_input_widths(149, [12042, 1305, 534])
    with torch.device("meta"):
        count = sum(weight.numel() for weight in unfitted.build(widths, 149).parameters())
    assert unfitted.n_weights(widths) == pytest.approx(count, rel=0.25)
