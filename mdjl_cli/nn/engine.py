"""The training loop, for one network or for a stack of equally shaped networks along a leading axis."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, stack_module_state

from mdjl_cli.nn import gpu
from mdjl_cli.nn.cuda_graphs import CudaGraphRunner
from mdjl_cli.nn.losses import build_risk_set_indices
from mdjl_cli.nn.net import Batch, Net, Step, map_batch
from mdjl_cli.nn.rng import KeyedGenerator, draw_batches, draw_keys
from mdjl_cli.patients import Outcomes

OBSERVER_INTERVAL = 10
STOP_CHECK_INTERVAL = 20


class _Adam(torch.optim.Adam):
    """Adam without PyTorch's per-step check for CUDA graph capture.

    That check warns about the eager warm-up steps before a capture. It also initialises the GPU when the
    weights are on the CPU, which fails if the GPU is busy.
    """

    def _accelerator_graph_capture_health_check(self) -> None:
        pass


@dataclass(frozen=True)
class Phase:
    """A training phase with one optimiser: Adam, or SGD if `momentum` is set.

    Attributes:
        get_steps: maps the epoch to the losses that are optimised in sequence on each batch.
        batch_size: None for full-batch training.
        learning_rate_decay: multiplies the learning rate after each epoch.
        validation_loss: if set, restore the weights of the epoch with its minimum, and stop early after
            `patience` epochs without improvement.
        uses_risk_sets: false if no step has a Cox loss; mini-batches then have no risk sets.
        name: the key of its losses in `TrainingState.history`.
    """

    epochs: int
    learning_rate: float
    get_steps: Callable[[int], Sequence[Step]] = lambda epoch: [Net.compute_cox_loss]
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    momentum: float | None = None
    batch_size: int | None = None
    learning_rate_decay: float = 1.0
    validation_loss: Step | None = None
    patience: int = 0
    uses_risk_sets: bool = True
    name: str = "training"

    def create_optimiser(self, weights: Iterable[Tensor], device: torch.device) -> torch.optim.Optimizer:
        """Create an optimiser for `weights`, which are on `device`."""
        if self.momentum is not None:
            return torch.optim.SGD(
                weights, self.learning_rate, self.momentum, weight_decay=self.weight_decay, foreach=True
            )
        on_gpu = gpu.is_gpu(device)
        # A replayed step rereads a tensor, which CUDA's fused kernel takes only in float32.
        learning_rate = (
            torch.tensor(self.learning_rate, dtype=torch.float32, device=device)
            if on_gpu
            else self.learning_rate
        )
        return _Adam(
            weights, learning_rate, self.betas, weight_decay=self.weight_decay, fused=True, capturable=on_gpu
        )


@dataclass(frozen=True)
class TrainingState:
    """One network with its training data and random number generator.

    Attributes:
        data: all training patients, on the network's device.
        outcomes: their outcomes, from which the risk sets of mini-batches are built.
        rows: the indices that mini-batches are drawn from.
        history: per finished phase, each epoch's training loss: the sum of its steps, averaged over batches.
            It is on the device, and NaN after early stopping.
    """

    net: Net
    data: Batch
    outcomes: Outcomes
    rows: np.ndarray
    rng: np.random.Generator
    history: dict[str, Tensor] = field(default_factory=dict)

    def get_stack_key(self, phases: Sequence[Phase]) -> tuple[Any, ...]:
        """Return a key that is equal for networks that can be trained in one `Stack`."""
        sizes = [min(phase.batch_size, len(self.rows)) for phase in phases if phase.batch_size]
        batches = [(size, math.ceil(len(self.rows) / size)) for size in sizes]
        return *(view.shape for view in self.data.views), self.data.covariates.shape, *batches

    def draw_batch_indices(self, batch_size: int, epochs: int, with_risk_sets: bool) -> np.ndarray:
        """Draw the mini-batches of all `epochs` on the host, so that no training step sorts.

        Returns:
            (epochs, batches, arrays, batch size): each batch's rows, then any risk set index arrays.
        """
        batches = draw_batches(self.rng, self.rows, batch_size, epochs)
        if not with_risk_sets:
            return batches[:, :, None]
        risk_sets = [
            [build_risk_set_indices(self.outcomes.take(rows)) for rows in epoch] for epoch in batches
        ]
        return np.concatenate([batches[:, :, None], np.array(risk_sets)], axis=2)


class Stack:
    """The weights, buffers and data of equally shaped networks, stacked on the device."""

    def __init__(self, states: Sequence[TrainingState]) -> None:
        self.states, self.device = states, states[0].data.target.device
        self._net, self._rng = states[0].net.train(), KeyedGenerator()
        self._is_unstacked = len(states) == 1 and not gpu.is_gpu(self.device)
        if self._is_unstacked:
            self.weights: dict[str, Tensor] = dict(self._net.named_parameters())
            self.buffers = dict(self._net.named_buffers())
            self.data = map_batch(lambda x: x[None], states[0].data)
        else:
            self.weights, self.buffers = stack_module_state([state.net.train() for state in states])
            self.data = map_batch(lambda *tensors: torch.stack(tensors), *(state.data for state in states))
            stacked = self.weights | self.buffers
            for index, state in enumerate(states):  # alias each module to its slice of the stack
                for name, tensor in chain(state.net.named_parameters(), state.net.named_buffers()):
                    tensor.data = stacked[name].detach()[index]

    def compute_losses(self, step: Step, keys: Tensor, indices: Tensor | None = None) -> Tensor:
        """Compute the loss `step` of each network.

        Args:
            step: the loss function.
            keys: (networks,) random keys.
            indices: (networks, arrays, batch size), one mini-batch of `draw_batch_indices` per network.
                None selects all patients.
        """
        batch = self.data if indices is None else self._select_batch(indices)
        if self._is_unstacked:
            with self._rng.use_key(keys[0]):
                return self._net(step, map_batch(lambda x: x[0], batch))[None]

        def compute_loss(tensors: tuple[dict[str, Tensor], ...], batch: Batch, key: Tensor) -> Tensor:
            with self._rng.use_key(key):
                return functional_call(self._net, tensors, (step, batch), tie_weights=False)

        return torch.vmap(compute_loss)((self.weights, self.buffers), batch, keys)

    def _select_batch(self, indices: Tensor) -> Batch:
        rows = torch.arange(len(indices), device=self.device)[:, None], indices[:, 0]
        return Batch(
            views=tuple(view[rows] for view in self.data.views),
            covariates=self.data.covariates[rows],
            risk_sets=indices[:, 1:],
            target=self.data.target[rows],
            validation=self.data.validation[rows],
        )


class EarlyStopping:
    """Tracks each network's best weights on the device, without synchronising with the host."""

    def __init__(self, stack: Stack, loss: Step, patience: int) -> None:
        self._stack, self._loss, self._patience = stack, loss, patience
        self._best_weights = [weight.detach().clone() for weight in stack.weights.values()]
        self._best_loss = torch.full((len(stack.states),), torch.inf, device=stack.device)
        self._epochs_since_best = torch.zeros_like(self._best_loss)

    @torch.no_grad()
    def update(self, keys: Tensor) -> None:
        """Save the weights of each network that has not stopped and whose validation loss improved."""
        loss = self._stack.compute_losses(self._loss, keys).to(self._best_loss.dtype)
        improved = (loss < self._best_loss) & (self._epochs_since_best < self._patience)
        self._best_loss.copy_(torch.where(improved, loss, self._best_loss))
        self._epochs_since_best.add_(1).mul_(~improved)
        for best, weight in zip(self._best_weights, self._stack.weights.values(), strict=True):
            best.copy_(torch.where(improved.view(-1, *[1] * (weight.ndim - 1)), weight, best))

    def get_mutable_state(self) -> list[list[Tensor]]:
        """Return the tensors that `update` mutates."""
        return [self._best_weights, [self._best_loss], [self._epochs_since_best]]

    def has_stopped(self) -> bool:
        """Return whether every network has exhausted its patience. This synchronises with the device."""
        return bool((self._epochs_since_best >= self._patience).all())

    def count_surplus_epochs(self) -> Tensor:
        """Count per network the epochs that the stack ran after that network had stopped."""
        return (self._epochs_since_best - self._patience).clamp_min(0)

    @torch.no_grad()
    def restore_best_weights(self) -> None:
        """Copy each network's best weights back into the stack."""
        for best, weight in zip(self._best_weights, self._stack.weights.values(), strict=True):
            weight.copy_(best)


