"""MDNNMD (Sun, Wang and Li 2018) with the Cox loss: a separate network per view, fused at the score."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from mdjl_cli.models.mrmr import select_features
from mdjl_cli.models.network import Network, Targets
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.nn.engine import Phase, TrainingState
from mdjl_cli.nn.layers import Dropout, Linear, build_dense_layers, count_dense_weights
from mdjl_cli.nn.net import Batch, Net, Tree, apply_per_view, collect_view_weights
from mdjl_cli.settings.schema import Count, Counts, NonNegative, Proportion


class MdnnmdNet(Net):
    """A tower per view, whose code is one score. The risk is the mean of the standardised scores."""

    centre: Tensor
    scale: Tensor

    def __init__(self, widths: Sequence[int], hidden: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.towers = nn.ModuleList(
            nn.Sequential(
                build_dense_layers([width, *hidden], nn.Tanh), Dropout(dropout), Linear(hidden[-1], 1)
            )
            for width in widths
        )
        self.register_buffer("centre", torch.zeros(len(widths)))
        self.register_buffer("scale", torch.ones(len(widths)))
        for layer in self.modules():
            if isinstance(layer, Linear):
                sd = (2 / layer.in_features) ** 0.5
                nn.init.trunc_normal_(layer.weight, std=sd, a=-2 * sd, b=2 * sd)
                nn.init.constant_(layer.bias, 0.1)

    def encode(self, views: Sequence[Tensor]) -> list[Tensor]:
        return apply_per_view(self.towers, views)

    def combine(self, codes: Sequence[Tensor]) -> Tensor:
        return ((torch.cat(list(codes), 1) - self.centre) / self.scale).mean(1)

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        return {
            "towers": collect_view_weights(self.towers, views),
            "score_mean": self.centre,
            "score_sd": self.scale,
        }

    def compute_tower_losses(self, batch: Batch) -> Tensor:
        """Sum the towers' Cox losses. They share no weight, so one Adam trains them independently."""
        scores = torch.cat(self.encode(batch.views), 1)
        return torch.stack([self.compute_cox_loss_from_omics(score, batch) for score in scores.T]).sum()


@dataclass(kw_only=True, eq=False)
class Mdnnmd(Network):
    """One Cox network per view on its mRMR features; their scores are averaged.

    Args:
        features: the number of features selected per view.
        hidden: the sizes of each network's hidden layers.
        dropout: the dropout probability of hidden units.
        weight_decay: Adam's L2 penalty.
    """

    features: Count = 400
    hidden: Counts = field(default_factory=lambda: [1000, 500, 500, 100])
    dropout: Proportion = 0.5
    weight_decay: NonNegative = 1e-4

    def build(self, widths: Sequence[int], n_patients: int) -> Net:
        return MdnnmdNet(widths, self.hidden, self.dropout)

    def phases(self, n_views: int) -> list[Phase]:
        epochs = self.limit_epochs(self.epochs)
        return [
            Phase(epochs, self.learning_rate, lambda _: [MdnnmdNet.compute_tower_losses], self.weight_decay)
        ]

    def compute_input_widths(self, n_patients: int, widths: Sequence[int]) -> list[int]:
        return [min(width, self.features) for width in widths]

    def n_weights(self, widths: Sequence[int]) -> int:
        return sum(count_dense_weights([width, *self.hidden]) for width in widths)

    def _prepare_training(self, training: TrainingSet) -> Targets:
        self.selected_ = select_features(training, dict.fromkeys(training.inputs.views, self.features))
        return super()._prepare_training(training)

    def _store_weights(self, state: TrainingState) -> None:
        """Also standardise each view's score on the training patients."""
        net: Any = state.net
        with torch.no_grad():
            scores = torch.cat(net.eval().encode(state.data.views), 1)
        net.train()
        net.centre, net.scale = scores.mean(0), scores.std(0).clamp_min(1e-6)
        super()._store_weights(state)
