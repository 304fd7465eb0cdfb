"""Tests of the GPU code path, on a fake CUDA device and on a real GPU if available."""

import pickle
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import mdjl_cli as mdjl
from mdjl_cli.compute import devices
from mdjl_cli.errors import MdjlError
from mdjl_cli.models import network
from mdjl_cli.nn import gpu, layers
from mdjl_cli.nn.engine import Phase, Stack, train_networks
from tests.models.helpers import create_model, fit_model, simulate_training_set
from tests.nn import fake_cuda
from tests.nn.networks import NETWORKS, create_small_model

CUDA_DEVICE = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
)
# The compact form rebuilds its graph every tenth epoch; the fifth rebuild is the first that is only replayed.
EPOCHS = {"mdjl_compact": 42, "dbn": 11, "crossae": 4}
# The steps: RBMs have two momenta in two layers of two shapes, and early stopping is a step of its own.
MIN_GRAPH_COUNTS = {"mdjl_compact": 2, "dbn": 2 * 2 * 2 + 2, "crossae": 5, "vaecox": 2}


def create_two_training_sets():
    return [simulate_training_set(30, seed=seed) for seed in range(2)]


def predict_risks(models, sets):
    return np.array([result.predict(training.inputs) for result, training in zip(models, sets, strict=True)])


@pytest.mark.parametrize("device", ["fake", CUDA_DEVICE])
@pytest.mark.parametrize("name", NETWORKS)
def test_cuda_graph_training_matches_unstacked_cpu_training(name, device, float64, monkeypatch):
    """In float64, because Adam magnifies rounding where a gradient is nearly 0."""
    sets, unfitted = create_two_training_sets(), create_small_model(name, EPOCHS.get(name, 7))
    expected = predict_risks([fit_model(unfitted, training) for training in sets], sets)
    if device == "cuda":
        models = unfitted.fit_many(sets, device)
    else:
        graphs = fake_cuda.install_fake_cuda(monkeypatch)
        models = unfitted.fit_many(sets)
        assert len(graphs) >= MIN_GRAPH_COUNTS.get(name, 1)
        assert min(graph.replays for graph in graphs) >= 2
    assert [result.notes_ for result in models] == [[], []]
    tolerance = 1e-5 if device == "cuda" else 1e-7  # a GPU rounds the float32 noise differently
    for result in (models, pickle.loads(pickle.dumps(models))):
        np.testing.assert_allclose(predict_risks(result, sets), expected, atol=tolerance)
    assert isinstance(models[0].get_state()["weights"]["clinical"], np.ndarray)


@pytest.mark.parametrize("device", ["fake", CUDA_DEVICE])
@pytest.mark.parametrize("precision", [None, "float32", "bfloat16"])
def test_wide_layers_are_replayed_in_every_precision(precision, device, monkeypatch):
    sets = [simulate_training_set(40, {"a": 1700, "b": 20}, seed) for seed in range(2)]
    unfitted = create_small_model("mdjl", 6, encoder=[64, 48])
    expected = predict_risks([fit_model(unfitted, training) for training in sets], sets)
    if device == "fake":
        fake_cuda.install_fake_cuda(monkeypatch)
    before = torch.backends.cuda.matmul.fp32_precision
    models = unfitted.set_params(precision=precision).fit_many(sets, "cuda" if device == "cuda" else "cpu")
    assert models[0].notes_ == []
    assert torch.backends.cuda.matmul.fp32_precision == before
    np.testing.assert_allclose(predict_risks(models, sets), expected, atol=5e-3)


def test_run_and_bundle_predictions_match_cpu(float64, monkeypatch, tmp_path):
    cohort = mdjl.load("simulated", n_patients=50, features={"a": 12, "b": 9, "c": 7})

    def evaluate_and_predict(directory_name):
        run = mdjl.evaluate(cohort, create_small_model("mdjl", 11), splits={"n": 3}, audit=True, workers=1)
        mdjl.fit(cohort, create_small_model("mdjl", 5), workers=1).save(tmp_path / directory_name)
        return run, mdjl.open_bundle(tmp_path / directory_name).predict(cohort)

    monkeypatch.setattr(devices, "choose_device", lambda _: devices.DeviceChoice("cpu"))
    expected_run, expected = evaluate_and_predict("cpu")
    graphs = fake_cuda.install_fake_cuda(monkeypatch)
    monkeypatch.setattr(devices, "choose_device", lambda _: devices.DeviceChoice("cpu:0"))
    monkeypatch.setattr(devices, "get_device_memory", lambda _: 10**10)
    run, actual = evaluate_and_predict("gpu")
    assert len(graphs) == 1 + 6  # the splits together; the bundle's fit and its five refits
    np.testing.assert_allclose(run.predictions.risk, expected_run.predictions.risk, atol=1e-6)
    np.testing.assert_allclose(actual.risk, expected.risk, atol=1e-6)


