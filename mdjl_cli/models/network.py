"""The base class of network models: a subclass defines its module and phases, and the engine trains it."""

import gc
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from mdjl_cli.compute.resources import count_available_cores
from mdjl_cli.models.base import EpochCallback
from mdjl_cli.models.fitted_network import FittedNetwork, detach_weights, use_network_settings
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.nn import gpu
from mdjl_cli.nn.engine import Phase, TrainingState, train_networks
from mdjl_cli.nn.layers import Linear
from mdjl_cli.nn.losses import build_risk_set_indices
from mdjl_cli.nn.matmul import cpu_has_bfloat16
from mdjl_cli.nn.net import Batch, map_tree
from mdjl_cli.nn.runtime import SeededInitialisation, import_quietly
from mdjl_cli.settings.networks import Precision
from mdjl_cli.settings.schema import Count, NonNegative
from mdjl_cli.stats.cox import fit_clinical_cox

LIBRARY_BYTES = 30e6  # allocated on the first use of kernels
WEIGHT_BYTES = 24  # a weight, its gradient, Adam's moments, and temporary copies
INPUT_BYTES = 24  # per patient and feature: the float64 values and gradients of an explanation
LAYER_BYTES = 50_000  # per patient and view


class Targets(NamedTuple):
    """Per training patient: the loss target, and masks of the fitting and validation sets."""

    target: np.ndarray
    fitting: np.ndarray
    validation: np.ndarray


