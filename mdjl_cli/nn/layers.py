"""Layers shared by the networks."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from mdjl_cli.nn.matmul import multiply_wide
from mdjl_cli.nn.rng import draw_uniform
from mdjl_cli.settings.networks import Precision

MIN_WIDE_OPERATIONS = 4_000_000  # multiply-adds, below which `multiply_wide` is slower than nn.Linear


class Linear(nn.Linear):
    """An affine layer that multiplies in `precision` during training if the product is large."""

    precision: Precision | None = None

    def uses_bfloat16(self, n_patients: int) -> bool:
        """Return whether a batch of `n_patients` is multiplied in bfloat16 in the current mode."""
        return self.training and self.precision == "bfloat16" and self._is_wide(n_patients)

    def forward(self, x: Tensor) -> Tensor:
        is_inference = not self.training and x.dtype == torch.float64
        if is_inference or not self._is_wide(len(x)):
            return super().forward(x)
        product = multiply_wide(x, self.weight, self.precision if self.training else "float32")
        return product if self.bias is None else product + self.bias

    def _is_wide(self, n_patients: int) -> bool:
        return n_patients * self.in_features * self.out_features >= MIN_WIDE_OPERATIONS


class Dropout(nn.Module):
    """Dropout whose mask is drawn from the training set's random stream."""

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.probability = probability

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.probability:
            return x
        keep_mask = (draw_uniform(*x.shape) + (1 - self.probability)).floor_().clamp_max(1)
        return x * keep_mask.mul_(1 / (1 - self.probability))


def build_dense_layers(
    sizes: Sequence[int], activation: Callable[[], nn.Module] = nn.ReLU, dropout: float = 0.0
) -> nn.Sequential:
    """Build an affine map, batch normalisation and activation per layer, with dropout between layers."""
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(sizes):
        layers += [Linear(fan_in, fan_out), nn.BatchNorm1d(fan_out), activation(), Dropout(dropout)]
    return nn.Sequential(*layers[:-1])


def count_dense_weights(sizes: Sequence[int]) -> int:
    """Count the weights of fully connected layers of `sizes`, excluding biases."""
    return sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
