"""VAECox (Kim et al. 2020): a variational autoencoder, whose encoder is then fine-tuned on the Cox loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mdjl_cli.models.network import Network
from mdjl_cli.nn.engine import Phase
from mdjl_cli.nn.layers import Linear
from mdjl_cli.nn.net import Batch, Net, Tree, collect_layer_weights
from mdjl_cli.nn.rng import draw_normal
from mdjl_cli.settings.schema import Count, Flag, NonNegative

L1_PENALTY = 1e-6
PRETRAIN_LEARNING_RATE, PRETRAIN_WEIGHT_DECAY = 1e-3, 1e-5


class VaeCoxNet(Net):
    """The autoencoder, and a small head on the mean of its code."""

    def __init__(self, width: int, hidden: int, code: int, sample: bool) -> None:
        super().__init__()
        self.sample, head_width = sample, math.ceil(math.sqrt(code))
        self.encoder = nn.Sequential(Linear(width, hidden), nn.Tanh())
        self.mean = nn.Sequential(Linear(hidden, code), nn.Tanh())
        self.log_variance = nn.Sequential(Linear(hidden, code), nn.Tanh())
        self.decoder = nn.Sequential(Linear(code, hidden), nn.Tanh(), Linear(hidden, width))
        self.head = nn.Sequential(Linear(code, head_width), nn.Tanh(), Linear(head_width, 1))

    def combine(self, codes: Sequence[Tensor]) -> Tensor:
        hidden = self.encoder(torch.cat(list(codes), 1))
        return self.head(self.mean(hidden))[:, 0]

    def named_weights(self, views: Sequence[str]) -> dict[str, Tree]:
        return {
            "encoder": collect_layer_weights(self.encoder),
            "mean": collect_layer_weights(self.mean),
            "log_variance": collect_layer_weights(self.log_variance),
            "decoder": collect_layer_weights(self.decoder),
            "head": collect_layer_weights(self.head),
        }

    def compute_autoencoder_loss(self, batch: Batch) -> Tensor:
        """Sum the reconstruction error, the KL divergence from the prior, and an L1 penalty."""
        x = torch.cat(batch.views, 1)
        hidden = self.encoder(x)
        mean, log_variance = self.mean(hidden), self.log_variance(hidden)
        code = mean + (log_variance / 2).exp() * draw_normal(*mean.shape) if self.sample else mean
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).mean() / 2
        parts = self.encoder, self.mean, self.log_variance, self.decoder
        l1_norm = sum(weight.abs().sum() for part in parts for weight in part.parameters())
        return (self.decoder(code) - x).square().mean() + divergence + L1_PENALTY * l1_norm


@dataclass(kw_only=True, eq=False)
class VaeCox(Network):
    """A variational autoencoder of the concatenated views, then fine-tuned on the Cox loss.

    Args:
        hidden: the size of the hidden layer; 4096 in the source.
        code: the size of the code.
        sample: decode a sample of the code; the source decodes its mean.
        pretrain_epochs: the epochs of the autoencoder; 500 in the source.
        weight_decay: Adam's L2 penalty during fine-tuning.
    """

    epochs: Count = 20
    hidden: Count = 512
    code: Count = 128
    sample: Flag = True
    pretrain_epochs: Count = 100
    weight_decay: NonNegative = 1e-4

    def build(self, widths: Sequence[int], n_patients: int) -> Net:
        return VaeCoxNet(sum(widths), self.hidden, self.code, self.sample)

    def phases(self, n_views: int) -> list[Phase]:
        return [
            Phase(
                self.limit_epochs(self.pretrain_epochs),
                PRETRAIN_LEARNING_RATE,
                lambda _: [VaeCoxNet.compute_autoencoder_loss],
                PRETRAIN_WEIGHT_DECAY,
                name="pretraining",
            ),
            Phase(self.limit_epochs(self.epochs), self.learning_rate, weight_decay=self.weight_decay),
        ]

    def n_weights(self, widths: Sequence[int]) -> int:
        return self.hidden * (2 * sum(widths) + 3 * self.code)
