"""Random numbers that depend only on a training set's keys.

PyTorch's generators give different numbers for stacked splits, on another device, or in a replayed CUDA
graph. Here each element is (a * key + b) mod 2^32, with fixed random tables a and b and a new random key
per step: uniform, independent between steps, and computed by deterministic tensor operations.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor


def draw_keys(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Draw random int32 keys of `shape`, one per training step."""
    return rng.integers(-(2**31), 2**31, shape, dtype=np.int32)


def draw_batches(rng: np.random.Generator, rows: np.ndarray, size: int, epochs: int) -> np.ndarray:
    """Shuffle `rows` into (epochs, batches, size). The last batch is padded with rows of the first."""
    size = min(size, len(rows))
    shuffled = rng.permuted(np.tile(rows, (epochs, 1)), axis=1)
    return np.hstack([shuffled, shuffled[:, : -len(rows) % size]]).reshape(epochs, -1, size)


class KeyedGenerator:
    """A keyed random number generator that caches one pair of tables per draw within a step."""

    def __init__(self) -> None:
        self._tables: dict[tuple[int, ...], tuple[Tensor, Tensor]] = {}

    @contextmanager
    def use_key(self, key: Tensor) -> Iterator[None]:
        """Make this the current generator, with an int32 `key` that is broadcast to each drawn shape."""
        self._key, self._draw_count = key, 0
        token = _current_generator.set(self)
        try:
            yield
        finally:
            _current_generator.reset(token)

    def draw(self, shape: tuple[int, ...]) -> Tensor:
        """Draw the step's next uniform numbers of `shape`."""
        table_key = (self._draw_count, *shape)
        self._draw_count += 1
        if table_key not in self._tables:
            a, b = draw_keys(np.random.default_rng(table_key), 2, *shape)
            self._tables[table_key] = (
                torch.from_numpy(a | 1).to(self._key.device),
                torch.from_numpy(b).to(self._key.device),
            )
        multiplier, offset = self._tables[table_key]
        integers = (multiplier * self._key).add_(offset)  # int32 wraps around
        return integers.float().mul_(2.0**-32).add_(0.5)


_current_generator: ContextVar[KeyedGenerator] = ContextVar("keyed_generator")


def draw_uniform(*shape: int) -> Tensor:
    """Draw float32 in [0, 1]. Requires an enclosing `KeyedGenerator.use_key`."""
    return _current_generator.get().draw(shape)


def draw_normal(*shape: int) -> Tensor:
    """Draw standard normal numbers. Requires an enclosing `KeyedGenerator.use_key`."""
    return torch.erfinv((2 * draw_uniform(*shape) - 1) * (1 - 1e-6)) * 2**0.5