@dataclass(kw_only=True, eq=False)
class Network(FittedNetwork):
    """A model trained by the engine. Subclasses implement `build` and `n_weights`, and optionally `phases`.

    Args:
        epochs: the number of epochs in the last training phase.
        max_epochs: an upper limit for every phase; set by the command line's `epochs`.
        learning_rate: the learning rate of the last phase.
        precision: the matrix multiplication precision of wide layers during training. None means float32 on
            the CPU and TF32 on a GPU. Weights and the optimiser are always float32.
    """

    is_network: ClassVar[bool] = True

    epochs: Count = 200
    max_epochs: Count | None = None
    learning_rate: NonNegative = 1e-4
    precision: Precision | None = None

    @abstractmethod
    def n_weights(self, widths: Sequence[int]) -> int:
        """Estimate the weight count of `build` for these input `widths`, without building the module."""

    def compute_input_widths(self, n_patients: int, widths: Sequence[int]) -> list[int]:
        """Return the input widths that remain of `widths` after feature selection or projection."""
        return list(widths)

    def phases(self, n_views: int) -> list[Phase]:
        """Return the training phases. The default is full-batch Adam on the Cox loss."""
        return [Phase(self.limit_epochs(self.epochs), self.learning_rate)]

    def limit_epochs(self, epochs: int) -> int:
        """Limit `epochs` to `max_epochs`."""
        return min(epochs, self.max_epochs or epochs)

    def fit_many(
        self, trainings: Sequence[TrainingSet], device: str = "cpu", observer: EpochCallback | None = None
    ) -> list[Self]:
        """Train all `trainings` together. On an out-of-memory error, retry with each half."""
        with use_network_settings(gradients=True):
            try:
                return self._fit_stacked(trainings, torch.device(device), observer)
            except RuntimeError as error:
                if len(trainings) == 1 or not gpu.is_out_of_memory(error):
                    raise
            gc.collect()  # here, because the exception held the failed attempt's tensors
            torch.cuda.empty_cache()
        half = len(trainings) // 2
        first = self.fit_many(trainings[:half], device, observer)
        return first + self.fit_many(trainings[half:], device, _wrap_observer(observer, half))

    def create_training_state(
        self, training: TrainingSet, device: torch.device
    ) -> tuple[Self, TrainingState]:
        """Create a model for `training`, and its untrained module and data on `device`."""
        model, training = self._initialize_fit(training)
        model._device, model.view_names_ = device, list(training.inputs.views)
        model.selected_, model.axes_ = {}, {}
        target, fitting, validation = model._prepare_training(training)

        dtype, covariates = torch.get_default_dtype(), training.inputs.covariates
        views = model._prepare_views(training.inputs, dtype)
        data = Batch(
            views=tuple(views),
            covariates=model._to_tensor(covariates, dtype),
            risk_sets=model._to_tensor(build_risk_set_indices(training.outcomes), torch.long),
            target=model._to_tensor(target, dtype),
            validation=model._to_tensor(validation, dtype),
        )
        with SeededInitialisation(training.seed):
            net = model.build([view.shape[1] for view in views], len(target))
        for layer in net.modules():
            if isinstance(layer, Linear):
                layer.precision = model.precision
        # At these learning rates, random initial weights would not converge to the clinical Cox model's.
        clinical = fit_clinical_cox(covariates, training.outcomes)
        net.clinical = nn.Parameter(torch.tensor(clinical, dtype=dtype))
        rng = np.random.default_rng(training.seed)
        return model, TrainingState(net.to(device), data, training.outcomes, np.flatnonzero(fitting), rng)

    def get_loss_history(self) -> dict[str, np.ndarray]:
        """Return each epoch's training loss by phase; empty for a model that was loaded from a bundle."""
        return vars(self).get("_loss_history", {})

    def get_parameter_warnings(self, n_views: int) -> list[str]:
        """Return warnings about parameters that have no effect."""
        messages = []
        if (self.max_epochs or 0) > self.epochs:
            messages.append(
                f"epochs={self.max_epochs} is only an upper limit: training stops at "
                f"model.epochs={self.epochs}. Increase model.epochs to train longer."
            )
        if self.precision == "bfloat16" and not cpu_has_bfloat16():
            messages.append(
                "This CPU has no bfloat16 instructions: model.precision=bfloat16 is faster only on a GPU."
            )
        return messages

    def load_libraries(self) -> None:
        """Import PyTorch's lazily loaded modules, so that a timed fit excludes them."""
        import_quietly("torch._dynamo")  # as the first optimiser would

    def estimate_memory(self, n_patients: int, widths: Sequence[int]) -> float:
        """Estimate the peak bytes of training and of explaining the training patients."""
        input_widths = self.compute_input_widths(n_patients, widths)
        per_patient = INPUT_BYTES * sum(input_widths) + LAYER_BYTES * len(widths)
        return LIBRARY_BYTES + WEIGHT_BYTES * self.n_weights(input_widths) + n_patients * per_patient

    def estimate_gpu_memory(self, n_patients: int, widths: Sequence[int]) -> float:
        """Estimate an upper bound on the GPU memory of one fit, in bytes.

        A captured step has a private memory pool in addition to the eager step's memory, and verifying the
        first replay copies the weights and the optimiser state.
        """
        return 2 * (self.estimate_memory(n_patients, widths) - LIBRARY_BYTES)

    def _prepare_training(self, training: TrainingSet) -> Targets:
        """Fit any `selected_` or `axes_`, and return the targets and patient masks."""
        all_patients = np.ones(len(training.outcomes), dtype=bool)
        return Targets(training.outcomes.event, all_patients, ~all_patients)

    def _pretrain_weights(self, states: Sequence[TrainingState], notes: list[str]) -> None:
        """Initialise the weights before the engine runs. `notes` is as in `train_networks`."""

    def _store_weights(self, state: TrainingState) -> None:
        """Set `weights_` to the current weights of the module in `state`."""
        self.weights_ = map_tree(detach_weights, state.net.get_stored_weights(self.view_names_))

    def _fit(self, training: TrainingSet) -> None:
        vars(self).update(vars(self.fit_many([training])[0]))

    def _fit_stacked(
        self, trainings: Sequence[TrainingSet], device: torch.device, observer: EpochCallback | None
    ) -> list[Self]:
        self.load_libraries()
        models, states = zip(*self._create_training_states(trainings, device), strict=True)
        phases = models[0].phases(len(models[0].view_names_))
        notes: list[str] = []
        models[0]._pretrain_weights(states, notes)

        def update_models(indices: list[int], epoch: int | None = None) -> None:
            for index in indices:
                models[index]._store_weights(states[index])
                if observer and epoch is not None:
                    observer(index, epoch, models[index])

        by_shape = defaultdict(list)
        for index, state in enumerate(states):
            by_shape[state.get_stack_key(phases)].append(index)
        for indices in by_shape.values():
            observe = partial(update_models, indices) if observer else None
            train_networks([states[index] for index in indices], phases, notes, observe)
            update_models(indices)
        for model, state in zip(models, states, strict=True):
            model._loss_history = {name: losses.cpu().numpy() for name, losses in state.history.items()}
            model.notes_ += dict.fromkeys(notes)
        return list(models)

    def _create_training_states(
        self, trainings: Sequence[TrainingSet], device: torch.device
    ) -> list[tuple[Self, TrainingState]]:
        """Initialise each training set, in threads for a GPU. Weights are drawn on the CPU for any device."""
        if not gpu.is_gpu(device):
            return [self.create_training_state(training, device) for training in trainings]
        with ThreadPoolExecutor(count_available_cores()) as executor:
            return list(executor.map(partial(self.create_training_state, device=device), trainings))


def _wrap_observer(observer: EpochCallback | None, offset: int) -> EpochCallback | None:
    """Wrap `observer` so that `offset` is added to each training set index."""
    if observer is None:
        return None
    return lambda index, epoch, model: observer(offset + index, epoch, model)
