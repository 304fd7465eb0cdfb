"""DeepSurv (Katzman et al. 2018) on the concatenated views."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from mdjl_cli.models.network import Network
from mdjl_cli.nn.engine import Phase
from mdjl_cli.nn.layers import Dropout, Linear, build_dense_layers, count_dense_weights
from mdjl_cli.nn.net import Net, Tree, collect_layer_weights
from mdjl_cli.settings.schema import Counts, NonNegative, Proportion


class DeepSurvNet(Net):
    """Fully connected layers of the given sizes, and one output."""

    def __init__(self, sizes: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            build_dense_layers(sizes, dropout=dropout), Dropout(dropout), Linear(sizes[-1], 1, bias=False)
        )
        for layer in self.modules():
            if isinstance(layer, Linear):
                nn.init.xavier_uniform_(layer.weight)

    def combine(self, codes: Sequence[Tensor]) -> Tensor:
        return self.layers(torch.cat(list(codes), 1))[:, 0]

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        return {"layers": collect_layer_weights(self.layers)}


@dataclass(kw_only=True, eq=False)
class DeepSurv(Network):
    """A Cox network on the concatenated views.

    Args:
        hidden: the sizes of the hidden layers.
        dropout: the dropout probability of hidden units.
        weight_decay: Adam's L2 penalty.
    """

    hidden: Counts = field(default_factory=lambda: [128, 32])
    dropout: Proportion = 0.3
    weight_decay: NonNegative = 1e-4

    def build(self, widths: Sequence[int], n_patients: int) -> Net:
        return DeepSurvNet([sum(widths), *self.hidden], self.dropout)

    def phases(self, n_views: int) -> list[Phase]:
        return [Phase(self.limit_epochs(self.epochs), self.learning_rate, weight_decay=self.weight_decay)]

    def n_weights(self, widths: Sequence[int]) -> int:
        return count_dense_weights([sum(widths), *self.hidden])