def train_networks(
    states: Sequence[TrainingState],
    phases: Sequence[Phase],
    notes: list[str],
    observe: Callable[[int], None] | None = None,
) -> None:
    """Train networks with equal stack keys in place.

    Args:
        states: all on one device.
        phases: run in sequence.
        notes: receives a warning if CUDA graphs cannot be used.
        observe: called with the epoch number every `OBSERVER_INTERVAL` epochs of the last phase.
    """
    stack = Stack(states)
    for phase in phases:
        _run_phase(stack, phase, notes, observe if phase is phases[-1] else None)


def _collect_mutable_state(
    stack: Stack, optimiser: torch.optim.Optimizer, stopping: EarlyStopping | None, loss_sum: Tensor
) -> list[list[Tensor]]:
    """Group all tensors that a phase's steps mutate, for `CudaGraphRunner`."""
    moments = defaultdict(list)
    for parameter_state in optimiser.state.values():
        for kind, tensor in parameter_state.items():
            moments[kind].append(tensor)
    buffers = [tensor for tensor in stack.buffers.values() if tensor.is_floating_point()]
    return [
        list(stack.weights.values()),
        buffers,
        [loss_sum],
        *moments.values(),
        *(stopping.get_mutable_state() if stopping else []),
    ]


def _run_phase(stack: Stack, phase: Phase, notes: list[str], observe: Callable[[int], None] | None) -> None:
    def stack_on_device(per_network: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(per_network, 2)).to(stack.device)

    # Drawn in advance, as (epoch, batch, network, ...). Steps read them from `indices` and `keys`.
    all_indices = indices = None
    if size := phase.batch_size:
        all_indices = stack_on_device(
            [state.draw_batch_indices(size, phase.epochs, phase.uses_risk_sets) for state in stack.states]
        )
        indices = all_indices[0, 0].clone()
    n_batches = 1 if all_indices is None else all_indices.shape[1]
    all_keys = stack_on_device(
        [draw_keys(state.rng, phase.epochs, n_batches, len(phase.get_steps(0))) for state in stack.states]
    )
    keys = all_keys[0, 0, :, 0].clone()

    optimiser = phase.create_optimiser(stack.weights.values(), stack.device)
    stopping = EarlyStopping(stack, phase.validation_loss, phase.patience) if phase.validation_loss else None
    # Losses accumulate on the device, so that no step synchronises with the host.
    loss_sums = torch.zeros(phase.epochs, len(stack.states), device=stack.device)
    loss_sum = torch.zeros(len(stack.states), device=stack.device)
    get_state = partial(_collect_mutable_state, stack, optimiser, stopping, loss_sum)
    runner = CudaGraphRunner(stack.device, get_state, notes)

    def optimise_step(step: Step) -> None:
        try:
            losses = stack.compute_losses(step, keys, indices)
            losses.sum().backward()
            loss_sum.add_(losses.detach())
            optimiser.step()
        finally:  # also after a failed capture, whose gradients were never computed
            optimiser.zero_grad()  # to None, so that the next step skips parameters it does not use

    for epoch in range(phase.epochs):
        for batch in range(n_batches):
            if indices is not None and all_indices is not None:
                indices.copy_(all_indices[epoch, batch])
            for index, step in enumerate(phase.get_steps(epoch)):
                keys.copy_(all_keys[epoch, batch, :, index])
                runner.run_step(step, partial(optimise_step, step))
        loss_sums[epoch].copy_(loss_sum)
        loss_sum.zero_()
        if phase.learning_rate_decay != 1:
            optimiser.param_groups[0]["lr"] *= phase.learning_rate_decay
        if stopping:
            runner.run_step("stopping", partial(stopping.update, keys))
            if (epoch + 1) % STOP_CHECK_INTERVAL == 0 and stopping.has_stopped():
                break
        if observe and (epoch + 1) % OBSERVER_INTERVAL == 0 and epoch + 1 < phase.epochs:
            observe(epoch + 1)
    if stopping:
        stopping.restore_best_weights()
        epoch_counts = epoch + 1 - stopping.count_surplus_epochs()
        loss_sums.masked_fill_(
            torch.arange(phase.epochs, device=stack.device)[:, None] >= epoch_counts, torch.nan
        )
    for state, history in zip(stack.states, loss_sums.T / n_batches, strict=True):
        state.history[phase.name] = history
