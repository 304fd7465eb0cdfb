"""Batched training of restricted Boltzmann machines (RBMs) by contrastive divergence (CD-1).

An RBM is one (visible + 1, hidden + 1) matrix: the last row holds the hidden biases and the last column the
visible biases. Visible and hidden units get a column of ones, so that an update is a few matrix products.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mdjl_cli.nn.cuda_graphs import CudaGraphRunner
from mdjl_cli.nn.rng import KeyedGenerator, draw_batches, draw_keys, draw_uniform

EARLY_EPOCHS, EARLY_MOMENTUM, MOMENTUM = 5, 0.5, 0.9
EPOCHS_PER_DRAW = 100


def append_ones(x: Tensor) -> Tensor:
    """Append a column of ones to `x`, as the input of the biases."""
    return torch.nn.functional.pad(x, (0, 1), value=1.0)


def compute_hidden_probabilities(x: Tensor, rbm: Tensor) -> Tensor:
    """Compute the (..., n, hidden) activation probabilities given the visible units `x`."""
    return torch.sigmoid(append_ones(x) @ rbm[..., :-1])


@torch.no_grad()
def train_rbms(
    data: Tensor,
    rows: Sequence[np.ndarray],
    rngs: Sequence[np.random.Generator],
    *,
    hidden: int,
    gaussian: bool,
    epochs: int,
    learning_rate: float,
    batch_size: int,
    weight_decay: float,
    notes: list[str],
    errors: Tensor | None = None,
) -> Tensor:
    """Train one RBM on the `rows` of each matrix in the (RBMs, n, visible) `data`.

    All `rows` must give the same batch count and batch size. If `gaussian`, visible units are Gaussian with
    unit variance, otherwise binary. `notes` receives a warning if CUDA graphs cannot be used.
    `errors`, (epochs, RBMs), receives the mean squared reconstruction error of each epoch's last batch.
    """
    rbm_count, n, visible = data.shape
    initial_weights = np.stack([rng.normal(0, 0.01, (visible, hidden)) for rng in rngs])
    rbms = torch.nn.functional.pad(torch.from_numpy(initial_weights).to(data), (0, 1, 0, 1))
    velocity, decay = torch.zeros_like(rbms), torch.zeros_like(rbms[0])
    decay[:-1, :-1] = -learning_rate * weight_decay
    patients = append_ones(data).flatten(0, 1)
    generator, error = KeyedGenerator(), data.new_zeros(rbm_count)
    runner = CudaGraphRunner(data.device, lambda: [[rbms], [velocity]], notes)

    def compute_hidden_units(v: Tensor) -> Tensor:
        h = torch.bmm(v, rbms).sigmoid_()
        h[..., -1].fill_(1)
        return h

    def run_epoch(momentum: float) -> None:
        for batch, batch_keys in zip(batches, keys, strict=True):
            v0 = patients.index_select(0, batch.flatten()).view(rbm_count, -1, visible + 1)
            h0 = compute_hidden_units(v0)
            with generator.use_key(batch_keys[:, None, None]):
                hidden_states = draw_uniform(*h0.shape[1:]).to(h0).le_(h0)
            v1 = torch.bmm(hidden_states, rbms.mT)
            if not gaussian:
                v1.sigmoid_()
            v1[..., -1].fill_(1)
            step_size = learning_rate / v0.shape[1]
            velocity.baddbmm_(v0.mT, h0, beta=momentum, alpha=step_size)
            velocity.baddbmm_(v1.mT, compute_hidden_units(v1), alpha=-step_size)
            rbms.add_(velocity.addcmul_(decay, rbms))
        error.copy_((v1 - v0)[..., :-1].square().mean((1, 2)))

    for epoch in range(epochs):
        if (index := epoch % EPOCHS_PER_DRAW) == 0:
            epoch_count = min(EPOCHS_PER_DRAW, epochs - epoch)
            drawn = [
                draw_batches(rngs[i], rows[i] + i * n, batch_size, epoch_count) for i in range(rbm_count)
            ]
            all_batches = torch.from_numpy(np.stack(drawn, 2)).to(data.device)
            drawn = [draw_keys(rng, *all_batches.shape[:2]) for rng in rngs]
            all_keys = torch.from_numpy(np.stack(drawn, 2)).to(data.device)
        if epoch == 0:
            batches, keys = torch.empty_like(all_batches[0]), torch.empty_like(all_keys[0])
        batches.copy_(all_batches[index])
        keys.copy_(all_keys[index])
        momentum = EARLY_MOMENTUM if epoch < EARLY_EPOCHS else MOMENTUM
        runner.run_step(momentum, partial(run_epoch, momentum))
        if errors is not None:
            errors[epoch].copy_(error)
    return rbms