def test_fake_cuda_detects_learning_rate_captured_as_constant(float64, monkeypatch):
    """Inject a learning rate that decays in Python, where a replay cannot read it."""
    sets, unfitted = create_two_training_sets(), create_small_model("crossae", 4)
    expected = predict_risks(unfitted.fit_many(sets), sets)
    fake_cuda.install_fake_cuda(monkeypatch)
    monkeypatch.setattr(
        Phase,
        "create_optimiser",
        lambda self, weights, _: torch.optim.Adam(weights, self.learning_rate, self.betas, fused=True),
    )
    assert np.abs(predict_risks(unfitted.fit_many(sets), sets) - expected).max() > 1e-5


@pytest.mark.parametrize("name", NETWORKS)
def test_training_and_prediction_keep_every_tensor_on_the_device(name):
    """Meta tensors raise an error when their values are read or they are mixed with CPU tensors."""
    training, meta = simulate_training_set(30), torch.device("meta")
    untrained, state = create_small_model(name, 2).create_training_state(training, meta)
    stack = Stack([state])
    for step in {
        step for phase in untrained.phases(3) for epoch in (0, 1) for step in phase.get_steps(epoch)
    }:
        stack.compute_losses(step, torch.empty(1, dtype=torch.int32, device=meta)).sum().backward()
    assert all(weight.grad.is_meta for weight in stack.weights.values())
    untrained._store_weights(state)
    assert untrained._compute_risks(
        untrained._prepare_views(training.inputs), training.inputs, np.arange(30)[::-1]
    ).is_meta


def create_minimal_case(name):
    """Create a model and training set with one covariate, a one-feature view, and sizes of one."""
    sizes = {"hidden": 1, "code": 1, "width": 1, "encoder": [3, 1], "head": [1, 2], "batch_size": 1}
    unfitted = create_small_model(name, 1)
    unfitted.set_params(**{key: size for key, size in sizes.items() if key in unfitted.get_params()})
    training = simulate_training_set(16, {"a": 1, "b": 4})
    inputs = training.inputs.select(training.inputs.features, training.inputs.covariate_names[:1])
    return unfitted, replace(training, inputs=inputs)


@pytest.mark.parametrize("name", NETWORKS)
def test_kernels_need_no_compiler_and_get_float32_learning_rate(name, float64, monkeypatch):
    unfitted, training = create_minimal_case(name)
    fake_cuda.install_fake_cuda(monkeypatch)
    with fake_cuda.KernelChecker() as kernels:
        unfitted.fit_many([training, training])[0].compute_outputs(training.inputs, np.arange(16)[::-1])
    assert torch.ops.aten.bmm in kernels.dispatched


def test_bmm_needs_compiler_without_avoid_triton(monkeypatch):
    fake_cuda.install_fake_cuda(monkeypatch)
    monkeypatch.setattr(gpu, "avoid_triton", lambda device: nullcontext())
    with fake_cuda.KernelChecker(), pytest.raises(AssertionError, match="needs Triton"):
        create_small_model("deepsurv", 1).fit_many(create_two_training_sets())


@pytest.mark.parametrize("use_torch_linear", [False, True])
def test_wide_layers_use_tf32_without_gradient_copies(use_torch_linear, monkeypatch):
    class DispatchRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.overloadpacket in (torch.ops.aten.copy_, torch.ops.aten.clone):
                copied.add(args[0].shape)
            if func is torch.ops.aten.bmm.default and args[0][0].numel() * args[1].shape[2] > 10**7:
                precisions.add(torch.backends.cuda.matmul.fp32_precision)
            return func(*args, **kwargs or {})

    if use_torch_linear:
        monkeypatch.setattr(layers, "MIN_WIDE_OPERATIONS", np.inf)
    copied, precisions, meta = set(), set(), torch.device("meta")
    training, unfitted = simulate_training_set(149, {"a": 2000, "b": 600}), create_model("mdjl_si")
    stack = Stack([unfitted.create_training_state(training, meta)[1] for _ in range(2)])
    with DispatchRecorder():
        keys = torch.empty(2, dtype=torch.int32, device=meta)
        stack.compute_losses(unfitted.phases(2)[0].get_steps(0)[0], keys).sum().backward()
    wide = {weight.shape for weight in stack.weights.values() if weight[0].numel() > 50_000}
    assert copied & wide == (wide if use_torch_linear else set())
    assert (precisions == {"tf32"}) != use_torch_linear


