"""The integrated deep belief network (Hassanzadeh and Wang 2021)."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mdjl_cli.models.classifier import Classifier
from mdjl_cli.models.dbn.rbm import MOMENTUM, compute_hidden_probabilities, train_rbms
from mdjl_cli.models.network import Network, Targets
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.nn.engine import Phase, TrainingState
from mdjl_cli.nn.layers import Linear, count_dense_weights
from mdjl_cli.nn.net import Batch, Net, Tree, apply_per_view, collect_layer_weights, collect_view_weights
from mdjl_cli.settings.schema import Count, Flag, NonNegative


class DbnNet(Net):
    """Per view two pre-trained sigmoid layers and a third; all views are joined before the softmax."""

    def __init__(self, widths: Sequence[int], hidden: int) -> None:
        super().__init__()

        def build_tower(width: int) -> nn.Sequential:
            layers: list[nn.Module] = []
            for fan_in in (width, hidden, hidden):
                layers += [Linear(fan_in, hidden), nn.Sigmoid()]
            return nn.Sequential(*layers)

        towers: list[Any] = [build_tower(width) for width in widths]
        self.towers = nn.ModuleList(towers)
        for layers in towers:
            nn.init.xavier_uniform_(layers[4].weight, gain=4)  # Glorot's scale for sigmoid units
        self.classes = Linear(hidden * len(widths), 2)
        nn.init.zeros_(self.classes.weight)

    def encode(self, views: Sequence[Tensor]) -> list[Tensor]:
        return apply_per_view(self.towers, views)

    def combine(self, codes: Sequence[Tensor]) -> Tensor:
        """Compute the log odds of death before the horizon."""
        survived, died = self.classes(torch.cat(list(codes), 1)).unbind(1)
        return died - survived

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        return {
            "towers": collect_view_weights(self.towers, views),
            "head": collect_layer_weights(self.classes),
        }

    def compute_cross_entropy(self, batch: Batch) -> Tensor:
        """Compute the mean binary cross-entropy of `batch`."""
        return binary_cross_entropy_with_logits(self.compute_risk(batch), batch.target)

    def compute_validation_loss(self, batch: Batch) -> Tensor:
        """Sum the binary cross-entropy over the validation patients of `batch`."""
        losses = binary_cross_entropy_with_logits(self.compute_risk(batch), batch.target, reduction="none")
        return (losses * batch.validation).sum()


@dataclass(kw_only=True, eq=False)
class Dbn(Network, Classifier):
    """A deep belief network per view on its mRMR features, which classifies survival at a horizon.

    Args:
        hidden: the size of every hidden layer.
        batch_size: patients per step.
        weight_decay: the L2 penalty, in pre-training too.
        pretrain_epochs: the epochs of each restricted Boltzmann machine (RBM).
        gaussian_rate: the learning rate of the first RBM.
        binary_rate: the learning rate of the second RBM.
        patience: stop fine-tuning after this many epochs without a lower validation loss.
        use_unlabelled: pre-train on patients censored before the horizon too.
    """

    stack_size: ClassVar[int] = 50

    epochs: Count = 500
    learning_rate: NonNegative = 0.05
    hidden: Count = 15
    batch_size: Count = 25
    weight_decay: NonNegative = 0.001
    pretrain_epochs: Count = 3000
    gaussian_rate: NonNegative = 0.001
    binary_rate: NonNegative = 0.05
    patience: Count = 50
    use_unlabelled: Flag = True

    def build(self, widths: Sequence[int], n_patients: int) -> Net:
        return DbnNet(widths, self.hidden)

    def phases(self, n_views: int) -> list[Phase]:
        phase = Phase(
            self.limit_epochs(self.epochs),
            self.learning_rate,
            lambda _: [DbnNet.compute_cross_entropy],
            self.weight_decay,
            momentum=MOMENTUM,
            batch_size=self.batch_size,
            validation_loss=DbnNet.compute_validation_loss,
            patience=self.patience,
            uses_risk_sets=False,
        )
        return [phase]

    def _prepare_training(self, training: TrainingSet) -> Targets:
        return Targets(*self.label_and_select(training))

    def _pretrain_weights(self, states: Sequence[TrainingState], notes: list[str]) -> None:
        """Pre-train the RBMs of all splits and views, batched by shape."""
        by_shape = defaultdict(list)
        for state in states:
            non_validation_rows = np.flatnonzero(state.data.validation.cpu() == 0)
            rows = non_validation_rows if self.use_unlabelled else state.rows
            net: Any = state.net
            batches = min(len(rows), self.batch_size), math.ceil(len(rows) / self.batch_size)
            rngs = state.rng.spawn(len(net.towers))
            for view, tower, rng in zip(state.data.views, net.towers, rngs, strict=True):
                by_shape[view.shape[1], batches].append((view, rows, rng, tower, state))

        epochs = self.limit_epochs(self.pretrain_epochs)
        for members in by_shape.values():
            views, all_rows, group_rngs, towers, tower_states = zip(*members, strict=True)
            x = nn.utils.rnn.pad_sequence(list(views), batch_first=True)
            train_layer = partial(
                train_rbms,
                hidden=self.hidden,
                epochs=epochs,
                batch_size=self.batch_size,
                weight_decay=self.weight_decay,
                notes=notes,
            )
            for layer, learning_rate in ((0, self.gaussian_rate), (2, self.binary_rate)):
                errors = x.new_zeros(epochs, len(towers))
                rbms = train_layer(
                    x, all_rows, group_rngs, gaussian=layer == 0, learning_rate=learning_rate, errors=errors
                )
                phase = "gaussian_rbm" if layer == 0 else "binary_rbm"
                for state, view_errors in zip(tower_states, errors.T, strict=True):
                    state.history[phase] = state.history.get(phase, 0) + view_errors / len(state.data.views)
                x = compute_hidden_probabilities(x, rbms)
                for tower, rbm in zip(towers, rbms, strict=True):
                    tower[layer].load_state_dict({"weight": rbm[:-1, :-1].T, "bias": rbm[-1, :-1]})

    def compute_input_widths(self, n_patients: int, widths: Sequence[int]) -> list[int]:
        return [min(width, self.features) for width in widths]

    def n_weights(self, widths: Sequence[int]) -> int:
        return sum(count_dense_weights([width, *[self.hidden] * 3]) for width in widths)
