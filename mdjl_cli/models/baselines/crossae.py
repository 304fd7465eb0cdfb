"""The cross-modality autoencoder (Tong et al. 2020), on each view's principal components."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from mdjl_cli.models.kernel.kernels import compute_principal_components
from mdjl_cli.models.network import Network, Targets
from mdjl_cli.models.training_set import TrainingSet
from mdjl_cli.nn.engine import Phase
from mdjl_cli.nn.layers import Dropout, Linear, count_dense_weights
from mdjl_cli.nn.net import (
    Batch,
    Net,
    Step,
    Tree,
    apply_per_view,
    collect_layer_weights,
    collect_view_weights,
)
from mdjl_cli.settings.schema import Count, Proportion


class CrossAeNet(Net):
    """An encoder and a decoder per view, and a head on the mean of the codes."""

    def __init__(self, widths: Sequence[int], hidden: int, code: int, dropout: float) -> None:
        super().__init__()

        def build_block(fan_in: int, fan_out: int, second: nn.Module) -> nn.Sequential:
            first = Linear(fan_in, hidden), Dropout(dropout), nn.ReLU()
            return nn.Sequential(
                *first, Linear(hidden, hidden), Dropout(dropout), second, Linear(hidden, fan_out)
            )

        self.encoders = nn.ModuleList(build_block(width, code, nn.ReLU()) for width in widths)
        self.decoders = nn.ModuleList(build_block(code, width, nn.Identity()) for width in widths)
        self.head = build_block(code, 1, nn.ReLU())
        for layer in self.modules():
            if isinstance(layer, Linear):
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def encode(self, views: Sequence[Tensor]) -> list[Tensor]:
        return apply_per_view(self.encoders, views)

    def combine(self, codes: Sequence[Tensor]) -> Tensor:
        return self.head(torch.stack(list(codes)).mean(0))[:, 0]

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        return {
            "encoders": collect_view_weights(self.encoders, views),
            "decoders": collect_view_weights(self.decoders, views),
            "head": collect_layer_weights(self.head),
        }

    def compute_reconstruction_loss(self, batch: Batch, routes: Sequence[tuple[int, int]]) -> Tensor:
        """Sum the mean squared reconstruction errors over `routes`, pairs of source and target view."""
        errors = [
            self.decoders[target](self.encoders[source](batch.views[source])) - batch.views[target]
            for source, target in routes
        ]
        return torch.stack([error.square().mean() for error in errors]).sum()


@dataclass(kw_only=True, eq=False)
class CrossAe(Network):
    """Autoencoders that reconstruct each view from itself and from the other views, with a Cox head.

    Args:
        components: the number of principal components per view.
        hidden: the size of every hidden layer.
        code: the size of a view's code.
        dropout: the dropout probability of hidden units.
        batch_size: patients per step.
    """

    min_views: ClassVar[int] = 2
    stack_size: ClassVar[int] = 5

    epochs: Count = 100
    components: Count = 100
    hidden: Count = 128
    code: Count = 100
    dropout: Proportion = 0.2
    batch_size: Count = 16

    def build(self, widths: Sequence[int], n_patients: int) -> Net:
        return CrossAeNet(widths, self.hidden, self.code, self.dropout)

    def phases(self, n_views: int) -> list[Phase]:
        self_routes = [(view, view) for view in range(n_views)]
        cross_routes = [[(u, v), (v, u)] for u, v in combinations(range(n_views), 2)]
        steps: list[Step] = [
            partial(CrossAeNet.compute_reconstruction_loss, routes=routes)
            for routes in (self_routes, *cross_routes)
        ]
        steps.append(Net.compute_cox_loss)
        epochs, learning_rate = self.limit_epochs(self.epochs), self.learning_rate
        return [
            Phase(
                epochs,
                learning_rate,
                lambda _: steps,
                betas=(0.5, 0.9),
                batch_size=self.batch_size,
                learning_rate_decay=0.99,
            )
        ]

    def compute_input_widths(self, n_patients: int, widths: Sequence[int]) -> list[int]:
        return [min(width, n_patients, self.components) for width in widths]

    def n_weights(self, widths: Sequence[int]) -> int:
        return 2 * sum(count_dense_weights([width, self.hidden, self.hidden, self.code]) for width in widths)

    def _prepare_training(self, training: TrainingSet) -> Targets:
        for view, values in training.inputs.views.items():
            axes = compute_principal_components(values, self.components)
            self.axes_[view] = axes / max((values @ axes).std(), np.float32(1e-6))
        return super()._prepare_training(training)