def test_a_failed_capture_falls_back_to_eager_steps(float64, monkeypatch):
    sets, unfitted = create_two_training_sets(), create_small_model("deepsurv", 7)
    expected = predict_risks(unfitted.fit_many(sets), sets)
    fake_cuda.install_fake_cuda(monkeypatch)
    monkeypatch.setattr(fake_cuda, "NOT_CAPTURABLE", {torch.ops.aten._fused_adam_})  # after the backward pass
    models = unfitted.fit_many(sets)
    (note,) = models[1].notes_
    assert "without CUDA graphs" in note and "a capture failed (CUDA error" in note and "\n" not in note
    np.testing.assert_allclose(predict_risks(models, sets), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "corrupted_operation"),
    [("deepsurv", "_fused_adam_"), ("dbn", "baddbmm_"), ("dbn", "where"), ("mdjl", "topk")],
)
def test_replay_mismatch_falls_back_to_eager_steps(name, corrupted_operation, float64, monkeypatch):
    def replay_with_corruption(graph):
        for func, (args, kwargs), results in graph.operations:
            outputs = (
                fake_cuda.collect_tensors(func(*args, **kwargs))
                if func.overloadpacket.__name__ != corrupted_operation
                else None
            )
            for old, new in zip(results, outputs or map(torch.ones_like, results), strict=True):
                old.copy_(new)

    sets, unfitted = create_two_training_sets(), create_small_model(name, 7)
    expected = predict_risks(unfitted.fit_many(sets), sets)
    fake_cuda.install_fake_cuda(monkeypatch)
    monkeypatch.setattr(fake_cuda.FakeCudaGraph, "replay", torch.no_grad(replay_with_corruption))
    models = unfitted.fit_many(sets)
    (note,) = models[0].notes_
    assert "a replayed step disagreed" in note
    np.testing.assert_allclose(predict_risks(models, sets), expected, atol=1e-7)


def create_cuda_error(message, code):
    error = torch.AcceleratorError(f"CUDA error: {message}\nCUDA kernel errors might be reported later.")
    error.error_code = code
    return error


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory."),
        create_cuda_error("out of memory", 2),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_out_of_memory_retries_with_smaller_stacks(error, monkeypatch):
    sets, sizes, observed, max_stack_size = (
        [simulate_training_set(30, seed=seed) for seed in range(5)],
        [],
        [],
        2,
    )

    def train_with_memory_limit(states, *arguments):
        if len(states) > max_stack_size:
            raise error
        sizes.append(len(states))
        train_networks(states, *arguments)

    monkeypatch.setattr(network, "train_networks", train_with_memory_limit)
    models = create_small_model("deepsurv", 11).fit_many(
        sets, observer=lambda *observation: observed.append(observation)
    )
    assert sizes == [2, 1, 2]
    assert [(i, epoch, observation is models[i]) for i, epoch, observation in observed] == [
        (i, 10, True) for i in range(5)
    ]
    max_stack_size = 0
    with pytest.raises(MdjlError, match="does not fit"):
        create_small_model("deepsurv", 1).fit_many(sets)


def test_other_gpu_error_raises_one_line_message_without_retry(monkeypatch):
    calls = []

    def raise_ecc_error(*arguments):
        calls.append(arguments)
        raise create_cuda_error("uncorrectable ECC error encountered", 214)

    monkeypatch.setattr(network, "train_networks", raise_ecc_error)
    with pytest.raises(MdjlError, match=r"^The GPU failed \(CUDA error: uncorrectable ECC .*device=cpu\.$"):
        create_small_model("deepsurv", 1).fit_many(create_two_training_sets())
    assert len(calls) == 1


def test_cpu_training_does_not_initialise_gpu(monkeypatch):
    def raise_device_busy(*arguments):
        raise create_cuda_error("CUDA-capable device(s) is/are busy or unavailable", 46)

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", raise_device_busy)
    training = simulate_training_set(30)
    assert np.isfinite(fit_model(create_small_model("deepsurv", 1), training).predict(training.inputs)).all()
