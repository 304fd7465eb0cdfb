"""DLMR (Cheerla and Gevaert 2019): aligned view codes, averaged and passed through highway layers."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mdjl_cli.models.network import Network
from mdjl_cli.nn.engine import Phase
from mdjl_cli.nn.layers import Dropout, Linear
from mdjl_cli.nn.net import Batch, Net, Tree, apply_per_view, collect_layer_weights, collect_view_weights
from mdjl_cli.nn.rng import draw_uniform
from mdjl_cli.settings.schema import Count, NonNegative, Proportion


class Highway(nn.Module):
    """A highway layer as in the DLMR source code, in which the carry path is also learned."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.paths = Linear(width, 3 * width)

    def forward(self, x: Tensor) -> Tensor:
        gate, transform, carry = self.paths(x).chunk(3, 1)
        return torch.lerp(carry, transform.relu(), gate.sigmoid())


class DlmrNet(Net):
    """One layer per view, and highway layers on the mean of their codes."""

    def __init__(self, widths: Sequence[int], settings: Dlmr) -> None:
        super().__init__()
        width, self.view_dropout, self.alignment = settings.width, settings.view_dropout, settings.alignment
        self.encoders = nn.ModuleList(nn.Sequential(Linear(p, width), nn.Tanh()) for p in widths)
        highways = (Highway(width) for _ in range(settings.highway_layers))
        self.head = nn.Sequential(
            nn.BatchNorm1d(width),
            Dropout(settings.dropout),
            *highways,
            nn.BatchNorm1d(width),
            Linear(width, 1),
        )

    def encode(self, views: Sequence[Tensor]) -> list[Tensor]:
        return apply_per_view(self.encoders, views)

    def combine(self, codes: Sequence[Tensor]) -> Tensor:
        return self.head(torch.stack(list(codes)).mean(0))[:, 0]

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        return {
            "encoders": collect_view_weights(self.encoders, views),
            "head": collect_layer_weights(self.head),
        }

    def compute_aligned_loss(self, batch: Batch) -> Tensor:
        """Compute the Cox loss with view dropout, plus a penalty on the variance of codes between views."""
        codes = torch.stack(self.encode(batch.views))
        draws = draw_uniform(*codes.shape[:2], 1)
        keep_mask = (draws >= self.view_dropout) | (draws == draws.amax(0))  # keep at least one view
        present = keep_mask.to(codes.dtype)
        risk = self.head((codes * present).sum(0) / present.sum(0))[:, 0]
        between_view_variance = (codes - codes.mean(0)).square().mean()
        total_variance = (codes - codes.mean()).square().mean((0, 2)).clamp_min(1e-12)
        return (
            self.compute_cox_loss_from_omics(risk, batch)
            + self.alignment * (between_view_variance / total_variance).clamp(0.02, 1).mean()
        )


@dataclass(kw_only=True, eq=False)
class Dlmr(Network):
    """Aligned view codes, averaged and passed through highway layers.

    Args:
        width: the size of the codes and the highway layers.
        highway_layers: the number of highway layers.
        dropout: the dropout probability of the mean code's units.
        view_dropout: the probability that a patient's view is dropped in a step.
        alignment: the weight of the penalty on codes that differ between views.
    """

    learning_rate: NonNegative = 8e-4
    width: Count = 256
    highway_layers: Count = 10
    dropout: Proportion = 0.5
    view_dropout: NonNegative = 0.25
    alignment: NonNegative = 0.3

    def build(self, widths: Sequence[int], n_patients: int) -> Net:
        return DlmrNet(widths, self)

    def phases(self, n_views: int) -> list[Phase]:
        return [
            Phase(
                self.limit_epochs(self.epochs), self.learning_rate, lambda _: [DlmrNet.compute_aligned_loss]
            )
        ]

    def n_weights(self, widths: Sequence[int]) -> int:
        return self.width * (sum(widths) + 3 * self.width * self.highway_layers)
